"""Seeded Frameworks, each with a script of things that happen to it."""

import random
from typing import NamedTuple

from framework_ctl.api.resources import JSON
from testbed.frameworks import framework, retries

_ANY = {"nameRegex": "(?s).*", "messageRegex": "(?s).*"}
# For both controllers.
SETTINGS = {
    "frameworkMinRetryDelaySecForTransientConflictFailed": 0,
    "frameworkMaxRetryDelaySecForTransientConflictFailed": 1,
    "podFailureSpec": [
        {
            "code": -1000,
            "phrase": "Evicted",
            "type": {"attributes": ["Transient"]},
            "podPatterns": [{"reasonRegex": "(?i)^evicted$", "messageRegex": "low on \\w+"}],
        },
        {
            "code": -1200,
            "phrase": "OutOfMemory",
            "type": {"attributes": ["Permanent"]},
            "podPatterns": [{"containers": [_ANY | {"reasonRegex": "OOM", "codeRange": {"min": 1}}]}],
        },
        {
            "code": 300,
            "phrase": "Busy",
            "type": {"attributes": ["Transient", "Conflict"]},
            "podPatterns": [{"containers": [{"nameRegex": "^main$", "codeRange": {"min": 70, "max": 79}}]}],
        },
    ],
}


class Step(NamedTuple):
    action: str
    # Picks one of the running tasks, or one of the roles.
    choice: int
    # An exit code, or a new number of tasks.
    number: int = 0
    reason: str = ""
    pod_reason: str = ""


class Case(NamedTuple):
    framework: JSON
    # When these run out, the Framework is stopped.
    steps: list[Step]


def case(seed: int) -> Case:
    chance = random.Random(seed)
    if chance.random() < 0.03:
        # A pod that the server refuses. It fails with no step, so it is alone and its retries are few.
        role = _role(chance, "a") | {"taskNumber": 1}
        role["task"]["pod"]["spec"]["containers"][0]["name"] = "Not_A_Name"
        role["task"]["retryPolicy"], policy = (
            retries(chance.randint(0, 2), chance.random() < 0.5) for _ in "ab"
        )
        return Case(framework(role, name=f"case{seed}", executionType="Start", retryPolicy=policy), [])
    roles = [_role(chance, name) for name in ("ps", "worker", "eval")[: chance.randint(1, 3)]]
    start = "Create" if chance.random() < 0.1 else "Start"
    job = framework(*roles, name=f"case{seed}", executionType=start, **_policy(chance))
    return Case(job, [_step(chance) for _ in range(chance.randint(0, 24))])


def _policy(chance: random.Random) -> JSON:
    if chance.random() < 0.2:
        return {}
    return {"retryPolicy": retries(chance.choice([-2, -1, 0, 0, 0, 1, 1, 2]), chance.random() < 0.5)}


def _role(chance: random.Random, name: str) -> JSON:
    role = {"name": name, "taskNumber": chance.choice([0, 1, 1, 1, 2, 2, 3]), "task": {"pod": _pod(chance)}}
    role["task"] |= _policy(chance)
    if chance.random() < 0.85:
        role["frameworkAttemptCompletionPolicy"] = {
            "minFailedTaskCount": chance.choice([-1, 0, 1, 1, 1, 2]),
            "minSucceededTaskCount": chance.choice([-1, -1, 0, 1, 2]),
        }
    if chance.random() < 0.3:
        role["task"]["podGracefulDeletionTimeoutSec"] = 600
    return role


def _pod(chance: random.Random) -> JSON:
    def some(**fields: object) -> JSON:
        return {key: value for key, value in fields.items() if chance.random() < 0.4}

    def container(name: str) -> JSON:
        return {"name": name, "image": "busybox"} | some(
            args=["{{FC_POD_NAME}}", "{{FC_TASKROLE_NAME}}/{{FC_TASK_INDEX}}", '{{FC_POD_UID}} <é> "$(A)"'],
            env=[{"name": "A", "value": "{{FC_CONFIGMAP_NAME}}"}, {"name": "FC_TASK_INDEX", "value": "mine"}],
            resources={"limits": {"cpu": 1, "memory": "1024Mi"}},
            terminationMessagePolicy="File",
            workingDir="/{{FC_FRAMEWORK_NAMESPACE}}/{{FC_FRAMEWORK_NAME}}",
        )

    containers = [container("main"), *([container("side")] if chance.random() < 0.3 else [])]
    spec = {"restartPolicy": chance.choice(["Never", "OnFailure"]), "containers": containers}
    # `privileged` is no field of a pod's spec, but OpenPAI sends it.
    spec |= some(
        initContainers=[container("init")], hostNetwork=True, privileged=False, hostname="{{FC_POD_NAME}}"
    )
    metadata = some(
        name="ignored",
        labels={"team": "{{FC_TASKROLE_NAME}}", "FC_TASK_INDEX": "mine"},
        annotations={"note": "{{FC_FRAMEWORK_NAME}}", "FC_POD_NAME": "mine"},
    )
    return {"spec": spec} | ({"metadata": metadata} if metadata else {})


def _step(chance: random.Random) -> Step:
    choice = chance.randrange(1000)
    weights = {
        Step("exit", choice): 36,
        Step("exit", choice, chance.choice([1, 2, 42, 255])): 20,
        Step("exit", choice, chance.choice([200, 201, 210, 75])): 18,
        Step("exit", choice, 137, reason="OOMKilled"): 3,
        Step("exit", choice, chance.choice([0, 137]), pod_reason=chance.choice(["Evicted", "Other"])): 6,
        Step("delete-pod", choice): 6,
        Step("delete-config-map", choice): 2,
        Step("rescale", choice, chance.randint(0, 3)): 7,
        Step("remove-role", choice): 2,
    }
    return chance.choices(list(weights), list(weights.values()))[0]
