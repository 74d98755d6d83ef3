"""The work that is measured, as data."""

import random
from typing import NamedTuple

from testbed.images import BUSYBOX


class Job(NamedTuple):
    tasks: int = 1
    # How long each pod runs, and how many times each task fails before it succeeds.
    seconds: float = 0
    failures: int = 0
    # Environment variables added to the pod, of about 100 bytes each.
    variables: int = 0
    # Makes it a Workflow: "chain" (passing outputs), "plain-chain", "fan" (with a join) or "dense".
    shape: str = ""
    # Whether the Workflow needs a place in the semaphore of the "semaphore" scene.
    locked: bool = False
    image: str = "busybox"


class Row(NamedTuple):
    title: str
    jobs: tuple[Job, ...]
    # The most jobs that are unfinished at once. None submits them all.
    window: int | None = None
    # Seconds added between the controller and the API server.
    round_trip: float = 0
    contenders: tuple[str, ...] = ("ours", "frameworkcontroller", "job", "floor")
    # Whether it runs only when named.
    long: bool = False
    # One of `scenes.SCENES`.
    scene: str = "submit"
    # Whether to restart the controller afterwards, and time the first job.
    restart: bool = False
    # How many copies of the first job, as it ended, are stored before that restart.
    copies: int = 0
    # Whether a real kubelet runs the pods, with each controller's real executor. It needs root.
    node: bool = False

    def scaled(self, factor: float) -> Row:
        """The same shape with fewer jobs, fewer tasks and shorter pods."""
        jobs = self.jobs[: max(1, round(len(self.jobs) * factor))]
        smaller = (
            job._replace(tasks=max(1, round(job.tasks * factor)), seconds=job.seconds * factor)
            for job in jobs
        )
        return self._replace(jobs=tuple(smaller), copies=round(self.copies * factor))


_draw = random.Random(0)
# The Job controller gives a retried pod a new name, so the stand-in kubelet would fail it for ever.
_FRAMEWORKS_ONLY = ("ours", "frameworkcontroller")

_ARGO = ("ours", "argo")

ROWS = {
    "serial": Row("30 one-task jobs, one after another", (Job(),) * 30, window=1),
    "300x1": Row("300 jobs × 1 task", (Job(),) * 300),
    "1x1000-far": Row("1 job × 1,000 tasks, 10 ms round trip", (Job(1000),), round_trip=0.01),
    "40x16": Row("40 jobs × 16 tasks", (Job(16),) * 40),
    "1x1000": Row("1 job × 1,000 tasks", (Job(1000),)),
    "retries": Row(
        "200 jobs × 2 tasks, a tenth failing once",
        tuple(Job(2, failures=int(index % 10 == 0)) for index in range(200)),
        contenders=_FRAMEWORKS_ONLY,
    ),
    "large-pods": Row("100 jobs × 4 tasks, 20 kB pods", (Job(4, variables=200),) * 100),
    "mixed": Row(
        "100 jobs of 1 to 100 tasks", tuple(map(Job, _draw.choices([1, 4, 16, 100], [60, 25, 12, 3], k=100)))
    ),
    "scattered": Row(
        "300 jobs × 2 tasks that end over a minute",
        tuple(Job(2, seconds=_draw.uniform(0, 60)) for _ in range(300)),
        long=True,
    ),
    "rescale": Row(
        "From 1,000 running tasks to 2,000",
        (Job(2000, seconds=1e6),),
        contenders=_FRAMEWORKS_ONLY,
        scene="rescale",
    ),
    "1x10000": Row("1 job × 10,000 tasks", (Job(10_000),), long=True),
    "beside": Row(
        "Small jobs beside 1 × 10,000", (Job(10_000),), contenders=_FRAMEWORKS_ONLY, long=True, scene="beside"
    ),
    "retained": Row(
        "10,000 finished jobs retained",
        (Job(),) * 10_000,
        window=100,
        contenders=_FRAMEWORKS_ONLY,
        long=True,
        restart=True,
    ),
    **{
        f"chain{steps}": Row(
            f"A chain of {steps} steps that pass outputs",
            (Job(steps, shape="chain"),),
            contenders=(*_ARGO, "argo-lean", "floor"),
        )
        for steps in (10, 50, 200)
    },
    **{
        name: Row(
            f"A chain of 10 {steps} on the real kubelet",
            (Job(10, shape=shape, image=BUSYBOX),),
            contenders=(*_ARGO, "argo-initless", "floor"),
            long=True,
            node=True,
        )
        for name, shape, steps in (
            ("node-plain10", "plain-chain", "plain steps"),
            ("node-chain10", "chain", "steps that pass outputs"),
        )
    },
    "300x3": Row(
        "300 three-step workflows", (Job(3, shape="chain"),) * 300, contenders=(*_ARGO, "argo-lean", "floor")
    ),
    **{
        f"fan{items}": Row(
            f"A fan-out of {items:,} with a join",
            (Job(items + 1, shape="fan"),),
            contenders=(*_ARGO, "argo-lean"),
            long=items > 2000,
        )
        for items in (10, 2000, 10_000)
    },
    "dense": Row("A DAG of 30 layers of 10", (Job(300, shape="dense"),), contenders=_ARGO),
    **{
        f"waiters{count}": Row(
            f"{count:,} workflows on a semaphore of 10",
            (Job(shape="plain-chain", locked=True),) * count,
            contenders=_ARGO,
            long=True,
            scene="semaphore",
        )
        for count in (100, 1000)
    },
    "retained-workflows": Row(
        "10,000 finished workflows retained",
        (Job(shape="chain"),) * 10_000,
        window=100,
        contenders=_ARGO,
        long=True,
        restart=True,
    ),
    **{
        name: Row(
            f"10,000 copies of a finished {kind} retained",
            (job,),
            contenders=contenders,
            long=True,
            restart=True,
            copies=10_000,
        )
        for name, kind, job, contenders in (
            ("copied", "Framework", Job(), _FRAMEWORKS_ONLY),
            ("copied-workflows", "Workflow", Job(3, shape="chain"), _ARGO),
        )
    },
}
