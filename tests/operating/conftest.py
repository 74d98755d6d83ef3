from contextlib import ExitStack

import pytest

from framework_ctl.frameworks.companions import POD_GROUPS
from testbed.control_plane import ControlPlane
from testbed.objects import schemaless_crd
from testbed.operating import Operator


@pytest.fixture(scope="package")
def plane():
    """These tests run controllers of all namespaces, so they share it with no others."""
    strict = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
    with ControlPlane(map(schemaless_crd, POD_GROUPS.values()), apiserver_flags=[strict]) as started:
        yield started


@pytest.fixture
def operator(plane):
    with ExitStack() as stack:
        yield Operator(plane, stack)
