"""Checks the steps of a steps template and the tasks of a DAG."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from framework_ctl.api.errors import Path
from framework_ctl.api.parsing import suggest
from framework_ctl.api.workflow_spec import DAGTask, DAGTemplate, Template, WorkflowStep
from framework_ctl.expressions import depends
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.scope import Reference
from framework_ctl.workflows.validation.calls import Library
from framework_ctl.workflows.validation.graph import ancestry, check_graph
from framework_ctl.workflows.validation.sizes import check_loop_size
from framework_ctl.workflows.validation.values import check_names, tagged
from framework_ctl.workflows.validation.variables import Names, Visible, check_variables, shown

# Given a sibling, and the reference to it and its place, gives why it can't be read there, if it can't.
_Order = Callable[[str, Reference, Path], str | None]

_ANY_ITEM = Names(("item", "item.*"))
_PLAIN_ITEM = Names(("item",))
_NODE_FIELDS = ("id", "status", "startedAt", "finishedAt", "hostNodeName")


class Flow:
    """One template's steps or tasks."""

    def __init__(
        self, library: Library, visible: Visible, check_inline: Callable[[Template, Path, Visible], None]
    ) -> None:
        self.library = library
        self.report = library.report
        self.visible = visible
        self.check_inline = check_inline
        self.noun = "step"
        self.members: dict[str, tuple[WorkflowStep, Template | None]] = {}
        self.computed_names = False
        self._offers: dict[tuple[int, bool], Names] = {}

    def check_steps(self, groups: list[list[WorkflowStep]], path: Path) -> None:
        placed = [(step, (*path, i, j)) for i, group in enumerate(groups) for j, step in enumerate(group)]
        self._declare(placed)
        group_of = {step.name: index for index, group in enumerate(groups) for step in group}

        def earlier(group: int, other: str, *_: object) -> str | None:
            return None if group_of[other] < group else f"the step {other!r} is not in an earlier group"

        for step, at in placed:
            self._check_member(step, at, self.seeing(partial(earlier, group_of[step.name])))

    def check_dag(self, dag: DAGTemplate, path: Path) -> None:
        self.noun = "task"
        if not dag.tasks:
            self.report.error(path, "needs at least one task")
        placed = [(task, (*path, "tasks", index)) for index, task in enumerate(dag.tasks)]
        self._declare(list(placed))
        uses_depends = any(task.depends for task in dag.tasks)
        needs = {task.name: dict.fromkeys(self._needs(task, at, uses_depends)) for task, at in placed}
        paths = {task.name: (*at, "depends" if task.depends else "dependencies") for task, at in placed}
        order = check_graph(self.report, needs, paths)
        check_variables(self.report, dag.target, (*path, "target"), self.visible)
        for name in () if tagged(dag.target) else dag.target.split():
            if name not in needs:
                self.report.error((*path, "target"), f"there is no task named {name!r}{suggest(name, needs)}")

        distant: list[tuple[str, str, Reference, Path]] = []

        def upstream(name: str, other: str, reference: Reference, at: Path) -> None:
            if other not in needs[name]:
                distant.append((name, other, reference, at))

        for task, at in placed:
            self._check_member(task, at, self.seeing(partial(upstream, task.name)))
        if order and distant:
            reached = ancestry(needs, order, [(name, other) for name, other, _, _ in distant])
            for (name, other, reference, at), found in zip(distant, reached, strict=True):
                if not found:
                    self.report.error(
                        at, f"{shown(reference)}: the task {name!r} doesn't depend on {other!r}"
                    )

    def seeing(self, order: _Order | None = None) -> Visible:
        """The variables, with those of the siblings that `order` allows; by default, of all."""
        siblings = partial(self._sibling, order)
        if self.noun == "step":
            return Visible(self.visible.names, siblings, self.visible.tasks)
        return Visible(self.visible.names, self.visible.steps, siblings)

    def _declare(self, placed: list[tuple[WorkflowStep, Path]]) -> None:
        check_names(self.report, ((member.name, at) for member, at in placed))
        self.members = {member.name: (member, self.library.called(member, at)) for member, at in placed}
        self.computed_names = any(map(tagged, self.members))

    def _needs(self, task: DAGTask, path: Path, uses_depends: bool) -> Iterator[str]:
        if task.name[:1].isdigit() and (uses_depends or task.dependencies):
            self.report.error((*path, "name"), "can't start with a digit where tasks depend on each other")
        if uses_depends and task.dependencies:
            self.report.error((*path, "dependencies"), "one DAG can't use both depends and dependencies")
        if uses_depends and task.continue_on:
            self.report.error(
                (*path, "continueOn"), "can't be used with depends; depend on .Failed or .Errored instead"
            )
        yield from (name for name in task.dependencies if not tagged(name))
        if not task.depends or tagged(task.depends):
            return
        try:
            terms = depends.parse(task.depends).terms
        except ExpressionError as error:
            self.report.error((*path, "depends"), str(error))
            return
        for name, result in terms:
            if (
                result in ("AnySucceeded", "AllFailed")
                and name in self.members
                and not _loops(self.members[name][0])
            ):
                self.report.error(
                    (*path, "depends"), f".{result} needs a loop, and the task {name!r} has none"
                )
            yield name

    def _check_member(self, member: WorkflowStep, path: Path, visible: Visible) -> None:
        if _loops(member) > 1:
            self.report.error(path, "can have only one of withItems, withParam and withSequence")
        if (sequence := member.with_sequence) and sequence.count is not None and sequence.end is not None:
            self.report.error((*path, "withSequence"), "can't have both count and end")
        check_loop_size(self.report, member, path)
        if member.on_exit:
            self.library.named(member.on_exit, (*path, "onExit"))
        items = _item_names(member)
        visible = visible.plus(items) if items else visible
        check_variables(self.report, member, path, visible, skip=("inline", "hooks"))
        if member.inline:
            self.check_inline(member.inline, (*path, "inline"), visible)
        if member.hooks:
            self.library.check_hooks(member.hooks, (*path, "hooks"))
            everything = replace(self.seeing(), names=visible.names)
            check_variables(self.report, member.hooks, (*path, "hooks"), everything)

    def _sibling(self, order: _Order | None, reference: Reference, path: Path) -> str | None:
        name, _, rest = reference.name.partition(".")[2].partition(".")
        if name not in self.members:
            if not name or self.computed_names:
                return None
            return f"there is no {self.noun} named {name!r}{suggest(name, self.members)}"
        member, template = self.members[name]
        if template and (rest or not (reference.in_expression or reference.prefix)):
            key = id(template), bool(_loops(member))
            if key not in self._offers:
                self._offers[key] = Names(self._offered(template, looped=key[1]))
            offers = self._offers[key]
            if not offers.has(rest, reference):
                return f"the {self.noun} {name!r} has no {rest or 'value'}{suggest(rest, offers.exact)}"
        return order(name, reference, path) if order else None

    def _offered(self, template: Template, looped: bool) -> Iterator[str]:
        """What later siblings can read of a step or task."""
        yield from _NODE_FIELDS
        for each in filter(None, (template, self.library.defaults)):
            yield from ("ip",) if each.daemon else ()
            yield from (f"outputs.parameters.{parameter.name}" for parameter in each.outputs.parameters)
            yield from (f"outputs.artifacts.{artifact.name}" for artifact in each.outputs.artifacts)
        if template.steps == [] and not (template.dag or template.suspend or template.resource):
            yield from ("outputs.result", "exitCode")
        if looped:
            yield "outputs.parameters"


def _loops(member: WorkflowStep) -> int:
    return bool(member.with_items) + bool(member.with_param) + bool(member.with_sequence)


def _item_names(member: WorkflowStep) -> Names | None:
    if member.with_param or any(isinstance(item, list) for item in member.with_items):
        return _ANY_ITEM
    if not _loops(member):
        return None
    keys = {
        name: None
        for item in member.with_items
        if isinstance(item, dict)
        for key, value in item.items()
        for name in ((f"item.{key}", f"item.{key}.*") if isinstance(value, dict) else (f"item.{key}",))
    }
    return Names(("item", *keys)) if keys else _PLAIN_ITEM
