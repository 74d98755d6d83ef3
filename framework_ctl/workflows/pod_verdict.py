"""What a step's pod, and its task result, say about the step."""

from framework_ctl.api.executor_layout import EXECUTOR_FAILED
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import Verdict
from framework_ctl.nodes import pods
from framework_ctl.workflows import names
from framework_ctl.workflows.executor_pod import COURIER, INIT, MAIN
from states.workflow import Phase

# How a sidecar ends when it is told to.
_SIGNALLED = (137, 143)


def traits(pod: JSON) -> list[str]:
    annotations = pod["metadata"]["annotations"]
    # Every pod of Argo's own reports a result.
    return str(annotations.get(names.TRAITS, "" if names.RUN in annotations else "result")).split()


def exit_code(pod: JSON) -> int | None:
    main = next((each for each in pods.containers(pod) if each["name"] == MAIN), {})
    code: int | None = pods.termination(main).get("exitCode")
    return code


def pod_verdict(pod: JSON) -> Verdict:
    """The outcome of a pod that has ended by itself."""
    if pods.phase(pod) == "Succeeded":
        return Verdict(phase=Phase.SUCCEEDED)
    status = pod["status"]
    if status.get("message"):
        return Verdict(phase=Phase.FAILED, message=status["message"])
    # In a set, a container that the executor gave up on only echoes the failure of another.
    ordinary = sorted(
        status.get("containerStatuses", ()),
        key=lambda each: (pods.termination(each).get("exitCode") == EXECUTOR_FAILED, each["name"] != MAIN),
    )
    for container in [*status.get("initContainerStatuses", ()), *ordinary]:
        code = pods.termination(container).get("exitCode")
        sidecar = container not in ordinary and container["name"] != INIT
        if code and not (
            code in _SIGNALLED and (sidecar or exit_code(pod) == 0) and "set" not in traits(pod)
        ):
            return container_verdict(container, reports="result" in traits(pod))
    if exit_code(pod) == 0 and not status.get("reason"):
        return Verdict(phase=Phase.SUCCEEDED)
    return Verdict(phase=Phase.FAILED, message=status.get("reason") or "the pod failed before main ended")


def container_verdict(container: JSON, *, reports: bool) -> Verdict:
    """What the executor could not do is an Error; what the user's command could not do has Failed."""
    name, ended = container["name"], pods.termination(container)
    if not (code := ended.get("exitCode")):
        return Verdict(phase=Phase.SUCCEEDED)
    cause = ended.get("message", "").strip()
    ours = name in (INIT, COURIER) or (reports and code == EXECUTOR_FAILED and cause)
    message = f"{name}: {ended.get('reason', 'Error')} (exit code {code}): {cause}".removesuffix(": ")
    return Verdict(phase=Phase.ERROR if ours else Phase.FAILED, message=message)


def unstartable(pod: JSON) -> Verdict | None:
    """A container of a set that never started can't tell those that wait for it."""
    failed = (each for each in pods.containers(pod) if pods.termination(each).get("reason") == "StartError")
    return next((container_verdict(each, reports=False) for each in failed), None)


def is_result_of(result: JSON, pod: JSON | None, workflow_uid: str, run_number: str) -> bool:
    """Whether the result was written by this run's pod, and not left by an earlier one of the same name."""
    metadata = result["metadata"]
    if any(owner["uid"] != workflow_uid for owner in metadata.get("ownerReferences", ())):
        return False
    if names.RUN in metadata["annotations"]:
        return bool(metadata["annotations"][names.RUN] == run_number)
    # Argo's format has no mark of the attempt, so only its age can tell.
    if pod is None:
        return run_number == "0"
    written, created = metadata["creationTimestamp"], pod["metadata"]["creationTimestamp"]
    return bool(written > created or (written == created and run_number == "0"))


def is_complete(result: JSON) -> bool:
    return bool(result["metadata"]["labels"].get(names.REPORTED_LABEL) == "true")


def merge_outputs(known: JSON | None, reported: object) -> JSON | None:
    """The node's outputs with a result's merged in. The exit code stays the one that the pod showed."""
    if not isinstance(reported, dict):
        return known
    merged = dict(known or {})
    for section in ("parameters", "artifacts"):
        entries = {entry["name"]: entry for entry in merged.get(section, ())}
        listed = reported.get(section)
        for entry in listed if isinstance(listed, list) else ():
            if (
                isinstance(entry, dict)
                and isinstance(entry.get("name"), str)
                and isinstance(entry.get("value", ""), str)
            ):
                entries[entry["name"]] = entries.get(entry["name"], {}) | entry
        if entries:
            merged[section] = list(entries.values())
    if isinstance(reported.get("result"), str):
        merged["result"] = reported["result"]
    return merged or None
