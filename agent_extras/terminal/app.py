"""The command line over a Session. A user's extra wraps or replaces this class's methods, as docs/extras.md says.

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
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, cast

import tools
from agent import Agent, App, Event, Notice, Result, Text, UsageError, explain
from agent_extras.session.attachments import mentions_in
from agent_extras.session.events import STOPS, Events
from agent_extras.session.options import Options
from agent_extras.session.session import Session
from agent_extras.terminal.commands import Commands
from agent_extras.terminal.keys import check_key
from agent_extras.terminal.piped import interruptible_stdin
from agent_extras.terminal.plain import PlainTranscript
from agent_extras.terminal.questions import Person
from agent_extras.terminal.resuming import resume_by_flags
from agent_extras.terminal.signals import Hangup, Interrupts
from agent_extras.terminal.transcript import Transcript
from tools import Request

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

COMMAND_NAME = re.compile(r"/[a-z][a-z0-9_-]*")  # /undo or /release-notes, but not /usr/bin
LONG_TASK_SECONDS = 20  # after which the person may have turned away, so the bell rings
# Escaped, these can neither drive a terminal nor split the line for a reader that takes them as line ends.
UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")


class TerminalApp(App):
    terminal: Transcript

    def __init__(self, args: argparse.Namespace, exit_stack: ExitStack) -> None:
        self.options = cast(Options, args)
        self.interrupts = Interrupts()
        self.hangup = Hangup()
        self.typed = " ".join(args.task)  # never piped input, whose @ signs are not the person's
        self.performing = False

        super().__init__(args, exit_stack)
        self.own_commands = Commands(self).table()
        self.commands |= self.own_commands
        self.resumed = resume_by_flags(self)

    def make_agent(self, args: argparse.Namespace) -> Agent:
        self.terminal = (PlainTranscript if args.no_extras else Transcript)(
            markdown=self.options.has("markdown"),
            bell=self.options.has("line_editor") and not args.no_bell,
            receipt=self.options.has("receipt"),
        )
        self.session = Session.from_args(args, Person(self))
        self.exit_stack.callback(self.session.close)
        self.terminal.calls = self.session.calls
        return self.session.agent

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

        if args.replay is not None:
            from agent_extras.terminal.replaying import replay

            return replay(self)

        check_key(self.session, self.terminal)
        self.session.start()
        if self.is_interactive():
            return self.repl()

        self.expand_command()
        with interruptible_stdin():
            task = self.read_task()
        return STOPS.get(self.perform(task, first=self.load_model).stop, STOPS["error"])[0]

    def expand_command(self) -> None:
        """A task among the arguments may begin with /SKILL-NAME or /plan, as it may at the prompt."""
        name, words = split_command(" ".join(word for word in self.args.task if word != "-"))
        if name == "/plan" and name in self.commands:
            self.session.mode = "plan"
            task = words
        elif name.startswith("/") and name[1:] in self.session.skills:
            task = self.session.skills[name[1:]].task(words)
        else:
            return
        self.args.task = [task, "-"] if "-" in self.args.task else [task]

    def is_interactive(self) -> bool:
        return not self.args.task and not self.args.json and bool(sys.stdin) and sys.stdin.isatty()

    def repl(self) -> int:
        from agent_extras.terminal.repl import Repl

        Repl(self).run()
        return 0

    def make_prompt(self) -> PromptSession[str]:
        from agent_extras.terminal.line_editor import make_prompt

        return make_prompt(self.session, self.commands)

    def load_model(self) -> None:
        # Loading makes many objects that live for good. Not sifting them for garbage saves time now and at exit.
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
        name, words = split_command(line)

        if not self.is_command(line):
            self.perform(line)
        elif line.startswith("!"):
            self.run_own_command(line[1:].strip())
        elif name not in self.commands:
            raise UsageError(f"There is no {name}. /help lists the commands.")
        elif self.commands[name] is self.own_commands.get(name):
            self.commands[name][1](words)
        else:
            with self.terminal.handed_over():  # it may read the keyboard itself
                self.commands[name][1](words)

    def is_command(self, line: str) -> bool:
        if line.startswith("!"):
            return self.options.has("attachments")

        name, _ = split_command(line)
        if name in self.commands:
            return "\n" not in line or name[1:] in self.session.skills or name == "/plan"
        return "\n" not in line and bool(COMMAND_NAME.fullmatch(name)) and not os.path.exists(name)

    def run_own_command(self, command: str) -> None:
        if not command:
            raise UsageError("Put a command after the !, as in !git status.")
        with self.terminal.working("Running"):
            report = self.session.run_own_command(command)
        self.terminal.say(report.rstrip("\n"), "")

    def mentions(self, text: str) -> list[str]:
        return mentions_in(text, self.agent.workspace) if self.options.has("attachments") else []

    # A task

    def run(self, task: str) -> Events:
        """Wrap this to watch a task, stop it, continue it, or add to `agent.result`."""
        return self.session.work(task, self.mentions(self.typed))

    def perform(self, task: str, first: Callable[[], None] = lambda: None) -> Result:
        """Run a task and show it. The result is held back until every wrapper of `run` has had its say."""
        began = time.monotonic()
        self.agent.result = Result()
        self.performing = True
        try:
            with self.terminal.working("Thinking"):
                first()
                self.render_all(self.run(task))
        except KeyboardInterrupt:
            self.agent.result.stop = "cancelled"
        except BrokenPipeError:
            raise
        except Exception as error:
            self.agent.result.stop = "cancelled" if self.is_signalled() else "error"
            self.render(Notice(explain(error)))
        finally:
            self.session.end_abandoned_task(must=False)  # a wrapper may have left it half way
            self.performing = False

        self.render(self.agent.result)
        if time.monotonic() - began > LONG_TASK_SECONDS and self.agent.result.stop != "cancelled":
            self.terminal.ring()
        return self.agent.result

    def render_all(self, events: Events) -> None:
        with closing(events):
            for event in events:
                if not isinstance(event, Result):
                    self.render(event)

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

    def confirm(self, request: Request) -> bool | str | None:
        return self.session.permissions.decide(request)

    def ask_person(self, request: Request) -> bool | str | None:
        """Even under --yes."""
        return self.session.permissions.ask_person(request)


def split_command(line: str) -> tuple[str, str]:
    """The first word and the rest, which may begin on the next line."""
    name, words, *_ = *line.strip().split(maxsplit=1), "", ""
    return name, words


def print_json(value: object) -> None:
    line = tools.scrub(json.dumps(value, ensure_ascii=False))
    print(UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", line), flush=True)
