"""Runs the step's command as an init process would: signals go on to it, and orphans are reaped."""

import os
import select
import signal
from _thread import allocate_lock, start_new_thread
lazy from collections.abc import Callable, Mapping, Sequence

from framework_ctl.executor.orders import Failure

type Listener = Callable[[bytes], object]

# How long a process left in the background, such as a `tee`, may go on writing after the command ends.
_LINGER_SECONDS = 1.0
_SENT_BY_KERNEL = 0x80

_SIGNALS = {
    signal.SIGCHLD,
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGWINCH,
    signal.SIGCONT,
    signal.SIGALRM,
    signal.SIGABRT,
    signal.SIGPWR,
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_STOPS = {signal.SIGINT, signal.SIGTERM}
# Those of them that have arrived.
_stops_received: list[int] = []


def pause(seconds: float) -> int:
    """Waits, unless the container is or was told to stop: then it gives that signal's exit code."""
    if not _stops_received and (received := signal.sigtimedwait(_STOPS, seconds)):
        _stops_received.append(received.si_signo)
    return 128 + _stops_received[0] if _stops_received else 0


def hold_signals() -> None:
    """Call before any thread starts. Signals then wait for `run_command`, and never cut a report short."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


class _Tap:
    """A pipe that stands in for one of our output streams, and shows what passes to its listeners."""

    def __init__(self, stream: int, listeners: Sequence[Listener]) -> None:
        self.stream = stream
        self._listeners = listeners
        self._outlet, self.inlet = os.pipe()
        # A command that changes its user must still be able to open /dev/stdout.
        os.fchmod(self.inlet, 0o622)
        self._open = allocate_lock()
        self._passing = allocate_lock()
        self._stopped = False

    def start(self) -> None:
        os.close(self.inlet)
        os.set_blocking(self._outlet, False)
        self._open.acquire()
        start_new_thread(self._pump, ())

    def _pump(self) -> None:
        while select.select([self._outlet], [], []):
            with self._passing:
                if self._stopped or not self._pass_on():
                    break
        self._open.release()

    def _pass_on(self) -> bool:
        """Empties the pipe once. False at its end."""
        try:
            chunk = os.read(self._outlet, 1 << 20)
        except BlockingIOError:
            return True
        for listener in self._listeners:
            listener(chunk)
        rest = memoryview(chunk)
        while rest:
            try:
                rest = rest[os.write(self.stream, rest) :]
            except BlockingIOError:
                # The command may share this stream as its stderr, and have made it non-blocking.
                select.select([], [self.stream], [])
            except OSError:
                break  # Nobody reads the log any more, but the result is still wanted.
        return bool(chunk)

    def finish(self) -> None:
        """Returns once all that the command wrote has passed, however slowly the log is read."""
        if not self._open.acquire(timeout=_LINGER_SECONDS):
            self._stopped = True
            with self._passing:
                self._pass_on()


def run_command(
    command: Sequence[str], environment: Mapping[bytes, bytes], listeners: Mapping[int, Sequence[Listener]]
) -> int:
    """Returns the exit code as a shell gives it. An output stream with no listener is simply inherited."""
    taps = [_Tap(stream, listening) for stream, listening in listeners.items() if listening]
    # The command shares a process group with us alone, so a signal can reach all that it starts.
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    try:
        pid = os.posix_spawnp(
            command[0],
            list(command),
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, tap.inlet, tap.stream) for tap in taps],
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except (OSError, ValueError) as error:
        raise Failure(f"can't start {command[0]!r}: {getattr(error, 'strerror', error)}") from None
    for tap in taps:
        tap.start()
    code = _supervise(pid)
    for tap in taps:
        tap.finish()
    return code if code >= 0 else 128 - code


def _supervise(pid: int) -> int:
    while True:
        received = signal.sigwaitinfo(_SIGNALS)
        if received.si_signo in _STOPS:
            _stops_received.append(received.si_signo)
        if received.si_signo == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == pid:
                    return os.waitstatus_to_exitcode(ended[1])
        # What we or the terminal sent has already reached the whole group.
        elif received.si_pid != os.getpid() and received.si_code != _SENT_BY_KERNEL:
            os.kill(0, received.si_signo)
            try:
                if os.getpgid(pid) != os.getpid():
                    os.kill(pid, received.si_signo)
            except PermissionError:
                pass  # It has become another user.
