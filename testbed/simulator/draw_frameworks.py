"""Small Frameworks that end."""

from random import Random

from framework_ctl.api.resources import JSON
from testbed.frameworks import framework, retries, role
from testbed.simulator.draw_pods import draw_outcomes, sometimes

_ACTIONS = ("RetryTask", "RetryFramework", "FailTask", "FailFramework", "Count")


def draw_framework(random: Random, name: str, determinate: bool) -> JSON:
    """The outcome of one that is `determinate` does not depend on timing."""
    exit_code = random.choice([1, 1, 200, 201, 210])
    # Only these failures are sure to use up their retries.
    hopeless = exit_code in (1, 210) and random.random() < 0.3

    def policy() -> JSON:
        count = random.choice([0, 0, 1, 2])
        backoff = sometimes(random, 0.25, backoff={"delaySec": 3, "maxDelaySec": 10, "jitter": 0.5})
        return retries(count, fancy=random.random() < 0.4) | backoff

    roles = []
    for index, tasks in enumerate(random.choice([[1], [1], [2], [2], [1, 1], [1, 2]])):
        roles.append(
            role(
                "ab"[index],
                tasks,
                draw_outcomes(random, exit_code, hopeless and random.random() < 0.7),
                failed=1 if determinate else random.choice([1, 1, 2, -1]),
                succeeded=-1 if determinate else random.choice([-1, -1, 1]),
                retryPolicy=policy(),
                **sometimes(random, 0.3, podGracefulDeletionTimeoutSec=random.choice([0, 10])),
            )
        )
    if len(roles) > 1 and random.random() < 0.4:
        status = "Complete" if determinate else random.choice(["Ready", "Complete"])
        roles[1]["dependsOn"] = [{"name": "a", "status": status}]
    spec = {"retryPolicy": policy()} | sometimes(random, 0.15, service=True)
    spec |= sometimes(random, 0.08, podGroup={"provider": "Volcano"})
    if not determinate:
        rule = {"action": random.choice(_ACTIONS[2 * hopeless :]), "onExitCodes": {"values": [exit_code]}}
        spec |= sometimes(random, 0.2, failureRules=[rule])
        spec |= sometimes(random, 0.15, activeDeadlineSec=random.choice([1, 2, 10]))
        spec |= sometimes(random, 0.12, pendingTimeoutSec=4)
        spec |= sometimes(random, 0.15, completedRetainSec=random.choice([0, 10]))
        spec |= sometimes(random, 0.03, executionType="Create") | sometimes(random, 0.03, suspend=True)
    return framework(*roles, name=name, **spec)
