"""Presents a step's Framework in the shape of a pod, so that it is followed and cleaned up as one."""

from collections import Counter

from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.executor_layout import EXECUTOR_FAILED
from framework_ctl.api.framework_status import CompletionStatus, FrameworkStatus, TaskStatus
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import Verdict
from framework_ctl.workflows import names
from framework_ctl.workflows.executor_pod import COURIER, INIT, MAIN
from framework_ctl.workflows.pod_verdict import traits
from states.attempt import AttemptState as S
from states.workflow import Phase

Tasks = dict[str, TaskStatus]
# The codes of a task whose pod the server refused.
_REFUSED = (-200, -310)


def trim_framework(framework: JSON, metadata: JSON) -> JSON:
    """Under `gang` is what a pod has no place for: `verdict`, `progress`, `summary`, and `reporter`."""
    spec = {"suspend": (framework.get("spec") or {}).get("suspend") is True}
    shown: JSON = {
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": "Pending"},
        "shares": {},
        "gang": {},
    }
    try:
        status = parse(FrameworkStatus, framework.get("status"))
    except InvalidObject:
        return shown
    attempt = status.attempt_status
    tasks = {
        f"{role.name}-{each.index}": each
        for role in attempt.task_role_statuses
        for each in role.task_statuses
    }
    source = tasks.get(metadata["annotations"].get(names.OUTPUT_TASK))
    shown["gang"] = {
        "progress": f"{sum(map(_has_succeeded, tasks.values()))}/{len(tasks) or 1}",
        "summary": _summary(status, tasks),
        # The one pod whose result counts.
        "reporter": source and source.attempt_status.pod_uid,
    }
    if status.state == S.COMPLETED and attempt.completion_status:
        _show_end(shown, status, attempt.completion_status, tasks)
    elif status.run_time:
        shown["status"] = {"phase": "Running"}
    return shown


def _has_succeeded(task: TaskStatus | None) -> bool:
    return bool(task and (outcome := task.attempt_status.completion_status) and not outcome.code)


def _summary(status: FrameworkStatus, tasks: Tasks) -> str:
    if any(each.type == "Suspended" and each.status == "True" for each in status.conditions):
        return "suspended: its pods are released"
    counts = Counter(map(_word, tasks.values()))
    words = [
        f"{counts[each]} {each}" for each in ("pending", "running", "succeeded", "ended") if counts[each]
    ]
    attempt = status.attempt_status
    waits = (f"{name}: {why}" for name, task in tasks.items() if (why := task.attempt_status.message))
    parts = [f"attempt {attempt.id + 1}" * bool(attempt.id), f"tasks: {', '.join(words)}"]
    return "; ".join(filter(None, [*parts, attempt.message or next(waits, "")]))


def _word(task: TaskStatus) -> str:
    if task.attempt_status.completion_status:
        return "succeeded" if _has_succeeded(task) else "ended"
    return "running" if task.state == S.RUNNING else "pending"


def _show_end(shown: JSON, status: FrameworkStatus, outcome: CompletionStatus, tasks: Tasks) -> None:
    annotations, trigger = shown["metadata"]["annotations"], outcome.trigger
    source = annotations.get(names.OUTPUT_TASK)
    verdict = Verdict(phase=Phase.SUCCEEDED)
    if outcome.code and trigger and (name := f"{trigger.task_role_name}-{trigger.task_index}") in tasks:
        verdict = _failure(name, tasks[name], outcome, reports=name == source and "result" in traits(shown))
        shown["spec"]["nodeName"] = tasks[name].attempt_status.pod_node_name or ""
    elif outcome.code:
        verdict = Verdict(phase=Phase.FAILED, message=outcome.diagnostics)
    elif not _has_succeeded(tasks.get(source)):
        if "outputs" in traits(shown):
            message = f"{source}: the job succeeded, but not this task, whose outputs are the step's"
            verdict = Verdict(phase=Phase.ERROR, message=message)
        annotations[names.TRAITS] = ""
    # The controller's own codes are negative, and no container exits with one.
    code = outcome.code if outcome.code >= 0 else None
    main = {"name": MAIN, "state": {"terminated": {"exitCode": code, "finishedAt": status.completion_time}}}
    shown["status"] = {"phase": "Failed" if outcome.code else "Succeeded", "containerStatuses": [main]}
    shown["gang"]["verdict"] = verdict


def _failure(name: str, task: TaskStatus, outcome: CompletionStatus, *, reports: bool) -> Verdict:
    """As for a pod, what the server refused or the executor could not do is an Error."""
    ending = task.attempt_status.completion_status or outcome
    pod = ending.pod
    failed = next((each for each in (pod and pod.containers) or () if each.code), None)
    if pod and (pod.reason or pod.message):
        cause = [pod.reason, pod.message]
    elif failed:
        last_line = failed.message.strip().rpartition("\n")[2]
        cause = [failed.name, f"{failed.reason or 'Error'} (exit code {failed.code})", last_line]
    else:
        cause = [ending.diagnostics]
    ours = failed and failed.code == EXECUTOR_FAILED and (reports or failed.name in (INIT, COURIER))
    phase = Phase.ERROR if ours or outcome.code in _REFUSED else Phase.FAILED
    return Verdict(phase=phase, message=": ".join(filter(None, [name, *cause])))
