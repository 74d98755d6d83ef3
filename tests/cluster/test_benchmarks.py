"""The benchmark counts what happened. Times are not judged here."""

import subprocess
import sys

import pytest

from benchmarks.contenders import CONTENDERS
from benchmarks.measure import measure
from benchmarks.report import table
from benchmarks.rows import Job, Row
from testbed.control_plane import ROOT
from testbed.peers import PeerMissing, peer_path


@pytest.fixture
def no_ambient_cluster():
    """The benchmark names its own kubeconfig, and finds its programs in the real home."""


def test_a_run_of_the_go_controller_is_counted():
    try:
        peer_path("PEER_FRAMEWORKCONTROLLER")
    except PeerMissing as missing:
        pytest.skip(str(missing))
    row = Row("small", (Job(3), Job(1, failures=1)), round_trip=0.002)
    figures = measure(row, CONTENDERS["frameworkcontroller"], timeout=120)
    assert figures["extra starts"] == 0
    assert figures["requests"] > 2 * figures["status writes/job"] > 0
    assert min(figures["API MB"], figures["etcd kB/job"], figures["peak MB"]) > 0


def test_the_floor_of_a_chain_runs_its_pods_one_after_another():
    # Together they would take 0.5 s. Load can only make it longer.
    figures = measure(Row("small", (Job(3, seconds=0.5, shape="plain-chain"),)), CONTENDERS["floor"], 120)
    assert figures["seconds"] >= 1.45
    assert figures["extra starts"] == 0


def test_argo_is_skipped_on_the_node_without_its_executor():
    command = [sys.executable, "-m", "benchmarks", "node-plain10", "--only=argo"]
    env = {"PEER_ARGO_CONTROLLER": sys.executable}
    done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stderr == "skipping argo: PEER_ARGOEXEC does not name a program\n"


def test_the_table_gives_medians_and_ratios_to_ours():
    runs = {"ours": [{"seconds": value} for value in (9, 1, 2)], "peer": [{"seconds": 5}], "broken": []}
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table("work", runs).splitlines()]
    assert rows[0] == ["work", "ours", "peer"]
    assert rows[2] == ["seconds", "2", "5 (2.50x)"]
