"""How a job's pods find each other: DNS names, and the variables that `torchrun` reads."""

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.framework import FrameworkSpec
from framework_ctl.api.names import MAX_NAME_LENGTH
from framework_ctl.api.resources import JSON

# On a local attempt's ConfigMap. Local jobs share one address, so each needs a port of its own.
LOCAL_PORT = "FC_LOCAL_PORT"
_LOOPBACK = "127.0.0.1"
# Every local pod lists the others in its hosts file, so the list has to end somewhere.
_MAX_LOCAL_NAMES = 256


def service_name(meta: ObjectMeta) -> str:
    """A Service's name must start with a letter."""
    return meta.name if meta.name[0].isalpha() else f"fc-{meta.name}"[:MAX_NAME_LENGTH].rstrip("-")


class Network:
    def __init__(self, meta: ObjectMeta, spec: FrameworkSpec, config_map: JSON | None, local: bool) -> None:
        self._meta = meta
        self._spec = spec
        self._service = service_name(meta)
        self._local = local
        self._port = config_map["metadata"]["annotations"].get(LOCAL_PORT) if config_map and local else None

    def _host(self, role: str) -> str:
        return _LOOPBACK if self._local else f"{role}-0.{self._service}"

    def variables(self, role: str, index: int) -> dict[str, str]:
        hosts = {f"FC_HOST_{each.name.upper()}": self._host(each.name) for each in self._spec.task_roles}
        return {"FC_SUBDOMAIN": self._service} | hosts | self._torch_variables(role, index)

    def _torch_variables(self, role: str, index: int) -> dict[str, str]:
        torch = self._spec.torch
        sizes = {each.name: each.task_number for each in self._spec.torch_roles if each.task_number}
        if torch is None or role not in sizes:
            return {}
        names = list(sizes)
        rank = str(sum(sizes[name] for name in names[: names.index(role)]) + index)
        nodes = str(sum(sizes.values()))
        master = {"MASTER_ADDR": self._host(names[0]), "MASTER_PORT": self._port or str(torch.port)}
        launcher = master | {"NNODES": nodes, "NODE_RANK": rank}
        if torch.procs_per_node:
            launcher["NPROC_PER_NODE"] = str(torch.procs_per_node)
        # The plain names serve a script that is started without torchrun, as one process on each node.
        plain = master | {"WORLD_SIZE": nodes, "RANK": rank}
        return {f"PET_{name}": value for name, value in launcher.items()} | plain

    def name_pod(self, pod: JSON, role: str, index: int) -> None:
        pod["spec"] |= {"hostname": f"{role}-{index}", "subdomain": self._service}
        if not self._local:
            return
        roles, namespace = self._spec.task_roles, self._meta.namespace
        hosts = [
            f"{each.name}-{number}.{self._service}"
            for each in roles
            for number in range(min(each.task_number, _MAX_LOCAL_NAMES))
        ]
        domains = ("", f".{namespace}", f".{namespace}.svc", f".{namespace}.svc.cluster.local")
        pod["spec"]["hostAliases"] = (pod["spec"].get("hostAliases") or []) + [
            {"ip": _LOOPBACK, "hostnames": [host + domain for domain in domains]} for host in hosts
        ]
