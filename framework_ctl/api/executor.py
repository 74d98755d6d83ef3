"""The `executor` section of the configuration."""

import os
from typing import Literal

from pydantic import Field

from framework_ctl.api.base import Spec
from framework_ctl.api.resources import JSON

# An installed controller is told its own image in this variable.
IMAGE_VARIABLE = "FRAMEWORK_CTL_IMAGE"


class ImageCommand(Spec):
    """What an image runs when a container names no command."""

    entrypoint: list[str] = Field(default_factory=list)
    cmd: list[str] = Field(default_factory=list)


class ExecutorSettings(Spec):
    image: str = Field(
        default_factory=lambda: os.environ.get(IMAGE_VARIABLE, "framework-ctl:0.1.0"),
        description="The executor's image. An installed controller defaults to its own.",
    )
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = Field(
        "IfNotPresent", description="For that image."
    )
    resources: JSON = Field(default_factory=dict, description="For the containers that the executor adds.")
    images: dict[str, ImageCommand] = Field(
        default_factory=dict,
        description="The `entrypoint` and `cmd` of images, by the name that containers use.",
    )
    local: bool = Field(
        False,
        description="Set by local runs: pods see this interpreter and package, so nothing is copied in.",
    )
    artifact_folder: str = Field("", description="Set by local runs: where artifacts with only a key go.")
