"""What is known of a job's children."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, Resource


class Refusal(NamedTuple):
    subject: Hashable
    error: ApiError
    # When the requests for this name began to fail.
    since: float


@dataclass(slots=True)
class Sighting:
    """All that the watch and the replies have said about one name.

    A cache may lag, so that it lacks an object proves nothing: only `gone` and `asked` show an absence.
    """

    # The latest form, kept after the object has gone.
    obj: JSON | None = None
    gone: bool = False
    # The watch has shown this object.
    watched: bool = False
    # The server itself has just said what holds this name, if anything does.
    asked: bool = False
    # Its deletion began before it had ended by itself.
    cut_short: bool = False
    # The last change to this name failed.
    refusal: Refusal | None = None

    @property
    def live(self) -> JSON | None:
        return None if self.gone else self.obj

    @property
    def uid(self) -> str | None:
        return self.obj["metadata"]["uid"] if self.obj else None


UNSEEN = Sighting()
Seen = Mapping[Resource, Mapping[str, Sighting]]


def sighting(seen: Seen, resource: Resource, name: str) -> Sighting:
    return seen.get(resource, {}).get(name, UNSEEN)
