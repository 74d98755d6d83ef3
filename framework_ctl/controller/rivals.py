"""Finds other controllers that would run the same jobs: Argo's, FrameworkController, or more of our own."""

import asyncio
import logging
import random
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, CRD, FRAMEWORK, JSON, LEASE, WORKFLOW, Resource
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.controller.informer import key_of
from framework_ctl.controller.scope import Scope

log = logging.getLogger(__name__)
DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")
WORKLOADS = (DEPLOYMENT, Resource("apps/v1", "StatefulSet", "statefulsets"))
FRAMEWORK_DEFINITION = f"{FRAMEWORK.plural}.{FRAMEWORK.api_version.partition('/')[0]}"
ADVICE = "stop it, or divide the work with `kinds`, `namespace` or `instanceID` (see docs/operating.md)"

_ARGO = "workflow-controller"
_ARGO_KINDS = frozenset([WORKFLOW.kind, CRON_WORKFLOW.kind])
_WAITING_SECONDS = 5
_WORKING_SECONDS = 60
# Where a look reads more objects than this, looks are rarer in proportion.
_SMALL_CLUSTER = 1000
# No clock is this far out, so a Lease that was renewed longer ago needs no watching.
_LONG_AGO = 600


class Rival(NamedTuple):
    program: str
    # The object that shows it.
    evidence: JSON
    scope: Scope

    @property
    def title(self) -> str:
        return "/".join(key_of(self.evidence)).lstrip("/")

    def __str__(self) -> str:
        return f"{self.program} ({self.evidence['kind']} {self.title}) runs {self.scope}"


def is_frameworkcontrollers(definition: JSON) -> bool:
    """It puts a definition with no status subresource in place whenever it starts."""
    return not any("status" in each.get("subresources", ()) for each in definition["spec"]["versions"])


class Rivals:
    """`home` is our namespace, `ignored` has patterns for `namespace/name`, and `is_ours` judges a Lease."""

    def __init__(
        self,
        cluster: Cluster,
        scope: Scope,
        home: str,
        ignored: Collection[str],
        is_ours: Callable[[JSON], bool],
    ) -> None:
        self._cluster = cluster
        self._scope = scope
        self._home = home
        self._ignored = ignored
        self._is_ours = is_ours
        self._lapsed: set[str] = set()
        self._unseen: set[Resource] = set()
        # As of the last look.
        self._read = 0
        self.found: list[Rival] = []

    async def find(self) -> list[Rival]:
        self._read = 0
        rivals = [each for resource in WORKLOADS async for each in self._workloads(resource)]
        # Argo's Lease doesn't say which namespaces it manages; its Deployment does.
        scopes = {(key_of(each.evidence)[0], each.scope.instance): each.scope for each in rivals}
        rivals = [each for each in rivals if _has_pods(each.evidence)]
        async for lease in self._list(LEASE):
            namespace, name = key_of(lease)
            if scope := Scope.announced(lease):
                rivals += [] if self._is_ours(lease) else [Rival("framework-ctl", lease, scope)]
            elif argo := re.fullmatch(f"{_ARGO}(?:-(.+))?", name):
                scope = Scope(_ARGO_KINDS, "", argo[1] or "")
                known = scopes.get((namespace, scope.instance))
                rivals.append(Rival("Argo", lease, known if known and known.kinds == _ARGO_KINDS else scope))
        rivals = [each for each in rivals if self._matters(each)]
        working = await asyncio.gather(*(self._is_working(each.evidence) for each in rivals))
        return [each for each, works in zip(rivals, working, strict=True) if works]

    def _matters(self, rival: Rival) -> bool:
        ignored = any(fnmatchcase(rival.title, pattern) for pattern in self._ignored)
        return bool(self._scope.shared_kinds(rival.scope)) and not ignored

    async def wait(self) -> None:
        """Returns once there is none."""
        while True:
            before = list(map(str, self.found))
            if await self._look() and not self.found:
                return
            for rival in (each for each in self.found if str(each) not in before):
                log.warning("waiting: %s; %s", rival, _advice(rival))
            await asyncio.sleep(self._pause(_WAITING_SECONDS) * random.uniform(0.5, 1.5))

    async def guard(self, work: Callable[[], Awaitable[None]]) -> None:
        """Returns at once if there is a rival. Otherwise works, and raises `ApiError` if one appears.

        Two of our own can't both start: each takes its Lease before it looks here for the other's.
        """
        while True:
            if await self._look():
                break
            await asyncio.sleep(1)
        if self.found:
            self.found = []
            return
        working = asyncio.ensure_future(work())
        try:
            while not (await asyncio.wait([working], timeout=self._pause(_WORKING_SECONDS)))[0]:
                if await self._look() and self.found:
                    raise ApiError(409, "Conflict", f"stopped: {self.found[0]}; {_advice(self.found[0])}")
        finally:
            working.cancel()
            await asyncio.wait([working])
        working.result()

    def _pause(self, least: float) -> float:
        return least * max(1, self._read / _SMALL_CLUSTER)

    async def _look(self) -> bool:
        """Returns whether the server answered."""
        try:
            self.found = [*await self.find(), *await self._foreign_definition()]
        except ApiError as error:
            log.warning("can't look for other controllers: %s", error)
            return False
        return True

    async def _foreign_definition(self) -> list[Rival]:
        definition = FRAMEWORK.kind in self._scope.kinds and await self._get(CRD, "", FRAMEWORK_DEFINITION)
        if definition and is_frameworkcontrollers(definition):
            return [Rival("FrameworkController", definition, Scope(frozenset([FRAMEWORK.kind])))]
        return []

    async def _workloads(self, resource: Resource) -> AsyncIterator[Rival]:
        async for workload in self._list(resource):
            for container in workload["spec"]["template"]["spec"]["containers"]:
                words = [*container.get("command", ()), *container.get("args", ())]
                image = re.split("[:@]", container.get("image", "").rpartition("/")[2])[0]
                programs = {image, *(word.rpartition("/")[2] for word in words[:1])}
                if _ARGO in programs:
                    yield Rival("Argo", workload, await self._argo_scope(key_of(workload)[0], words))
                # A site may have given our image that name.
                elif "frameworkcontroller" in programs and "controller" not in words[:1]:
                    yield Rival("FrameworkController", workload, Scope(frozenset([FRAMEWORK.kind])))

    async def _argo_scope(self, home: str, words: list[str]) -> Scope:
        flags = dict(re.findall(r"--([\w-]+)(?:[= ](?!-)(\S+))?", " ".join(words)))
        found = await self._get(CONFIG_MAP, home, flags.get("configmap") or f"{_ARGO}-configmap")
        settings = (found or {}).get("data", {})
        # The settings are the ConfigMap's keys, or one document under `config`.
        with suppress(Unreadable, IndexError):
            document = read_documents(settings.get("config", "").encode())[0].value
            settings = document if isinstance(document, dict) else settings
        namespace = str(settings.get("namespace") or "").strip()
        if flags.get("namespaced") in ("", "true"):
            namespace = flags.get("managed-namespace") or home
        return Scope(_ARGO_KINDS, namespace, str(settings.get("instanceID") or "").strip())

    async def _is_working(self, evidence: JSON) -> bool:
        """A Lease counts if it is seen to be renewed, since its holder's clock may differ from ours."""
        if evidence["kind"] != LEASE.kind:
            return True
        spec, version = evidence.get("spec", {}), evidence["metadata"]["resourceVersion"]
        if version in self._lapsed or not (spec.get("holderIdentity") and spec.get("renewTime")):
            return False
        if time.time() - seconds(spec["renewTime"]) > _LONG_AGO:
            return False
        deadline = time.monotonic() + min(spec.get("leaseDurationSeconds", 15), _LONG_AGO)
        while time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            try:
                now = (await self._cluster.get(LEASE, *key_of(evidence))).get("spec", {})
            except ApiError as error:
                if error.status != 404:
                    raise
                return False
            if now != spec:
                return bool(now.get("holderIdentity"))
        self._lapsed.add(version)
        return False

    async def _get(self, resource: Resource, namespace: str, name: str) -> JSON | None:
        try:
            return await self._cluster.get(resource, namespace, name)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return None

    async def _list(self, resource: Resource) -> AsyncIterator[JSON]:
        """In all namespaces, or else in ours."""
        for namespace in ("", self._home):
            try:
                async for page in self._cluster.list(resource, namespace):
                    self._read += len(page.items)
                    for obj in page.items:
                        yield obj
                return
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                if resource not in self._unseen:
                    self._unseen.add(resource)
                    log.info("not allowed to look for other controllers in all %s", resource.plural)


def _has_pods(workload: JSON) -> bool:
    status = workload.get("status", {})
    return any((workload["spec"].get("replicas"), status.get("replicas"), status.get("terminatingReplicas")))


def _advice(rival: Rival) -> str:
    if rival.evidence["kind"] == CRD.kind:
        return "stop it and run `framework-ctl install --take-over`, or leave Framework out of `kinds`"
    return ADVICE
