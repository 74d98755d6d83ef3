"""Times the commands that need no cluster: `python -m benchmarks.local`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.rows import Job
from benchmarks.workflows import workflow

_COMMAND = [sys.executable, "-m", "framework_ctl"]
_RUNS = {
    "one step": Job(1, shape="plain-chain"),
    "a chain of 10 that pass outputs": Job(10, shape="chain"),
    "a chain of 200 that pass outputs": Job(200, shape="chain"),
    "a fan-out of 10 with a join": Job(11, shape="fan"),
    "a fan-out of 2,000 with a join": Job(2001, shape="fan"),
}


def _seconds(command: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return median(times)


def main() -> None:
    unit = _seconds([sys.executable, "-c", "import pydantic"], 9)
    print(f"| Command | Seconds | × `import pydantic` ({unit:.3f} s) |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job.json")

        def show(title: str, job: Job, *arguments: str) -> None:
            file.write_text(json.dumps(workflow("job", job)))
            taken = _seconds([*_COMMAND, *arguments], 3 if job.tasks > 100 else 9)
            print(f"| {title} | {taken:.2f} | {taken / unit:.1f} |", flush=True)

        show("`lint`, one step", _RUNS["one step"], "lint", str(file))
        for title, job in _RUNS.items():
            show(
                f"`run`, {title}",
                job,
                "run",
                "--runtime",
                "sandbox",
                "--state-dir",
                f"{folder}/state",
                str(file),
            )


if __name__ == "__main__":
    main()
