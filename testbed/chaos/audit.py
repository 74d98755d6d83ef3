"""The checks of a chaos run. Each gives a line for every violation."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from framework_ctl.api.resources import JSON
from framework_ctl.workflows.names import WORKFLOW_LABEL
from testbed.chaos.jobs import Case
from testbed.kubelet import Start

_FRAMEWORK_LABEL = "FC_FRAMEWORK_NAME"


def started_twice(starts: Sequence[Start]) -> list[str]:
    """A step's attempts differ in their pods' names, and a task's in its annotations."""
    ids = ("FC_FRAMEWORK_ATTEMPT_ID", "FC_TASK_ATTEMPT_ID")
    attempts = Counter((start.name, *map(start.annotations.get, ids)) for start in starts)
    return [f"{attempt} started {count} times" for attempt, count in attempts.items() if count > 1]


def _is_finished(job: JSON) -> bool:
    status = job.get("status") or {}
    return bool(status.get("completionTime") or status.get("finishedAt"))


def stuck(cases: Sequence[Case], jobs: Mapping[str, JSON]) -> list[str]:
    return [
        f"{case.name} has the status {str(job.get('status'))[:1500]}"
        for case in cases
        if (job := jobs.get(case.name)) and not (case.right and _is_finished(job))
    ]


def lost(cases: Sequence[Case], jobs: Mapping[str, JSON], starts: Sequence[Start]) -> list[str]:
    """Jobs that did not end as they would have with no fault."""
    counts = Counter(start.labels.get(WORKFLOW_LABEL) or start.labels[_FRAMEWORK_LABEL] for start in starts)
    found = []
    for case in cases:
        job = jobs.get(case.name)
        if case.right is None or (job and not _is_finished(job)):
            continue
        if job is None:
            found.append(f"{case.name} has vanished")
        elif not case.right(job["status"]):
            found.append(f"{case.name} ended with {str(job['status'])[:1500]}")
        elif case.starts not in (None, counts[case.name]):
            found.append(f"{case.name} started {counts[case.name]} pods, not {case.starts}")
    return found


def leaked(children: Sequence[JSON], jobs: Mapping[str, JSON]) -> list[str]:
    """Once every job is over, only the ended pods of Workflows that still exist may stay."""

    def may_stay(child: JSON) -> bool:
        meta = child["metadata"]
        ended = child.get("status", {}).get("phase") in ("Succeeded", "Failed")
        return ended and meta.get("labels", {}).get(WORKFLOW_LABEL) in jobs and not meta.get("finalizers")

    return [
        f"{child['kind']} {child['metadata']['name']} is left" for child in children if not may_stay(child)
    ]


def unhandled(log: str) -> list[str]:
    """Tracebacks through the controller's code. uvloop logs others of its own when a handshake is cut."""
    return [
        found[-3000:] for found in re.findall(r"Traceback.*\n(?: .*\n)+.*", log) if "framework_ctl" in found
    ]
