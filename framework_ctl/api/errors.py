"""Errors that cross package boundaries."""

from typing import NamedTuple

Path = tuple[str | int, ...]


class ApiError(Exception):
    """A request that failed. `status` is the HTTP status, or 0 when no reply came."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after

    @property
    def in_doubt(self) -> bool:
        """Whether the request may have taken effect, or still may."""
        return self.status in (0, 408) or self.status >= 500

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed if sent again."""
        return self.in_doubt or self.status == 429


class NotSent(ApiError):
    """No connection could be made, so the request surely had no effect."""

    @property
    def in_doubt(self) -> bool:
        return False

    @property
    def transient(self) -> bool:
        return True


class Problem(NamedTuple):
    """One thing wrong with an object, and the field where it is."""

    path: Path
    message: str

    def __str__(self) -> str:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return f"{field.lstrip('.')}: {self.message}" if field else self.message


class InvalidObject(Exception):
    """An object that can't be run as written."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems
