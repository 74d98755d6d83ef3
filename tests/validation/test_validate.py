import random
import sys

import pytest
import yaml

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.parsing import MAX_PROBLEMS, parse
from framework_ctl.api.workflow_spec import WorkflowSpec
from framework_ctl.workflows.validation import review, validate
from framework_ctl.workflows.validation.graph import ancestry
from framework_ctl.workflows.validation.unsupported import UNSUPPORTED

HELPERS = """
- {name: noop, container: {image: i}}
- name: echo
  inputs: {parameters: [{name: text}]}
  outputs: {parameters: [{name: out, globalName: last, valueFrom: {path: /out}}]}
  container: {image: i, args: ["{{inputs.parameters.text}}"]}
"""


def spec(main, **fields):
    main = yaml.safe_load(f"{{{main}}}") if isinstance(main, str) else main
    templates = [{"name": "main", **main}, *yaml.safe_load(HELPERS)]
    return parse(WorkflowSpec, {"entrypoint": "main", "templates": templates, **fields})


def echo(name, text="x", more=""):
    arguments = f'{{parameters: [{{name: text, value: "{text}"}}]}}'
    return f"{{name: {name}, template: echo, arguments: {arguments}, {more}}}"


def dag(*tasks):
    return f"dag: {{tasks: [{', '.join(tasks)}]}}"


def steps(*groups):
    return f"steps: [{', '.join(f'[{group}]' for group in groups)}]"


def pod(text="", more=""):
    return f'container: {{image: i, args: ["{text}"]}}, {more}'


@pytest.mark.parametrize(
    "main",
    [
        pod("{{pod.name}} {{workflow.creationTimestamp.Y}} {{workflow.outputs.parameters.last}}"),
        pod("{{$.inputs.parameters['kfp']}} {{ .Values.helm }} {{status}}"),
        pod(
            "{{retries}}",
            "retryStrategy: {limit: '{{workflow.priority}}', expression: lastRetry.exitCode == '1'}",
        ),
        pod("{{=toJson(inputs.parameters)}} {{=workflow.labels.absent ?? 'x'}}"),
        steps(
            echo("a"), echo("b", "{{steps.a.outputs.parameters.out}}", "when: '{{steps.a.exitCode}} == 0'")
        ),
        steps(echo("a", "{{item.k}}", "withItems: [{k: 1}]"), echo("b", "{{steps.a.outputs.parameters}}")),
        pod(more="inputs: {artifacts: [{name: a, path: /a, http: {url: u, auth: {oauth2: {}}}}]}"),
        "resource: {action: delete, flags: ['{{pod.name}}', -l, '{{pod.name}}']}",
        steps("{name: again, template: main, when: 1 == 2}"),
        steps("{name: a, withItems: [1], inline: {container: {image: '{{item}}'}}}"),
        dag(
            echo("c", "{{tasks.a.outputs.result}}", "depends: b"),
            echo("b", "x", "depends: a.Failed"),
            echo("a"),
        ),
        dag(echo("a-b"), echo("c", "{{=tasks['a-b'].outputs.result}}", "dependencies: [a-b]")),
        dag(echo("a")) + ", outputs: {parameters: [{name: o, valueFrom: {expression: tasks.a.status}}]}",
    ],
)
def test_valid(main):
    report = review(spec(main), metadata=ObjectMeta())
    assert report.errors + report.warnings + report.unsupported == []


@pytest.mark.parametrize(
    ("main", "problem"),
    [
        ("", "templates[0]: needs exactly one of container, script"),
        (pod(more="script: {image: i}"), "has container and script, but needs exactly one"),
        ("container: {}", "container: needs an image"),
        (pod(more="parallelism: 2"), "parallelism: can't be used in a container template"),
        (pod(more="timeout: '10'"), "timeout: needs a unit"),
        (pod(more="retryStrategy: {backoff: {duration: 1d}}"), "backoff.duration: invalid duration '1d'"),
        (pod(more="retryStrategy: {limit: many}"), "limit: expected a whole number"),
        (pod(more="retryStrategy: {retryPolicy: always}"), "did you mean 'Always'?"),
        (pod(more="retryStrategy: {expression: 'nosuch(1)'}"), "nosuch"),
        (pod(more="sidecars: [{name: wait}]"), "is reserved"),
        (pod(more="memoize: {key: a/b, cache: {configMap: {name: c}}}"), "memoize.key: invalid cache key"),
        (steps(echo("a", more="withParam: '[a, b]'")), "could not be parsed as a JSON list"),
        (dag(echo("a", more="withParam: 'a b'")), "could not be parsed as a JSON list"),
        (pod(more="memoize: {key: k}"), "needs cache.configMap.name"),
        (pod(more="outputs: {parameters: [{name: o}]}"), "needs exactly one of value and valueFrom"),
        (pod(more="outputs: {parameters: [{name: o, valueFrom: {parameter: x}}]}"), "valueFrom needs path"),
        (
            pod(more="inputs: {parameters: [{name: p}]}"),
            "entrypoint: the template 'main' needs the parameter 'p'",
        ),
        (pod(more="inputs: {parameters: [{name: a.b, value: x}]}"), "must be letters, digits, '_' and '-'"),
        (pod("{{workflow.nmae}}"), "args[0]: unknown variable {{workflow.nmae}}; did you mean 'name'?"),
        (pod("{{workflow.labels.absent}}"), "unknown variable"),
        (pod("{{=inputs.parameters.absent}}"), "unknown variable inputs.parameters.absent"),
        (pod("{{workflow.failures}}"), "unknown variable"),
        (pod("{{steps.a.id}}"), "only a steps template sees its steps"),
        (pod("{{=1 +}}"), "unexpected end"),
        (pod("{{=sprig.nosuch(1)}}"), "nosuch"),
        (steps("{name: a, template: ecko}"), "no template named 'ecko'; did you mean 'echo'?"),
        (steps("{name: a, template: echo}"), "the template 'echo' needs the parameter 'text'"),
        (steps("{name: a}"), "needs exactly one of template, templateRef and inline"),
        (steps(echo("a"), echo("a")), "steps[1][0].name: the name 'a' is used twice"),
        (steps(echo("a_b")), "starting with a letter or digit"),
        (steps(f"{echo('a')}, {echo('b', '{{steps.a.id}}')}"), "'a' is not in an earlier group"),
        (
            steps(echo("a"), echo("b", "{{steps.a.outputs.parameters.oot}}")),
            "did you mean 'outputs.parameters.out'",
        ),
        (steps(echo("a"), echo("b", "{{steps.a.ip}}")), "the step 'a' has no ip"),
        (steps(echo("a", "{{item.z}}", "withItems: [{k: 1}]")), "unknown variable {{item.z}}"),
        (steps(echo("a", more="withItems: [1], withParam: '[]'")), "only one of withItems"),
        (steps(echo("a", more="withSequence: {count: 1, end: 1}")), "both count and end"),
        (steps(echo("a", more="when: 'a =='")), "when: Invalid 'when' expression"),
        (steps(echo("a", more="onExit: gone")), "onExit: there is no template named 'gone'"),
        (dag(), "needs at least one task"),
        (dag(echo("a", more="depends: z")), "depends on 'z', which doesn't exist"),
        (dag(echo("a", more="depends: b"), echo("b", more="depends: a")), "dependency cycle: a -> b -> a"),
        (dag(echo("a"), echo("b", more="depends: a.Suceeded")), "did you mean Succeeded?"),
        (dag(echo("a"), echo("b", more="depends: a.AllFailed")), "needs a loop"),
        (
            dag(echo("a"), echo("b", more="depends: a"), echo("c", more="dependencies: [a]")),
            "both depends and",
        ),
        (dag(echo("a"), echo("b", "x {{tasks.a.outputs.result}}")), "the task 'b' doesn't depend on 'a'"),
        (dag(echo("a", "{{tasks.a.id}}")), "the task 'a' doesn't depend on 'a'"),
        ("dag: {target: z, tasks: [{name: a, template: noop}]}", "target: there is no task named 'z'"),
        (
            pod(more="inputs: {artifacts: [{name: a, path: /a, hdfs: {}}]}"),
            "hdfs: HDFS artifacts are not supported",
        ),
        (pod(more="outputs: {artifacts: [{name: a, path: /a, s3: {roleARN: r}}]}"), "s3.roleARN: S3 roles"),
        (
            pod(more="inputs: {artifacts: [{name: a, path: /a, http: {auth: {oauth2: {scopes: [s]}}}}]}"),
            "auth.oauth2: OAuth2 logins",
        ),
        (
            "resource: {action: get, flags: [pod, '{{pod.name}}', --watch]}",
            "the flag --watch is not supported",
        ),
        ("resource: {action: delete, flags: [pod]}", "flags: the flags don't say which pod"),
        ("resource: {action: get, flags: [pod/a], successCondition: a >= 1}", "'a >= 1' is no condition"),
        ("resource: {action: delete, flags: [pod/a], successCondition: a}", "delete can't have conditions"),
        ("http: {method: GET}", "http: needs a url"),
        ("http: {url: u}, outputs: {parameters: [{name: o, valueFrom: {path: /o}}]}", "needs expression"),
    ],
)
def test_invalid(main, problem):
    found = [str(each) for each in validate(spec(main), metadata=ObjectMeta())]
    assert problem in found[-1], found
    assert len(found) == 1 or "not supported" in problem


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"entrypoint": ""}, "spec: needs an entrypoint"),
        ({"onExit": "echo"}, "spec.onExit: the template 'echo' needs the parameter 'text'"),
        (
            {"arguments": {"parameters": [{"name": "p", "value": 3, "enum": [1, 2]}]}},
            "'3' is not one of '1', '2'",
        ),
        ({"podGC": {"strategy": "Always"}}, "spec.podGC.strategy: 'Always' is not one of"),
        (
            {"podGC": {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}},
            "needs values",
        ),
        ({"podSpecPatch": "{{workflow.parameters.absent}}"}, "spec.podSpecPatch: unknown variable"),
    ],
)
def test_invalid_at_the_top(fields, problem):
    (found,) = validate(spec(pod(), **fields))
    assert problem in str(found)


def test_what_argo_tolerates_is_a_warning():
    report = review(spec(pod("{{item}} {{retries}}")))
    assert (len(report.errors), len(report.warnings)) == (0, 2)


def test_a_template_reference_is_checked_where_it_can_be_seen():
    caller = spec(steps("{name: a, templateRef: {name: library, template: echo}}"))
    unseen = review(caller)
    assert unseen.errors == []
    assert "'library' is not at hand" in unseen.warnings[0].message
    seen = review(caller, lambda name, cluster_scope: {("library", False): spec(pod())}[name, cluster_scope])
    assert [each.message for each in seen.errors] == ["the template 'echo' needs the parameter 'text'"]


def test_the_unsupported_table_names_real_fields():
    assert [entry for entry in UNSUPPORTED if entry[1] not in entry[0].model_fields] == []


def chain(length, text):
    tasks = [{"name": "t0", "template": "noop"}]
    for index in range(1, length):
        arguments = {"parameters": [{"name": "text", "value": text}]}
        tasks.append(
            {"name": f"t{index}", "template": "echo", "depends": f"t{index - 1}", "arguments": arguments}
        )
    return spec({"dag": {"tasks": tasks}})


def test_a_long_chain_needs_no_recursion():
    assert validate(chain(3000, "{{tasks.t0.id}}")) == []


def test_deep_nesting_from_a_cluster_is_a_problem_and_no_exception():
    nested = []
    for _ in range(2 * sys.getrecursionlimit()):
        nested = [nested]
    (found,) = validate(spec({"container": {"image": "i", "args": nested}}))
    assert str(found) == "spec: is nested too deeply"


def test_checks_stop_after_many_errors():
    assert len(validate(chain(300, "{{workflow.absent}}"))) == MAX_PROBLEMS


def test_ancestry_agrees_with_a_plain_search():
    chance = random.Random(1)
    names = [f"t{index}" for index in range(40)]
    needs = {
        name: chance.sample(names[:index], min(index, chance.randrange(3)))
        for index, name in enumerate(names)
    }

    def above(name):
        return {each for other in needs[name] for each in (other, *above(other))}

    pairs = [(name, other) for name in names for other in names]
    assert ancestry(needs, names, pairs) == [other in above(name) for name, other in pairs]
