import asyncio
import json

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP
from testbed.workflows import dag, from_file, nodes, pod, step, steps, text_of, workflow
from testbed.world import NAMESPACE, in_world


def memoize(key="k", **fields):
    return {"key": key, "cache": {"configMap": {"name": "cache"}}} | fields


def cached(world):
    return (world.store.peek(CONFIG_MAP, NAMESPACE, "cache") or {}).get("data", {})


def passed_on(root):
    return {
        "parameters": [
            {"name": "out", "valueFrom": {"parameter": f"{{{{{root}.x.outputs.parameters.out}}}}"}}
        ]
    }


@pytest.mark.parametrize(
    "work",
    [
        pod("work", outputs=from_file(), inputs={"parameters": [{"name": "text", "default": "value"}]}),
        pod(
            "work",
            outputs=from_file(),
            inputs={"parameters": [{"name": "text", "default": "value"}]},
            retryStrategy={"limit": 1},
        ),
        steps(step("x", "write", "value"), name="work", outputs=passed_on("steps")),
        dag(step("x", "write", "value"), name="work", outputs=passed_on("tasks")),
    ],
    ids=["pod", "retry", "steps", "dag"],
)
@in_world
async def test_a_hit_runs_nothing_until_it_is_too_old(world, work):
    main = steps(step("a", "work"), step("b", text="{{steps.a.outputs.parameters.out}}"))
    templates = main, work | {"memoize": memoize(maxAge="1h")}, pod("write", outputs=from_file())
    for name, wait, hit in [("one", 0, False), ("two", 3000, True), ("three", 700, False)]:
        await asyncio.sleep(wait)
        before = len(world.started)
        found = nodes(await world.run(workflow(*templates, name=name)))
        assert (found["a"]["memoizationStatus"]["hit"], text_of(found["b"])) == (hit, "value")
        assert len(world.started) - before == (1 if hit else 2)


@in_world
async def test_a_failure_is_not_saved(world):
    await world.run(workflow(pod("fail", {"exit_code": 1}, memoize=memoize())))
    assert cached(world) == {}


@pytest.mark.parametrize("workflows", [1, 100])
@in_world
async def test_a_hundred_that_finish_together_are_all_saved(world, workflows):
    work = pod("work", {"seconds": 10}, memoize=memoize("{{workflow.name}}-{{inputs.parameters.text}}"))
    main = steps(step("a", "work", "{{item}}", withSequence={"count": 100 // workflows}))
    jobs = [await world.submit(workflow(main, work, name=f"wf{n}")) for n in range(workflows)]
    assert {(await job.finished())["phase"] for job in jobs} == {"Succeeded"}
    assert len(cached(world)) == 100


@in_world
async def test_a_full_cache_evicts_what_was_used_longest_ago(world):
    for number, key in enumerate("abcad"):
        inputs = {"parameters": [{"name": "text", "default": "x" * 250_000}]}
        await world.run(workflow(pod("work", inputs=inputs, memoize=memoize(key)), name=f"wf{number}"))
        await asyncio.sleep(1000)
    assert sorted(cached(world)) == ["a", "c", "d"]
    assert set(json.loads(cached(world)["d"])) == {
        "nodeID",
        "outputs",
        "creationTimestamp",
        "lastHitTimestamp",
    }


@in_world
async def test_an_unrelated_config_map_is_refused_and_untouched(world):
    theirs = await world.store.create(
        CONFIG_MAP, {"metadata": {"name": "cache", "namespace": NAMESPACE}, "data": {"k": "v"}}
    )
    status = await world.run(workflow(pod(memoize=memoize())))
    assert status["phase"] == "Error" and "lacks the label" in status["message"]
    assert world.store.peek(CONFIG_MAP, NAMESPACE, "cache") == theirs


@pytest.mark.parametrize(("seconds", "phase"), [(20, "Succeeded"), (1e9, "Error")])
@in_world
async def test_only_a_lasting_failure_to_save_is_an_error(world, seconds, phase):
    until = world.clock() + seconds

    async def refuse(verb, resource, send):
        if (verb, resource) == ("create", CONFIG_MAP) and world.clock() < until:
            raise ApiError(403, "Forbidden", "cannot create configmaps")
        return await send()

    world.link.intercept = refuse
    status = await world.run(workflow(pod(memoize=memoize())), within=200)
    assert status["phase"] == phase
    assert ("cannot create configmaps" in status.get("message", "")) == (phase == "Error")
