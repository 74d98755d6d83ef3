"""`framework` steps: how they are drawn, and how their Frameworks look to the checks of pod steps."""

from random import Random

from framework_ctl.api.resources import JSON
from framework_ctl.local.store import Change


def with_gangs(random: Random, job: JSON, determinate: bool) -> JSON:
    """Some pod templates become jobs of one or two such pods. Which of two fails first is a race."""

    def gang(template: JSON) -> JSON:
        if "container" not in template or "daemon" in template or random.random() < 0.4:
            return template
        pod = {"spec": {"containers": [template["container"] | {"name": "main"}]}}
        role = {
            "name": "gang",
            "taskNumber": 1 if determinate else random.choice([1, 2]),
            "task": {"pod": pod},
        }
        body = {"taskRoles": [role], "retryPolicy": {"maxRetryCount": random.choice([0, 1])}}
        rest = {key: value for key, value in template.items() if key != "container"}
        return rest | {"plugin": {"framework": body}}

    return job | {"spec": job["spec"] | {"templates": list(map(gang, job["spec"]["templates"]))}}


def has_gangs(job: JSON) -> bool:
    return any("plugin" in template for template in job["spec"].get("templates", ()))


def as_pod_change(change: Change) -> Change:
    def as_pod(framework: JSON) -> JSON:
        held = [each["type"] for each in framework.get("status", {}).get("conditions", ())]
        phase = next((each for each in ("Succeeded", "Failed") if each in held), "Running")
        spec = framework["spec"] | framework["spec"]["taskRoles"][0]["task"]["pod"]["spec"]
        return {"metadata": framework["metadata"], "spec": spec, "status": {"phase": phase}}

    return change._replace(object=as_pod(change.object), previous=change.previous and as_pod(change.previous))
