"""Why a job waits, or why it failed, in the words of the machines' tables and the retry decision."""

import re
import time
from collections.abc import Callable, Iterator
from itertools import islice

from framework_ctl.api.resources import POD
from framework_ctl.api.times import seconds, stamp
from framework_ctl.cli.jobs.output import last_lines
from framework_ctl.cli.jobs.view import ENDED, FAILURES, JobView, Row
from framework_ctl.cluster.protocol import Cluster
from states.attempt import AttemptState
from states.lifecycle import Actor

# Gives the command line that does a verb to a job.
Hint = Callable[[str, JobView], str]
_LOG_LINES = 10
_SHOWN = 5
_LOCK = re.compile(r"Waiting for (\S+) lock")
_ACTORS = {Actor.CONTROLLER: "", Actor.TIMER: ", by a timer", Actor.CLIENT: ", by a client"}


def duration(length: float) -> str:
    """The two largest units, as kubectl shows an age."""
    minutes, rest = divmod(max(int(length), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d{hours}h" if days else f"{hours}h{minutes}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def elapsed(row: Row) -> str:
    if not row.started:
        return ""
    return duration((seconds(row.finished) if row.finished else time.time()) - seconds(row.started))


def waiting_for_user(job: JobView, hint: Hint) -> str:
    """What the job can't get past by itself, and what to do about it; empty if there is nothing."""
    if job.phase == "Interrupted":
        return f"No process is running {job.title}. To go on from the unfinished steps: {hint('retry', job)}"
    if job.phase == "Suspended":
        return f"{job.title} waits because {job.hold}. To let it go on: {hint('resume', job)}"
    if job.collection_error:
        return f"The artifacts of {job.title} were not deleted: {job.collection_error}"
    return ""


async def failure(cluster: Cluster, job: JobView) -> list[str]:
    """The root failure, its last output, and the rules that decided against a retry."""
    if job.phase not in (*FAILURES, "Retrying"):
        return []
    if not (cause := job.cause()):
        return [f"Cause: {job.head.message or 'none is recorded'}"]
    row = cause.row
    attempt = f" on attempt {row.retries + 1}" if row.retries else ""
    words = [f"Cause: {row.name} failed{attempt}: {row.message or job.head.message or 'no message'}"]
    output = await last_lines(cluster, job, row.pod, _LOG_LINES) if row.pod else []
    printed = [line.decode(errors="replace").removesuffix("\r") for line in output]
    words += [
        f"  | {line[:500].expandtabs()}" for line in printed or cause.last_words.splitlines()[-_LOG_LINES:]
    ]
    for name, rule in cause.rules:
        verdict = "is retried" if rule.delay else "is not retried"
        words.append(f"{name} {verdict}, by the rule '{rule.name}': {rule.words}")
    if row.pod and not cause.rules:
        words.append(f"{row.name} is not retried: it has no retryStrategy.")
    return words


async def explain(cluster: Cluster, job: JobView, hint: Hint) -> list[str]:
    if job.phase == "Interrupted":
        return await _interruption(cluster, job, hint)
    sections = [list(_state(job.head)), [waiting_for_user(job, hint)], await failure(cluster, job)]
    if not job.finished:
        waiting = [row for row in job.tree.walk() if row.id and _is_awaited(row)]
        # Those that say why they wait, and then those that have not started, come before those that just run.
        waiting.sort(key=lambda row: (not (row.message or row.retry_at), row.phase == "Running"))
        alike: dict[tuple[str, str], list[Row]] = {}
        for row in waiting:
            alike.setdefault((row.state, row.message), []).append(row)
        sections += [list(_state(rows[0], len(rows) - 1)) for rows in islice(alike.values(), _SHOWN)]
        sections.append(await _lock_holders(cluster, job, [job.head, *waiting]))
        if others := sum(map(len, islice(alike.values(), _SHOWN, None))):
            sections.append([f"{others:,} more are unfinished: {hint('get', job)}"])
    elif job.phase != "Succeeded":
        sections.append([f"To try again: {hint('retry', job)}"])
    return [line for section in sections if any(section) for line in ("", *section)][1:]


async def _interruption(cluster: Cluster, job: JobView, hint: Hint) -> list[str]:
    """A status is stored a little after the fact, so it is the pods that tell how far the job had got."""
    pages = cluster.list(POD, job.namespace, f"{job.pod_label}={job.name}")
    cut_off = [
        job.pod_title(pod)
        async for page in pages
        for pod in page.items
        if pod["status"].get("reason") == "RunInterrupted"
        or ("startTime" in pod["status"] and pod["status"].get("phase") not in ENDED)
    ]
    words = [f"{job.title}: Interrupted"]
    if job.head.state:
        words.append(f"  Last stored state: {job.head.state}. The run may have got further.")
    if job.head.message:
        words.append(f"  Message: {job.head.message}")
    words += [f"  {title} had started, and was cut off." for title in cut_off[:_SHOWN]]
    if len(cut_off) > _SHOWN:
        words.append(f"  So were {len(cut_off) - _SHOWN:,} more.")
    return [*words, "", waiting_for_user(job, hint)]


async def _lock_holders(cluster: Cluster, job: JobView, rows: list[Row]) -> list[str]:
    """Who, in the job's namespace, holds the locks that the rows wait for."""
    wanted = {found[1] for row in rows if (found := _LOCK.match(row.message))}
    if not wanted:
        return []
    words = []
    async for page in cluster.list(job.resource, job.namespace):
        for raw in page.items:
            for kind, locks in ((raw.get("status") or {}).get("synchronization") or {}).items():
                held = (each.get(kind) for each in (locks or {}).get("holding") or ())
                holder = f"{job.resource.kind.lower()}/{raw['metadata']['name']}"
                words += [f"The lock {lock} is held by {holder}." for lock in held if lock in wanted]
    return words


def _is_awaited(row: Row) -> bool:
    """Whether it is unfinished in its own right, and not because of what it holds."""
    if row.machine is None or row.state in (AttemptState.COMPLETED, *ENDED):
        return False
    return bool(row.retry_at or row.message) or all(child.phase in ENDED for child in row.children)


def _state(row: Row, alike: int = 0) -> Iterator[str]:
    yield f"{row.title}{f' and {alike:,} more' if alike else ''}: {row.phase}"
    if row.machine is None:
        yield "  It has no status yet: no controller has taken it up."
        return
    since = f" since {row.since} ({duration(time.time() - seconds(row.since))} ago)" if row.since else ""
    meaning = next(state.meaning for state in row.machine.states.values() if state.name == row.state)
    yield f"  State: {row.state}{since}. {meaning}"
    if row.message:
        yield f"  Message: {row.message}"
    if row.retry_at is not None:
        yield f"  The retry is due at {stamp(row.retry_at)}, in {duration(row.retry_at - time.time())}."
    for edge in row.machine.edges:
        # Of a Workflow's nodes, only a suspended one waits for a client.
        if row.state in edge.sources and (
            edge.actor != Actor.CLIENT or not row.id or row.phase == "Suspended"
        ):
            yield f"  -> {edge.dest} ({edge.trigger}{_ACTORS[edge.actor]}): {edge.guard}"
