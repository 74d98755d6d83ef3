"""A resource template's flags and conditions, as both validation and the executor read them."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from framework_ctl.api.labels import Selector, matches, parse_selector
from framework_ctl.api.resources import JSON

_WRITES = ("create", "apply", "replace")
_READS = ("get", "delete")
_SWITCH = {"true": True, "false": False}
# The actions that take each flag, and what its values mean. The first is what the bare flag means.
_FLAGS: dict[str, tuple[tuple[str, ...], dict[str, Any] | None]] = {
    "--namespace": ((*_WRITES, *_READS, "patch"), None),
    "--selector": (_READS, None),
    "--ignore-not-found": (_READS, _SWITCH),
    "--all": (("delete",), _SWITCH),
    "--wait": (("delete",), _SWITCH),
    "--cascade": (("delete",), {each: each.title() for each in ("background", "foreground", "orphan")}),
    "--validate": (
        _WRITES,
        {"true": "Strict", "strict": "Strict", "warn": "Warn", "false": "Ignore", "ignore": "Ignore"},
    ),
    # Apply always works so.
    "--server-side": (("apply",), {"true": True}),
    "--force-conflicts": (("apply",), {"true": True}),
}
_SHORT = {"-n": "--namespace", "-l": "--selector"}
_TERM = re.compile(r"(?:\([^()]*\)|[^,])+")
_COMPARISON = re.compile(r"([\w./-]+)\s*([<>])\s*(-?\d{1,19})")


class Flags(NamedTuple):
    # The type and the names of objects, if the flags give them.
    kind: str
    names: list[str]
    namespace: str
    selector: str
    ignore_not_found: bool
    wait: bool
    propagation: str
    validation: str

    @property
    def lists(self) -> bool:
        return bool(self.kind) and not self.names


def _long_name(action: str, name: str) -> str:
    known = [flag for flag, (actions, _) in _FLAGS.items() if action in actions]
    if _SHORT.get(name, name) not in known:
        raise ValueError(f"the flag {name} is not supported; {action} takes {', '.join(known)}")
    return _SHORT.get(name, name)


def check_flag_names(action: str, words: Iterable[str]) -> None:
    """What can be checked while the words still hold tags. Raises ValueError."""
    for word in words:
        if (name := word.partition("=")[0]).startswith("-") and "{{" not in name:
            _long_name(action, name)


def parse_flags(action: str, words: Iterable[str]) -> Flags:
    """Raises ValueError, which names a flag that is not supported."""
    rest, plain = iter(words), []
    given: JSON = {}
    for word in rest:
        if not word.startswith("-"):
            plain.append(word)
            continue
        name, equals, value = word.partition("=")
        name = _long_name(action, name)
        meanings = _FLAGS[name][1]
        if meanings is None:
            given[name] = value if equals else next(rest, "")
            if not given[name].strip():
                raise ValueError(f"the flag {name} needs a value")
        elif equals and value not in meanings:
            raise ValueError(f"the flag {name} can be {' or '.join(meanings)}, not {value!r}")
        else:
            given[name] = meanings[value if equals else next(iter(meanings))]
    kind, names = _objects(plain)
    many = given.get("--selector") or given.get("--all")
    if kind and action in _WRITES:
        raise ValueError(f"the flag {plain[0]!r} is not supported: {action} takes objects from the manifest")
    if many and (names or not kind):
        raise ValueError("--selector and --all go with a resource type and no names")
    if kind and not names and not many and action != "get":
        raise ValueError(f"the flags don't say which {kind} to {action}")
    return Flags(
        kind,
        names,
        given.get("--namespace", ""),
        given.get("--selector", ""),
        given.get("--ignore-not-found", False),
        given.get("--wait", True),
        given.get("--cascade", "Background"),
        given.get("--validate", "Strict"),
    )


def _objects(words: list[str]) -> tuple[str, list[str]]:
    """From `TYPE NAME...` or `TYPE/NAME...`."""
    pairs = [word.partition("/") for word in words]
    kinds = {kind for kind, slash, _ in pairs if slash} or set(words[:1])
    names = [name for _, _, name in pairs] if any(slash for _, slash, _ in pairs) else words[1:]
    if len(kinds) > 1 or not all([*kinds, *names]):
        raise ValueError("the flags must name objects of one type, as TYPE NAME... or TYPE/NAME...")
    return next(iter(kinds), ""), names


class Term(NamedTuple):
    """One part of a condition: a label selector's requirement, whose key is a path in the object."""

    text: str
    path: str
    selector: Selector = ()
    sign: str = ""
    bound: int = 0

    def holds(self, obj: JSON) -> bool:
        value: Any = obj
        for key in self.path.split("."):
            members = {str(n): each for n, each in enumerate(value)} if isinstance(value, list) else value
            if not isinstance(members, dict) or key not in members:
                return not self.sign and matches(self.selector, {})
            value = members[key]
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
        if not self.sign:
            return matches(self.selector, {self.path: text})
        if not re.fullmatch(r"-?\d{1,19}", text):
            return False
        return int(text) > self.bound if self.sign == ">" else int(text) < self.bound


def parse_condition(text: str) -> list[Term]:
    """Such as `status.phase in (Failed, Error), status.failed > 0`. Raises ValueError."""
    terms = []
    for part in filter(None, map(str.strip, _TERM.findall(text))):
        if found := _COMPARISON.fullmatch(part):
            terms.append(Term(part, found[1], sign=found[2], bound=int(found[3])))
            continue
        try:
            selector = parse_selector(part)
        except ValueError:
            raise ValueError(
                f"{part!r} is no condition: write it like a label selector, such as status.phase == Done"
            ) from None
        terms.append(Term(part, selector[0].key, selector))
    return terms
