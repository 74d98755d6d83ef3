"""The permissions that each kind of job needs. What is watched comes from the kinds themselves."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from framework_ctl.api.config import Config
from framework_ctl.api.resources import (
    CLAIM,
    CONFIG_MAP,
    CRD,
    DISRUPTION_BUDGET,
    EVENT,
    FRAMEWORK,
    JSON,
    LEASE,
    POD,
    SERVICE,
    TASK_RESULT,
    WORKFLOW,
    Resource,
)
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, CRON_WORKFLOW, WORKFLOW_TEMPLATE
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.rivals import FRAMEWORK_DEFINITION, WORKLOADS
from framework_ctl.frameworks.companions import POD_GROUPS

Grants = dict[Resource, str]


def _part(resource: Resource, subresource: str) -> Resource:
    return resource._replace(plural=f"{resource.plural}/{subresource}")


# What each kind's effects ask for. An owner that its children block needs `finalizers`.
_EFFECTS: dict[str, Grants] = {
    FRAMEWORK.kind: {
        FRAMEWORK: "delete",
        POD: "create delete",
        CONFIG_MAP: "create delete",
        _part(CONFIG_MAP, "finalizers"): "update",
        SERVICE: "get create delete",
        **dict.fromkeys(POD_GROUPS.values(), "get create patch delete"),
    },
    WORKFLOW.kind: {
        WORKFLOW: "delete",
        POD: "create patch delete",
        TASK_RESULT: "delete",
        CONFIG_MAP: "get create patch",
        CLAIM: "create patch delete",
        DISRUPTION_BUDGET: "create delete",
        FRAMEWORK: "get list watch create patch delete",
        WORKFLOW_TEMPLATE: "get",
        CLUSTER_WORKFLOW_TEMPLATE: "get",
    },
    CRON_WORKFLOW.kind: {WORKFLOW: "create patch delete"},
}


@cache
def _grants() -> dict[str, Grants]:
    by_kind = {}
    for kind in all_kinds(Config()):
        own = kind.resource
        grants: Grants = defaultdict(str, _EFFECTS[own.kind])
        for resource in (own, *(child.resource for child in kind.children)):
            grants[resource] += " get list watch"
        grants[_part(own, "status") if own.status_subresource else own] += " update"
        by_kind[own.kind] = grants | {_part(own, "finalizers"): "update", EVENT: "create"}
    return by_kind


def _rules(grants: Grants) -> list[JSON]:
    return [
        {
            "apiGroups": [resource.api_version.rpartition("/")[0]],
            "resources": [resource.plural],
            "verbs": sorted(set(verbs.split())),
        }
        for resource, verbs in grants.items()
    ]


def kinds() -> list[str]:
    return list(_grants())


def definitions_for(kinds: Iterable[str]) -> set[str]:
    """The kinds of object that these kinds of job touch."""
    return {resource.kind for kind in kinds for resource in _grants()[kind]}


def job_rules(kind: str) -> list[JSON]:
    """For the namespaces that are managed."""
    return _rules({resource: verbs for resource, verbs in _grants()[kind].items() if resource.namespaced})


def cluster_rules(kind: str) -> list[JSON]:
    """For what is in no namespace."""
    rules = _rules(
        {resource: verbs for resource, verbs in _grants()[kind].items() if not resource.namespaced}
    )
    if kind == FRAMEWORK.kind:
        rules += [rule | {"resourceNames": [FRAMEWORK_DEFINITION]} for rule in _rules({CRD: "get"})]
    return rules


ELECTION = _rules({LEASE: "get list watch create update"})
# To find other controllers: their Leases anywhere, and their workloads where jobs are managed.
OTHERS_LEASES = _rules({LEASE: "get list"})
OTHERS_WORKLOADS = _rules(dict.fromkeys(WORKLOADS, "list"))
# For jobs' own pods: the name of a role, the kind that needs it, and its rules.
POD_ROLES = {
    "executor": (WORKFLOW.kind, _rules({TASK_RESULT: "create patch"})),
    "barrier": (FRAMEWORK.kind, _rules({FRAMEWORK: "get"})),
}
