"""A job's failure rules. A rule's verdict is stored as a completion code, so it is reached only once."""

from collections.abc import Sequence

from framework_ctl.api.framework_options import ExitCodes, FailureRule
from framework_ctl.api.framework_status import CompletionStatus
from framework_ctl.api.resources import JSON
from framework_ctl.frameworks.codes import STOPPED, Code

_NO_POD: JSON = {"status": {}}


def judge(
    rules: Sequence[FailureRule], role: str, outcome: CompletionStatus, pod: JSON | None
) -> CompletionStatus:
    if not outcome.code or outcome.code in STOPPED:
        return outcome
    for index, rule in enumerate(rules):
        if (not rule.roles or role in rule.roles) and _matches(rule, outcome, pod or _NO_POD):
            if rule.action == "Count":
                break
            cause = f"{outcome.phrase} ({outcome.code}): {outcome.diagnostics}"
            return Code[f"FailureRule{rule.action}"].completion(
                f"failureRules[{index}] applies to {cause}", outcome.pod
            )
    return outcome


def _matches(rule: FailureRule, outcome: CompletionStatus, pod: JSON) -> bool:
    """Every part that the rule has must match."""
    # Only a pod that ended by itself has these: the exit codes of one that was deleted say nothing about it.
    containers = (outcome.pod and outcome.pod.containers) or ()
    reasons = {
        outcome.phrase,
        pod["status"].get("reason"),
        *(each.reason for each in containers if each.code),
    }
    conditions = {each["type"] for each in pod["status"].get("conditions", ()) if each["status"] == "True"}
    codes = rule.on_exit_codes
    return (
        (codes is None or any(_exit_matches(codes, each.name, each.code) for each in containers))
        and (not rule.on_reasons or not reasons.isdisjoint(rule.on_reasons))
        and (not rule.on_pod_conditions or not conditions.isdisjoint(rule.on_pod_conditions))
    )


def _exit_matches(codes: ExitCodes, container: str, code: int) -> bool:
    return (
        code != 0
        and codes.container_name in ("", container)
        and (code in codes.values) == (codes.operator == "In")
    )
