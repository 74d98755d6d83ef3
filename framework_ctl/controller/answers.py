"""Recent reads of what many jobs name, such as a template. In a burst, one read serves them all."""

import asyncio
from typing import NamedTuple

from framework_ctl.api.resources import JSON, Resource

Target = tuple[Resource, str, str]
_KEPT_SECONDS = 1.0


class Answer(NamedTuple):
    asked_at: float
    # None if there is no such object.
    obj: JSON | None


class Answers:
    """Times are the event loop's."""

    def __init__(self) -> None:
        self._kept: dict[Target, Answer] = {}

    def keep(self, target: Target, answer: Answer) -> None:
        if not self._kept:
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._kept.clear)
        self._kept[target] = answer

    def since(self, target: Target, time: float) -> Answer | None:
        """An answer that reflects all that was written before that time."""
        answer = self._kept.get(target)
        return answer if answer and answer.asked_at > time else None
