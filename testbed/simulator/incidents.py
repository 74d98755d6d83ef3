"""What users, nodes and operators do to a run."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, POD, WORKFLOW, Resource, owned_by
from framework_ctl.api.times import stamp
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, CRON_WORKFLOW, WORKFLOW_TEMPLATE
from states.workflow import COMPLETED
from testbed.simulator import clients
from testbed.simulator.bucket import is_collector
from testbed.simulator.check_crons import state_of
from testbed.simulator.check_workflows import NODE_ID, nodes_of, phase_of
from testbed.simulator.controllers import Controllers
from testbed.simulator.node import Node
from testbed.simulator.references import edited, source_of
from testbed.simulator.scenario import Incident
from testbed.simulator.world import NAMESPACE, World


def resource_of(job: JSON) -> Resource:
    known = FRAMEWORK, WORKFLOW, CRON_WORKFLOW, CONFIG_MAP, WORKFLOW_TEMPLATE, CLUSTER_WORKFLOW_TEMPLATE
    return next(each for each in known if each.kind == job["kind"])


def _namespace(resource: Resource) -> str:
    return NAMESPACE if resource.namespaced else ""


class Incidents:
    """An incident's name, with underscores, is that of its method. Each is given the job as submitted."""

    def __init__(self, world: World, controllers: Controllers, node: Node) -> None:
        self._world = world
        self._store = world.store
        self._random = world.random
        self._controllers = controllers
        self._node = node

    async def happen(self, incident: Incident) -> None:
        world = self._world
        job = next(each for each in world.scenario.jobs if each["metadata"]["name"] == incident.job)
        await world.until(lambda: world.changes >= incident.after)
        if incident.delay:
            await asyncio.sleep(incident.delay)
        world.inject(incident.what)
        with suppress(ApiError):
            await getattr(self, incident.what.replace(" ", "_"))(job)

    async def submit(self, job: JSON) -> None:
        resource = resource_of(job)
        await self._store.create(
            resource, job | {"metadata": job["metadata"] | {"namespace": _namespace(resource)}}
        )

    async def calm_down(self) -> None:
        """Lost nodes come back, and users let their jobs go on."""
        for back in self._node.lost.values():
            back.set()
        for job in [*self._store.objects(FRAMEWORK), *self._store.objects(WORKFLOW)]:
            await self._edit(job, suspend=None, mistyped=None)
            if job["spec"].get("executionType") == "Create":
                await self._edit(job, executionType="Start")
        for job in self._store.objects(CRON_WORKFLOW):
            await self._edit(job, suspend=True, mistyped=None)

    @property
    def _now(self) -> str:
        return stamp(self._world.clock())

    async def _stored(self, job: JSON) -> JSON:
        return await self._store.get(resource_of(job), _namespace(resource_of(job)), job["metadata"]["name"])

    async def _edit(self, job: JSON, **spec: Any) -> None:
        await self._store.patch(resource_of(job), NAMESPACE, job["metadata"]["name"], {"spec": spec})

    async def _delete(self, resource: Resource, obj: JSON, **options: Any) -> None:
        meta = obj["metadata"]
        await self._store.delete(resource, _namespace(resource), meta["name"], uid=meta["uid"], **options)

    async def _pause(self) -> None:
        await asyncio.sleep(self._random.choice([0, 0.01, 1, 1, 12]))

    async def _some(self, resource: Resource, suits: Callable[[JSON], object]) -> JSON:
        await self._world.until(lambda: any(map(suits, self._store.objects(resource))), resource)
        return self._random.choice([*filter(suits, self._store.objects(resource))])

    # The controller

    async def kill(self, _: JSON) -> None:
        for process in self._controllers.working[:1]:
            process.kill()

    async def terminate(self, _: JSON) -> None:
        for process in self._controllers.working[:1]:
            process.terminate()

    async def partition(self, _: JSON) -> None:
        for process in self._controllers.working:
            process.link.cut_off_until = self._world.loop.time() + self._random.choice([10, 50])

    async def nudge_clock(self, _: JSON) -> None:
        """By too little to pass for a timeout."""
        self._shift(self._random.choice([-20, -2, 2, 20]))

    async def jump_clock(self, _: JSON) -> None:
        self._shift(self._random.choice([-600, -30, 30, 600]))

    def _shift(self, seconds: float) -> None:
        if self._random.random() < 0.5:
            self._world.jump += seconds
        else:
            self._world.skew += seconds

    # The cluster

    async def delete_pod(self, _: JSON) -> None:
        pod = await self._some(POD, bool)
        await self._delete(POD, pod, grace_seconds=self._random.choice([None, None, 0]))

    async def delete_config_map(self, _: JSON) -> None:
        config_map = await self._some(CONFIG_MAP, lambda each: each["metadata"].get("ownerReferences"))
        await self._delete(CONFIG_MAP, config_map, propagation="Foreground")

    async def lose_node(self, _: JSON) -> None:
        pod = await self._some(POD, lambda each: each["status"]["phase"] == "Running")
        self._node.lost.setdefault(pod["metadata"]["uid"], asyncio.Event())
        await self._pause()
        await self._delete(POD, pod)

    # Users

    async def delete(self, job: JSON) -> None:
        propagation = self._random.choice(["Background", "Foreground"])
        await self._delete(resource_of(job), await self._stored(job), propagation=propagation)

    async def recreate(self, job: JSON) -> None:
        await self.delete(job)
        await self._world.until(lambda: not self._world.peek(resource_of(job), job["metadata"]["name"]))
        await self.submit(job)

    async def discard(self, job: JSON) -> None:
        """Deletes a Workflow after its end."""
        await self._rewrite(job, lambda *_: None)
        await self.delete(job)

    async def _source(self, job: JSON) -> JSON:
        """A change to a job's workflow template leaves no trace only once the job has started."""
        world, source = self._world, source_of(self._world.scenario.sources, job)
        assert source is not None
        if world.scenario.invisible or self._random.random() < 0.6:
            await world.until(lambda: phase_of(world.peek(WORKFLOW, job["metadata"]["name"])) != "New")
        return await self._stored(source)

    async def edit_source(self, job: JSON) -> None:
        for _ in range(self._random.randint(1, 3)):
            source = await self._source(job)
            await self._store.update(resource_of(source), edited(source))
            await self._pause()

    async def delete_source(self, job: JSON) -> None:
        source = await self._source(job)
        await self._delete(resource_of(source), source)

    async def keep_collecting(self) -> None:
        """Deletes each pod that failed to delete artifacts, as the Workflow's condition asks."""

        def has_failed(pod: JSON) -> bool:
            meta = pod["metadata"]
            failed = is_collector(meta["name"]) and pod["status"]["phase"] == "Failed"
            return failed and "deletionTimestamp" not in meta

        while "artifactRepository" in self._world.scenario.config:
            await self._delete(POD, await self._some(POD, has_failed))

    async def stop(self, job: JSON) -> None:
        await self._edit(job, **{"executionType" if resource_of(job) == FRAMEWORK else "shutdown": "Stop"})

    async def shut_down(self, job: JSON) -> None:
        await self._edit(
            job, **self._random.choice([{"shutdown": "Terminate"}, {"activeDeadlineSeconds": 0}])
        )

    async def suspend(self, job: JSON) -> None:
        await self._edit(job, suspend=True)
        await self._pause()
        await self._edit(job, suspend=None)

    async def rescale(self, job: JSON) -> None:
        for _ in range(self._random.randint(1, 2)):
            roles = (await self._stored(job))["spec"]["taskRoles"]
            roles = [role | {"taskNumber": self._random.randint(0, 2)} for role in roles]
            # A Framework with no task at all waits for one.
            roles[-1]["taskNumber"] += not any(role["taskNumber"] for role in roles)
            await self._edit(job, taskRoles=roles)
            await self._pause()

    async def swap_role(self, job: JSON) -> None:
        roles = job["spec"]["taskRoles"]
        await self._edit(job, taskRoles=[*roles[:-1], roles[-1] | {"name": "z"}])
        await self._pause()
        await self._edit(job, taskRoles=roles)

    async def erase(self, job: JSON) -> None:
        for _ in range(self._random.randint(1, 20)):
            if job["kind"] == WORKFLOW.kind:
                await self._store.update(WORKFLOW, clients.erased(await self._stored(job)))
            await self._world.next_change()

    async def spoil(self, job: JSON) -> None:
        """A mistyped edit, which is put right later."""
        await self._edit(job, mistyped=True)
        await self._pause()
        await self._edit(job, mistyped=None)

    async def _suspended(self) -> JSON:
        return await self._some(WORKFLOW, lambda each: any(map(clients.is_waiting, nodes_of(each).values())))

    async def keep_resuming(self) -> None:
        while True:
            await self._store.update(WORKFLOW, clients.resumed(await self._suspended(), self._now))

    async def resume(self, _: JSON) -> None:
        phase = self._random.choice(["Succeeded", "Failed", "Error"])
        await self._store.update(WORKFLOW, clients.answered(await self._suspended(), self._now, phase))

    async def _rewrite(self, job: JSON, rewrite: Callable[[JSON, str], JSON | None]) -> JSON | None:
        """Waits for the Workflow to end."""
        name = job["metadata"]["name"]
        await self._world.until(lambda: phase_of(self._world.peek(WORKFLOW, name)) in COMPLETED, WORKFLOW)
        await self._pause()
        return rewrite(await self._stored(job), self._now)

    async def _revive(self, job: JSON | None) -> None:
        """As clients do: deletes the pods of the Pod nodes that run again, and does not wait for them."""
        if job is None:
            return
        before = nodes_of(await self._stored(job))
        for pod in self._store.objects(POD):
            node_id = pod["metadata"]["annotations"].get(NODE_ID)
            if (
                owned_by(pod, job["metadata"]["uid"])
                and node_id
                and before.get(node_id, {}).get("type") != "HTTP"
            ):
                node = nodes_of(job).get(node_id)
                if node is None or node["phase"] == "Pending":
                    await self._delete(POD, pod)
        await self._store.update(WORKFLOW, job)

    async def retry(self, job: JSON) -> None:
        await self._revive(await self._rewrite(job, clients.retried))

    async def restart(self, job: JSON) -> None:
        await self._revive(await self._rewrite(job, clients.restarted))

    async def resubmit(self, job: JSON) -> None:
        if new := await self._rewrite(job, clients.resubmitted):
            await self.recreate(new)

    async def delete_run(self, _: JSON) -> None:
        await self._delete(WORKFLOW, await self._some(WORKFLOW, bool))

    async def _some_state(self, job: JSON) -> None:
        """Waits for one of the states in which a CronWorkflow spends little of its time, or for none."""
        state = self._random.choice(["Due", "Paused", "Stopped", ""])
        if state == "Paused":
            await self._edit(job, suspend=True)
        await self._some(CRON_WORKFLOW, lambda each: state_of(each)[0].startswith(state))

    async def overwrite(self, job: JSON) -> None:
        """As `kubectl replace`, with the file that was first submitted."""
        await self._some_state(job)
        meta = (await self._stored(job))["metadata"]
        kept = {key: value for key, value in meta.items() if key not in ("labels", "annotations")}
        await self._store.update(CRON_WORKFLOW, job | {"metadata": kept})

    async def set_phase(self, job: JSON) -> None:
        await self._some_state(job)
        for phase in ("Stopped", "Active"):
            await self._store.patch(
                CRON_WORKFLOW, NAMESPACE, job["metadata"]["name"], {"status": {"phase": phase}}
            )
            await self._pause()
