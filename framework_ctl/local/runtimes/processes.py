"""Child processes that never outlive the run. Each costs one file descriptor."""

import asyncio
import errno
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from framework_ctl.local.runtimes.protocol import Output, StartError

_CHUNK = 64 * 1024
# The most that a pipe can hold, in chunks.
_PIPE_CHUNKS = 16
_TOO_LONG = "argument list too long: Linux takes 128 KiB in one argument or variable; pass more in a file"


class Spawner:
    """Starts children, and a janitor that kills them if we die. The janitor keeps `lock` until it has."""

    def __init__(self, lock: int) -> None:
        # Not in the state folder, since a socket's path may only be about 100 bytes long.
        self.socket_folder = Path(tempfile.mkdtemp(prefix="framework-ctl-", dir="/tmp"))
        self._children: set[Child] = set()
        orders, self._orders = os.pipe()
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), self.socket_folder],
            stdin=orders,
            stdout=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
        os.close(orders)

    async def close(self) -> None:
        try:
            for child in self._children:
                child.kill()
            if self._children:
                await asyncio.wait([child.exited for child in self._children])
        finally:
            os.close(self._orders)
            self._janitor.wait()

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        output: Output,
        *,
        cwd: str | Path = "/",
        fds: Sequence[int] = (),
        held_back: bool = False,
    ) -> Child:
        """A child that is not `held_back` by its caller tells the janitor of itself, which costs a fork."""
        reader, writer = os.pipe()
        try:
            popen = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                pass_fds=fds,
                start_new_session=True,
                preexec_fn=None if held_back else self._announce,
            )
        except (OSError, ValueError) as error:
            os.write(self._orders, b"-0\n")
            os.close(reader)
            too_long = isinstance(error, OSError) and error.errno == errno.E2BIG
            raise StartError(_TOO_LONG if too_long else str(error)) from error
        finally:
            os.close(writer)
        os.write(self._orders, b"+%d\n" % popen.pid)
        child = Child(popen, reader, output)
        self._children.add(child)
        child.exited.add_done_callback(lambda _: self._forget(child))
        return child

    def _announce(self) -> None:
        """Runs in the child before its command does, in case we die before we can tell of it."""
        os.write(self._orders, b"?%d\n" % os.getpid())

    def _forget(self, child: Child) -> None:
        self._children.discard(child)
        if self._janitor.returncode is None:
            os.write(self._orders, b"-%d\n" % child.pid)


class Child:
    """A process and its process group, which ends when it does."""

    def __init__(self, popen: subprocess.Popen[bytes], pipe: int, output: Output) -> None:
        self.pid = popen.pid
        self._popen = popen
        self._pipe = pipe
        self._output = output
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)
        threading.Thread(target=self._wait, daemon=True).start()

    def kill(self) -> None:
        if self._popen.returncode is None:
            self._kill_group()

    async def result(self) -> int:
        """The exit code. Cancelling kills the process."""
        try:
            return await asyncio.shield(self.exited)
        finally:
            self.kill()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, _CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._output(data)
        else:
            self._loop.remove_reader(self._pipe)
        return bool(data)

    def _wait(self) -> None:
        code = self._popen.wait()
        self._kill_group()
        with suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._finish, code if code >= 0 else 128 - code)

    def _finish(self, code: int) -> None:
        try:
            for _ in range(_PIPE_CHUNKS):
                if not self._read():
                    break
        finally:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self.exited.set_result(code)
