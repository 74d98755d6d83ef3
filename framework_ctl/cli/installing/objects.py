"""The objects of one installation."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from framework_ctl.api.config import Config
from framework_ctl.api.executor import IMAGE_VARIABLE
from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.cli.installing import rbac

MANAGED_BY = "app.kubernetes.io/managed-by"
CONFIG_FILE = "config.yaml"
_RBAC = "rbac.authorization.k8s.io"
_PORT = 9090
_USER = 65532
# What a Helm user may change, with the defaults.
TUNABLE: JSON = {
    "replicas": 2,
    "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
    "imagePullSecrets": [],
    "nodeSelector": {},
    "tolerations": [],
}


class Site(NamedTuple):
    """The values that go into the objects. The chart puts a template's expression in place of each."""

    name: str
    namespace: str
    image: str
    config: str
    config_digest: str
    job_rules: Any
    cluster_rules: Any
    manager: str = "framework-ctl"
    tunable: JSON = TUNABLE


def installation(
    name: str, namespace: str, image: str, config: Config, job_namespaces: Sequence[str], cluster_role: bool
) -> list[JSON]:
    text, kinds = yaml.safe_dump(dump(config)), config.chosen_kinds
    site = Site(
        name,
        namespace,
        image,
        text,
        hashlib.sha256(text.encode()).hexdigest(),
        job_rules=[rule for kind in kinds for rule in rbac.job_rules(kind)] + rbac.OTHERS_WORKLOADS,
        cluster_rules=[rule for kind in kinds for rule in rbac.cluster_rules(kind)] + rbac.OTHERS_LEASES,
    )
    objects = job_access(site, config.namespace) + (cluster_access(site) if cluster_role else [])
    for where in dict.fromkeys(filter(None, [config.namespace, *job_namespaces])):
        for role, (kind, _) in rbac.POD_ROLES.items():
            objects += pod_access(site, role, where) if kind in kinds else []
    return objects + controller(site)


def job_access(site: Site, managed: str) -> list[JSON]:
    return _role(site, "jobs", managed, site.job_rules)


def cluster_access(site: Site) -> list[JSON]:
    return _role(site, "reader", "", site.cluster_rules)


def pod_access(site: Site, role: str, namespace: str) -> list[JSON]:
    """For the service account that pods get by default."""
    return _role(site, role, namespace, rbac.POD_ROLES[role][1], {"name": "default", "namespace": namespace})


def controller(site: Site) -> list[JSON]:
    """The Deployment comes last, so that its pods find all the rest."""
    return [
        _object(site, "v1", "ServiceAccount", site.name, site.namespace),
        *_role(site, "election", site.namespace, rbac.ELECTION),
        _object(site, "v1", "ConfigMap", site.name, site.namespace, data={CONFIG_FILE: site.config}),
        _object(site, "apps/v1", "Deployment", site.name, site.namespace, spec=_deployment(site)),
    ]


def _selector(site: Site) -> JSON:
    return {"app.kubernetes.io/name": "framework-ctl", "app.kubernetes.io/instance": site.name}


def _object(site: Site, api_version: str, kind: str, name: str, namespace: str, **fields: Any) -> JSON:
    metadata: JSON = {"name": name} | ({"namespace": namespace} if namespace else {})
    metadata["labels"] = _selector(site) | {MANAGED_BY: site.manager}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _role(site: Site, purpose: str, namespace: str, rules: Any, account: JSON | None = None) -> list[JSON]:
    """A role and its binding; for the whole cluster if there is no namespace."""
    kind = "Role" if namespace else "ClusterRole"
    name = f"{site.name}-{purpose}" if namespace else f"{site.name}-{purpose}:{site.namespace}"
    subject = {"kind": "ServiceAccount"} | (account or {"name": site.name, "namespace": site.namespace})
    role = {"apiGroup": _RBAC, "kind": kind, "name": name}
    return [
        _object(site, f"{_RBAC}/v1", kind, name, namespace, rules=rules),
        _object(site, f"{_RBAC}/v1", f"{kind}Binding", name, namespace, roleRef=role, subjects=[subject]),
    ]


def _deployment(site: Site) -> JSON:
    def probe(path: str, period: int) -> JSON:
        return {"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": period, "timeoutSeconds": 10}

    container = {
        "name": "controller",
        "image": site.image,
        "args": [
            "controller",
            f"--config=/etc/framework-ctl/{CONFIG_FILE}",
            f"--lease-namespace={site.namespace}",
            f"--listen=:{_PORT}",
            "--log-format=json",
        ],
        "env": [{"name": IMAGE_VARIABLE, "value": site.image}],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        "livenessProbe": probe("/healthz", 20) | {"failureThreshold": 5},
        "readinessProbe": probe("/readyz", 5),
        "resources": site.tunable["resources"],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "config", "mountPath": "/etc/framework-ctl", "readOnly": True}],
    }
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": _selector(site)}}
    pod = {
        "serviceAccountName": site.name,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [apart | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}],
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": site.name}}],
    }
    # Those that are empty are left out, so that installing again keeps what an operator has added.
    pod |= {key: site.tunable[key] for key in TUNABLE if not TUNABLE[key] and site.tunable[key]}
    annotations = {
        # The configuration is read at start, so a change must replace the pods.
        "framework-ctl/config-digest": site.config_digest,
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(_PORT),
    }
    return {
        "replicas": site.tunable["replicas"],
        "selector": {"matchLabels": _selector(site)},
        "template": {"metadata": {"labels": _selector(site), "annotations": annotations}, "spec": pod},
    }


def as_yaml(objects: Sequence[JSON]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=1000)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True
