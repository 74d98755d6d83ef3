"""`{{tags}}` in text. There is one pass: a substituted value is data, and is never scanned."""

from typing import Any, cast

from .errors import ExpressionError, Unresolved, shorten
from .limits import check_text, too_deep
from .scanner import Context, Tag, only_tag, scan, tags_in
from .scope import Reference, Scope
lazy from .documents import substitute

__all__ = ["Reference", "Unresolved", "references", "render", "render_document", "render_tree", "sole_name"]


class _Rendering(Context):
    """All the tags of one call share the limits on steps and size."""

    __slots__ = ("size",)

    def __init__(self, scope: Scope, keep_unresolved: bool) -> None:
        super().__init__(scope, keep_unresolved)
        self.size = 0

    def tag(self, tag: Tag) -> str:
        try:
            text = tag.text(self)
        except Unresolved:
            if not self.keep_unresolved:
                raise
            return tag.raw
        self.size += len(text)
        check_text(self.size)
        return text

    def text(self, text: str) -> str:
        result = "".join([part if isinstance(part, str) else self.tag(part) for part in scan(text)])
        return text if result == text else result

    def tree(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value) if "{{" in value else value
        changed = None
        if isinstance(value, dict):
            tagged_keys = False
            for key, old in value.items():
                tagged_keys = tagged_keys or (type(key) is str and "{{" in key)
                if (type(old) is not str or "{{" in old) and (new := self.tree(old)) is not old:
                    changed = changed or dict(value)
                    changed[key] = new
            return self.keys(changed or value) if tagged_keys else changed or value
        if isinstance(value, list):
            items = [self.tree(old) for old in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return items
        return value

    def keys(self, value: dict[Any, Any]) -> dict[Any, Any]:
        renamed = {}
        for old, part in value.items():
            new = self.tree(old)
            if new in renamed:
                raise ExpressionError(f"two keys of one map both become {shorten(new)!r}")
            renamed[new] = part
        return value if list(renamed) == list(value) else renamed


def render(text: str, scope: Scope, *, keep_unresolved: bool = False) -> str:
    """Substitute the tags. One with no value raises Unresolved, or stays with `keep_unresolved`."""
    return _Rendering(scope, keep_unresolved).text(text) if "{{" in text else text


def render_tree[T](value: T, scope: Scope, *, keep_unresolved: bool = False) -> T:
    """Render every string and key of a JSON tree. Parts that don't change are shared, not copied."""
    try:
        return cast(T, _Rendering(scope, keep_unresolved).tree(value))
    except RecursionError:
        raise too_deep() from None


def render_document(text: str, scope: Scope, *, keep_unresolved: bool = False) -> str:
    """Render JSON or YAML text. A value inside a quoted or block string stays inside that string."""
    if "{{" not in text or only_tag(text):
        return render(text, scope, keep_unresolved=keep_unresolved)
    return substitute(text, _Rendering(scope, keep_unresolved).tag)


def references(text: str) -> list[Reference]:
    """The variables that the tags read, each once. Raises on bad syntax and unknown functions."""
    return list(dict.fromkeys(reference for tag in tags_in(text) for reference in tag.references()))


def sole_name(text: str) -> str | None:
    """The variable's name, if the text is nothing but one plain tag."""
    tag = only_tag(text)
    return tag.body if tag and not tag.is_expression and "{{" not in tag.body else None
