"""Turns the syntax tree of an expression into closures."""

from collections.abc import Callable
from typing import Any

from . import syntax
from .calls import Function
from .errors import ExpressionError, suggestion
from .formats import from_json, go_format, type_name
from .functions import BUILTINS, LOOPS, METHODS
from .operators import NUMBERS, ORDER, binary, boolean, cut, member, wrap
from .parsing import Node
from .scanner import Context, Tag, fill
from .scope import Reference
from .variables import lookup
lazy from .sprig import SPRIG

Run = Callable[[Context], Any]
_CONSTANTS = {"true": True, "false": False, "nil": None}
_POINTERS = ("#", "#index", "#acc")


def _constant(value: object) -> Run:
    return lambda context: value


def _find(name: str, known: dict[str, Function], prefix: str = "") -> Function:
    if name not in known:
        near = suggestion(prefix + name, (prefix + other for other in known))
        raise ExpressionError(f"unknown function {prefix}{name}{near}")
    return known[name]


def _is_nil(node: Node) -> bool:
    return bool(node.data == "name" and node.children[0] == "nil")


class Compiler:
    """Has a method `_<rule>` for each rule of the grammar."""

    def __init__(self, tags: list[Tag]) -> None:
        self.tags = tags
        self.references = [reference for tag in tags for reference in tag.references()]
        self.bound: list[str] = []  # by `let` and by predicates
        self.size = 0

    def compile(self, node: Node, optional: bool = False) -> Run:
        """With `optional`, a variable that has no value is nil."""
        self.size += len(node.children) or 1
        if node.data in ("name", "postfix"):
            return self._path(*(node.children if node.data == "postfix" else [node]), optional=optional)
        if node.data == "group":
            return self.compile(node.children[0], optional)
        run: Run = getattr(self, f"_{node.data}")(*node.children)
        return run

    def _text(self, token: str, literal: Callable[[str], str] = str) -> Run:
        constant = fill(token, literal, lambda _: "")
        if "\0" not in token:
            return _constant(constant)

        def run(context: Context) -> str:
            text = fill(token, literal, lambda i: self.tags[i].text(context))
            context.reserve_text(len(text))
            return text

        return run

    def _number(self, token: str) -> Run:
        return _constant(syntax.number(token))

    def _string(self, token: str) -> Run:
        return self._text(token[1:-1], str if token[0] == "`" else syntax.unescape)

    def _field(self, token: str) -> Run:
        return self._text(str(token))

    def _tag(self, token: str) -> Run:
        """A tag outside quotes is one value: JSON if it reads as JSON, else a string."""
        text = self._text(str(token))

        def run(context: Context) -> Any:
            value = text(context)
            context.spend(4 + len(value) // 16)
            try:
                return from_json(value, floats=False)
            except ExpressionError:
                return value

        return run

    def _pointer(self, token: str) -> Run:
        name = str(token)
        if name not in self.bound:
            raise ExpressionError(f"{name} has no meaning here")
        return lambda context: context.locals[name]

    def _implicit(self, field: Node) -> Run:
        element, key = self._pointer("#"), self.compile(field)
        return lambda context: member(element(context), key(context))

    def _array(self, *nodes: Node) -> Run:
        items = [self.compile(node) for node in nodes]
        return lambda context: [item(context) for item in items]

    def _map(self, *pairs: Node) -> Run:
        def key(node: Node) -> Run:
            if not isinstance(node, str):
                return self.compile(node)
            return self._string(node) if node[0] in "'\"`" else self._field(node)

        keys, values = [key(pair.children[0]) for pair in pairs], self._array(*(p.children[1] for p in pairs))

        def run(context: Context) -> Any:
            names = [name(context) for name in keys]
            context.weigh(names)
            return dict(zip(map(go_format, names), values(context), strict=True))

        return run

    def _sequence(self, *nodes: Node) -> Run:
        items = self._array(*nodes)
        return lambda context: items(context)[-1]

    def _let(self, token: str, value: Node, rest: Node) -> Run:
        name, first = str(token), self.compile(value)
        if name in self.bound:
            raise ExpressionError(f"cannot redeclare variable {name}")
        self.bound.append(name)
        body = self.compile(rest)
        self.bound.pop()

        def run(context: Context) -> Any:
            context.locals[name] = first(context)
            return body(context)

        return run

    def _choice(self, *nodes: Node) -> Run:
        test, yes, no = map(self.compile, nodes)
        return lambda context: yes(context) if boolean(test(context)) else no(context)

    _branch = _choice

    def _elvis(self, *nodes: Node) -> Run:
        test, no = map(self.compile, nodes)
        return lambda context: boolean(test(context)) or no(context)

    def _either(self, *nodes: Node) -> Run:
        tests = [self.compile(node) for node in nodes]
        return lambda context: any(boolean(test(context)) for test in tests)

    def _both(self, *nodes: Node) -> Run:
        tests = [self.compile(node) for node in nodes]
        return lambda context: all(boolean(test(context)) for test in tests)

    def _coalesce(self, *nodes: Node) -> Run:
        options = [self.compile(node, node is not nodes[-1]) for node in nodes]
        return lambda context: next((v for option in options if (v := option(context)) is not None), None)

    def _negation(self, node: Node) -> Run:
        inner = self.compile(node)
        return lambda context: not boolean(inner(context))

    def _sign(self, sign: str, node: Node) -> Run:
        inner, factor = self.compile(node), -1 if sign == "-" else 1

        def run(context: Context) -> Any:
            value = inner(context)
            if type(value) not in NUMBERS:
                raise ExpressionError(f"invalid operation: {sign}{type_name(value)}")
            return wrap(factor * value)

        return run

    def _sum(self, *nodes: Node) -> Run:
        first = self.compile(nodes[0])
        rest = [(str(nodes[i]), self.compile(nodes[i + 1])) for i in range(1, len(nodes), 2)]

        def run(context: Context) -> Any:
            value = first(context)
            for symbol, right in rest:
                value = binary(context, symbol, value, right(context))
            return value

        return run

    _product = _power = _span = _sum

    def _comparison(self, *nodes: Node) -> Run:
        with_nil = any(map(_is_nil, nodes[::2]))
        first, *operands = (self.compile(node, with_nil) for node in nodes[::2])
        relations = [(str(node.children[-1]), len(node.children) > 1) for node in nodes[1::2]]

        def run(context: Context) -> Any:
            value = previous = first(context)
            ordering = False
            for (symbol, negated), operand in zip(relations, operands, strict=True):
                chained, ordering = ordering and symbol in ORDER, symbol in ORDER  # as in a < b < c
                if value or not chained:
                    left, previous = previous if chained else value, operand(context)
                    value = binary(context, symbol, left, previous) != negated
            return value

        return run

    def _piped(self, subject: Node, call: Node) -> Run:
        return self._call(*call.children, subject)

    def _call(self, token: str, arguments: Node, *piped: Node) -> Run:
        name, nodes = str(token), [*piped, *arguments.children]
        return self._apply(name, _find(name, LOOPS if name in LOOPS else _GLOBALS), nodes)

    def _apply(self, name: str, function: Function, nodes: list[Node]) -> Run:
        call = function.bind(name, len(nodes))
        self.size += 3
        arguments = [
            self._predicate(node, name)
            if i == 1 and name in LOOPS
            else self.compile(node, name == "get" and not i)
            for i, node in enumerate(nodes)
        ]
        return lambda context: call(context, [argument(context) for argument in arguments])

    def _predicate(self, node: Node, function: str) -> Run:
        names = _POINTERS if function == "reduce" else _POINTERS[:2]
        self.bound += names
        before, body = self.size, self.compile(node)
        cost = self.size - before
        del self.bound[-len(names) :]

        def run(context: Context) -> Any:
            def each(index: int, element: Any, total: Any = None) -> Any:
                context.spend(cost)
                outer = context.locals
                context.locals = outer | dict(zip(names, (element, index, total), strict=False))
                result = body(context)
                context.locals = outer
                return result

            return each

        return run

    def _path(self, head: Node, *trailers: Node, optional: bool) -> Run:
        name = str(head.children[0]) if head.data == "name" else None
        optional = optional or any(trailer.data.startswith("maybe") for trailer in trailers)
        if name is None:
            start = self.compile(head)
        elif name in _CONSTANTS:
            start = _constant(_CONSTANTS[name])
        elif name in self.bound:
            start = self._pointer(name)
        elif name == "sprig" and trailers and trailers[0].data == "method":
            token, arguments = trailers[0].children
            start = self._apply(f"sprig.{token}", _find(str(token), SPRIG, "sprig."), arguments.children)
            trailers = trailers[1:]
        else:
            count = next(
                (i for i, t in enumerate(trailers) if t.data not in ("member", "maybe")), len(trailers)
            )
            start, trailers = self._variable(name, trailers[:count], optional), trailers[count:]
        steps = [(trailer.data.startswith("maybe"), self._trailer(trailer)) for trailer in trailers]

        def run(context: Context) -> Any:
            value = start(context)
            for maybe, step in steps:
                if maybe and value is None:
                    return None
                value = step(context, value)
            return value

        return run if steps else start

    def _variable(self, root: str, trailers: tuple[Node, ...], optional: bool) -> Run:
        nodes = [trailer.children[0] for trailer in trailers]
        keys, known = [self.compile(node) for node in nodes], [root]
        for node, key in zip(nodes, keys, strict=True):
            if node.data not in ("field", "string") or "\0" in node.children[0]:
                break
            known.append(key(Context({})))
        self.references.append(Reference(".".join(known), True, len(known) <= len(nodes), optional))

        def run(context: Context) -> Any:
            path = [root, *[key(context) for key in keys]]
            context.weigh(path)
            count = next((i for i, key in enumerate(path) if not isinstance(key, str)), len(path))
            context.spend(count * count // 8)
            value = lookup(context, path[:count], optional)
            for key in path[count:]:
                value = None if value is None and optional else member(value, key)
            return value

        return run

    def _trailer(self, node: Node) -> Callable[[Context, Any], Any]:
        if node.data == "slice":
            start, stop = (
                _constant(default) if bound is None else self.compile(bound)
                for bound, default in zip(node.children, (0, None), strict=True)
            )
            return lambda context, value: cut(context, value, start(context), stop(context))
        if node.data.endswith("method"):
            name, nodes = str(node.children[0]), node.children[1].children
            call, arguments = _find(name, METHODS).bind(name, len(nodes) + 1), self._array(*nodes)
            self.size += 4
            return lambda context, value: call(context, [value, *arguments(context)])
        key = self.compile(node.children[0])
        return lambda context, value: member(value, key(context))


_GLOBALS = BUILTINS | LOOPS
