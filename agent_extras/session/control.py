"""What reaches a task from other threads: steering, cancelling and notices. Sub-agents make a tree of these."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent import Notice
from agent_extras.commands import is_running
from tools import Image, Workspace

Attachment = str | Path | Image


class Control:
    """The one owner of the workspace's `cancelled` flag. All others only look at it."""

    def __init__(self, workspace: Workspace, notify: Callable[[Notice], bool], parent: Control | None = None) -> None:
        self.workspace = workspace
        self.notify = notify
        self.parent = parent
        self.children: list[Control] = []
        self.added_folders: list[Path] = parent.added_folders if parent else []  # part of the workspace too
        self.in_task = False
        self.steering: deque[tuple[str, Sequence[Attachment]]] = deque()
        self.notices: deque[Notice] = deque()  # waiting to be yielded among the task's events

    @property
    def top(self) -> Control:
        return self.parent.top if self.parent else self

    @property
    def parent_is_in_task(self) -> bool:
        return bool(self.parent and self.parent.in_task)

    # Cancelling

    @property
    def is_cancelled(self) -> bool:
        return self.workspace.cancelled.is_set()

    def cancel(self) -> None:
        self.workspace.cancelled.set()
        for child in self.children.copy():
            child.cancel()

    def begin_work(self) -> None:
        """Clear an earlier cancel. A sub-agent stays cancelled while its parent's cancelled task lasts."""
        if self.in_task:
            return
        self.workspace.cancelled.clear()
        if self.parent and self.parent.in_task and self.parent.is_cancelled:
            self.cancel()

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise KeyboardInterrupt

    # Messages

    @property
    def waiting(self) -> list[str]:
        return [text for text, _ in self.steering.copy()]

    def warn(self, text: str) -> None:
        notice = Notice(text)
        if not self.notify(notice):
            (self.top if self.top.in_task else self).notices.append(notice)

    def take_notices(self) -> Iterator[Notice]:
        while self.notices:
            yield self.notices.popleft()

    def has_running_command(self) -> bool:
        has_own = any(map(is_running, self.workspace.processes))
        return has_own or any(child.has_running_command() for child in self.children.copy())
