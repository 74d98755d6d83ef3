"""The Python API: load or build a job, then run, submit or simulate it."""

from framework_ctl.api.errors import ApiError
from framework_ctl.cli.errors import BadInput, Refused
from framework_ctl.local.errors import LocalError
from framework_ctl.sdk.result import JobFailed, Result, Step
from framework_ctl.sdk.running import Kubernetes, Submitted, run, submit
from framework_ctl.sdk.simulation import Call, Stub, simulate
from framework_ctl.sdk.sources import Source, load

__all__ = [
    "ApiError",
    "BadInput",
    "Call",
    "JobFailed",
    "Kubernetes",
    "LocalError",
    "Refused",
    "Result",
    "Source",
    "Step",
    "Stub",
    "Submitted",
    "load",
    "run",
    "simulate",
    "submit",
]
