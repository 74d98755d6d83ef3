import json

import pytest
from jsonschema import Draft202012Validator

from framework_ctl.cli import schemas
from framework_ctl.cli.checks import check, is_ours
from framework_ctl.cli.manifests import load, read
from tests.cli.commands import ROOT, framework, role, step, workflow


def validator(name):
    return Draft202012Validator(json.loads((ROOT / "schemas" / name).read_text()))


def test_the_files_are_current():
    stored = {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()}
    assert stored == schemas.files(), "run `make generate`"


def test_the_examples_fit():
    for manifest in load([ROOT / "examples"]):
        validator("job.json").validate(manifest.raw)


def test_what_lint_accepts_in_the_corpus_fits(corpus):
    jobs = validator("job.json")
    accepted = [each for each in read([corpus])[0] if is_ours(each) and not check([each])]
    assert len(accepted) > 100
    assert {each.file: error.message[:200] for each in accepted for error in jobs.iter_errors(each.raw)} == {}


@pytest.mark.parametrize(
    "job",
    [
        workflow("a", step("main", "true", retryStrategy={"limt": 1})),
        workflow("a", {"name": "main", "container": {"image": "a", "comand": ["true"]}}),
        workflow("a", {"name": "main", "script": {"image": "a", "source": ["true"]}}),
        framework("a", role("worker", "true", count="two")),
    ],
)
def test_a_mistake_does_not_fit(job):
    assert not validator("job.json").is_valid(job)


def test_the_configuration():
    assert validator("config.json").is_valid({"executor": {"image": "a"}})
    assert not validator("config.json").is_valid({"executor": {"imag": "a"}})
