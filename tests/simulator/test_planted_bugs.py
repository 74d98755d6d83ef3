"""Each bug is patched into the controller, and some generated seed must show it."""

from dataclasses import replace
from itertools import count, islice

import pytest

from framework_ctl.api.resources import POD
from framework_ctl.api.workflow import Verdict
from framework_ctl.controller import effects, reconciler
from framework_ctl.controller.cache import ChildSink, JobCache
from framework_ctl.controller.leader import Leadership
from framework_ctl.controller.queue import WorkQueue
from framework_ctl.cron.kind import CronWorkflows
from framework_ctl.frameworks.task import Task
from framework_ctl.nodes.attempt import Attempt
from framework_ctl.workflows import artifact_gc, container_set, execute, pod_step, templates
from framework_ctl.workflows.kind import Workflows
from framework_ctl.workflows.ledger import Ledger
from testbed.simulator.run import simulate
from testbed.simulator.scenario import draw

BUGS = {}


def bug(*guarantees, among=lambda scenario: True):
    """`among` passes over the seeds that can't show the bug, to save time."""

    def register(plant):
        BUGS[plant.__name__] = plant, guarantees, among
        return plant

    return register


def has(*words):
    return lambda scenario: all(word in repr(scenario) for word in words)


@bug("permit")
def an_effect_runs_before_its_write(patch):
    store = reconciler.Reconciler._store

    async def act_first(self, key, record, raw, plan):
        await self._act(key, record, plan.effects, reconciler.Pace.of(0))
        return await store(self, key, record, raw, plan)

    patch(reconciler.Reconciler, "_store", act_first)


@bug("uid")
def a_delete_names_no_uid(patch):
    delete = effects.EffectRunner._delete
    patch(effects.EffectRunner, "_delete", lambda self, effect: delete(self, replace(effect, uid="")))


@bug("outcome", "inputs", among=has("'lag'", "valueFrom"))
def a_step_does_not_wait_for_its_result(patch):
    patch(pod_step, "is_complete", lambda result: True)


@bug("once", "over", among=has("old listing"))
def a_stale_job_is_acted_on(patch):
    patch(reconciler, "_needs_proof", lambda effects, verified: False)


@bug("once", among=has("'crash'", "taskRoles"))
def an_unrecorded_pod_is_replaced_and_not_adopted(patch):
    def only_if_just_made(self):
        return child(self) if self.child_uid or self.seen.asked or self.resource != POD else None

    child = Attempt.child
    patch(Attempt, "child", only_if_just_made)


@bug("ends", "no leak", among=has("'expire'"))
def a_listing_does_not_show_what_has_gone(patch):
    patch(ChildSink, "listed", lambda *_: None)


@bug("no leak", among=has("'expire'", "'delete'"))
def a_deleted_job_stays_in_memory(patch):
    patch(JobCache, "retire", lambda *_: None)


@bug("no leak", among=has("'delete'", "templates"))
def finalizers_outlive_their_workflow(patch):
    patch(Workflows, "abandoned", lambda *_: ())


@bug("ends")
def a_timer_is_lost(patch):
    done = WorkQueue.done
    patch(
        WorkQueue, "done", lambda self, key, wake_in, rest: done(self, key, 0 if wake_in == 0 else None, rest)
    )


@bug("over", "alone", among=has("taskRoles"))
def a_task_does_not_wait_for_its_pod_to_stop(patch):
    patch(Task, "ceased", lambda self, child: True)


@bug("limits", among=has("'parallelism': 1", "templates"))
def parallelism_is_ignored(patch):
    patch(execute, "has_room", lambda run, call: not run.paused)


@bug("limits", among=has("synchronization", "'workerNumber': 2"))
def a_lock_counts_only_once_it_is_stored(patch):
    patch(Ledger, "intend", lambda *_: None)


@bug("leader", among=has("elected", "partition"))
def a_deposed_leader_is_not_fenced(patch):
    patch(Leadership, "fence", lambda self: None)


@bug("same outcome", among=has("invisible=True", "'quota'"))
def a_full_quota_costs_an_attempt(patch):
    patch("framework_ctl.nodes.pods.is_final_refusal", lambda error: error.status == 403)


@bug("edges", among=has("old listing", "taskRoles"))
def a_status_is_written_over_a_newer_one(patch):
    update = reconciler.Reconciler._update

    async def blindly(self, key, record, body):
        current = await self._cluster.get(self._kind.resource, *key)
        version = {"resourceVersion": current["metadata"]["resourceVersion"]}
        return await update(self, key, record, body | {"metadata": body["metadata"] | version})

    patch(reconciler.Reconciler, "_update", blindly)


@bug("rest", among=has("CronWorkflow"))
def a_sync_with_nothing_to_do_writes(patch):
    def and_write(self, job, seen, now):
        plan = sync(self, job, seen, now)
        plan.job, plan.urgent = replace(plan.job), True
        return plan

    sync = CronWorkflows.sync
    patch(CronWorkflows, "sync", and_write)


@bug("inputs", among=has("templateRef", "edit source"))
def a_referenced_template_is_read_afresh(patch):
    def forgetful(self, job, lookups):
        create(self, job, lookups)
        self.stored = {}

    create = templates.Library.__init__
    patch(templates.Library, "__init__", forgetful)


@bug("outcome", among=has("containerSet"))
def a_container_that_failed_is_shown_as_succeeded(patch):
    patch(container_set, "container_verdict", lambda *_, **__: Verdict(phase="Succeeded"))


@bug("inputs", among=has("artifacts.file"))
def a_step_is_given_another_artifact(patch):
    patch("framework_ctl.workflows.inputs.resolve_artifact", lambda *_: {"s3": {"key": "other"}})


@bug("permit", among=has("OnWorkflowDeletion"))
def artifacts_are_collected_too_early(patch):
    def hastily(job):
        for node, artifact, rule in uncollected(job):
            yield node, artifact, rule | {"strategy": "OnWorkflowCompletion"}

    uncollected = artifact_gc._uncollected
    patch(artifact_gc, "_uncollected", hastily)


@bug("no leak", among=has("artifactGC"))
def no_finalizer_waits_for_the_collection(patch):
    patch(artifact_gc, "_asks_for_collection", lambda job: False)


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name, monkeypatch):
    plant, guarantees, among = BUGS[name]
    plant(monkeypatch.setattr)
    for scenario in islice(filter(among, map(draw, count())), 600):
        violation = simulate(scenario).violation
        if violation and violation.guarantee in guarantees:
            break
    else:
        pytest.fail("no seed shows it")
    monkeypatch.undo()
    assert simulate(scenario).violation is None
