"""The requests that a sync may ask for. Each names an object in the job's namespace."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from framework_ctl.api.resources import JSON, Propagation, Resource
from states.lifecycle import Action


@dataclass(slots=True)
class Lookup:
    """Ask the server itself about a name. It changes nothing, so it needs no permit."""

    resource: Resource
    # Or `namespace/name`.
    name: str
    # Any answer from after the job's last change will do, so it may be one that another job got.
    shared: bool = False


@dataclass(slots=True)
class Change:
    """A side effect. It runs only if the stored state of `subject` permits `action`."""

    resource: Resource
    name: str
    action: Action
    subject: Hashable
    # Nothing waits for it, so it is no reason to store the status sooner.
    patient: bool = False


@dataclass(slots=True, kw_only=True)
class Create(Change):
    # Called only when the request is sent: a wide job plans far more pods than one round creates.
    build: Callable[[], JSON]
    # The object runs something, and anyone may free its name: so two requests for it must never both land.
    once: bool = False
    # The UID of what last held the name, as far as the sync knew.
    follows: str | None = None


@dataclass(slots=True, kw_only=True)
class Delete(Change):
    uid: str
    resource_version: str | None = None
    propagation: Propagation = "Background"
    grace_seconds: int | None = None


@dataclass(slots=True, kw_only=True)
class Patch(Change):
    uid: str
    # A merge patch, or a list of JSON patch operations.
    body: JSON | Sequence[JSON]


Effect = Lookup | Create | Delete | Patch
