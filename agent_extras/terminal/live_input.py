"""The input line that stays below the output during a task, and what its keys do."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus, to_filter
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, merge_key_bindings
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Container, FormattedTextControl, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput

from agent import printable
from agent_extras.terminal.footer import Activity
from agent_extras.terminal.layout import TextLayout
from agent_extras.terminal.line_mode import PAUSE_SECONDS
from agent_extras.terminal.live_area import LiveArea, Rows, suspend

WAKE_SECONDS = 0.2  # a signal that another thread has taken does not wake the main one


class Work(Protocol):
    """What the keys act on."""

    def steer(self, text: str) -> bool:
        """Give a message to the running task. False if it has to wait for its own turn."""

    def waiting(self) -> Sequence[str]: ...

    def stop(self) -> None: ...


@dataclass
class OpenQuestion:
    rows: list[str]  # above the line on which it is answered
    label: str
    answers: Sequence[str]  # typing that begins none of these belongs to the draft, if there is one
    is_moot: Callable[[], bool]
    reply: Future[str] = field(default_factory=Future)


class LiveInput:
    """The main thread calls read_line and ask, and does the work. All else runs on the area's thread."""

    def __init__(self, prompt: PromptSession[str], layout: TextLayout, activity: Activity, work: Work) -> None:
        self.app = prompt.app
        self.layout = layout
        self.activity = activity
        self.work = work
        self.area = LiveArea(self.app, is_moving=lambda: self.busy, on_closed=self.close)

        self.turn = threading.Condition()
        self.entered: deque[str | None] = deque()  # None is the end of the input
        self.busy = True  # the main thread is not waiting for a line
        self.one_question = threading.Lock()
        self.question: OpenQuestion | None = None
        self.last_key = 0.0
        self.closed = False

        self.draft = prompt.default_buffer
        self.draft.accept_handler = self.send
        self.answer = Buffer(multiline=False, accept_handler=self.reply)
        self.app.layout = self.make_layout(prompt)
        self.app.key_bindings = merge_key_bindings([self.app.key_bindings or KeyBindings(), self.make_keys()])
        self.app.ttimeoutlen = 0.05  # after Esc, for the rest of a key's code
        self.app.key_processor.after_key_press += self.after_key
        self.app.before_render += self.direct_keys

    # For the main thread.

    def read_line(self) -> str:
        with self.turn:
            self.busy = bool(self.entered)
            self.app.invalidate()
            try:
                while not self.turn.wait_for(lambda: self.entered, WAKE_SECONDS):
                    pass
            finally:
                self.busy = True
            line = self.entered.popleft()
        if line is None:
            raise EOFError
        return line

    def ask(self, question: OpenQuestion) -> str:
        with self.one_question:
            self.question = question
            self.app.invalidate()
            try:
                while not self.closed:
                    with suppress(TimeoutError):
                        return question.reply.result(WAKE_SECONDS)
                raise KeyboardInterrupt
            finally:
                self.question = None

    def enter(self, line: str | None) -> None:
        with self.turn:
            self.entered.append(line)
            self.busy = True
            self.turn.notify()

    def take_entered(self) -> list[str]:
        """The lines that still wait for their turn."""
        with self.turn:
            lines = [line for line in self.entered if line is not None]
            for line in lines:
                self.entered.remove(line)
        return lines

    def put_back(self, text: str) -> None:
        """Put text in the input line, before whatever is being typed there."""

        def put() -> None:
            self.draft.document = Document("\n".join(filter(None, [text, self.draft.text])))

        self.area.call(put)

    # What is drawn?

    def make_layout(self, prompt: PromptSession[str]) -> Layout:
        def text(get: Callable[[], AnyFormattedText], when: Callable[[], object], wrap: bool = False) -> Container:
            window = Window(FormattedTextControl(get), dont_extend_height=True, wrap_lines=wrap)
            return ConditionalContainer(window, Condition(lambda: bool(when())))

        # The prompt would draw its status line at the foot of the screen. Here it goes right below the input.
        status, prompt.bottom_toolbar = prompt.bottom_toolbar, None
        draft_window = prompt.layout.current_window
        draft_window.dont_extend_height = to_filter(True)

        asking = has_focus(self.answer)
        label = BeforeInput(lambda: [("bold", f"{self.question.label} " if self.question else "")])
        answer_window = Window(BufferControl(self.answer, [label]), dont_extend_height=True, wrap_lines=True)
        rows = [
            text(self.area.unfinished_line, when=lambda: self.area.unfinished, wrap=True),
            text(lambda: ANSI("\n".join(self.activity_rows())), when=~asking),
            text(lambda: ANSI("\n".join(self.question_rows())), when=asking, wrap=True),
            ConditionalContainer(prompt.layout.container, ~asking),
            ConditionalContainer(answer_window, asking),
            text(lambda: to_formatted_text(status, "class:bottom-toolbar"), when=lambda: status and not asking()),
        ]
        return Layout(Rows(rows, self.app, self.is_resting), draft_window)

    def question_rows(self) -> list[str]:
        question = self.question
        draft = f"Your draft is kept, and typing on continues it: {self.draft.text[-200:]}"
        return ["", *(self.layout.prose(draft, "dim") if self.draft.text else []), *(question.rows if question else [])]

    def activity_rows(self) -> list[str]:
        rows = [self.layout.paint(line, "dim") for line in self.activity.lines()]
        if rows:
            rows[-1] += self.layout.paint(" · Esc stops", "dim")
        if self.question:
            rows = self.layout.prose("A question waits for a pause in your typing.", "yellow")
        for message in [*self.work.waiting(), *filter(None, list(self.entered))]:
            rows.append(self.layout.paint("waiting: ", "dim") + " ".join(printable(message).split()))
        return [*rows, ""] if self.activity.output else ["", *rows]

    def is_asking(self) -> bool:
        return self.app.layout.has_focus(self.answer)

    def is_typing(self) -> bool:
        return bool(self.draft.text) and time.monotonic() - self.last_key < PAUSE_SECONDS

    def is_resting(self) -> bool:
        return self.busy and not self.is_asking() and not self.is_typing()

    # Where do the keys go?

    def direct_keys(self, _: object) -> None:
        """To a question once the typing has paused, and back to the draft when the question has gone."""
        question = self.question
        if question and question.is_moot():
            self.settle_question("")
        elif not question or question.reply.done():
            self.leave_question()
        elif self.app.layout.has_focus(self.draft) and not self.is_typing():
            self.app.layout.focus(self.answer)

    def after_key(self, _: object) -> None:
        question = self.question
        if question and question.answers and self.is_asking() and self.draft.text:
            typed = self.answer.text.lower()
            if not any(answer.startswith(typed) for answer in question.answers):
                self.leave_question()  # the pause was only a pause
        if not self.is_asking():
            self.last_key = time.monotonic()

    def leave_question(self) -> None:
        if self.is_asking():
            self.app.layout.focus(self.draft)
            self.draft.insert_text(self.answer.text)
            self.answer.reset()

    def settle_question(self, outcome: str | BaseException) -> None:
        self.leave_question()
        question = self.question
        if not question or question.reply.done():
            return
        if isinstance(outcome, str):
            question.reply.set_result(outcome)
        else:
            question.reply.set_exception(outcome)

    def reply(self, answer: Buffer) -> bool:
        text = answer.text
        answer.reset()
        if self.draft.text and not text:  # this Enter ends the message that was being typed
            self.leave_question()
            self.draft.validate_and_handle()
        else:
            self.settle_question(text)
        return False

    def send(self, draft: Buffer) -> bool:
        text = draft.text.strip()
        if text and not self.work.steer(text):
            self.enter(text)
        return False  # the line is emptied

    def stop(self) -> None:
        self.work.stop()
        self.settle_question(KeyboardInterrupt())

    def close(self) -> None:
        """The terminal has gone."""
        self.closed = True
        self.enter(None)
        self.work.stop()

    def erase_in_draft(self) -> None:
        self.leave_question()
        self.draft.delete_before_cursor()

    def new_line_in_draft(self) -> None:
        self.leave_question()
        self.draft.insert_text("\n")

    def abandon_draft(self) -> None:
        if self.draft.text:
            self.area.write("\n".join([*self.layout.prose(self.draft.text, "dim", "> "), ""]))
            self.draft.reset(append_to_history=False)

    def make_keys(self) -> KeyBindings:
        keys = KeyBindings()
        busy = Condition(lambda: self.busy)
        empty = Condition(lambda: not self.app.current_buffer.text)
        has_draft = Condition(lambda: bool(self.draft.text))
        alone = Condition(lambda: not self.app.key_processor.input_queue)  # Alt+Enter begins with Esc too

        keys.add("escape", filter=busy & alone & ~has_completions, eager=True)(lambda _: self.stop())
        keys.add("c-c", filter=busy)(lambda _: self.stop())
        keys.add("c-c", filter=~busy & has_focus(self.draft))(lambda _: self.abandon_draft())
        keys.add("c-d", filter=empty & has_focus(self.draft))(lambda _: self.enter(None))
        keys.add("c-d", filter=empty & has_focus(self.answer))(lambda _: self.settle_question(""))
        keys.add("backspace", filter=empty & has_focus(self.answer) & has_draft)(lambda _: self.erase_in_draft())
        keys.add("c-j", filter=empty & has_focus(self.answer) & has_draft)(lambda _: self.new_line_in_draft())
        keys.add("c-z")(lambda _: suspend())
        return keys
