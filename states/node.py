"""The lifecycle of a node that runs a pod: a Framework's task, or a Workflow's pod step."""

from states.attempt import LIVE
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action, Actor, Edge, Lifecycle, State

# fmt: off
NODE = Lifecycle(
    "node",
    "A Framework's task and a Workflow's pod step each run one pod per attempt. A task's pod is deleted when "
    "it ends. A step's pod is kept, and each retry of a step is a node of its own. "
    "A `framework` step has a Framework in place of the pod.",
    [
        State(S.CREATION_PENDING, "The attempt is stored. Its pod is not recorded, and may exist. "
              "A task gets none until its role's `dependsOn` has held.",
              (Action.CREATE,)),
        State(S.CREATION_REQUESTED, "The pod was created, and has not reached the cache."),
        State(S.PREPARING, "The pod exists, and has not started.", (Action.SUSPEND,)),
        State(S.RUNNING, "The pod has started.", (Action.SUSPEND,)),
        State(S.AWAITING_RESULT,
              "Steps only: the pod has ended, and its outputs are still to be reported or memoized.",
              (Action.MEMOIZE,)),
        State(S.DELETION_PENDING, "The outcome is stored, so the pod may go.", (Action.DELETE, Action.HALT)),
        State(S.DELETION_REQUESTED, "The server has accepted the request to end the pod.", (Action.DELETE,)),
        State(S.DELETING, "The pod is being deleted.", (Action.FORCE_DELETE, Action.HALT)),
        State(S.ATTEMPT_COMPLETED, "Nothing of the attempt runs. A retry may be waiting for its delay."),
        State(S.COMPLETED, "The last attempt is over. Nothing runs, or will.", (Action.RELEASE,)),
    ],
    [
        Edge((S.CREATION_PENDING,), T.CREATED, S.CREATION_REQUESTED,
             "A pod carries this attempt's identity: it was just created, or is adopted."),
        Edge((S.CREATION_PENDING,), T.CANCEL, S.ATTEMPT_COMPLETED,
             "The node is stopped or its pod refused for good, and the server confirms it has no pod."),
        Edge((S.CREATION_REQUESTED,), T.CACHED, S.PREPARING, "The watch has shown the pod."),
        Edge((S.CREATION_REQUESTED,), T.CREATION_TIMEOUT, S.DELETION_PENDING,
             "`objectLocalCacheCreationTimeoutSec` has passed.", Actor.TIMER),
        Edge((S.PREPARING,), T.STARTED, S.RUNNING, "The pod runs, or has run."),
        Edge((S.PREPARING, S.RUNNING), T.FINISHED, S.DELETION_PENDING, "A task's pod succeeded or failed."),
        Edge((S.PREPARING, S.RUNNING), T.EXITED, S.AWAITING_RESULT, "A step's pod succeeded or failed."),
        Edge((S.AWAITING_RESULT,), T.REPORTED, S.ATTEMPT_COMPLETED,
             "The result is complete or none is owed, and a success is memoized if it should be."),
        Edge((S.AWAITING_RESULT,), T.RESULT_TIMEOUT, S.ATTEMPT_COMPLETED,
             "`taskResultTimeoutSec` has passed.", Actor.TIMER),
        Edge((S.AWAITING_RESULT,), T.STOP, S.ATTEMPT_COMPLETED, "The Workflow is shut down, or out of time."),
        Edge(LIVE, T.STOP, S.DELETION_PENDING,
             "The job is stopped or over, a deadline has passed, or the node is no longer wanted."),
        Edge((S.PREPARING,), T.PENDING_TIMEOUT, S.DELETION_PENDING,
             "A task's pod has not started within `pendingTimeoutSec`.", Actor.TIMER),
        Edge(LIVE, T.LOST, S.DELETING, "Someone else deleted the pod before it ended, or is deleting it."),
        Edge((S.DELETION_PENDING,), T.ACCEPTED, S.DELETION_REQUESTED,
             "The server accepted the deletion, or the deadline that halts a step's pod."),
        Edge((S.DELETION_REQUESTED,), T.TERMINATING, S.DELETING, "The pod is marked, or gone."),
        Edge((S.DELETION_REQUESTED, S.DELETING), T.CEASED, S.ATTEMPT_COMPLETED,
             "The pod is gone. Or a step's pod has ended, or has not in 10 minutes of a shutdown."),
        Edge((S.ATTEMPT_COMPLETED,), T.RETRY, S.CREATION_PENDING,
             "The retry decision said yes, and its delay has passed.", Actor.TIMER),
        Edge((S.ATTEMPT_COMPLETED,), T.COMPLETE, S.COMPLETED,
             "The retry decision said no, or the node is no longer wanted."),
    ],
)
# fmt: on
