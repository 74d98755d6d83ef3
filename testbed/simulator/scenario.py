"""What happens in one run, and how a seed decides it."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal, NamedTuple

from framework_ctl.api.resources import JSON
from testbed.simulator.bodies import with_bodies
from testbed.simulator.draw_artifacts import REPOSITORY, add_artifacts
from testbed.simulator.draw_crons import draw_cron
from testbed.simulator.draw_frameworks import draw_framework
from testbed.simulator.draw_workflows import draw_workflow
from testbed.simulator.gangs import with_gangs
from testbed.simulator.references import move_to_source

# Each has a rate: the share of requests, or of watch events, that it hits.
REQUEST_FAULTS = ("conflict", "throttle", "error", "timeout", "lost reply", "late", "slow", "quota", "crash")
WATCH_FAULTS = ("lag", "merge", "expire", "drop", "old listing")
# These may change a job's outcome. The ones above may not.
POD_FAULTS = ("refuse pod", "no room", "evict", "no result")

# The last stands for the controller's own limit on parallelism.
_LOCKS = (
    {"mutexes": [{"name": "m"}]},
    {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "s"}}]},
    {},
)

_UNSEEN = ("kill", "terminate", "partition", "nudge clock", "erase")
_TO_ANY_JOB = (
    "spoil",
    "delete",
    "recreate",
    "delete pod",
    "delete pod",
    "lose node",
    "jump clock",
    "stop",
    "suspend",
)
_TO_JOB = {
    "Framework": (*_TO_ANY_JOB, "delete config map", "rescale", "rescale", "swap role"),
    "Workflow": (*_TO_ANY_JOB, "shut down", "erase", "retry", "retry", "restart", "resubmit", "resume"),
    "CronWorkflow": (*_TO_ANY_JOB[:-2], "suspend", "suspend", "delete run", *["overwrite", "set phase"] * 2),
}


class Incident(NamedTuple):
    what: str
    job: str
    # It comes `delay` seconds after this many changes to the store, so it finds jobs in every state.
    after: int
    delay: float = 0


@dataclass
class Scenario:
    seed: int
    jobs: list[JSON]
    config: JSON = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)
    # Which of the controller's writes it dies at, counted from 0.
    crash_point: tuple[int, Literal["before", "after"]] | None = None
    # Two that are "elected" share a Lease. Two that are "unfenced" both act.
    controllers: Literal["one", "elected", "unfenced"] = "one"
    # Seconds until the faults stop.
    storm: float = 60
    # No fault may show: each job must end as it does with none.
    invisible: bool = False
    # The workflow templates that jobs refer to.
    sources: list[JSON] = field(default_factory=list)

    def without_faults(self) -> Scenario:
        return Scenario(self.seed, self.jobs, self.config, storm=0, sources=self.sources)


def draw(seed: int) -> Scenario:
    """Each seed has a few kinds of fault, often: that goes deeper than all kinds, rarely."""
    random = Random(seed)
    theme = random.choices(["framework", "workflow", "both", "rivals", "cron"], [38, 42, 3, 12, 5])[0]
    invisible = theme != "cron" and random.random() < 0.2
    lock = random.choice(_LOCKS) if theme == "rivals" else None
    if theme == "rivals":
        jobs = [
            draw_workflow(random, name, invisible, lock)
            for name in ("one", "two", "three")[: random.choice([2, 2, 3])]
        ]
    elif theme == "cron":
        jobs = [draw_cron(random, "one")]
    else:
        jobs = [draw_framework(random, "one", invisible)] if theme != "workflow" else []
        jobs += [draw_workflow(random, "two", invisible)] if theme != "framework" else []
    config = {
        "parallelism": int(lock == {}),
        "workerNumber": random.choice([1, 2]),
        "maxRequestsInFlight": random.choice([1, 32, 32]),
        "frameworkMinRetryDelaySecForTransientConflictFailed": 2,
        "frameworkMaxRetryDelaySecForTransientConflictFailed": 20,
    }
    # Timeouts are short, so that they strike, or else too long to rescue a job that missed its wake-up.
    short = not invisible and random.random() < 0.3
    config["objectLocalCacheCreationTimeoutSec"] = 3 if short else 100_000
    config["taskResultTimeoutSec"] = 5 if short else 100_000
    scenario = Scenario(seed, jobs, config, storm=random.choice([20, 60, 100]), invisible=invisible)
    scenario.controllers = random.choices(["one", "elected", "unfenced"], [86, 7, 0 if invisible else 7])[0]

    faults = [
        *random.sample(REQUEST_FAULTS, random.randint(0, 3)),
        *random.sample(WATCH_FAULTS, random.randint(0, 3)),
        *random.sample(POD_FAULTS, 0 if invisible else random.choice([0, 0, 1])),
    ]
    scenario.rates = {fault: random.choice([0.05, 0.1, 0.3]) for fault in faults}
    if random.random() < 0.4:
        scenario.rates["slow collector"] = 0.7
    if "no result" in faults:
        config["taskResultTimeoutSec"] = 5
    if "lag" in faults and random.random() < 0.5:
        scenario.rates["lag"] = 0.7
    if lock is not None:
        # The assumption that lock holders are rebuilt from a consistent listing.
        scenario.rates.pop("old listing", None)
    elif "old listing" in faults:
        scenario.rates |= {"old listing": 0.5, "crash": 0.1}
    for _ in range(random.randint(0, 5)):
        job = random.choice(jobs)
        unseen = invisible or random.random() < (0.5 if scenario.controllers == "elected" else 0.15)
        what = random.choice(_UNSEEN if unseen else _TO_JOB[job["kind"]])
        when = random.randint(1, random.choice([5, 12, 30])), random.choice([0, 0, 0, 0.01, 1, 6])
        scenario.incidents.append(Incident(what, job["metadata"]["name"], *when))
    if scenario.controllers == "elected":
        scenario.incidents.append(Incident("partition", jobs[0]["metadata"]["name"], random.randint(1, 12)))
    if theme != "cron" and random.random() < 0.2:
        scenario.jobs = [
            with_gangs(random, job, invisible) if job["kind"] == "Workflow" else job for job in jobs
        ]
    for index, job in enumerate(scenario.jobs):
        if job["kind"] == "Workflow":
            scenario.jobs[index] = _varied(random, scenario, job)
    return scenario


def _varied(random: Random, scenario: Scenario, job: JSON) -> JSON:
    """The Workflow with other bodies, artifacts and references. Adds the incidents that they invite."""
    invited = []
    if random.random() < 0.2:
        job = with_bodies(random, job)
    if random.random() < 0.2:
        add_artifacts(random, job)
        scenario.config["artifactRepository"] = REPOSITORY
        invited += [] if scenario.invisible else ["discard"]
    if random.random() < 0.2:
        scenario.sources.append(move_to_source(random, job))
        invited += ["edit source", "delete source"]
    for what in invited:
        if random.random() < 0.5:
            when = random.randint(1, random.choice([5, 12])), random.choice([0, 0.01, 1])
            scenario.incidents.append(Incident(what, job["metadata"]["name"], *when))
    return job
