"""Adds the executor to the pod of a container set."""

from dataclasses import replace
from graphlib import TopologicalSorter

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.resources import JSON
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.executor_pod import MAIN, Duties, attach_executor, extend

_VOLUME = "framework-ctl-set"


def attach_container_set(
    pod: JSON, retry_strategy: JSON | None, duties: Duties, settings: ExecutorSettings
) -> JSON:
    """Takes `dependencies` out of the containers. Only those that need the executor are wrapped."""
    spec = dict(pod["spec"])
    containers = {each["name"]: dict(each) for each in spec["containers"]}
    needs = {name: each.pop("dependencies", None) or [] for name, each in containers.items()}
    needed = {name for each in needs.values() for name in each}
    if missing := needed - containers.keys():
        raise StepError(f"the container set has no container {min(missing)!r} to depend on")
    # The kubelet starts containers in this order.
    order = list(TopologicalSorter(needs).static_order())
    spec["containers"] = [containers[name] for name in order]

    lead = MAIN if MAIN in containers else order[-1]
    logs = duties.log_location
    duties = replace(
        duties,
        output_artifacts=[*duties.output_artifacts, *(_log(name, logs) for name in order if logs)],
        log_location=None,
    )
    # Any member may write an output on a shared volume, so these are read once all have ended.
    outlasted = [name for name in order if name != lead] if duties.parameters or duties.uploads else []
    shared = {"folder": layout.SET_FOLDER, "log": bool(logs), **_retries(retry_strategy or {})}
    members = {
        name: {
            "member": shared | {"name": name, "needs": needs[name], "outlasts": outlasted * (name == lead)}
        }
        for name in order
        if needs[name] or name in needed or outlasted or logs or shared["retries"]
    }
    for name in members:
        extend(containers[name], "volumeMounts", [{"name": _VOLUME, "mountPath": layout.SET_FOLDER}])
    if members:
        extend(spec, "volumes", [{"name": _VOLUME, "emptyDir": {}}])
    return attach_executor(pod | {"spec": spec}, duties, settings, members, lead)


def _retries(strategy: JSON) -> JSON:
    retries, delay = str(strategy.get("retries") or 0), parse_duration(strategy.get("duration") or "0")
    if not retries.isdecimal() or delay < 0:
        raise StepError(
            "containerSet.retryStrategy needs a whole number of retries and a duration, from 0 up"
        )
    return {"retries": int(retries), "delay": delay}


def _log(name: str, main_log: JSON) -> JSON:
    """A member's log as an artifact, beside where that of `main` goes."""
    [(kind, fields)] = main_log.items()
    key = {"azure": "blob", "http": "url"}.get(kind, "key")
    return {
        "name": f"{name}-logs",
        "path": f"{layout.SET_FOLDER}/{name}.log",
        "archive": {"none": {}},
        "optional": True,
        kind: fields | {key: fields[key].removesuffix("main.log") + f"{name}.log"},
    }
