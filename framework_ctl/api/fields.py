"""Field types that several models share, and a way to read a model's types back."""

from decimal import Decimal
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, BeforeValidator, Field
from pydantic.alias_generators import to_camel

from framework_ctl.api.resources import JSON


class Kubernetes(NamedTuple):
    """Marks plain JSON as an embedded Kubernetes type, so that lint can check it."""

    name: str
    # Keys that Argo adds to the type, each with its type as `cli/kubernetes_types.json` spells it.
    extra: tuple[tuple[str, str], ...] = ()


Affinity = Annotated[JSON, Kubernetes("Affinity")]
ConfigMapKeySelector = Annotated[JSON, Kubernetes("ConfigMapKeySelector")]
Container = Annotated[JSON, Kubernetes("Container")]
HostAlias = Annotated[JSON, Kubernetes("HostAlias")]
LabelSelector = Annotated[JSON, Kubernetes("LabelSelector")]
LocalObjectReference = Annotated[JSON, Kubernetes("LocalObjectReference")]
PersistentVolumeClaim = Annotated[JSON, Kubernetes("PersistentVolumeClaim")]
PodDisruptionBudgetSpec = Annotated[JSON, Kubernetes("PodDisruptionBudgetSpec")]
PodDNSConfig = Annotated[JSON, Kubernetes("PodDNSConfig")]
PodResourceClaim = Annotated[JSON, Kubernetes("PodResourceClaim")]
PodSecurityContext = Annotated[JSON, Kubernetes("PodSecurityContext")]
PodTemplateSpec = Annotated[JSON, Kubernetes("PodTemplateSpec")]
ResourceRequirements = Annotated[JSON, Kubernetes("ResourceRequirements")]
SecretKeySelector = Annotated[JSON, Kubernetes("SecretKeySelector")]
Toleration = Annotated[JSON, Kubernetes("Toleration")]
Volume = Annotated[JSON, Kubernetes("Volume")]
VolumeMount = Annotated[JSON, Kubernetes("VolumeMount")]

# The string form may hold a number or {{tags}}.
IntOrString = int | str


def scalar_text(value: Any) -> Any:
    """A number or boolean as Argo spells it: through a 64-bit float, with no exponent."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return format(Decimal(repr(float(Decimal(value)))).normalize(), "f")
    return value


AnyString = Annotated[str, BeforeValidator(scalar_text)]


def empty() -> Any:
    """The default of a nested model with no field set.

    Naming the class as the factory would build a second validator for it and for all that it holds.
    """
    return Field(default_factory=dict, validate_default=True)


def unwrap(annotation: Any) -> Any:
    """The type inside `X | None` and `Annotated[X, ...]`, or its `Kubernetes` mark."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return next((mark for mark in arguments if isinstance(mark, Kubernetes)), None) or unwrap(
            arguments[0]
        )
    if origin in (Union, UnionType) and len(arguments) == 2 and arguments[1] is NoneType:
        return unwrap(arguments[0])
    return annotation


@cache
def wire_names(model: type[BaseModel]) -> dict[str, str]:
    """The name on the wire of each of a model's fields."""
    return {name: field.alias or to_camel(name) for name, field in model.model_fields.items()}


@cache
def wire_fields(annotation: Any) -> dict[str, Any]:
    """A model's unwrapped field types by their names on the wire; empty for any other type."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {}
    hints = get_type_hints(annotation, include_extras=True)
    return {wire_name: unwrap(hints[name]) for name, wire_name in wire_names(annotation).items()}


def member_type(annotation: Any, key: str | int) -> Any:
    """The unwrapped type of a model's field, a list's item or a mapping's value; None if it has none."""
    if get_origin(annotation) in (list, dict):
        return unwrap(get_args(annotation)[-1])
    return wire_fields(annotation).get(str(key))
