"""What generated pods do."""

from random import Random

from framework_ctl.api.resources import JSON


def draw_outcomes(random: Random, exit_code: int, hopeless: bool) -> list[JSON]:
    """An `Outcome` for each attempt. The last one repeats, and succeeds unless the pod is `hopeless`."""
    timing = {
        "seconds": random.choice([0, 0, 0.2, 2, 2, 12]),
        "pending_seconds": random.choice([0, 0, 0, 1, 8]),
        "stop_seconds": random.choice([0, 0, 3, 100]),
    }
    failure = timing | {"exit_code": exit_code}
    return [failure] if hopeless else [*[failure] * random.choice([0, 0, 0, 1, 1, 2]), timing]


def sometimes(random: Random, chance: float, **fields: object) -> JSON:
    return fields if random.random() < chance else {}
