"""The process that an editor starts. It ends when the editor closes its stdin, or at a signal."""

import asyncio
import os
import signal
import sys
from contextlib import ExitStack, redirect_stdout
from typing import BinaryIO

from agent import UsageError
from agent_extras.acp.server import serve
from agent_extras.acp.wire import Wire
from agent_extras.settings.options import Options


class EditorProgram:
    signalled = 0

    def __init__(self, args: Options, exit_stack: ExitStack) -> None:
        if getattr(args, "latest", False) or getattr(args, "resume", None) is not None:
            raise UsageError("With --acp the editor chooses the conversation. Leave out --continue and --resume.")
        self.args = args
        self.wire = Wire(*take_standard_streams(exit_stack))

    def start(self) -> int:
        if self.wire.incoming.isatty():
            print("gemloop is waiting for an editor's messages. Ctrl-C ends it.", file=sys.stderr)
        signal.signal(signal.SIGINT, self.on_signal)
        asyncio.run(serve(self.args, self.wire))
        return 0

    def on_signal(self, number: int, _: object) -> None:
        self.signalled = number
        self.wire.hang_up()


def take_standard_streams(exit_stack: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    """Keep stdin and stdout for the protocol. What a library or a child process prints goes to stderr instead."""
    incoming = os.fdopen(os.dup(0), "rb")
    outgoing = os.fdopen(os.dup(1), "wb")

    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    exit_stack.enter_context(redirect_stdout(sys.stderr))
    return incoming, outgoing
