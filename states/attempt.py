"""The words that the framework and node machines share. Each follows one child object per attempt."""

from enum import StrEnum


class AttemptState(StrEnum):
    CREATION_PENDING = "AttemptCreationPending"
    CREATION_REQUESTED = "AttemptCreationRequested"
    PREPARING = "AttemptPreparing"
    RUNNING = "AttemptRunning"
    AWAITING_RESULT = "AttemptAwaitingResult"
    DELETION_PENDING = "AttemptDeletionPending"
    DELETION_REQUESTED = "AttemptDeletionRequested"
    DELETING = "AttemptDeleting"
    ATTEMPT_COMPLETED = "AttemptCompleted"
    COMPLETED = "Completed"
    EXPIRED = "Expired"


class AttemptTrigger(StrEnum):
    CREATED = "created"
    CANCEL = "cancel"
    CACHED = "cached"
    CREATION_TIMEOUT = "creation_timeout"
    STARTED = "started"
    FINISHED = "finished"
    STOP = "stop"
    SUSPEND = "suspend"
    DEADLINE = "deadline"
    PENDING_TIMEOUT = "pending_timeout"
    LOST = "lost"
    ACCEPTED = "accepted"
    TERMINATING = "terminating"
    CEASED = "ceased"
    EXITED = "exited"
    REPORTED = "reported"
    RESULT_TIMEOUT = "result_timeout"
    RETRY = "retry"
    REQUEUE = "requeue"
    COMPLETE = "complete"
    RETAIN_TIMEOUT = "retain_timeout"


# The attempt has a child, and no outcome yet.
LIVE = (AttemptState.CREATION_REQUESTED, AttemptState.PREPARING, AttemptState.RUNNING)
# The outcome is fixed, and the child is on its way out.
ENDING = (AttemptState.DELETION_PENDING, AttemptState.DELETION_REQUESTED, AttemptState.DELETING)
# Nothing of the attempt runs.
OVER = (AttemptState.ATTEMPT_COMPLETED, AttemptState.COMPLETED)
