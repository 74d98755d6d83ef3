"""DAG templates: each task runs once those that it depends on are over."""

from collections.abc import Callable
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from framework_ctl.api.workflow import NodeStatus, NodeType
from framework_ctl.api.workflow_spec import DAGTask, DAGTemplate
from framework_ctl.expressions import depends
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.calls import add_node, apply_timeout, pass_over, succeed
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.graph import (
    UNSUCCESSFUL,
    is_dormant,
    is_finished,
    is_fulfilled,
    outcome_of,
    runs_pod,
)
from framework_ctl.workflows.loops import is_loop
from framework_ctl.workflows.members import Body, Parents, Tally, continues_on
from framework_ctl.workflows.outputs import collect_outputs
from framework_ctl.workflows.run import Frame
from states.workflow import COMPLETED, Phase


class _Task(NamedTuple):
    spec: DAGTask
    needs: tuple[str, ...]
    holds: Callable[[Callable[[str, str], bool]], bool]


class _Layout(NamedTuple):
    # The targets and what they need, each after its dependencies.
    tasks: dict[str, _Task]
    targets: list[str]
    places: dict[str, tuple[DAGTask, str]]


def _lay_out(dag: DAGTemplate, target: str) -> _Layout:
    tasks = {}
    for spec in dag.tasks:
        condition = depends.parse(spec.depends or " && ".join(spec.dependencies))
        tasks[spec.name] = _Task(spec, tuple(condition.tasks), condition.holds)
    needed = {name for task in tasks.values() for name in task.needs}
    targets = target.split() or sorted(tasks.keys() - needed)
    if unknown := sorted({*targets, *needed} - tasks.keys()):
        raise StepError(f"the DAG has no task {unknown[0]}")
    try:
        order = list(TopologicalSorter({name: task.needs for name, task in tasks.items()}).static_order())
    except CycleError as error:
        raise StepError(f"the DAG has a cycle: {' -> '.join(error.args[1])}") from error
    wanted = set(targets)
    for name in reversed(order):
        if name in wanted:
            wanted.update(tasks[name].needs)
    places = {name: (task.spec, "") for name, task in tasks.items()}
    return _Layout({name: tasks[name] for name in order if name in wanted}, targets, places)


def run_dag(frame: Frame) -> None:
    frame.run.graph.start(frame.node_id)
    apply_timeout(frame)
    _Dag(frame).advance()


class _Dag:
    def __init__(self, frame: Frame) -> None:
        assert frame.template.dag is not None
        self.frame = frame
        self.graph = frame.run.graph
        self.spec = frame.template.dag
        target = render(self.spec.target, frame.scope)
        self.layout = frame.run.job.once(("dag", id(self.spec), target), partial(_lay_out, self.spec, target))
        self.body = Body(frame, "tasks", self.layout.places)
        # The tasks that are over, with their hooks.
        self.done: dict[str, NodeStatus] = {}
        # The failure that each of those had, or that left it skipped or omitted.
        self.failures: dict[str, Phase] = {}

    def advance(self) -> None:
        frame, graph, layout = self.frame, self.graph, self.layout
        busy = False
        # With `failFast: true`, what has started goes first: it may have failed.
        for may_start in (False, True) if self.spec.fail_fast else (True,):
            doomed = self._failure() is not None
            busy = False
            for name, task in layout.tasks.items():
                if name not in self.done:
                    busy |= self._advance_task(task, may_start and not doomed)
        failure = self._failure()
        complete = all(name in self.done for name in layout.targets)
        gave_up = frame.closed or (failure and self.spec.fail_fast is not False)
        if busy or not (complete or gave_up):
            return
        targets = [self.done[name] for name in layout.targets if name in self.done]
        graph.update(frame.node_id, outbound_nodes=graph.outbound(targets) or None)
        if failure:
            graph.end(frame.node_id, failure, self._unrunnable())
        elif not complete:
            graph.end(frame.node_id, Phase.FAILED, frame.why_closed)
        else:
            succeed(frame, collect_outputs(frame.template, self.body.scope))

    def _failure(self) -> Phase | None:
        failures = [
            phase
            for name in self.layout.targets
            if (phase := self.failures.get(name)) and not continues_on(self.layout.tasks[name].spec, phase)
        ]
        return failures[-1 if self.spec.fail_fast is False else 0] if failures else None

    def _unrunnable(self) -> str:
        """A task that could not even start has no pod to explain it, so the DAG does."""
        erred = (
            node for node in self.done.values() if (node.type, node.phase) == (NodeType.SKIPPED, Phase.ERROR)
        )
        return next((f"task '{node.display_name}' errored: {node.message}" for node in erred), "")

    def _advance_task(self, task: _Task, may_start: bool) -> bool:
        """Returns whether something of the task is still running."""
        body, spec = self.body, task.spec
        name = body.name_of(spec)

        def parents() -> list[str]:
            needed = (self.done[each] for each in task.needs if each in self.done)
            return self.graph.outbound(needed) or [self.frame.node_id]

        node, awaited = self.graph.find(name), [each for each in task.needs if each not in self.done]
        if node is not None and not is_finished(node) and any(map(self._has_active_pod, awaited)):
            # A retry has set it running again, and runs a hook of a task before it again too. It waits only
            # for pods, which end by themselves: a hook that has none may need the place that this task holds.
            body.run.partial = True
            return True
        if node is None:
            if awaited:
                return False
            if not task.holds(self._result):
                pass_over(
                    body.run, body.call(spec, parents), Phase.OMITTED, "omitted: depends condition not met"
                )
            elif not may_start or (
                is_loop(spec) and body.run.paused and not body.run.halted(self.frame.call)
            ):
                return False
        tally = Tally()
        if is_loop(spec):
            self._advance_loop(spec, parents, tally)
        else:
            body.advance(spec, parents, tally)
        node = self.graph.find(name)
        if node is not None and node.type == NodeType.TASK_GROUP and (spec.hooks or spec.on_exit):
            tally.busy |= not body.run_hooks(body.call(spec, parents), node)
        if node is None or tally.busy or not is_fulfilled(node):
            return node is not None
        self.done[spec.name] = node
        if node.phase in UNSUCCESSFUL:
            self.failures[spec.name] = node.phase
        elif node.phase not in COMPLETED and is_finished(node):
            inherited = (self.failures[each] for each in task.needs if each in self.failures)
            if phase := next(inherited, None):
                self.failures[spec.name] = phase
        return False

    def _has_active_pod(self, task: str) -> bool:
        name = self.body.name_of(self.layout.tasks[task].spec)
        return any(
            node.name.startswith((f"{name}.", f"{name}("))
            and runs_pod(node)
            and not (node.daemoned or is_dormant(node))
            for node in map(self.graph.nodes.__getitem__, self.graph.unfinished)
        )

    def _advance_loop(self, spec: DAGTask, parents: Parents, tally: Tally) -> None:
        body, graph = self.body, self.graph
        group = graph.find(body.name_of(spec))
        if group and is_finished(group) and all(map(is_finished, graph.members(group, group.name))):
            return
        if (items := body.items(spec, parents)) is None:
            return
        group_id = (group or add_node(body.run, body.call(spec, parents), NodeType.TASK_GROUP)).id
        body.run.visited.add(group_id)
        graph.start(group_id)
        for item in items:
            body.advance(spec, lambda: [group_id], tally, item)
        if tally.busy or is_finished(graph[group_id]) or (tally.unstarted and not self.frame.closed):
            return
        phases = [node.phase for node in tally.nodes if node.phase in UNSUCCESSFUL]
        graph.end(group_id, phases[-1] if phases else Phase.FAILED if tally.unstarted else Phase.SUCCEEDED)

    def _result(self, name: str, result: str) -> bool:
        node = self.done[name]
        if result == "":
            return node.phase != Phase.OMITTED and continues_on(self.layout.tasks[name].spec, node.phase)
        if result == "Daemoned":
            return bool(node.daemoned)
        if result in ("AnySucceeded", "AllFailed"):
            looped = self.graph.members(node, node.name) if node.type == NodeType.TASK_GROUP else ()
            phases = set(map(outcome_of, looped))
            return Phase.SUCCEEDED in phases if result == "AnySucceeded" else phases == {Phase.FAILED}
        return outcome_of(node) == (Phase.ERROR if result == "Errored" else result)
