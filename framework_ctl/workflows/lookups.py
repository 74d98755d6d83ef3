"""Reads objects that a Workflow names but does not own, such as templates and ConfigMaps."""

from typing import Any

from framework_ctl.api.resources import CONFIG_MAP, JSON, Resource
from framework_ctl.nodes.effects import Lookup
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Refusal, Seen, sighting
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import NotYet, StepError

# How long requests about an object may be refused before what needs it does.
GIVE_UP_AFTER = 120


class Lookups:
    def __init__(self, plan: Plan[Any], seen: Seen, *, shared: bool = False) -> None:
        self._plan = plan
        self._seen = seen
        self._shared = shared
        self._asked: set[tuple[Resource, str]] = set()

    def shared(self) -> Lookups:
        """For what a Workflow reads before it has run anything, and so can't have changed itself."""
        return Lookups(self._plan, self._seen, shared=True)

    def get(self, resource: Resource, name: str) -> JSON | None:
        """The object as the server has just shown it; None if there is none. Raises NotYet or StepError."""
        seen = sighting(self._seen, resource, name)
        if seen.asked:
            return seen.live
        self.give_up_if_failing(resource, name)
        if (resource, name) not in self._asked:
            self._asked.add((resource, name))
            self._plan.effects.append(Lookup(resource, name, self._shared))
        raise NotYet

    def own(self, resource: Resource, name: str) -> JSON | None:
        """Like `get`, for a name from a user, which must not reach into another namespace."""
        if not name or "/" in name:
            raise StepError(f"{name[:300]!r} is not the name of a {resource.kind}")
        return self.get(resource, name)

    def refusal(self, resource: Resource, name: str) -> Refusal | None:
        return sighting(self._seen, resource, name).refusal

    def give_up_if_failing(self, resource: Resource, name: str) -> None:
        refusal = self.refusal(resource, name)
        # An outage or a race says nothing about the object, however long it lasts.
        lasting = refusal and not refusal.error.transient and refusal.error.status != 409
        if refusal and lasting and self._plan.due(refusal.since + GIVE_UP_AFTER):
            raise StepError(f"{resource.kind} {name} can't be used: {refusal.error}")

    def config_map(self, name: str, purpose: str) -> JSON | None:
        """A ConfigMap is used only if it is labelled for the purpose, so a Workflow can't reach any other."""
        found = self.own(CONFIG_MAP, name)
        if found and found["metadata"].get("labels", {}).get(names.CONFIG_MAP_TYPE_LABEL) != purpose:
            label = f"{names.CONFIG_MAP_TYPE_LABEL}={purpose}"
            raise StepError(f"ConfigMap {name} lacks the label {label}, so it is not used")
        return found

    def parameter(self, reference: JSON, default: str | None) -> str:
        """The value that a `configMapKeyRef` names."""
        name, key = reference.get("name", ""), reference.get("key", "")
        found = self.config_map(name, "Parameter")
        value: str | None = (found or {}).get("data", {}).get(key, default)
        if value is None and not reference.get("optional"):
            raise StepError(f"ConfigMap {name} " + (f"has no key {key!r}" if found else "does not exist"))
        return value or ""
