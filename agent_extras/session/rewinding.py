"""Going back some tasks, in the conversation and in the files together, and coming forward again."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from agent_extras.conversations import Rewound, Task
from agent_extras.undo import Outcome

if TYPE_CHECKING:
    from agent_extras.session.session import Session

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


def rewind(session: Session, n: int, keep_files: bool) -> Rewind:
    tasks = session.conversation.last_tasks(n)
    began_ns = time.time_ns()
    done = Rewind("rewind", [])

    undoer = None if keep_files else session.undoer
    if undoer:
        ids = undo_ids(tasks)
        done.files = undoer.history.undo_tasks(ids, agrees=session.front_end.agrees)
        if was_stopped(done.files):
            return done
        if len(ids) < n or undoer.history.may_have_forgotten(ids):
            done.notes.append(OUT_OF_REACH)

    done.tasks = session.conversation.rewind(n, files=bool(undoer), began_ns=began_ns)
    session.agent.forget_context()
    return done


def redo(session: Session) -> Outcome | Rewind:
    """Reverse the last undo or the last rewind, whichever came later."""
    rewound = session.conversation.rewound()
    if rewound and not was_undone_since(session, rewound):
        return unrewind(session)
    return session.require_undo().redo(agrees=session.front_end.agrees)


def was_undone_since(session: Session, rewound: Rewound) -> bool:
    undone = session.undoer.history.last_undone() if session.undoer else []
    by_the_rewind = undo_ids(rewound.tasks) if rewound.files else []
    return any(task.id not in by_the_rewind and task.last_undone_at > rewound.began_ns for task in undone)


def unrewind(session: Session) -> Rewind:
    rewound = session.conversation.rewound()
    assert rewound
    done = Rewind("unrewind", [])
    if rewound.files and session.undoer:
        ids = undo_ids(rewound.tasks)
        done.files = session.undoer.history.redo_tasks(ids, rewound.began_ns, agrees=session.front_end.agrees)
        if was_stopped(done.files):
            return done

    done.tasks = session.conversation.unrewind()
    session.agent.forget_context()
    return done


def news_of_rewinds(session: Session) -> str:
    """What the model must be told with the next task, since the files are not as its shortened history has them."""
    conversation = session.conversation
    rewinds = conversation.timeline.rewinds
    if any(not rewind.files for rewind in rewinds):
        return FILES_KEPT

    # It may have heard of an undo only in a turn that is now taken back.
    standing = session.undoer.history.load(undo_ids(conversation.tasks())) if rewinds and session.undoer else []
    return UNDONE_BEFORE if any(task.taken_back for task in standing) else ""


def undo_ids(tasks: list[Task]) -> list[str]:
    return [task.undo_id for task in tasks if task.undo_id]


def was_stopped(outcomes: list[Outcome]) -> bool:
    """The conversation then stays, and the same command can be given again. A skipped path stops nothing."""
    return any(outcome.status == "declined" or outcome.needs_room or not outcome.task_id for outcome in outcomes)
