import json

import pytest

from framework_ctl.api.config import Config
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.parsing import parse
from framework_ctl.cli.config import load_config
from framework_ctl.frameworks.codes import pod_completion


def failed_pod(*endings, **status):
    containers = [{"name": f"c{n}", "state": {"terminated": ended}} for n, ended in enumerate(endings)]
    return {
        "metadata": {"name": "p"},
        "status": {"phase": "Failed", "containerStatuses": containers} | status,
    }


def spec(*patterns, code=-1000):
    return parse(Config, {"podFailureSpec": [{"code": code, "podPatterns": list(patterns)}]}).pod_failure_spec


def test_the_last_failed_container_gives_the_code():
    pod = failed_pod(
        {"exitCode": 3, "finishedAt": "2027-01-01T00:00:09Z"},
        {"exitCode": 4, "finishedAt": "2027-01-01T00:00:01Z"},
        {"exitCode": 0, "finishedAt": "2027-01-01T00:00:10Z"},
    )
    completion = pod_completion(pod, [])
    assert (completion.code, completion.phrase) == (3, "ContainerUnrecognizedFailed")


def test_a_failure_with_no_failed_container():
    assert pod_completion(failed_pod(reason="Evicted"), []).code == -300


def test_diagnostics_hold_only_what_matched():
    pattern = {"containers": [{"messageRegex": r"(?i)out of \w+", "codeRange": {"min": 1}}]}
    completion = pod_completion(
        failed_pod({"exitCode": 9, "message": "ran Out of disk today"}), spec(pattern)
    )
    assert completion.code == -1000
    matched = json.loads(completion.diagnostics.partition("matched: ")[2])
    assert matched == {"containers": [{"message": "Out of disk", "code": 9}]}


def test_every_field_of_a_pattern_must_match():
    pattern = {"reasonRegex": "Evicted", "containers": [{"codeRange": {"max": 5}}]}
    assert pod_completion(failed_pod({"exitCode": 9}, reason="Evicted"), spec(pattern)).code == 9


def test_predefined_codes_come_first():
    assert pod_completion(failed_pod({"exitCode": 201}), spec({})).type.attributes == [
        "Transient",
        "Conflict",
    ]


def test_a_pattern_can_not_hang_the_controller():
    pod = failed_pod({"exitCode": 1}, message="a" * 4000 + "!")
    assert pod_completion(pod, spec({"messageRegex": "^(a+)+$"})).code == 1


@pytest.mark.parametrize(
    ("pattern", "code", "cause"), [({"nameRegex": "("}, -1000, "RE2"), ({}, 205, "reserved")]
)
def test_a_bad_failure_spec_is_refused(pattern, code, cause):
    with pytest.raises(InvalidObject, match=cause):
        spec(pattern, code=code)


def test_upstreams_default_patterns(corpus):
    config = load_config(str(corpus / "frameworkcontroller/config/default/frameworkcontroller.yaml"))
    assert pod_completion(failed_pod(reason="Evicted"), config.pod_failure_spec).phrase == "PodEvicted"
