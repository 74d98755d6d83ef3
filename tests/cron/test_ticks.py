"""The real loop in virtual time, which begins at a whole hour."""

import asyncio
from datetime import datetime

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import EVENT, WORKFLOW
from framework_ctl.api.times import stamp
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from framework_ctl.cron import sync
from framework_ctl.cron.job import STATE
from testbed.crons import cron
from testbed.workflows import pod, workflow
from testbed.world import NAMESPACE, Job, in_world

EPOCH = 1_800_000_000


async def submit(world, obj, **metadata):
    metadata |= obj["metadata"] | {"namespace": NAMESPACE}
    await world.store.create(CRON_WORKFLOW, obj | {"metadata": metadata})
    return Job(world, CRON_WORKFLOW, metadata["name"])


async def go_to(world, second):
    await asyncio.sleep(EPOCH + second - world.clock())


def offsets(names):
    return [int(name.rpartition("-")[2]) - EPOCH for name in names]


def ran(world):
    """The tick of each pod that started."""
    return offsets(world.started)


def run(world, tick):
    return world.store.peek(WORKFLOW, NAMESPACE, f"cron-{EPOCH + tick}")


def conditions(job):
    return {each["type"]: each["message"] for each in job.status["conditions"]}


def reasons(world):
    return [event["reason"] for event in world.store.objects(EVENT)]


@in_world
async def test_a_run_has_argos_name_labels_and_status(world):
    extra = {"labels": {"team": "a"}, "annotations": {"note": "b"}, "finalizers": ["example.com/keep"]}
    obj = cron("0 * * * *", {"seconds": 30}, timezone="Asia/Kolkata", workflowMetadata=extra)
    obj["spec"]["workflowSpec"]["templates"][0]["container"]["args"] = ["{{workflow.scheduledTime}}"]
    job = await submit(world, obj, labels={"workflows.argoproj.io/creator": "me", "other": "x"})
    await go_to(world, 1810)
    name, time, meta = f"cron-{EPOCH + 1800}", stamp(EPOCH + 1800), run(world, 1800)["metadata"]
    assert meta["labels"]["workflows.argoproj.io/cron-workflow"] == "cron"
    assert (meta["labels"]["workflows.argoproj.io/creator"], meta["labels"]["team"]) == ("me", "a")
    assert "other" not in meta["labels"]
    assert (meta["annotations"]["workflows.argoproj.io/scheduled-time"], meta["annotations"]["note"]) == (
        time,
        "b",
    )
    assert meta["ownerReferences"][0]["uid"] == job.raw["metadata"]["uid"]
    assert world.pod(name)["spec"]["containers"][0]["args"] == [time]
    assert [(each["name"], each["uid"]) for each in job.status["active"]] == [(name, meta["uid"])]
    used = job.raw["metadata"]["annotations"]["cronworkflows.argoproj.io/last-used-schedule"]
    assert used == "CRON_TZ=Asia/Kolkata 0 * * * *"
    await go_to(world, 1840)
    counts = {"active": [], "conditions": [], "succeeded": 1, "failed": 0}
    assert job.status == counts | {"lastScheduledTime": time, "phase": "Active"}
    assert run(world, 1800)["metadata"]["finalizers"] == ["example.com/keep"]


@in_world
async def test_schedules_that_coincide_give_one_run_and_history_is_trimmed(world):
    job = await submit(world, cron(schedules=["*/2 * * * *", "*/3 * * * *"]))
    await go_to(world, 370)
    assert ran(world) == [120, 180, 240, 360]
    assert offsets(world.names(WORKFLOW)) == [180, 240, 360]
    await job.edit(
        workflowSpec=cron(outcome={"exit_code": 1})["spec"]["workflowSpec"], successfulJobsHistoryLimit=1
    )
    await go_to(world, 610)
    assert offsets(world.names(WORKFLOW)) == [360, 600]
    assert (job.status["succeeded"], job.status["failed"]) == (4, 3)


@pytest.mark.parametrize(
    ("spec", "starts", "failed"),
    [
        ({}, [60, 120, 180, 240], 0),
        ({"concurrencyPolicy": "Forbid"}, [60, 180], 0),
        # A tick waits for the run before it, up to the deadline.
        ({"concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 15}, [60, 120, 240], 0),
        ({"concurrencyPolicy": "Replace"}, [60, 120, 180, 240], 3),
    ],
)
@in_world
async def test_concurrency_policies(world, spec, starts, failed):
    job = await submit(world, cron(outcome={"seconds": 70}, **spec))
    await go_to(world, 245)
    assert ran(world) == starts
    assert job.status["failed"] == failed


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("request_number", range(1, 19))
@in_world
async def test_a_crash_at_any_request_neither_repeats_nor_loses_a_tick(world, request_number, when):
    """The runs replace each other, and are deleted as soon as they end."""
    obj = cron(outcome={"seconds": 90}, concurrencyPolicy="Replace", failedJobsHistoryLimit=0)
    job, count, hit = await submit(world, obj), 0, asyncio.Event()

    async def intercept(verb, resource, send):
        nonlocal count
        count += resource in (CRON_WORKFLOW, WORKFLOW)
        if count < request_number:
            return await send()
        if when == "after" and not hit.is_set():
            await send()
        hit.set()
        return await asyncio.Future()

    world.link.intercept = intercept
    await asyncio.wait_for(hit.wait(), 200)
    await world.crash()
    world.link.intercept = lambda verb, resource, send: send()
    await asyncio.sleep(20)
    await world.restart()
    await go_to(world, 250)
    assert ran(world) == [60, 120, 180, 240]
    assert (job.status["failed"], offsets(world.names(WORKFLOW))) == (3, [240])
    assert "shutdown" not in run(world, 240)["spec"]


@in_world
async def test_a_tick_is_stored_first_and_not_repeated_while_its_record_lags(world):
    """The run ends and its TTL passes before the CronWorkflow's status can be written again."""
    obj = cron(concurrencyPolicy="Replace")
    obj["spec"]["workflowSpec"]["ttlStrategy"] = {"secondsAfterCompletion": 0}
    job, stored = await submit(world, obj), []

    async def intercept(verb, resource, send):
        if (verb, resource) == ("create", WORKFLOW):
            stored.append(job.raw["metadata"]["annotations"][STATE])
        if (verb, resource) == ("update", CRON_WORKFLOW) and stored and world.clock() < EPOCH + 100:
            raise ApiError(503, "Unavailable", "try later")
        return await send()

    world.link.intercept = intercept
    await go_to(world, 100)
    assert run(world, 60)["status"]["phase"] == "Succeeded"
    await world.restart()
    await go_to(world, 110)
    assert (stored, ran(world)) == ([f"Due/{EPOCH + 60}"], [60])
    assert (job.status["succeeded"], world.names(WORKFLOW)) == (1, [])


@pytest.mark.parametrize("lag", [0, 5])
@in_world
async def test_a_run_that_ends_just_before_it_is_replaced(world, lag):
    job = await submit(world, cron(outcome={"seconds": 61 if lag else 59.99}, concurrencyPolicy="Replace"))

    async def intercept(verb, resource, send):
        await asyncio.sleep(lag if (verb, resource) == ("patch", WORKFLOW) else 0)
        return await send()

    world.link.intercept = intercept
    await go_to(world, 150)
    assert ran(world) == [60, 120]
    assert run(world, 60)["status"]["phase"] == "Succeeded"
    assert (run(world, 120)["status"]["phase"], job.status["failed"]) == ("Running", 0)


@pytest.mark.parametrize(
    ("schedule", "first", "times"),
    [
        ("30 2 * * *", "2027-03-13", ["03-13T10:30", "03-14T10:00", "03-15T09:30"]),
        ("30 1 * * *", "2027-11-06", ["11-06T08:30", "11-07T08:30", "11-08T09:30"]),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
@in_world
async def test_one_run_a_day_across_a_clock_change(world, schedule, first, times, restarts):
    def offset(text):
        return int(datetime.fromisoformat(f"{text}Z").timestamp()) - EPOCH

    await go_to(world, offset(f"{first}T00:00"))
    await submit(world, cron(schedule, timezone="America/Los_Angeles", startingDeadlineSeconds=7200))
    for _ in range(72 * 2):
        await asyncio.sleep(1800)
        if restarts:
            await world.restart()
    assert ran(world) == [offset(f"2027-{time}") for time in times]


@pytest.mark.parametrize(
    ("deadline", "back_at", "starts"),
    [(None, 630, [600]), (None, 670, []), (20, 630, []), (300, 800, [600]), (10**9, 6100, [6000])],
)
@in_world
async def test_ticks_during_an_outage(world, deadline, back_at, starts):
    await submit(world, cron("*/10 * * * *", startingDeadlineSeconds=deadline))
    await go_to(world, 500)
    await world.crash()
    await go_to(world, back_at)
    await world.restart()
    await asyncio.sleep(60)
    assert ran(world) == starts
    assert reasons(world) == ([] if starts else ["MissedSchedule"])


@pytest.mark.parametrize(("deadline", "starts"), [(None, [60, 240]), (30, [60, 180, 240])])
@in_world
async def test_suspend(world, deadline, starts):
    job = await submit(world, cron(startingDeadlineSeconds=deadline))
    await go_to(world, 70)
    await job.edit(suspend=True)
    await go_to(world, 185)
    await job.edit(suspend=False)
    await go_to(world, 250)
    assert ran(world) == starts


@in_world
async def test_a_new_schedule_has_no_past_ticks(world):
    job = await submit(world, cron("@yearly", startingDeadlineSeconds=3600))
    await go_to(world, 130)
    await job.edit(schedules=["* * * * *"])
    await go_to(world, 190)
    assert ran(world) == [180]


@in_world
async def test_when(world):
    since = (
        "cronworkflow.lastScheduledTime == nil || (now() - cronworkflow.lastScheduledTime).Seconds() > 150"
    )
    await submit(
        world, cron(when=f"{{{{={since}}}}} && {{{{cronworkflow.labels.on}}}} == yes"), labels={"on": "yes"}
    )
    await go_to(world, 430)
    assert ran(world) == [60, 240, 420]


@in_world
async def test_a_when_that_cannot_be_evaluated_is_shown(world):
    job = await submit(world, cron(when="{{cronworkflow.labels.missing}} == 1"))
    await go_to(world, 70)
    assert "cronworkflow.labels.missing" in conditions(job)["SubmissionError"]
    assert (ran(world), job.status["failed"]) == ([], 1)


@in_world
async def test_the_stop_strategy(world):
    job = await submit(world, cron(stopStrategy={"expression": "cronworkflow.succeeded >= 2"}))
    await go_to(world, 310)
    assert (ran(world), job.status["phase"]) == ([60, 120], "Stopped")
    assert job.raw["metadata"]["labels"] == {"cronworkflows.argoproj.io/completed": "true"}
    await world.store.patch(CRON_WORKFLOW, NAMESPACE, "cron", {"status": {"phase": "Active", "succeeded": 1}})
    await go_to(world, 500)
    assert ran(world) == [60, 120, 360]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"schedules": ["* * *"]}, "spec.schedules[0]: invalid schedule '* * *'"),
        ({"timezone": "Mars/Base"}, "spec.timezone: unknown time zone 'Mars/Base'"),
        ({"suspend": "no"}, "spec.suspend: expected true or false"),
        ({"workflowSpec": {"entrypoint": "nope"}}, "spec.workflowSpec.entrypoint"),
        ({"stopStrategy": {"expression": "cronworkflow.name"}}, "spec.stopStrategy.expression"),
    ],
)
@in_world
async def test_an_invalid_spec_is_shown_until_it_is_mended(world, bad, message):
    good = cron(outcome={"seconds": 30})
    job = await submit(world, good)
    await go_to(world, 70)
    await job.edit(**bad)
    await go_to(world, 190)
    assert message in conditions(job)["SpecError"]
    assert job.status["succeeded"] == 1
    await job.edit(**dict.fromkeys(bad) | good["spec"])
    await go_to(world, 250)
    assert (conditions(job), ran(world)) == ({}, [60, 240])


@in_world
async def test_an_unreadable_status_is_mended(world):
    job = await submit(world, cron() | {"status": {"active": 3, "lastScheduledTime": "soon", "failed": 2}})
    await go_to(world, 70)
    assert (job.status["succeeded"], job.status["failed"], reasons(world)) == (1, 2, ["InvalidObject"])


@pytest.mark.parametrize(("until", "starts", "failed"), [(620, [600, 1200], 0), (700, [1200], 1)])
@in_world
async def test_a_refused_workflow_is_tried_until_the_deadline(world, until, starts, failed):
    async def intercept(verb, resource, send):
        if (verb, resource) == ("create", WORKFLOW) and world.clock() < EPOCH + until:
            raise ApiError(403, "Forbidden", "exceeded quota")
        return await send()

    world.link.intercept = intercept
    job = await submit(world, cron("*/10 * * * *"))
    await go_to(world, 610)
    assert "exceeded quota" in conditions(job)["SubmissionError"]
    await go_to(world, 1210)
    assert (ran(world), job.status["failed"], conditions(job)) == (starts, failed, {})


@in_world
async def test_a_workflow_that_has_the_name_is_left_alone(world):
    other = await world.submit(workflow(pod(), name=f"cron-{EPOCH + 60}"))
    job = await submit(world, cron(successfulJobsHistoryLimit=0))
    await go_to(world, 70)
    assert "another Workflow is named" in conditions(job)["SubmissionError"]
    await go_to(world, 130)
    assert (world.names(WORKFLOW), job.status["succeeded"]) == ([other.name], 1)


@in_world
async def test_too_many_active_runs(world, monkeypatch):
    monkeypatch.setattr(sync, "MAX_ACTIVE", 2)
    job = await submit(world, cron(outcome={"seconds": 1000}))
    await go_to(world, 190)
    assert ran(world) == [60, 120]
    assert "limit of 2 active runs" in conditions(job)["SubmissionError"]


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
@in_world
async def test_deletion_strands_no_finalizer(world, propagation):
    job = await submit(world, cron(outcome={"seconds": 1000}))
    await go_to(world, 130)
    await world.delete(WORKFLOW, f"cron-{EPOCH + 60}")
    await go_to(world, 140)
    assert offsets(world.names(WORKFLOW)) == offsets(each["name"] for each in job.status["active"]) == [120]
    await world.crash()
    await world.delete(CRON_WORKFLOW, "cron", propagation=propagation)
    await go_to(world, 190)
    await world.restart()
    await go_to(world, 300)
    left = [each["metadata"].get("finalizers") or [] for each in world.store.objects(WORKFLOW)]
    assert (job.raw, left, ran(world)) == (None, [[]] * (propagation == "Orphan"), [60, 120])


@in_world
async def test_an_overwrite_repeats_no_tick_and_keeps_the_policy(world):
    obj = cron(outcome={"seconds": 70}, concurrencyPolicy="Forbid", startingDeadlineSeconds=5)
    job = await submit(world, obj)
    await go_to(world, 62)
    identity = {key: job.raw["metadata"][key] for key in ("name", "namespace", "uid", "resourceVersion")}
    await world.store.update(CRON_WORKFLOW, obj | {"metadata": identity})
    await go_to(world, 190)
    assert (ran(world), job.status["succeeded"]) == ([60, 180], 1)


@in_world
async def test_a_tick_taken_again_finds_its_run_over(world):
    job = await submit(world, cron(outcome={"seconds": 5}))
    await go_to(world, 61)
    await world.crash()
    meta = run(world, 60)["metadata"]
    await world.store.delete(WORKFLOW, NAMESPACE, meta["name"], uid=meta["uid"])
    forget = {"metadata": {"annotations": {STATE: f"Waiting/{EPOCH}"}}, "status": {"active": []}}
    await world.store.patch(CRON_WORKFLOW, NAMESPACE, "cron", forget)
    await world.restart()
    await go_to(world, 110)
    assert (ran(world), job.status["active"], run(world, 60)) == ([60], [], None)


@in_world
async def test_it_goes_on_from_where_argo_left_off(world):
    await world.crash()
    used = {"cronworkflows.argoproj.io/last-used-schedule": "* * * * *"}
    job = await submit(world, cron(), annotations=used)
    gone = {"name": f"cron-{EPOCH + 60}", "uid": "gone", "resourceVersion": "1"}
    status = {"active": [gone], "lastScheduledTime": stamp(EPOCH + 60), "succeeded": 7}
    await world.store.patch(CRON_WORKFLOW, NAMESPACE, "cron", {"status": status})
    await go_to(world, 130)
    await world.restart()
    await go_to(world, 140)
    assert (ran(world), job.status["succeeded"], job.status["active"]) == ([120], 8, [])


@in_world
async def test_an_instance_runs_only_its_own(world):
    await world.restart(instanceID="blue")
    await submit(world, cron(name="ours"), labels={"workflows.argoproj.io/controller-instanceid": "blue"})
    other = await submit(world, cron())
    await go_to(world, 70)
    assert (world.started, other.status) == ([f"ours-{EPOCH + 60}"], {})


@in_world
async def test_idle_cron_workflows_send_no_request(world):
    for index in range(200):
        await submit(
            world, cron("* * * * *" if index % 2 else "@yearly", name=f"c{index}", suspend=index % 2 == 1)
        )
    await go_to(world, 10)
    assert world.link.requests == [("update", "CronWorkflow")] * 200
    await world.restart(resyncPeriodSec=1200)
    await go_to(world, 4 * 3600)
    assert len(world.link.requests) == 200


@in_world
async def test_a_stored_tick_past_its_deadline_is_cancelled(world):
    async def intercept(verb, resource, send):
        if (verb, resource) == ("create", WORKFLOW) and world.clock() < EPOCH + 700:
            raise ApiError(503, "Unavailable", "try later")
        return await send()

    world.link.intercept = intercept
    await submit(world, cron("*/10 * * * *", startingDeadlineSeconds=30))
    await submit(world, cron("*/10 * * * *", name="patient"))
    await go_to(world, 800)
    assert (world.started, reasons(world)) == ([f"patient-{EPOCH + 600}"], ["MissedSchedule"])
