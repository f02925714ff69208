"""The Session's way to the person at the terminal: above all, the question whether a call may run."""

import shlex
import sys
from collections.abc import Callable
from typing import Literal

from agent import Notice
from agent_extras.session.front_end import Answer, FrontEnd, Question
from agent_extras.session.session import Session
from agent_extras.session.session_agent import STEERED
from agent_extras.terminal.answers import CHOICES, COMMAND, choice_in, choice_rows, is_near_miss
from agent_extras.terminal.screen import Dialogue
from agent_extras.terminal.transcript import Transcript

NOT_AN_ANSWER = "That is not taken as an answer. Type one of the letters, or n and a reason, as in: n, use uv"
NOTHING_TO_REMEMBER = "There is no prefix that it would be safe to remember here."
NOTHING_TO_PREVIEW = "Only a command can be previewed."


class Person(FrontEnd):
    def __init__(self, terminal: Transcript, show_notice: Callable[[Notice], None]) -> None:
        super().__init__()
        self.terminal = terminal
        self.show_notice = show_notice

    def connect(self, session: Session) -> None:
        self.control = session.control
        self.run_preview = session.preview

    def notify(self, notice: Notice) -> bool:
        self.show_notice(notice)
        return True

    def show_output(self, text: str) -> None:
        self.terminal.activity.add_output(text)

    def agrees(self, question: str, title: str = "", detail: str = "") -> bool:
        return self.terminal.agrees(question, title, detail)

    def agrees_for_good(self, question: str, title: str, detail: str) -> bool | Literal["remember"]:
        answers = ("yes", "no", "remember")
        self.terminal.ring()
        typed = self.terminal.ask(f"r = yes, until that file changes. {question} [y/N]", title, detail, answers)
        while not (choice := choice_in(typed or "", answers)):
            typed = self.terminal.ask("Please answer y, n or r. [y/N]", answers=answers)
        return "remember" if choice == "remember" else choice == "yes"

    def ask(self, question: Question) -> Answer | None:
        with self.terminal.dialogue() as dialogue:
            if not dialogue:
                return None

            title = self.terminal.show_request(question.request, dialogue)
            self.terminal.ring()
            while not (answer := self.ask_once(question, title, dialogue)):
                pass
            return answer

    def ask_once(self, question: Question, title: str, dialogue: Dialogue) -> Answer | None:
        """None if it has to be asked again."""

        def is_moot() -> bool:
            is_steered = question.request.changes and bool(self.control.waiting)
            return is_steered or self.control.is_cancelled

        rows = dialogue.layout.code(title, "bold") if title else []
        rows += dialogue.layout.prose(question.warning, "yellow") if question.warning else []
        rows += choice_rows(dialogue.layout, choices_for(question))

        typed = dialogue.read("Allow?", rows, CHOICES, is_moot)
        self.control.stop_if_cancelled()
        if is_moot():
            return Answer("no", STEERED[0].upper() + STEERED[1:])

        match choice_in(typed, CHOICES):
            case "yes":
                return Answer("yes")
            case "no":
                return Answer("no")
            case "always":
                return Answer("always")
            case "remember" if question.prefixes:
                dialogue.say(f"  Remembered for this workspace: {prefixes_of(question)}. /allow lists and revokes.")
                return Answer("remember")
            case "remember":
                dialogue.say(NOTHING_TO_REMEMBER, "bold")
            case "folder" if question.folder:
                return Answer("folder")
            case "preview" if question.can_preview:
                self.preview(question, dialogue)
            case "preview":
                dialogue.say(why_no_preview(question), "bold")
            case _ if COMMAND.match(typed):
                dialogue.say("A command cannot run while a question waits. Answer first, or press Ctrl-C.", "bold")
            case _ if is_near_miss(typed):
                dialogue.say(NOT_AN_ANSWER, "bold")
            case _:
                return Answer("no", f"The user says: {typed}")
        return None

    def preview(self, question: Question, dialogue: Dialogue) -> None:
        from agent_extras.sandbox import CannotPreview

        try:
            with self.terminal.working("Previewing"):
                lines = self.run_preview(question.request).lines()
        except CannotPreview as error:
            lines = [(f"There is no preview, and nothing has run. {error}", "bold")]

        for text, style in lines:
            dialogue.say(text, style)


def choices_for(question: Question) -> list[str]:
    choices = ["y = yes", "n = no"]
    if question.always:
        choices.append(f"a = always for {question.always}")
    if question.prefixes:
        choices.append(f"r = remember {prefixes_of(question)}")
    if question.folder:
        choices.append(f"f = yes, and add {question.folder} to the workspace")
    if question.can_preview:
        choices.append("p = preview")
    return [*choices, "or say why not"]


def why_no_preview(question: Question) -> str:
    if not question.request.command:
        return NOTHING_TO_PREVIEW
    return "Previews are switched off." if sys.platform == "linux" else "A preview needs Linux."


def prefixes_of(question: Question) -> str:
    return " and ".join(f"`{shlex.join(words)}`" for words in question.prefixes)
