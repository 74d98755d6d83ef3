"""Exit handlers and lifecycle hooks, of a step or of the whole Workflow."""

from collections.abc import Mapping

from framework_ctl.api.workflow import NodeFlag, NodeStatus
from framework_ctl.api.workflow_spec import Arguments, LifecycleHook, WorkflowStep
from framework_ctl.expressions.scope import Scope
from framework_ctl.workflows.calls import fail
from framework_ctl.workflows.errors import FAULTS
from framework_ctl.workflows.graph import is_fulfilled
from framework_ctl.workflows.run import Call, Run
from states.workflow import COMPLETED, Phase
lazy from framework_ctl.expressions.expr import evaluate_bool

_HOOKED = NodeFlag(hooked=True)


def run_hooks(run: Run, call: Call, node: NodeStatus, scope: Scope, *, only_exit: bool = False) -> bool:
    """Runs those of the call's hooks that are due. Returns whether none is left to wait for."""
    if node.phase in (Phase.SKIPPED, Phase.OMITTED):
        return True
    step, done = call.step, True
    for name, hook in step.hooks.items():
        if name != "exit" and not only_exit:
            done &= _run_hook(run, call, node, hook, scope, f"{node.name}.hooks.{name}", call.exit_handler)
    handler = _exit_hook(step.hooks, step.on_exit, run.job.arguments)
    if handler and done and node.phase in COMPLETED:
        return _run_hook(run, call, node, handler, scope, exit_node_name(node.name), True)
    return done


def exit_node_name(name: str) -> str:
    return f"{name}.onExit"


def _exit_hook(
    hooks: Mapping[str, LifecycleHook], template: str, arguments: Arguments
) -> LifecycleHook | None:
    return LifecycleHook(template=template, arguments=arguments) if template else hooks.get("exit")


def _run_hook(
    run: Run, owner: Call, node: NodeStatus, hook: LifecycleHook, scope: Scope, name: str, exit_handler: bool
) -> bool:
    # The Workflow's own exit handler is a tree of its own.
    parents = () if exit_handler and owner.boundary is None else (node.id,)
    step = WorkflowStep(template=hook.template, template_ref=hook.template_ref, arguments=hook.arguments)
    limit = None if exit_handler else owner.limit
    call = Call(name, step, scope, owner.boundary, lambda: parents, {}, _HOOKED, exit_handler, limit)
    if run.graph.find(name) is None:
        try:
            if run.halted(call) or (hook.expression and not evaluate_bool(hook.expression, scope)):
                return True
        except FAULTS as error:
            fail(run, call, str(error))
    return is_fulfilled(run.execute(call))
