"""`jsonpath()`: python-jsonpath, made to pay for what it visits and to use RE2."""

import re
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import jsonpath

from . import patterns
from .errors import ExpressionError, shorten
from .limits import MAX_PATTERN, Budget
from .parsing import check_length

_work: ContextVar[tuple[Budget, int]] = ContextVar("work")  # the budget, and the steps that a node costs


def _visit(count: int) -> None:
    budget, cost = _work.get()
    budget.spend(count * cost)


class _Map(dict[str, Any]):
    def items(self) -> Any:
        _visit(len(self) + 1)
        return super().items()


class _List(list[Any]):
    def __iter__(self) -> Any:
        _visit(len(self) + 1)
        return super().__iter__()


def _convert(value: Any, as_map: Any, as_list: Any) -> Any:
    _work.get()[0].spend(1)
    if isinstance(value, dict):
        return as_map({key: _convert(part, as_map, as_list) for key, part in dict.items(value)})
    if isinstance(value, list):
        return as_list([_convert(part, as_map, as_list) for part in list.__iter__(value)])
    return value


class _Environment(jsonpath.JSONPathEnvironment):
    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        del self.function_extensions["match"], self.function_extensions["search"]  # they backtrack

    def getitem(self, obj: Any, key: Any) -> Any:
        _visit(len(obj) if isinstance(key, slice) else 1)
        return super().getitem(obj, key)

    def compare(self, left: object, operator: str, right: object) -> bool:
        budget = _work.get()[0]
        if operator != "=~":
            budget.weigh([left, right])
            return super().compare(left, operator, right)
        if not isinstance(right, str):
            raise ExpressionError("the pattern after =~ must be in quotes")
        return isinstance(left, str) and patterns.matches(budget, right, left)


_compile = lru_cache(maxsize=256)(_Environment().compile)


def query(budget: Budget, data: Any, path: str) -> Any:
    """The value, for a path of plain names and indexes; for any other, the list of all that match."""
    check_length(path, MAX_PATTERN)
    token = _work.set((budget, 4 + len(path) // 16))
    try:
        compiled = _compile(path)
        if isinstance(data, dict | list):
            found = _convert(compiled.findall(_convert(data, _Map, _List)), dict, list)
        else:
            found = [data] if path.strip() == "$" else []
        single = isinstance(compiled, jsonpath.JSONPath) and compiled.singular_query()
    except (jsonpath.JSONPathError, re.error) as error:
        raise ExpressionError(f"invalid JSONPath {shorten(path)!r}: {error.args[0]}") from None
    finally:
        _work.reset(token)
    if single and not found:
        raise ExpressionError(f"jsonpath: nothing is at {shorten(path)}")
    return found[0] if single else found
