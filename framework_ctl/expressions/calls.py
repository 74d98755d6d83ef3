"""How a function is declared and called: arguments are checked and paid for here, once for all."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from .durations import Duration
from .errors import ExpressionError, shorten
from .formats import type_name
from .scanner import Context

_KINDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "s": ("a string", (str,)),
    "i": ("an int", (int,)),
    "n": ("a number", (int, float)),
    "b": ("true or false", (bool,)),
    "l": ("an array", (list,)),
    "m": ("a map", (dict,)),
    "t": ("a time", (datetime,)),
    "d": ("a duration", (Duration,)),
}


class Function(NamedTuple):
    """`signature` has a letter of _KINDS for each argument, or `a` for any value.

    Those after `|` are optional, and a final `*` repeats the last. A leading `@` passes the Context
    first. A leading `=` says that the cost doesn't depend on the size of the arguments.
    """

    signature: str
    run: Callable[..., Any]

    def bind(self, name: str, count: int) -> Callable[[Context, list[Any]], Any]:
        required, _, optional = self.signature.strip("@=*").partition("|")
        kinds, repeats = required + optional, self.signature.endswith("*")
        if count < len(required) or (count > len(kinds) and not repeats):
            most = " or more" if repeats else f" to {len(kinds)}" if optional else ""
            raise ExpressionError(f"{name} takes {len(required)}{most} arguments, not {count}")
        checks = [
            (i, *_KINDS[k]) for i, k in enumerate(kinds.ljust(count, kinds[-1:] or "a")[:count]) if k != "a"
        ]
        cheap, contextual, run = "=" in self.signature, "@" in self.signature, self.run

        def call(context: Context, arguments: list[Any]) -> Any:
            for i, wanted, types in checks:
                if type(arguments[i]) not in types:
                    got = type_name(arguments[i])
                    raise ExpressionError(f"argument {i + 1} of {name} must be {wanted}, not {got}")
            if not cheap:
                context.weigh(arguments)
            try:
                result = run(context, *arguments) if contextual else run(*arguments)
            except (ValueError, TypeError, ArithmeticError, LookupError) as error:
                raise ExpressionError(f"{name}: {shorten(str(error))}") from None
            if not cheap and isinstance(result, str):
                context.reserve_text(len(result))
            elif not cheap and isinstance(result, list | dict):
                context.spend(len(result))
            return result

        return call


def table(**entries: tuple[str, Callable[..., Any]]) -> dict[str, Function]:
    return {name: Function(*entry) for name, entry in entries.items()}
