"""The standard streams, which may be closed from the start, fill a disk or lose their reader."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_listeners: list[Callable[[OSError], None]] = []


class _Outlet(io.FileIO):
    """Reports the first write that fails, and discards all from then on."""

    def __init__(self, descriptor: int, title: str) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._title = title
        self._lost = False

    def write(self, data: Any, /) -> int:
        if not self._lost:
            try:
                return super().write(data)
            except OSError as error:
                self._lost = True
                named = type(error)(f"cannot write to {self._title}: {error.strerror}")
                if not _listeners:
                    raise named from None
                _listeners[-1](named)
        return len(data)


def _guarded(stream: TextIO, title: str) -> TextIO:
    outlet = _Outlet(stream.fileno(), title)
    unbuffered = getattr(stream, "write_through", False)
    return io.TextIOWrapper(
        outlet if unbuffered else io.BufferedWriter(outlet),
        stream.encoding,
        stream.errors,
        line_buffering=bool(stream.line_buffering),
        write_through=unbuffered,
    )


def prepare() -> None:
    """Call it before any file is opened: that would take the number of a closed stream."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # It gets the lowest free number, which is this stream's.
            os.set_inheritable(descriptor := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False))
    sys.stdout = _guarded(sys.stdout, "standard output")
    sys.stderr = _guarded(sys.stderr, "standard error")


@contextmanager
def failures_told_to(listener: Callable[[OSError], None]) -> Iterator[None]:
    """Inside, a write that fails raises nothing."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
