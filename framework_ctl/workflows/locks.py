"""One Workflow's semaphores and mutexes, and its place under the controller's limits on parallelism.

A holder takes all of its locks at once, or none. It queues only for the first that it can't have, so the head
of a queue can always go on as soon as that lock is free.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from framework_ctl.api.config import Config
from framework_ctl.api.resources import CONFIG_MAP
from framework_ctl.api.workflow import Holding, LockStatus, SynchronizationStatus
from framework_ctl.api.workflow_spec import Synchronization
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render
from framework_ctl.nodes.plan import Plan
from framework_ctl.workflows.errors import NotYet, StepError
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.ledger import Claims, Ledger, Ticket
from framework_ctl.workflows.lookups import Lookups

# Nothing watches a semaphore's ConfigMap, so the head of its queue reads the limit again this often.
_POLL_SECONDS = 30


class Lock(NamedTuple):
    name: str
    # A number, or the ConfigMap and key that hold it.
    limit: int | tuple[str, str]


def locks_of(wanted: Synchronization | None, namespace: str, scope: Scope) -> list[Lock]:
    locks = []
    for semaphore in wanted.semaphores if wanted else ():
        home = render(semaphore.namespace, scope) or namespace
        name, key = (
            render((semaphore.config_map_key_ref or {}).get(part, ""), scope) for part in ("name", "key")
        )
        locks.append(Lock(f"{home}/ConfigMap/{name}/{key}", (f"{home}/{name}", key)))
    for mutex in wanted.mutexes if wanted else ():
        locks.append(
            Lock(f"{render(mutex.namespace, scope) or namespace}/Mutex/{render(mutex.name, scope)}", 1)
        )
    return list(dict.fromkeys(locks))


def admission_locks(config: Config, namespace: str) -> list[Lock]:
    """Every Running Workflow holds these."""
    limits = {
        f"{namespace}/namespaceParallelism": config.namespace_parallelism,
        "parallelism": config.parallelism,
    }
    return [Lock(name, limit) for name, limit in limits.items() if limit]


def _holdings(status: SynchronizationStatus | None, section: str) -> list[Holding]:
    kinds = (status.semaphore, status.mutex) if status else ()
    return [entry for kind in kinds if kind for entry in getattr(kind, section)]


def claims_of(phase: object, status: SynchronizationStatus | None, ticket: Ticket, config: Config) -> Claims:
    holding: Counter[str] = Counter()
    for entry in _holdings(status, "holding"):
        holding[entry.lock] += len(entry.everyone)
    if phase == "Running":
        holding.update(lock.name for lock in admission_locks(config, ticket.key[0]))
    return Claims(ticket, +holding, frozenset(entry.lock for entry in _holdings(status, "waiting")))


class Locks:
    """During one sync. A holder is a node's ID, or "" for the Workflow itself."""

    def __init__(self, job: WorkflowJob, plan: Plan[WorkflowJob], ledger: Ledger, lookups: Lookups) -> None:
        meta = job.meta
        self._plan = plan
        self._ledger = ledger
        self._lookups = lookups
        self._key = meta.namespace, meta.name
        self._ticket = Ticket(-(job.spec.priority or 0), meta.creation_timestamp or "", self._key)
        self._prefix = f"{meta.namespace}/{meta.name}"
        self._held: dict[str, dict[str, None]] = {
            entry.lock: {
                "" if each == self._prefix else each.rpartition("/")[2]: None for each in entry.everyone
            }
            for entry in _holdings(job.status.synchronization, "holding")
        }
        self._waited = {entry.lock for entry in _holdings(job.status.synchronization, "waiting")}
        self.waiting: dict[str, None] = {}

    @property
    def holders(self) -> set[str]:
        return {holder for holders in self._held.values() for holder in holders}

    def blocker(self, holder: str, locks: Sequence[Lock]) -> str | None:
        """The first lock that the holder can't have, in whose queue it then waits. Raises NotYet."""
        for lock in locks:
            holders = self._held.get(lock.name, {})
            try:
                blocked = holder not in holders and not self._is_free(lock, len(holders))
            except NotYet:
                # It keeps its place while the limit is read.
                if lock.name in self._waited:
                    self.waiting[lock.name] = None
                raise
            if blocked:
                self.waiting[lock.name] = None
                return lock.name
        return None

    def _is_free(self, lock: Lock, own: int) -> bool:
        if not self._ledger.is_next(lock.name, self._ticket):
            return False
        limit = lock.limit if isinstance(lock.limit, int) else self._configured(*lock.limit)
        if own + self._ledger.held_by_others(lock.name, self._key) < limit:
            return True
        if not isinstance(lock.limit, int):
            self._plan.due(self._plan.now + _POLL_SECONDS)
        return False

    def _configured(self, name: str, key: str) -> int:
        text = (self._lookups.get(CONFIG_MAP, name) or {}).get("data", {}).get(key, "").strip()
        if not (text.isascii() and text.isdecimal() and len(text) < 10):
            raise StepError(f"ConfigMap {name} has no whole number under {key!r} to limit a semaphore")
        return int(text)

    def take(self, holder: str, locks: Sequence[Lock]) -> None:
        for lock in locks:
            self._held.setdefault(lock.name, {})[holder] = None

    def release(self, holder: str) -> None:
        for holders in self._held.values():
            holders.pop(holder, None)

    def status(self) -> SynchronizationStatus | None:
        semaphores, mutexes = LockStatus(), LockStatus()
        for lock, holders in self._held.items():
            full = [f"{self._prefix}/{holder}".removesuffix("/") for holder in holders]
            if full and "/Mutex/" in lock:
                mutexes.holding.append(Holding(mutex=lock, holder=full[0]))
            elif full:
                semaphores.holding.append(Holding(semaphore=lock, holders=full))
        for lock in sorted(self.waiting):
            if "/Mutex/" in lock:
                mutexes.waiting.append(Holding(mutex=lock))
            else:
                semaphores.waiting.append(Holding(semaphore=lock))
        used = [kind if kind.holding or kind.waiting else None for kind in (semaphores, mutexes)]
        return SynchronizationStatus(semaphore=used[0], mutex=used[1]) if any(used) else None
