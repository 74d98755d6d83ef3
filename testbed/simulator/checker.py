"""Judges a run from the store's history, the kubelet's record and the tables in `states`."""

from collections.abc import Iterator

from framework_ctl.api.resources import CLAIM, CONFIG_MAP, FRAMEWORK, JSON, LEASE, POD, TASK_RESULT, WORKFLOW
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, CRON_WORKFLOW, WORKFLOW_TEMPLATE
from framework_ctl.local.store import Change
from states.workflow import COMPLETED
from testbed.kubelet import Start
from testbed.simulator.attempts import Attempts
from testbed.simulator.bucket import is_collector
from testbed.simulator.check_artifacts import FINALIZER, ArtifactChecks
from testbed.simulator.check_crons import CRON_LABEL, CronChecks, state_of
from testbed.simulator.check_frameworks import FrameworkChecks, code_of, tasks_of
from testbed.simulator.check_sources import SourceChecks
from testbed.simulator.check_workflows import WORKFLOW_LABEL, WorkflowChecks, nodes_of, phase_of
from testbed.simulator.controllers import LEASE_NAME
from testbed.simulator.gangs import as_pod_change
from testbed.simulator.node import RUN, Node
from testbed.simulator.references import resolved
from testbed.simulator.world import World


class Checker:
    def __init__(self, world: World) -> None:
        self._world = world
        self.node = Node(world, self._started)
        attempts = Attempts(world)
        self._frameworks = FrameworkChecks(world, attempts, self.node)
        self._workflows = WorkflowChecks(world, attempts, self.node)
        self._crons = CronChecks(world)
        self._artifacts = ArtifactChecks(world, self.node)
        self._sources = SourceChecks(world)
        world.store.subscribe(self._changed)

    def _started(self, start: Start) -> None:
        self._world.note(f"kubelet starts {start.name} {start.uid}")
        if not is_collector(start.name):
            (self._frameworks if "FC_FRAMEWORK_NAME" in start.labels else self._workflows).started(start)

    def _changed(self, change: Change) -> None:
        if change.resource == LEASE:
            return
        world, meta = self._world, change.object["metadata"]
        if world.trace:
            world.note(_describe(change, world.request.sender if world.request else "other"))
        if request := world.request:
            title = f"{request.verb} of {change.resource.kind} {meta['name']}"
            aimed = request.verb == "create" or request.uid == meta["uid"]
            world.require(aimed, "uid", f"the {title} did not name the UID that it hit")
            if world.scenario.controllers == "elected":
                holder = (world.peek(LEASE, LEASE_NAME) or {"spec": {}})["spec"].get("holderIdentity")
                world.require(holder == request.sender, "leader", f"the {title} did not come from the leader")
        labels = meta.get("labels", ())
        if change.resource == FRAMEWORK:
            self._frameworks.job_changed(change)
            if WORKFLOW_LABEL in labels:
                self._step_changed(as_pod_change(change))
        elif change.resource == WORKFLOW:
            self._workflows.job_changed(change)
            self._artifacts.job_changed(change)
            self._sources.job_changed(change)
            if CRON_LABEL in labels:
                self._crons.run_changed(change)
        elif change.resource == CRON_WORKFLOW:
            self._crons.job_changed(change)
        elif change.resource in (POD, CONFIG_MAP) and "FC_FRAMEWORK_NAME" in labels:
            self._frameworks.child_changed(change)
        elif change.resource == POD:
            (self._artifacts.collector_changed if is_collector(meta["name"]) else self._step_changed)(change)
        elif change.resource == TASK_RESULT:
            self._workflows.child_changed(change)
        elif change.resource in (WORKFLOW_TEMPLATE, CLUSTER_WORKFLOW_TEMPLATE):
            self._sources.source_changed(change)

    def _step_changed(self, change: Change) -> None:
        self._workflows.child_changed(change)
        if change.type == "ADDED":
            self._sources.step_created(change.object)

    def unfinished(self) -> Iterator[str]:
        store = self._world.store
        for job in store.objects(FRAMEWORK):
            if (state := job.get("status", {}).get("state")) != "Completed":
                yield f"{job['metadata']['name']} is {state}"
        for job in store.objects(WORKFLOW):
            if phase_of(job) not in COMPLETED:
                yield f"{job['metadata']['name']} is {phase_of(job)}"
        for job in store.objects(CRON_WORKFLOW):
            if state_of(job)[0] not in ("Paused", "Stopped") or job["status"].get("active"):
                yield f"{job['metadata']['name']} is {state_of(job)[0]}, with {job.get('status')}"

    def leaks(self) -> Iterator[str]:
        """What should be gone once all jobs are finished."""
        store = self._world.store
        for resource in store.resources():
            for obj in store.objects(resource):
                meta, spec = obj["metadata"], obj.get("spec", {})
                finalizers = set(meta.get("finalizers", ()))
                if resource == WORKFLOW:
                    job = resolved(self._world.scenario.sources, obj)
                    spec = job["spec"]
                    finalizers -= {FINALIZER} if self._artifacts.needs_finalizer(job) else set()
                    yield from self._artifacts.leaks(job)
                if resource in (FRAMEWORK, WORKFLOW):
                    kept = spec.keys().isdisjoint(("completedRetainSec", "ttlStrategy"))
                elif resource == POD:
                    kept = self._is_kept(obj)
                else:
                    kept = resource not in (TASK_RESULT, CLAIM) and "FC_FRAMEWORK_NAME" not in meta.get(
                        "labels", ()
                    )
                if not kept or finalizers or "deletionTimestamp" in meta:
                    yield f"{resource.kind} {meta['name']} is left"

    def _is_kept(self, pod: JSON) -> bool:
        meta, phase = pod["metadata"], pod["status"]["phase"]
        job = self._world.peek(WORKFLOW, meta["labels"].get(WORKFLOW_LABEL, ""))
        if job is None or phase not in ("Succeeded", "Failed"):
            return False
        collected = {
            None: False,
            "OnPodSuccess": phase == "Succeeded",
            "OnWorkflowSuccess": phase_of(job) == "Succeeded"
            and job["metadata"]["annotations"][RUN].endswith("/1"),
        }
        spec = resolved(self._world.scenario.sources, job)["spec"]
        return not collected.get(spec.get("podGC", {}).get("strategy"), True)

    def outcomes(self) -> dict[str, object]:
        """All that faults in the controller and its connection must not change."""
        store, found = self._world.store, dict[str, object]()
        for job in store.objects(FRAMEWORK):
            status = job["status"]
            found[job["metadata"]["name"]] = code_of(status), status["retryPolicyStatus"]
            for _, task in tasks_of(job) if code_of(status) == 0 else ():
                found[task["attemptStatus"]["podName"]] = code_of(task), task["retryPolicyStatus"]
        for job in store.objects(WORKFLOW):
            found[f"Workflow {job['metadata']['name']}"] = phase_of(job)
            for node in nodes_of(job).values():
                found[node["name"]] = (
                    node["phase"],
                    node.get("inputs"),
                    node.get("outputs", {}).get("parameters"),
                    node.get("outputs", {}).get("artifacts"),
                )
        return found


def _describe(change: Change, writer: str) -> str:
    obj, meta = change.object, change.object["metadata"]
    status = obj.get("status") or {}
    words = [
        writer,
        change.type,
        change.resource.kind,
        meta["name"],
        meta["uid"],
        f"v{meta['resourceVersion']}",
    ]
    words += [f"deleting({meta['deletionGracePeriodSeconds']})"] if "deletionTimestamp" in meta else []
    words.append(str(state_of(obj)) if change.resource == CRON_WORKFLOW else status.get("phase", ""))
    if change.resource == FRAMEWORK and status:
        for name, each in [
            ("", status),
            *((f"{role}{task['index']}=", task) for role, task in tasks_of(obj)),
        ]:
            words.append(f"{name}{each['attemptStatus']['id']}:{each['state']}:{code_of(each)}")
    for node in nodes_of(obj).values():
        words.append(f"{node['name']}={node.get('attempt', {}).get('state', node['phase'])}")
    return " ".join(words)
