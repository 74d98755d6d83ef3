"""Adds the executor to a step's finished pod."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.resources import JSON

MAIN = "main"
INIT = "init"
# A native sidecar that holds the credentials which `main` must not see.
COURIER = "wait"

_SHARED = {"name": "framework-ctl", "mountPath": layout.SHARED}
_CHUNK = 100_000
_LOCAL_SCRIPT = str(PurePosixPath(__file__).parents[2] / layout.ENTRY_SCRIPT)


class OutputFile(NamedTuple):
    """An output parameter that is read from a file."""

    name: str
    path: str
    default: str | None = None


@dataclass(frozen=True, kw_only=True)
class Duties:
    """What a step needs from the executor."""

    workflow: str
    workflow_uid: str
    node_id: str
    # For the WorkflowTaskResult, besides the workflow and completion labels that it always has.
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    capture_result: bool = False
    parameters: Sequence[OutputFile] = ()
    progress: bool = False
    # In Argo's format, each with its `path` and a complete location.
    input_artifacts: Sequence[JSON] = ()
    output_artifacts: Sequence[JSON] = ()
    # The complete location, such as {"s3": {...}}, that receives the output of `main` as `main-logs`.
    log_location: JSON | None = None

    @property
    def uploads(self) -> bool:
        return bool(self.output_artifacts or self.log_location)

    @property
    def reports(self) -> bool:
        """Whether the pod writes a WorkflowTaskResult."""
        return bool(self.capture_result or self.parameters or self.progress or self.uploads)

    @property
    def needed(self) -> bool:
        return self.reports or bool(self.input_artifacts)


def attach_executor(pod: JSON, duties: Duties, settings: ExecutorSettings) -> JSON:
    """The pod with the executor, or the same pod if it has no duties. `metadata.namespace` must be set."""
    if not duties.needed:
        return pod
    spec = dict(pod["spec"])
    main = next(container for container in spec["containers"] if container["name"] == MAIN)
    if settings.local:
        changed = _attach_locally(spec, main, pod["metadata"]["namespace"], duties, settings)
    else:
        changed = _attach_in_cluster(spec, main, pod["metadata"]["namespace"], duties, settings)
    spec["containers"] = [changed if container is main else container for container in spec["containers"]]
    return {**pod, "spec": spec}


def _attach_locally(
    spec: JSON, main: JSON, namespace: str, duties: Duties, settings: ExecutorSettings
) -> JSON:
    """One process does everything, inside `main`."""
    orders = _run_orders(main, namespace, duties, settings) | {
        "inputs": duties.input_artifacts,
        "scratch": "/tmp",
    }
    changed = dict(main)
    if settings.artifact_folder and (duties.input_artifacts or duties.uploads):
        orders["folder"] = f"{layout.SHARED}/artifacts"
        folder = {"path": settings.artifact_folder, "type": "DirectoryOrCreate"}
        _extend(spec, "volumes", [{"name": _SHARED["name"], "hostPath": folder}])
        _extend(changed, "volumeMounts", [{**_SHARED, "mountPath": orders["folder"]}])
    return _wrap(changed, [sys.executable, *layout.python_flags(_LOCAL_SCRIPT)], _environment(orders))


def _attach_in_cluster(
    spec: JSON, main: JSON, namespace: str, duties: Duties, settings: ExecutorSettings
) -> JSON:
    changed = dict(main)
    _extend(spec, "volumes", [{"name": _SHARED["name"], "emptyDir": {}}])
    inputs, init_mounts, main_mounts = _place_inputs(main, duties.input_artifacts)
    _extend(changed, "volumeMounts", main_mounts)
    preparation: JSON = {"inputs": inputs, "install": duties.reports}
    couriers = []
    if duties.reports:
        orders = _run_orders(main, namespace, duties, settings) | {"scratch": layout.SHARED}
        if not main.get("command") and "image" not in orders:
            preparation["lookUp"] = main["image"]
            init_mounts += _mount_pull_secrets(spec)
        if duties.uploads or spec.get("automountServiceAccountToken") is False:
            couriers.append(_courier(spec, main, orders, settings))
            orders = orders | {"courier": True}
        _extend(changed, "volumeMounts", [_SHARED])
        changed = _wrap(changed, layout.launcher(layout.RUNTIME), _environment(orders, secrets=not couriers))
    identity = _identity(spec, main, owns_inputs=bool(inputs))
    init = _container(INIT, "prepare", preparation, init_mounts, identity, settings)
    spec["initContainers"] = [init, *(spec.get("initContainers") or ()), *couriers]
    return changed


def _run_orders(main: JSON, namespace: str, duties: Duties, settings: ExecutorSettings) -> JSON:
    orders: JSON = {
        "commandGiven": bool(main.get("command")),
        "messagePath": main.get("terminationMessagePath") or "/dev/termination-log",
        "captureResult": duties.capture_result,
        "parameters": duties.parameters,
        "progress": duties.progress,
        "outputs": duties.output_artifacts,
        "logs": duties.log_location,
    }
    if duties.reports:
        orders["result"] = {
            "namespace": namespace,
            "name": duties.node_id,
            "workflow": duties.workflow,
            "workflowUID": duties.workflow_uid,
            "labels": dict(duties.labels),
            "annotations": dict(duties.annotations),
        }
    if not main.get("command") and (known := settings.images.get(main.get("image", ""))):
        orders["image"] = {"Entrypoint": known.entrypoint, "Cmd": known.cmd}
    return orders


def _wrap(main: JSON, launcher: list[str], environment: list[JSON]) -> JSON:
    ours = [word.replace("$", "$$") for word in launcher]
    return {
        **main,
        "command": [*ours, "run", *(main.get("command") or ())],
        "env": [*(main.get("env") or ()), *environment],
    }


def _environment(orders: JSON, *, secrets: bool = True) -> list[JSON]:
    """The variables that carry the orders, and the secrets which their artifacts name."""
    artifacts = [*orders.get("inputs", ()), *orders.get("outputs", ()), orders.get("logs")]
    selectors = sorted(set(_secret_selectors(artifacts))) if secrets else []
    # With no dollar sign in the text, the kubelet has nothing to expand.
    text = json.dumps(orders | {"secrets": selectors}, separators=(",", ":")).replace("$", "\\u0024")
    chunks: list[JSON] = [
        {"name": f"{layout.ORDERS}{index}", "value": text[start : start + _CHUNK]}
        for index, start in enumerate(range(0, len(text), _CHUNK))
    ]
    # Optional, so that a missing secret fails the step with a message, and doesn't leave it pending.
    return chunks + [
        {
            "name": f"{layout.SECRET}{index}",
            "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": True}},
        }
        for index, (name, key) in enumerate(selectors)
    ]


def _secret_selectors(value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for item in value:
            yield from _secret_selectors(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name.endswith("Secret") and isinstance(item, dict):
                yield item.get("name", ""), item.get("key", "")
            else:
                yield from _secret_selectors(item)


def _place_inputs(main: JSON, artifacts: Sequence[JSON]) -> tuple[list[JSON], list[JSON], list[JSON]]:
    """The artifacts with their paths in the init container, its mounts, and the new mounts of `main`."""
    placed, main_mounts = [], []
    init_mounts: dict[str, JSON] = {}
    for index, artifact in enumerate(artifacts):
        path = PurePosixPath(main.get("workingDir") or "/", artifact["path"])
        holders = [
            mount for mount in main.get("volumeMounts") or () if path.is_relative_to(mount["mountPath"])
        ]
        if holders:
            holder = max(holders, key=lambda mount: len(mount["mountPath"]))
            mirror = f"/mainctrfs{holder['mountPath']}"
            init_mounts[mirror] = {**holder, "mountPath": mirror, "readOnly": False}
            placed.append({**artifact, "path": f"/mainctrfs{path}"})
        else:
            main_mounts.append({**_SHARED, "mountPath": str(path), "subPath": f"inputs/{index}"})
            placed.append({**artifact, "path": f"{layout.SHARED}/inputs/{index}"})
    return placed, list(init_mounts.values()), main_mounts


def _mount_pull_secrets(spec: JSON) -> list[JSON]:
    mounts = []
    for index, secret in enumerate(spec.get("imagePullSecrets") or ()):
        name = f"framework-ctl-pull-{index}"
        _extend(spec, "volumes", [{"name": name, "secret": {"secretName": secret["name"], "optional": True}}])
        mounts.append({"name": name, "mountPath": f"{layout.PULL_SECRETS}/{index}", "readOnly": True})
    return mounts


def _courier(spec: JSON, main: JSON, orders: JSON, settings: ExecutorSettings) -> JSON:
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    _extend(spec, "volumes", [{"name": "framework-ctl-token", "projected": {"sources": sources}}])
    token = {"name": "framework-ctl-token", "mountPath": layout.SERVICE_ACCOUNT, "readOnly": True}
    own = {key: orders[key] for key in ("result", "outputs", "logs")}
    identity = _identity(spec, main, owns_inputs=False)
    return _container(COURIER, "courier", own, [token], identity, settings) | {"restartPolicy": "Always"}


def _identity(spec: JSON, main: JSON, *, owns_inputs: bool) -> JSON:
    """Runs as the user of `main` where the pod says who that is, so that input files are that user's."""
    context = {**(spec.get("securityContext") or {}), **(main.get("securityContext") or {})}
    identity = {key: context[key] for key in ("runAsUser", "runAsGroup") if context.get(key) is not None}
    if owns_inputs and not context.get("runAsNonRoot"):
        identity.setdefault("runAsUser", 0)
    return identity | {"runAsNonRoot": identity.get("runAsUser") != 0}


def _container(
    name: str, role: str, orders: JSON, mounts: list[JSON], identity: JSON, settings: ExecutorSettings
) -> JSON:
    return {
        "name": name,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": [*layout.launcher(layout.IMAGE_RUNTIME), role],
        "env": _environment(orders),
        "resources": settings.resources,
        "volumeMounts": [_SHARED, *mounts],
        "securityContext": {
            **identity,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def _extend(parent: JSON, key: str, items: list[JSON]) -> None:
    if items:
        parent[key] = [*(parent.get(key) or ()), *items]
