"""A Workflow as the controller holds it between syncs."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import WorkflowStatus
from framework_ctl.api.workflow_spec import Arguments, Parameter, WorkflowSpec
from framework_ctl.workflows import names
from states.workflow import Phase

# The subject of an effect that the Workflow's own state permits.
WHOLE = None


class WorkflowJob(NamedTuple):
    meta: ObjectMeta
    # The spec as it is stored, and with the configured defaults and its workflow template filled in.
    written: JSON
    spec: WorkflowSpec
    status: WorkflowStatus
    # Saves work between syncs, and never changes their outcome.
    computed: dict[Hashable, Any]
    # Why the stored spec can't be read. `spec` then holds only its `shutdown`.
    problem: str = ""
    # The stored spec is in a form that Argo's clients would damage. Any write mends that.
    fragile: bool = False

    @property
    def state(self) -> Phase:
        return Phase(self.status.phase or Phase.NEW)

    @property
    def written_fields(self) -> set[str]:
        return {field for field, value in self.written.items() if value not in (None, {}, [], "")}

    def repository(self, config: Config) -> JSON:
        """The namespace's artifact repository, or the controller's, or else the folder of a local run."""
        chosen: JSON = (self.status.artifact_repository_ref or {}).get("artifactRepository") or {}
        chosen = chosen or self.once("repository", lambda: dump(config.artifact_repository))
        if config.executor.local and not chosen.keys() - {"archiveLogs"}:
            return chosen | {"s3": {}}
        return chosen

    @property
    def run_number(self) -> str:
        # A resubmitted Workflow inherits annotations, so the number counts only under the same UID.
        uid, _, number = self.meta.annotations.get(names.RUN, "").partition("/")
        return number if uid == self.meta.uid and number.isdecimal() else "0"

    @property
    def arguments(self) -> Arguments:
        """What the entrypoint and the exit handlers are given: the global parameters, as data."""

        def passed_on() -> Arguments:
            parameters = [
                Parameter(name=each.name, value=f"{{{{workflow.parameters.{each.name}}}}}")
                for each in self.spec.arguments.parameters
                if each.value is not None or each.value_from
            ]
            return self.spec.arguments.model_copy(update={"parameters": parameters})

        return self.once("arguments", passed_on)

    def once[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self.computed:
            self.computed[key] = compute()
        return cast(Value, self.computed[key])
