"""All of a session's servers. The `mcp` package is asynchronous, so they share an event loop on a thread of its own."""

from __future__ import annotations

import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agent_extras.cancelling import POLL_SECONDS
from agent_extras.folders import settings_folder
from agent_extras.optional import require
from tools import Json, Tool

if TYPE_CHECKING:  # slow to import, and not needed without servers
    from agent_extras.mcp_servers.server import Server

START_SECONDS = 10.0  # that the first task waits for servers; a slower one joins a later task
REFRESH_SECONDS = 2.0  # that a later task waits for new lists of tools
END_SECONDS = 10.0
NOT_YET = "has not answered yet, so its tools are not available"


class Servers:
    """Entering starts every server without waiting for any, and leaving ends them all.

    `configured` holds entries as configured_servers returns them: the FIELDS of entries.py, taken as they are.
    """

    def __init__(self, configured: dict[str, Json], timeout: float, root: Path) -> None:
        self.configured = configured
        self.timeout = timeout
        self.root = root
        self.servers: list[Server] = []
        self.deadline = 0.0
        self.reported: set[str] = set()
        self.given: dict[int, Tool] = {}  # all that servers have ever offered, by id(), to tell them from other tools

    def __enter__(self) -> Self:
        if not self.configured:
            return self

        require("mcp", "MCP")
        import asyncio

        from agent_extras.mcp_servers.server import Server

        self.loop = asyncio.new_event_loop()
        self.ending = asyncio.Event()
        for name, entry in self.configured.items():
            self.servers.append(Server(name, entry, self.timeout, self.root, self.loop))

        self.thread = threading.Thread(target=self.loop.run_until_complete, args=(self.serve(),), daemon=True)
        self.thread.start()
        self.deadline = time.monotonic() + START_SECONDS
        return self

    def __exit__(self, *_: object) -> None:
        if self.servers and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self.ending.set)
            self.thread.join(END_SECONDS)
            if not self.thread.is_alive():
                self.loop.close()

    async def serve(self) -> None:
        import asyncio

        starts = [asyncio.create_task(server.start()) for server in self.servers]
        await self.ending.wait()

        for start in starts:
            start.cancel()
        await asyncio.wait(starts)
        await asyncio.gather(*(server.connection.close() for server in self.servers))

    def update_tools(self, tools: dict[str, Tool], cancelled: threading.Event) -> list[str]:
        """Bring in the present tools of the servers that are ready. Returns what has newly gone wrong."""
        if any(server.connection.tools_may_change for server in self.servers):
            self.refresh()
        self.wait(cancelled)

        current = {id(tool): tool for server in self.servers for tool in server.tools}
        self.given |= current
        for name in [name for name, tool in tools.items() if id(tool) in self.given and id(tool) not in current]:
            del tools[name]

        notices = []
        for server in self.servers:
            if not server.settled.is_set() or server.failure:
                notices.append(f"MCP server {server.name}: {state_of(server)}")
                continue

            notices += [f"MCP server {server.name}: {remark}" for remark in server.remarks]
            for tool in server.tools:
                if tools.setdefault(tool.name, tool) is not tool:
                    notices.append(f"The MCP tool {tool.name} is left out: its name is taken.")

        news = [notice for notice in notices if notice not in self.reported]
        self.reported.update(news)
        return news

    def refresh(self) -> None:
        import asyncio
        from concurrent import futures

        asked = [asyncio.run_coroutine_threadsafe(server.refresh(), self.loop) for server in self.servers]
        for late in futures.wait(asked, REFRESH_SECONDS).not_done:
            late.cancel()

    def instructions(self) -> list[str]:
        return [server.instructions for server in self.servers if server.instructions]

    def describe(self) -> list[str]:
        """Lines for /mcp."""
        self.wait(threading.Event())

        lines = []
        for server in self.servers:
            lines.append(f"{server.name}: {state_of(server)}")
            lines += [f"  {tool.name}" for tool in server.tools]
            lines += [f"  {remark}" for remark in server.remarks]
        return lines or [f"No MCP servers. Name some in {settings_folder() / 'mcp.json'}."]

    def wait(self, cancelled: threading.Event) -> None:
        for server in self.servers:
            while time.monotonic() < self.deadline and not cancelled.is_set():
                if server.settled.wait(POLL_SECONDS):
                    break


def state_of(server: Server) -> str:
    if not server.settled.is_set():
        return NOT_YET
    return f"failed: {server.failure}" if server.failure else "ready"
