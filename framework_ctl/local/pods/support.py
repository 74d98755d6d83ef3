"""The parts of a pod that no local runtime can honour."""

from collections.abc import Iterator
from pathlib import Path

from framework_ctl.api.resources import JSON
from framework_ctl.local.errors import Unsupported
from framework_ctl.local.runtimes.protocol import Runtime

_POD_FIELDS = (
    "ephemeralContainers",
    "hostIPC",
    "hostPID",
    "readinessGates",
    "resourceClaims",
    "shareProcessNamespace",
    "dnsConfig",
    "securityContext.sysctls",
)
_CONTAINER_FIELDS = (
    "volumeDevices",
    "restartPolicyRules",
    "stdin",
    "tty",
    "securityContext.privileged",
    "securityContext.capabilities.add",
    "lifecycle.stopSignal",
    "startupProbe.grpc",
    "readinessProbe.grpc",
    "livenessProbe.grpc",
)
_VOLUMES = ("name", "emptyDir", "configMap", "secret", "downwardAPI", "projected", "persistentVolumeClaim")
_PROJECTIONS = ("configMap", "secret", "downwardAPI")


def containers_of(spec: JSON) -> Iterator[tuple[str, JSON]]:
    """Each container with its field path, init containers first."""
    for group in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(group) or ()):
            yield f"spec.{group}[{index}]", container


def check_pod(spec: JSON, runtime: Runtime, artifacts: Path) -> None:
    if fields := [*_unsupported(spec, artifacts)]:
        raise Unsupported(f"{', '.join(fields)}: not available in a local run")
    for field, container in containers_of(spec):
        runtime.check(container, field)


def _is_set(obj: JSON, path: str) -> bool:
    for key in path.split("."):
        obj = obj.get(key) or {}
    return bool(obj)


def _unsupported(spec: JSON, artifacts: Path) -> Iterator[str]:
    yield from (f"spec.{path}" for path in _POD_FIELDS if _is_set(spec, path))
    for index, volume in enumerate(spec.get("volumes") or ()):
        at = f"spec.volumes[{index}]"
        if (host := volume.get("hostPath")) and Path(host["path"]).resolve().is_relative_to(artifacts):
            continue
        yield from (f"{at}.{key}" for key in volume if key not in _VOLUMES and volume[key] is not None)
        for number, source in enumerate((volume.get("projected") or {}).get("sources") or ()):
            yield from (
                f"{at}.projected.sources[{number}].{key}" for key in source if key not in _PROJECTIONS
            )
    for field, container in containers_of(spec):
        yield from (f"{field}.{path}" for path in _CONTAINER_FIELDS if _is_set(container, path))
        for name, amount in ((container.get("resources") or {}).get("limits") or {}).items():
            if "/" in name and str(amount) != "0":  # A device, such as a GPU.
                yield f"{field}.resources.limits[{name}]"
