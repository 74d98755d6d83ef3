import asyncio
import cProfile
import json

import pytest

from framework_ctl.api.resources import POD, TASK_RESULT
from framework_ctl.workflows.names import fnv1a
from testbed.workflows import dag, from_file, nodes, phases, pod, step, steps, text_of, workflow
from testbed.world import in_world

AWKWARD = 'say "hi" \\ \n héllo 世界 {{workflow.name}} $(HOME) $$ {{=1+1}}'


@in_world
async def test_steps_have_argos_names_and_shape(world):
    status = await world.run(workflow(steps(step("a"), [step("b"), step("c", withItems=["x(y)", {"k": 1}])])))
    by_name = {node["name"]: node for node in status["nodes"].values()}
    shape = {
        name: [status["nodes"][each]["name"] for each in node.get("children", [])]
        for name, node in by_name.items()
    }
    assert shape == {
        "wf": ["wf[0]"],
        "wf[0]": ["wf[0].a"],
        "wf[0].a": ["wf[1]"],
        "wf[1]": ["wf[1].b", "wf[1].c(0:xy)", "wf[1].c(1:k:1)"],
        "wf[1].b": [],
        "wf[1].c(0:xy)": [],
        "wf[1].c(1:k:1)": [],
    }
    assert fnv1a("foobar") == 0xBF9CF968
    assert by_name["wf[0].a"]["id"] == f"wf-{fnv1a('wf[0].a')}"
    assert world.started[0] == f"wf-say-{fnv1a('wf[0].a')}"
    assert (status["phase"], status["progress"], by_name["wf"]["progress"]) == ("Succeeded", "4/4", "4/4")
    assert by_name["wf[0].a"]["outputs"] == {"exitCode": "0"}


@in_world
async def test_a_running_workflow_shows_what_clients_read(world):
    job = await world.submit(workflow(pod("slow", {"seconds": 100})))
    await asyncio.sleep(5)
    assert job.status["finishedAt"] is None
    assert {"type": "PodRunning", "status": "True"} in job.status["conditions"]
    assert nodes(job.status)["wf"]["hostNodeName"] == "stand-in"
    assert "initContainers" not in world.pod("wf")["spec"]
    await job.finished()
    assert job.raw["metadata"]["labels"] == {
        "workflows.argoproj.io/phase": "Succeeded",
        "workflows.argoproj.io/completed": "true",
    }


@in_world
async def test_a_chain_costs_one_write_a_step_and_no_wait(world):
    chain = [step(f"s{n}", text=f"{{{{steps.s{n - 1}.outputs.result}}}}" if n else "x") for n in range(20)]
    began = world.clock()
    status = await world.run(workflow(steps(*chain)))
    assert text_of(nodes(status)["s19"]) == "x"
    assert world.link.requests.count(("update", "Workflow")) == 21
    assert world.clock() - began < 0.5
    await asyncio.sleep(1)
    assert world.names(TASK_RESULT) == []
    for each in world.store.objects(POD):
        assert each["metadata"]["labels"]["workflows.argoproj.io/completed"] == "true"
        assert not each["metadata"].get("finalizers")


@in_world
async def test_a_burst_of_completions_becomes_a_few_writes(world):
    status = await world.run(workflow(steps(step("a", "slow", withSequence={"count": 1000}), step("b"))))
    assert status["progress"] == "1001/1001"
    assert world.link.requests.count(("update", "Workflow")) <= 6


@in_world
async def test_run_time_data_arrives_byte_for_byte(world):
    producer = pod("produce", silent=True)
    consumer = pod("consume")
    consumer["container"]["env"] = [{"name": "A", "value": "<{{inputs.parameters.text}}>"}]
    loop = step("b", "consume", "{{item.text}}", withParam="{{steps.a.outputs.result}}")
    job = await world.submit(workflow(steps(step("a", "produce"), loop), producer, consumer))
    await world.until(lambda: world.started)
    await world.report(world.started[0], result=json.dumps([{"text": AWKWARD}]))
    await job.finished()
    main = world.pod(world.started[1])["spec"]["containers"][0]
    assert main["args"] == [AWKWARD.replace("$", "$$")]
    assert main["env"][0]["value"] == f"<{AWKWARD}>".replace("$", "$$")


@in_world
async def test_tags_that_the_author_wrote_expand(world):
    arguments = {"parameters": [{"name": "who", "value": "{{workflow.name}}"}]}
    main = steps(
        [step("a", text="{{workflow.parameters.who}}/{{workflow.namespace}}"), step("b", text="$(HOME)")]
    )
    status = await world.run(workflow(main, arguments=arguments))
    assert text_of(nodes(status)["a"]) == "wf/default"
    assert world.pod(world.started[1])["spec"]["containers"][0]["args"] == ["$(HOME)"]


@pytest.mark.parametrize(("value", "phase"), [("1 < 2", "Succeeded"), ("a == b", "Skipped")])
@in_world
async def test_a_when_that_is_one_tag_is_evaluated(world, value, phase):
    main = steps(step("a", text=value), step("b", when="{{steps.a.outputs.result}}"))
    assert phases(await world.run(workflow(main)))["b"] == phase


@pytest.mark.parametrize("value", ["a-b", "it's", "{}", "x || true"])
@in_world
async def test_a_value_is_one_operand_of_when(world, value):
    condition = "{{steps.a.outputs.result}} == heads"
    same = "{{steps.a.outputs.result}} == {{steps.a.outputs.result}}"
    status = await world.run(
        workflow(steps(step("a", text=value), [step("b", when=condition), step("c", when=same)]))
    )
    assert phases(status) == {"a": "Succeeded", "b": "Skipped", "c": "Succeeded"}


@pytest.mark.parametrize("body", [steps, dag])
@in_world
async def test_a_loops_outputs_are_gathered_in_order(world, body):
    root = "steps" if body is steps else "tasks"
    reads = [f"{{{{{root}.a.outputs.{field}}}}}" for field in ("result", "parameters.out", "parameters")]
    after = {} if body is steps else {"depends": "a"}
    loop = step("a", "write", "{{item}}", withSequence={"start": 11, "end": 9})
    main = body(loop, step("b", text=" ".join(reads), **after))
    status = await world.run(workflow(main, pod("write", outputs=from_file())))
    assert text_of(nodes(status)["b"]) == '[11,10,9] ["11","10","9"] [{"out":"11"},{"out":"10"},{"out":"9"}]'


@pytest.mark.parametrize(
    ("loop", "phase", "cause"),
    [
        ({"withParam": "[]"}, "Succeeded", ""),
        ({"withParam": "{{workflow.name}}"}, "Failed", "could not be parsed as a JSON list: wf"),
        ({"withParam": "{{workflow.name}}", "when": "a == b"}, "Succeeded", ""),
        ({"withSequence": {"count": "{{=10**12}}"}}, "Failed", "the limit is 20000"),
    ],
)
@in_world
async def test_loops_with_nothing_to_run(world, loop, phase, cause):
    status = await world.run(workflow(steps(step("a", **loop))))
    assert (status["phase"], world.started) == (phase, [])
    assert cause in status.get("message", "")


@in_world
async def test_depends(world):
    main = dag(
        step("ok"),
        step("bad", "fail"),
        step("skipped", when="1 == 2"),
        step("some", "maybe", "{{item}}", withItems=[0, 1]),
        step("on-failure", depends="bad.Failed && (ok || bad)"),
        step("on-any", depends="some.AnySucceeded && !some.AllFailed && skipped"),
        step("on-success", depends="bad"),
        step("later", depends="on-success.Omitted"),
    )
    status = await world.run(workflow(main, pod("maybe", '{"exit_code": {{inputs.parameters.text}} }')))
    assert status["phase"] == "Succeeded"
    assert {name for name, phase in phases(status).items() if phase == "Succeeded"} == {
        *("ok", "some(0:0)", "on-failure", "on-any", "later")
    }


@pytest.mark.parametrize(("fail_fast", "last"), [(None, "Succeeded"), (False, "Succeeded"), (True, None)])
@in_world
async def test_a_failure_omits_its_dependents_and_fails_the_dag(world, fail_fast, last):
    tasks = [
        step("a", "fail"),
        step("b", dependencies=["a"]),
        step("c", "slow"),
        step("d", dependencies=["c"]),
    ]
    status = await world.run(workflow(dag(*tasks, options={"failFast": fail_fast})))
    found = phases(status)
    assert (status["phase"], found["b"], found["c"], found.get("d")) == (
        "Failed",
        "Omitted",
        "Succeeded",
        last,
    )


@in_world
async def test_a_target_runs_only_what_it_needs(world):
    main = dag(step("a"), step("b", depends="a"), step("c", "fail", depends="a"), options={"target": "b"})
    assert phases(await world.run(workflow(main))) == {"a": "Succeeded", "b": "Succeeded"}


@in_world
async def test_continue_on_and_what_a_failed_step_tells(world):
    main = steps(
        step("a", "fail", "partial", continueOn={"failed": True}),
        step("b", text="{{steps.a.status}} {{steps.a.exitCode}} {{steps.a.outputs.result}}"),
    )
    status = await world.run(workflow(main))
    assert (status["phase"], text_of(nodes(status)["b"])) == ("Succeeded", "Failed 1 partial")
    assert nodes(status)["a"]["message"] == "main: Error (exit code 1)"


@in_world
async def test_outputs_of_nested_templates_and_global_ones(world):
    inner = dag(
        step("a", "write", "one"),
        step("never", "write", when="1 == 2"),
        name="inner",
        outputs={
            "parameters": [
                {"name": "p", "valueFrom": {"parameter": "{{tasks.a.outputs.parameters.out}}"}},
                {"name": "e", "valueFrom": {"expression": "tasks.never.outputs.parameters.out ?? 'two'"}},
                {
                    "name": "d",
                    "valueFrom": {"parameter": "{{tasks.never.outputs.parameters.out}}", "default": "three"},
                },
            ]
        },
    )
    reads = "{{steps.i.outputs.parameters.%s}}"
    text = " ".join([*(reads % name for name in "ped"), "{{workflow.outputs.parameters.shared}}"])
    templates = (
        steps(step("i", "inner"), step("b", text=text)),
        inner,
        pod("write", outputs=from_file(globalName="shared")),
    )
    status = await world.run(workflow(*templates))
    assert text_of(nodes(status)["b"]) == "one two three one"
    assert status["outputs"] == {"parameters": [{"name": "shared", "value": "one"}]}


@pytest.mark.parametrize(("depth", "phase"), [(30, "Succeeded"), (1000, "Failed")])
@in_world
async def test_recursion(world, depth, phase):
    again = step(
        "again",
        "main",
        "{{=asInt(inputs.parameters.text) + 1}}",
        when=f"{{{{inputs.parameters.text}}}} < {depth}",
    )
    main = steps(again, inputs={"parameters": [{"name": "text", "default": "0"}]}, retryStrategy={"limit": 0})
    status = await world.run(workflow(main))
    assert status["phase"] == phase
    assert any("nested more than 100" in node.get("message", "") for node in status["nodes"].values()) == (
        depth > 100
    )


@pytest.mark.parametrize("level", ["workflow", "template"])
@pytest.mark.parametrize("body", [steps, dag])
@in_world
async def test_parallelism(world, level, body):
    limits = {level: {"parallelism": 3}}
    main = body(step("a", "inner", withSequence={"count": 10}), **limits.get("template", {}))
    inner = steps(step("x", "slow"), step("y", "slow"), name="inner")
    status = await world.run(workflow(main, inner, **limits.get("workflow", {})))
    assert (status["phase"], len(world.started), world.most_at_once) == ("Succeeded", 20, 3)


@pytest.mark.parametrize("body", [steps, dag])
@in_world
async def test_fail_fast_starts_nothing_after_a_failure(world, body):
    main = body(step("a", "fail", withSequence={"count": 10}), parallelism=2, failFast=True)
    status = await world.run(workflow(main))
    assert (status["phase"], len(world.started)) == ("Failed", 2)


@pytest.mark.parametrize("body", [steps, dag])
@in_world
async def test_a_steps_hooks(world, body):
    root = "steps" if body is steps else "tasks"
    hooks = {
        "exit": {
            "template": "slow",
            "arguments": {"parameters": [{"name": "text", "value": f"{{{{{root}.a.status}}}}"}]},
        },
        "running": {"template": "say", "expression": f"{root}.a.status == 'Running'"},
        "failed": {"template": "say", "expression": f"{root}.a.status == 'Failed'"},
    }
    after = {} if body is steps else {"depends": "a"}
    status = await world.run(workflow(body(step("a", "slow", hooks=hooks), step("b", **after))))
    assert set(phases(status)) == {"a", "a.hooks.running", "a.onExit", "b"}
    assert text_of(nodes(status)["a.onExit"]) == "Succeeded"
    assert world.kubelet.starts[-1].started >= world.kubelet.starts[-2].ended


@in_world
async def test_nodes_whose_names_hash_alike_stay_apart(world):
    seen = {}
    for number in range(10**6):
        name = f"t{number * 7919:x}"
        if (other := seen.setdefault(fnv1a(f"wf.{name}"), name)) != name:
            break
    job = await world.submit(workflow(dag(step(other, "slow"), step(name, "slow"))))
    await asyncio.sleep(5)
    await world.restart()
    found = nodes(await job.finished())
    assert found[other]["id"] == f"wf-{fnv1a(f'wf.{other}')}" != found[name]["id"]
    assert len(set(world.started)) == len(world.started) == 2


@in_world
async def test_the_work_of_a_sync_is_linear_in_a_dags_edges(world):
    async def calls_per_write(layers):
        def layer(n):
            return [f"t{n}-{k}" for k in range(5)] if n >= 0 else []

        tasks = [step(name, depends=" && ".join(layer(n - 1))) for n in range(layers) for name in layer(n)]
        before = world.link.requests.count(("update", "Workflow"))
        with cProfile.Profile() as profile:
            await world.run(workflow(dag(*tasks), name=f"w{layers}"))
        writes = world.link.requests.count(("update", "Workflow")) - before
        return sum(entry.callcount for entry in profile.getstats()) / writes

    await calls_per_write(2)  # Imports and parsers.
    assert await calls_per_write(32) < 5 * await calls_per_write(8)


@in_world
async def test_a_dense_dag(world):
    def layer(n):
        return [f"t{n}-{k}" for k in range(10)] if n >= 0 else []

    tasks = [step(name, depends=" && ".join(layer(n - 1))) for n in range(30) for name in layer(n)]
    status = await world.run(workflow(dag(*tasks)))
    assert status["progress"] == "300/300"
    assert sum(len(node.get("children", ())) for node in status["nodes"].values()) == 2910


@in_world
async def test_what_shapes_a_pod(world):
    script = {
        "image": "python",
        "command": ["python"],
        "source": "print('{{workflow.name}}')",
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
    }
    template = {
        "name": "main",
        "script": script,
        "sidecars": [{"name": "side", "image": "nginx", "mirrorVolumeMounts": True}],
        "nodeSelector": {"disk": "ssd"},
        "podSpecPatch": "containers: [{name: main, resources: {limits: {cpu: '2'}}}]",
    }
    volumes = [{"name": "v", "emptyDir": {}}, {"name": "unused", "emptyDir": {}}]
    await world.run(
        workflow(template, volumes=volumes, nodeSelector={"disk": "hdd"}, serviceAccountName="robot")
    )
    built = world.pod("wf")
    spec, (main,), (side,) = built["spec"], built["spec"]["containers"], built["spec"]["initContainers"]
    assert (main["args"], main["resources"]) == (["/argo/staging/script"], {"limits": {"cpu": "2"}})
    assert built["metadata"]["annotations"]["framework-ctl/script"] == "print('wf')"
    assert (side["restartPolicy"], side["volumeMounts"]) == ("Always", [{"name": "v", "mountPath": "/v"}])
    assert {volume["name"] for volume in spec["volumes"]} == {"argo-staging", "v"}
    assert (spec["nodeSelector"], spec["serviceAccountName"]) == ({"disk": "ssd"}, "robot")
