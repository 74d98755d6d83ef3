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

SHARED = {"name": "framework-ctl", "mountPath": layout.SHARED}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
_CHUNK = 100_000
_LOCAL_SCRIPT = str(PurePosixPath(__file__).parents[2] / layout.ENTRY_SCRIPT)
LOCAL_LAUNCHER = [word.replace("$", "$$") for word in (sys.executable, *layout.python_flags(_LOCAL_SCRIPT))]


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
    # For a Framework's role: of its tasks, only the one in whose pod these two texts are equal reports.
    only_if: tuple[str, str] | None = None

    @property
    def uploads(self) -> bool:
        return bool(self.output_artifacts or self.log_location)

    @property
    def locations(self) -> list[JSON]:
        return [*self.input_artifacts, *self.output_artifacts, self.log_location or {}]

    @property
    def reports(self) -> bool:
        """Whether the pod writes a WorkflowTaskResult."""
        return bool(self.capture_result or self.parameters or self.progress or self.uploads)

    @property
    def needed(self) -> bool:
        return self.reports or bool(self.input_artifacts)


def attach_executor(
    pod: JSON,
    duties: Duties,
    settings: ExecutorSettings,
    members: Mapping[str, JSON] | None = None,
    lead: str = MAIN,
) -> JSON:
    """The pod with the executor, or the same pod if it has no duties. `metadata.namespace` must be set.

    The container `lead` has the duties. Those named in `members` are wrapped too, each with those orders.
    """
    if not duties.needed and not members:
        return pod
    spec, members = dict(pod["spec"]), members or {}
    spec["containers"] = containers = [dict(container) for container in spec["containers"]]
    main = next(container for container in containers if container["name"] == lead)
    orders = {
        each["name"]: _command_orders(each, settings) | members.get(each["name"], {})
        for each in containers
        if each["name"] in members or (each is main and (duties.reports or settings.local))
    }
    if lead in orders:
        orders[lead] |= duty_orders(pod, duties)
    (_attach_locally if settings.local else _attach_in_cluster)(spec, main, orders, duties, settings)
    return {**pod, "spec": spec}


def _attach_locally(
    spec: JSON, main: JSON, orders: dict[str, JSON], duties: Duties, settings: ExecutorSettings
) -> None:
    """One process does everything, inside `main`, except to load what other containers may read first."""
    own = orders[main["name"]]
    accompanied = len(spec["containers"]) > 1 or spec.get("initContainers")
    early = [each for each in duties.input_artifacts if accompanied and holder_of(main, each)]
    own |= {"inputs": [each for each in duties.input_artifacts if each not in early], "scratch": "/tmp"}
    folder = mount_artifact_folder(spec, main, duties.locations, settings)
    own |= folder
    if early:
        inputs, mounts, _ = _place_inputs(main, early)
        mounts += [mount for mount in main["volumeMounts"] if mount["name"] == SHARED["name"]]
        init = {
            "name": INIT,
            "image": settings.image,
            "command": [*LOCAL_LAUNCHER, "prepare"],
            "env": environment({"inputs": inputs, "install": False} | folder),
            "volumeMounts": mounts,
        }
        spec["initContainers"] = [init, *(spec.get("initContainers") or ())]
    for container in spec["containers"]:
        if container["name"] in orders:
            _wrap(container, LOCAL_LAUNCHER, environment(orders[container["name"]]))


def mount_artifact_folder(spec: JSON, main: JSON, locations: list[JSON], settings: ExecutorSettings) -> JSON:
    """Returns the orders that name the folder, if a location with no bucket needs it."""
    stores = (each[kind] for each in locations for kind in ("s3", "gcs", "azure") if kind in each)
    if not settings.artifact_folder or all(each.get("bucket") or each.get("container") for each in stores):
        return {}
    folder = {"path": settings.artifact_folder, "type": "DirectoryOrCreate"}
    extend(spec, "volumes", [{"name": SHARED["name"], "hostPath": folder}])
    extend(main, "volumeMounts", [{**SHARED, "mountPath": f"{layout.SHARED}/artifacts"}])
    return {"folder": f"{layout.SHARED}/artifacts"}


def _attach_in_cluster(
    spec: JSON, main: JSON, orders: dict[str, JSON], duties: Duties, settings: ExecutorSettings
) -> None:
    extend(spec, "volumes", [{"name": SHARED["name"], "emptyDir": {}}])
    inputs, init_mounts, main_mounts = _place_inputs(main, duties.input_artifacts)
    extend(main, "volumeMounts", main_mounts)
    preparation: JSON = {"inputs": inputs, "install": bool(orders)}
    if unknown := sorted({each["lookUp"] for each in orders.values() if "lookUp" in each}):
        preparation["lookUp"] = unknown
        init_mounts += _mount_pull_secrets(spec)
    couriers = []
    if duties.uploads or (duties.reports and spec.get("automountServiceAccountToken") is False):
        couriers.append(_courier(spec, main, orders[main["name"]], settings))
        orders[main["name"]]["courier"] = True
    for container in spec["containers"]:
        if own := orders.get(container["name"]):
            extend(container, "volumeMounts", [SHARED])
            variables = environment(own | {"scratch": layout.SHARED}, secrets=not couriers)
            _wrap(container, layout.launcher(layout.RUNTIME), variables)
    user = identity(spec, main, owns_inputs=bool(inputs))
    init = _container(INIT, "prepare", preparation, init_mounts, user, settings)
    spec["initContainers"] = [init, *(spec.get("initContainers") or ()), *couriers]


def message_path(container: JSON) -> JSON:
    return {"messagePath": container.get("terminationMessagePath") or "/dev/termination-log"}


def _command_orders(container: JSON, settings: ExecutorSettings) -> JSON:
    if container.get("command"):
        return message_path(container)
    if known := settings.images.get(image := container.get("image", "")):
        return message_path(container) | {"image": {"Entrypoint": known.entrypoint, "Cmd": known.cmd}}
    return message_path(container) | {"lookUp": image}


def duty_orders(pod: JSON, duties: Duties, *, report: bool = False) -> JSON:
    # This comes first, so that no cut between the variables that carry the orders can fall inside it.
    orders: JSON = {"onlyIf": duties.only_if} if duties.only_if else {}
    orders |= {
        "captureResult": duties.capture_result,
        "parameters": duties.parameters,
        "progress": duties.progress,
        "outputs": duties.output_artifacts,
        "logs": duties.log_location,
    }
    if report or duties.reports:
        orders["result"] = {
            "namespace": pod["metadata"]["namespace"],
            "name": duties.node_id,
            "workflow": duties.workflow,
            "workflowUID": duties.workflow_uid,
            "labels": dict(duties.labels),
            "annotations": dict(duties.annotations),
        } | ({"signed": True} if duties.only_if else {})
    return orders


def _wrap(container: JSON, launcher: Sequence[str], variables: list[JSON]) -> None:
    container["command"] = [*launcher, "run", *(container.get("command") or ())]
    extend(container, "env", variables)


def environment(orders: JSON, *, secrets: bool = True) -> list[JSON]:
    """The variables that carry the orders, and the secrets which they name."""
    users = [*orders.get("inputs", ()), *orders.get("outputs", ()), orders.get("logs"), orders.get("action")]
    selectors = sorted(set(_secret_selectors(users))) if secrets else []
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
            if name.endswith(("Secret", "secretKeyRef")) and isinstance(item, dict):
                yield item.get("name", ""), item.get("key", "")
            else:
                yield from _secret_selectors(item)


def _full_path(main: JSON, artifact: JSON) -> PurePosixPath:
    return PurePosixPath(main.get("workingDir") or "/", artifact["path"])


def holder_of(main: JSON, artifact: JSON) -> JSON | None:
    """The mount that the artifact's path lies in."""
    path = _full_path(main, artifact)
    holders = [mount for mount in main.get("volumeMounts") or () if path.is_relative_to(mount["mountPath"])]
    return max(holders, key=lambda mount: len(mount["mountPath"]), default=None)


def _place_inputs(main: JSON, artifacts: Sequence[JSON]) -> tuple[list[JSON], list[JSON], list[JSON]]:
    """The artifacts with their paths in the init container, its mounts, and the new mounts of `main`."""
    placed, main_mounts = [], []
    init_mounts: dict[str, JSON] = {}
    for index, artifact in enumerate(artifacts):
        path = _full_path(main, artifact)
        if holder := holder_of(main, artifact):
            mirror = f"/mainctrfs{holder['mountPath']}"
            init_mounts[mirror] = {**holder, "mountPath": mirror, "readOnly": False}
            placed.append({**artifact, "path": f"/mainctrfs{path}"})
        else:
            main_mounts.append({**SHARED, "mountPath": str(path), "subPath": f"inputs/{index}"})
            placed.append({**artifact, "path": f"{layout.SHARED}/inputs/{index}"})
    return placed, list(init_mounts.values()), main_mounts


def _mount_pull_secrets(spec: JSON) -> list[JSON]:
    mounts = []
    for index, secret in enumerate(spec.get("imagePullSecrets") or ()):
        name = f"framework-ctl-pull-{index}"
        extend(spec, "volumes", [{"name": name, "secret": {"secretName": secret["name"], "optional": True}}])
        mounts.append({"name": name, "mountPath": f"{layout.PULL_SECRETS}/{index}", "readOnly": True})
    return mounts


def token_mount(spec: JSON) -> JSON:
    """The service account's token for one container, whether or not the pod's others get it."""
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    extend(spec, "volumes", [{"name": "framework-ctl-token", "projected": {"sources": sources}}])
    return {"name": "framework-ctl-token", "mountPath": layout.SERVICE_ACCOUNT, "readOnly": True}


def _courier(spec: JSON, main: JSON, orders: JSON, settings: ExecutorSettings) -> JSON:
    own = {key: orders[key] for key in ("result", "outputs", "logs")}
    user = identity(spec, main, owns_inputs=False)
    courier = _container(COURIER, "courier", own, [token_mount(spec)], user, settings)
    return courier | {"restartPolicy": "Always"}


def identity(spec: JSON, main: JSON, *, owns_inputs: bool) -> JSON:
    """Runs as the user of `main` where the pod says who that is, so that input files are that user's."""
    context = {**(spec.get("securityContext") or {}), **(main.get("securityContext") or {})}
    user = {key: context[key] for key in ("runAsUser", "runAsGroup") if context.get(key) is not None}
    if owns_inputs and not context.get("runAsNonRoot"):
        user.setdefault("runAsUser", 0)
    return user | {"runAsNonRoot": user.get("runAsUser") != 0}


def _container(
    name: str, role: str, orders: JSON, mounts: list[JSON], user: JSON, settings: ExecutorSettings
) -> JSON:
    return {
        "name": name,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": [*layout.launcher(layout.IMAGE_RUNTIME), role],
        "env": environment(orders),
        "resources": settings.resources,
        "volumeMounts": [SHARED, *mounts],
        "securityContext": user | RESTRICTED,
    }


def extend(parent: JSON, key: str, items: list[JSON]) -> None:
    if items:
        parent[key] = [*(parent.get(key) or ()), *items]
