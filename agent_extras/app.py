"""The one `app` that an extra gets, in the terminal and in an editor. docs/extras.md says what it may wrap.

handle -> a slash command, or perform -> run -> render
"""

import argparse
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial

from agent import Agent, App, Event, Notice, Result, Terminal, UsageError, explain
from agent_extras.events import Events
from agent_extras.session.attachments import mentions_in
from agent_extras.session.session import Session
from agent_extras.session.slash import CUSTOM, Response, slash_commands
from tools import Request

COMMAND_NAME = re.compile(r"/[a-z][a-z0-9_:-]*")  # /undo or /git:release-notes, but not /usr/bin

Commands = dict[str, tuple[str, Callable[[str], object]]]  # by name: a description, and a function of the words


class SessionApp(App):
    """A front end adds how its messages arrive, and how events and responses are shown."""

    def __init__(self, args: argparse.Namespace, exit_stack: ExitStack, session: Session, terminal: Terminal) -> None:
        self.session = session
        super().__init__(args, exit_stack)
        self.terminal = terminal
        self.performing = False

        self.slash_commands = slash_commands(session)
        for name, command in self.slash_commands.items():
            self.commands[name] = (command.description, partial(self.run_slash_command, name))

    def make_agent(self, args: argparse.Namespace) -> Agent:
        return self.session.agent

    def is_signalled(self) -> bool:
        return bool(self.signalled)

    # A message

    def handle(self, line: str) -> None:
        """Raises UsageError for a command that is unknown or wrongly given."""
        self.session.control.begin_work()
        name, words = split_command(line)
        if not self.is_command(line):
            self.perform(line)
        elif name in self.commands:
            self.run_command(name, words)
        else:
            raise UsageError(f"There is no {name}. /help lists the commands.")

    def is_command(self, line: str) -> bool:
        """Pasted text may begin with anything, so only a command that takes prose may span several lines."""
        name, _ = split_command(line)
        if name in self.commands:
            return "\n" not in line or self.takes_a_task(name) or name == "/commit"
        return "\n" not in line and bool(COMMAND_NAME.fullmatch(name)) and not os.path.exists(name)

    def takes_a_task(self, name: str) -> bool:
        is_custom = name[1:] in self.session.shared.skills and CUSTOM + name[1:] not in self.commands
        return name == "/plan" or is_custom or name.startswith(CUSTOM)

    def mentions(self, text: str) -> list[str]:
        return mentions_in(text, self.agent.workspace) if self.session.options.has("attachments") else []

    def run_command(self, name: str, words: str) -> None:
        self.commands[name][1](words)

    def run_slash_command(self, name: str, words: str) -> None:
        with self.working("Working"):
            response = self.slash_commands[name](words)
        self.show_response(name, response)
        if response.task:
            self.perform(response.task)

    def show_response(self, name: str, response: Response) -> None:
        raise NotImplementedError

    def working(self, label: str) -> AbstractContextManager[object]:
        """Around what may take a while."""
        return nullcontext()

    # A task

    def run(self, task: str) -> Events:
        """Wrap this to watch a task, stop it, continue it, or add to `agent.result`."""
        return self.session.work(task)

    def perform(self, task: str) -> Result:
        """Run a task and show it. The result is held back until every wrapper of `run` has had its say."""
        self.agent.result = Result()  # a wrapper may decline the task
        self.performing = True
        try:
            with self.working("Thinking"), closing(self.run(task)) as events:
                for event in events:
                    if not isinstance(event, Result):
                        self.render(event)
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
        if self.agent.result.stop in ("max_steps", "max_cost"):
            self.terminal.say(self.how_to_go_on())
        return self.agent.result

    def how_to_go_on(self) -> str:
        return 'Say "go on" to continue, with a fresh limit.'

    def render(self, event: Event) -> None:
        self.session.record(event)
        self.terminal.show(event)

    def confirm(self, request: Request) -> bool | str | None:
        return self.session.permissions.approve(request)

    def ask_person(self, request: Request) -> bool | str | None:
        """Even under --yes."""
        return self.session.permissions.approve(request, always_ask=True)


def split_command(line: str) -> tuple[str, str]:
    """The first word and the rest, which may begin on the next line."""
    name, words, *_ = *line.strip().split(maxsplit=1), "", ""
    return name, words
