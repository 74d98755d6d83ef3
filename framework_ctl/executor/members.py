"""A container of a set: it waits for its dependencies, is retried, and tells the others how it ended.

Each member keeps a file in a shared folder locked while it lives, and writes its exit code there. The kernel
drops the lock of one that is killed, so an unlocked file with no code tells of that too.
"""

import fcntl
import os
import time
from contextlib import suppress
lazy from collections.abc import Callable, Mapping, Sequence

from framework_ctl.executor.orders import Failure, warn
from framework_ctl.executor.process import Listener, pause, run_command

# The kubelet tries to start a member before its dependents, so one that stays away this long can't start.
_START_SECONDS = 300
_LONGEST_PAUSE = 0.2
_SUCCEEDED = "exited with code 0"


class Member:
    def __init__(
        self,
        folder: str,
        name: str,
        needs: Sequence[str],
        outlasts: Sequence[str],
        retries: int,
        delay: float,
        log: bool,
    ) -> None:
        self._folder, self._needs, self._outlasts = folder, needs, outlasts
        self._retries, self._delay = retries, delay
        self._give_up = time.monotonic() + _START_SECONDS
        self._log = self._create(f"{name}.log") if log else None
        # Nobody may see the file before it is locked.
        self._own = self._create(f"{name}.new")
        fcntl.flock(self._own, fcntl.LOCK_EX)
        os.rename(f"{folder}/{name}.new", f"{folder}/{name}")

    def _create(self, name: str) -> int:
        descriptor = os.open(f"{self._folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # Each member may run as another user.
        os.fchmod(descriptor, 0o644)
        return descriptor

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[bytes, bytes],
        listeners: Mapping[int, Sequence[Listener]],
        before_retry: Callable[[], None],
    ) -> int:
        if stopped := self._wait_for(self._needs, must_succeed=True):
            return stopped
        if self._log is not None:
            listeners = {stream: [*each, self._write_log] for stream, each in listeners.items()}
        code = run_command(command, environment, listeners)
        for retry in range(1, self._retries + 1):
            if not code or pause(self._delay):
                break
            warn(f"the command exited with code {code}; retry {retry} of {self._retries}")
            before_retry()
            code = run_command(command, environment, listeners)
        return code

    def end(self, code: int) -> None:
        """Lets the dependents go on, then waits for those whose files are among this member's outputs."""
        os.write(self._own, f"exited with code {code}".encode())
        os.close(self._own)
        self._wait_for(self._outlasts, must_succeed=False)

    def _write_log(self, chunk: bytes) -> None:
        try:
            while chunk and self._log is not None:
                chunk = chunk[os.write(self._log, chunk) :]
        except OSError as error:
            self._log = None
            warn(f"the archived log is cut short: {error.strerror}")

    def _wait_for(self, names: Sequence[str], *, must_succeed: bool) -> int:
        """Returns 0, or the exit code for a signal that ended the wait."""
        seconds = 0.005
        while True:
            endings = {name: self._ending(name) for name in names}
            for name, ending in endings.items():
                if must_succeed and ending not in (None, _SUCCEEDED):
                    raise Failure(f"its dependency {name!r} {ending}")
            if not (names := [name for name, ending in endings.items() if ending is None]):
                return 0
            if stopped := pause(seconds):
                return stopped
            seconds = min(seconds * 1.2, _LONGEST_PAUSE)

    def _ending(self, name: str) -> str | None:
        with suppress(BlockingIOError):
            try:
                with open(f"{self._folder}/{name}") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    return file.read() or "was killed, or could not run its command"
            except FileNotFoundError:
                if time.monotonic() > self._give_up:
                    return f"did not start within {_START_SECONDS} seconds"
        return None
