"""The lifecycles of a Workflow, and of its nodes that run no pod."""

from enum import StrEnum

from states.lifecycle import Action, Actor, Edge, Lifecycle, State


class Phase(StrEnum):
    NEW = "New"
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ERROR = "Error"
    SKIPPED = "Skipped"
    OMITTED = "Omitted"
    EXPIRED = "Expired"


class PhaseTrigger(StrEnum):
    QUEUE = "queue"
    START = "start"
    SUCCEED = "succeed"
    FAIL = "fail"
    ERROR = "error"
    SKIP = "skip"
    OMIT = "omit"
    TTL = "ttl"
    RETRY = "retry"
    RESTART = "restart"
    RESUME = "resume"
    DECLINE = "decline"
    SET_ERROR = "set_error"


P, T = Phase, PhaseTrigger
COMPLETED = (P.SUCCEEDED, P.FAILED, P.ERROR)
# The trigger that ends a Workflow or a group in each phase.
ENDS = {P.SUCCEEDED: T.SUCCEED, P.FAILED: T.FAIL, P.ERROR: T.ERROR, P.SKIPPED: T.SKIP, P.OMITTED: T.OMIT}
_FINISHED = (Action.PROVIDE, Action.RELEASE, Action.SWEEP, Action.EXPIRE)

# fmt: off
WORKFLOW = Lifecycle(
    "workflow",
    "A Workflow's state is its `status.phase`, which follows from the states of its nodes.",
    [
        State(P.NEW, "The phase is empty: the Workflow was just submitted, or retried."),
        State(P.PENDING, "It waits for a lock, or for a place under the controller's limits on parallelism."),
        State(P.RUNNING, "Some node has not finished, or may still start.",
              (Action.PROVIDE, Action.MEMOIZE, Action.SWEEP)),
        State(P.SUCCEEDED, "The entrypoint and the exit handler succeeded. No pod runs.", _FINISHED),
        State(P.FAILED, "A step failed, or the Workflow was stopped or ran out of time. No pod runs.",
              _FINISHED),
        State(P.ERROR, "A step could not be run, or its outcome not be learnt. No pod runs.", _FINISHED),
        State(P.EXPIRED, "The Workflow is deleted. This state is never stored."),
    ],
    [
        Edge((P.NEW,), T.QUEUE, P.PENDING, "The spec is valid, and a lock is taken or a limit reached."),
        Edge((P.NEW, P.PENDING), T.START, P.RUNNING, "The spec is valid, and it is this Workflow's turn."),
        Edge((P.RUNNING,), T.SUCCEED, P.SUCCEEDED, "Every node is over, and the outcome is a success."),
        Edge((P.NEW, P.PENDING, P.RUNNING), T.FAIL, P.FAILED,
             "Every node is over, and the outcome is a failure; or it can't start, or is stopped first."),
        Edge((P.RUNNING,), T.ERROR, P.ERROR, "Every node is over, and the outcome is an error."),
        Edge(COMPLETED, T.TTL, P.EXPIRED, "The time in `ttlStrategy` has passed.", Actor.TIMER),
        Edge(COMPLETED, T.RETRY, P.NEW, "`argo retry`, or `framework-ctl retry`.", Actor.CLIENT),
        Edge((P.FAILED, P.ERROR), T.RESTART, P.RUNNING, "A retry in Kubeflow Pipelines.", Actor.CLIENT),
    ],
)

GROUP = Lifecycle(
    "group",
    "A Workflow's node that has no pod of its own: steps, a step group, a DAG, a loop, a retry, "
    "a suspension, one container of a set, or a step that is skipped, memoized or waiting for a lock.",
    [
        State(P.PENDING, "The node exists, and nothing in it has started."),
        State(P.RUNNING, "Something in it has not finished, or may still start.", (Action.MEMOIZE,)),
        State(P.SUCCEEDED, "Everything in it is over, and its outputs are stored."),
        State(P.FAILED, "Everything in it is over, and something failed."),
        State(P.ERROR, "Everything in it is over, and something could not be run."),
        State(P.SKIPPED, "Its `when` was false, or its loop had no items."),
        State(P.OMITTED, "Its `depends` was not met."),
    ],
    [
        Edge((P.PENDING,), T.START, P.RUNNING, "Its inputs are known, and no limit holds it back."),
        Edge((P.PENDING,), T.SKIP, P.SKIPPED, "`when` is false, or there are no items."),
        Edge((P.PENDING,), T.OMIT, P.OMITTED, "Its dependencies are over, and `depends` is false."),
        Edge((P.RUNNING,), T.SUCCEED, P.SUCCEEDED, "Its members succeeded, its time is up, or it is cached."),
        Edge((P.RUNNING,), T.FAIL, P.FAILED, "A member failed, or the Workflow was stopped."),
        Edge((P.PENDING, P.RUNNING), T.ERROR, P.ERROR, "A member erred, or a value could not be worked out."),
        Edge((P.RUNNING,), T.RESUME, P.SUCCEEDED, "`argo resume`, on a suspend node.", Actor.CLIENT),
        Edge((P.RUNNING,), T.DECLINE, P.FAILED, "`argo stop` or `argo node set`, on one.", Actor.CLIENT),
        Edge((P.RUNNING,), T.SET_ERROR, P.ERROR, "`argo node set`, on one.", Actor.CLIENT),
        Edge(COMPLETED, T.RETRY, P.RUNNING, "A client retries a step inside it.", Actor.CLIENT),
    ],
)
# fmt: on
