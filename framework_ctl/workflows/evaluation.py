"""Evaluates expression fields. The language is loaded on first use, since most workflows have none."""

from framework_ctl.expressions.scope import Scope


def evaluate(source: str, scope: Scope) -> object:
    from framework_ctl.expressions import expr

    return expr.evaluate(source, scope)


def evaluate_bool(source: str, scope: Scope) -> bool:
    from framework_ctl.expressions import expr

    return expr.evaluate_bool(source, scope)
