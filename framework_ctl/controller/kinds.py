"""The kinds of job that the controller runs."""

from typing import Any

from framework_ctl.api.config import Config
from framework_ctl.controller.ports import reserve_port
from framework_ctl.cron.kind import CronWorkflows
from framework_ctl.frameworks.kind import Frameworks
from framework_ctl.nodes.plan import Kind
from framework_ctl.workflows.kind import Workflows


def all_kinds(config: Config) -> list[Kind[Any]]:
    return [Frameworks(config, reserve_port), Workflows(config), CronWorkflows(config)]
