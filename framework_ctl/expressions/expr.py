"""Expressions in expr-lang. The source may hold tags; their values are data, and are never parsed."""

from typing import Any, NamedTuple

from . import parsing
from .compiler import Compiler, Run
from .errors import ExpressionError, shorten
from .formats import to_text, type_name
from .scanner import Context, only_tag, punch
from .scope import Reference, Scope
from .syntax import GRAMMAR

__all__ = ["evaluate", "evaluate_bool", "references", "to_text"]


class _Program(NamedTuple):
    run: Run
    references: list[Reference]


def _build(source: str, expand: bool) -> _Program:
    skeleton, tags = punch(source, expand=expand)
    compiler = Compiler(tags)
    return _Program(
        compiler.compile(parsing.parse(GRAMMAR, skeleton)), list(dict.fromkeys(compiler.references))
    )


_from_source = parsing.cached(lambda source: _build(source, expand=True))
_from_value = parsing.cached(lambda source: _build(source, expand=False))


def _explain(error: ExpressionError | RecursionError, source: str) -> ExpressionError:
    if isinstance(error, ExpressionError) and error.explained:
        return error  # by a tag inside this expression
    explained = parsing.explain(error, f"failed to evaluate expression {shorten(source.strip())!r}")
    explained.explained = True
    return explained


def _run(source: str, context: Context, *, as_text: bool = False, expand: bool = True) -> Any:
    outer, context.locals = context.locals, {}
    try:
        value = (_from_source if expand else _from_value)(source).run(context)
        context.weigh(value)
        return to_text(value) if as_text else value
    except (ExpressionError, RecursionError) as error:
        raise _explain(error, source) from None
    finally:
        context.locals = outer


def tag_text(source: str, context: Context) -> str:
    return str(_run(source, context, as_text=True))


def evaluate(source: str, scope: Scope) -> object:
    """None, bool, int, float, str, list, dict, datetime or Duration."""
    return _run(source, Context(scope))


def evaluate_bool(source: str, scope: Scope) -> bool:
    """A source that is only one tag takes its condition from that tag's value."""
    context = Context(scope)
    value = _run(source, context)
    if isinstance(value, str) and only_tag(source):
        value = _run(value, context, expand=False)
    if not isinstance(value, bool):
        raise _explain(ExpressionError(f"the result is {type_name(value)}, not true or false"), source)
    return value


def references(source: str) -> list[Reference]:
    """The variables that are read, each once. Raises on bad syntax and unknown functions."""
    try:
        return list(_from_source(source).references)
    except (ExpressionError, RecursionError) as error:
        raise _explain(error, source) from None
