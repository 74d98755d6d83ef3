"""Which jobs a controller runs. No job may be in the scope of two that work."""

from typing import NamedTuple, Self

from framework_ctl.api.config import Config
from framework_ctl.api.resources import FRAMEWORK, JSON

_ANNOTATION = "framework-ctl/scope"


class Scope(NamedTuple):
    kinds: frozenset[str]
    # Empty for all.
    namespace: str = ""
    instance: str = ""

    @classmethod
    def of(cls, config: Config, namespace: str) -> Self:
        return cls(frozenset(config.chosen_kinds), namespace, config.instance_id)

    @classmethod
    def announced(cls, lease: JSON) -> Self | None:
        parts = lease["metadata"].get("annotations", {}).get(_ANNOTATION, "").split("/")
        return cls(frozenset(parts[0].split(",")), *parts[1:]) if len(parts) == 3 else None

    @property
    def announcement(self) -> dict[str, str]:
        """The annotations of the controller's Lease."""
        return {_ANNOTATION: f"{','.join(sorted(self.kinds))}/{self.namespace}/{self.instance}"}

    def lease_name(self, lease_namespace: str) -> str:
        """Only controllers with the same scope stand in for each other, so each scope has its own."""
        usual = Config.model_construct(instance_id=self.instance).chosen_kinds
        parts = ["-".join(filter(None, ["framework-ctl", self.instance]))]
        parts += [] if self.kinds == set(usual) else ["-".join(sorted(self.kinds)).lower()]
        parts += [] if self.namespace in ("", lease_namespace) else [f"in-{self.namespace}"]
        return ".".join(parts)

    def shared_kinds(self, other: Scope) -> frozenset[str]:
        if self.namespace and other.namespace and self.namespace != other.namespace:
            return frozenset()
        # Frameworks have no instance ID.
        return (
            self.kinds & other.kinds & (self.kinds if self.instance == other.instance else {FRAMEWORK.kind})
        )

    def __str__(self) -> str:
        kinds = ", ".join(f"{kind}s" for kind in sorted(self.kinds))
        instance = f" as instance {self.instance}" if self.instance else ""
        return f"{kinds} in {self.namespace or 'all namespaces'}{instance}"
