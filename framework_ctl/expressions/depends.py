"""`depends`: boolean logic over the results of DAG tasks."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from . import parsing
from .errors import ExpressionError, shorten, suggestion
from .limits import MAX_DEPENDS

RESULTS = ("Succeeded", "Failed", "Errored", "Skipped", "Omitted", "Daemoned", "AnySucceeded", "AllFailed")

Result = Callable[[str, str], bool]
_Test = Callable[[Result], bool]

_TERM = r"[a-zA-Z0-9][-\w]*(?:\.\w+)?"
_ONLY_TERM = re.compile(_TERM)
_GRAMMAR = rf"""
?start: any
?any: all ("||" all)*
?all: operand ("&&" operand)*
?operand: TERM -> term | "!" operand -> negation | "(" any ")"
TERM: /{_TERM}/
%ignore /\s+/
"""


@dataclass(frozen=True, slots=True)
class Depends:
    tasks: tuple[str, ...]  # in order of first mention
    terms: tuple[tuple[str, str], ...]  # every (task, result); the result of a bare name is ""
    _test: _Test

    def holds(self, result: Result) -> bool:
        """Evaluate, asking `result(task, name)` about each term that matters."""
        return self._test(result)


@parsing.cached
def parse(source: str) -> Depends:
    """An empty text depends on nothing, and holds."""
    parsing.check_length(source, MAX_DEPENDS)
    words = [word.strip() for word in source.split("&&")] if source.strip() else []
    terms: list[tuple[str, str]] = []
    try:
        # Most are a plain conjunction, which needs no parser to be loaded.
        if all(map(_ONLY_TERM.fullmatch, words)):
            terms += map(_term, words)
            test: _Test = lambda result: all(result(task, name) for task, name in terms)  # noqa: E731
        else:
            test = _compile(parsing.parse(_GRAMMAR, source), terms)
    except (ExpressionError, RecursionError) as error:
        raise parsing.explain(error, f"invalid depends {shorten(source)!r}") from None
    return Depends(tuple(dict.fromkeys(task for task, _ in terms)), tuple(terms), test)


def _term(word: str) -> tuple[str, str]:
    task, _, name = word.partition(".")
    if name and name not in RESULTS:
        raise ExpressionError(f"task result '{name}' for task '{task}' is invalid{suggestion(name, RESULTS)}")
    return task, name


def _compile(node: parsing.Node, terms: list[tuple[str, str]]) -> _Test:
    if node.data == "term":
        task, name = _term(str(node.children[0]))
        terms.append((task, name))
        return lambda result: result(task, name)
    tests = [_compile(child, terms) for child in node.children]
    if node.data == "negation":
        return lambda result: not tests[0](result)
    combine = all if node.data == "all" else any
    return lambda result: combine(test(result) for test in tests)
