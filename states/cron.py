"""The lifecycle of a CronWorkflow."""

from enum import StrEnum

from states.lifecycle import Action, Actor, Edge, Lifecycle, State


class CronState(StrEnum):
    NEW = "New"
    WAITING = "Waiting"
    DUE = "Due"
    PAUSED = "Paused"
    STOPPED = "Stopped"


class CronTrigger(StrEnum):
    BEGIN = "begin"
    TICK = "tick"
    SKIP = "skip"
    STARTED = "started"
    CANCEL = "cancel"
    PAUSE = "pause"
    RESUME = "resume"
    STOP = "stop"
    REVIVE = "revive"
    OVERWRITE = "overwrite"


S, T = CronState, CronTrigger
_TIDY = (Action.RELEASE, Action.DELETE)

# fmt: off
CRON = Lifecycle(
    "cron",
    "A CronWorkflow's state is kept in an annotation, with the time of the last tick that was dealt with. "
    "Its effects are on its runs, which are Workflows: it creates one for a tick, halts those that the tick "
    "replaces, releases one once its outcome is counted, and deletes those past the history limits.",
    [
        State(S.NEW, "The controller has stored nothing on it."),
        State(S.WAITING, "Every tick up to the stored time has run, or never will.", _TIDY),
        State(S.DUE, "The stored tick is to run. Its Workflow is not recorded, and may exist.",
              (Action.CREATE, Action.HALT, *_TIDY)),
        State(S.PAUSED, "It is suspended, invalid or being deleted. Nothing starts.", _TIDY),
        State(S.STOPPED, "`status.phase` is Stopped. Nothing starts.", _TIDY),
    ],
    [
        Edge((S.NEW,), T.BEGIN, S.WAITING, "Always."),
        Edge((S.WAITING,), T.TICK, S.DUE,
             "A tick has come and is within its deadline, `when` holds, "
             "and the concurrency policy allows it.", Actor.TIMER),
        Edge((S.WAITING,), T.SKIP, S.WAITING, "A tick has come, and may not run.", Actor.TIMER),
        Edge((S.DUE,), T.STARTED, S.WAITING,
             "The tick's Workflow exists: it was just created, or is adopted."),
        Edge((S.DUE,), T.CANCEL, S.WAITING,
             "The tick is too late or no longer wanted, and the server confirms that it has no Workflow."),
        Edge((S.WAITING,), T.PAUSE, S.PAUSED,
             "`suspend` is set, the spec is invalid, or deletion has begun."),
        Edge((S.PAUSED,), T.RESUME, S.WAITING, "None of that holds any more."),
        Edge((S.WAITING, S.PAUSED), T.STOP, S.STOPPED,
             "`stopStrategy.expression` holds, or someone else has set the phase to Stopped."),
        Edge((S.STOPPED,), T.REVIVE, S.WAITING, "Someone has changed the phase."),
        Edge((S.WAITING, S.DUE, S.PAUSED, S.STOPPED), T.OVERWRITE, S.NEW,
             "`argo cron update` or `kubectl replace` writes the object without its annotations.",
             Actor.CLIENT),
    ],
)
# fmt: on
