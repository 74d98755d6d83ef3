"""What the models share."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from framework_ctl.api.resources import JSON


class Model(BaseModel):
    """snake_case in Python, camelCase on the wire."""

    model_config = ConfigDict(
        alias_generator=cache(to_camel),
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )


class Spec(Model):
    """Something a user wrote: an unknown field is refused, and a null means the default."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if isinstance(data, dict) and None in data.values():
            return {key: value for key, value in data.items() if value is not None}
        return data


class ObjectMeta(Spec):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: list[JSON] = Field(default_factory=list)
    finalizers: list[str] = Field(default_factory=list)
    managed_fields: list[JSON] = Field(default_factory=list)
    self_link: str = ""
