"""A sidecar that keeps credentials out of `main`: it writes this step's result and uploads its artifacts.

Each connection carries one line of JSON each way. A file travels as a descriptor that `main` opened, so
`main` can't make the courier read anything that `main` can't read itself.
"""

import json
import os
import signal
import socket
import threading
import time
from contextlib import suppress

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.resources import JSON
from framework_ctl.executor.orders import Failure
from framework_ctl.executor.outputs import OUTPUTS_LIMIT
lazy from framework_ctl.executor.artifacts import Uploader
lazy from framework_ctl.executor.results import Reporter

SOCKET = f"{layout.SHARED}/courier.sock"
# The courier starts just before `main`, and the kubelet restarts it if it dies.
_PATIENCE_SECONDS = 120.0


def ask(request: JSON, descriptor: int | None = None) -> None:
    """Has the courier do something. Every request is safe to repeat."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(SOCKET)
                socket.send_fds(connection, [b" "], [] if descriptor is None else [descriptor])
                connection.sendall(_line(request))
                with connection.makefile("rb") as reply:
                    problem = json.loads(reply.readline())
                if request.get("outputs") is not None:
                    # Left open until we exit, which tells the courier that `main` has ended.
                    connection.detach()
            break
        except (OSError, ValueError) as error:
            if time.monotonic() > deadline:
                raise Failure(f"the executor's sidecar does not answer: {error}") from None
            time.sleep(0.05)
    if problem:
        raise Failure(problem)


def _line(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="surrogateescape") + b"\n"


def serve(orders: JSON) -> None:
    """Serves until `main` has ended."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    reporter, uploader = Reporter(orders["result"]), Uploader(orders)

    def answer(connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream, suppress(OSError):
            descriptors = socket.recv_fds(connection, 1, 1)[1]
            problem, request = None, {}
            try:
                request = json.loads(stream.readline(2 * OUTPUTS_LIMIT).decode(errors="surrogateescape"))
                if descriptors:
                    uploader.upload(request["slot"], request["name"], descriptors[0])
                else:
                    reporter.report(request["outputs"], request["progress"])
            except Exception as error:
                problem = str(error) or repr(error)
            for descriptor in descriptors:
                os.close(descriptor)
            connection.sendall(_line(problem))
            if request.get("outputs") is not None and not stream.read(1):
                # The kubelet would take seconds to come round to stopping us.
                os._exit(0)

    with suppress(FileNotFoundError):
        os.unlink(SOCKET)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(SOCKET)
        os.chmod(SOCKET, 0o666)
        listener.listen()
        while True:
            threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()
