"""The Workflows of the differential test, and what their pods do."""

import json
import re
from collections.abc import Sequence
from copy import deepcopy
from fnmatch import fnmatch
from pathlib import Path
from random import Random
from typing import NamedTuple

from framework_ctl.api.resources import JSON
from framework_ctl.workflows import names
from testbed.argo.generate import generated
from testbed.argo.pods import INIT_FAILS, echoes
from testbed.corpus.files import Example, containers, examples, mappings, plain, refusal, supporting
from testbed.kubelet import Outcome

_FAILING = "-failing"
# By example, what its pods output: the first pattern that matches `node name/output` counts.
_OUTPUTS: dict[str, dict[str, Sequence[str]]] = {
    "*coinflip*": {"*": ["heads", "tails"]},
    "*conditional-*": {"*flip*": ["heads", "tails"]},
    "argo/conditionals-complex": {"*": ["heads", "tails"]},
    "argo/loops-param-result": {"*": ["[20, 21, 22]"]},
    "argo/data-transformations": {"*": ['["a/main.log"]']},
    "argo/parameter-aggregation": {"*(0:1)/evenness": ["odd"], "*/evenness": ["even"]},
    "argo/map-reduce": {"*": ['["0", "1"]']},
    "argo/handle-large-output-results": {"*": ["2"]},
    "argo/pod-spec-from-previous-step": {"*": ['{"limits": {"cpu": "1"}}']},
    "argo/recursive-for-loop": {"*": ["10"]},
    "argo/parameter-aggregation-script": {
        "*": ['{"num": 1, "evenness": "odd"}', '{"num": 2, "evenness": "even"}']
    },
    "kfp/*": {
        "*/pod-spec-patch": ['{"containers": [{"name": "main", "image": "example", "command": ["run"]}]}'],
        "*/cached-decision": ["false"],
        "*/condition": ["true", "true", "false"],
        "*/iteration-count": ["2"],
    },
}
_LEFT_OUT = {
    "argo/fun-with-gifs": "the API server refuses its label",
}


class Case(NamedTuple):
    name: str
    workflow: JSON

    @property
    def needs_a_person(self) -> bool:
        return any(each.get("suspend") == {} for each in mappings(self.workflow))


def repositories() -> JSON:
    """No pod runs, so nothing is ever sent to this store."""
    store = json.dumps({"s3": {"endpoint": "127.0.0.1:9000", "bucket": "artifacts", "useSDKCreds": True}})
    found = plain("ConfigMap", "artifact-repositories", data={"default": store, "my-key": store})
    found["metadata"]["annotations"] = {names.DEFAULT_REPOSITORY: "default"}
    return found


def _with_commands(document: JSON) -> JSON:
    """Argo's controller would ask a registry for each command that is missing."""
    document = deepcopy(document)
    for container in containers(document):
        container.setdefault("command", ["run"])
    return document


def _why_left_out(example: Example) -> str:
    spec = example.workflow["spec"]
    if example.name in _LEFT_OUT:
        return _LEFT_OUT[example.name]
    if refused := refusal(example.workflow):
        return refused
    if any("http" in template for template in spec.get("templates", ())):
        return "Argo runs HTTP templates in an agent, which is not scripted"
    return ""


class Cases:
    """Each example runs twice: with pods that all succeed, and with some that fail."""

    def __init__(self, corpus: Path, count: int, patterns: Sequence[str]) -> None:
        self.supporting = [_with_commands(each) for each in supporting(corpus)]
        self.left_out: dict[str, str] = {}
        listed = {f"generated/{seed}": generated(seed) for seed in range(count)}
        for example in examples(corpus):
            if why := _why_left_out(example):
                self.left_out[example.name] = why
            else:
                listed[example.name] = listed[example.name + _FAILING] = example.workflow

        def wanted(name: str) -> bool:
            return any(fnmatch(name, pattern) for pattern in patterns or ["*"])

        self.left_out = {name: why for name, why in self.left_out.items() if wanted(name)}
        self.chosen = [self._case(name, workflow) for name, workflow in listed.items() if wanted(name)]
        self._names = {case.workflow["metadata"]["name"]: case.name for case in self.chosen}

    @staticmethod
    def _case(name: str, workflow: JSON) -> Case:
        short = re.sub("[^a-z0-9]+", "-", name.lower())
        if len(short) > 60:
            short = f"{short[:48]}-{names.fnv1a(name)}"
        metadata = {key: value for key, value in workflow["metadata"].items() if key != "generateName"}
        named = _with_commands(workflow) | {"metadata": metadata | {"name": short}}
        for holder in mappings(named):
            # With a cache in common, a case would depend on which others had run.
            if "memoize" in holder:
                holder["memoize"]["cache"]["configMap"]["name"] = short
        return Case(name, named)

    def _of(self, pod: JSON) -> tuple[str, str]:
        meta = pod["metadata"]
        case = self._names.get(meta["labels"].get(names.WORKFLOW_LABEL), "")
        return case, meta.get("annotations", {}).get(names.NODE_NAME, "")

    def outcome(self, pod: JSON, _earlier: int) -> Outcome:
        case, node = self._of(pod)
        random = Random(node)
        # Only these templates get an init container from both controllers.
        has_init = case.startswith("generated/") and re.search(r"-(say|flaky)-\d+$", pod["metadata"]["name"])
        if has_init and Random(f"init {node}").random() < 0.06:
            return INIT_FAILS
        share = 0.2 if case.startswith("generated/") else 0.4 if case.endswith(_FAILING) else 0
        return Outcome(exit_code=random.choice([1, 2]) if random.random() < share else 0)

    def says(self, pod: JSON, output: str) -> str:
        case, node = self._of(pod)
        if case.startswith("generated/"):
            return echoes(pod, output)
        for example, by_output in _OUTPUTS.items():
            for pattern, values in by_output.items():
                if fnmatch(case.removesuffix(_FAILING), example) and fnmatch(f"{node}/{output}", pattern):
                    return Random(f"{node}/{output}").choice(values)
        return "1"
