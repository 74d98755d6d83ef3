"""Who holds each lock and who waits for it, across all Workflows. It is rebuilt from their stored states."""

from bisect import bisect_left, insort
from collections import Counter
from typing import NamedTuple

Key = tuple[str, str]


class Ticket(NamedTuple):
    """A place in a queue: the highest priority first, and then the oldest."""

    demotion: int
    created: str
    key: Key


class Claims(NamedTuple):
    ticket: Ticket
    holding: Counter[str]
    waiting: frozenset[str]


class Ledger:
    def __init__(self) -> None:
        self._claims: dict[Key, Claims] = {}
        self._held: Counter[str] = Counter()
        self._queues: dict[str, list[Ticket]] = {}
        # What an unconfirmed write takes. Its Workflow keeps that turn, or nobody would ever free it.
        self._reserved: dict[Key, set[str]] = {}

    def held_by_others(self, lock: str, key: Key) -> int:
        own = self._claims.get(key)
        return self._held[lock] - (own.holding[lock] if own else 0)

    def is_next(self, lock: str, ticket: Ticket) -> bool:
        if lock in self._reserved.get(ticket.key, ()):
            return True
        queue = self._queues.get(lock)
        return not queue or queue[0].key == ticket.key or ticket < queue[0]

    def intend(self, key: Key, claims: Claims) -> None:
        """A write is on its way. What it takes counts from now; what it frees, only once it is stored."""
        old = self._claims.get(key)
        reserved = self._reserved.get(key, set()) | set(claims.holding - (old.holding if old else Counter()))
        self.record(
            key,
            old._replace(holding=old.holding | claims.holding)
            if old
            else claims._replace(waiting=frozenset()),
        )
        self._reserved[key] = reserved

    def record(self, key: Key, claims: Claims | None) -> list[Key]:
        """Takes a Workflow's stored claims. Returns those that may now be able to take a lock."""
        old = self._claims.pop(key, None)
        self._reserved.pop(key, None)
        if claims and (claims.holding or claims.waiting):
            self._claims[key] = claims
        else:
            claims = None
        if old == claims:
            return []
        if old:
            self._held -= old.holding
            for lock in old.waiting:
                queue = self._queues[lock]
                del queue[bisect_left(queue, old.ticket)]
                if not queue:
                    del self._queues[lock]
        if claims:
            self._held += claims.holding
            for lock in claims.waiting:
                insort(self._queues.setdefault(lock, []), claims.ticket)
        locks = sorted({lock for each in (old, claims) if each for lock in (*each.holding, *each.waiting)})
        return [self._queues[lock][0].key for lock in locks if lock in self._queues]
