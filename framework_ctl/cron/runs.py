"""A CronWorkflow's runs: building one, counting those that end, and keeping the history short."""

from collections.abc import Iterator

from framework_ctl.api.resources import JSON, WORKFLOW, owned_by, owner_reference
from framework_ctl.api.times import stamp
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from framework_ctl.cron.job import CRON_LABEL, FINALIZER, MAX_ACTIVE, CronJob, Reference, Setup
from framework_ctl.nodes.effects import Delete, Effect, Lookup, Patch
from framework_ctl.nodes.pods import pick, trim_metadata
from framework_ctl.nodes.sighting import Seen, sighting
from framework_ctl.workflows import names
from states.lifecycle import Action
from states.workflow import COMPLETED, Phase

_CREATOR = "workflows.argoproj.io/creator"
_INHERITED = (_CREATOR, f"{_CREATOR}-email", f"{_CREATOR}-preferred-username")


def mapping(value: object) -> JSON:
    return value if isinstance(value, dict) else {}


def trim_run(run: JSON) -> JSON:
    metadata, status = run["metadata"], mapping(run.get("status"))
    return {
        "metadata": trim_metadata(run)
        | {
            "labels": pick(metadata.get("labels", {}), (CRON_LABEL, names.INSTANCE_LABEL)),
            "ownerReferences": [{"uid": owner["uid"]} for owner in metadata.get("ownerReferences", ())],
        },
        "shutdown": mapping(run.get("spec")).get("shutdown"),
        "phase": status.get("phase"),
        "finishedAt": str(status.get("finishedAt") or ""),
    }


def build_run(job: CronJob, setup: Setup) -> JSON:
    meta, extra = job.meta, setup.spec.workflow_metadata
    labels = pick(meta.labels, _INHERITED) | (extra.labels if extra else {})
    # The watch finds a run by these two.
    labels.pop(names.INSTANCE_LABEL, None)
    labels |= pick(meta.labels, (names.INSTANCE_LABEL,)) | {CRON_LABEL: meta.name}
    return {
        "apiVersion": WORKFLOW.api_version,
        "kind": WORKFLOW.kind,
        "metadata": {
            "name": job.run_name,
            "namespace": meta.namespace,
            "labels": labels,
            "annotations": {names.SCHEDULED_TIME: stamp(job.tick)} | (extra.annotations if extra else {}),
            "finalizers": [FINALIZER, *(extra.finalizers if extra else ())],
            "ownerReferences": [owner_reference(CRON_WORKFLOW, meta.name, meta.uid)],
        },
        "spec": setup.workflow_spec,
    }


def belongs(job: CronJob, run: JSON) -> bool:
    watched = pick(job.meta.labels, (names.INSTANCE_LABEL,)) | {CRON_LABEL: job.meta.name}
    return owned_by(run, job.meta.uid) and run["metadata"]["labels"] == watched


def live_runs(seen: Seen) -> Iterator[JSON]:
    return (each.obj for each in seen.get(WORKFLOW, {}).values() if each.obj and not each.gone)


def reference(run: JSON) -> Reference:
    identity = pick(run["metadata"], ("namespace", "name", "uid"))
    return Reference(api_version=WORKFLOW.api_version, kind=WORKFLOW.kind, **identity)


def _is_over(run: JSON) -> bool:
    return run["phase"] in COMPLETED or "deletionTimestamp" in run["metadata"]


def count_runs(job: CronJob, seen: Seen) -> list[Effect]:
    """Brings `job.status` up to date. A run is counted as it leaves `active`, and so only once."""
    status, active, lookups = job.status, [], list[Effect]()
    for listed in status.active:
        sight = sighting(seen, WORKFLOW, listed.name)
        run = sight.obj if sight.obj and sight.obj["metadata"]["uid"] == listed.uid else None
        if run is None and not sight.asked:
            lookups.append(Lookup(WORKFLOW, listed.name))
            active.append(listed)
        elif run and run["phase"] in COMPLETED:
            status.succeeded += run["phase"] == Phase.SUCCEEDED
            status.failed += run["phase"] != Phase.SUCCEEDED
        elif run and not sight.gone and not _is_over(run) and belongs(job, run):
            active.append(listed)
    # From `argo submit --from` or `argo retry`.
    known = {each.name for each in active}
    unlisted = [
        reference(run)
        for run in live_runs(seen)
        if run["metadata"]["name"] not in known and not _is_over(run) and belongs(job, run)
    ]
    status.active = active + unlisted[: max(0, MAX_ACTIVE - len(active))]
    return lookups


def release(run: JSON) -> Patch | None:
    metadata = run["metadata"]
    if FINALIZER not in metadata.get("finalizers", ()):
        return None
    name, place = metadata["name"], f"/metadata/finalizers/{metadata['finalizers'].index(FINALIZER)}"
    operations = [{"op": "test", "path": place, "value": FINALIZER}, {"op": "remove", "path": place}]
    return Patch(WORKFLOW, name, Action.RELEASE, name, True, uid=metadata["uid"], body=operations)


def tidy(job: CronJob, seen: Seen) -> Iterator[Effect]:
    """`job` is the CronWorkflow as planned."""
    tracked = job.tracked()
    history: dict[bool, list[JSON]] = {True: [], False: []}
    for run in live_runs(seen):
        if run["metadata"]["name"] in tracked:
            continue
        if patch := release(run):
            yield patch
        if run["phase"] in COMPLETED and belongs(job, run) and "deletionTimestamp" not in run["metadata"]:
            history[run["phase"] == Phase.SUCCEEDED].append(run)
    if job.setup is None:
        return
    spec = job.setup.spec
    for runs, limit, default in (
        (history[True], spec.successful_jobs_history_limit, 3),
        (history[False], spec.failed_jobs_history_limit, 1),
    ):
        runs.sort(key=lambda run: (run["finishedAt"], run["metadata"]["name"]), reverse=True)
        for run in runs[default if limit is None or limit < 0 else limit :]:
            if not release(run):
                # By its version too: a retry in between makes the request fail.
                name, uid, version = (run["metadata"][key] for key in ("name", "uid", "resourceVersion"))
                yield Delete(WORKFLOW, name, Action.DELETE, name, True, uid=uid, resource_version=version)
