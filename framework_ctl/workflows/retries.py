"""A node that retries: each attempt is a child of its own."""

import re
from dataclasses import replace

from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeFlag, NodeStatus
from framework_ctl.api.workflow_spec import Backoff, RetryStrategy
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.calls import succeed
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.graph import UNSUCCESSFUL, is_finished
from framework_ctl.workflows.loops import whole_number
from framework_ctl.workflows.run import Frame, Limit, earliest
from framework_ctl.workflows.scopes import Layer
from framework_ctl.workflows.templates import retry_strategy
from states import retry
from states.retry import Result
lazy from framework_ctl.expressions.expr import evaluate_bool

_RETRIED = {
    "Always": frozenset([Result.FAILED, Result.ERROR]),
    "OnFailure": frozenset([Result.FAILED]),
    "OnError": frozenset([Result.ERROR]),
    "OnTransientError": frozenset([Result.FAILED, Result.ERROR]),
}
# What OnTransientError looks for in the last attempt's message.
_TRANSIENT = re.compile(
    "connection (refused|reset by peer|timed out|closed by foreign host)|i/o timeout|TLS handshake timeout"
    "|error when reading response body|client connection lost|server sent GOAWAY|exceeded quota",
    re.IGNORECASE,
)
WHY_NOT = {
    "limit": "No more retries left",
    "max-duration": "Backoff would exceed max duration limit (retryStrategy.backoff.maxDuration)",
    "expression": "retryStrategy.expression evaluated to false",
}
_OUT_OF_TIME = "Max duration limit exceeded (retryStrategy.backoff.maxDuration)"


def first_attempt_variables() -> dict[str, str]:
    last = {"exitCode": "0", "duration": "0", "status": "", "message": ""}
    return {"retries": "0"} | {f"lastRetry.{key}": value for key, value in last.items()}


def _variables_after(last: NodeStatus, retries: int) -> dict[str, str]:
    return {
        "retries": str(retries),
        "lastRetry.exitCode": (last.outputs or {}).get("exitCode", "-1"),
        "lastRetry.duration": f"{_time(last.finished_at) - _time(last.started_at):.0f}",
        "lastRetry.status": str(last.phase),
        "lastRetry.message": last.message,
    }


def _time(timestamp: str | None) -> float:
    return seconds(timestamp) if timestamp else 0


def _policy(strategy: RetryStrategy, scope: Scope) -> retry.Policy:
    def duration(text: str) -> float | None:
        return parse_duration(text) if (text := render(text, scope)) else None

    name = render(strategy.retry_policy, scope) or ("Always" if strategy.expression else "OnFailure")
    if name not in _RETRIED:
        raise StepError(f"{name} is not a valid retryPolicy")
    backoff = strategy.backoff or Backoff()
    factor = whole_number(backoff.factor or 1, scope, "retryStrategy.backoff.factor")
    return retry.Policy(
        on=_RETRIED[name],
        limit=None if strategy.limit is None else whole_number(strategy.limit, scope, "retryStrategy.limit"),
        backoff=retry.Backoff(
            duration(backoff.duration) or 0, max(factor, 1), duration(backoff.cap) or retry.MAX_DELAY
        ),
        max_duration=duration(backoff.max_duration),
    )


def run_retries(frame: Frame) -> None:
    run, graph = frame.run, frame.run.graph
    graph.start(frame.node_id)
    strategy = retry_strategy(run.job, frame.template) or RetryStrategy(limit=0)
    policy = _policy(strategy, frame.scope)
    attempts = list(graph.members(frame.node, frame.call.name))
    if not attempts or not is_finished(attempts[-1]) or attempts[-1].id in graph.unmeasured:
        attempts[-1:] = _attempt(frame, strategy, policy, attempts[:-1])
    while attempts and is_finished(last := attempts[-1]):
        graph.update(frame.node_id, daemoned=None)
        if last.phase not in UNSUCCESSFUL:
            succeed(frame, last.outputs)
            return
        if not _may_retry(frame, strategy, policy, attempts):
            return
        if not (added := _attempt(frame, strategy, policy, attempts)):
            return
        attempts += added
        run.plan.retried_steps += 1
        graph.update(frame.node_id, message="")
        # An attempt that fails without a pod could do so for ever, so the next one waits for another sync.
        if is_finished(added[0]) and not run.halted(frame.call):
            run.plan.due(run.plan.now + 0.1)
            return
    if attempts:
        graph.update(frame.node_id, daemoned=attempts[-1].daemoned)


def _attempt(
    frame: Frame, strategy: RetryStrategy, policy: retry.Policy, earlier: list[NodeStatus]
) -> list[NodeStatus]:
    """Advances the attempt that follows `earlier`. Gives its node, if it has one."""
    call, limit = frame.call, frame.call.limit
    if earlier and policy.max_duration is not None:
        limit = earliest(limit, Limit(_time(earlier[0].started_at) + policy.max_duration, _OUT_OF_TIME))
    variables = _variables_after(earlier[-1], len(earlier)) if earlier else first_attempt_variables()
    avoid = strategy.affinity and strategy.affinity.node_anti_affinity
    attempt = replace(
        call,
        name=f"{call.name}({len(earlier)})",
        parents=lambda: [frame.node_id],
        variables=call.variables | variables,
        flag=NodeFlag(retried=True),
        limit=limit,
        avoid_hosts=tuple(each.host_node_name for each in earlier if avoid and each.host_node_name),
    )
    node = frame.run.execute(attempt)
    return [node] if node else []


def _may_retry(
    frame: Frame, strategy: RetryStrategy, policy: retry.Policy, attempts: list[NodeStatus]
) -> bool:
    """Whether the next attempt is due. If there is to be none, the node ends as its last attempt did."""
    run, last = frame.run, attempts[-1]
    scope = Layer(_variables_after(last, len(attempts) - 1), frame.scope)
    if strategy.retry_policy == "OnTransientError" and not _TRANSIENT.search(last.message):
        policy = policy._replace(on=frozenset())
    halted = run.halted(frame.call)
    ending = retry.Ending(
        Result(last.phase),
        retries=len(attempts) - 1,
        elapsed=_time(last.finished_at) - _time(attempts[0].started_at),
        stopped=bool(halted),
    )
    decision = retry.decide(policy, ending)
    if decision.retry and strategy.expression and not evaluate_bool(strategy.expression, scope):
        decision = retry.decide(policy, replace(ending, vetoed=True))
    if not decision.retry:
        message = last.message if last.message == _OUT_OF_TIME else WHY_NOT.get(decision.rule.name)
        run.graph.end(frame.node_id, last.phase, halted or message or last.message).outputs = last.outputs
        return False
    if decision.delay and not run.plan.due(_time(last.finished_at) + decision.delay):
        run.graph.update(frame.node_id, message=f"Backoff for {decision.delay:g} seconds")
        return False
    return True
