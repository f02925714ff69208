"""The bridge from our synchronous loop to the asynchronous `mcp` package, which runs in a thread of its own."""

import asyncio
import base64
import functools
import json
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, TextIO

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

import tools
from tools import Failure, Json, Tool, ToolError, Workspace

CONNECT_SECONDS = 60


@contextmanager
def connect(configured: dict[str, Json], timeout: float) -> Iterator[list["Server"]]:
    """Start every server without waiting for any, and end them all on leaving."""
    loop = asyncio.new_event_loop()
    servers = [Server(name, entry, loop, timeout) for name, entry in configured.items()]
    tasks = [loop.create_task(server.serve()) for server in servers]
    thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait(tasks),), daemon=True)
    thread.start()
    try:
        yield servers
    finally:
        for task in tasks:
            loop.call_soon_threadsafe(task.cancel)
        thread.join(10)


class Server:
    def __init__(self, name: str, entry: Json, loop: asyncio.AbstractEventLoop, timeout: float) -> None:
        self.name, self.entry, self.loop, self.timeout = name, entry, loop, timeout
        self.state, self.settled = "has not answered yet, so its tools are not available", threading.Event()
        self.tools: list[Tool] = []
        self.problems: list[str] = []
        self.client: Client | None = None

    async def serve(self) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:  # its stderr must not reach the screen raw
            try:
                async with asyncio.timeout(CONNECT_SECONDS) as deadline, AsyncExitStack() as stack:
                    self.client = await stack.enter_async_context(Client(await self.transport(stack, log)))
                    page = await self.client.list_tools()
                    listed = list(page.tools)
                    while page.next_cursor:
                        page = await self.client.list_tools(cursor=page.next_cursor)
                        listed += page.tools
                    deadline.reschedule(None)
                    self.adopt(listed)
                    await asyncio.Event().wait()  # until cancelled
            except Exception as error:
                log.seek(0)
                self.state = f"failed: {reason(error)} {log.read()[-300:]}".strip()
            finally:
                self.settled.set()

    async def transport(self, stack: AsyncExitStack, log: TextIO) -> Any:
        entry = self.entry
        if url := entry.get("url") or entry.get("httpUrl"):
            if entry.get("type") == "sse":
                raise ValueError("the old SSE transport is not supported; use the server's streamable HTTP address")
            http = httpx2.AsyncClient(headers=entry.get("headers"), timeout=httpx2.Timeout(30, read=None))
            return streamable_http_client(url, http_client=await stack.enter_async_context(http))
        if "command" not in entry:
            raise ValueError('it has neither "command" nor "url"')
        # The package passes on only a few variables, such as PATH and HOME, and those that the entry names.
        given = {key: entry[key] for key in ("command", "args", "env", "cwd") if key in entry}
        return stdio_client(StdioServerParameters(**given), errlog=log)

    def adopt(self, listed: list[Any]) -> None:
        for offered in listed:
            name = re.sub(r"^(?=[^A-Za-z_])", "_", re.sub(r"[^\w-]", "_", f"{self.name}__{offered.name}", flags=re.A))
            if len(name) > 64:
                name = f"{name[:55]}_{tools.digest(name.encode())[:8]}"
            try:
                schema = {"type": "object", "properties": {}} | adapt(offered.input_schema, offered.input_schema)
                if len(json.dumps(schema)) > 50_000:
                    raise ValueError("it is too large")
            except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
                self.problems.append(f"{offered.name} is left out, as its schema cannot be used ({error}).")
                continue
            about = tools.scrub(offered.description or offered.name)[:2000]
            self.tools.append(RemoteTool(name, about, schema, functools.partial(self.call, offered.name)))
        self.state = "ready"
        self.settled.set()

    def call(self, name: str, arguments: Json) -> tuple[str | tools.Image, ...]:
        if self.state != "ready" or not self.client:
            raise ToolError(f"The MCP server {self.name} has {self.state}")
        future = asyncio.run_coroutine_threadsafe(self.client.call_tool(name, arguments), self.loop)
        try:
            result = future.result(self.timeout)
        except TimeoutError:
            raise ToolError(
                f"The MCP server {self.name} gave no answer in {self.timeout:g} s. It may still act."
            ) from None
        except Exception as error:
            if "connection closed" in reason(error).lower():
                self.state = f"failed: {reason(error)}"
            raise ToolError(f"The MCP server {self.name} failed: {reason(error)}") from None
        finally:
            future.cancel()
        parts = [as_part(block) for block in result.content]
        if not parts and result.structured_content is not None:
            parts = [json.dumps(result.structured_content, ensure_ascii=False)]
        return (Failure("The tool reports an error:"), *parts) if result.is_error else tuple(parts)


class RemoteTool(Tool):
    """Its server checks the arguments, since it knows the whole schema and we know a simplified one."""

    def checked(self, arguments: Json) -> Json:
        return arguments

    def run(self, arguments: Json, workspace: Workspace) -> object:
        return self.function(arguments)


def as_part(block: Any) -> str | tools.Image:
    if block.type == "image":
        with suppress(ValueError):
            data = base64.b64decode(block.data)
            if image := tools.as_image(data, len(data)):
                return image
    inner = getattr(block, "resource", block)
    return str(getattr(inner, "text", None) or f"[{block.type} {getattr(inner, 'uri', 'that cannot be shown')}]")


def adapt(schema: Any, root: Json, within: tuple[str, ...] = ()) -> Json:
    """The part of JSON Schema that every provider takes: references written out, and recursion cut off."""
    if not isinstance(schema, dict):
        return {}
    if reference := schema.get("$ref"):
        if reference in within or len(within) > 6:
            return {"type": "object"}
        if not reference.startswith("#"):
            raise ValueError(f"it refers to {reference}")
        target = root
        for key in reference.split("/")[1:]:
            target = target[int(key) if isinstance(target, list) else key.replace("~1", "/").replace("~0", "~")]
        return adapt(
            target | {key: value for key, value in schema.items() if key != "$ref"}, root, (*within, reference)
        )
    result = {
        key: schema[key] for key in ("type", "description", "enum", "required", "minimum", "maximum") if key in schema
    }
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if "properties" in schema:
        result["properties"] = {name: adapt(one, root, within) for name, one in schema["properties"].items()}
    if schema.get("type") == "array":
        result["items"] = adapt(schema.get("items"), root, within)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        result["anyOf"] = [adapt(choice, root, within) for choice in choices]
    for part in (adapt(one, root, within) for one in schema.get("allOf", [])):
        joined = {key: part[key] | result[key] for key in ("properties",) if key in part and key in result}
        result = part | result | joined
    return result


def reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split())[:300] or type(error).__name__
