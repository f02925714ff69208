"""Undo as a session uses it. All that does the work is imported on use, so a task that only reads pays nothing."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agent import UsageError
from agent_extras.folders import save_private, workspace_folder
from agent_extras.undo.changes import FileDiff
from agent_extras.undo.reports import (
    IN_THE_BACKGROUND,
    Agrees,
    Coverage,
    Outcome,
    Recovery,
    TaskChanges,
)
from tools import Request, ToolError

if TYPE_CHECKING:
    from agent_extras.undo.history import History
    from agent_extras.undo.ledger import Ledger
    from agent_extras.undo.recorder import Recorder

LONGEST_NEWS = 5000


class Undo:
    """Records each task of a workspace, and takes tasks back. It can be used from several threads."""

    def __init__(self, root: Path, warn: Callable[[str], None]) -> None:
        self.root = root
        self.warn = warn
        self.said: set[str] = set()
        self.news_file = workspace_folder("undo", root) / "untold.txt"  # a later process may take up the conversation

        self.mutex = threading.RLock()
        self.task_id = str(time.time_ns())
        self.title = ""
        self.own_ids = {self.task_id}  # of every task that this session has begun
        self.known_ledger: Ledger | None = None
        self.task_recorder: Recorder | None = None  # until the task is about to change something

    @property
    def ledger(self) -> Ledger:
        from agent_extras.undo.ledger import Ledger

        with self.mutex:
            self.known_ledger = self.known_ledger or Ledger(self.root)
            return self.known_ledger

    @property
    def recorder(self) -> Recorder:
        from agent_extras.undo.recorder import Recorder

        with self.mutex:
            if not self.task_recorder:
                self.task_recorder = Recorder(self.ledger, self.task_id, self.title, self.said, self.warn)
            return self.task_recorder

    @property
    def history(self) -> History:
        return self.history_among(None)

    def history_among(self, task_ids: Collection[str] | None) -> History:
        from agent_extras.undo.history import History

        return History(self.ledger, task_ids)

    # Recording

    def begin_task(self, title: str) -> str:
        """Returns the task's ID."""
        with self.mutex:
            self.task_id = str(max(time.time_ns(), int(self.task_id) + 1))
            self.own_ids.add(self.task_id)
            self.title = " ".join(title.split())[:80]
            self.forget_recording()
            return self.task_id

    def forget_recording(self) -> None:
        """The next call begins a new record. Within a task, that replaces the task's earlier one."""
        self.task_recorder = None

    def prepare(self, request: Request) -> Coverage:
        """Before the question: how far undo would cover this call."""
        return self.recorder.prepare(request)

    def watch(self, request: Request, is_running: Callable[[], bool] = bool) -> AbstractContextManager[Coverage]:
        """Around the call. On entering, its starting state is stored and its task is on record.

        `is_running` is asked afterwards whether a process of the session is still alive.
        """
        return self.recorder.watch(request, is_running)

    def check(self) -> None:
        """Raise UsageError if commands cannot be covered here."""
        trial = Undo(self.root, self.warn)
        trial.known_ledger = self.ledger
        coverage = trial.prepare(Request("command", "Check", ""))
        if not coverage.complete:
            raise UsageError(coverage.warnings[-1])

    def changes_of_task(self, background_running: bool = False) -> TaskChanges:
        """What the task has changed so far. `background_running` says whether a process of the session is alive."""
        if not self.task_recorder:
            return TaskChanges(unknown=[IN_THE_BACKGROUND] if background_running else [])
        return self.task_recorder.changes(background_running)

    # Going back and forth

    def undo(self, *paths: str | Path, agrees: Agrees) -> Outcome:
        return self.tell_model(self.history.undo(*paths, agrees=agrees))

    def undo_own(self, *paths: str | Path, earlier_ids: Iterable[str], agrees: Agrees) -> Outcome:
        """Asks before it takes back another session's task. `earlier_ids` are those of a resumed conversation."""
        return self.tell_model(self.history.undo_own(*paths, own_ids={*self.own_ids, *earlier_ids}, agrees=agrees))

    def recover(self, *paths: str | Path) -> Recovery:
        return self.history.recover(*paths)

    def diff_own(self, paths: Sequence[str | Path], earlier_ids: Iterable[str]) -> list[FileDiff]:
        return self.own_history(earlier_ids).diff(paths)

    def own_history(self, earlier_ids: Iterable[str]) -> History:
        """Of this session's tasks. A session that has had none sees all of the workspace's."""
        own_ids = {*self.own_ids, *earlier_ids}
        has_had_tasks = len(own_ids) > 1 or self.task_recorder
        return self.history_among(own_ids if has_had_tasks else None)

    def redo(self, *, agrees: Agrees) -> Outcome:
        return self.tell_model(self.history.redo(agrees=agrees))

    def diff(self, paths: Sequence[str | Path] = (), task_ids: Iterable[str] | None = None) -> list[FileDiff]:
        return self.history.diff(paths, task_ids)

    # Telling the model

    def tell_model(self, outcome: Outcome) -> Outcome:
        if outcome.task_id and outcome.status != "declined":
            heading = f"[The user ran {outcome.action}. Read these files again before you rely on them.]"
            news = self.read_news() + "\n".join([heading, *outcome.lines(), ""])
            with suppress(OSError, ToolError):
                save_private(self.news_file, news[-LONGEST_NEWS:])
        return outcome

    def read_news(self) -> str:
        try:
            return self.news_file.read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    def take_news(self) -> str:
        """What the model has yet to be told of undos and redos."""
        news = self.read_news()
        if news:
            with suppress(OSError):
                self.news_file.unlink()
        return news
