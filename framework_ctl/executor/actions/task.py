"""What an action is given, and what it gives back."""

import os
from collections.abc import Callable
from pathlib import Path

from framework_ctl.api.resources import JSON
from framework_ctl.executor.orders import Failure
from framework_ctl.executor.packing import LogFile
lazy from framework_ctl.expressions.errors import ExpressionError
lazy from framework_ctl.expressions.expr import evaluate, to_text


class Unmet(Failure):
    """The executor did its part, but a request or a condition failed: the step has Failed, with no Error."""


class Task:
    def __init__(self, orders: JSON, log: LogFile | None) -> None:
        self.orders, self.log = orders, log
        self.action: JSON = orders["action"]
        # What the tags in its expressions stand for.
        self.variables: JSON = self.action.get("variables", {})
        # Where each input artifact is, by name.
        self.inputs: dict[str, Path] = {}
        # Reported also if the action fails.
        self.outputs: JSON = {}

    def say(self, text: str) -> None:
        line = f"{text}\n".encode(errors="replace")
        os.write(1, line)
        if self.log:
            self.log.write(line)

    def fill_parameters(self, value_of: Callable[[JSON], str]) -> None:
        """`value_of` gets each parameter's `valueFrom`, and raises ValueError if that gives no value."""
        for parameter in self.action.get("parameters", ()):
            source = parameter.get("valueFrom", {})
            try:
                value = value_of(source)
            except ValueError as error:
                if (value := source.get("default")) is None:
                    raise Failure(f"output parameter {parameter['name']!r}: {error}") from None
            self.outputs.setdefault("parameters", []).append({"name": parameter["name"], "value": value})

    def fill_by_expression(self, scope: JSON) -> None:
        def value_of(source: JSON) -> str:
            try:
                if (value := evaluate(source.get("expression", ""), self.variables | scope)) is None:
                    raise ValueError("its expression has no value")
                return to_text(value)
            except ExpressionError as error:
                raise ValueError(str(error)) from None

        self.fill_parameters(value_of)
