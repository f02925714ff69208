"""Tools from MCP servers. To the loop they are tools like any other, and each call asks first."""

import argparse
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import tools
from agent import App, Notice, UsageError, positive
from agent_extras._folders import read_text, settings_folder
from agent_extras._seam import Events, Run, require, wrap
from tools import Json

if TYPE_CHECKING:
    from agent_extras._mcp_client import Server

START_WAIT = 10.0  # seconds that the first task waits for servers; a slower one joins a later task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mcp-config", action="append", default=[], metavar="FILE", help="start the MCP servers in this JSON file")
    add("--mcp-timeout", type=positive(float), default=120, metavar="SECONDS", help="for an MCP call (default: 120)")


def attach(app: App) -> None:
    servers: list[Server] = []
    reported: dict[str, str] = {}  # each server's state when it was last spoken of
    deadline = 0.0

    @wrap(app, "start")
    def start(inner: Callable[[], int]) -> int:
        nonlocal deadline
        if configured := configured_servers(app):
            app.agent.model.check()
            from agent_extras._mcp_client import connect

            servers.extend(app.exit_stack.enter_context(connect(configured, app.args.mcp_timeout)))
            deadline = time.monotonic() + START_WAIT
        return inner()

    def news() -> Events:
        """Bring the agent's tools in line with the servers, and say what has gone wrong."""
        for server in servers:
            server.settled.wait(max(0, deadline - time.monotonic()))
            if reported.get(server.name) == (state := server.state):
                continue
            reported[server.name] = state
            for tool in server.tools:
                if state != "ready":
                    app.agent.tools.pop(tool.name, None)
                elif app.agent.tools.setdefault(tool.name, tool) is not tool:
                    yield Notice(f"The MCP tool {tool.name} is left out: its name is taken.")
            problems = server.problems if state == "ready" else [state]
            yield from (Notice(f"MCP server {server.name}: {problem}") for problem in problems)

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        yield from news()
        yield from inner(task)

    def list_servers(_: str) -> None:
        list(news())
        for server in servers:
            app.terminal.say(f"{server.name}: {server.state}", "bold")
            for line in [tool.name for tool in server.tools] + server.problems:
                app.terminal.say(f"  {line}", "")
        if not servers:
            app.terminal.say(f"No MCP servers. Name some in {settings_folder() / 'mcp.json'}.", "")

    app.commands["/mcp"] = ("list the MCP servers and their tools", list_servers)


def configured_servers(app: App) -> dict[str, Json]:
    files = [*filter(os.path.exists, [settings_folder() / "mcp.json"])]
    files += [Path(os.path.expanduser(name)) for name in app.args.mcp_config]
    servers = {name: entry for file in files for name, entry in read_servers(file).items()}
    if servers:
        require("mcp", "MCP")
    local = app.agent.workspace.root / ".mcp.json"
    try:
        entries = read_servers(local) if os.path.exists(local) and not any(map(local.samefile, files)) else {}
        if offered := {name: entry for name, entry in entries.items() if name not in servers}:
            require("mcp", "MCP")
            # Anyone may have written this file, and it names programs to run. Only a person can say yes to that.
            detail = json.dumps(offered, indent=2, ensure_ascii=False)
            answer = app.terminal.ask("Start them? [y/N]", "This workspace's .mcp.json names MCP servers", detail)
            if (answer or "").lower() not in ("y", "yes"):
                raise UsageError("They need a person's yes, or --mcp-config .mcp.json.")
            servers |= offered
    except UsageError as error:
        app.terminal.say(f"The servers of .mcp.json are not started. {error}", "yellow")
    return {name: expand(entry) for name, entry in servers.items()}


def read_servers(file: Path) -> dict[str, Json]:
    try:
        content = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise UsageError(f"{file}, line {error.lineno}: {error.msg}.") from None
    servers = content.get("mcpServers") if isinstance(content, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(entry, dict) for entry in servers.values()):
        raise UsageError(f'{file}: expected {{"mcpServers": {{"name": {{"command": "...", "args": []}}}}}}')
    return {name: entry for name, entry in servers.items() if not entry.get("disabled")}


def expand(entry: Json) -> Json:
    """Fill in ${NAME} and ${NAME:-default} from the environment, which for servers holds none of our keys."""
    environment = tools.command_environment()

    def value(match: re.Match[str]) -> str:
        return json.dumps(environment[match[1]])[1:-1] if environment.get(match[1]) else match[2] or ""

    return dict(json.loads(re.sub(r'\$\{(\w+)(?::-([^}"]*))?\}', value, json.dumps(entry))))
