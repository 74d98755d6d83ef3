"""Checks a workflow before anything runs. `validate` is for the controller, and `review` for lint."""

from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.spec import Resolver, review, validate

__all__ = ["Report", "Resolver", "review", "validate"]
