import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MEMORY = 1 << 30


@pytest.fixture
def capped(tmp_path):
    """Runs Python on a file, under caps on memory and on CPU time, which a busy machine doesn't use up."""

    def run(*arguments, content, seconds):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

        file = tmp_path / "input.yaml"
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        command = [sys.executable, *arguments, file]
        done = subprocess.run(command, cwd=ROOT, preexec_fn=cap, capture_output=True, text=True)
        assert done.returncode >= 0, f"it was killed by signal {-done.returncode}"
        assert "Traceback" not in done.stderr
        return done

    return run
