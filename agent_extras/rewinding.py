"""Going back some tasks, in the conversation and in the files together, and coming forward again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from agent import UsageError
from agent_extras.conversations.timeline import Task
from agent_extras.undo import Outcome

if TYPE_CHECKING:
    from agent_extras.session import Session

FILES_KEPT = "[The user took back some later turns of this conversation, but kept their changes to the files.]"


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
        return max((outcome.exit_code for outcome in self.files), default=0)

    def lines(self) -> list[str]:
        lines = [line for outcome in self.files for line in outcome.lines()] + self.notes
        count = "1 task" if len(self.tasks) == 1 else f"{len(self.tasks)} tasks"
        if self.tasks:
            lines.append(
                f"Took back {count}. /redo reverses that." if self.action == "rewind" else f"Restored {count}."
            )
        return lines


def rewind(session: Session, n: int, keep_files: bool) -> Rewind:
    standing = session.conversation.tasks()
    if not 1 <= n <= len(standing):
        raise UsageError(f"There are {len(standing)} tasks to take back, so {n} will not do.")

    done = Rewind("rewind", [])
    undoer = None if keep_files else session.undoer
    if undoer:
        done.files = undoer.undo_tasks(undo_ids(standing[-n:]), agrees=session.front_end.agrees)
        if was_stopped(done.files):
            return done
        undoer.take_news()  # the model forgets those tasks, and so need not hear of their undoing
        if len(undo_ids(standing[-n:])) < n:
            done.notes.append("Some were done in another folder, or by an older gemloop. /undo may have their files.")

    done.tasks = session.conversation.rewind(n, files=bool(undoer))
    session.agent.forget_context()
    if not undoer:
        session.news = FILES_KEPT
    return done


def unrewind(session: Session) -> Rewind:
    rewound = session.conversation.rewound()
    if not rewound:
        raise UsageError("There is no rewind to reverse.")

    done = Rewind("unrewind", [])
    if rewound.files and session.undoer:
        done.files = session.undoer.redo_tasks(undo_ids(rewound.tasks), agrees=session.front_end.agrees)
        if was_stopped(done.files):
            return done
        session.undoer.take_news()

    done.tasks = session.conversation.unrewind()
    session.agent.forget_context()
    session.news = ""
    return done


def undo_ids(tasks: list[Task]) -> list[str]:
    return [task.undo_id for task in tasks if task.undo_id]


def was_stopped(outcomes: list[Outcome]) -> bool:
    """Before any file was touched. A path that could not be restored is named, and stops nothing."""
    return any(outcome.status == "declined" or not outcome.task_id for outcome in outcomes)
