"""On a terminal, replies are shown as Markdown while they stream. A pipe still gets the raw text."""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from agent import App, make_console
from agent_extras._seam import wrap

if TYPE_CHECKING:
    from agent_extras._markdown_stream import MarkdownStream


def attach(app: App) -> None:
    if not sys.stdout.isatty():
        return
    streaming = False

    @functools.cache
    def stream() -> "MarkdownStream":
        from agent_extras._markdown_stream import MarkdownStream

        return MarkdownStream(make_console(sys.stdout))

    @wrap(app.terminal, "write")
    def write(_: object, text: str) -> None:
        nonlocal streaming
        streaming = True
        stream().feed(text)

    @wrap(app.terminal, "settle")
    def settle(inner: Callable[[], None]) -> None:
        nonlocal streaming
        inner()
        if streaming:
            streaming = False
            stream().finish()
