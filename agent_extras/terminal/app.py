"""The app on a terminal, or in a pipe.

start -> one task, or repl.py -> handle -> perform -> run -> render
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, cast

import tools
from agent import Event, Notice, Result, Text, UsageError
from agent_extras.app import SessionApp, split_command
from agent_extras.commands.background import uses_background
from agent_extras.conversations.listing import SHORT_ID
from agent_extras.events import STOPS, Events
from agent_extras.session.opening import what_was_loaded
from agent_extras.session.session import Session
from agent_extras.session.slash import CUSTOM, Response
from agent_extras.settings.options import Options
from agent_extras.terminal.commands import TerminalCommands, show_response
from agent_extras.terminal.keys import check_key, enter_key, offer_new_key
from agent_extras.terminal.piped import interruptible_stdin
from agent_extras.terminal.plain import PlainTranscript
from agent_extras.terminal.questions import Person
from agent_extras.terminal.resuming import announce, resume_by_flags
from agent_extras.terminal.signals import Hangup, Interrupts
from agent_extras.terminal.transcript import Transcript

if TYPE_CHECKING:  # slow to import
    from prompt_toolkit import PromptSession

LONG_TASK_SECONDS = 20  # after which the person may have turned away, so the bell rings
# Escaped, these can neither drive a terminal nor split the line for a reader that takes them as line ends.
UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")


class TerminalApp(SessionApp):
    terminal: Transcript

    def __init__(self, options: Options, exit_stack: ExitStack) -> None:
        args = cast(argparse.Namespace, options)  # from the command line, they hold every flag
        self.options = options
        self.interrupts = Interrupts()
        self.hangup = Hangup()
        self.typed = " ".join(args.task)  # never piped input, whose @ signs are not the person's
        self.performing = False
        self.in_repl = False

        self.terminal = (PlainTranscript if args.no_extras else Transcript)(
            markdown=options.has("markdown"),
            bell=options.has("line_editor") and not args.no_bell,
            receipt=options.has("receipt"),
        )
        person = Person(self.terminal, self.show_notice)
        session = exit_stack.enter_context(closing(Session(options=options, front_end=person)))
        person.connect(session)
        self.terminal.calls = session.calls
        super().__init__(args, exit_stack, session, self.terminal)

        self.commands |= TerminalCommands(session, self.terminal, self.slash_commands, self.commands).table()
        self.own_commands = dict(self.commands)

        self.resumed = resume_by_flags(args, session, self.terminal)
        if self.resumed and not self.is_interactive():  # else it is shown below the greeting
            announce(self.resumed, self.terminal)

    # Starting and ending

    def start(self) -> int:
        try:
            with self.interrupts.handled():
                return self.do_as_asked()
        except (KeyboardInterrupt, OSError):
            if not self.is_signalled():
                raise
            return 128 + self.signalled
        finally:
            self.is_signalled()

    def do_as_asked(self) -> int:
        args = self.args
        if args.undo or args.redo:
            outcome = self.session.undo() if args.undo else self.session.redo()
            self.terminal.say("\n".join(outcome.lines()), "")
            return outcome.exit_code

        if args.recover is not None:
            recovery = self.session.recover(*filter(None, [args.recover]))
            self.terminal.say("\n".join(recovery.lines()), "")
            return recovery.exit_code

        if args.replay is not None:
            from agent_extras.terminal.replaying import replay

            return replay(args, self.agent.workspace.root, self.terminal, self.render)

        if args.login:
            return 0 if enter_key(self.session, self.terminal) else 1

        check_key(self.session, self.terminal)
        self.session.start()
        if self.is_interactive():
            return self.repl()

        self.session.agent.is_one_shot = True
        self.expand_command()
        with interruptible_stdin():
            task = self.read_task()
        if not args.json and (loaded := what_was_loaded(self.session, self.commands)):
            self.terminal.say(f"Loaded: {' · '.join(loaded)}")
        return STOPS.get(self.perform(task).stop, STOPS["error"])[0]

    def expand_command(self) -> None:
        """A task among the arguments may begin with /SKILL-NAME or /plan, as it may at the prompt."""
        name, words = split_command(" ".join(word for word in self.args.task if word != "-"))
        if name == "/plan" and name in self.commands:
            self.session.mode = "plan"
            task = words
        elif name.startswith("/") and (skill := name.replace(CUSTOM, "/")[1:]) in self.session.shared.skills:
            task = self.session.use_skill(skill, words)
        else:
            return
        self.args.task = [task, "-"] if "-" in self.args.task else [task]

    def is_interactive(self) -> bool:
        return not self.args.task and not self.args.json and bool(sys.stdin) and sys.stdin.isatty()

    def repl(self) -> int:
        from agent_extras.terminal.repl import Repl

        self.in_repl = True
        Repl(self, self.terminal, self.interrupts, self.make_prompt, self.load_model).run(self.resumed)
        return 0

    def make_prompt(self) -> PromptSession[str]:
        from agent_extras.terminal.line_editor import make_prompt

        return make_prompt(self.session, self.commands)

    def load_model(self) -> None:
        # Loading makes many objects that live for good. Not collecting among them saves time now and at exit.
        gc.disable()
        try:
            self.session.load_model()
        finally:
            gc.freeze()
            gc.enable()

    def is_signalled(self) -> bool:
        """A closed terminal counts as SIGHUP, which may come only later."""
        if self.hangup.has_happened():
            self.signalled = self.signalled or Hangup.SIGNAL
        return bool(self.signalled)

    def on_signal(self, number: int, frame: object) -> None:
        is_repeated = number == self.signalled == Hangup.SIGNAL  # the shell sends one, and the system another
        self.hangup.has_happened()
        if not is_repeated:
            super().on_signal(number, frame)

    # A typed line

    def handle(self, line: str) -> None:
        self.typed = line
        if line.startswith("!") and self.is_command(line):
            self.run_own_command(line[1:].strip())
        else:
            super().handle(line)

    def is_command(self, line: str) -> bool:
        return self.options.has("attachments") if line.startswith("!") else super().is_command(line)

    def run_command(self, name: str, words: str) -> None:
        if self.commands[name] is self.own_commands.get(name):
            super().run_command(name, words)
        else:
            with self.terminal.handed_over():  # an extra's command may read the keyboard itself
                super().run_command(name, words)

    def show_response(self, name: str, response: Response) -> None:
        show_response(self.terminal, response)

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        with self.terminal.working(label):
            if self.performing and not self.in_repl:  # the REPL loads it while the person types
                self.load_model()
            yield

    def run_own_command(self, command: str) -> None:
        if not command:
            raise UsageError("Put a command after the !, as in !git status.")
        if sys.platform != "win32" and os.isatty(0) and os.isatty(2) and not uses_background(command):
            from agent_extras.terminal.own_command import run_on_terminal

            with self.terminal.handed_over():
                report = self.session.run_own_command(command, run_on_terminal)
            self.terminal.say(report.partition("\n")[0])  # the output has been seen
            return

        with self.terminal.working("Running"):
            report = self.session.run_own_command(command)
        self.terminal.say(report.rstrip("\n"), "")

    # A task

    def run(self, task: str) -> Events:
        return self.session.work(task, self.mentions(self.typed))

    def perform(self, task: str) -> Result:
        began = time.monotonic()
        result = super().perform(task)
        if time.monotonic() - began > LONG_TASK_SECONDS and result.stop != "cancelled":
            self.terminal.ring()
        if result.stop == "error" and not self.args.json:
            offer_new_key(self.session, self.terminal)
        return result

    def how_to_go_on(self) -> str:
        conversation = self.session.conversation
        if self.in_repl:
            return super().how_to_go_on()
        if conversation.is_saved:
            return f'To continue with a fresh limit, run gemloop with --resume {conversation.id[-SHORT_ID:]} "go on".'
        return "This conversation is not saved. To get further, run the task again with a higher limit."

    def show_notice(self, notice: Notice) -> None:
        if self.performing:
            self.render(notice)
        else:
            self.terminal.say(notice.text, "yellow")  # --json has events only for a task

    def render(self, event: Event) -> None:
        if self.args.replay is None:
            self.session.record(event)

        if self.args.json:
            print_json(event.to_json())
            return

        only_json = self.options.output_schema is not None
        if only_json and isinstance(event, Result) and event.stop == "done" and "output" in event.extra:
            print_json(event.extra["output"])
        if not (only_json and isinstance(event, Text)):
            self.terminal.show(event)


def print_json(value: object) -> None:
    line = tools.scrub(json.dumps(value, ensure_ascii=False))
    print(UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", line), flush=True)
