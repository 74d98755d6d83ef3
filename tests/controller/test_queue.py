import asyncio
from collections import Counter

import pytest

from framework_ctl.controller.queue import Rank, WorkQueue
from testbed.world import in_world


def now():
    return asyncio.get_running_loop().time()


async def test_started_jobs_go_first_and_new_ones_do_not_starve():
    queue = WorkQueue(lambda key: Rank[key[0]], crowd=16)
    for rank in ("NEW", "STARTED"):
        queue.add((rank, "busy"))
    served = Counter()
    for _ in range(170):
        key = await queue.get()
        served[key[0]] += 1
        queue.done(key, wake_in=0)
    assert served == {"STARTED": 160, "NEW": 10}


@pytest.mark.parametrize("crowd", [1, 16])
@in_world
async def test_under_endless_load_a_finished_job_waits_ten_seconds_and_no_more(world, crowd):
    queue = WorkQueue(lambda key: Rank[key[0]], crowd)
    queue.add(("NEW", "busy"))
    added, waits = {}, []
    for turn in range(3000):
        if turn % 3 == 0:
            added["FINISHED", turn] = now()
            queue.add(("FINISHED", turn))
        key = await queue.get()
        await asyncio.sleep(0.02)
        if key in added:
            waits.append(now() - added.pop(key))
        queue.done(key, wake_in=0 if key[0] == "NEW" else None)
    assert len(waits) > 800
    assert 10 <= min(waits) <= max(waits) < 10.2


@in_world
async def test_a_finished_job_that_runs_again_waits_no_longer(world):
    ranks = {"rush": Rank.NEW, "retried": Rank.FINISHED}
    queue = WorkQueue(lambda key: ranks[key[1]], crowd=1)
    for name in ranks:
        queue.add(("a", name))
    ranks["retried"], began = Rank.STARTED, now()
    queue.add(("a", "retried"))
    assert ([(await queue.get())[1] for _ in ranks], now()) == (["retried", "rush"], began)


@in_world
async def test_minor_news_waits_for_more_but_only_so_long(world):
    queue, key, began = WorkQueue(lambda key: Rank.STARTED, crowd=16), ("a", "x"), now()
    for within in (5, 1, 3):
        queue.add(key, within)
    queue.done(await queue.get())
    assert now() - began == pytest.approx(1)
    queue.add(key, 1)
    queue.add(key)
    queue.done(await queue.get())
    assert now() - began == pytest.approx(1)
    await asyncio.sleep(10)
    assert len(queue) == 0


async def test_a_job_that_changes_during_its_round_is_served_once_more():
    queue = WorkQueue(lambda key: Rank.STARTED, crowd=16)
    queue.add(("a", "x"))
    key = await queue.get()
    queue.add(key)
    queue.add(key)
    queue.add(("a", "y"))
    assert await queue.get() == ("a", "y")
    queue.done(key)
    assert (await queue.get(), len(queue)) == (key, 0)
