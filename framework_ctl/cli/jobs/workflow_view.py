"""A Workflow's nodes as rows, each inside what contains it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus, NodeType, WorkflowStatus
from framework_ctl.cli.jobs.view import ENDED, FAILURES, Cause, JobView, Row, gathered
from framework_ctl.workflows import names
from framework_ctl.workflows.graph import runs_pod
from framework_ctl.workflows.lineage import Lineage, is_hook
from framework_ctl.workflows.pod_step import state_of
from framework_ctl.workflows.progress import parse_progress
from framework_ctl.workflows.retries import WHY_NOT
from states import workflow
from states.node import NODE
from states.retry import RULES, Rule
from states.workflow import GROUP, Phase

_ITEM = re.compile(r"(?:\[\d+\])?\.([^.(]+)\((\d+):")
_BACKOFF = re.compile(r"Backoff for ([\d.e+]+) seconds")
_GROUP_INDEX = re.compile(r"\[\d+\](?=\.)")
_BLAMED_TASK = re.compile(r"([a-z0-9]+-\d+): ")
_SHUT_DOWN = "workflow shutdown with strategy"
# Messages that say only what the rows show.
_NO_NEWS = ("child '", "Stopped with strategy")


def _rule(node: NodeStatus) -> Rule:
    """The rule by which a Retry node gave up, which its message tells."""
    name = next((name for name, words in WHY_NOT.items() if words == node.message), "not-covered")
    if node.message.startswith((_SHUT_DOWN, "Step exceeded its deadline")):
        name = "stopped"
    elif node.message.startswith("Max duration"):
        name = "max-duration"
    return next(rule for rule in RULES if rule.name == name)


def _show_gang(row: Row, node: NodeStatus) -> None:
    """A `framework` step has many pods. Its row names the one that its failure came from."""
    task = _BLAMED_TASK.match(node.message)
    row.pod = f"{names.framework_name(row.pod, node.id)}-{task[1]}" if task else ""
    if node.phase == Phase.RUNNING and node.progress:
        row.message = f"{node.progress} done; {node.message}".removesuffix("; ")


class WorkflowView(JobView):
    resource = WORKFLOW
    pod_label = names.WORKFLOW_LABEL

    @property
    def _stored(self) -> JSON:
        return self.raw.get("status") or {}

    @cached_property
    def status(self) -> WorkflowStatus:
        return parse(WorkflowStatus, self._stored, ("status",))

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.status.nodes)

    @property
    def _entrypoint(self) -> str:
        stored = self._stored.get("storedWorkflowTemplateSpec") or {}
        return str(self.spec.get("entrypoint") or stored.get("entrypoint") or self.name)

    @property
    def own_phase(self) -> str:
        phase = self._stored.get("phase") or "Pending"
        return "Stopped" if self._stored.get("message", "").startswith("Stopped with strategy") else phase

    @property
    def stopping(self) -> bool:
        return bool(self.spec.get("shutdown"))

    @property
    def hold(self) -> str:
        if self.spec.get("suspend"):
            return "its spec.suspend is true"
        for node in self.status.nodes.values():
            if node.type == NodeType.SUSPEND and node.phase == Phase.RUNNING:
                templates = (self.spec.get("templates") or ()) if not node.template_ref else ()
                own: JSON = next((each for each in templates if each.get("name") == node.template_name), {})
                length = (own.get("suspend") or {}).get("duration")
                return f"the step {node.display_name} is suspended" + (f" for {length}" if length else "")
        return ""

    @property
    def progress(self) -> tuple[int, int]:
        return parse_progress(self._stored.get("progress") or "") or (0, 0)

    @property
    def head(self) -> Row:
        status = self._stored
        started, finished = status.get("startedAt"), status.get("finishedAt")
        message = status.get("message") or ""
        row = Row(
            "", self.title, self.phase, "" if message.startswith(_NO_NEWS) else message, started, finished
        )
        row.machine, row.since = workflow.WORKFLOW, finished or started
        row.state = status.get("phase") or Phase.NEW
        return row

    def members(self) -> list[Row]:
        rows = []
        for node in sorted(self.lineage.members(), key=is_hook):
            row = self._row(node)
            # The job's own row stands for the entrypoint, unless that is a pod or has been retried.
            plain = node.id == self.name and row.children and not (row.retries or row.retry_at)
            rows += row.children if plain else [row]
        return rows

    def _row(self, node: NodeStatus) -> Row:
        name = self._short(node.display_name or node.name, node.template_name)
        row = Row(node.id, name, str(node.phase), node.message, node.started_at, node.finished_at)
        row.path = self._short(node.name, self._entrypoint)
        row.machine, row.state, row.since = GROUP, node.phase, node.finished_at or node.started_at
        if node.message.startswith(_SHUT_DOWN):
            row.phase, row.message = "Stopped", ""
        if runs_pod(node):
            template = (node.template_ref or {}).get("template", node.template_name)
            form = self.raw["metadata"].get("annotations", {}).get(names.POD_NAME_FORMAT, "v2")
            row.pod, row.host = names.pod_name(self.name, template, node.id, form), node.host_node_name
            row.machine, row.state = NODE, state_of(node)
            row.since = node.attempt.since if node.attempt else row.since
            if node.type == NodeType.PLUGIN:
                _show_gang(row, node)
        row.children = list(self._member_rows(node))
        if node.type == NodeType.RETRY and row.children:
            row.retries, last = len(row.children) - 1, row.children[-1]
            if (backoff := _BACKOFF.fullmatch(node.message)) and last.finished:
                row.phase, row.message = "Retrying", ""
                row.retry_at = seconds(last.finished) + float(backoff[1])
            elif not row.retries:
                last.name, last.path = row.name, row.path
                return last
        elif node.type == NodeType.SUSPEND and node.phase == Phase.RUNNING:
            row.phase = "Suspended"
        elif node.message.startswith(_NO_NEWS):
            row.message = ""
        return row

    def _member_rows(self, holder: NodeStatus) -> Iterator[Row]:
        """Step groups get no row, and a step's loop gets one."""
        members = self.lineage.members(holder.id)
        if holder.type == NodeType.STEP_GROUP:
            start = len(holder.name)
            for loop, nodes in groupby(
                members, lambda node: (item := _ITEM.match(node.name, start)) and item[1]
            ):
                rows = list(map(self._row, nodes))
                yield from [gathered(f"{holder.id}/{loop}", loop, rows)] if loop else rows
            return
        for node in members:
            if node.type == NodeType.STEP_GROUP:
                yield from self._member_rows(node)
            else:
                yield self._row(node)

    def _short(self, name: str, template: str) -> str:
        """The entrypoint's node has the Workflow's name, and goes by its template's."""
        rest = name.removeprefix(self.name)
        if rest == name or rest[:1] not in ("", "(", "[", "."):
            return name
        rest = _GROUP_INDEX.sub("", rest)
        return rest[1:] if rest.startswith(".") else template + rest

    def cause(self) -> Cause | None:
        """Goes down through what failed, to the earliest failure that nothing outlived."""
        lineage, holder = self.lineage, None
        rules: list[tuple[str, Rule]] = []
        while True:
            members = lineage.members(holder.id if holder else "")
            if holder and holder.type == NodeType.RETRY:
                rules.insert(0, (self._short(holder.name, self._entrypoint), _rule(holder)))
                members = members[-1:]
            # A step group that a deadline left empty is no step, and only repeats its holder's message.
            failed = [
                node
                for node in members
                if node.phase in FAILURES and (node.type != NodeType.STEP_GROUP or lineage.members(node.id))
            ]
            if not failed or (holder and runs_pod(holder)):
                break
            named = holder.message if holder else ""
            holder = min(
                failed,
                key=lambda node: (
                    f"'{node.id}'" not in named,
                    is_hook(node),
                    self._outlived(node),
                    node.finished_at or "",
                ),
            )
        if holder is None or (row := self._row(holder)).phase not in ENDED:
            return None
        row.name, row.message = self._short(holder.name, self._entrypoint), row.message or holder.message
        return Cause(row, rules)

    def _outlived(self, node: NodeStatus) -> bool:
        ends = node.outbound_nodes or [each.id for each in self.lineage.members(node.id)[-1:]] or [node.id]
        return all(each in self.lineage.survived for each in ends)

    def pod_title(self, pod: JSON) -> str:
        metadata = pod["metadata"]
        name = metadata.get("annotations", {}).get(names.NODE_NAME, metadata["name"])
        return self._short(name, self._entrypoint)
