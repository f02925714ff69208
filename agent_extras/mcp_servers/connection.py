"""The connection to one server, which is made again if it drops. All of this runs on the servers' event loop."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import CallToolResult, ToolListChangedNotification
from mcp_types import Tool as ListedTool

from agent import UsageError
from agent_extras.network import client_options, explain_failure
from tools import Json, ToolError

CONNECT_SECONDS = 60
RESULT_BYTES = 50_000_000  # the package's own limit, 1 MB, is less than a screenshot


class Connection:
    """Its methods raise ToolError, with the cause in words."""

    def __init__(self, entry: Json, root: Path) -> None:
        self.entry = entry
        self.root = root
        self.holder: asyncio.Task[None] | None = None
        self.opening: asyncio.Future[Client] | None = None
        self.http_status = 0  # of the latest message, since the package's errors leave it out
        self.instructions = ""
        self.tools_may_change = False

    async def list_tools(self) -> list[ListedTool]:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await self.open()
                self.instructions = client.instructions or ""
                self.tools_may_change = bool(getattr(client.server_capabilities.tools, "list_changed", False))
                return await self.fetch_tools()
        except Exception as error:
            reason = f"no answer in {CONNECT_SECONDS} s." if isinstance(error, TimeoutError) else self.explain(error)
            await self.close()
            raise ToolError(reason) from None

    async def fetch_tools(self) -> list[ListedTool]:
        """It raises the package's own errors, and leaves the connection open."""
        client = await self.open()
        page = await client.list_tools(cache_mode="refresh")
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        return listed

    async def note_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):  # some servers send it without having said they would
            self.tools_may_change = True

    async def call(self, name: str, arguments: Json) -> CallToolResult:
        try:
            try:
                return await (await self.open()).call_tool(name, arguments)
            except SessionNotFoundError:  # the server was restarted and did nothing, so it is safe to ask again
                await self.close()
                return await (await self.open()).call_tool(name, arguments)
        except ConnectionClosedError as error:
            await self.close()
            raise ToolError(f"{self.explain(error)} It may have acted. The next call connects again.") from None
        except Exception as error:
            raise ToolError(self.explain(error)) from None

    async def open(self) -> Client:
        if not self.opening or not self.holder or self.holder.done():
            self.opening = asyncio.get_running_loop().create_future()
            self.holder = asyncio.create_task(self.hold(self.opening))
        return await asyncio.shield(self.opening)  # a call that is cancelled leaves it for the next

    async def close(self) -> None:
        if self.holder:
            if not self.holder.cancelling():  # a second cancellation would cut short the ending of its process
                self.holder.cancel()
            await asyncio.wait([self.holder])

    async def hold(self, opening: asyncio.Future[Client]) -> None:
        """Keep the connection until cancelled. The package wants it closed by the task that opened it."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:  # its stderr must not reach the screen raw
            try:
                async with AsyncExitStack() as stack:
                    client = Client(await self.transport(stack, log), message_handler=self.note_message)
                    opening.set_result(await stack.enter_async_context(client))
                    await asyncio.Event().wait()
            except Exception as error:
                if not opening.done():
                    log.seek(0)
                    opening.set_exception(ToolError(f"{self.explain(error)} {log.read()[-300:]}".strip()))
            finally:
                opening.cancel()

    async def transport(self, stack: AsyncExitStack, log: Any) -> Any:
        entry = self.entry
        if not entry.get("url"):
            # The package passes on only a few variables, such as PATH and HOME, and those that the entry names.
            program = StdioServerParameters(
                command=entry["command"],
                args=entry.get("args", []),
                env=entry.get("env"),
                cwd=self.root / entry.get("cwd", ""),
            )
            return stdio_client(program, errlog=log)

        if entry.get("type") == "sse":
            raise ToolError("the old SSE transport is not supported; use the server's streamable HTTP address.")
        http = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in entry.get("headers", {}).items()},
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"request": [self.forget_status], "response": [self.note_status]},
            **client_options(entry["url"]),
        )
        await stack.enter_async_context(http)
        return streamable_http_client(
            entry["url"], http_client=http, max_sse_event_size=RESULT_BYTES, keep_open_on_network_error=True
        )

    async def forget_status(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self.http_status = 0

    async def note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.http_status = response.status_code

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]

        if isinstance(error, ToolError | UsageError):
            return str(error)
        if self.entry.get("url") and (setting := explain_failure(error, self.entry["url"])):
            return setting
        if self.http_status in (401, 403):
            return (
                f'access was refused (HTTP {self.http_status}). Check the token in "headers"; OAuth is not supported.'
            )

        words = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        return f"{words} (HTTP {self.http_status})." if self.http_status >= 400 else f"{words}."
