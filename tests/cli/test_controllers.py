import asyncio

from framework_ctl.api.config import Config
from framework_ctl.api.resources import FRAMEWORK, POD, WORKFLOW
from framework_ctl.cli.jobs.controllers import Controllers
from framework_ctl.cli.jobs.session import Settings
from framework_ctl.local.store import Store
from framework_ctl.local.tasks import alongside
from tests.cli.commands import framework, role, step, workflow
from tests.local.pods import eventually, pod, sh


def placed(job):
    return job | {"metadata": job["metadata"] | {"namespace": "default"}}


async def test_a_kind_is_run_whether_its_first_job_comes_before_or_after_the_start():
    store = Store()
    await store.create(WORKFLOW, placed(workflow("early", step("main", "true"))))
    controllers = Controllers(store, Config())
    async with alongside(controllers.run()):
        await eventually(lambda: len(store.objects(POD)) == 1 and not controllers.busy)
        await store.create(FRAMEWORK, placed(framework("late", role("worker", "true"))))
        # Or else a run could end before the new controller has looked at its job.
        while len(store.objects(POD)) == 1:
            assert controllers.busy or store.peek(FRAMEWORK, "default", "late").get("status")
            await asyncio.sleep(0)


async def test_a_rest_is_stretched_only_while_pods_queue_and_within_bounds():
    store = Store()
    controllers = Controllers(store, Config())
    assert controllers.stretch(0.1) == 0.1
    for index in range(1500):
        await store.create(POD, pod(f"p{index}", sh("true")))
    assert [controllers.stretch(rest) for rest in (0.1, 1, 3)] == [0.5, 2, 3]
    for each in store.objects(POD):
        await store.update(POD, each | {"status": {"startTime": "2026-01-01T00:00:00Z"}}, "status")
    assert controllers.stretch(0.1) == 0.1


def test_the_default_settings_are_what_validation_would_give():
    assert Settings().config == Config() and not Settings().config.model_fields_set
