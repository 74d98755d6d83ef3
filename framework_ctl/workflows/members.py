"""What steps and DAG tasks have in common: `when`, loops and hooks."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from framework_ctl.api.workflow import NodeStatus, NodeType
from framework_ctl.api.workflow_spec import WorkflowStep
from framework_ctl.expressions import when
from framework_ctl.expressions.scope import Scope
from framework_ctl.workflows.calls import fail, pass_over
from framework_ctl.workflows.errors import FAULTS
from framework_ctl.workflows.graph import (
    UNSUCCESSFUL,
    check_node_count,
    is_finished,
    is_fulfilled,
)
from framework_ctl.workflows.hooks import run_hooks
from framework_ctl.workflows.loops import Item, expand
from framework_ctl.workflows.roster import Places, Roster
from framework_ctl.workflows.run import Call, Frame
from framework_ctl.workflows.scopes import Layer, Members
from states.workflow import Phase

Parents = Callable[[], Iterable[str]]


class Tally:
    """How some members stand after a pass over them."""

    __slots__ = ("busy", "nodes", "unstarted")

    def __init__(self) -> None:
        self.nodes: list[NodeStatus] = []
        self.busy = False
        self.unstarted = False


def continues_on(step: WorkflowStep, phase: Phase) -> bool:
    told = step.continue_on
    return phase not in UNSUCCESSFUL or bool(told and (told.failed if phase == Phase.FAILED else told.error))


class Body:
    """The steps or tasks of one running template."""

    def __init__(self, frame: Frame, root: str, places: Places) -> None:
        self.frame = frame
        self.run = frame.run
        self.graph = frame.run.graph
        self._root = root
        self._roster = Roster(frame, places)
        self.name_of = self._roster.name_of
        self._members = Members(root, places, self._roster.variables)
        self.scope: Scope = Layer(self._members, frame.scope)

    def call(self, step: WorkflowStep, parents: Parents, item: Item | None = None) -> Call:
        suffix = item.suffix if item else ""
        return Call(
            self.name_of(step) + suffix,
            step,
            Layer(item.variables, self.scope) if item else self.scope,
            self.frame,
            parents,
            {f"{self._root}.name": step.name + suffix},
            exit_handler=self.frame.call.exit_handler,
            limit=self.frame.call.limit,
        )

    def items(self, step: WorkflowStep, parents: Parents) -> list[Item] | None:
        """A loop's items. If there are none to run, the step gets a finished node of its own instead."""
        call = self.call(step, parents)
        node = self.graph.find(call.name)
        if node is not None and node.type == NodeType.SKIPPED:
            return None
        try:
            items = self.run.job.once(("items", call.name), lambda: expand(step, self.scope))
        except FAULTS as error:
            # A loop that `when` rules out needs no items.
            with suppress(*FAULTS):
                if node is None and not when.holds(step.when, self.scope)[0]:
                    pass_over(self.run, call, Phase.SKIPPED, "Skipped, empty params")
                    return None
            fail(self.run, call, str(error))
            return None
        # Items that a limit holds back have no nodes yet, and cost as much.
        self.run.loop_items += len(items)
        check_node_count(self.run.loop_items)
        if not items and node is None:
            pass_over(self.run, call, Phase.SKIPPED, "Skipped, empty params")
            return None
        return items

    def advance(self, step: WorkflowStep, parents: Parents, tally: Tally, item: Item | None = None) -> None:
        """Runs a step, or one item of it, and its hooks."""
        hooked = step.hooks or step.on_exit
        node = self.graph.find(self.name_of(step) + (item.suffix if item else ""))
        if node is None or hooked or not is_finished(node) or node.id in self.graph.unmeasured:
            call = self.call(step, parents, item)
            node = (self._ruled_out(call) if node is None else None) or self.run.execute(call)
            self._members.forget(step.name)
            if node is not None and hooked:
                # In a DAG, a loop's lifecycle hooks belong to its group.
                tally.busy |= not self.run_hooks(call, node, only_exit=bool(item) and self._root == "tasks")
        if node is None:
            tally.unstarted = True
        else:
            tally.nodes.append(node)
            tally.busy |= not is_fulfilled(node)

    def run_hooks(self, call: Call, node: NodeStatus, *, only_exit: bool = False) -> bool:
        """Returns whether none is left to wait for."""
        own = {f"{self._root}.{call.step.name}.{key}": value for key, value in self._roster.own(node).items()}
        return run_hooks(self.run, call, node, Layer(own, call.scope), only_exit=only_exit)

    def _ruled_out(self, call: Call) -> NodeStatus | None:
        if not call.step.when or self.run.paused:
            return None
        try:
            holds, shown = when.holds(call.step.when, call.scope)
        except FAULTS as error:
            return fail(self.run, call, str(error))
        return None if holds else pass_over(self.run, call, Phase.SKIPPED, f"when '{shown}' evaluated false")
