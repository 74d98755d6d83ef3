"""One run on the real kubelet, in a process with namespaces of its own and no route out."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.measure import Figures, measure
from benchmarks.rows import ROWS
from testbed.node import run_with_node


def measure_on_node(row: str, scale: float, contender: str, timeout: float) -> Figures:
    with tempfile.NamedTemporaryFile() as result:
        arguments = json.dumps([row, scale, contender, timeout])
        if code := run_with_node([sys.executable, "-m", __name__, arguments, result.name]):
            raise RuntimeError(f"the run on the node exited {code}")
        return dict(json.load(result))


if __name__ == "__main__":
    row, scale, contender, timeout = json.loads(sys.argv[1])
    Path(sys.argv[2]).write_text(json.dumps(measure(ROWS[row].scaled(scale), CONTENDERS[contender], timeout)))
