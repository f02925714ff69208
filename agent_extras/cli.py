"""The command line: read the flags, make the front end, and attach the user's extras."""

import argparse
import logging
import os
from contextlib import ExitStack
from typing import cast

from agent import EXIT_CODES, Agent, App, Result, UsageError
from agent_extras import flags, user_extras
from agent_extras.events import STOPS
from agent_extras.front_end import FrontEnd
from agent_extras.session import Session
from tools import Request


def make_app(argv: list[str], exit_stack: ExitStack) -> App:
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' warnings and tracebacks are not for users

    names = user_extras.chosen_names(no_extras="--no-extras" in argv)
    without = user_extras.BUILT_IN.difference(names)
    parser = flags.make_parser(without)
    extras = user_extras.load(names) if "--no-extras" not in argv else []
    user_extras.add_arguments(extras, parser)

    args = cast(argparse.Namespace, flags.parse(parser, argv, without))
    args.extras = set(names)
    try:
        os.listdir(os.getcwd())
    except OSError as error:
        raise UsageError(f"The current folder cannot be the workspace: {error.strerror}.") from None

    app = TerminalApp(args, exit_stack)
    user_extras.attach(extras, app)
    return app


class TerminalApp(App, FrontEnd):
    """The plain terminal over a Session."""

    def make_agent(self, args: argparse.Namespace) -> Agent:
        FrontEnd.__init__(self, self.ask_on_terminal, self.terminal.agrees)
        self.session = Session.from_args(args, self)
        self.exit_stack.callback(self.session.close)
        return self.session.agent

    def ask_on_terminal(self, request: Request) -> bool | None:
        answer = self.terminal.ask("Allow?", request.title, request.detail)
        return None if answer is None else answer == "y"

    def start(self) -> int:
        if self.args.undo or self.args.redo:
            outcome = self.session.undo() if self.args.undo else self.session.redo()
            self.terminal.say("\n".join(outcome.lines()))
            return outcome.exit_code
        if self.args.latest or self.args.resume:
            self.session.resume(self.args.resume or "")
        EXIT_CODES.update({stop: code for stop, (code, _) in STOPS.items()})
        return super().start()

    def perform(self, task: str) -> Result:
        for event in self.session.run(task):
            self.render(event)
        return self.agent.result
