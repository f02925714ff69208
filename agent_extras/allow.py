"""--allow WORDS for the command line's `attach` extras. The judging is done in shell/."""

import argparse
from collections.abc import Callable

from agent import App
from agent_extras import shell
from agent_extras._seam import wrap
from tools import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "run commands that begin with these words unasked (repeatable)"
    parser.add_argument("--allow", action="append", default=[], type=plain_words, metavar="WORDS", help=about)


def plain_words(text: str) -> list[str]:
    try:
        return shell.plain_words(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def attach(app: App) -> None:
    @wrap(app.agent, "approve")
    def approve(inner: Callable[[Request], object], request: Request) -> object:
        applies = request.kind == "command" and app.args.allow and not app.args.read_only
        if applies and shell.is_allowed(request.detail, app.args.allow, app.agent.workspace):
            return True
        return inner(request)
