"""How many of a job's requests are in flight, in virtual time."""

import asyncio

import pytest

from framework_ctl.controller.lanes import Lanes
from framework_ctl.local.virtual_time import VirtualTimeLoop


def in_flight(count, seconds, in_company=lambda sent: False, go_on=lambda sent: True):
    """How many were in flight as each item was sent."""
    sent, flying, widths = [], set(), []

    async def send(item):
        sent.append(item)
        flying.add(item)
        widths.append(len(flying))
        await asyncio.sleep(seconds)
        flying.remove(item)

    lanes = Lanes(range(count), send, lambda: go_on(len(sent)), lambda: in_company(len(sent)))
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        runner.run(lanes.run())
    assert sent == list(range(len(sent)))
    return widths


@pytest.mark.parametrize(
    ("count", "seconds", "most"), [(1, 0.0015, 1), (20, 0.0015, 16), (500, 0.0015, 4), (500, 0.1, 16)]
)
def test_a_wide_round_has_as_many_lanes_as_hide_the_round_trip(count, seconds, most):
    widths = in_flight(count, seconds)
    assert (len(widths), max(widths)) == (count, most)


def test_a_wide_round_makes_way_for_other_jobs_and_then_widens_again():
    widths = in_flight(600, 0.0105, in_company=lambda sent: 200 <= sent < 400)
    assert [max(widths[start : start + 100]) for start in (50, 250, 450)] == [16, 6, 16]


def test_nothing_is_sent_once_the_round_is_over():
    assert len(in_flight(500, 0.01, go_on=lambda sent: sent < 100)) == 100
