"""Lets plain functions wait for coroutines."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any


def block_on[T](
    work: Coroutine[Any, Any, T], new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
) -> T:
    """In a thread, since the caller's may have a loop already, as in a notebook. Ctrl-C cancels the work."""
    loop = new_loop()
    task = loop.create_task(work)

    def finish() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.get_loop().run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(finish).result()
        finally:
            with suppress(RuntimeError):  # The loop is closed.
                loop.call_soon_threadsafe(task.cancel)
