"""Fixtures for every test. The control plane starts only if a test asks for it."""

import os
from pathlib import Path

import pytest

# No test looks for the machine's own container engine, or pulls an image.
os.environ["FRAMEWORK_CTL_RUNTIME"] = "sandbox"


@pytest.fixture(scope="session")
def control_plane():
    """Shared by all tests, so each keeps to its own namespace."""
    from testbed.control_plane import ControlPlane
    from testbed.objects import GADGET, WIDGET, schemaless_crd

    with ControlPlane([schemaless_crd(WIDGET), schemaless_crd(GADGET)]) as plane:
        yield plane


@pytest.fixture
def namespace(control_plane):
    return control_plane.create_namespace()


@pytest.fixture
def kubeconfig(control_plane, namespace):
    """The path of a kubeconfig whose default namespace is `namespace`."""
    return control_plane.write_kubeconfig(namespace=namespace)


@pytest.fixture
async def kube(kubeconfig):
    from framework_ctl.cluster.kubernetes import connect

    async with connect(str(kubeconfig)) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def corpus():
    path = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not path.is_dir():
        pytest.skip(f"there is no corpus of other projects' manifests at {path}")
    return path
