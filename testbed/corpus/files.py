"""The Workflows of the corpus, and the objects that they name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_spec import WorkflowSpec
from framework_ctl.cli.manifests import read
from framework_ctl.workflows.validation.unsupported import unsupported
from testbed.control_plane import ROOT

CORPUS = ROOT.parent / "shared" / "corpus"
_SUPPORTING = ("ConfigMap", "PersistentVolumeClaim", "WorkflowTemplate", "ClusterWorkflowTemplate")


class Example(NamedTuple):
    # Such as `argo/hello-world`, with `#2` for the second Workflow of a file.
    name: str
    workflow: JSON


def _documents(corpus: Path) -> Iterator[tuple[str, list[JSON]]]:
    for file in sorted([*corpus.glob("argo/**/*.yaml"), *corpus.glob("kfp/*.yaml")]):
        name = str(file.relative_to(corpus).with_suffix(""))
        # A file that can't be read holds nothing; the test of `lint` names those.
        yield name, [each.raw for each in read([file])[0]]


def examples(corpus: Path) -> list[Example]:
    return [
        Example(f"{name}#{index + 1}" if index else name, workflow)
        for name, documents in _documents(corpus)
        for index, workflow in enumerate(each for each in documents if each["kind"] == "Workflow")
    ]


def supporting(corpus: Path) -> list[JSON]:
    """What the corpus defines for its Workflows, and what their comments tell the reader to create."""
    defined = [each for _, listed in _documents(corpus) for each in listed if each["kind"] in _SUPPORTING]
    return [*defined, plain("ConfigMap", "my-config", data={"workflow": "1", "template": "2"})]


def refusal(workflow: JSON) -> str:
    """The first feature of a Workflow that is refused by name."""
    return next((each.message for each in unsupported(parse(WorkflowSpec, workflow["spec"]), ())), "")


def plain(kind: str, name: str, **fields: Any) -> JSON:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields


def mappings(value: Any) -> Iterator[JSON]:
    """Every mapping in a document, outermost first."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for member in list(value.values() if isinstance(value, dict) else value):
            yield from mappings(member)


def containers(document: JSON) -> Iterator[JSON]:
    for holder in mappings(document):
        listed = [holder.get("container"), holder.get("script")]
        for field in ("containers", "sidecars", "initContainers"):
            listed += holder.get(field) or ()
        yield from (each for each in listed if isinstance(each, dict) and "image" in each)
