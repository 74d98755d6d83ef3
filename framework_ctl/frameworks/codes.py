"""Completion codes, and which one a pod has earned."""

from collections.abc import Sequence
from enum import IntEnum

import orjson
lazy import re2

from framework_ctl.api.config import ContainerPattern, IntRange, PodFailure, PodPattern
from framework_ctl.api.framework_status import (
    CompletionStatus,
    CompletionType,
    ContainerCompletionStatus,
    PodCompletionStatus,
)
from framework_ctl.api.resources import JSON
from framework_ctl.nodes import pods


class Code(IntEnum):
    """Each name is the code's phrase."""

    Succeeded = 0
    ContainerTransientFailed = 200
    ContainerTransientConflictFailed = 201
    ContainerPermanentFailed = 210
    ConfigMapExternalDeleted = -100
    PodExternalDeleted = -101
    ConfigMapLocalCacheCreationTimeout = -110
    PodLocalCacheCreationTimeout = -111
    PodCreationTransientError = -120
    FailureRuleRetryTask = -130
    FailureRuleRetryFramework = -131
    SuspendFrameworkRequested = -140
    PodCreationPermanentError = -200
    StopFrameworkRequested = -210
    FrameworkAttemptCompletion = -220
    DeleteTaskRequested = -230
    FailureRuleFailFramework = -240
    FrameworkDeadlineExceeded = -250
    FrameworkTooLarge = -260
    PodFailedWithoutFailedContainer = -300
    PodCreationUnknownError = -310
    FailureRuleFailTask = -320
    PodPendingTimeout = -330
    DependencyFailed = -340

    @property
    def attributes(self) -> list[str]:
        if self is Code.ContainerTransientConflictFailed:
            return ["Transient", "Conflict"]
        if self is Code.ContainerTransientFailed or -200 < self <= -100:
            return ["Transient"]
        if self is Code.ContainerPermanentFailed or -300 < self <= -200:
            return ["Permanent"]
        return []

    def completion(self, diagnostics: str, pod: PodCompletionStatus | None = None) -> CompletionStatus:
        kind = CompletionType(name="Failed" if self else "Succeeded", attributes=self.attributes)
        return CompletionStatus(code=int(self), phrase=self.name, type=kind, diagnostics=diagnostics, pod=pod)


# Ended at someone's wish, and through no fault of its own.
DISMISSED = (Code.StopFrameworkRequested, Code.FrameworkAttemptCompletion, Code.DeleteTaskRequested)
# Ended by the controller, and never retried.
STOPPED = (*DISMISSED, Code.FrameworkDeadlineExceeded, Code.FrameworkTooLarge)
_EXIT_CODES = (
    Code.ContainerTransientFailed,
    Code.ContainerTransientConflictFailed,
    Code.ContainerPermanentFailed,
)


def pod_completion(pod: JSON, failure_spec: Sequence[PodFailure]) -> CompletionStatus:
    """The outcome of a pod that has ended."""
    detail = _detail(pod)
    if pods.phase(pod) == "Succeeded":
        return Code.Succeeded.completion("Pod succeeded", detail)
    for code in _EXIT_CODES:
        exactly = IntRange(min=int(code), max=int(code))
        container = ContainerPattern(name_regex="(?s).*", message_regex="(?s).*", code_range=exactly)
        if (matched := _match_pod(PodPattern(containers=[container]), pod)) is not None:
            return code.completion(_diagnostics("matched", matched), detail)
    for failure in failure_spec:
        for pattern in failure.pod_patterns:
            if (matched := _match_pod(pattern, pod)) is not None:
                diagnostics = _diagnostics("matched", matched)
                return _failure(failure.code, failure.phrase, failure.type.attributes, diagnostics, detail)
    diagnostics = _diagnostics("unmatched", detail.model_dump())
    failed = [ended for ended in map(pods.termination, pods.containers(pod)) if ended.get("exitCode")]
    if not failed:
        return Code.PodFailedWithoutFailedContainer.completion(diagnostics, detail)
    last = max(failed, key=lambda ended: ended.get("finishedAt") or "")
    return _failure(last["exitCode"], "ContainerUnrecognizedFailed", [], diagnostics, detail)


def _failure(
    code: int, phrase: str, attributes: Sequence[str], diagnostics: str, pod: PodCompletionStatus
) -> CompletionStatus:
    kind = CompletionType(name="Failed", attributes=list(attributes))
    return CompletionStatus(code=code, phrase=phrase, type=kind, diagnostics=diagnostics, pod=pod)


def _diagnostics(verdict: str, fields: JSON) -> str:
    # Clients parse the JSON that follows "matched: ".
    return f"Pod failed: PodPattern {verdict}: {orjson.dumps(fields).decode()}"


def _detail(pod: JSON) -> PodCompletionStatus:
    containers = []
    for container in pods.containers(pod):
        ended = pods.termination(container)
        containers.append(
            ContainerCompletionStatus(
                name=container["name"],
                code=ended.get("exitCode", 0),
                **pods.pick(ended, ("reason", "message", "signal")),
            )
        )
    return PodCompletionStatus(containers=containers, **pods.pick(pod["status"], ("reason", "message")))


def _match_texts(pattern: PodPattern | ContainerPattern, name: str, source: JSON) -> JSON | None:
    """The matched part of each text that the pattern asks about; None if one does not match."""
    matched = {}
    for field, regex, text in (
        ("name", pattern.name_regex, name),
        ("reason", pattern.reason_regex, source.get("reason", "")),
        ("message", pattern.message_regex, source.get("message", "")),
    ):
        if regex is not None:
            if (found := re2.search(regex, text)) is None:
                return None
            if found.group() or field == "name":
                matched[field] = found.group()
    return matched


def _match_pod(pattern: PodPattern, pod: JSON) -> JSON | None:
    matched = _match_texts(pattern, pod["metadata"]["name"], pod["status"])
    if matched is None:
        return None
    for wanted in pattern.containers:
        candidates = (_match_container(wanted, container) for container in pods.containers(pod))
        if (found := next((each for each in candidates if each is not None), None)) is None:
            return None
        if found:
            matched.setdefault("containers", []).append(found)
    return matched


def _match_container(pattern: ContainerPattern, container: JSON) -> JSON | None:
    ended = pods.termination(container)
    ranges = {
        field: (bounds, ended.get(key, 0))
        for field, key, bounds in (
            ("signal", "signal", pattern.signal_range),
            ("code", "exitCode", pattern.code_range),
        )
        if bounds and (bounds.min, bounds.max) != (None, None)
    }
    if not ended and (ranges or pattern.reason_regex is not None or pattern.message_regex is not None):
        return None
    for bounds, value in ranges.values():
        if (bounds.min is not None and value < bounds.min) or (bounds.max is not None and value > bounds.max):
            return None
    matched = _match_texts(pattern, container["name"], ended)
    if matched is None:
        return None
    return matched | {field: value for field, (_, value) in ranges.items() if value or field == "code"}
