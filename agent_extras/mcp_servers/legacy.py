"""MCP servers as an extra of the App."""

import argparse
import threading
from collections.abc import Callable
from pathlib import Path

from agent import App, Notice, positive
from agent_extras._seam import Events, Run, wrap
from agent_extras.mcp_servers.config import configured_servers
from agent_extras.mcp_servers.servers import Servers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mcp-config", action="append", default=[], metavar="FILE", help="start the MCP servers in this JSON file")
    add("--mcp-timeout", type=positive(float), default=120, metavar="SECONDS", help="for an MCP call (default: 120)")


def attach(app: App) -> None:
    root, terminal = app.agent.workspace.root, app.terminal
    servers = Servers({}, app.args.mcp_timeout, root)

    def agrees(question: str, title: str, detail: str) -> bool:
        return (terminal.ask(f"{question} [y/N]", title, detail) or "").lower() in ("y", "yes")

    @wrap(app, "start")
    def start(inner: Callable[[], int]) -> int:
        nonlocal servers
        files = [Path(name) for name in app.args.mcp_config]
        if configured := configured_servers(root, files, True, lambda text: terminal.say(text, "yellow"), agrees):
            app.agent.model.check()
            servers = app.exit_stack.enter_context(Servers(configured, app.args.mcp_timeout, root))
        return inner()

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        yield from map(Notice, servers.update_tools(app.agent.tools, threading.Event()))
        yield from inner(task)

    def list_servers(_: str) -> None:
        terminal.say("\n".join(servers.describe()), "")

    app.commands["/mcp"] = ("list the MCP servers and their tools", list_servers)
