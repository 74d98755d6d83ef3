"""The kinds of object that the controller reads and writes."""

from typing import Any, Literal, NamedTuple

JSON = dict[str, Any]
Propagation = Literal["Background", "Foreground", "Orphan"]


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True
    # Whether `status` is written through its own subresource.
    status_subresource: bool = False


POD = Resource("v1", "Pod", "pods", status_subresource=True)
CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
SECRET = Resource("v1", "Secret", "secrets")
SERVICE = Resource("v1", "Service", "services", status_subresource=True)
CLAIM = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", status_subresource=True)
DISRUPTION_BUDGET = Resource(
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", status_subresource=True
)
EVENT = Resource("v1", "Event", "events")
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")
CRD = Resource(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
    status_subresource=True,
)
FRAMEWORK = Resource(
    "frameworkcontroller.microsoft.com/v1", "Framework", "frameworks", status_subresource=True
)
WORKFLOW = Resource("argoproj.io/v1alpha1", "Workflow", "workflows")
TASK_RESULT = Resource("argoproj.io/v1alpha1", "WorkflowTaskResult", "workflowtaskresults")


def owner_reference(resource: Resource, name: str, uid: str) -> JSON:
    """A reference that makes the named object the controlling owner."""
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "name": name,
        "uid": uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def owned_by(obj: JSON, uid: str | None) -> bool:
    return any(owner["uid"] == uid for owner in obj["metadata"].get("ownerReferences", ()))
