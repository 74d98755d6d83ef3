"""Argo's real controller, known by nothing but its Lease."""

from contextlib import ExitStack

import pytest

from testbed import peers
from testbed.control_plane import ControlPlane
from testbed.operating import Operator


def test_the_controller_waits_for_argo_and_then_takes_over(monkeypatch, capsys):
    try:
        peers.peer_path("PEER_ARGO_CONTROLLER")
    except peers.PeerMissing as missing:
        pytest.skip(str(missing))
    monkeypatch.setitem(peers.ARGO_ENV, "LEADER_ELECTION_DISABLE", "false")
    monkeypatch.setitem(peers.ARGO_ENV, "LEADER_ELECTION_IDENTITY", "argo")
    with ControlPlane(peers.argo_crds()) as plane, ExitStack() as stack:
        operator = Operator(plane, stack)
        with peers.argo_controller(plane):
            assert operator.install() == 1
            assert "Argo (Lease default/workflow-controller)" in capsys.readouterr().err
            ours = operator.start()
            ours.process.wait_for_line("waiting: Argo")
            assert ours.metrics().total("framework_ctl_leader") == 0
        ours.ready()
