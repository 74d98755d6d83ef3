"""Why a node can't go on."""

from framework_ctl.api.errors import InvalidObject, Problem
from framework_ctl.expressions.errors import ExpressionError


class StepError(Exception):
    """The node ends in Error, with this message."""


class NotYet(Exception):
    """The node needs an answer that this sync has asked for."""


class StatusTooLarge(InvalidObject):
    """The sync is given up, and the whole Workflow ends in Error."""

    def __init__(self, message: str) -> None:
        super().__init__([Problem(("status",), message)])


FAULTS = (StepError, ExpressionError)
