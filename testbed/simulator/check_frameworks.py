"""What must hold of Frameworks after every change."""

from collections.abc import Iterator

from framework_ctl.api.resources import FRAMEWORK, JSON, POD
from framework_ctl.api.times import seconds
from framework_ctl.local.store import Change
from states import framework
from states.lifecycle import Action, Lifecycle
from states.node import NODE
from testbed.kubelet import Start
from testbed.simulator.attempts import Attempt, Attempts, began_deletion
from testbed.simulator.node import Node
from testbed.simulator.world import World

_POD_EXTERNAL_DELETED = -101


def tasks_of(job: JSON) -> Iterator[tuple[str, JSON]]:
    for role in (job.get("status") or {}).get("attemptStatus", {}).get("taskRoleStatuses", ()):
        yield from ((role["name"], task) for task in role["taskStatuses"])


def code_of(status: JSON) -> int | None:
    return (status["attemptStatus"]["completionStatus"] or {}).get("code")


def _gang(marks: dict[str, str]) -> tuple[str, int]:
    return marks["FC_FRAMEWORK_UID"], int(marks["FC_FRAMEWORK_ATTEMPT_ID"])


def _task(marks: dict[str, str]) -> tuple[str, int]:
    return marks["FC_TASK_UID"], int(marks["FC_TASK_ATTEMPT_ID"])


class FrameworkChecks:
    def __init__(self, world: World, attempts: Attempts, node: Node) -> None:
        self._world = world
        self._attempts = attempts
        self._node = node
        # The number of the latest attempt of each Framework and task.
        self._latest: dict[str, int] = {}
        # The roles, by attempt, that were stored as free to start.
        self._released: set[tuple[str, int, str]] = set()

    def job_changed(self, change: Change) -> None:
        job, require = change.object, self._world.require
        uid, name, status = job["metadata"]["uid"], job["metadata"]["name"], job.get("status")
        self._attempts.forget(uid)
        if self._world.request and began_deletion(change) and "ownerReferences" not in job["metadata"]:
            self._check_expiry(job)
        if change.type == "DELETED" or not status:
            return
        whole = self._stored(uid, uid, name, framework.FRAMEWORK, status, job["spec"])
        running = self._node.running()
        if whole.over and self._world.fenced:
            left = [each.name for each in running if each.annotations.get("FC_FRAMEWORK_UID") == uid]
            require(not left, "over", f"{name} is {whole.state} while {left} run")
        roles = {role["name"]: role["task"] for role in job["spec"]["taskRoles"]}
        for role, task in tasks_of(job):
            title = task["attemptStatus"]["podName"]
            attempt = self._stored(uid, task["instanceUID"], title, NODE, task, roles.get(role))
            if attempt.outcome == 0:
                require(any(pod.succeeded for pod in attempt.children), "outcome", f"{title} never succeeded")
            elif attempt.outcome == _POD_EXTERNAL_DELETED and self._world.fenced:
                require(any(pod.taken for pod in attempt.children), "outcome", f"nobody deleted {title}")
            if attempt.over and self._world.fenced:
                require(not any(each in running for each in attempt.starts), "over", f"{title} still runs")
        for role in status["attemptStatus"]["taskRoleStatuses"]:
            if role.get("releaseTime"):
                self._released.add((uid, status["attemptStatus"]["id"], role["name"]))

    def _stored(
        self, job: str, uid: str, name: str, machine: Lifecycle, status: JSON, spec: JSON | None
    ) -> Attempt:
        details, require = status["attemptStatus"], self._world.require
        number, before = details["id"], self._latest.get(uid, 0)
        self._latest[uid] = number
        if number != before:
            last = self._attempts.get((uid, before))
            legal = number > before and not (last and last.state == "Completed")
            require(legal, "edges", f"{name} went from attempt {before} to {number}")
        spent = status["retryPolicyStatus"]["accountableRetriedCount"]
        limit = spec.get("retryPolicy", {}).get("maxRetryCount", 0) if spec else -1
        require(limit < 0 or spent <= limit, "limits", f"{name} was retried {spent} times of {limit}")
        child = details.get("podUID") or details.get("configMapUID")
        title = f"attempt {number} of {name}"
        return self._attempts.stored(
            job, (uid, number), title, machine, status["state"], child, code_of(status)
        )

    def _check_expiry(self, job: JSON) -> None:
        status, kept = job["status"], job["spec"].get("completedRetainSec")
        due = Action.EXPIRE in framework.FRAMEWORK.states[status["state"]].permits and kept is not None
        due = due and self._world.latest >= seconds(status["completionTime"]) + kept
        self._world.require(due, "permit", f"{job['metadata']['name']} was deleted before its time")

    def child_changed(self, change: Change) -> None:
        marks, request = change.object["metadata"]["annotations"], self._world.request
        if change.resource != POD:
            self._attempts.child_changed(_gang(marks), change, Action.DELETE)
            return
        forced = request and request.grace_seconds == 0
        self._attempts.child_changed(_task(marks), change, Action.FORCE_DELETE if forced else Action.DELETE)
        if change.type == "ADDED":
            self._check_order(marks)
        elif forced:
            self._check_force(change.previous or change.object)

    def _check_force(self, pod: JSON) -> None:
        meta = pod["metadata"]
        role = self._submitted(meta["labels"])
        timeout, marked = role["task"].get("podGracefulDeletionTimeoutSec"), meta.get("deletionTimestamp")
        due = timeout is not None and marked and self._world.latest >= seconds(marked) + timeout
        self._world.require(due, "permit", f"{meta['name']} was deleted by force before its time")

    def _submitted(self, labels: dict[str, str]) -> JSON:
        """A pod's role. One that an edit has added is a copy of the last."""
        job = next(
            j for j in self._world.scenario.jobs if j["metadata"]["name"] == labels["FC_FRAMEWORK_NAME"]
        )
        roles = job["spec"]["taskRoles"]
        return next((role for role in roles if role["name"] == labels["FC_TASKROLE_NAME"]), roles[-1])

    def _check_order(self, marks: dict[str, str]) -> None:
        job, name = self._world.peek(FRAMEWORK, marks["FC_FRAMEWORK_NAME"]), marks["FC_TASKROLE_NAME"]
        roles = job["spec"]["taskRoles"] if job and job["metadata"]["uid"] == _gang(marks)[0] else ()
        if any(role["name"] == name and role.get("dependsOn") for role in roles):
            free = (*_gang(marks), name) in self._released
            self._world.require(free, "inputs", f"{marks['FC_POD_NAME']} was created before its role's turn")

    def started(self, start: Start) -> None:
        self._attempts.started(_task(start.annotations), start, unprotected=True)
        name = start.labels["FC_FRAMEWORK_NAME"]
        for other in self._node.running():
            if other is not start and other.labels.get("FC_FRAMEWORK_NAME") == name:
                together = _gang(other.annotations) == _gang(start.annotations) or not self._world.fenced
                together |= self._is_stray(other, start) or self._is_stray(start, other)
                message = f"{start.name} started while {other.name} of another attempt runs"
                self._world.require(together and other.name != start.name, "alone", message)

    def _is_stray(self, pod: Start, other: Start) -> bool:
        """Whether it is a deleted Framework's, and unknown to whoever began the next of that name."""
        job = self._world.peek(FRAMEWORK, pod.labels["FC_FRAMEWORK_NAME"])
        if job and job["metadata"]["uid"] == pod.annotations["FC_FRAMEWORK_UID"]:
            return False
        children = self._attempts.children
        created, begun = (
            children[pod.uid].created_by,
            children[other.annotations["FC_CONFIGMAP_UID"]].created_by,
        )
        assert created and begun
        known = created.confirmed and created.sender == begun.sender
        return not known and pod.annotations["FC_FRAMEWORK_UID"] != other.annotations["FC_FRAMEWORK_UID"]
