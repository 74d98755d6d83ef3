"""Carries out one action, and reports whatever comes of it."""

import os
import signal
import tempfile
from importlib import import_module
from pathlib import Path

from framework_ctl.api.executor_layout import EXECUTOR_FAILED
from framework_ctl.api.resources import JSON
from framework_ctl.executor.actions.task import Task, Unmet
from framework_ctl.executor.artifacts import blamed_on, load_inputs, locate
from framework_ctl.executor.orders import Failure
from framework_ctl.executor.outputs import check_size
from framework_ctl.executor.packing import LogFile
from framework_ctl.executor.process import hold_signals
from framework_ctl.executor.step import conclude

# Each has a module of its name, with a function `act(task)`.
_TEMPLATES = ("http", "resource", "data")


class _Stopped(SystemExit):
    """Libraries let this kind of exception through."""


def _stop(number: int, _: object) -> None:
    hold_signals()
    raise _Stopped(128 + number)


def run_action(orders: JSON) -> int:
    task = Task(orders, LogFile(orders["scratch"]) if orders["logs"] else None)
    code, problems = 0, []
    try:
        try:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, _stop)
            _act(task)
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
    except _Stopped as stop:
        code = int(stop.code or 0)
    except Unmet as error:
        code, problems = 1, [str(error)]
    except Exception as error:
        code, problems = EXECUTOR_FAILED, [str(error) if isinstance(error, Failure) else repr(error)]
    try:
        check_size(task.outputs)
    except Failure as error:
        task.outputs.clear()
        problems.append(str(error))
    if task.log:
        task.log.write("".join(f"{problem}\n" for problem in problems).encode(errors="replace"))
    return conclude(orders, code, task.outputs, problems, task.log)


def _act(task: Task) -> None:
    orders = task.orders
    for artifact in task.action.get("deleteArtifacts", ()):
        with blamed_on("can't delete an artifact"):
            locate(artifact, orders).delete(loose="none" in artifact.get("archive", ()))
    with tempfile.TemporaryDirectory(dir=orders["scratch"]) as folder:
        # Only we read them, and our root is read-only.
        inputs = [each | {"path": os.path.join(folder, str(n))} for n, each in enumerate(orders["inputs"])]
        load_inputs(orders | {"inputs": inputs})
        task.inputs = {each["name"]: Path(each["path"]) for each in inputs}
        for kind in task.action.keys() & _TEMPLATES:
            import_module(f"{__package__}.{kind}").act(task)
