"""Runs the real controller in virtual time, with stubs in place of pods."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf

from framework_ctl.api.config import Config
from framework_ctl.api.parsing import suggest
from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.api.times import stamp
from framework_ctl.api.workflow import NodeStatus
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.jobs.bundle import Bundle, create
from framework_ctl.cli.jobs.results import values
from framework_ctl.cli.jobs.view import JobView, view_of
from framework_ctl.cli.jobs.workflow_view import WorkflowView
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.loop import Controller
from framework_ctl.frameworks.children import NAME_LABEL
from framework_ctl.local.garbage import collect_garbage
from framework_ctl.local.stand_ins.executor import orders_of, reports, result_for, write_result
from framework_ctl.local.stand_ins.kubelet import Kubelet, Outcome
from framework_ctl.local.store import Store
from framework_ctl.local.tasks import alongside, task_group
from framework_ctl.local.virtual_time import VirtualTimeLoop, until
from framework_ctl.sdk.blocking import block_on
from framework_ctl.sdk.result import Result, result_of
from framework_ctl.sdk.sources import Parameters, Source, bundle_of
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.kind import Workflows
from framework_ctl.workflows.rewrites import is_suspended, resumed

_ATTEMPT = re.compile(r"\((\d+)\)$")


@dataclass(frozen=True)
class Stub:
    """How one pod ends, or when and with what outputs a suspended step is resumed."""

    # Its standard output, and its output parameters.
    result: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)
    exit_code: int = 0
    # In virtual time. With `math.inf` it runs until it is stopped.
    seconds: float = 1
    # The container's reason, such as OOMKilled, and the pod's, such as Evicted.
    reason: str = ""
    pod_reason: str = ""


@dataclass(frozen=True)
class Call:
    """What a pod was started for."""

    # The step's or task's name, and its template's or role's.
    name: str
    template: str
    # Counts from 0.
    attempt: int
    inputs: dict[str, str]
    # Virtual seconds since the job was created.
    time: float
    # Empty for a suspended step.
    pod: JSON = field(repr=False)


# A sequence has one for each attempt, and its last repeats.
Stubs = Mapping[str, Stub | Sequence[Stub] | Callable[[Call], Stub]]


def simulate(
    *sources: Source,
    stubs: Stubs,
    parameters: Parameters | None = None,
    entrypoint: str = "",
    config: Config | None = None,
    within: float = 7 * 24 * 3600,
) -> Result:
    """Runs one job, and no process. `stubs` are by the name of a template or a role.

    Raises what a stub raises, and `TimeoutError` if the job outlasts `within` virtual seconds.
    """
    bundle = bundle_of(sources, parameters, entrypoint, "")
    return block_on(_simulate(bundle, stubs, config or Config(), within), VirtualTimeLoop)


async def _simulate(bundle: Bundle, stubs: Stubs, config: Config, within: float) -> Result:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, VirtualTimeLoop)
    store = Store(clock=loop.wall_time)
    changes = {
        "executor": config.executor.model_copy(update={"local": True}),
        "resync_period_sec": 0,
        "instance_id": bundle.jobs[0]["metadata"].get("labels", {}).get(names.INSTANCE_LABEL, ""),
    }
    config = config.model_copy(update=changes)
    controller = Controller(store, all_kinds(config), config, clock=loop.wall_time)
    job = view_of((await create(store, bundle))[0])
    steps = _Steps(store, job, stubs)
    kubelet = Kubelet(store, steps.begin, bind=True, clock=loop.wall_time, before_end=steps.report)

    def look(_change: object) -> None:
        """At once, since a TTL may delete the job before we are woken."""
        nonlocal job
        if not job.finished and (raw := store.peek(job.resource, job.namespace, job.name)):
            job = view_of(raw)

    store.subscribe(look)
    async with (
        alongside(collect_garbage(store)),
        alongside(kubelet.run()),
        alongside(controller.run()),
        alongside(steps.resume_steps(_suspending(bundle) & stubs.keys())),
    ):
        try:
            await until(store, lambda: job.finished, within)
        except TimeoutError:
            why = f": {job.hold}" if job.hold else ""
            raise TimeoutError(
                f"{job.title} is still {job.phase} after {within:g} virtual seconds{why}"
            ) from None
    return await result_of(store, job)


def _suspending(bundle: Bundle) -> set[str]:
    """The names of the suspend templates."""
    specs = (each.get("spec") or {} for each in (*bundle.jobs, *bundle.supporting))
    templates = (each for spec in specs for each in spec.get("templates") or ())
    return {each["name"] for each in templates if each.get("suspend") is not None}


def _template(node: NodeStatus) -> str:
    return str((node.template_ref or {}).get("template", node.template_name))


def _call_of(node: NodeStatus, name: str, pod: JSON) -> Call:
    attempt = _ATTEMPT.search(node.name) if node.node_flag and node.node_flag.retried else None
    now = asyncio.get_running_loop().time()
    return Call(name, _template(node), int(attempt[1]) if attempt else 0, values(node.inputs), now, pod)


class _Steps:
    def __init__(self, store: Store, job: JobView, stubs: Stubs) -> None:
        self._store, self._job, self._stubs = store, job, stubs
        self._results: dict[str, JSON] = {}
        # Many pods start from one stored status.
        self._workflow = lru_cache(1)(lambda _version: WorkflowView(self._stored()))

    def _stored(self) -> JSON:
        return self._store.peek(WORKFLOW, self._job.namespace, self._job.name) or self._job.raw

    def _nodes(self) -> Mapping[str, NodeStatus]:
        return self._workflow(self._stored()["metadata"]["resourceVersion"]).status.nodes

    def _call(self, pod: JSON, earlier: int) -> Call | None:
        """None for a pod that is no step, such as one that deletes artifacts."""
        metadata, name, now = pod["metadata"], self._job.pod_title(pod), asyncio.get_running_loop().time()
        if NAME_LABEL in metadata["labels"]:
            return Call(name, metadata["labels"]["FC_TASKROLE_NAME"], earlier, {}, now, pod)
        if not (node := self._nodes().get(metadata.get("annotations", {}).get(names.NODE_ID, ""))):
            return None
        return _call_of(node, name, pod)

    def _stub(self, call: Call) -> Stub:
        if not (given := self._stubs.get(call.template)):
            hint = suggest(call.template, self._stubs)
            raise BadInput(f"there is no stub for {call.template!r}, which {call.name} runs{hint}")
        if isinstance(given, Sequence):
            given = given[min(call.attempt, len(given) - 1)]
        stub = given(call) if callable(given) else given
        if not isinstance(stub, Stub) or not all(
            isinstance(text, str) for text in (stub.result, *stub.parameters.values())
        ):
            raise BadInput(
                f"the stub for {call.template!r} must be a Stub whose outputs are strings: {stub!r}"
            )
        return stub

    def begin(self, pod: JSON, earlier: int) -> Outcome:
        if not (call := self._call(pod, earlier)):
            return Outcome()
        stub = self._stub(call)
        if reports(orders := orders_of(pod)):
            outputs = _parameters(call, stub, orders)
            self._results[pod["metadata"]["uid"]] = result_for(pod, stub.result, outputs)
        return Outcome(stub.exit_code, stub.seconds, reason=stub.reason, pod_reason=stub.pod_reason)

    async def report(self, pod: JSON, _outcome: Outcome) -> None:
        if result := self._results.pop(pod["metadata"]["uid"], None):
            await write_result(self._store, result)

    async def resume_steps(self, templates: set[str]) -> None:
        """Plays the user for whom the steps of these suspend templates wait."""
        seen: set[str] = set()

        def new() -> list[NodeStatus]:
            waiting = filter(is_suspended, self._nodes().values())
            return [node for node in waiting if node.id not in seen and _template(node) in templates]

        async with task_group() as tasks:
            while templates:
                await until(self._store, new, None)
                for node in new():
                    seen.add(node.id)
                    tasks.create_task(self._resume(node))

    async def _resume(self, node: NodeStatus) -> None:
        stub = self._stub(call := _call_of(node, node.display_name, {}))
        if stub != Stub(parameters=stub.parameters, seconds=stub.seconds):
            raise BadInput(f"{call.template!r} suspends, so its stub takes only parameters and seconds")
        if stub.seconds == inf:
            return
        await asyncio.sleep(stub.seconds)
        if not is_suspended(self._nodes()[node.id]):
            return
        loop = asyncio.get_running_loop()
        assert isinstance(loop, VirtualTimeLoop)
        kind, raw = Workflows(Config()), self._stored()
        try:
            job = resumed(kind.parse(raw), stamp(loop.wall_time()), stub.parameters, node.id)
        except StepError as error:
            raise BadInput(f"the stub for {call.template!r}: {error}") from None
        await self._store.update(WORKFLOW, kind.encode(job, raw))


def _parameters(call: Call, stub: Stub, orders: JSON) -> dict[str, str]:
    """A stub that succeeds gives what its template declares, and nothing else."""
    defaults = {name: default for name, _, default in orders["parameters"]}
    given = {name: value for name, value in defaults.items() if value is not None} | dict(stub.parameters)
    if "action" not in orders and (unknown := sorted(given.keys() - defaults.keys())):
        raise BadInput(
            f"{call.template!r} has no output parameter {unknown[0]!r}{suggest(unknown[0], defaults)}"
        )
    if not (stub.exit_code or stub.pod_reason) and (missing := sorted(defaults.keys() - given.keys())):
        raise BadInput(f"the stub for {call.template!r} gives no output parameter {missing[0]!r}")
    return given
