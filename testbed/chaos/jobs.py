"""The jobs of a chaos run, each with what must become of it."""

from collections.abc import Callable
from typing import NamedTuple

from framework_ctl.api.resources import FRAMEWORK, JSON, WORKFLOW, Resource
from framework_ctl.workflows.names import NODE_NAME
from testbed.frameworks import FOREVER, code, framework, retries, role
from testbed.kubelet import Outcome, annotated
from testbed.workflows import dag, from_file, nodes, pod, step, steps, text_of, workflow

_BRIEF = {"seconds": 0.3}
_FAILS_ONCE = [_BRIEF | {"exit_code": 1}, {}]
_STOPPED = -210


class Case(NamedTuple):
    manifest: JSON
    # Is given the last status. None for a job that is deleted on its way.
    right: Callable[[JSON], bool] | None
    # How many pods start, if that doesn't depend on when the job is interrupted.
    starts: int | None = None
    # What a user patches into the spec on its way.
    edit: JSON | None = None

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def resource(self) -> Resource:
        return FRAMEWORK if self.manifest["kind"] == FRAMEWORK.kind else WORKFLOW


def script(obj: JSON, earlier: int) -> Outcome:
    """A step named `flaky` fails on its first attempt."""
    first = obj["metadata"].get("annotations", {}).get(NODE_NAME, "").endswith("flaky(0)")
    return Outcome(1) if first else annotated(obj, earlier)


def mix(count: int) -> list[Case]:
    cases: list[Case] = []
    while len(cases) < count:
        cases += [_case(kind, f"j{len(cases) + index}") for index, kind in enumerate(_KINDS)]
    return cases[:count]


_KINDS = (
    *("gang", "outputs", "task-retry", "step-retry", "job-retry", "fan-out"),
    *("failure", "exhausted", "stop-job", "stop-workflow", "delete-job", "delete-workflow"),
)


def _case(kind: str, name: str) -> Case:
    def ends(phase: str, **texts: str) -> Callable[[JSON], bool]:
        return lambda status: (
            status["phase"] == phase
            and all(text_of(nodes(status)[node]) == text for node, text in texts.items())
        )

    def has_code(wanted: int) -> Callable[[JSON], bool]:
        return lambda status: code(status) == wanted

    give = pod("give", _BRIEF, outputs=from_file())
    hang = pod("hang", FOREVER)
    match kind:
        case "gang":
            return Case(framework(role("a", 2, _BRIEF), role("b"), name=name), has_code(0), 3)
        case "task-retry":
            return Case(
                framework(role("a", 2, _FAILS_ONCE, retryPolicy=retries(1)), name=name), has_code(0), 4
            )
        case "job-retry":
            return Case(
                framework(role("a", 1, _FAILS_ONCE), name=name, retryPolicy=retries(1)), has_code(0), 2
            )
        case "failure":
            failing = role("a", 1, {"exit_code": 7}, retryPolicy=retries(2))
            return Case(framework(failing, name=name), has_code(7), 3)
        case "stop-job":
            endless = framework(role("a", 2, FOREVER), name=name, retryPolicy=retries(-1))
            return Case(endless, has_code(_STOPPED), edit={"executionType": "Stop"})
        case "delete-job":
            return Case(framework(role("a", 2, FOREVER), name=name), None)
        case "outputs":
            main = steps(
                step("a", "give", name),
                step("b", "give", "{{steps.a.outputs.parameters.out}}!"),
                step("c", text="{{steps.b.outputs.result}}"),
            )
            collected = workflow(main, give, name=name, podGC={"strategy": "OnPodCompletion"})
            return Case(collected, ends("Succeeded", c=f"{name}!"), 3)
        case "fan-out":
            main = dag(
                step("a", "give", "[1,2,3]"),
                step("b", text="{{item}}", withParam="{{tasks.a.outputs.parameters.out}}", depends="a"),
                step("c", text="{{tasks.a.outputs.parameters.out}}", depends="b"),
            )
            return Case(workflow(main, give, name=name), ends("Succeeded", c="[1,2,3]"), 5)
        case "step-retry":
            main = steps(
                step("flaky", "give", name), step("c", text="{{steps.flaky.outputs.parameters.out}}")
            )
            retried = workflow(main, give | {"retryStrategy": {"limit": 3}}, name=name)
            return Case(retried, ends("Succeeded", c=name), 3)
        case "exhausted":
            failing = pod("main", {"exit_code": 1}, retryStrategy={"limit": 1})
            return Case(workflow(failing, name=name, onExit="say"), ends("Failed"), 3)
        case "stop-workflow":
            main = steps([step("a", "hang"), step("b")], step("c"))
            return Case(
                workflow(main, hang, name=name, onExit="say"), ends("Failed"), edit={"shutdown": "Stop"}
            )
    return Case(workflow(steps(step("a"), step("b", "hang")), hang, name=name), None)
