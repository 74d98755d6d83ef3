"""A Framework as the controller holds it between syncs."""

from typing import NamedTuple

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.framework import FrameworkSpec
from framework_ctl.api.framework_status import FrameworkStatus


class FrameworkJob(NamedTuple):
    meta: ObjectMeta
    spec: FrameworkSpec
    status: FrameworkStatus | None
    # Why the stored spec is invalid. `spec` then holds only its `executionType`.
    problem: str = ""
