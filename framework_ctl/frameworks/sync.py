"""The sync function for Frameworks."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from framework_ctl.api.config import Config
from framework_ctl.api.framework_status import (
    CompletionStatus,
    Condition,
    FrameworkAttemptStatus,
    FrameworkStatus,
    TaskStatus,
)
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, POD
from framework_ctl.api.times import seconds
from framework_ctl.frameworks.children import FRAMEWORK_ATTEMPT, FRAMEWORK_UID, build_config_map
from framework_ctl.frameworks.codes import Code
from framework_ctl.frameworks.companions import Companions
from framework_ctl.frameworks.completion import attempt_outcome
from framework_ctl.frameworks.conditions import TOO_LARGE, conditions, too_large
from framework_ctl.frameworks.job import FrameworkJob
from framework_ctl.frameworks.network import LOCAL_PORT
from framework_ctl.frameworks.order import Order
from framework_ctl.frameworks.retried import RetriedAttempt, decide
from framework_ctl.frameworks.scale import rescale
from framework_ctl.frameworks.snapshots import framework_retry, task_deletions
from framework_ctl.frameworks.task import Gang, Task
from framework_ctl.nodes import pods
from framework_ctl.nodes.effects import Delete, Effect, Lookup
from framework_ctl.nodes.plan import Notice, Plan, Snapshot
from framework_ctl.nodes.sighting import UNSEEN, Seen, sighting
from states import framework
from states.attempt import ENDING, OVER
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action

_STARTING = (S.CREATION_PENDING, S.CREATION_REQUESTED)
_BETWEEN = (S.CREATION_PENDING, S.ATTEMPT_COMPLETED)


def sync(
    job: FrameworkJob, seen: Seen, now: float, config: Config, reserve_port: Callable[[], int] | None = None
) -> Plan[FrameworkJob]:
    """`reserve_port` is not called here, but when a local attempt's ConfigMap is built to be sent."""
    plan = Plan(job, now)
    run = _FrameworkRun(plan, seen, config, reserve_port)
    if job.problem and not run.stopped and run.state != S.COMPLETED:
        run.explain(f"InvalidSpec: {job.problem}")
        plan.blind = True
    else:
        run.advance()
    run.summarize()
    if run.state == S.COMPLETED:
        run.expire()
    if run.changed:
        plan.job = job._replace(status=run.status)
    return plan


def shed(job: FrameworkJob, why: str, now: str) -> FrameworkJob:
    """Forgets the tasks. Later syncs end the attempt, and its pods go with its ConfigMap."""
    status = job.status or _new_status(job, now)
    attempt = status.attempt_status.model_copy(update={"task_role_statuses": []})
    mark = Condition(type=TOO_LARGE, status="True", reason=TOO_LARGE, message=why, last_transition_time=now)
    small = status.model_copy(update={"attempt_status": attempt, "conditions": [*status.conditions, mark]})
    return job._replace(status=small)


def _new_status(job: FrameworkJob, now: str) -> FrameworkStatus:
    return FrameworkStatus(start_time=now, transition_time=now, attempt_status=_new_attempt(job, 0, now))


def _new_attempt(job: FrameworkJob, attempt_id: int, now: str) -> FrameworkAttemptStatus:
    return FrameworkAttemptStatus(
        id=attempt_id,
        start_time=now,
        config_map_name=f"{job.meta.name}-attempt",
        task_role_statuses=rescale(job.meta, job.spec.task_roles, [], now),
    )


class _FrameworkRun(RetriedAttempt[FrameworkStatus]):
    resource = CONFIG_MAP
    machine = framework.FRAMEWORK
    deleted_code = Code.ConfigMapExternalDeleted
    timeout_code = Code.ConfigMapLocalCacheCreationTimeout

    def __init__(
        self, plan: Plan[FrameworkJob], seen: Seen, config: Config, reserve_port: Callable[[], int] | None
    ) -> None:
        job = plan.job
        self.too_large = too_large(job.status)
        if self.too_large:
            job = job._replace(spec=job.spec.model_copy(update={"execution_type": "Stop", "task_roles": []}))
        status = job.status or _new_status(job, plan.stamp)
        name = status.attempt_status.config_map_name
        timeout = config.object_local_cache_creation_timeout_sec
        super().__init__(plan, status, name, sighting(seen, CONFIG_MAP, name), timeout)
        self.changed = self.unstored = plan.urgent = job.status is None
        self.job = job
        self.config = config
        self.reserve_port = reserve_port
        self.all_seen = seen
        self.pods = seen.get(POD, {})
        self.stopped = job.spec.execution_type == "Stop"
        # The unfinished tasks of the last pass over them; None before the first.
        self.tasks: list[Task] | None = None
        self.companions: Companions | None = None
        self.order: Order | None = None

    def advance(self) -> None:
        self._time_activity()
        self._advance_attempt()
        if self.state == S.ATTEMPT_COMPLETED:
            decision = decide(self.job.spec.retry_policy, self.status, self.config.conflict_delay)
            self.retry_or_complete(decision, at_once=self.stopped or self._overdue())
            self.plan.urgent = True
            self._advance_attempt()
        if self.state == S.ATTEMPT_COMPLETED and (self.stopped or self._overdue()):
            self.retry_or_complete(None)
        self._time_activity()
        self.hand_over()
        self._check_owner()
        self.plan.effects += self.companions.effects if self.companions else []
        for task in self.tasks or ():
            task.hand_over()
        self.plan.weight = len(self.tasks or ())
        # A pod that an earlier controller never recorded may have come and gone. Its task must hear of it.
        self.plan.blind = self.state in _STARTING and any(pod.gone for pod in self.pods.values())
        self._sweep()

    def _check_owner(self) -> None:
        """If pods go because their ConfigMap has, and its watch lags, each retry would be collected too."""
        lost = any(move.trigger == T.LOST for move in self.plan.moves)
        if lost and self.state in (S.PREPARING, S.RUNNING):
            self.plan.effects.append(Lookup(CONFIG_MAP, self.name))

    def summarize(self) -> None:
        """Brings the conditions and `observedGeneration` up to date."""
        job, stored = self.job, self.job.status
        # A digest has neither, and is never stored. A deletion raises the generation, but changes no spec.
        if stored and stored.state == S.COMPLETED and not stored.observed_generation:
            return
        if job.meta.deletion_timestamp and not self.changed:
            return
        current = conditions(self.status, job.spec.suspend and self._is_idle(), job.problem, self.plan.stamp)
        if (current, job.meta.generation) != (self.status.conditions, self.status.observed_generation):
            status = self.edit()
            status.conditions, status.observed_generation = current, job.meta.generation
            self.plan.urgent |= self.state == S.COMPLETED

    def _is_idle(self) -> bool:
        """Whether no attempt runs, and the user lets none start."""
        spec = self.job.spec
        return self.state in _BETWEEN and (spec.suspend or spec.execution_type == "Create")

    def _time_activity(self) -> None:
        if self.state != S.COMPLETED and self._is_idle() == bool(self.status.active_time):
            self.edit().active_time = "" if self._is_idle() else self.plan.stamp

    def _overdue(self) -> bool:
        deadline, since = self.job.spec.active_deadline_sec, self.status.active_time
        return bool(deadline and since and self.plan.due(seconds(since) + deadline))

    def _advance_attempt(self) -> None:
        self.tasks = self.companions = self.order = None
        if self.state in OVER:
            return
        if self.state not in ENDING and not self.job.problem:
            self._rescale()
        self.follow()
        if self.state in _STARTING:
            self.explain(pods.creation_obstacle(self.seen, self.name) if self.child() is None else "")
            return
        # The tasks may end the attempt, and that ends the other tasks.
        ending = None
        while ending != (self.state not in (S.PREPARING, S.RUNNING)):
            ending = self.state not in (S.PREPARING, S.RUNNING)
            self.companions = None if ending else self._provide()
            self._advance_tasks(ending)
            if not ending and self._rescale() | self._release():
                self._advance_tasks(ending)
            self.follow()
        if self.companions and self.companions.obstacle:
            self.explain(self.companions.obstacle)
        elif not ending and not any(role.task_number for role in self.job.spec.task_roles):
            self.explain("Waiting: there are no tasks until a role's taskNumber is raised", trouble=False)
        else:
            self.explain(self.order.waiting if self.order and not ending else "", trouble=False)

    def _provide(self) -> Companions | None:
        job, attempt = self.job, self.status.attempt_status
        needed = job.spec.has_service or job.spec.pod_group
        if not needed or self.config.executor.local or job.meta.deletion_timestamp:
            return None
        companions = Companions(job.meta, job.spec, attempt, self.all_seen)
        if companions.records != attempt.companions:
            self.edit().attempt_status.companions = companions.records
        return companions

    def _release(self) -> bool:
        """Marks the roles whose wait is over. A role stays released, whatever becomes of the others."""
        roles = self.status.attempt_status.task_role_statuses
        if not any(spec.depends_on for spec in self.job.spec.task_roles):
            return False
        self.order = Order(self.job.spec.task_roles, roles, self.pods)
        if released := self.order.released:
            self.edit().attempt_status.task_role_statuses = [
                role.model_copy(update={"release_time": self.plan.stamp}) if role.name in released else role
                for role in roles
            ]
        return bool(released)

    def _rescale(self) -> bool:
        roles = self.status.attempt_status.task_role_statuses
        rescaled = rescale(self.job.meta, self.job.spec.task_roles, roles, self.plan.stamp)
        if rescaled is not roles:
            before = self.status.attempt_status.model_copy()
            self.plan.snapshots.append(
                partial(task_deletions, self.job.meta, before, rescaled, self.plan.stamp)
            )
            self.edit().attempt_status.task_role_statuses = rescaled
        return rescaled is not roles

    def _advance_tasks(self, ending: bool) -> None:
        attempt = self.status.attempt_status
        gang = Gang(self.plan, self.config, self.job.meta, self.job.spec, attempt, self.child(), ending)
        if self.companions:
            gang.provided, gang.obstacle = self.companions.ready, self.companions.obstacle
        specs = {role.name: role for role in self.job.spec.task_roles}
        roles = list(attempt.task_role_statuses)
        self.tasks = []
        addressed = False
        for position, role in enumerate(roles):
            statuses = None
            for status in role.task_statuses:
                if status.state == S.COMPLETED:
                    continue
                seen = self.pods.get(status.attempt_status.pod_name, UNSEEN)
                task = Task(gang, role, specs.get(role.name), status, seen)
                task.advance()
                self.tasks.append(task)
                if task.changed:
                    statuses = statuses or list(role.task_statuses)
                    statuses[status.index] = task.status
                    addressed |= bool(task.status.attempt_status.pod_ip and not status.attempt_status.pod_ip)
            if statuses:
                roles[position] = role.model_copy(update={"task_statuses": statuses})
                self.edit().attempt_status.task_role_statuses = roles
        # A barrier waits for the gang's last address.
        if addressed and gang.size > 1 and all(task.attempt_status.pod_ip for task in self._task_statuses()):
            self.plan.urgent = True

    def _task_statuses(self) -> Iterator[TaskStatus]:
        return (task for role in self.status.attempt_status.task_role_statuses for task in role.task_statuses)

    def _tasks_are_over(self) -> bool:
        return all(task.state == S.COMPLETED for task in self._task_statuses())

    def _sweep(self) -> None:
        """Deletes what a request that landed late has left behind."""
        leftovers = [] if self.claims_name else [(CONFIG_MAP, self.seen.live)]
        if self.state not in _STARTING:
            claimed = {task.name for task in self.tasks or () if task.claims_name}
            leftovers += [(POD, pod.live) for name, pod in self.pods.items() if name not in claimed]
        for resource, obj in leftovers:
            metadata = obj["metadata"] if obj else {"annotations": {}}
            if metadata["annotations"].get(FRAMEWORK_UID) == self.job.meta.uid and not metadata.get(
                "deletionTimestamp"
            ):
                self.plan.effects.append(
                    Delete(resource, metadata["name"], Action.SWEEP, self.subject, uid=metadata["uid"])
                )

    def expire(self) -> None:
        meta = self.job.meta
        completed = seconds(self.status.completion_time or self.status.transition_time)
        if self.job.problem:
            # The retain time is unknown. Once this status is stored, that field alone is read again.
            self.plan.wake_at = self.plan.now if self.changed else None
            return
        own = self.job.spec.completed_retain_sec
        if not self.plan.due(
            completed + (self.config.framework_completed_retain_sec if own is None else own)
        ):
            return
        # Only a stored completion is judged: the deletion names the version that it saw.
        if self.changed:
            self.plan.wake_at = self.plan.now
        elif meta.deletion_timestamp is None:
            self.plan.moves.append(self.machine.fire(self.status.model_copy(), T.RETAIN_TIMEOUT, self.name))
            expiry: Effect = Delete(
                FRAMEWORK,
                meta.name,
                Action.EXPIRE,
                self.subject,
                uid=meta.uid,
                resource_version=meta.resource_version,
                propagation="Foreground",
            )
            self.plan.effects.append(expiry)

    @property
    def subject(self) -> Hashable:
        return self.status.attempt_status.id

    @property
    def child_uid(self) -> str | None:
        return self.status.attempt_status.config_map_uid

    def may_create(self) -> bool:
        # An earlier Framework of this name may have a pod that was created as its ConfigMap went.
        meta, live = self.job.meta, (each.live for each in self.pods.values() if each.live)
        alone = all(pod["metadata"]["annotations"].get(FRAMEWORK_UID, meta.uid) == meta.uid for pod in live)
        return alone and not self._is_idle() and meta.deletion_timestamp is None

    def build(self) -> JSON:
        config_map = build_config_map(self.job.meta, self.status.attempt_status)
        if self.job.spec.torch and self.config.executor.local and self.reserve_port:
            config_map["metadata"]["annotations"][LOCAL_PORT] = str(self.reserve_port())
        return config_map

    def identifies(self, child: JSON) -> bool:
        marks = child["metadata"]["annotations"]
        return (marks.get(FRAMEWORK_UID), marks.get(FRAMEWORK_ATTEMPT)) == (
            self.job.meta.uid,
            str(self.subject),
        )

    def adopt(self, uid: str) -> None:
        attempt = self.edit().attempt_status
        attempt.config_map_uid = uid
        attempt.instance_uid = f"{attempt.id}_{uid}"

    def observe(self, child: JSON) -> None:
        if self.tasks is None:
            return
        if self.state == S.PREPARING and any(task.run_time for task in self._task_statuses()):
            self.fire(T.STARTED)
        roles, recent = (
            self.status.attempt_status.task_role_statuses,
            {task.name for task in self.tasks if task.changed},
        )
        outcome = attempt_outcome(self.job.spec.task_roles, roles, recent)
        if outcome := outcome or (self.order.failure if self.order else None):
            self.end(T.FINISHED, outcome)

    def conclude(self, outcome: CompletionStatus) -> None:
        super().conclude(outcome)
        self.plan.urgent = True
        if outcome.code not in (0, Code.StopFrameworkRequested, Code.SuspendFrameworkRequested):
            self.plan.notices.append(Notice("AttemptFailed", f"{outcome.phrase} ({outcome.code})"))

    def interruption(self) -> CompletionStatus | None:
        if self.too_large:
            return Code.FrameworkTooLarge.completion(self.too_large)
        if self.stopped:
            return Code.StopFrameworkRequested.completion("User has requested to stop the Framework")
        # Pods that have already ended are heard first, so that finished work is not thrown away.
        if self.tasks is None and self.state in (S.PREPARING, S.RUNNING):
            return None
        if self._overdue():
            deadline = self.job.spec.active_deadline_sec
            return Code.FrameworkDeadlineExceeded.completion(f"activeDeadlineSec {deadline} has passed")
        if self.job.spec.suspend and self.state != S.CREATION_PENDING:
            return Code.SuspendFrameworkRequested.completion("User has requested to suspend the Framework")
        return None

    def ceased(self, child: JSON | None) -> bool:
        return child is None and self._tasks_are_over()

    def remove(self, child: JSON) -> None:
        # With its pods gone, a background deletion ends it in one request.
        if self._tasks_are_over():
            super().remove(child)

    def snapshot(self, status: FrameworkStatus) -> Callable[[JSON], Iterable[Snapshot]]:
        return partial(framework_retry, status)

    def renew(self, attempt_id: int) -> None:
        self.edit().attempt_status = _new_attempt(self.job, attempt_id, self.plan.stamp)
