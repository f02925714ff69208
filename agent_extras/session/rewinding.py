"""Going back some tasks, in the conversation and in the files together, and coming forward again."""

import time
from dataclasses import dataclass, field
from typing import Literal

from agent_extras.conversations import Conversation, Rewound, Task
from agent_extras.undo import Outcome, Undo
from agent_extras.undo.reports import Agrees

FILES_KEPT = "[The user took back some later turns of this conversation, but kept their changes to the files.]"
UNDONE_BEFORE = "[The user has undone some of your changes. Read files again before you rely on them.]"
OUT_OF_REACH = (
    "Some of these tasks are too old, or were done in another folder or by an older gemloop. "
    "Their changes to files stay, unless /undo can still take them back."
)


@dataclass
class Rewind:
    """What a rewind, or its reversal, did."""

    action: Literal["rewind", "unrewind"]
    tasks: list[Task]  # oldest first; none if nothing was done
    files: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The first of the tasks, which the person may want to send again in other words."""
        return self.tasks[0].text if self.tasks else ""

    @property
    def exit_code(self) -> int:
        """A task whose changes lie beyond undo's reach is named, but is no failure of the rewind."""
        return max((outcome.exit_code for outcome in self.files if outcome.status != "nothing"), default=0)

    def lines(self) -> list[str]:
        lines = [line for outcome in self.files for line in outcome.lines()] + self.notes
        count = "1 task" if len(self.tasks) == 1 else f"{len(self.tasks)} tasks"
        if self.tasks:
            lines.append(
                f"Took back {count}. /redo reverses that." if self.action == "rewind" else f"Restored {count}."
            )
        return lines


def rewind(conversation: Conversation, undo: Undo | None, n: int, agrees: Agrees) -> Rewind:
    """Without `undo`, the files stay as they are."""
    tasks = conversation.last_tasks(n)
    began_ns = time.time_ns()
    done = Rewind("rewind", [])

    if undo:
        ids = undo_ids(tasks)
        done.files = undo.history.undo_tasks(ids, agrees=agrees)
        if was_stopped(done.files):
            return done
        if len(ids) < n or undo.history.may_have_forgotten(ids):
            done.notes.append(OUT_OF_REACH)

    done.tasks = conversation.rewind(n, files=bool(undo), began_ns=began_ns)
    return done


def rewind_to_reverse(conversation: Conversation, undo: Undo | None) -> Rewound | None:
    """The last rewind, unless an undo came later: a redo then reverses that undo."""
    rewound = conversation.rewound()
    if not rewound:
        return None

    undone = undo.history.last_undone() if undo else []
    by_the_rewind = undo_ids(rewound.tasks) if rewound.files else []
    was_undone_since = any(task.id not in by_the_rewind and task.last_undone_at > rewound.began_ns for task in undone)
    return None if was_undone_since else rewound


def unrewind(conversation: Conversation, undo: Undo | None, rewound: Rewound, agrees: Agrees) -> Rewind:
    done = Rewind("unrewind", [])
    if rewound.files and undo:
        done.files = undo.history.redo_tasks(undo_ids(rewound.tasks), rewound.began_ns, agrees=agrees)
        if was_stopped(done.files):
            return done

    done.tasks = conversation.unrewind()
    return done


def news_of_rewinds(conversation: Conversation, undo: Undo | None) -> str:
    """What the model must be told with the next task, since the files are not as its shortened history has them."""
    rewinds = conversation.timeline.rewinds
    if any(not rewind.files for rewind in rewinds):
        return FILES_KEPT

    # It may have heard of an undo only in a turn that is now taken back.
    standing = undo.history.load(undo_ids(conversation.tasks())) if rewinds and undo else []
    return UNDONE_BEFORE if any(task.taken_back for task in standing) else ""


def undo_ids(tasks: list[Task]) -> list[str]:
    return [task.undo_id for task in tasks if task.undo_id]


def was_stopped(outcomes: list[Outcome]) -> bool:
    """The conversation then stays, and the same command can be given again. A skipped path stops nothing."""
    return any(outcome.status == "declined" or outcome.needs_room or not outcome.task_id for outcome in outcomes)
