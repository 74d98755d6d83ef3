"""The lifecycle of a Framework."""

from states.attempt import LIVE
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action, Actor, Edge, Lifecycle, State

# fmt: off
FRAMEWORK = Lifecycle(
    "framework",
    "A Framework runs in attempts. Each has a ConfigMap, `<framework>-attempt`, which owns its pods.",
    [
        State(S.CREATION_PENDING, "The attempt is stored. Its ConfigMap is not recorded, and may exist. "
              "A Framework that is suspended, or not started, waits here.",
              (Action.CREATE, Action.SWEEP)),
        State(S.CREATION_REQUESTED, "The ConfigMap was created, and has not reached the cache.",
              (Action.SWEEP,)),
        State(S.PREPARING, "The ConfigMap exists. No task of this attempt has run.",
              (Action.PROVIDE, Action.SWEEP)),
        State(S.RUNNING, "The ConfigMap exists. A task of this attempt has run.",
              (Action.PROVIDE, Action.SWEEP)),
        State(S.DELETION_PENDING, "The outcome is stored. The pods go first, and then the ConfigMap.",
              (Action.DELETE, Action.SWEEP)),
        State(S.DELETION_REQUESTED, "The server has accepted the ConfigMap's deletion.",
              (Action.DELETE, Action.SWEEP)),
        State(S.DELETING, "The ConfigMap is being deleted, or is gone and some pod is not.", (Action.SWEEP,)),
        State(S.ATTEMPT_COMPLETED, "Nothing of the attempt exists. A retry may be waiting for its delay.",
              (Action.SWEEP,)),
        State(S.COMPLETED, "The last attempt is over. Nothing runs, or will.", (Action.SWEEP, Action.EXPIRE)),
        State(S.EXPIRED, "The Framework is deleted. This state is never stored."),
    ],
    [
        Edge((S.CREATION_PENDING,), T.CREATED, S.CREATION_REQUESTED,
             "A ConfigMap carries this attempt's identity."),
        Edge((S.CREATION_PENDING,), T.CANCEL, S.ATTEMPT_COMPLETED,
             "The Framework is stopped, too large or past its deadline, and the server confirms it has no "
             "ConfigMap."),
        Edge((S.CREATION_REQUESTED,), T.CACHED, S.PREPARING, "The watch has shown the ConfigMap."),
        Edge((S.CREATION_REQUESTED,), T.CREATION_TIMEOUT, S.DELETION_PENDING,
             "`objectLocalCacheCreationTimeoutSec` has passed.", Actor.TIMER),
        Edge((S.PREPARING,), T.STARTED, S.RUNNING, "A task has run."),
        Edge((S.PREPARING, S.RUNNING), T.FINISHED, S.DELETION_PENDING,
             "A completion policy is met, or every task has its last outcome, or a task's outcome ends the "
             "attempt: by a failure rule, by the pending timeout, or because a role depends on it."),
        Edge(LIVE, T.STOP, S.DELETION_PENDING, "`executionType` is Stop, or the status has no room."),
        Edge(LIVE, T.SUSPEND, S.DELETION_PENDING, "`suspend` is true."),
        Edge(LIVE, T.DEADLINE, S.DELETION_PENDING, "`activeDeadlineSec` has passed.", Actor.TIMER),
        Edge(LIVE, T.LOST, S.DELETING, "Someone else deleted the ConfigMap, or is deleting it."),
        Edge((S.DELETION_PENDING,), T.ACCEPTED, S.DELETION_REQUESTED, "The server accepted the deletion."),
        Edge((S.DELETION_REQUESTED,), T.TERMINATING, S.DELETING, "The ConfigMap is marked, or gone."),
        Edge((S.DELETING,), T.CEASED, S.ATTEMPT_COMPLETED, "The ConfigMap and all pods are gone."),
        Edge((S.ATTEMPT_COMPLETED,), T.RETRY, S.CREATION_PENDING,
             "The retry decision said yes, and its delay has passed, or the Framework is stopped or past "
             "its deadline.", Actor.TIMER),
        Edge((S.ATTEMPT_COMPLETED,), T.REQUEUE, S.CREATION_PENDING, "The attempt was suspended."),
        Edge((S.ATTEMPT_COMPLETED,), T.COMPLETE, S.COMPLETED, "The retry decision said no."),
        Edge((S.COMPLETED,), T.RETAIN_TIMEOUT, S.EXPIRED,
             "`completedRetainSec`, or else `frameworkCompletedRetainSec`, has passed.", Actor.TIMER),
    ],
)
# fmt: on
