"""A slice of the differential test, and of the corpus run. Their commands run the whole."""

import subprocess
import sys
from copy import deepcopy

import pytest

from testbed import peers
from testbed.argo.differential import differences
from testbed.control_plane import ROOT
from testbed.workflows import from_file, pod, step, steps, workflow
from testbed.world import in_world


def offline(module, *arguments):
    if subprocess.run(["unshare", "--map-root-user", "--net", "ip", "link"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    done = subprocess.run(
        [sys.executable, "-m", module, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.timeout(600)
def test_both_controllers_agree(corpus):
    try:
        for variable in ("PEER_ARGO_CONTROLLER", "PEER_ARGO_CLI"):
            peers.peer_path(variable)
    except peers.PeerMissing as error:
        pytest.skip(str(error))
    chosen = [
        "generated/*",
        "argo/daemon-nginx",
        "argo/dag-nested*",
        "argo/map-reduce",
        "kfp/if_elif_else_complex",
    ]
    assert offline("testbed.argo.differential", "--generated=10", *chosen).startswith("15 agree")


@in_world
async def test_the_comparison_sees_each_kind_of_difference(world):
    job = await world.submit(workflow(steps(step("a", text="A"), step("b")), pod(outputs=from_file())))
    await job.finished()
    assert not list(differences(job.raw, job.raw))
    changes = {"id": "x", "name": "x", "type": "Retry", "phase": "Failed", "children": [], "outputs": {}}
    for field, value in changes.items():
        other = deepcopy(job.raw)
        next(each for each in other["status"]["nodes"].values() if each["displayName"] == "a")[field] = value
        assert list(differences(job.raw, other)), field


@pytest.mark.timeout(600)
def test_examples_run_on_this_machine(corpus):
    chosen = [
        "argo/artifact-passing",
        "argo/daemon-nginx",
        "argo/dag-inline-workflow",
        "argo/exit-handlers",
        "argo/ci",
    ]
    assert offline("testbed.corpus", *chosen) == "4 passed, 0 failed, 1 not runnable"
