"""Why a node can't go on."""

from framework_ctl.expressions.errors import ExpressionError


class StepError(Exception):
    """The node ends in Error, with this message."""


class NotYet(Exception):
    """The node needs an answer that this sync has asked for."""


FAULTS = (StepError, ExpressionError)
