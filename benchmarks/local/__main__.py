"""Prints a table for each part that is named, or for all: short and long runs, a fan-out beside its floor of
bare sandboxes, reading a stored run, and the executor.
"""

import argparse
import compileall
import json
import tempfile
from pathlib import Path

import yaml

import states
from benchmarks.kinds import FRAMEWORKS
from benchmarks.local import executor, sandboxes
from benchmarks.local.stored import store_run
from benchmarks.local.timing import Work, cost_of, framework_ctl, in_turns, median_of, python
from benchmarks.rows import Job
from benchmarks.workflows import workflow
from framework_ctl import __file__ as package_file
from framework_ctl.api.resources import FRAMEWORK, JSON

_UNIT = '`python -c "import pydantic"`'


def _heading(*titles: str) -> None:
    print()
    _row(*titles)
    print("|" + "---|" * len(titles))


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _saved(folder: Path, job: JSON, suffix: str = ".yaml") -> Path:
    file = Path(tempfile.mkdtemp(dir=folder), f"job{suffix}")
    file.write_text(json.dumps(job) if suffix == ".json" else yaml.safe_dump(job))
    return file


def _run(file: Path, terminal: bool = False) -> Work:
    """A run after the first also removes the one before it, as a user's would."""
    state = file.with_name("state")
    return framework_ctl("run", "--runtime", "sandbox", "--state-dir", state, file, terminal=terminal)


def _fan(width: int) -> JSON:
    return workflow("job", Job(width + 1, shape="fan"))


def _short(folder: Path) -> None:
    step = workflow("job", Job(1, shape="plain-chain"))
    [task] = FRAMEWORKS.objects("job", Job(1))
    task |= {"apiVersion": FRAMEWORK.api_version, "kind": FRAMEWORK.kind}
    works = {
        _UNIT: python("-c", "import pydantic"),
        "`lint`, one step": framework_ctl("lint", _saved(folder, step)),
        "`run`, one step": _run(_saved(folder, step)),
        "`run`, one step, on a terminal": _run(_saved(folder, step), terminal=True),
        "`run`, one step, as JSON": _run(_saved(folder, step, ".json")),
        "`run`, a Framework of one task": _run(_saved(folder, task)),
        "`run`, a chain of 10 that pass outputs": _run(
            _saved(folder, workflow("job", Job(10, shape="chain")))
        ),
        "`run`, a fan-out of 10 with a join": _run(_saved(folder, _fan(10))),
    }
    costs = in_turns(works, 9)
    _heading("Median of 9", "Seconds", "CPU seconds", "× `import pydantic`")
    for title, cost in costs.items():
        _row(title, f"{cost.seconds:.3f}", f"{cost.cpu:.3f}", f"{cost.seconds / costs[_UNIT].seconds:.1f}")


def _long(folder: Path) -> None:
    jobs = {
        "a chain of 200 that pass outputs": workflow("job", Job(200, shape="chain")),
        "a fan-out of 2,000 with a join": _fan(2000),
    }
    _heading("One run", "Seconds", "CPU seconds")
    for title, job in jobs.items():
        cost = cost_of(_run(_saved(folder, job)))
        _row(f"`run`, {title}", f"{cost.seconds:.2f}", f"{cost.cpu:.2f}")


def _floor(folder: Path) -> None:
    count, job = 1000, _fan(1)
    job["spec"]["templates"] = [
        {"name": "main", "steps": [[{"name": "fan", "template": "true", "withSequence": {"count": count}}]]},
        {"name": "true", "container": {"image": "busybox", "command": ["true"]}},
    ]
    rounds = [
        (cost_of(sandboxes.prepare(folder / str(turn), count)), cost_of(_run(_saved(folder, job))))
        for turn in range(3)
    ]
    direct, ours = (median_of([*costs]) for costs in zip(*rounds, strict=True))
    _heading(f"{count:,} × `true`, median of 3", "Seconds", "CPU seconds", "× direct")
    for title, cost in (("The sandboxes, started directly", direct), ("`run`, a fan-out", ours)):
        _row(title, f"{cost.seconds:.2f}", f"{cost.cpu:.2f}", f"{cost.seconds / direct.seconds:.1f}")


def _reading(folder: Path) -> None:
    commands = ("list", "get job", "get job --all", "get job -o json", "logs job", "logs job join")
    sizes, columns = (1000, 10_000), []
    for size in sizes:
        store_run(state := folder / str(size), _fan(size))
        works = {each: framework_ctl(*each.split(), "--state-dir", state) for each in commands}
        columns.append(in_turns(works, 3))
    _heading("A stored fan-out, median of 3", *(f"Seconds, {size:,} steps" for size in sizes))
    for command in commands:
        _row(f"`{command}`", *(f"{costs[command].seconds:.2f}" for costs in columns))


def _executor(_folder: Path) -> None:
    figures = executor.measure(21)
    _heading("The executor", "Value")
    _row("Running `true` and reporting, median of 21", f"{figures.seconds * 1000:.0f} ms")
    _row("Memory while the command runs (`RssAnon`)", f"{figures.own_mib:.1f} MiB")
    _row("Peak memory, with shared libraries (`VmHWM`)", f"{figures.peak_mib:.1f} MiB")


_PARTS = {"short": _short, "long": _long, "floor": _floor, "reading": _reading, "executor": _executor}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.local", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(_PARTS))
    names = parser.parse_args().parts or _PARTS
    if unknown := [name for name in names if name not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(_PARTS)}")
    # As pip does. Under PYTHONDONTWRITEBYTECODE, a checkout would be compiled anew by every command.
    for file in (package_file, states.__file__):
        compileall.compile_dir(Path(file).parent, quiet=1)
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            _PARTS[name](Path(folder))


if __name__ == "__main__":
    main()
