from collections import Counter

from framework_ctl.controller.queue import Rank, WorkQueue


async def test_earlier_ranks_go_first_and_none_starves():
    queue = WorkQueue(lambda key: Rank[key[0]])
    for rank in Rank:
        queue.add((rank.name, "busy"))
    served = Counter()
    for _ in range(3000):
        key = await queue.get()
        served[key[0]] += 1
        queue.done(key, wake_in=0)
    assert served["STARTED"] > 10 * served["NEW"] > 100 * served["FINISHED"] > 0


async def test_a_job_that_changes_during_its_round_is_served_once_more():
    queue = WorkQueue(lambda key: Rank.STARTED)
    queue.add(("a", "x"))
    key = await queue.get()
    queue.add(key)
    queue.add(key)
    queue.add(("a", "y"))
    assert await queue.get() == ("a", "y")
    queue.done(key)
    assert (await queue.get(), len(queue)) == (key, 0)
