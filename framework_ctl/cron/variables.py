"""What `when` and `stopStrategy` can read."""

from datetime import UTC, datetime

from framework_ctl.api.times import seconds
from framework_ctl.cron.job import CronJob
from framework_ctl.expressions.formats import to_json
from framework_ctl.expressions.scope import ABSENT, NOW, SEED, Scope


def variables(job: CronJob, now: float) -> Scope:
    meta, status = job.meta, job.status
    last = status.last_scheduled_time
    values: dict[str, object] = {
        "name": meta.name,
        "namespace": meta.namespace,
        "succeeded": status.succeeded,
        "failed": status.failed,
        "lastScheduledTime": datetime.fromtimestamp(seconds(last), UTC) if last else ABSENT,
    }
    for section, entries in (("labels", meta.labels), ("annotations", meta.annotations)):
        values |= {f"{section}.{key}": value for key, value in entries.items()}
        values[f"{section}.json"] = to_json(entries)
    named = {f"cronworkflow.{name}": value for name, value in values.items()}
    return named | {NOW: now, SEED: f"{meta.uid}/{job.tick}"}
