"""The kinds of job that the controller runs."""

from typing import Any, get_args

from framework_ctl.api.config import Config, JobKind
from framework_ctl.nodes.plan import Kind
lazy from framework_ctl.controller.ports import reserve_port
lazy from framework_ctl.cron.kind import CronWorkflows
lazy from framework_ctl.frameworks.kind import Frameworks
lazy from framework_ctl.workflows.kind import Workflows


def all_kinds(config: Config) -> list[Kind[Any]]:
    return [kind_named(name, config) for name in get_args(JobKind)]


def kind_named(name: JobKind, config: Config) -> Kind[Any]:
    """Only that kind's code gets imported."""
    if name == "Framework":
        return Frameworks(config, reserve_port)
    if name == "Workflow":
        return Workflows(config)
    return CronWorkflows(config)
