"""A Workflow's pod step, on the node machine."""

import logging
from collections.abc import Callable, Hashable

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, POD, TASK_RESULT, owned_by
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus, PodAttempt, Verdict
from framework_ctl.nodes import pods
from framework_ctl.nodes.attempt import Attempt, Mishap
from framework_ctl.nodes.effects import Lookup, Patch
from framework_ctl.nodes.plan import Notice
from framework_ctl.nodes.sighting import sighting
from framework_ctl.workflows import names
from framework_ctl.workflows.container_set import end_containers, follow_containers
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.graph import Cursor, template_of
from framework_ctl.workflows.pod_verdict import (
    exit_code,
    is_complete,
    is_result_of,
    merge_outputs,
    pod_verdict,
    traits,
    unstartable,
)
from framework_ctl.workflows.progress import parse_progress, resources_duration
from framework_ctl.workflows.run import Run
from states.attempt import ENDING
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action
from states.node import NODE
from states.workflow import Phase

log = logging.getLogger(__name__)
# How long a Workflow that is shut down waits for a pod whose host does not answer.
_SHUTDOWN_PATIENCE = 600
# A new namespace gets its service account a moment late, and a misspelt one never comes.
_ACCOUNT_PATIENCE = 60
_MAX_MESSAGE = 2000


def state_of(node: NodeStatus) -> S:
    """A pod node's state, also after a client has erased `attempt`."""
    if node.phase not in (Phase.PENDING, Phase.RUNNING):
        return S.COMPLETED
    if node.attempt:
        return node.attempt.state
    return S.CREATION_PENDING if node.phase == Phase.PENDING else S.RUNNING


def is_of_run(pod: JSON, workflow_uid: str, run_number: str) -> bool:
    return owned_by(pod, workflow_uid) and pod["metadata"]["annotations"].get(names.RUN, "0") == run_number


def halted_with(pod: JSON) -> Verdict | None:
    text = pod["metadata"]["annotations"].get(names.VERDICT)
    return Verdict.model_validate_json(text) if text else None


class PodStep(Attempt[Verdict]):
    resource = POD
    noun = "pod"

    @staticmethod
    def child_name(run: Run, node: NodeStatus) -> str:
        return run.pod_name(node.id, template_of(node))

    def __init__(self, run: Run, node: NodeStatus) -> None:
        name = self.child_name(run, node)
        timeout = run.config.object_local_cache_creation_timeout_sec
        super().__init__(run.plan, name, sighting(run.seen, self.resource, name), timeout)
        self.run = run
        self.graph = run.graph
        self.id = node.id
        self.unstored = node.id not in run.job.status.nodes
        # These come from the walk over the templates, which follows the first look at the pods.
        self.recipe: Callable[[], JSON] | None = None
        self.daemon = bool(node.daemoned)
        self._interruption: Verdict | None = None

    @property
    def node(self) -> NodeStatus:
        return self.graph[self.id]

    @property
    def _attempt(self) -> PodAttempt:
        node = self.node
        return node.attempt or PodAttempt(state=state_of(node), since=node.started_at or self.plan.stamp)

    def _record(self, **fields: object) -> None:
        self.graph.edit(self.id).attempt = self._attempt.model_copy(update=fields)

    def stop(self, verdict: Verdict) -> None:
        self._interruption = self._interruption or verdict
        self.assess()

    def assess(self) -> None:
        """Brings the node up to date with its pod and its result."""
        if self.state == S.COMPLETED:
            return
        self.follow()
        if self.state == S.CREATION_PENDING:
            self._explain(pods.creation_obstacle(self.seen, self.name))
            return
        result = self._merge_result()
        if self.state == S.AWAITING_RESULT:
            self._await_result(result)
        if self.state == S.ATTEMPT_COMPLETED:
            self.fire(T.COMPLETE)

    def _result(self) -> JSON | None:
        result = sighting(self.run.seen, TASK_RESULT, self.id).obj
        ours = result and is_result_of(result, self.child(), self.run.job.meta.uid, self.run.run_number)
        return result if ours else None

    def _merge_result(self) -> JSON | None:
        if self.state == S.AWAITING_RESULT and self.node.task_result_synced:
            # The complete result is stored, and a cache that lags may still hold a partial one.
            return None
        if (result := self._result()) is None:
            return None
        self.graph.update(self.id, outputs=merge_outputs(self.node.outputs, result.get("outputs")))
        if parse_progress(str(result.get("progress"))):
            self.graph.update(self.id, progress=result["progress"])
        return result

    def _await_result(self, result: JSON | None) -> None:
        verdict = self._attempt.verdict
        assert verdict is not None
        succeeded = verdict.phase == Phase.SUCCEEDED
        if self.node.task_result_synced is False and not (result and is_complete(result)):
            if succeeded and self._interruption:
                self._revise(T.STOP, self._interruption)
                return
            timeout = self.run.config.task_result_timeout_sec
            if succeeded and not self.plan.due(seconds(self._attempt.since) + timeout):
                log.debug("%s/%s waits for its task result", self.run.job.meta.namespace, self.name)
                self.plan.expectant = True
                return
            # A pod reports before it ends, so the server's word settles it.
            if not sighting(self.run.seen, TASK_RESULT, self.id).asked:
                self.effects.append(Lookup(TASK_RESULT, self.id))
                return
            if succeeded:
                message = f"the pod succeeded, but its task result was not complete after {timeout} seconds"
                self._revise(T.RESULT_TIMEOUT, Verdict(phase=Phase.ERROR, message=message))
                return
        elif succeeded:
            self.graph.update(self.id, task_result_synced=True)
            try:
                self._check_outputs()
                if not self._interruption and not self.run.memo.save(self.node, self.node.outputs):
                    return
            except StepError as error:
                self._revise(T.REPORTED, Verdict(phase=Phase.ERROR, message=str(error)))
                return
        self.fire(T.REPORTED)

    def _check_outputs(self) -> None:
        for parameter in (self.node.outputs or {}).get("parameters", ()):
            if "value" not in parameter:
                raise StepError(f"the task result lacks the output parameter {parameter['name']}")

    def _revise(self, trigger: T, verdict: Verdict) -> None:
        self._record(verdict=None)
        self.end(trigger, verdict)

    def _explain(self, message: str) -> None:
        if message != self.node.message:
            self.graph.edit(self.id).message = message
            if message:
                self.plan.notices.append(Notice(message.partition(":")[0], f"{self.name}: {message}"))

    @property
    def state(self) -> S:
        return state_of(self.node)

    @property
    def subject(self) -> Hashable:
        return self.id

    @property
    def child_uid(self) -> str | None:
        return self.node.attempt.pod_uid if self.node.attempt else None

    @property
    def requested_at(self) -> str:
        return self._attempt.since

    def fire(self, trigger: T) -> None:
        cursor = Cursor(self.state)
        self.plan.moves.append(NODE.fire(cursor, trigger, self.id, self._attempt.since))
        self._record(state=cursor.state, since=self.plan.stamp)
        if cursor.state == S.COMPLETED:
            self._complete()
        else:
            self.graph.project(self.id, Phase.RUNNING if cursor.state == S.RUNNING else self.node.phase)

    def _complete(self) -> None:
        verdict = self._attempt.verdict
        assert verdict is not None
        node = self.graph.project(self.id, verdict.phase)
        node.message, node.attempt, node.task_result_synced = verdict.message, None, True
        outputs = dict(node.outputs or {})
        outputs["parameters"] = [each for each in outputs.get("parameters", ()) if "value" in each]
        if pod := self.child():
            # How a daemon took being stopped is no output.
            stopped_daemon = self.daemon and verdict.phase == Phase.SUCCEEDED
            if (code := exit_code(pod)) is not None and not stopped_daemon:
                outputs["exitCode"] = str(code)
            ends = [pods.termination(each).get("finishedAt") or "" for each in pods.containers(pod)]
            if pods.has_ended(pod) and (end := max(ends, default="")) >= (node.started_at or ""):
                node.finished_at = min(end, self.plan.stamp)
            node.resources_duration = resources_duration(pod)
        node.outputs = {key: value for key, value in outputs.items() if value != []} or None
        self.run.globals.publish(node.outputs)
        if node.children and self.graph[node.children[0]].boundary_id == node.id:
            end_containers(self.graph, node, verdict)

    def may_create(self) -> bool:
        return self.recipe is not None and not self.run.paused

    def build(self) -> JSON:
        assert self.recipe is not None
        return self.recipe()

    def identifies(self, child: JSON) -> bool:
        metadata = child["metadata"]
        return (
            is_of_run(child, self.run.job.meta.uid, self.run.run_number)
            and metadata["annotations"].get(names.NODE_ID) == self.id
            and metadata["labels"].get(names.COMPLETED_LABEL) != "true"
        )

    def adopt(self, uid: str) -> None:
        self._record(pod_uid=uid)

    def observe(self, child: JSON) -> None:
        annotations = child["metadata"]["annotations"]
        self.daemon |= "daemon" in traits(child)
        if self.node.children:
            follow_containers(self.graph, self.node, child)
        self.graph.update(self.id, host_node_name=child["spec"].get("nodeName", ""))
        if self.node.progress in ("", "0/1") and parse_progress(annotations.get(names.PROGRESS, "")):
            self.graph.update(self.id, progress=annotations[names.PROGRESS])
        ready = all(each.get("ready") for each in child["status"].get("containerStatuses", [{}]))
        if self.state == S.PREPARING and pods.has_run(child) and (ready or not self.daemon):
            self.fire(T.STARTED)
        if verdict := halted_with(child):
            self.end(T.STOP, verdict)
        elif not pods.has_ended(child):
            self._explain(pods.waiting_reason(child))
            if "set" in traits(child):
                self._interruption = self._interruption or unstartable(child)
            if self.daemon and ready and self.state == S.RUNNING and not self.seen.cut_short:
                self.graph.update(self.id, daemoned=True, pod_ip=child["status"].get("podIP", ""))
        elif not self.seen.cut_short:
            self._exited(child, pod_verdict(child))

    def _exited(self, pod: JSON, verdict: Verdict) -> None:
        if self.daemon and verdict.phase == Phase.SUCCEEDED:
            verdict = Verdict(phase=Phase.FAILED, message="the daemon ended before the steps that use it")
        self.graph.update(self.id, task_result_synced="result" not in traits(pod), daemoned=None)
        if (code := exit_code(pod)) is not None:
            self.graph.update(self.id, outputs=(self.node.outputs or {}) | {"exitCode": str(code)})
        self.end(T.EXITED, verdict)

    def interruption(self) -> Verdict | None:
        return self._interruption

    def mishap(self, mishap: Mishap) -> Verdict:
        self.graph.update(self.id, daemoned=None)
        if (pod := self.child()) and (verdict := halted_with(pod)):
            return verdict
        if mishap is Mishap.NEVER_CACHED:
            message = f"the {self.noun} did not reach the controller's cache in time"
            return Verdict(phase=Phase.ERROR, message=message)
        return Verdict(phase=Phase.ERROR, message=f"{self.noun} deleted")

    def conclude(self, outcome: Verdict) -> None:
        if self._attempt.verdict is None:
            self._record(verdict=Verdict(phase=outcome.phase, message=outcome.message[:_MAX_MESSAGE]))

    def refused(self, error: ApiError) -> Verdict | None:
        final = pods.is_final_refusal(error) or (
            "error looking up service account" in error.message
            and self.plan.due(seconds(self._attempt.since) + _ACCOUNT_PATIENCE)
        )
        return Verdict(phase=Phase.ERROR, message=error.message) if final else None

    def accepted(self, child: JSON) -> bool:
        return names.VERDICT in child["metadata"]["annotations"] or pods.has_ended(child)

    def ceased(self, child: JSON | None) -> bool:
        # Our finalizer holds a deleted pod, whose grace period drops to 0 once its kubelet is done with it.
        if child is None or pods.has_ended(child) or child["metadata"].get("deletionGracePeriodSeconds") == 0:
            return True
        return self._out_of_patience()

    def _out_of_patience(self) -> bool:
        if not self.run.shutdown or self.state not in ENDING:
            return False
        # The wait counts from a stored time.
        self.plan.urgent |= self._attempt.since == self.plan.stamp
        return self.plan.due(seconds(self._attempt.since) + _SHUTDOWN_PATIENCE)

    def _verdict_mark(self) -> JSON:
        verdict = self._attempt.verdict
        assert verdict is not None
        return {"metadata": {"annotations": {names.VERDICT: verdict.model_dump_json()}}}

    def remove(self, child: JSON) -> None:
        """The pod gets its verdict before it is deleted, since a client's write may erase the stored one."""
        if self.state != S.DELETION_PENDING:
            # Only a kubelet enforces a deadline, and only a watched pod shows that it has.
            if not child["spec"].get("nodeName") or not self.seen.watched:
                super().remove(child)
            return
        halt = self._verdict_mark() | {"spec": {"activeDeadlineSeconds": 1}}
        self.effects.append(
            Patch(POD, self.name, Action.HALT, self.id, uid=child["metadata"]["uid"], body=halt)
        )
