"""The executor inside `main`: run the command, then report its outputs, then exit as it did."""

import json
import os

from framework_ctl.api import executor_layout as layout
from framework_ctl.executor.orders import Failure, announce, user_environment
from framework_ctl.executor.outputs import Tail, check_size, read_parameter
from framework_ctl.executor.process import Listener, hold_signals, run_command

# Lazy, so that HTTP and TLS take none of the container's memory while the command runs.
lazy from framework_ctl.api.resources import JSON
lazy from framework_ctl.executor.artifacts import load_inputs
lazy from framework_ctl.executor.courier import ask
lazy from framework_ctl.executor.members import Member
lazy from framework_ctl.executor.packing import LogFile, save_outputs
lazy from framework_ctl.executor.progress import Progress
lazy from framework_ctl.executor.results import Reporter

IMAGE_CONFIG = f"{layout.SHARED}/image.json"
_REPORTING = ("captureResult", "parameters", "progress", "outputs", "logs", "result")


def run_step(orders: JSON, arguments: list[str]) -> int:
    hold_signals()
    environment = user_environment()
    # The image's OpenSSL settings are for its own copy of the library, not for ours.
    os.environ["OPENSSL_CONF"] = os.devnull
    # The tasks of a role share their orders, and only one of them reports.
    if len(set(orders.get("onlyIf", ()))) > 1:
        orders = {key: value for key, value in orders.items() if key not in _REPORTING}
    member = None
    if "member" in orders:
        member = Member(**orders["member"])
    command = _full_command(orders, arguments)
    if orders.get("inputs"):
        load_inputs(orders)

    stdout = Tail()
    listeners: dict[int, list[Listener]] = {1: [stdout.write] if orders.get("captureResult") else [], 2: []}
    log = progress = None
    if orders.get("logs"):
        log = LogFile(orders["scratch"])
        for listening in listeners.values():
            listening.append(log.write)
    if orders.get("progress"):
        progress = Progress(orders["scratch"], lambda value: _report(orders, None, value))
        environment[b"ARGO_PROGRESS_FILE"] = progress.path.encode()

    problems: list[str] = []
    if member is None:
        code = run_command(command, environment, listeners)
    else:
        try:
            code = member.run(command, environment, listeners, stdout.clear)
        except Failure as error:
            problems.append(str(error))
            code, orders["parameters"] = layout.EXECUTOR_FAILED, ()
        member.end(code)
    outputs = _collect(orders, stdout, problems, failed=code != 0)
    return conclude(orders, code, outputs, problems, log, progress)


def conclude(
    orders: JSON,
    code: int,
    outputs: JSON,
    problems: list[str],
    log: LogFile | None,
    progress: Progress | None = None,
) -> int:
    """Saves the artifacts, reports, and gives the container's exit code."""
    if (orders.get("outputs") or log) and (saved := save_outputs(orders, log, problems, failed=code != 0)):
        outputs["artifacts"] = saved
    if "result" in orders:
        try:
            _report(orders, outputs, progress.finish() if progress else None)
        except Failure as error:
            problems.insert(0, str(error))
    if not problems:
        return code
    # A command that failed keeps its own code, which retry rules may test.
    announce(orders, "; ".join(problems))
    return code or layout.EXECUTOR_FAILED


def _full_command(orders: JSON, arguments: list[str]) -> list[str]:
    """Kubernetes' rule: with no `command`, the image's entrypoint gets `args`, or else the image's own."""
    if "image" not in orders and "lookUp" not in orders:
        return arguments
    image = orders.get("image")
    if image is None:
        try:
            with open(IMAGE_CONFIG) as file:
                image = json.load(file)[orders["lookUp"]]
        except FileNotFoundError:
            raise Failure(
                "the image's command is unknown: set `command`, or list the image under `images`"
            ) from None
    command = [*(image.get("Entrypoint") or ()), *(arguments or image.get("Cmd") or ())]
    if not command:
        raise Failure("neither the container nor its image names a command")
    return command


def _collect(orders: JSON, stdout: Tail, problems: list[str], *, failed: bool) -> JSON:
    """A command that failed is not blamed for what it didn't write, which would hide the cause."""
    outputs: JSON = {"result": stdout.text()} if orders.get("captureResult") else {}
    try:
        for name, path, default in orders.get("parameters", ()):
            if failed and default is None and not os.path.exists(path):
                continue
            try:
                parameter = read_parameter(name, path, default)
            except Failure as error:
                problems.append(str(error))
            else:
                outputs.setdefault("parameters", []).append(parameter)
        check_size(outputs)
    except Failure as error:
        problems.append(str(error))
        return {}
    return outputs


def _report(orders: JSON, outputs: JSON | None, progress: str | None) -> None:
    if orders.get("courier"):
        ask({"outputs": outputs, "progress": progress})
    else:
        orders.setdefault("reporter", Reporter(orders["result"])).report(outputs, progress)
