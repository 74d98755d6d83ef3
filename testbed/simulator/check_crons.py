"""What must hold of CronWorkflows after every change."""

from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from framework_ctl.local.store import Change
from states.cron import CRON
from states.lifecycle import Action
from states.workflow import COMPLETED
from testbed.simulator.attempts import began_deletion, check_move
from testbed.simulator.check_workflows import phase_of
from testbed.simulator.world import World

CRON_LABEL = "workflows.argoproj.io/cron-workflow"
STATE = "framework-ctl/cron-state"


def state_of(cron: JSON | None) -> tuple[str, int]:
    """Its state, and its last tick."""
    marks = cron["metadata"].get("annotations", {}) if cron else {}
    state, _, tick = marks.get(STATE, "New/0").partition("/")
    return state, int(tick)


def _owner(run: JSON) -> str:
    return run["metadata"]["ownerReferences"][0]["uid"]


class CronChecks:
    def __init__(self, world: World) -> None:
        self._world = world
        # Each is a CronWorkflow's UID and a tick.
        self._permitted: set[tuple[str, int]] = set()
        self._created: set[tuple[str, int]] = set()
        # After an overwrite, nothing stored tells of a run that is on its way.
        self._overwritten = False

    def job_changed(self, change: Change) -> None:
        if change.type == "DELETED":
            return
        world, cron = self._world, change.object
        (source, before), (dest, tick) = state_of(change.previous), state_of(cron)
        check_move(world, CRON, cron["metadata"]["name"], source, dest)
        self._overwritten |= source != dest == "New"
        world.require(tick >= before or not world.request, "edges", f"a tick went from {before} to {tick}")
        if Action.CREATE in CRON.states[dest].permits:
            self._permitted.add((cron["metadata"]["uid"], tick))

    def run_changed(self, change: Change) -> None:
        world, run = self._world, change.object
        if not world.request:
            return
        name = run["metadata"]["name"]
        tick = _owner(run), int(name.rpartition("-")[2])
        cron = world.peek(CRON_WORKFLOW, run["metadata"]["labels"][CRON_LABEL])
        if change.type == "ADDED":
            world.require(tick in self._permitted, "permit", f"no stored tick permitted {name}")
        if not world.fenced or not cron or cron["metadata"]["uid"] != tick[0]:
            return
        if change.type == "ADDED":
            world.require(tick not in self._created or self._overwritten, "once", f"{name} was created again")
            self._created.add(tick)
            self._check_policy(cron, run)
        elif began_deletion(change):
            active = cron.get("status", {}).get("active", ())
            listed = any(each["uid"] == run["metadata"]["uid"] for each in active)
            world.require(phase_of(run) in COMPLETED and not listed, "permit", f"{name} was deleted too soon")

    def _check_policy(self, cron: JSON, run: JSON) -> None:
        policy, name = cron["spec"]["concurrencyPolicy"], run["metadata"]["name"]
        for other in self._world.store.objects(WORKFLOW) if policy != "Allow" else ():
            if other is not run and CRON_LABEL in other["metadata"].get("labels", ()):
                over = phase_of(other) in COMPLETED or "deletionTimestamp" in other["metadata"]
                over |= policy == "Replace" and other["spec"].get("shutdown") == "Terminate"
                excused = over or _owner(other) != _owner(run) or self._overwritten
                self._world.require(excused, "limits", f"{name} began beside another run, despite {policy}")
