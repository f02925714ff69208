"""The command line: read the flags, make the front end, and attach the user's extras."""

import argparse
import logging
import os
import sys
from contextlib import ExitStack, nullcontext, redirect_stdout
from typing import Protocol, cast

from agent import UsageError
from agent_extras import plugins
from agent_extras.optional import require
from agent_extras.settings import flags


class Startable(Protocol):
    """What agent.main starts."""

    signalled: int

    def start(self) -> int: ...

    def on_signal(self, number: int, frame: object, /) -> None: ...


def make_app(argv: list[str], exit_stack: ExitStack) -> Startable:
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' warnings and tracebacks are not for users
    if os.name == "nt":
        from agent_extras.terminal.piped import notice_broken_stdout

        notice_broken_stdout()

    names = plugins.chosen_names(no_extras="--no-extras" in argv)
    without = plugins.BUILT_IN.difference(names)
    parser = flags.make_parser(without)
    with redirect_stdout(sys.stderr):  # stdout may be for a program
        extras = plugins.load(names) if "--no-extras" not in argv else []
        plugins.add_arguments(extras, parser)

    if "--doctor" in argv and parser.parse_intermixed_args(argv).doctor:
        from agent_extras.cli.doctor import DoctorProgram

        return DoctorProgram(parser, argv, without, extras)

    options = flags.parse(parser, argv, without)
    args = cast(argparse.Namespace, options)
    args.extras = set(names)
    try:
        os.listdir(os.getcwd())
    except OSError as error:
        raise UsageError(f"The current folder cannot be the workspace: {error.strerror}.") from None

    if args.acp and not args.login:
        require("acp", "--acp", "agent-client-protocol")
        from agent_extras.acp.app import EditorProgram

        return EditorProgram(options, exit_stack)

    from agent_extras.terminal.app import TerminalApp  # only now, so that --help need not wait for it

    app = TerminalApp(options, exit_stack)
    is_for_a_program = args.json or args.output_schema or getattr(args, "export", None)
    with redirect_stdout(sys.stderr) if is_for_a_program else nullcontext():
        plugins.attach(extras, app)
    return app
