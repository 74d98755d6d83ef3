"""What the pod builder asked for, and how the executor says that it failed."""

import json
import os

from framework_ctl.api import executor_layout as layout
lazy from framework_ctl.api.resources import JSON  # It imports `typing`: a tenth of a step's start-up.

# The kubelet keeps 12 KiB of termination messages for a whole pod.
_MESSAGE_LIMIT = 2048


class Failure(Exception):
    """The executor can't do its part. The text is for the workflow's author."""


def read_orders() -> JSON:
    chunks: list[str] = []
    while chunk := os.environ.get(f"{layout.ORDERS}{len(chunks)}"):
        chunks.append(chunk)
    orders: JSON = json.loads("".join(chunks))
    return orders


def read_secret(orders: JSON, selector: JSON) -> str:
    name, key = selector.get("name", ""), selector.get("key", "")
    value = os.environ.get(f"{layout.SECRET}{orders['secrets'].index([name, key])}")
    if value is None:
        raise Failure(f"secret {name!r} does not exist or has no key {key!r}")
    return value


def user_environment() -> dict[bytes, bytes]:
    """The container's variables, without ours and without those that Python sets for itself."""
    with open("/proc/self/environ", "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    ours = (layout.PRIVATE.encode(), layout.API_SOCKET.encode())
    return {name: value for name, _, value in entries if name and not name.startswith(ours)}


def warn(message: str) -> None:
    os.write(2, f"framework-ctl executor: {message}\n".encode(errors="replace"))


def announce(orders: JSON, message: str) -> None:
    """Puts the cause of a failure in the log and in the container's termination message."""
    warn(message)
    try:
        # Never created: a pod that runs as a plain process has no such file.
        with open(orders.get("messagePath", "/dev/termination-log"), "r+b") as file:
            file.truncate(file.write(message.encode(errors="replace")[:_MESSAGE_LIMIT]))
    except FileNotFoundError:
        pass
    except OSError as error:
        warn(f"can't write the termination message: {error}")
