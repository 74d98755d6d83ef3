"""Builds a step's pod. One that needs nothing from the executor is plain."""

from collections.abc import Mapping
from typing import Any

from framework_ctl.api.errors import InvalidObject, Problem
from framework_ctl.api.executor import ImageCommand
from framework_ctl.api.limits import MAX_SCRIPT_BYTES
from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON, WORKFLOW, owner_reference
from framework_ctl.api.workflow_spec import Template
from framework_ctl.expressions.scanner import scan
from framework_ctl.expressions.tags import render, render_document, render_tree
from framework_ctl.workflows import names
from framework_ctl.workflows.belongings import claim_volumes
from framework_ctl.workflows.duties import action_of, duties_of, strings_in
from framework_ctl.workflows.errors import FAULTS, StepError
from framework_ctl.workflows.executor_pod import MAIN, attach_executor
from framework_ctl.workflows.loops import whole_number
from framework_ctl.workflows.merge import patched, strategic_merge
from framework_ctl.workflows.run import Frame
from framework_ctl.workflows.scopes import Layer
lazy from framework_ctl.workflows.action_pod import attach_action
lazy from framework_ctl.workflows.container_set_pod import attach_container_set
lazy from framework_ctl.workflows.framework_builder import FrameworkBuilder

SCRIPT_PATH = "/argo/staging/script"
_SCRIPT = "framework-ctl/script"
# The fields of a pod spec that a template sets, or else the workflow: each with its name there.
_INHERITED = {
    "nodeSelector": ("nodeSelector", "nodeSelector"),
    "affinity": ("affinity", "affinity"),
    "tolerations": ("tolerations", "tolerations"),
    "schedulerName": ("schedulerName", "schedulerName"),
    "priorityClassName": ("priorityClassName", "podPriorityClassName"),
    "serviceAccountName": ("serviceAccountName", "serviceAccountName"),
    "automountServiceAccountToken": ("automountServiceAccountToken", "automountServiceAccountToken"),
    "securityContext": ("securityContext", "securityContext"),
    "resources": ("podResources", "podResources"),
    "resourceClaims": ("resourceClaims", "resourceClaims"),
}
_FROM_BOUNDARY = ("nodeSelector", "affinity", "tolerations")
_FROM_WORKFLOW = ("imagePullSecrets", "hostNetwork", "dnsPolicy", "dnsConfig")


def build_child(frame: Frame) -> JSON:
    """The step's pod, or its Framework. Raises InvalidObject."""
    try:
        if frame.template.framework_body is not None:
            return FrameworkBuilder(frame).build()
        return PodBuilder(frame).build()
    except FAULTS as error:
        raise InvalidObject([Problem((), str(error))]) from error


class PodBuilder:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.job = job = frame.run.job
        self.scope = frame.scope
        self.workflow = job.once("written", lambda: dump(job.spec))
        self.template = self._written(frame.template)

    def _written(self, template: Template) -> JSON:
        return self.job.once(("written", id(template)), lambda: dump(template))

    def build(self) -> JSON:
        frame, template, config = self.frame, self.frame.template, self.frame.run.config
        metadata = self._metadata()
        spec = self._completed(self._spec(metadata["annotations"]))
        if config.executor.local:
            spec = _with_listed_commands(spec, config.executor.images)
        action = action_of(frame)
        duties = duties_of(frame, metadata, spec, self._instance())
        kinds = {"result": duties.reports or action, "daemon": template.daemon, "set": template.container_set}
        metadata["annotations"][names.TRAITS] = " ".join(kind for kind, has in kinds.items() if has)
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        if template.container_set:
            return attach_container_set(
                pod,
                render_tree(self.template["containerSet"].get("retryStrategy"), self.scope),
                duties,
                config.executor,
            )
        if not any(container.get("name") == MAIN for container in spec["containers"]):
            raise StepError("podSpecPatch removed the container main")
        if action:
            return attach_action(pod, action, duties, config.executor)
        return attach_executor(pod, duties, config.executor)

    def _instance(self) -> dict[str, str]:
        instance = self.frame.run.config.instance_id
        return {names.INSTANCE_LABEL: instance} if instance else {}

    def _given_metadata(self) -> tuple[JSON, JSON]:
        given = [
            render_tree(each or {}, self.scope)
            for each in (self.workflow.get("podMetadata"), self.template.get("metadata"))
        ]
        labels, annotations = (
            {key: value for each in given for key, value in each.get(section, {}).items()}
            for section in ("labels", "annotations")
        )
        return labels, annotations

    def _metadata(self) -> JSON:
        frame, meta = self.frame, self.job.meta
        labels, annotations = self._given_metadata()
        labels |= {names.WORKFLOW_LABEL: meta.name, names.COMPLETED_LABEL: "false"} | self._instance()
        if frame.call.exit_handler:
            labels[names.ON_EXIT_LABEL] = "true"
        annotations |= {
            names.NODE_ID: frame.node_id,
            names.NODE_NAME: frame.call.name[-10_000:],
            names.RUN: frame.run.run_number,
        }
        return {
            "name": frame.identity["pod.name"],
            "namespace": meta.namespace,
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": [owner_reference(WORKFLOW, meta.name, meta.uid)],
            "finalizers": [names.FINALIZER],
        }

    def _spec(self, annotations: JSON) -> JSON:
        template = self.template
        containers = self._main_containers()
        if defaults := self.frame.run.config.main_container:
            containers = [strategic_merge(defaults, each) for each in containers]
        main = next((each for each in containers if each["name"] == MAIN), containers[-1])
        annotations.setdefault("kubectl.kubernetes.io/default-container", main["name"])
        spec: JSON = {"restartPolicy": "Never", "containers": containers}
        helpers = [self._container(each) for each in template.get("initContainers", ())]
        # Native sidecars end with `main`, so nobody has to signal them.
        helpers += [
            self._container(each) | {"restartPolicy": "Always"} for each in template.get("sidecars", ())
        ]
        for helper in helpers:
            if helper.pop("mirrorVolumeMounts", False):
                helper["volumeMounts"] = [*helper.get("volumeMounts", ()), *main.get("volumeMounts", ())]
        if helpers:
            spec["initContainers"] = helpers
        if source := main.pop("source", ""):
            _stage_script(spec, main, annotations, source)
        if (deadline := self.frame.template.active_deadline_seconds) is not None:
            spec["activeDeadlineSeconds"] = whole_number(deadline, self.scope, "activeDeadlineSeconds")
        return spec | self._inherited()

    def _inherited(self) -> JSON:
        """The fields of a pod spec that the template, what contains it, or the workflow gives."""
        template, workflow, boundary = self.template, self.workflow, self.frame.call.boundary
        spec: JSON = {}
        for field, (in_template, in_workflow) in _INHERITED.items():
            choices = [(template.get(in_template), self.scope), (workflow.get(in_workflow), self.scope)]
            if boundary and field in _FROM_BOUNDARY:
                choices.insert(1, (self._written(boundary.template).get(field), boundary.scope))
            for value, scope in choices:
                if value or value is False:
                    spec[field] = render_tree(value, scope)
                    break
        spec |= render_tree(
            {field: workflow[field] for field in _FROM_WORKFLOW if field in workflow}, self.scope
        )
        if aliases := [*workflow.get("hostAliases", ()), *template.get("hostAliases", ())]:
            spec["hostAliases"] = render_tree(aliases, self.scope)
        return spec

    def _completed(self, spec: JSON) -> JSON:
        spec = _avoiding(spec, self.frame.call.avoid_hosts)
        for patch in (self.job.spec.pod_spec_patch, self.frame.template.pod_spec_patch):
            spec = patched(spec, render_document(patch, self.scope))
        return self._with_volumes(spec)

    def _main_containers(self) -> list[JSON]:
        if members := self.template.get("containerSet"):
            shared = render_tree(members.get("volumeMounts", []), self.scope)
            containers = map(self._container, members["containers"])
            return [each | {"volumeMounts": [*shared, *each.get("volumeMounts", ())]} for each in containers]
        # The executor supplies the container of an HTTP, resource or data template.
        return [
            self._container(self.template.get("container") or self.template.get("script") or {})
            | {"name": MAIN}
        ]

    def _container(self, written: JSON) -> JSON:
        expanded = ("command", "args", "env")
        container = render_tree(
            {key: value for key, value in written.items() if key not in expanded}, self.scope
        )
        for field in ("command", "args"):
            if written.get(field) is not None:
                container[field] = [self._for_kubelet(word) for word in written[field]]
        if written.get("env"):
            container["env"] = [
                render_tree({key: value for key, value in variable.items() if key != "value"}, self.scope)
                | ({"value": self._for_kubelet(variable["value"])} if "value" in variable else {})
                for variable in written["env"]
            ]
        return container

    def _for_kubelet(self, text: Any) -> Any:
        """Renders text in which the kubelet expands `$(VAR)` and `$$`, which must not alter run-time data."""
        if not isinstance(text, str) or "{{" not in text:
            return text
        return "".join(
            part if isinstance(part, str) else self._escaped(render(part.raw, self.scope))
            for part in scan(text)
        )

    def _escaped(self, value: str) -> str:
        if "$(" not in value and "$$" not in value and not value.endswith("$"):
            return value
        authored = self.job.once("authored", lambda: frozenset(strings_in(self.workflow)))
        return value if value in authored and "$$" not in value else value.replace("$", "$$")

    def _with_volumes(self, spec: JSON) -> JSON:
        """Adds those of the template's and the workflow's volumes that a container mounts."""
        containers = [*spec.get("initContainers", ()), *spec["containers"]]
        used = [
            each["name"]
            for container in containers
            for field in ("volumeMounts", "volumeDevices")
            for each in container.get(field) or ()
        ]
        volumes = list(spec.get("volumes", ()))
        if not (
            missing := dict.fromkeys(name for name in used if all(name != each["name"] for each in volumes))
        ):
            return spec
        # The workflow's volumes may name the outputs of earlier steps.
        scope = Layer(self.scope, self.frame.call.scope)
        offered = [
            *claim_volumes(self.job, self.frame.run.globals),
            *self.workflow.get("volumes", ()),
            *self.template.get("volumes", ()),
        ]
        by_name = {render(volume["name"], scope, keep_unresolved=True): volume for volume in offered}
        for name in missing:
            if name not in by_name:
                raise StepError(f"volume '{name}' not found in workflow spec")
            volumes.append(render_tree(by_name[name], scope))
        return spec | {"volumes": volumes}


def _with_listed_commands(spec: JSON, images: Mapping[str, ImageCommand]) -> JSON:
    """Local runs have no image to ask for a command that is missing."""

    def completed(container: JSON) -> JSON:
        listed = None if container.get("command") else images.get(container.get("image", ""))
        if listed is None:
            return container
        words = [*listed.entrypoint, *container.get("args", listed.cmd)]
        return container | {"command": words[:1], "args": words[1:]}

    fields = [field for field in ("initContainers", "containers") if field in spec]
    return spec | {field: [completed(each) for each in spec[field]] for field in fields}


def _stage_script(spec: JSON, main: JSON, annotations: JSON, source: str) -> None:
    """The source travels in an annotation, which a volume shows as a file."""
    if (size := len(source.encode())) > MAX_SCRIPT_BYTES:
        raise StepError(f"the script is {size} bytes; the limit is {MAX_SCRIPT_BYTES}")
    annotations[_SCRIPT] = source
    item = {"path": "script", "mode": 0o755, "fieldRef": {"fieldPath": f"metadata.annotations['{_SCRIPT}']"}}
    spec["volumes"] = [{"name": "argo-staging", "downwardAPI": {"items": [item]}}]
    mount = {"name": "argo-staging", "mountPath": SCRIPT_PATH.rpartition("/")[0]}
    main["volumeMounts"] = [*main.get("volumeMounts", ()), mount]
    main["args"] = [*main.get("args", ()), SCRIPT_PATH]


def _avoiding(spec: JSON, hosts: tuple[str, ...]) -> JSON:
    if not hosts:
        return spec
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = spec.get("affinity", {}).get("nodeAffinity", {}).get(required, {}).get("nodeSelectorTerms") or [
        {}
    ]
    elsewhere = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": sorted(set(hosts))}
    terms = [term | {"matchExpressions": [*term.get("matchExpressions", ()), elsewhere]} for term in terms]
    return strategic_merge(spec, {"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}})
