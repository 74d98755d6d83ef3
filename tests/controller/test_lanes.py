"""How many of a job's requests are in flight, in virtual time."""

import asyncio
import math

import pytest

from framework_ctl.controller.lanes import Company, Lanes, Pulse
from framework_ctl.local.virtual_time import VirtualTimeLoop


def in_flight(
    count, seconds, alone_for=lambda sent: math.inf, go_on=lambda sent: True, pulse=None, writes=True
):
    """How many were in flight as each item was sent."""
    sent, flying, widths = [], set(), []

    async def send(item):
        sent.append(item)
        flying.add(item)
        widths.append(len(flying))
        await asyncio.sleep(seconds)
        flying.remove(item)
        return writes

    pulse = pulse or Pulse()
    run(Lanes(range(count), send, lambda: go_on(len(sent)), lambda: alone_for(len(sent)), pulse).run())
    assert sent == list(range(len(sent)))
    return widths


def run(work):
    """How long it takes."""
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        began = runner.get_loop().time()
        runner.run(work)
        return runner.get_loop().time() - began


@pytest.mark.parametrize(
    ("count", "seconds", "most"), [(1, 0.0015, 1), (20, 0.0015, 16), (500, 0.0015, 4), (500, 0.1, 16)]
)
def test_a_wide_round_has_as_many_lanes_as_hide_the_round_trip(count, seconds, most):
    widths = in_flight(count, seconds)
    assert (len(widths), max(widths)) == (count, most)


def test_a_wide_round_makes_way_for_other_jobs_and_then_widens_again():
    widths = in_flight(600, 0.0105, alone_for=lambda sent: 1 if 200 <= sent < 400 else 60)
    assert [max(widths[start : start + 100]) for start in (50, 250, 450)] == [16, 6, 16]


def test_nothing_is_sent_once_the_round_is_over():
    assert len(in_flight(500, 0.01, go_on=lambda sent: sent < 100)) == 100


def test_a_server_that_slows_down_gets_no_more_lanes_in_the_next_round():
    pulse = Pulse()
    assert [max(in_flight(500, seconds, pulse=pulse)) for seconds in (0.0015, 0.1)] == [4, 4]


def test_quick_refusals_do_not_narrow_later_rounds():
    pulse = Pulse()
    assert max(in_flight(500, 0.0001, pulse=pulse, writes=False)) == 16
    assert max(in_flight(500, 0.01, pulse=pulse)) == 16


@pytest.mark.parametrize(
    ("seconds", "alone_for", "each"), [(0.002, 0, 0.002), (0.005, 1, 0.005), (0.005, 0, 0.008)]
)
def test_a_wide_round_pauses_only_if_the_server_queues_while_another_job_is_busy(seconds, alone_for, each):
    async def send(item):
        await asyncio.sleep(seconds)
        return True

    lanes = Lanes(range(100), send, lambda: True, lambda: alone_for, Pulse(0.002))
    assert run(lanes.run()) == pytest.approx(100 * each)


def test_a_job_is_no_company_for_itself():
    async def rounds():
        company = Company()
        for job in ("small", "wide", "wide"):
            company.begin_round(job, first=False)
            await asyncio.sleep(1)
        assert [company.alone_for(job) for job in ("wide", "small")] == pytest.approx([3, 1])

    run(rounds())


def test_only_rounds_since_a_jobs_first_are_company():
    async def rounds():
        company = Company()
        company.begin_round("earlier", first=True)
        company.begin_round("wide", first=True)
        assert company.alone_for("wide") == math.inf
        company.begin_round("later", first=True)
        assert company.alone_for("wide") == 0
        company.begin_round("wide", first=False)
        assert company.alone_for("wide") == 0

    run(rounds())
