"""The `executor` section of the configuration."""

from typing import Literal

from pydantic import Field

from framework_ctl.api.base import Spec
from framework_ctl.api.resources import JSON


class ImageCommand(Spec):
    """What an image runs when a container names no command."""

    entrypoint: list[str] = Field(default_factory=list)
    cmd: list[str] = Field(default_factory=list)


class ExecutorSettings(Spec):
    image: str = "framework-ctl:0.1.0"
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    # For the containers that the executor adds.
    resources: JSON = Field(default_factory=dict)
    # Argo's index, by image name exactly as a container writes it.
    images: dict[str, ImageCommand] = Field(default_factory=dict)
    # Pods run on this machine and see this interpreter and package, so nothing is copied into them.
    local: bool = False
    # Local runs: the folder for artifacts whose location is only a key.
    artifact_folder: str = ""
