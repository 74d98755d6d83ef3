"""Builds a step's Framework. Each role's pod template gets what a step's pod would."""

from dataclasses import replace
from typing import Any

import orjson

from framework_ctl.api.errors import InvalidObject, Path, Problem
from framework_ctl.api.framework import TaskRoleSpec
from framework_ctl.api.framework_template import FrameworkTemplate, OutputsFrom, with_tags_filled
from framework_ctl.api.parsing import dump, parse, wrong_type
from framework_ctl.api.resources import FRAMEWORK, JSON
from framework_ctl.expressions.tags import render, render_tree
from framework_ctl.workflows import names
from framework_ctl.workflows.duties import duties_of
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.executor_pod import MAIN, Duties, attach_executor
from framework_ctl.workflows.framework_step import FrameworkStep
from framework_ctl.workflows.loops import whole_number
from framework_ctl.workflows.pod_builder import PodBuilder

_AT = ("framework",)
# The Framework's controller fills this in, for each task.
_INDEX = "{{FC_TASK_INDEX}}"
_CONTAINERS = ("initContainers", "containers")
_LITERALS = {int: "a whole number", float: "a number", bool: "true or false"}


class FrameworkBuilder(PodBuilder):
    def build(self) -> JSON:
        frame = self.frame
        written = with_tags_filled(frame.template.framework_body, self._value, _AT)
        body = parse(FrameworkTemplate, written, _AT)
        source = body.output_role(_AT)
        spec = dump(body)
        spec.pop("outputsFrom", None)
        metadata: JSON = self._metadata() | {"name": FrameworkStep.child_name(frame.run, frame.node)}
        for role, entry in zip(body.task_roles, spec["taskRoles"], strict=True):
            entry["task"]["pod"] = self._task_pod(
                role, metadata, body.outputs_from if role is source else None
            )
            # A Framework's own default would let the step succeed although its tasks failed.
            entry.setdefault("frameworkAttemptCompletionPolicy", {}).setdefault("minFailedTaskCount", 1)
        if (given := frame.template.active_deadline_seconds) is not None:
            deadline = whole_number(given, self.scope, "activeDeadlineSeconds")
            spec["activeDeadlineSec"] = min(deadline, body.active_deadline_sec or deadline)
        metadata["annotations"][names.OUTPUT_TASK] = f"{source.name}-{body.outputs_from.index}"
        return {
            "apiVersion": FRAMEWORK.api_version,
            "kind": FRAMEWORK.kind,
            "metadata": metadata,
            "spec": spec,
        }

    def _value(self, text: str, wanted: Any, path: Path) -> Any:
        rendered = render(text, self.scope)
        if wanted not in _LITERALS:
            return rendered
        try:
            return orjson.loads(rendered)
        except orjson.JSONDecodeError:
            raise InvalidObject([Problem(path, wrong_type(_LITERALS[wanted], rendered))]) from None

    def _task_pod(self, role: TaskRoleSpec, framework: JSON, source: OutputsFrom | None) -> JSON:
        """With `source`, the role has the task that reports, and `framework` gets the traits of its pod."""
        metadata, spec = self._task_metadata(role, framework), self._task_spec(role)
        if not (known := [each["name"] for each in spec["containers"]]):
            raise StepError(f"the pod of role {role.name!r} needs at least one container")
        lead = (source and source.container) or (MAIN if MAIN in known else known[0])
        metadata["annotations"].setdefault("kubectl.kubernetes.io/default-container", lead)
        duties = duties_of(self.frame, metadata, spec, self._instance())
        if source is None:
            inputs = duties.input_artifacts
            duties = Duties(
                workflow=duties.workflow, workflow_uid=duties.workflow_uid, node_id="", input_artifacts=inputs
            )
        else:
            duties = replace(duties, only_if=(_INDEX, str(source.index)))
            owed = duties.capture_result or duties.parameters or duties.output_artifacts
            kinds = {"result": duties.reports, "outputs": owed, "progress": duties.progress}
            framework["annotations"][names.TRAITS] = " ".join(kind for kind, has in kinds.items() if has)
        pod = {"metadata": metadata, "spec": spec}
        return attach_executor(pod, duties, self.frame.run.config.executor, lead=lead)

    def _task_metadata(self, role: TaskRoleSpec, framework: JSON) -> JSON:
        """Clients find the pod by its Workflow's label. It is the Framework's to follow, so it is settled."""
        own = render_tree(role.task.pod.get("metadata") or {}, self.scope)
        labels, annotations = self._given_metadata()
        labels |= own.get("labels") or {}
        labels |= {names.WORKFLOW_LABEL: self.job.meta.name, names.SETTLED_LABEL: "true"}
        annotations |= own.get("annotations") or {}
        annotations[names.RUN] = self.frame.run.run_number
        annotations[names.NODE_NAME] = f"{framework['annotations'][names.NODE_NAME]}.{role.name}-{_INDEX}"
        return own | {"namespace": framework["namespace"], "labels": labels, "annotations": annotations}

    def _task_spec(self, role: TaskRoleSpec) -> JSON:
        own = {key: value for key, value in role.pod_spec.items() if value is not None}
        spec = {"restartPolicy": "Never", "containers": []} | self._inherited()
        spec |= render_tree({key: value for key, value in own.items() if key not in _CONTAINERS}, self.scope)
        spec |= {key: [self._container(each) for each in own[key]] for key in _CONTAINERS if key in own}
        return self._completed(spec)
