"""How a Session reaches a person. The terminal and the editor are subclasses; this one is for a program."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agent import Notice
from tools import Request

Approve = Callable[[Request], bool | str | None]


@dataclass(frozen=True)
class Question:
    """Whether a call may run."""

    request: Request
    always: str = ""  # what "always" would grant until the session ends, if anything
    prefixes: tuple[list[str], ...] = ()  # what "remember" would allow for good
    can_preview: bool = False  # with Session.preview
    folder: Path | None = None  # what the answer "folder" would add to the workspace
    can_be_undone: bool = True  # False for an edit that undo does not reach

    @property
    def warning(self) -> str:
        remedy = " Adding its folder changes that." if self.folder else ""
        return "" if self.can_be_undone else f"Undo cannot take this edit back.{remedy}"


@dataclass(frozen=True)
class Answer:
    choice: Literal["yes", "no", "always", "remember", "folder"]
    reason: str = ""  # for the model, with a no


class FrontEnd:
    def __init__(self, approve: Approve | None = None, agrees: Callable[[str], bool] | None = None) -> None:
        for name, function in {"approve": approve, "agrees": agrees}.items():
            if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
                raise TypeError(f"{name} must be a plain function, not an async one or a value. It is {function!r}.")

        self.approver = approve
        self.agreer = agrees

    def ask(self, question: Question) -> Answer | None:
        """None if nobody can be asked."""
        answer = self.approver(question.request) if self.approver else None
        if answer is None:
            return None
        return Answer("yes") if answer is True else Answer("no", str(answer or ""))

    def agrees(self, question: str, title: str = "", detail: str = "") -> bool:
        """Any other yes or no, such as whether to go on past the step limit. With nobody there, it is no."""
        return bool(self.agreer and self.agreer("\n".join(filter(None, [title, detail, question]))))

    def agrees_for_good(self, question: str, title: str, detail: str) -> bool | Literal["remember"]:
        """The same, where a person may also ask that the yes be remembered."""
        return self.agrees(question, title, detail)

    def notify(self, notice: Notice) -> bool:
        """Show a notice at once, as a question may follow. Return False to get it among the task's events instead."""
        return False

    def show_output(self, text: str) -> None:
        """A piece of a running command's output. This is called from another thread."""
