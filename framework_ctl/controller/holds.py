"""Which of a job's effects must wait, and until when. Times are the event loop's."""

from framework_ctl.api.resources import Resource
from framework_ctl.nodes.effects import Create, Effect

# A request takes effect within this many seconds of being sent, or never: the adapter tells the server so.
REQUEST_LIFETIME = 30.0
_LONGEST_BACKOFF = 30.0


def backoff(failures: int) -> float:
    return min(0.05 * 2.0 ** min(failures - 1, 20), _LONGEST_BACKOFF)


class Holds:
    __slots__ = ("_failed", "_in_doubt")

    def __init__(self) -> None:
        self._failed: dict[tuple[Resource, str, type], tuple[int, float]] = {}
        self._in_doubt: dict[tuple[Resource, str], float] = {}

    def until(self, effect: Effect) -> float:
        if not self._failed and not self._in_doubt:
            return 0
        _, until = self._failed.get((effect.resource, effect.name, type(effect)), (0, 0))
        if isinstance(effect, Create) and not effect.once:
            return until
        return max(until, self.doubted_until(effect.resource, effect.name))

    def doubted_until(self, resource: Resource, name: str) -> float:
        """While a creation may yet land, its name is neither freed nor taken to be free."""
        return self._in_doubt.get((resource, name), 0)

    def doubt(self, effect: Create, now: float) -> None:
        self._in_doubt[effect.resource, effect.name] = now + REQUEST_LIFETIME

    def failed(self, effect: Effect, now: float) -> None:
        key = effect.resource, effect.name, type(effect)
        failures = self._failed.get(key, (0, 0))[0] + 1
        self._failed[key] = failures, now + backoff(failures)

    def succeeded(self, effect: Effect) -> None:
        if self._failed:
            self._failed.pop((effect.resource, effect.name, type(effect)), None)

    def forget_failures(self, now: float) -> None:
        """Nothing that failed is wanted any more."""
        self._failed.clear()
        self._in_doubt = {name: until for name, until in self._in_doubt.items() if until > now}
