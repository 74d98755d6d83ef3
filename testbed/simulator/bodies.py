"""Container sets, and HTTP and resource templates: how they are drawn, and what their pods are given."""

from random import Random

import orjson

from framework_ctl.api.resources import JSON
from framework_ctl.local.stand_ins.executor import main_container, orders_of

_TEXT = "{{inputs.parameters.text}}"
# The container of a set that ends before the others, unless the pod ends at once.
EARLY = "early"


def with_bodies(random: Random, job: JSON) -> JSON:
    """Some pod templates get another body. No pod runs anything, so no request is ever made."""

    def redrawn(template: JSON) -> JSON:
        if "container" not in template or "daemon" in template or random.random() < 0.3:
            return template
        rest = {key: value for key, value in template.items() if key != "container"}
        kind = random.choice(["containerSet", "containerSet", "http", "resource"])
        if kind == "containerSet":
            return rest | {kind: {"containers": _members(random, template["container"])}}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"t": _TEXT}}
        body, source = {
            "http": ({"url": "http://127.0.0.1/", "body": _TEXT}, {"expression": "response.body"}),
            "resource": (
                {"action": "apply", "manifest": orjson.dumps(manifest).decode()},
                {"jsonPath": "{.data}"},
            ),
        }[kind]
        if "outputs" in rest:
            rest["outputs"] = {"parameters": [{"name": "out", "valueFrom": source}]}
        return rest | {kind: body}

    return job | {"spec": job["spec"] | {"templates": list(map(redrawn, job["spec"]["templates"]))}}


def _members(random: Random, container: JSON) -> list[JSON]:
    names = [EARLY, "main", "late"][: random.choice([2, 2, 3])]
    return [
        container | {"name": name, "dependencies": [EARLY] if index and random.random() < 0.6 else []}
        for index, name in enumerate(names)
    ]


def text_given(pod: JSON) -> str:
    """The step's input `text`, as its pod has it."""
    if args := main_container(pod).get("args"):
        return str(args[0])
    action = orders_of(pod)["action"]
    if "http" in action:
        return str(action["http"]["body"])
    return str(orjson.loads(action["resource"]["manifest"])["data"]["t"])


def after_early_end(status: JSON) -> JSON:
    """A running pod's status, once its `EARLY` container has succeeded."""

    def ended(container: JSON) -> JSON:
        at = container["state"]["running"]["startedAt"]
        end = {"exitCode": 0, "reason": "Completed", "startedAt": at, "finishedAt": at}
        return container | {"state": {"terminated": end}, "ready": False}

    listed = status["containerStatuses"]
    return status | {"containerStatuses": [ended(each) if each["name"] == EARLY else each for each in listed]}
