"""A step whose child is a Framework, on the node machine."""

from framework_ctl.api.errors import ApiError
from framework_ctl.api.executor_layout import REPORTER
from framework_ctl.api.resources import FRAMEWORK, JSON, TASK_RESULT
from framework_ctl.api.workflow import NodeStatus, NodeType, Verdict
from framework_ctl.nodes import pods
from framework_ctl.nodes.effects import Lookup, Patch
from framework_ctl.nodes.sighting import sighting
from framework_ctl.workflows import names
from framework_ctl.workflows.graph import template_of
from framework_ctl.workflows.pod_step import PodStep, halted_with
from framework_ctl.workflows.pod_verdict import traits
from framework_ctl.workflows.progress import parse_progress
from framework_ctl.workflows.run import Run
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action
from states.workflow import Phase


def step_for(run: Run, node: NodeStatus) -> PodStep:
    return (FrameworkStep if node.type == NodeType.PLUGIN else PodStep)(run, node)


class FrameworkStep(PodStep):
    """Its child has the form that `framework_child` gives it."""

    resource = FRAMEWORK
    noun = "framework"

    @staticmethod
    def child_name(run: Run, node: NodeStatus) -> str:
        return names.framework_name(run.pod_name(node.id, template_of(node)), node.id)

    def observe(self, child: JSON) -> None:
        annotations, gang = child["metadata"]["annotations"], child["gang"]
        self.graph.update(self.id, host_node_name=child["spec"].get("nodeName", ""))
        # A task that reports progress speaks for the step, across its attempts. Otherwise tasks are counted.
        reported = (super()._result() or {}).get("progress") or self.node.progress
        if "progress" not in traits(child):
            reported = gang.get("progress")
        elif reported in ("", "0/1"):
            reported = annotations.get(names.PROGRESS)
        if parse_progress(str(reported)):
            self.graph.update(self.id, progress=reported)
        if self.state == S.PREPARING and pods.has_run(child):
            self.fire(T.STARTED)
        if verdict := halted_with(child):
            self.end(T.STOP, verdict)
        elif self.seen.cut_short:
            return
        elif pods.has_ended(child):
            self._exited(child, gang["verdict"])
        else:
            ours = FRAMEWORK.kind in self.run.config.chosen_kinds
            unseen = "" if ours else "waiting for another controller: this one runs no Frameworks"
            self.graph.update(self.id, message=gang.get("summary", unseen))
            self._pass_on_suspension(child)

    def _pass_on_suspension(self, child: JSON) -> None:
        job = self.run.job
        wanted = bool(job.spec.suspend)
        if wanted != child["spec"]["suspend"] and not (job.problem or self._interruption):
            self._patch(child, Action.SUSPEND, {"spec": {"suspend": wanted}})

    def _patch(self, child: JSON, action: Action, body: JSON) -> None:
        self.effects.append(
            Patch(FRAMEWORK, self.name, action, self.id, uid=child["metadata"]["uid"], body=body)
        )

    def _result(self) -> JSON | None:
        """Every attempt of the task writes to one object, so only what its last pod wrote counts."""
        result, child = super()._result(), self.child()
        reporter = child and child["gang"].get("reporter")
        return (
            result
            if result and reporter and result["metadata"]["annotations"].get(REPORTER) == reporter
            else None
        )

    def _merge_result(self) -> JSON | None:
        """A container that restarts in its pod reports again, so outputs are taken only from the server."""
        if self.state == S.AWAITING_RESULT and sighting(self.run.seen, TASK_RESULT, self.id).asked:
            return super()._merge_result()
        return None

    def _await_result(self, result: JSON | None) -> None:
        asked = sighting(self.run.seen, TASK_RESULT, self.id).asked
        if self.node.task_result_synced is False and not asked and not self._interruption:
            self.effects.append(Lookup(TASK_RESULT, self.id))
        else:
            super()._await_result(result)

    def refused(self, error: ApiError) -> Verdict | None:
        if error.status == 404:
            return Verdict(
                phase=Phase.ERROR, message="Frameworks are not installed: run `framework-ctl install`"
            )
        return super().refused(error)

    def ceased(self, child: JSON | None) -> bool:
        return child is None or pods.has_ended(child) or self._out_of_patience()

    def remove(self, child: JSON) -> None:
        """Even one that is being deleted runs on until it is stopped, for our finalizer holds it."""
        if self.state != S.DELETION_REQUESTED and not self.accepted(child):
            self._patch(child, Action.HALT, self._verdict_mark() | {"spec": {"executionType": "Stop"}})
