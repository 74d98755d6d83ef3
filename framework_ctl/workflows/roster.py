"""The members of one running steps or DAG template: their nodes' names, and the variables they give."""

from collections.abc import Mapping

from framework_ctl.api.workflow import NodeStatus, NodeType
from framework_ctl.api.workflow_spec import Parameter, WorkflowStep
from framework_ctl.expressions.scope import ABSENT
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.errors import FAULTS, NotYet
from framework_ctl.workflows.graph import is_finished, is_fulfilled, outcome_of
from framework_ctl.workflows.loops import aggregate, is_loop
from framework_ctl.workflows.run import Frame
from framework_ctl.workflows.scopes import output_variables
from states.workflow import COMPLETED, Phase

# Each member, and what comes between the frame's name and the member's own.
Places = Mapping[str, tuple[WorkflowStep, str]]


class Roster:
    def __init__(self, frame: Frame, places: Places) -> None:
        self.frame = frame
        self.run = frame.run
        self.graph = frame.run.graph
        self._places = places

    def name_of(self, step: WorkflowStep) -> str:
        return f"{self.frame.call.name}{self._places[step.name][1]}.{step.name}"

    def own(self, node: NodeStatus) -> dict[str, object]:
        last = self.graph.last_attempt(node)
        facts = {
            "id": last.id,
            "status": str(outcome_of(node)),
            "ip": last.pod_ip,
            "hostNodeName": last.host_node_name,
            "startedAt": last.started_at,
            "finishedAt": last.finished_at,
        }
        outputs = output_variables(node.outputs or last.outputs) if is_finished(node) else {}
        return {key: value for key, value in facts.items() if value} | outputs

    def variables(self, member: str) -> Mapping[str, object]:
        if member not in self._places:
            return {}
        step, place = self._places[member]
        name = self.name_of(step)
        node = self.graph.find(name)
        holder = node or self.graph.find(self.frame.call.name + place)
        if is_loop(step) and holder is not None and (node is None or node.phase != Phase.OMITTED):
            if holder.type in (NodeType.STEP_GROUP, NodeType.TASK_GROUP, NodeType.SKIPPED):
                declared = [each.name for each in self._template_outputs(step)]
                items = self.graph.members(holder, name)
                return self.own(holder) | aggregate(name, items, declared) if is_finished(holder) else {}
            return {}
        if node is None or not is_fulfilled(node):
            return {}
        variables = self.own(node)
        if node.phase not in COMPLETED and is_finished(node):
            variables.setdefault("outputs.result", ABSENT)
            for output in self._template_outputs(step):
                default = output.value_from.default if output.value_from else None
                value = ABSENT if default is None else render(default, self.run.globals, keep_unresolved=True)
                variables.setdefault(f"outputs.parameters.{output.name}", value)
        return variables

    def _template_outputs(self, step: WorkflowStep) -> list[Parameter]:
        try:
            return self.run.library.resolve(
                step, self.frame.home, self.frame.scope
            ).template.outputs.parameters
        except (*FAULTS, NotYet):
            return []
