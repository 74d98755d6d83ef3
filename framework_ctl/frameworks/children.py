"""Builds an attempt's ConfigMap and pods."""

import re

import orjson

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.errors import InvalidObject, Problem
from framework_ctl.api.framework_status import FrameworkAttemptStatus, TaskRoleStatus, TaskStatus
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, owner_reference

NAME_LABEL = "FC_FRAMEWORK_NAME"
FRAMEWORK_UID = "FC_FRAMEWORK_UID"
FRAMEWORK_ATTEMPT = "FC_FRAMEWORK_ATTEMPT_ID"
TASK_UID = "FC_TASK_UID"
TASK_ATTEMPT = "FC_TASK_ATTEMPT_ID"
LABELS = (NAME_LABEL, "FC_TASKROLE_NAME", "FC_TASK_INDEX")

PLACEHOLDERS = (*LABELS, "FC_FRAMEWORK_NAMESPACE", "FC_CONFIGMAP_NAME", "FC_POD_NAME")
_PLACEHOLDER = re.compile(rb"\{\{(%b)\}\}" % "|".join(PLACEHOLDERS).encode())


def _attempt_variables(meta: ObjectMeta, attempt: FrameworkAttemptStatus) -> dict[str, str]:
    return {
        "FC_FRAMEWORK_NAMESPACE": meta.namespace,
        NAME_LABEL: meta.name,
        "FC_CONFIGMAP_NAME": attempt.config_map_name,
        FRAMEWORK_UID: meta.uid,
        FRAMEWORK_ATTEMPT: str(attempt.id),
    }


def build_config_map(meta: ObjectMeta, attempt: FrameworkAttemptStatus) -> JSON:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": attempt.config_map_name,
            "namespace": meta.namespace,
            "labels": {NAME_LABEL: meta.name},
            "annotations": _attempt_variables(meta, attempt),
            "ownerReferences": [owner_reference(FRAMEWORK, meta.name, meta.uid)],
            # Whoever deletes it, it holds its name until its pods are gone.
            "finalizers": ["foregroundDeletion"],
        },
    }


def task_variables(
    meta: ObjectMeta, attempt: FrameworkAttemptStatus, role: TaskRoleStatus, task: TaskStatus
) -> dict[str, str]:
    """In the order that FrameworkController gives them to a container."""
    return {
        "FC_FRAMEWORK_NAMESPACE": meta.namespace,
        NAME_LABEL: meta.name,
        "FC_TASKROLE_NAME": role.name,
        "FC_TASK_INDEX": str(task.index),
        "FC_CONFIGMAP_NAME": attempt.config_map_name,
        "FC_POD_NAME": task.attempt_status.pod_name,
        FRAMEWORK_UID: meta.uid,
        FRAMEWORK_ATTEMPT: str(attempt.id),
        "FC_FRAMEWORK_ATTEMPT_INSTANCE_UID": attempt.instance_uid or "",
        "FC_CONFIGMAP_UID": attempt.config_map_uid or "",
        "FC_TASKROLE_UID": role.instance_uid,
        TASK_UID: task.instance_uid,
        TASK_ATTEMPT: str(task.attempt_status.id),
    }


def build_pod(template: JSON, variables: dict[str, str], more_env: dict[str, str]) -> JSON:
    # The values are names and numbers, which need no escaping in JSON.
    filled = orjson.loads(
        _PLACEHOLDER.sub(lambda tag: variables[tag[1].decode()].encode(), orjson.dumps(template))
    )
    metadata, spec = filled.get("metadata") or {}, filled.get("spec") or {}
    labels = {key: variables[key] for key in LABELS}
    owner = owner_reference(CONFIG_MAP, variables["FC_CONFIGMAP_NAME"], variables["FC_CONFIGMAP_UID"])
    metadata |= {
        "name": variables["FC_POD_NAME"],
        "namespace": variables["FC_FRAMEWORK_NAMESPACE"],
        "labels": (metadata.get("labels") or {}) | labels,
        "annotations": (metadata.get("annotations") or {}) | variables,
        "ownerReferences": [*(metadata.get("ownerReferences") or ()), owner],
    }
    env: list[JSON] = [{"name": name, "value": value} for name, value in (variables | more_env).items()]
    env += [
        {"name": "FC_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
        {"name": "FC_TASK_ATTEMPT_INSTANCE_UID", "value": f"{variables[TASK_ATTEMPT]}_$(FC_POD_UID)"},
    ]
    for container in _listed(spec, "initContainers") + _listed(spec, "containers"):
        container["env"] = env + _listed(container, "env")
        container["terminationMessagePolicy"] = (
            container.get("terminationMessagePolicy") or "FallbackToLogsOnError"
        )
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _listed(parent: JSON, field: str) -> list[JSON]:
    items = parent.get(field) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InvalidObject([Problem((field,), "expected a list of mappings")])
    return items
