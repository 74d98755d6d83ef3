"""Reads the ConfigMap of Argo's controller as our own configuration."""

from typing import Any, NamedTuple

from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import InvalidObject, Path, Problem
from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.fields import wire_fields
from framework_ctl.api.parsing import wrong_type
from framework_ctl.api.resources import JSON

_FOR_THE_SERVER = "only Argo Server uses it"
_NO_EVENTS = "it does not change which Events are recorded"
_NO_METRICS = "it does not configure this controller's metrics"
# Keys without which every Workflow still runs as it would have, or is refused by name.
_PASSED_OVER = {
    **dict.fromkeys(("links", "columns", "navColor", "sso"), _FOR_THE_SERVER),
    **dict.fromkeys(("nodeEvents", "workflowEvents"), _NO_EVENTS),
    **dict.fromkeys(("metricsConfig", "telemetryConfig"), _NO_METRICS),
    "persistence": "no database is used",
    "synchronization": "a Workflow with a database lock is refused",
    "artifactDrivers": "a Workflow with an artifact plugin is refused",
    "podSpecLogStrategy": "pod specs are not logged",
    "podGCGracePeriodSeconds": "podGC deletes only pods that have ended",
    "retentionPolicy": "finished Workflows stay until their ttlStrategy removes them",
    "semaphoreLimitCacheSeconds": "a limit is read when it is needed",
    "initialDelay": "a Workflow starts at once",
    "failedPodRestart": "only a retryStrategy runs a step again",
    "initlessPod": "a pod gets an init container only if it needs the executor",
}
# Keys that restrict users, or whose loss would lose data.
_REFUSED: dict[tuple[str, ...], str] = {
    ("resourceRateLimit",): "pod creation has no rate of its own; kubeClientQps limits all requests",
    ("disableAgentPodCreation",): "an HTTP template would still run, in a pod of its own",
    ("kubeConfig",): "the executor would act as the pod's service account",
    ("persistence", "archive"): "Workflows would be deleted without being archived",
    ("persistence", "nodeStatusOffLoad"): "nodes that are kept in a database can't be read",
}


class Translation(NamedTuple):
    settings: JSON
    # The keys that have no effect here, and why.
    passed_over: list[Problem]


def translate(config_map: JSON) -> Translation:
    """Our own keys may stand beside Argo's. Raises `InvalidObject`; the settings are still to be parsed."""
    settings = _decode(config_map.get("data") or {})
    if refused := [
        Problem(path, f"not supported, and not safe to ignore: {why}; remove it to go on")
        for path, why in _REFUSED.items()
        if _at(settings, path)
    ]:
        raise InvalidObject(refused)
    for path in _REFUSED:
        if len(path) == 1:
            settings.pop(path[0], None)
    passed_over = [Problem((key,), why) for key, why in _PASSED_OVER.items() if settings.pop(key, None)]
    executor = _section(settings, "executor")
    if "argoexec" in str(executor.get("image")):
        passed_over.append(Problem(("executor", "image"), "Argo's executor is not used"))
        del executor["image"]
    for key in sorted(executor.keys() - set(wire_fields(ExecutorSettings))):
        passed_over.append(Problem(("executor", key), "it is for Argo's executor"))
        del executor[key]
    if images := settings.pop("images", None):
        executor["images"] = images
    defaults = _section(settings, "workflowDefaults")
    for key in ("apiVersion", "kind", "status"):
        defaults.pop(key, None)
    if delay := settings.pop("podGCDeleteDelayDuration", None):
        _section(_section(defaults, "spec"), "podGC").setdefault("deleteDelayDuration", delay)
    return Translation({key: value for key, value in settings.items() if value != {}}, passed_over)


def _decode(data: Any) -> JSON:
    """Each value is YAML. The one key `config` may hold them all."""
    if not isinstance(data, dict):
        raise InvalidObject([Problem(("data",), wrong_type("a mapping", data))])
    if "config" not in data:
        return {key: _value(key, text) for key, text in data.items()}
    if len(data) > 1:
        raise InvalidObject([Problem(("config",), "this key holds all of the settings, so it must be alone")])
    return _section({"config": _value("config", data["config"])}, "config")


def _value(key: str, text: Any) -> Any:
    if not isinstance(text, str):
        raise InvalidObject([Problem((key,), wrong_type("a string", text))])
    try:
        values = [document.value for document in read_documents(text.encode())]
    except Unreadable as error:
        raise InvalidObject([Problem((key,), f"line {error.line} of its value: {error.problem}")]) from None
    if len(values) > 1:
        raise InvalidObject([Problem((key,), f"its value holds {len(values)} documents, not one")])
    value = values[0] if values else None
    is_name = key in ("instanceID", "namespace")
    return text.strip() if is_name and isinstance(value, int | float) else value


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _section(holder: JSON, key: str) -> JSON:
    if holder.get(key) is None:
        holder[key] = {}
    section = holder[key]
    if not isinstance(section, dict):
        raise InvalidObject([Problem((key,), wrong_type("a mapping", section))])
    return section
