"""Seeded Workflows whose outcome does not depend on which pod happens to end first."""

from random import Random

from framework_ctl.api.resources import JSON
from testbed.workflows import dag, from_file, pod, step, steps, workflow

_RESULTS = ("", "", ".Succeeded", ".Failed", ".Errored", ".Skipped", ".Omitted")
_LOOPS: list[JSON] = [
    {"withItems": ["a", "b c", 3]},
    {"withItems": ["x(1)", True]},
    {"withItems": [{"os": "debian", "v": 12}, {"os": "alpine", "v": "3.1"}]},
    {"withSequence": {"count": "2"}},
    {"withSequence": {"start": "3", "end": "2", "format": "n%02d"}},
    {"withParam": '["p", "q"]'},
    {"withParam": "[]"},
]


def generated(seed: int) -> JSON:
    return _Generator(Random(seed)).workflow()


class _Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.templates = [
            pod("say", outputs=from_file()),
            pod("plain"),
            pod("flaky", outputs=from_file(), retryStrategy={"limit": "2"}),
            pod("stubborn", retryStrategy={"limit": "1", "retryPolicy": "Always"}),
            pod("picky", retryStrategy={"limit": "2", "expression": "asInt(lastRetry.exitCode) > 1"}),
            pod("global", outputs=from_file(globalName="shared")),
            {"name": "nap", "inputs": pod()["inputs"], "suspend": {"duration": "1"}},
        ]
        self.may_publish = True

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def workflow(self) -> JSON:
        entry = self.body(depth=0)
        spec: JSON = {"entrypoint": entry}
        if self.chance(0.3):
            spec["onExit"] = self.body(depth=2) if self.chance(0.4) else "plain"
        if self.chance(0.15):
            spec["parallelism"] = 2
        if self.chance(0.1):
            spec["hooks"] = {"failed": {"expression": 'workflow.status == "Failed"', "template": "plain"}}
        return workflow(*self.templates) | {"spec": spec | {"templates": self.templates}}

    def body(self, depth: int) -> str:
        is_dag = self.chance(0.55)
        members: list[JSON] = []
        groups = []
        for _ in range(self.random.randint(2, 4) if depth == 0 else self.random.randint(1, 2)):
            earlier = list(members)
            group = [
                self.member(f"s{len(members) + index}", earlier, depth, is_dag)
                for index in range(self.random.randint(1, 2))
            ]
            members += group
            groups.append(group)
        name = f"body{len(self.templates)}"
        fields: JSON = {"inputs": pod()["inputs"]}
        if (sources := [each for each in members if _always_outputs(each)]) and self.chance(0.5):
            tag = f"{{{{{'tasks' if is_dag else 'steps'}.{sources[-1]['name']}.outputs.parameters.out}}}}"
            fields["outputs"] = {
                "parameters": [{"name": "out", "valueFrom": {"parameter": tag, "default": "none"}}]
            }
        if depth and self.chance(0.15):
            fields["retryStrategy"] = {"limit": "1"}
        if self.chance(0.1):
            fields["parallelism"] = 2
        options = {"failFast": False} if self.chance(0.4) else {}
        body = (
            dag(*members, name=name, options=options, **fields)
            if is_dag
            else steps(*groups, name=name, **fields)
        )
        self.templates.append(body)
        return name

    def member(self, name: str, earlier: list[JSON], depth: int, is_dag: bool) -> JSON:
        random, fields = self.random, dict[str, object]()
        template = random.choice(["say", "say", "say", "plain", "flaky", "flaky", "stubborn", "picky", "nap"])
        if depth < 2 and self.chance(0.2):
            template = self.body(depth + 1)
        readable, text = earlier, name
        if is_dag:
            readable = random.sample(earlier, min(len(earlier), random.randint(0, 2)))
            if readable:
                terms = [self.term(each) for each in readable]
                fields["depends"] = random.choice([" && ", " || "]).join(terms)
        root = "tasks" if is_dag else "steps"
        if readable and self.chance(0.6):
            source = random.choice(readable)
            readings = ["status"]
            if _always_outputs(source):
                readings = ["outputs.parameters.out", "outputs.result", "exitCode", "status"]
            elif (
                source["template"] == "say"
                and "withItems" in source
                and not {"when", "depends"} & source.keys()
            ):
                readings = ["outputs.parameters.out", "outputs.parameters"]
            text = f"{{{{{root}.{source['name']}.{random.choice(readings)}}}}}"
        if self.chance(0.2):
            fields |= random.choice(_LOOPS)
            text = "{{item}}"
        elif depth == 0 and self.may_publish and self.chance(0.1):
            template, self.may_publish = "global", False
        if self.chance(0.15):
            fields["when"] = random.choice(["a == a", "a == b", "1 > 2"])
        if not is_dag and self.chance(0.35):
            fields["continueOn"] = random.choice([{"failed": True}, {"failed": True, "error": True}])
        if self.chance(0.1):
            fields["hooks"] = {"exit": {"template": "plain"}}
        return step(name, template, text, **fields)

    def term(self, task: JSON) -> str:
        looped = (".AnySucceeded", ".AllFailed") if "withItems" in task else ()
        return str(task["name"] + self.random.choice([*_RESULTS, *looped]))


def _always_outputs(member: JSON) -> bool:
    unsure = {"when", "depends", "withItems", "withSequence", "withParam"}
    return member["template"] in ("say", "flaky") and not unsure & member.keys()
