"""Runs the same Workflows, with the same pod outcomes, on Argo's controller and on ours, and compares them.

`python -m testbed.argo.differential` runs them all, in a network namespace with no route out.
"""

import argparse
import asyncio
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.cli.jobs.bundle import resource_of
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.workflows import names
from testbed import peers
from testbed.argo.cases import Case, Cases, repositories
from testbed.argo.excuses import allowances, excuse
from testbed.argo.pods import Pods
from testbed.argo.programs import ArgoFailed, argo, crds_only_argo_needs, our_controller
from testbed.control_plane import ControlPlane
from testbed.corpus.files import CORPUS
from testbed.corpus.offline import go_offline
from testbed.programs import KUBERNETES, install

# Each side's namespace. Ours has an instance ID, so that neither controller sees the other's Workflows.
THEIRS, OURS = "side-argo", "side-ours"
_AT_ONCE = 12
_PATIENCE = 240


def _outputs(outputs: JSON | None) -> JSON:
    outputs = outputs or {}
    shown = {key: outputs[key] for key in ("result", "exitCode") if key in outputs}
    shown |= {
        f"parameter {each['name']}": each["value"]
        for each in outputs.get("parameters", ())
        if "value" in each
    }
    return shown | {
        f"artifact {each['name']}": each.get("s3", {}).get("key") for each in outputs.get("artifacts", ())
    }


def facts(workflow: JSON) -> dict[str, JSON]:
    """What must agree, by node name. The order of children is that in which pods happened to end."""
    meta = workflow["metadata"]
    text = json.dumps(workflow.get("status") or {})
    status = json.loads(text.replace(meta["uid"], "UID").replace(meta["namespace"], "NAMESPACE"))
    nodes = status.get("nodes") or {}
    found = {"(workflow)": {"phase": status.get("phase"), "outputs": _outputs(status.get("outputs"))}}
    for node in nodes.values():
        found[node["name"]] = {
            **{key: node.get(key) for key in ("id", "displayName", "type", "phase", "boundaryID")},
            "children": sorted(nodes.get(each, {"name": each})["name"] for each in node.get("children", ())),
            "outputs": _outputs(node.get("outputs")),
        }
    return found


def differences(theirs: JSON, ours: JSON) -> Iterator[str]:
    left, right = facts(theirs), facts(ours)
    for name, output in allowances(theirs, ours):
        right[name]["outputs"].pop(output, None)
    for name in sorted(left.keys() | right.keys()):
        if name not in left or name not in right:
            node = left.get(name) or right[name]
            yield f"{name} ({node['type']} {node['phase']}): only in {'Argo' if name in left else 'ours'}"
            continue
        for key, value in left[name].items():
            if value != right[name][key]:
                yield f"{name} {key}: Argo {value}, ours {right[name][key]}"


class _Side:
    def __init__(self, plane: ControlPlane, cluster: Cluster, namespace: str) -> None:
        self.cluster = cluster
        self.namespace = plane.create_namespace(namespace)
        for account in ("pipeline-runner", "argo-server"):
            plane.request(
                "POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": account}}
            )
        self.kubeconfig = plane.write_kubeconfig(namespace=namespace)
        self.latest: dict[str, JSON] = {}

    async def follow(self) -> None:
        """A Workflow with a TTL may be gone by the time that anyone asks."""
        version = "0"
        while True:
            async for kind, obj in self.cluster.watch(WORKFLOW, self.namespace, "", version):
                version = obj["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    self.latest[obj["metadata"]["name"]] = obj

    async def create(self, obj: JSON) -> None:
        resource, metadata = resource_of(obj), dict(obj["metadata"])
        if resource.namespaced:
            metadata["namespace"] = self.namespace
            if self.namespace == OURS:
                metadata["labels"] = metadata.get("labels", {}) | {names.INSTANCE_LABEL: OURS}
        elif self.namespace == OURS:
            return
        await self.cluster.create(resource, obj | {"metadata": metadata})

    async def run(self, case: Case) -> JSON:
        name = case.workflow["metadata"]["name"]
        await self.create(case.workflow)
        ticks = count(1)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while not (status := self.latest.get(name, {}).get("status", {})).get("finishedAt"):
                    await asyncio.sleep(0.2)
                    # On a busy machine Argo's controller can sit on a finished pod. Ours gets no such help.
                    if self.namespace == THEIRS and (tick := next(ticks)) % 100 == 0:
                        nudge = {"metadata": {"annotations": {"testbed/nudge": str(tick)}}}
                        with suppress(ApiError):
                            await self.cluster.patch(WORKFLOW, THEIRS, name, nudge)
                    if case.needs_a_person:
                        await self._resume(name, status)
        return self.latest[name]

    async def _resume(self, name: str, status: JSON) -> None:
        for node in status.get("nodes", {}).values():
            if (node["type"], node["phase"]) == ("Suspend", "Running"):
                selector = f"--node-field-selector=id={node['id']}"
                asked = [each["name"] for each in node.get("outputs", {}).get("parameters", ())]
                # The last write may not have been seen yet.
                with suppress(ArgoFailed):
                    values = [f"--output-parameter={each}=YES" for each in asked]
                    values += [f"--instanceid={OURS}"] * (self.namespace == OURS)
                    await argo(self.kubeconfig, "node", "set", name, selector, "--phase=Succeeded", *values)


async def compare(plane: ControlPlane, cases: Cases, keep: Path | None) -> Counter[str]:
    """Prints a row for each case."""
    tally: Counter[str] = Counter()
    room = asyncio.Semaphore(_AT_ONCE)

    async def one(case: Case) -> None:
        async with room:
            theirs, ours = await asyncio.gather(*(side.run(case) for side in sides))
        found = list(differences(theirs, ours))
        if not (theirs.get("status", {}).get("finishedAt") and ours.get("status", {}).get("finishedAt")):
            found.insert(0, f"unfinished after {_PATIENCE} seconds")
        verdict = "agree" if not found else "on purpose" if excuse(theirs, ours) else "DIFFER"
        tally[verdict] += 1
        tally["nodes"] += 0 if found else len(ours["status"].get("nodes", ()))
        note = excuse(theirs, ours) if verdict == "on purpose" else ours.get("status", {}).get("phase")
        print(
            f"{verdict:10} {case.name}: {note}",
            *(found[:8] * (verdict == "DIFFER")),
            sep="\n    ",
            flush=True,
        )
        if found and keep:
            keep.mkdir(parents=True, exist_ok=True)
            (keep / f"{ours['metadata']['name']}.json").write_text(json.dumps({"argo": theirs, "ours": ours}))

    async with connect(str(plane.kubeconfig)) as cluster, asyncio.TaskGroup() as tasks:
        sides = [_Side(plane, cluster, namespace) for namespace in (THEIRS, OURS)]
        followers = [tasks.create_task(side.follow()) for side in sides]
        for side in sides:
            for obj in (repositories(), *cases.supporting):
                await side.create(obj)
        with peers.argo_controller(plane), our_controller(plane, instanceID=OURS):
            async with Pods(cluster, cases.outcome, cases.says).kubelet:
                await asyncio.gather(*map(one, cases.chosen))
        for follower in followers:
            follower.cancel()
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PATTERN", help="such as 'argo/dag-*' or 'generated/7'")
    parser.add_argument("--corpus", type=Path, default=CORPUS, help="without it, only generated ones run")
    parser.add_argument("--generated", type=int, default=100, metavar="COUNT")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save both Workflows of each difference")
    args = parser.parse_args()
    for variable in ("PEER_ARGO_CONTROLLER", "PEER_ARGO_CLI"):
        peers.peer_path(variable)
    install(*KUBERNETES)
    go_offline()
    cases = Cases(args.corpus, args.generated, args.only)
    for name, why in cases.left_out.items():
        print(f"{'left out':10} {name}: {why}")
    with ControlPlane(crds_only_argo_needs()) as plane:
        tally = asyncio.run(compare(plane, cases, args.keep))
    print(
        f"{tally['agree']} agree ({tally['nodes']} nodes), {tally['on purpose']} differ on purpose, "
        f"{tally['DIFFER']} differ, {len(cases.left_out)} left out"
    )
    return 1 if tally["DIFFER"] or not tally["agree"] else 0


if __name__ == "__main__":
    sys.exit(main())
