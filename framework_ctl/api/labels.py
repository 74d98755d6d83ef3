"""Label selectors."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from framework_ctl.api.resources import JSON

_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)\s*(?:,|$)"
)


class Requirement(NamedTuple):
    key: str
    # None asks only whether the key is there.
    values: frozenset[str] | None
    negated: bool = False


Selector = tuple[Requirement, ...]


@lru_cache(maxsize=256)
def parse_selector(text: str) -> Selector:
    """Reads kubectl's form, such as `a=b,!c,d in (e,f)`. Raises ValueError."""
    requirements = []
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term:
            raise ValueError(f"invalid label selector {text!r} at {text[position:]!r}")
        position = term.end()
        listed = term["value"] if term["sign"] else term["values"]
        values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
        negated = bool(term["absent"]) or term["sign"] == "!=" or term["word"] == "notin"
        requirements.append(Requirement(term["absent"] or term["key"], values, negated))
    return tuple(requirements)


def object_selector(selector: JSON) -> Selector:
    """Reads the `matchLabels` and `matchExpressions` form."""
    exact = [Requirement(key, frozenset([value])) for key, value in selector.get("matchLabels", {}).items()]
    return tuple(exact) + tuple(
        Requirement(
            term["key"],
            frozenset(term.get("values", ())) if term["operator"] in ("In", "NotIn") else None,
            term["operator"] in ("NotIn", "DoesNotExist"),
        )
        for term in selector.get("matchExpressions", ())
    )


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(
        (key in labels if values is None else labels.get(key) in values) != negated
        for key, values, negated in selector
    )
