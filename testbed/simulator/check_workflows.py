"""What must hold of Workflows after every change."""

import re
from collections.abc import Iterator

from framework_ctl.api.resources import JSON, TASK_RESULT, WORKFLOW
from framework_ctl.api.times import seconds
from framework_ctl.local.store import Change
from states import workflow
from states.attempt import ENDING, AttemptState
from states.lifecycle import Action
from states.node import NODE
from states.workflow import COMPLETED, GROUP
from testbed.kubelet import Start
from testbed.simulator.attempts import Attempt, Attempts, began_deletion, check_move
from testbed.simulator.bodies import text_given
from testbed.simulator.bucket import keys_to_load
from testbed.simulator.node import NODE_NAME, RUN, Node, output_of
from testbed.simulator.references import resolved
from testbed.simulator.world import World

WORKFLOW_LABEL = "workflows.argoproj.io/workflow"
NODE_ID = "workflows.argoproj.io/node-id"
UNFINISHED = ("Pending", "Running")
WITH_CHILD = ("Pod", "HTTP", "Plugin")


def nodes_of(job: JSON | None) -> dict[str, JSON]:
    return ((job or {}).get("status") or {}).get("nodes") or {}


def phase_of(job: JSON | None) -> str:
    return ((job or {}).get("status") or {}).get("phase") or "New"


def _has_begun(node: JSON) -> bool:
    """False of what a resubmission has brought along."""
    return node["phase"] != "Pending" or bool(node["startedAt"] and not node["finishedAt"])


def run_of(job: JSON) -> str:
    uid, _, number = job["metadata"].get("annotations", {}).get(RUN, "").partition("/")
    return number if uid == job["metadata"]["uid"] else "0"


def _state_of(node: JSON) -> str:
    if node["phase"] not in UNFINISHED:
        return AttemptState.COMPLETED
    plain = AttemptState.CREATION_PENDING if node["phase"] == "Pending" else AttemptState.RUNNING
    return node.get("attempt", {}).get("state", plain)


def _template(job: JSON, node: JSON) -> JSON:
    name = node["templateRef"]["template"] if "templateRef" in node else node["templateName"]
    return next(each for each in job["spec"]["templates"] if each["name"] == name)


def _outcome(node: JSON) -> object:
    """An artifact's collection is marked later."""
    outputs = node.get("outputs", {})
    return node["phase"], outputs | {
        "artifacts": [each | {"deleted": None} for each in outputs.get("artifacts", ())]
    }


def _is_within(name: str, outer: str) -> bool:
    return name.startswith(outer) and name[len(outer) : len(outer) + 1] in ("", "(", "[", ".")


def _predecessors(job: JSON, node: JSON) -> Iterator[str]:
    """The names of the steps and tasks that must be over before the node begins, by the spec."""
    while boundary := nodes_of(job).get(node.get("boundaryID", "")):
        template, prefix = _template(job, boundary), boundary["name"]
        for task in template.get("dag", {}).get("tasks", ()):
            if _is_within(node["name"], f"{prefix}.{task['name']}"):
                yield from (f"{prefix}.{each}" for each in task.get("dependencies", ()))
        for index, group in enumerate(template.get("steps", ())):
            if _is_within(node["name"], f"{prefix}[{index}]"):
                break
            yield from (f"{prefix}[{index}].{each['name']}" for each in group)
        node = boundary


def _lock_holder(job: JSON, node: JSON | None) -> str | None:
    """The name of the node under whose lock this one runs; empty for the Workflow's own."""
    while node:
        if "synchronization" in _template(job, node):
            return re.sub(r"\(\d+\)$", "", node["name"])
        node = nodes_of(job).get(node.get("boundaryID", ""))
    return "" if "synchronization" in job["spec"] else None


class WorkflowChecks:
    def __init__(self, world: World, attempts: Attempts, node: Node) -> None:
        self._world = world
        self._attempts = attempts
        self._node = node
        # By the pod's UID: its Workflow's UID, its run and its node's ID.
        self._keys: dict[str, tuple[str, str, str]] = {}
        self._daemons: set[str] = set()
        # The containers that have succeeded, each with its pod's key.
        self._exited: set[tuple[tuple[str, str, str], str]] = set()
        # By the pod's UID: for whom it holds the lock. All Workflows of a run want the same one.
        self._holders: dict[str, tuple[str, str]] = {}
        self._unadmitted: set[str] = set()
        # The UIDs of the pods that a shutdown has waited for long enough.
        self._given_up: set[str] = set()
        # What pods that succeeded have output: for each node's name, in order.
        self._outputs: dict[str, list[str]] = {}

    def job_changed(self, change: Change) -> None:
        job, world = resolved(self._world.scenario.sources, change.object), self._world
        uid, name, phase = job["metadata"]["uid"], job["metadata"]["name"], phase_of(job)
        self._attempts.forget(uid)
        if world.request and began_deletion(change) and "ownerReferences" not in job["metadata"]:
            self._check_expiry(job)
        if change.type == "DELETED":
            return
        before = nodes_of(change.previous)
        check_move(world, workflow.WORKFLOW, name, phase_of(change.previous), phase)
        if world.request:
            world.require(before.keys() <= nodes_of(job).keys(), "edges", f"{name} lost a node")
        # The write that ends a run also gives the next its number.
        run = run_of(change.previous if world.request and change.previous else job)
        for node_id, node in nodes_of(job).items():
            old = before.get(node_id)
            if node["type"] not in WITH_CHILD:
                if old or world.request:
                    check_move(world, GROUP, node["name"], old["phase"] if old else "Pending", node["phase"])
                if (
                    node["type"] == "Container"
                    and world.request
                    and (old or {}).get("phase") != node["phase"]
                ):
                    self._check_container(job, run, node)
            elif old and old["phase"] not in UNFINISHED:
                kept = old == node or _outcome(old) == _outcome(node)
                world.require(kept or not world.request, "edges", f"{node['name']} changed after its end")
            elif phase != "New" and _has_begun(node) and "synchronizationStatus" not in node:
                self._pod_node_stored(job, run, node)
        if world.request and phase == "Running" != phase_of(change.previous):
            self._check_admission(job)
        elif phase == "Running" != phase_of(change.previous):
            self._unadmitted.add(uid)
        if phase in COMPLETED:
            left = [node["name"] for node in nodes_of(job).values() if node["phase"] in UNFINISHED]
            if self._world.fenced:
                left += [start.name for start in self._running(uid)]
            world.require(not left, "over", f"{name} is {phase} while {left} run")

    def _check_container(self, job: JSON, run: str, node: JSON) -> None:
        if node["phase"] == "Succeeded":
            key = job["metadata"]["uid"], run, node["boundaryID"]
            succeeded = (key, node["name"].rpartition(".")[2]) in self._exited
            self._world.require(succeeded, "outcome", f"the container {node['name']} never succeeded")

    def _check_admission(self, job: JSON) -> None:
        """One that is shut down goes past the limit, since it has only to end."""
        limit = self._world.scenario.config.get("parallelism")
        if job["spec"].get("shutdown") or "deletionTimestamp" in job["metadata"]:
            self._unadmitted.add(job["metadata"]["uid"])
        elif limit and self._world.fenced:
            running = {
                each["metadata"]["uid"]
                for each in self._world.store.objects(WORKFLOW)
                if phase_of(each) == "Running"
            }
            message = f"{job['metadata']['name']} is over the controller's parallelism of {limit}"
            self._world.require(len(running - self._unadmitted) <= limit, "limits", message)

    def _pod_node_stored(self, job: JSON, run: str, node: JSON) -> None:
        uid, name, require = job["metadata"]["uid"], node["name"], self._world.require
        pod = node.get("attempt", {}).get("podUID")
        attempt = self._attempts.stored(uid, (uid, run, node["id"]), name, NODE, _state_of(node), pod, None)
        if attempt.state in ENDING:
            since = seconds(node["attempt"]["since"])
            attempt.ending_since = min(attempt.ending_since, since)
        if not attempt.over or not self._world.request:
            return
        members = (each for each in nodes_of(job).values() if each.get("boundaryID") == node["id"])
        busy = [each["name"] for each in members if each["phase"] in UNFINISHED and _has_begun(each)]
        require(not busy, "over", f"{name} is over, and its containers {busy} are not")
        if node["phase"] == "Succeeded" and not node.get("memoizationStatus", {}).get("hit"):
            if not _template(job, node).get("daemon"):
                require(
                    any(each.succeeded for each in attempt.children), "outcome", f"{name} never succeeded"
                )
            wanted = output_of({NODE_NAME: name, RUN: run})
            for output in node.get("outputs", {}).get("parameters", ()):
                require(output["value"] == wanted, "outcome", f"{name} has the output {output['value']!r}")
            declared, stored = _template(job, node).get("outputs", {}), node.get("outputs", {})
            whole = all(len(stored.get(kind, ())) == len(listed) for kind, listed in declared.items())
            require(whole, "outcome", f"{name} lacks an output")
        if self._world.fenced:
            if node.get("message") in ("pod deleted", "framework deleted"):
                message = f"{name} is said to be deleted, but nobody cut it short"
                require(any(each.cut_short for each in attempt.children), "outcome", message)
            if self._may_give_up(job, attempt):
                self._given_up.update(each.uid for each in attempt.starts)
            require(
                not any(each in attempt.starts for each in self._running(uid)), "over", f"{name} still runs"
            )
            gangs = {each.annotations.get("FC_FRAMEWORK_UID") for each in self._node.running()}
            require(all(each.uid not in gangs for each in attempt.children), "over", f"tasks of {name} run")

    def _may_give_up(self, job: JSON, attempt: Attempt) -> bool:
        """A shutdown waits ten minutes for a pod that it stops, by a clock that may jump."""
        ending = job["spec"].get("shutdown") or "deletionTimestamp" in job["metadata"]
        return bool(ending) and self._world.latest >= attempt.ending_since + 600

    def _check_expiry(self, job: JSON) -> None:
        kept = job["spec"].get("ttlStrategy", {}).get("secondsAfterCompletion")
        due = Action.EXPIRE in workflow.WORKFLOW.states[phase_of(job)].permits and kept is not None
        due = due and self._world.latest >= seconds(job["status"]["finishedAt"]) + kept
        self._world.require(due, "permit", f"{job['metadata']['name']} was deleted before its time")

    def child_changed(self, change: Change) -> None:
        obj, request = change.object, self._world.request
        meta, marks = obj["metadata"], obj["metadata"]["annotations"]
        if change.resource == TASK_RESULT:
            owner = meta.get("ownerReferences", [{}])[0].get("uid")
            attempt = self._attempts.get((owner, marks[RUN], meta["name"]))
            needed = request and attempt and attempt.current and not attempt.over
            self._world.require(not needed, "permit", f"the result {meta['name']} was deleted while needed")
            return
        if change.type == "ADDED":
            self._keys[meta["uid"]] = meta["ownerReferences"][0]["uid"], marks[RUN], marks[NODE_ID]
        needs = Action.DELETE
        if request and request.verb == "patch":
            halted = change.previous and change.previous["spec"] != obj["spec"]
            needs = Action.HALT if halted else Action.RELEASE
            if change.previous and change.previous["spec"].get("suspend") != obj["spec"].get("suspend"):
                needs = Action.SUSPEND
        elif request and request.verb == "update":
            # A Framework's own status, which its step's state has no say in.
            needs = Action.CREATE
        self._attempts.child_changed(self._keys[meta["uid"]], change, needs)
        for container in obj["status"].get("containerStatuses", ()):
            if container["state"].get("terminated", {}).get("exitCode") == 0:
                self._exited.add((self._keys[meta["uid"]], container["name"]))
        if change.type == "ADDED":
            self._check_inputs(obj)
        elif obj["status"]["phase"] == "Succeeded" != (change.previous or obj)["status"]["phase"]:
            self._outputs.setdefault(marks[NODE_NAME], []).append(output_of(marks))

    def _current(self, pod_uid: str, labels: dict[str, str]) -> tuple[JSON, JSON] | None:
        """The pod's Workflow and node, if they are still there."""
        uid, run, node_id = self._keys[pod_uid]
        job = self._world.peek(WORKFLOW, labels[WORKFLOW_LABEL])
        if job and job["metadata"]["uid"] == uid and run_of(job) == run and node_id in nodes_of(job):
            return resolved(self._world.scenario.sources, job), nodes_of(job)[node_id]
        return None

    def _check_inputs(self, pod: JSON) -> None:
        meta, require = pod["metadata"], self._world.require
        if value := text_given(pod):
            made = self._outputs.get(value.rpartition(" of run ")[0], ())
            require(value in made, "inputs", f"{meta['name']} was given {value!r}, which no success output")
        if not (found := self._current(meta["uid"], meta["labels"])):
            return
        job, node = found
        loaded = [value in self._node.bucket.contents[key] for key in keys_to_load(pod)]
        wanted = [True for _ in _template(job, node)["inputs"].get("artifacts", ())]
        require(loaded == wanted, "inputs", f"{meta['name']} was not given the artifact of {value!r}")
        if _template(job, node).get("daemon"):
            self._daemons.add(meta["uid"])
        elif (holder := _lock_holder(job, node)) is not None:
            self._holders[meta["uid"]] = job["metadata"]["uid"], holder
        pods = [each for each in nodes_of(job).values() if each["type"] in WITH_CHILD and _has_begun(each)]
        for earlier in _predecessors(job, node):
            begun = any(_is_within(each["name"], earlier) for each in nodes_of(job).values())
            busy = any(
                _is_within(each["name"], earlier) and each["phase"] in UNFINISHED
                for each in pods
                if not _template(job, each).get("daemon")
            )
            require(begun and not busy, "inputs", f"{node['name']} was created before the end of {earlier}")

    def _running(self, uid: str) -> list[Start]:
        awaited = (start for start in self._node.running() if start.uid not in self._given_up)
        return [start for start in awaited if self._keys.get(start.uid, (None,))[0] == uid]

    def started(self, start: Start) -> None:
        key, require = self._keys[start.uid], self._world.require
        self._attempts.started(key, start, unprotected=False)
        others = [each for each in self._running(key[0]) if each is not start]
        require(all(each.name != start.name for each in others), "alone", f"{start.name} runs twice at once")
        if not self._world.fenced or not (found := self._current(start.uid, start.labels)):
            return
        job, node = found
        if holder := self._holders.get(start.uid):
            # A Workflow that is deleted gives up its locks at once, while its pods may take time to stop.
            rivals = [each for each in self._node.running() if self._holders.get(each.uid, holder) != holder]
            rivals = [each.name for each in rivals if self._current(each.uid, each.labels)]
            require(not rivals, "limits", f"{start.name} started while {rivals} hold its lock")
        peers = [
            nodes_of(job).get(self._keys[each.uid][2], {}) for each in others if each.uid not in self._daemons
        ]
        limit = job["spec"].get("parallelism")
        require(not limit or len(peers) < limit, "limits", f"{start.name} is over the parallelism of {limit}")
        if boundary := nodes_of(job).get(node.get("boundaryID", "")):
            limit = _template(job, boundary).get("parallelism")
            inside = sum(each.get("boundaryID") == boundary["id"] for each in peers)
            require(not limit or inside < limit, "limits", f"{start.name} is over its template's {limit}")
