"""Follows the file in which a command reports its own progress, as lines of `N/M`."""

import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress

from framework_ctl.executor.orders import Failure, warn

# The wait between two looks doubles, so short steps show progress and long ones cost few requests.
_FIRST_SECONDS = 0.5
_LONGEST_SECONDS = 16.0

_LINE = re.compile(rb"^[ \t]*(\d{1,18})/(\d{1,18})[ \t\r]*$", re.MULTILINE)


class Progress:
    def __init__(self, folder: str, send: Callable[[str], None]) -> None:
        self.path = f"{folder}/progress-{os.urandom(8).hex()}"
        with open(self.path, "x") as file:
            # The command may change its user.
            os.fchmod(file.fileno(), 0o666)
        self._send = send
        self._latest: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def finish(self) -> str | None:
        """The last value. No report is under way once this returns."""
        self._stop.set()
        self._thread.join()
        latest = self._read()
        with suppress(OSError):
            os.unlink(self.path)
        return latest

    def _follow(self) -> None:
        sent, pause = None, _FIRST_SECONDS
        while not self._stop.wait(pause):
            pause = min(pause * 2, _LONGEST_SECONDS)
            if (latest := self._read()) and latest != sent:
                try:
                    self._send(latest)
                    sent = latest
                except Failure as error:
                    warn(f"progress was not reported: {error}")

    def _read(self) -> str | None:
        try:
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_size > 4096:
                    file.seek(-4096, os.SEEK_END)
                    file.readline()
                lines = _LINE.findall(file.read(4096))
        except OSError:
            return self._latest
        for done, total in lines:
            if int(done) <= int(total) != 0:
                self._latest = f"{int(done)}/{int(total)}"
        return self._latest
