"""A Workflow that has started runs its workflow templates as they were then."""

from framework_ctl.api.resources import JSON
from framework_ctl.local.store import Change
from testbed.simulator.check_workflows import nodes_of, phase_of, run_of
from testbed.simulator.node import RUN
from testbed.simulator.references import edition_of
from testbed.simulator.world import World


class SourceChecks:
    def __init__(self, world: World) -> None:
        self._world = world
        self._newest: dict[str, int] = {}
        # By a Workflow's UID and run: the newest edition when the controller took it up.
        self._at_start: dict[tuple[str, str], int] = {}

    def source_changed(self, change: Change) -> None:
        self._newest[change.object["metadata"]["name"]] = edition_of(change.object)

    def job_changed(self, change: Change) -> None:
        job, meta = change.object, change.object["metadata"]
        if meta["name"] not in self._newest or not self._world.request or not change.previous:
            return
        key = meta["uid"], run_of(change.previous)
        if phase_of(change.previous) == "New":
            self._at_start[key] = self._newest[meta["name"]]
        for node in nodes_of(job).values() if key in self._at_start else ():
            missed = "WorkflowTemplate" in node.get("message", "") and phase_of(job) == "Running"
            fresh = node != nodes_of(change.previous).get(node["id"])
            self._world.require(not (missed and fresh), "inputs", f"{node['name']} missed its template")

    def step_created(self, pod: JSON) -> None:
        meta, edition = pod["metadata"], edition_of(pod)
        newest = self._at_start.get((meta["ownerReferences"][0]["uid"], meta["annotations"][RUN]), edition)
        self._world.require(edition <= newest, "inputs", f"{meta['name']} comes from a later edit")
