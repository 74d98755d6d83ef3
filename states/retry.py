"""The one retry decision. Every kind of retry policy is put in these terms."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

# Bounds every delay, so that no back-off overflows.
MAX_DELAY = 10 * 365 * 24 * 3600.0


class Result(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ERROR = "Error"


class Backoff(NamedTuple):
    delay: float = 0
    factor: float = 1
    cap: float = MAX_DELAY
    # The share of the delay that may be taken off at random.
    jitter: float = 0

    def after(self, retries: int, draw: float) -> float:
        try:
            grown = self.delay and self.delay * float(self.factor) ** retries
        except OverflowError:
            grown = MAX_DELAY
        return min(grown, self.cap, MAX_DELAY) * (1 - self.jitter * draw)


class Policy(NamedTuple):
    # The results that are retried.
    on: frozenset[Result]
    # How many accountable retries there may be; None is any number.
    limit: int | None
    # Whether transient and permanent failures are told apart.
    fancy: bool = False
    backoff: Backoff = Backoff()
    conflict_delay: tuple[float, float] = (0, 0)
    max_duration: float | None = None


@dataclass(frozen=True, slots=True)
class Ending:
    """How an attempt ended, and what came before it."""

    result: Result
    # Accountable retries so far.
    retries: int
    # Seconds from the first attempt's start to this one's end.
    elapsed: float = 0
    # In [0, 1): the decision's only chance.
    draw: float = 0
    stopped: bool = False
    transient: bool = False
    conflict: bool = False
    permanent: bool = False
    vetoed: bool = False
    suspended: bool = False
    # What a failure rule says, if one applies: to retry, or not to.
    ruling: bool | None = None
    # Earlier retries that were not accountable. The back-off grows with these too.
    free_retries: int = 0


def _no_delay(policy: Policy, ending: Ending) -> float:
    return 0


def _backoff(policy: Policy, ending: Ending) -> float:
    return policy.backoff.after(ending.retries + ending.free_retries, ending.draw)


def _conflict_delay(policy: Policy, ending: Ending) -> float:
    shortest, longest = policy.conflict_delay
    return max(shortest + ending.draw * (longest - shortest), _backoff(policy, ending))


class Rule(NamedTuple):
    name: str
    words: str
    applies: Callable[[Policy, Ending], bool]
    # None ends the retrying.
    delay: Callable[[Policy, Ending], float] | None = None
    delay_words: str = ""
    accountable: bool = False


# fmt: off
RULES = (
    Rule("stopped", "The attempt was stopped on purpose.", lambda p, e: e.stopped),
    Rule("suspended", "The attempt was suspended.", lambda p, e: e.suspended, _no_delay, "none"),
    Rule("rule-fail", "A failure rule says not to retry.", lambda p, e: e.ruling is False),
    Rule("rule-retry", "A failure rule says to retry.", lambda p, e: e.ruling is True,
         _backoff, "the back-off"),
    Rule("conflict", "The policy is fancy, and the failure is a transient conflict.",
         lambda p, e: p.fancy and e.transient and e.conflict,
         _conflict_delay, "random, in the configured range; at least the back-off"),
    Rule("transient", "The policy is fancy, and the failure is transient.",
         lambda p, e: p.fancy and e.transient, _backoff, "the back-off"),
    Rule("permanent", "The policy is fancy, and the failure is permanent.",
         lambda p, e: p.fancy and e.permanent),
    Rule("not-covered", "The policy does not retry this result.", lambda p, e: e.result not in p.on),
    Rule("limit", "No accountable retry is left under `maxRetryCount` or `limit`.",
         lambda p, e: p.limit is not None and e.retries >= p.limit),
    Rule("max-duration", "The next attempt could not start within `maxDuration`.",
         lambda p, e: p.max_duration is not None and e.elapsed + _backoff(p, e) >= p.max_duration),
    Rule("expression", "The policy's expression is false.", lambda p, e: e.vetoed),
    Rule("retry", "Otherwise.", lambda p, e: True, _backoff, "the back-off", accountable=True),
)
# fmt: on


class Decision(NamedTuple):
    rule: Rule
    retry: bool
    delay: float


def decide(policy: Policy, ending: Ending) -> Decision:
    """The first rule that applies decides."""
    rule = next(rule for rule in RULES if rule.applies(policy, ending))
    return Decision(rule, rule.delay is not None, rule.delay(policy, ending) if rule.delay else 0)
