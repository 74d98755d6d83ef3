"""Templates that run in a pod or a Framework: tells a pod step what its template asks of it."""

from functools import partial

from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import Verdict
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.calls import apply_timeout
from framework_ctl.workflows.container_set import add_containers
from framework_ctl.workflows.framework_step import step_for
from framework_ctl.workflows.pod_builder import build_child
from framework_ctl.workflows.run import Frame, Limit, earliest
from states.attempt import AttemptState
from states.workflow import Phase


def run_pod(frame: Frame) -> None:
    run, node, template = frame.run, frame.node, frame.template
    step = run.steps.get(node.id) or run.steps.setdefault(node.id, step_for(run, node))
    if template.container_set and step.state == AttemptState.CREATION_PENDING:
        add_containers(run.graph, frame.node, template.container_set.containers)
    apply_timeout(frame)
    if template.pending_timeout and node.phase == Phase.PENDING and frame.node.started_at:
        end = seconds(frame.node.started_at) + parse_duration(render(template.pending_timeout, frame.scope))
        frame.call.limit = earliest(frame.call.limit, Limit(end, "timeout: the pod was pending for too long"))
    step.recipe = partial(build_child, frame)
    news = step.state == AttemptState.CREATION_PENDING or (template.daemon and not step.daemon)
    step.daemon |= bool(template.daemon)
    if reason := run.halted(frame.call):
        step.stop(Verdict(phase=Phase.FAILED, message=reason))
    elif news:
        step.assess()
