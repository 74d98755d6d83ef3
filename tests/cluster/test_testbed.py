import subprocess
import sys
import time
from pathlib import Path

import psutil

from testbed.control_plane import ROOT

PARENT = """
from testbed.processes import Processes
processes = Processes()
print(processes.start("child", ["sleep", "600"]).pid, processes.folder, flush=True)
input()
"""


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_nothing_outlives_a_killed_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT], cwd=ROOT, text=True, **pipes) as parent:
        pid, folder = parent.stdout.readline().strip().split(" ", 1)
        assert alive(int(pid))
        parent.kill()
    while alive(int(pid)):
        time.sleep(0.02)
    assert not Path(folder).exists()
