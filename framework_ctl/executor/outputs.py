"""Turns a command's stdout and files into Argo's `outputs`."""

import json
import os
import stat

from framework_ctl.executor.orders import Failure
lazy from framework_ctl.api.resources import JSON

RESULT_LIMIT = 256 * 1024
# For all of a step's outputs as stored. The API server refuses objects over 1.5 MiB.
OUTPUTS_LIMIT = 1024 * 1024

_ADVICE = f"a step's outputs are limited to {OUTPUTS_LIMIT >> 20} MiB of JSON: pass large data as an artifact"
_REPLACEMENTS = dict.fromkeys(range(0xDC80, 0xDD00), 0xFFFD)


def as_text(data: bytes | bytearray) -> str:
    """As in Go's JSON, each byte that isn't part of a UTF-8 character becomes one U+FFFD."""
    return data.decode(errors="surrogateescape").translate(_REPLACEMENTS)


class Tail:
    """The end of a stream, in bounded memory."""

    def __init__(self) -> None:
        self._data = bytearray()

    def write(self, chunk: bytes) -> None:
        self._data += chunk
        del self._data[: -RESULT_LIMIT - 1]

    def clear(self) -> None:
        self._data.clear()

    def text(self) -> str:
        return as_text(self._data.removesuffix(b"\n")[-RESULT_LIMIT:])


def read_parameter(name: str, path: str, default: str | None) -> JSON:
    try:
        # Without O_NONBLOCK, a named pipe would hold the step for ever.
        with open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                raise Failure(f"output parameter {name!r}: {path} is a pipe, not a file")
            data = file.read(OUTPUTS_LIMIT + 1) or b""
    except FileNotFoundError, NotADirectoryError:
        if default is None:
            raise Failure(
                f"output parameter {name!r}: {path} does not exist, and it has no default"
            ) from None
        return {"name": name, "value": default.removesuffix("\n")}
    except OSError as error:
        raise Failure(f"output parameter {name!r}: can't read {path}: {error.strerror}") from None
    if len(data) > OUTPUTS_LIMIT:
        raise Failure(f"output parameter {name!r}: {path} is too large; {_ADVICE}")
    return {"name": name, "value": as_text(data.removesuffix(b"\n"))}


def check_size(outputs: JSON) -> None:
    if (size := _stored_size(outputs)) > OUTPUTS_LIMIT:
        values = {f"parameter {each['name']!r}": each["value"] for each in outputs.get("parameters", ())}
        values["the result"] = outputs.get("result", "")
        largest = max(values, key=lambda name: _stored_size(values[name]))
        raise Failure(f"the outputs take {size} bytes, and {largest} is the largest; {_ADVICE}")


def _stored_size(value: object) -> int:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # The API server writes each of these as a six-byte escape.
    return len(text.encode()) + 5 * sum(map(text.count, "<>&\u2028\u2029"))
