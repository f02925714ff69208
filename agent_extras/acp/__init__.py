"""--acp: gemloop in an editor, by the Agent Client Protocol.

app.py starts it, wire.py carries the messages, and server.py answers each request. Every conversation is a Chat: a
Session on a thread of its own, whose front end is an Editor.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from agent_extras.optional import require
from agent_extras.session.options import Options

if TYPE_CHECKING:
    from agent_extras.acp.app import EditorApp


def make_app(args: Options, exit_stack: ExitStack) -> EditorApp:
    require("acp", "--acp", "agent-client-protocol")
    from agent_extras.acp.app import EditorApp

    return EditorApp(args, exit_stack)
