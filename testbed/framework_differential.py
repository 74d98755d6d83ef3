"""Runs generated Frameworks on the Go controller and on ours, on a real API server, and compares the results.

    PEER_FRAMEWORKCONTROLLER=... python -m testbed.framework_differential --cases 500

Each step of a case waits until the controller has dealt with the last, so no result depends on timing.
"""

import argparse
import asyncio
import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, POD
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.controller.informer import Informer
from testbed.control_plane import ControlPlane
from testbed.framework_cases import SETTINGS, Case, Step, case
from testbed.framework_peers import ours, theirs
from testbed.frameworks import tasks
from testbed.kubelet import Kubelet, Outcome

_AT_ONCE = 25
_STEP_SECONDS = 120
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STOP = Step("stop", 0)
Seen = Callable[[JSON], bool]


class Stage:
    """Plays cases in one namespace."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.cluster, self.namespace = cluster, namespace
        self.jobs: dict[str, JSON] = {}
        self.changed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.pods: dict[str, list[JSON]] = defaultdict(list)
        self.room = asyncio.Semaphore(_AT_ONCE)

    def shown(self, obj: JSON, deleted: bool) -> None:
        self.jobs[obj["metadata"]["name"]] = obj
        self.changed[obj["metadata"]["name"]].set()

    def listed(self, present: object, version: int) -> None:
        pass

    def script(self, pod: JSON, earlier: int) -> Outcome:
        self.pods[pod["metadata"]["labels"]["FC_FRAMEWORK_NAME"]].append(pod)
        return Outcome(seconds=math.inf)

    async def until(self, name: str, holds: Seen) -> JSON:
        async with asyncio.timeout(_STEP_SECONDS):
            while not (self.jobs.get(name, {}).get("status") and holds(self.jobs[name])):
                self.changed[name].clear()
                await self.changed[name].wait()
        return self.jobs[name]

    async def play(self, played: Case) -> JSON:
        name, spec = played.framework["metadata"]["name"], played.framework["spec"]
        async with self.room:
            metadata = {"name": name, "namespace": self.namespace}
            await self.cluster.create(FRAMEWORK, played.framework | {"metadata": metadata})
            try:
                if spec["executionType"] == "Create":
                    await self.until(name, bool)
                    await self._edit(name, executionType="Start")
                seen: Seen = bool
                for step in [*played.steps, _STOP, _STOP]:
                    job = await self.until(name, partial(_is_at_rest, seen))
                    if job["status"]["state"] == "Completed":
                        break
                    seen = await self._take(step, job)
            except TimeoutError:
                return {f"stuck in {self.namespace}": self.jobs.get(name)}
        return _result(job["status"]) | {"pods": _pods(self.pods[name], self.namespace)}

    async def _edit(self, name: str, **spec: Any) -> JSON:
        return await self.cluster.patch(FRAMEWORK, self.namespace, name, {"spec": spec})

    async def _take(self, step: Step, job: JSON) -> Seen:
        """Returns a test for whether the controller has noticed."""
        name, attempt, roles = (
            job["metadata"]["name"],
            job["status"]["attemptStatus"],
            job["spec"]["taskRoles"],
        )
        running = sorted(_running(job).items())
        if step.action in ("rescale", "remove-role") and roles:
            at = step.choice % len(roles)
            changed = [roles[at] | {"taskNumber": step.number}] if step.action == "rescale" else []
            edited = await self._edit(name, taskRoles=roles[:at] + changed + roles[at + 1 :])
            return lambda now: _version(now) >= _version(edited)
        if step.action == "delete-config-map":
            uid = attempt["configMapUID"]
            await self.cluster.delete(
                CONFIG_MAP, self.namespace, attempt["configMapName"], uid=uid, propagation="Foreground"
            )
            return lambda now: now["status"]["attemptStatus"]["configMapUID"] != uid
        if step.action == "stop" or not running:
            await self._edit(name, executionType="Stop")
            return lambda now: False
        pod, uid = running[step.choice % len(running)]
        if step.action == "delete-pod":
            await self.cluster.delete(POD, self.namespace, pod, uid=uid)
        else:
            spec = next(each["spec"] for each in self.pods[name] if each["metadata"]["uid"] == uid)
            await self.cluster.patch(POD, self.namespace, pod, {"status": _ended(spec, step)}, "status")
        return lambda now: uid not in _running(now).values()


def _version(job: JSON) -> int:
    return int(job["metadata"]["resourceVersion"])


def _running(job: JSON) -> dict[str, str]:
    attempts = [task["attemptStatus"] for task in tasks(job["status"]) if task["state"] == "AttemptRunning"]
    return {each["podName"]: each["podUID"] for each in attempts}


def _is_at_rest(seen: Seen, job: JSON) -> bool:
    status = job["status"]
    if status["state"] == "Completed":
        return True
    wanted = {role["name"]: role["taskNumber"] for role in job["spec"]["taskRoles"]}
    have = {role["name"]: len(role["taskStatuses"]) for role in status["attemptStatus"]["taskRoleStatuses"]}
    return (
        status["state"] in ("AttemptPreparing", "AttemptRunning")
        and wanted == have
        and all(
            t["state"] in ("AttemptRunning", "Completed") and not t["deletionPending"] for t in tasks(status)
        )
        and seen(job)
    )


def _ended(spec: JSON, step: Step) -> JSON:
    def container(name: str) -> JSON:
        code = step.number if name == "main" else 0
        reason = (step.reason or "Error") if code else "Completed"
        ending = {"exitCode": code, "reason": reason, "message": 'a <b> "é"\nc' if code else ""}
        return {
            "name": name,
            "state": {"terminated": ending},
            "image": "busybox",
            "imageID": "",
            "ready": False,
        }

    return {
        "phase": "Failed" if step.number or step.pod_reason else "Succeeded",
        "reason": step.pod_reason,
        "message": "The node was low on memory." if step.pod_reason else "",
        "containerStatuses": [container(each["name"]) for each in spec["containers"]],
    }


def _result(status: JSON) -> JSON:
    def common(each: JSON) -> JSON:
        outcome = dict(each["attemptStatus"]["completionStatus"])
        # Clients parse what follows "matched: ". The rest is wording.
        matched = outcome.pop("diagnostics").partition("matched: ")[2]
        trigger = outcome.pop("trigger", None) or {}
        return {
            "state": each["state"],
            "attempt": each["attemptStatus"]["id"],
            "retries": each["retryPolicyStatus"],
            "matched": matched and json.loads(matched),
            "trigger": [trigger.get("taskRoleName"), trigger.get("taskIndex")],
        } | outcome

    result = common(status)
    # Once the ConfigMap is deleted, the Go controller's tasks race the garbage collector for their codes.
    if result["code"] != -100:
        result["tasks"] = {task["attemptStatus"]["podName"]: common(task) for task in tasks(status)}
    return result


def _pods(pods: Sequence[JSON], namespace: str) -> JSON:
    """Every pod that was made, without what is random."""
    made: JSON = defaultdict(list)
    for pod in pods:
        metadata = {
            key: pod["metadata"].get(key)
            for key in ("labels", "annotations", "ownerReferences", "finalizers")
        }
        text = json.dumps({"metadata": metadata, "spec": pod["spec"]}).replace(namespace, "NAMESPACE")
        # Equal UIDs get equal stand-ins, so one in the wrong place still shows.
        uids: dict[str, str] = {}
        for found in _UID.finditer(json.dumps(json.loads(text), sort_keys=True)):
            text = text.replace(found[0], uids.setdefault(found[0], f"UID{len(uids)}"))
        made[pod["metadata"]["name"]].append(json.loads(re.sub(r"kube-api-access-\w+", "TOKEN", text)))
    return dict(made)


async def _play_all(plane: ControlPlane, namespace: str, cases: Sequence[Case]) -> list[JSON]:
    async with connect(str(plane.kubeconfig)) as cluster:
        stage = Stage(cluster, namespace)
        async with (
            Kubelet(cluster, stage.script, namespace=namespace, bind=True),
            asyncio.TaskGroup() as group,
        ):
            watch = group.create_task(Informer(cluster, FRAMEWORK, namespace, "", stage).run())
            results = await asyncio.gather(*map(stage.play, cases))
            watch.cancel()
    return results


def differences(go: Any, mine: Any, path: str = "") -> Iterator[str]:
    if isinstance(go, dict) and isinstance(mine, dict):
        for key in go | mine:
            yield from differences(go.get(key), mine.get(key), f"{path}.{key}")
    elif isinstance(go, list) and isinstance(mine, list) and len(go) == len(mine):
        for index, pair in enumerate(zip(go, mine, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif go != mine:
        yield f"{path}: FrameworkController has {go!r:.2000}, and we have {mine!r:.2000}"


def compare(plane: ControlPlane, seeds: Sequence[int]) -> tuple[dict[int, list[str]], list[JSON]]:
    """The differences by seed, and our results."""
    cases = [case(seed) for seed in seeds]
    with theirs(plane, SETTINGS):
        expected = asyncio.run(_play_all(plane, plane.create_namespace(), cases))
    namespace = plane.create_namespace()
    with ours(plane, SETTINGS, "--namespace", namespace):
        actual = asyncio.run(_play_all(plane, namespace, cases))
    found = {seed: list(differences(*pair)) for seed, *pair in zip(seeds, expected, actual, strict=True)}
    return {seed: lines for seed, lines in found.items() if lines}, actual


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares our controller with FrameworkController.")
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    with ControlPlane() as plane:
        found, results = compare(plane, range(args.first_seed, args.first_seed + args.cases))
    for seed, lines in found.items():
        print(f"seed {seed}:", *lines[:5], sep="\n  ")
    print("final codes:", dict(Counter(each.get("code") for each in results).most_common()))
    print("pods compared:", sum(len(made) for each in results for made in each.get("pods", {}).values()))
    print(f"{args.cases - len(found)} of {args.cases} cases agree")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
