"""How a job ended."""

from dataclasses import dataclass, field
from typing import Self

from framework_ctl.api.parsing import suggest
from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds
from framework_ctl.cli.jobs.explanation import failure
from framework_ctl.cli.jobs.results import outputs_of
from framework_ctl.cli.jobs.view import JobView, Row
from framework_ctl.cluster.protocol import Cluster


@dataclass(frozen=True)
class Step:
    """A row of `framework-ctl get`: a step, a loop, an attempt, a role or a task."""

    name: str
    phase: str
    message: str
    retries: int
    seconds: float
    # The output parameters, and `result`.
    outputs: dict[str, str]


@dataclass(frozen=True)
class Result:
    name: str
    namespace: str
    # Succeeded, Failed, Error or Stopped; or Deleted or Interrupted, if it never got to its end.
    phase: str
    seconds: float
    # Those of the entrypoint, and the global ones.
    outputs: dict[str, str]
    # After a failure: its root, the last output there, and the retry rule that decided.
    cause: str
    steps: list[Step] = field(repr=False)
    # The object as it is stored.
    raw: JSON = field(repr=False)

    @property
    def succeeded(self) -> bool:
        return self.phase == "Succeeded"

    def check(self) -> Self:
        """Raises `JobFailed` unless the job succeeded."""
        if not self.succeeded:
            raise JobFailed(self)
        return self

    def step(self, name: str) -> Step:
        """Raises `KeyError` unless exactly one has the name."""
        found = [step for step in self.steps if step.name == name]
        if len(found) > 1:
            raise KeyError(f"{len(found)} steps are named {name!r}: choose among `steps`")
        if not found:
            raise KeyError(f"no step is named {name!r}{suggest(name, (step.name for step in self.steps))}")
        return found[0]


class JobFailed(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(f"{result.name}: {result.phase}\n{result.cause}".rstrip())
        self.result = result


async def result_of(cluster: Cluster, job: JobView) -> Result:
    steps = [
        Step(row.name, row.phase, row.message, row.retries, _length(row), outputs_of(job, row.id))
        for row in job.tree.walk()
        if row.id
    ]
    cause = "\n".join(await failure(cluster, job))
    return Result(
        job.name, job.namespace, job.phase, _length(job.tree), outputs_of(job), cause, steps, job.raw
    )


def _length(row: Row) -> float:
    return seconds(row.finished) - seconds(row.started) if row.started and row.finished else 0
