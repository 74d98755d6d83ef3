"""What must hold of artifacts, and of the pods that delete them."""

from collections import defaultdict
from collections.abc import Iterator

from framework_ctl.api.resources import JSON
from framework_ctl.local.store import Change
from states.workflow import COMPLETED
from testbed.simulator.bucket import key_of, keys_to_delete
from testbed.simulator.check_workflows import WITH_CHILD, nodes_of, phase_of
from testbed.simulator.draw_artifacts import ON_COMPLETION, ON_DELETION
from testbed.simulator.node import Node
from testbed.simulator.references import resolved
from testbed.simulator.world import World

FINALIZER = "workflows.argoproj.io/artifact-gc"


class ArtifactChecks:
    def __init__(self, world: World, node: Node) -> None:
        self._world = world
        self._bucket = node.bucket
        # By the Workflow's UID: the keys that a stored state has given up.
        self._released: dict[str, set[str]] = defaultdict(set)
        # The UIDs of the Workflows for which a collector has failed.
        self._failed: set[str] = set()

    def _made(self, job: JSON) -> Iterator[tuple[JSON, str | None]]:
        """Each artifact on record that the Workflow's own pods made, with its strategy."""
        general = job["spec"].get("artifactGC", {}).get("strategy")
        for node in nodes_of(job).values():
            if node["type"] in WITH_CHILD and not node.get("memoizationStatus", {}).get("hit"):
                for artifact in node.get("outputs", {}).get("artifacts", ()):
                    yield artifact, artifact.get("artifactGC", {}).get("strategy", general)

    def _due(self, job: JSON, *, deleted: bool) -> list[str]:
        strategies = (ON_COMPLETION, ON_DELETION) if deleted else (ON_COMPLETION,)
        return [key_of(artifact) for artifact, strategy in self._made(job) if strategy in strategies]

    def _kept(self, job: JSON, *, deleted: bool) -> list[str]:
        """What should have been deleted, and has not."""
        uid = job["metadata"]["uid"]
        failed = uid in self._failed or self._world.injected["refuse pod"]
        if failed and job["spec"].get("artifactGC", {}).get("forceFinalizerRemoval"):
            return []
        return [key for key in self._due(job, deleted=deleted) if self._bucket.owners.get(key) == uid]

    def job_changed(self, change: Change) -> None:
        job, require = resolved(self._world.scenario.sources, change.object), self._world.require
        if "artifactGC" not in job["spec"]:
            return
        meta = job["metadata"]
        if phase_of(job) in COMPLETED:
            self._released[meta["uid"]].update(self._due(job, deleted="deletionTimestamp" in meta))
        for artifact, _ in self._made(job):
            gone = key_of(artifact) in self._bucket.deleted
            require(
                gone or not artifact.get("deleted"), "outcome", f"{key_of(artifact)} is said to be deleted"
            )
        if change.type == "DELETED":
            left = self._kept(job, deleted=True)
            require(not left, "no leak", f"{meta['name']} has gone, and left {left}")

    def collector_changed(self, change: Change) -> None:
        owner = change.object["metadata"]["ownerReferences"][0]["uid"]
        if change.object["status"]["phase"] == "Failed":
            self._failed.add(owner)
        if change.type == "ADDED":
            early = sorted(set(keys_to_delete(change.object)) - self._released[owner])
            self._world.require(not early, "permit", f"no stored state permitted the deletion of {early}")

    def leaks(self, job: JSON) -> Iterator[str]:
        """For a resolved Workflow that is at rest."""
        yield from (f"the artifact {key} is left" for key in self._kept(job, deleted=False))

    def needs_finalizer(self, job: JSON) -> bool:
        return any(strategy == ON_DELETION and not each.get("deleted") for each, strategy in self._made(job))
