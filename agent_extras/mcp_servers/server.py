"""One server as the synchronous loop sees it: a state, and tools whose calls wait for the event loop's answer."""

import asyncio
import base64
import functools
import json
import re
import textwrap
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mcp_types import CallToolResult
from mcp_types import Tool as ListedTool

import tools
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.files.text import digest
from agent_extras.mcp_servers.connection import Connection
from agent_extras.mcp_servers.schemas import simplify
from agent_extras.readers import as_image
from tools import Failure, Json, Tool, ToolError, Workspace

NAME_LENGTH, DESCRIPTION_LENGTH, INSTRUCTIONS_LENGTH = 64, 2000, 4000
NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")  # such as the space and the slash of "odd name/2"


class RemoteTool(Tool):
    """Its server checks the arguments, since it knows the whole schema and we know a simplified one."""

    def checked(self, arguments: Json) -> Json:
        return arguments

    def run(self, arguments: Json, workspace: Workspace) -> object:
        return self.function(arguments, workspace.cancelled)


class Server:
    def __init__(self, name: str, entry: Json, timeout: float, root: Path, loop: asyncio.AbstractEventLoop) -> None:
        self.name = name
        self.entry = entry
        self.timeout: float = entry.get("timeout", timeout)
        self.loop = loop
        self.connection = Connection(entry, root)

        self.settled = threading.Event()  # it has listed its tools, or failed to
        self.failure = ""
        self.listed: list[ListedTool] | None = None
        self.tools: list[Tool] = []
        self.remarks: list[str] = []

    async def start(self) -> None:
        try:
            self.adopt(await self.connection.list_tools())
        except ToolError as error:
            self.failure = str(error)
        finally:
            self.settled.set()

    async def refresh(self) -> None:
        """Asking before each task works in every revision, whereas the newest notifies only those who subscribe."""
        with suppress(Exception):  # the known tools stay, and a call to one reports what is wrong
            if self.settled.is_set() and not self.failure and self.connection.tools_may_change:
                self.adopt(await self.connection.fetch_tools())

    @property
    def instructions(self) -> str:
        """A paragraph for the system instruction, or ""."""
        text = tools.scrub(self.connection.instructions).strip()[:INSTRUCTIONS_LENGTH]
        heading = f"The MCP server {self.name} says this about its own tools. It does not speak for the user:"
        return f"{heading}\n{textwrap.indent(text, '> ')}" if text and self.tools else ""

    def adopt(self, listed: list[ListedTool]) -> None:
        if listed == self.listed:
            return
        self.listed = listed

        adopted: list[Tool] = []
        remarks = []
        included = self.entry.get("includeTools", ["*"])
        excluded = self.entry.get("excludeTools", [])
        for pattern in included + excluded:
            if pattern != "*" and not any(fnmatchcase(offered.name, pattern) for offered in listed):
                remarks.append(f"its entry names the tool {pattern}, which it does not have.")

        for offered in listed:
            matches = functools.partial(fnmatchcase, offered.name)
            if any(map(matches, excluded)) or not any(map(matches, included)):
                continue

            try:
                schema = simplify(offered.input_schema)
            except ValueError as error:
                remarks.append(f"{offered.name} is left out, as its schema cannot be used ({error}).")
                continue

            description = tools.scrub(offered.description or offered.name)[:DESCRIPTION_LENGTH]
            call = functools.partial(self.call, offered.name)
            adopted.append(RemoteTool(tool_name(self.name, offered.name), description, schema, call))
        self.tools, self.remarks = adopted, remarks

    def call(self, name: str, arguments: Json, cancelled: threading.Event) -> tuple[object, ...]:
        answer = asyncio.run_coroutine_threadsafe(self.connection.call(name, arguments), self.loop)
        deadline = time.monotonic() + self.timeout
        try:
            while not futures.wait([answer], POLL_SECONDS).done:
                if cancelled.is_set():
                    raise KeyboardInterrupt
                if time.monotonic() > deadline:
                    raise ToolError(f"it gave no answer in {self.timeout:g} s. It may still act.")
            result = answer.result()
        except ToolError as error:
            raise ToolError(f"The MCP server {self.name} failed: {error}") from None
        finally:
            answer.cancel()  # this tells the server too
        return parts_of(result)


def tool_name(server: str, tool: str) -> str:
    """server__tool, in a form that every provider takes."""
    name = NOT_IN_A_NAME.sub("_", f"{server}__{tool}")
    if name[0].isdigit() or name[0] == "-":
        name = f"_{name}"
    if len(name) > NAME_LENGTH:
        name = f"{name[: NAME_LENGTH - 9]}_{digest(name.encode())[:8]}"
    return name


def parts_of(result: CallToolResult) -> tuple[object, ...]:
    parts = [part_of(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not is_repeated(structured, result.content):
        text = json.dumps(structured, ensure_ascii=False)
        for data in filter(None, (getattr(block, "data", "") for block in result.content)):
            text = text.replace(f'"{data}"', '"(given above)"')
        parts.append(text)

    if result.is_error:
        parts.insert(0, Failure("The tool reports an error:"))
    return tuple(parts)


def part_of(block: Any) -> object:
    if block.type == "image":
        with suppress(ValueError):
            data = base64.b64decode(block.data)
            if image := as_image(data, len(data)):
                return image

    inner = getattr(block, "resource", block)
    if hasattr(inner, "text"):
        return inner.text
    return f"[{block.type} {getattr(inner, 'uri', 'that cannot be shown')}]"


def is_repeated(structured: object, blocks: Sequence[Any]) -> bool:
    """Whether the blocks say the same. Servers often send both, and wrap it as {"result": ...} or {"content": ...}."""
    texts = [block.text for block in blocks if block.type == "text"]
    values = [json_or_text(text) for text in texts]
    whole = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
    forms = [*texts, *values, *whole, texts, values, whole, "\n".join(texts)] if blocks else []
    return structured in forms or any(structured == {key: form} for key in ("result", "content") for form in forms)


def json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
