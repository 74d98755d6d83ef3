"""The standard conditions, which restate a status for `kubectl wait` and the like."""

from framework_ctl.api.framework_status import Condition, FrameworkStatus
from states.attempt import AttemptState

# The status has lost its tasks, to fit. It stays true, and the Framework ends.
TOO_LARGE = "TooLarge"


def too_large(status: FrameworkStatus | None) -> str:
    """What the server said, if it has had no room for the status."""
    return next((each.message for each in status.conditions if each.type == TOO_LARGE), "") if status else ""


def conditions(status: FrameworkStatus, suspended: bool, problem: str, now: str) -> list[Condition]:
    """A condition is listed from the first time that it holds."""
    running = status.state == AttemptState.RUNNING
    outcome = status.attempt_status.completion_status if status.state == AttemptState.COMPLETED else None
    # A reason must be one word, and a site's phrases need not be.
    phrase = outcome.phrase if outcome and outcome.phrase.isalnum() else "Completed"
    ended = f"Completed with code {outcome.code}" if outcome else ""
    facts = (
        ("InvalidSpec", bool(problem), "InvalidSpec" if problem else "Valid", problem),
        ("Suspended", suspended, "Suspended" if suspended else "Resumed", ""),
        ("Running", running, "Running" if running else "NotRunning", ""),
        ("Completed", outcome is not None, phrase, ended),
        ("Succeeded", outcome is not None and outcome.type.name == "Succeeded", phrase, ended),
        ("Failed", outcome is not None and outcome.type.name == "Failed", phrase, ended),
    )
    known = {each.type: each for each in status.conditions}
    for kind, holds, reason, message in facts:
        # An invalid spec is not read, so it says nothing of suspension.
        if problem and kind == "Suspended":
            continue
        old = known.get(kind)
        unmoved = old is not None and (old.status == "True") == holds
        if (old or holds) and not (old and unmoved and old.message == message):
            known[kind] = Condition(
                type=kind,
                status="True" if holds else "False",
                reason=reason,
                message=message,
                last_transition_time=old.last_transition_time if old and unmoved else now,
            )
    return list(known.values())
