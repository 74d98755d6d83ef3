"""The grammar of expr-lang, and its literals."""

import re

from .errors import ExpressionError
from .scanner import HOLE

# `not` binds more loosely than `*`, and `??` more tightly than anything, as in expr-lang.
GRAMMAR = rf"""
?start: sequence
?sequence: expr (";" expr)* ";"? | (expr ";")* let
let: "let" NAME "=" expr ";" sequence
?expr: pipe | pipe "?" expr ":" expr -> choice | pipe "?" ":" expr -> elvis | branch
branch: "if" expr "{{" sequence "}}" "else" ("{{" sequence "}}" | branch)
?pipe: either | pipe "|" call -> piped
?either: both (_OR both)*
?both: comparison (_AND comparison)*
?comparison: span (relation span)*
!relation: COMPARE | "not"? ("in" | "matches" | "contains" | "startsWith" | "endsWith")
?span: sum (DOTS sum)*
?sum: negated ((PLUS | MINUS) negated)*
?negated: product | ("not" | "!") negated -> negation
?product: signed (TIMES signed)*
?signed: power | (PLUS | MINUS) signed -> sign
?power: coalesce (POWER signed)?
?coalesce: postfix ("??" fallback)*
?fallback: postfix | (PLUS | MINUS) fallback -> sign
?postfix: atom trailer*
?trailer: "." field -> member | _MAYBE field -> maybe | _MAYBE "[" expr "]" -> maybe
    | "[" expr "]" -> member | "[" [expr] ":" [expr] "]" -> slice | "." NAME arguments -> method
    | _MAYBE NAME arguments -> maybe_method
field: NAME | TAG
?atom: NAME -> name | NUMBER -> number | STRING -> string | TAG -> tag | call
    | POINTER -> pointer | "." field -> implicit | "(" sequence ")" -> group
    | "[" (expr ("," expr)* ","?)? "]" -> array | "{{" (pair ("," pair)* ","?)? "}}" -> map
pair: (NAME | NUMBER | STRING | TAG | "(" sequence ")") ":" expr
call: NAME arguments
arguments: "(" (argument ("," argument)* ","?)? ")"
?argument: expr | "{{" sequence "}}"
_OR: /\|\||or\b/
_AND: /&&|and\b/
_MAYBE: /\?\.(?![0-9])/
COMPARE: /[=!]=|[<>]=?/
DOTS: ".."
PLUS: "+"
MINUS: "-"
TIMES: /[*\/%]/
POWER.2: /\*\*|\^/
POINTER: /#\w*/
TAG.2: /\w*({HOLE}\w*)+/
NAME: /([^\W\d]|\$)[\w$]*/
NUMBER: /0[xXoObB]\w+|([0-9][0-9_]*(\.(?!\.)[0-9_]*)?|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?/
STRING: /"([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'|`[^`]*`/
COMMENT.3: /\/\/[^\n]*|\/\*(.|\n)*?\*\//
%ignore COMMENT
%ignore /\s+/
"""
_ESCAPE = re.compile(r"\\(?:[xX]([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|([0-3][0-7]{2})|(.?))")
_LETTERS = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))


def unescape(text: str) -> str:
    def one(escape: re.Match[str]) -> str:
        if escape[5] is None:
            code = int(escape[4], 8) if escape[4] else int(escape[0][2:], 16)
            if code <= 0x10FFFF and not 0xD800 <= code < 0xE000:
                return chr(code)
        elif escape[5] in _LETTERS:
            return _LETTERS[escape[5]]
        raise ExpressionError(
            f"invalid escape {escape[0]} in a string: double the backslash, or use backticks"
        )

    return _ESCAPE.sub(one, text)


def number(token: str) -> int | float:
    digits = token.replace("_", "").lower()
    try:
        if digits[:2] in ("0x", "0o", "0b"):
            value = int(digits, 0)
        elif digits.isdigit():
            value = int(digits)
        else:
            return float(digits)
        if value < 2**63:
            return value
    except ValueError:
        pass
    raise ExpressionError(f"invalid number {token[:40]}")
