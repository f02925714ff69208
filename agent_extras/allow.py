"""--allow WORDS: commands that begin with these words run unasked."""

import argparse
import re
from collections.abc import Callable

from agent import App
from agent_extras._seam import wrap
from tools import Request, is_read_only, split_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "run commands that begin with these words unasked (repeatable)"
    parser.add_argument("--allow", action="append", default=[], type=plain_words, metavar="WORDS", help=about)


def plain_words(text: str) -> list[str]:
    parts = split_command(text)
    if not parts or len(parts) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not the plain first words of one command, such as 'npm test'")
    return parts[0]


def attach(app: App) -> None:
    def is_allowed(words: list[str]) -> bool:
        listed = any(words[: len(first)] == first for first in app.args.allow)
        return listed or is_read_only(words, app.agent.workspace)

    @wrap(app.agent, "approve")
    def approve(inner: Callable[[Request], object], request: Request) -> object:
        if request.kind == "command" and app.args.allow and not app.args.read_only:
            parts = split_command(re.sub(r" 2>&1(?= |$)", "", request.detail))  # the one redirection to no file
            if parts and all(map(is_allowed, parts)):
                return True
        return inner(request)
