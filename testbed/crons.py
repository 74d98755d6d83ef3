"""A short way to write CronWorkflows in tests."""

from typing import Any

from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from testbed.workflows import pod, workflow


def cron(schedule: str = "* * * * *", outcome: Any = None, *, name: str = "cron", **spec: Any) -> JSON:
    """Each run is one pod, which ends as `outcome` says."""
    return {
        "apiVersion": CRON_WORKFLOW.api_version,
        "kind": CRON_WORKFLOW.kind,
        "metadata": {"name": name},
        "spec": {"schedules": [schedule], "workflowSpec": workflow(pod("main", outcome))["spec"]} | spec,
    }
