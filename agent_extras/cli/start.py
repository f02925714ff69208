"""The command line: read the flags, make the front end, and attach the user's extras."""

import argparse
import logging
import os
import sys
from contextlib import ExitStack, nullcontext, redirect_stdout
from typing import cast

from agent import App, UsageError
from agent_extras.cli import flags, user_extras
from agent_extras.optional import require
from agent_extras.session.options import Options


def make_app(argv: list[str], exit_stack: ExitStack) -> App:
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' warnings and tracebacks are not for users

    names = user_extras.chosen_names(no_extras="--no-extras" in argv)
    without = user_extras.BUILT_IN.difference(names)
    parser = flags.make_parser(without)
    with redirect_stdout(sys.stderr):  # stdout may be for a program
        extras = user_extras.load(names) if "--no-extras" not in argv else []
        user_extras.add_arguments(extras, parser)

    args = cast(argparse.Namespace, flags.parse(parser, argv, without))
    args.extras = set(names)
    try:
        os.listdir(os.getcwd())
    except OSError as error:
        raise UsageError(f"The current folder cannot be the workspace: {error.strerror}.") from None

    if args.acp:
        require("acp", "--acp", "agent-client-protocol")
        from agent_extras.acp.app import EditorApp

        return cast(App, EditorApp(cast(Options, args), exit_stack))

    from agent_extras.terminal.app import TerminalApp  # only now, so that --help need not wait for it

    app = TerminalApp(args, exit_stack)
    is_for_a_program = args.json or args.output_schema or getattr(args, "export", None)
    with redirect_stdout(sys.stderr) if is_for_a_program else nullcontext():
        user_extras.attach(extras, app)
    return app
