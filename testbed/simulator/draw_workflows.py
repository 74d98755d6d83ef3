"""Small Workflows that end."""

from random import Random

from framework_ctl.api.resources import JSON, WORKFLOW
from testbed.simulator.draw_pods import draw_outcomes, sometimes
from testbed.workflows import dag, from_file, pod, step, steps

_CLAIM = {
    "metadata": {"name": "work"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}
_POD_GC = ("OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess")


def draw_workflow(random: Random, name: str, determinate: bool, lock: JSON | None = None) -> JSON:
    """The outcome of one that is `determinate` does not depend on timing."""
    drawer = _Drawer(random, name, determinate)
    # Those that compete for a lock come in numbers, so they are smaller.
    entry = (
        drawer.body(int(lock is not None)) if drawer.chance(0.85 if lock is None else 0.5) else drawer.leaf()
    )
    spec: JSON = {"entrypoint": entry["name"]} | sometimes(random, 0.2, priority=1)
    if lock:
        leaves = [each for each in drawer.templates if "container" in each and "daemon" not in each]
        for holder in random.choice([[spec], [entry], leaves, leaves]):
            holder["synchronization"] = lock
    spec |= sometimes(
        random, 0.05, volumeClaimTemplates=[_CLAIM], volumeClaimGC={"strategy": "OnWorkflowCompletion"}
    )
    spec |= sometimes(random, 0.25, parallelism=random.choice([1, 1, 2]))
    collector = {"strategy": random.choice(_POD_GC)} | sometimes(random, 0.2, deleteDelayDuration="5s")
    spec |= sometimes(random, 0.4, podGC=collector)
    if random.random() < 0.12:
        spec["onExit"] = drawer.leaf()["name"]
    spec |= drawer.racy(0.12, activeDeadlineSeconds=random.choice([1, 10]))
    spec |= drawer.racy(0.15, ttlStrategy={"secondsAfterCompletion": random.choice([0, 10])})
    return {
        "apiVersion": WORKFLOW.api_version,
        "kind": WORKFLOW.kind,
        "metadata": {"name": name},
        "spec": spec | {"templates": drawer.templates},
    }


class _Drawer:
    """Every template has one caller."""

    def __init__(self, random: Random, name: str, determinate: bool) -> None:
        self.random = random
        self.name = name
        self.determinate = determinate
        self.templates: list[JSON] = []

    def chance(self, chance: float) -> bool:
        return self.random.random() < chance

    def racy(self, chance: float, **fields: object) -> JSON:
        return {} if self.determinate else sometimes(self.random, chance, **fields)

    def add(self, template: JSON) -> JSON:
        self.templates.append(template | {"name": f"t{len(self.templates)}"})
        return self.templates[-1]

    def retried(self, chance: float) -> JSON:
        policy = self.random.choice(["Always", "OnFailure", "OnError"])
        backoff = {"duration": "3", "factor": 2} | self.racy(0.4, maxDuration="10")
        strategy = {"limit": self.random.choice([1, 2]), "retryPolicy": policy}
        return sometimes(
            self.random, chance, retryStrategy=strategy | sometimes(self.random, 0.3, backoff=backoff)
        )

    def memoized(self, chance: float) -> JSON:
        key = f"{self.name}-{len(self.templates)}" if self.determinate else "shared"
        return sometimes(self.random, chance, memoize={"key": key, "cache": {"configMap": {"name": "cache"}}})

    def leaf(self, *, output: bool = False, looped: bool = False) -> JSON:
        retried = self.retried(0.3)
        outcomes = draw_outcomes(self.random, 1, self.chance(0.05))
        if not retried and self.chance(0.6):
            del outcomes[:-1]
        fields = retried | self.racy(0.06, timeout="5s") | self.racy(0.03, pendingTimeout="4s")
        if output:
            fields |= {"outputs": from_file()} | ({} if looped else self.memoized(0.2))
        return self.add(pod("", outcomes, **fields))

    def daemon(self) -> JSON:
        lives = 1e9 if self.determinate or self.chance(0.8) else 3
        outcome = {"seconds": lives, "stop_seconds": self.random.choice([0, 100])}
        return self.add(pod("", outcome, daemon=True, **self.retried(0.2)))

    def member(self, name: str, depth: int, source: str | None) -> tuple[JSON, bool]:
        """A step or task, and whether it has an output for those after it."""
        text = source and f"{{{{{source}.outputs.parameters.out}}}}"
        weights = {
            "pod": 12,
            "loop": 2,
            "nested": 0 if depth else 2,
            "daemon": 1,
            "skipped": 2 if source else 1,
            "suspend": 1.5,
        }
        kind = self.random.choices([*weights], [*weights.values()])[0]
        if kind == "suspend":
            return step(name, self.add({"suspend": sometimes(self.random, 0.5, duration="5")})["name"]), False
        if kind == "nested":
            return step(name, self.body(depth + 1)["name"]), False
        if kind == "daemon":
            return step(name, self.daemon()["name"]), False
        output = self.chance(0.6)
        call = step(name, self.leaf(output=output, looped=kind == "loop")["name"], text)
        if kind == "loop":
            call["withItems"] = ["x", "y"]
        elif kind == "skipped" and text:
            # An error, since an output is no list.
            call["withParam"] = text
        elif kind == "skipped":
            call["when"] = "1 == 2"
        if self.chance(0.06):
            call["hooks"] = {"exit": {"template": self.leaf()["name"]}}
        elif self.chance(0.04):
            call |= self.racy(1, hooks={"now": {"template": self.leaf()["name"], "expression": "true"}})
        lenient = sometimes(self.random, 0.12, continueOn={"failed": True, "error": self.chance(0.5)})
        return call | lenient, output and kind == "pod" and not lenient

    def body(self, depth: int) -> JSON:
        names = "abc"[: self.random.choice([1, 2] if depth else [1, 2, 2, 2, 3, 3])]
        fields = sometimes(self.random, 0.15, parallelism=1) | self.retried(0.05)
        # A timeout here makes the Workflow invalid.
        fields |= self.racy(0.08, failFast=True) | self.racy(0.03, timeout="8s")
        return self.add(
            self.dag(names, depth, fields) if self.chance(0.5) else self.steps(names, depth, fields)
        )

    def steps(self, names: str, depth: int, fields: JSON) -> JSON:
        groups: list[list[JSON]] = []
        source = ready = None
        for name in names:
            if not groups or self.chance(0.6):
                groups.append([])
                source = ready
            call, output = self.member(name, depth, source)
            groups[-1].append(call)
            ready = f"steps.{name}" if output else ready
        return steps(*groups, **fields)

    def dag(self, names: str, depth: int, fields: JSON) -> JSON:
        tasks, outputs = [], []
        for index, name in enumerate(names):
            needs = [each for each in names[:index] if self.chance(0.6)]
            source = next((f"tasks.{each}" for each in needs if each in outputs), None)
            call, output = self.member(name, depth, source)
            tasks.append(call | {"dependencies": needs})
            outputs += [name] * output
        hasty = False if self.determinate else self.random.choice([None, True, False])
        return dag(*tasks, options={} if hasty is None else {"failFast": hasty}, **fields)
