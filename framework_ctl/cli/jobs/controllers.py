"""The controllers of a local run. Each starts once the store has seen a job of its kind."""

import asyncio

from framework_ctl.api.config import Config, JobKind
from framework_ctl.api.resources import FRAMEWORK, POD, WORKFLOW, Resource
from framework_ctl.controller.kinds import kind_named
from framework_ctl.controller.loop import Controller
from framework_ctl.local.store import Store
from framework_ctl.local.tasks import task_group

# Less than any runtime takes to start a pod.
_POD_SECONDS = 0.002
# A stop or a failure is noticed only after the rest.
_MOST_STRETCH, _LONGEST_STRETCHED_REST = 5, 2.0


class Controllers:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._unseen: dict[Resource, JobKind] = {FRAMEWORK: "Framework", WORKFLOW: "Workflow"}
        self._due: asyncio.Queue[JobKind] = asyncio.Queue()
        self._started: list[Controller] = []

    @property
    def busy(self) -> bool:
        """Whether one is yet to start, or has a job waiting for a sync."""
        return not self._due.empty() or any(
            not each.ready.is_set() or any(loop.queue for loop in each.loops) for each in self._started
        )

    async def run(self) -> None:
        """Runs until cancelled."""
        unsubscribe = self._store.subscribe(lambda change: self._see(change.resource))
        try:
            # These include the kinds of deleted jobs, whose pods may still have to be released.
            for resource in self._store.resources():
                self._see(resource)
            async with task_group() as tasks:
                while True:
                    kind = kind_named(await self._due.get(), self._config)
                    controller = Controller(self._store, [kind], self._config, stretch=self.stretch)
                    self._started.append(controller)
                    tasks.create_task(controller.run())
        finally:
            unsubscribe()

    def stretch(self, rest: float) -> float:
        """Syncs share a thread with the pod runner, so while pods queue for it, more syncs only slow it."""
        queued = sum("startTime" not in pod["status"] for pod in self._store.objects(POD))
        return max(rest, min(queued * _POD_SECONDS, rest * _MOST_STRETCH, _LONGEST_STRETCHED_REST))

    def _see(self, resource: Resource) -> None:
        if name := self._unseen.pop(resource, None):
            self._due.put_nowait(name)
