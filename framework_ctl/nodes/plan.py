"""What a sync returns, and what the loop needs to know about a kind of job."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple, Protocol, runtime_checkable

from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.resources import JSON, Resource
from framework_ctl.api.times import stamp
from framework_ctl.nodes.effects import Effect
from framework_ctl.nodes.sighting import Seen
from states.lifecycle import Action, Move


class Notice(NamedTuple):
    """Something that the job's user should hear of. It becomes an Event once the status is stored."""

    reason: str
    message: str


class Snapshot(NamedTuple):
    """An object as it was before a retry or a deletion."""

    trigger: str
    obj: JSON


class Sample(NamedTuple):
    """A value for a metric that a user has defined. It counts once the status is stored."""

    name: str
    help: str
    labels: dict[str, str]
    # "Count" for a counter, "Observe" for a histogram; "Set", "Add" or "Sub" for a gauge.
    operation: str
    value: float
    buckets: tuple[float, ...] = ()
    # For a real-time gauge: it shows the seconds since this time, until a sample without one follows.
    since: float | None = None


@dataclass(slots=True)
class Plan[Job]:
    # The job as it should be stored: the very object that was synced, if nothing changed.
    job: Job
    now: float
    effects: list[Effect] = field(default_factory=list)
    wake_at: float | None = None
    # A client waits for this status, so it may not wait for company.
    urgent: bool = False
    # The status does not yet reflect all that is known of the children, so that is kept for a later sync.
    # This one did not look at them, or a pod has vanished before its task could be followed.
    blind: bool = False
    # Even minor news of a child would let the job go on.
    expectant: bool = False
    # How many unfinished nodes the sync visited: the loop gives a large job fewer, longer rounds.
    weight: int = 0
    moves: list[Move] = field(default_factory=list)
    # A step's retry is a new node, so no move shows it.
    retried_steps: int = 0
    notices: list[Notice] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    # Each is given the stored job, and only if snapshots are logged.
    snapshots: list[Callable[[JSON], Iterable[Snapshot]]] = field(default_factory=list)
    stamp: str = field(init=False)

    def __post_init__(self) -> None:
        self.stamp = stamp(self.now)

    def follow(self, draft: Plan[Job] | None) -> None:
        """Takes over what an earlier plan, which this one went on from, has yet to report."""
        if draft:
            self.moves[:0] = draft.moves
            self.notices[:0] = draft.notices
            self.samples[:0] = draft.samples
            self.snapshots[:0] = draft.snapshots

    def due(self, at: float) -> bool:
        """Whether that time has come. If not, the job is synced again when it does."""
        if self.now >= at:
            return True
        self.wake_at = at if self.wake_at is None else min(self.wake_at, at)
        return False


def draw(*seed: object) -> float:
    """A number in [0, 1) that looks random, and is the same in every sync."""
    return int.from_bytes(blake2b(repr(seed).encode(), digest_size=6).digest()) / 2**48


class Child(NamedTuple):
    """A kind of object that jobs own, and that is watched."""

    resource: Resource
    selector: str
    # The label that holds the job's name.
    job_label: str
    # Keeps only what the sync reads.
    trim: Callable[[JSON], JSON]
    # Whether more news usually follows this form before a sync has anything to do.
    is_minor: Callable[[JSON], bool] = lambda obj: False


class Kind[Job](Protocol):
    """One kind of job. No method does I/O, reads a clock or changes its arguments."""

    resource: Resource
    selector: str
    children: Sequence[Child]

    def digest(self, raw: JSON) -> JSON | None:
        """The few fields that a sync needs of a finished job; None if it is unfinished."""

    def parse(self, raw: JSON) -> Job:
        """Raises InvalidObject."""

    def reject(self, raw: JSON, error: InvalidObject, now: float) -> JSON | None:
        """What to store, if anything, so that an object that can't be parsed, synced or encoded shows why."""

    def sync(self, job: Job, seen: Seen, now: float) -> Plan[Job]:
        """Raises InvalidObject."""

    def encode(self, job: Job, raw: JSON) -> JSON:
        """The body of the update that stores `job`, which was planned from `raw`. Raises InvalidObject."""

    def stored(self, job: Job, raw: JSON) -> Job:
        """`job` at its new version, once that update has returned `raw`. It saves parsing the reply."""

    def permits(self, job: Job, subject: Hashable, action: Action) -> bool: ...

    def abandoned(self, seen: Seen) -> Sequence[Effect]:
        """What to do for the children of a job that no longer exists."""


@runtime_checkable
class Shedding(Protocol):
    """A kind that learns from the server's refusal that a job has no room for its status."""

    def shed(self, raw: JSON, why: str, now: float) -> JSON | None:
        """An update with a small status, from which syncs end the job. None if it already has one."""


@runtime_checkable
class Sharing(Protocol):
    """A kind whose jobs compete for something, so that each sync needs to know what the others hold."""

    def intend(self, key: tuple[str, str], body: JSON) -> None:
        """This update is about to be sent."""

    def track(self, key: tuple[str, str], raw: JSON | None) -> Iterable[tuple[str, str]]:
        """The job has this stored form, or is finished or gone. Returns the jobs to sync because of it."""
