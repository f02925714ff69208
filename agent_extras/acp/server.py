"""The editor's requests. The package calls each method by its name, on the event loop, so none of them may block."""

import asyncio
import copy
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema

import agent
from agent import __version__, explain, printable
from agent_extras.acp.chat import Chat
from agent_extras.acp.prompts import Block
from agent_extras.acp.saved import find_exactly, list_page
from agent_extras.acp.wire import Wire
from agent_extras.settings.options import Options
from tools import Json

CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


async def serve(options: Options, wire: Wire) -> None:
    server = EditorServer(options)
    wire.after_sending = server.after_sending
    try:
        await acp.run_agent(cast(acp.Agent, server), wire)
    finally:
        await asyncio.gather(*(chat.close() for chat in server.chats.values()))


class EditorServer:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.chats: dict[str, Chat] = {}

    def on_connect(self, client: acp.Client) -> None:
        self.client = client

    def after_sending(self, message: Json) -> None:
        """An editor drops updates about a new conversation that come before it has been told the ID."""
        match message:
            case {"result": {"sessionId": session_id}}:
                self.chats[session_id].introduce()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=1,
            agent_capabilities=CAPABILITIES,
            agent_info=schema.Implementation(name="gemloop", version=__version__),
            auth_methods=list(auth_methods(client_capabilities or schema.ClientCapabilities())),
        )

    async def authenticate(self, method_id: str, **_: Any) -> None:
        """Older editors call this once the terminal has closed. The next conversation reads the saved key."""
        if method_id != "key":
            raise RequestError(RequestError.invalid_params().code, f"There is no method {method_id!r}.")

    # Opening and closing conversations

    async def new_session(self, cwd: str, mcp_servers: Sequence[object], **_: Any) -> schema.NewSessionResponse:
        chat = await self.open(folder_of(cwd), mcp_servers)
        return schema.NewSessionResponse(session_id=chat.id, **chat.status.state())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object], **_: Any
    ) -> schema.LoadSessionResponse:
        chat = await self.reopen(folder_of(cwd), session_id, mcp_servers, replay=True)
        return schema.LoadSessionResponse(**chat.status.state())

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None, **_: Any
    ) -> schema.ResumeSessionResponse:
        chat = await self.reopen(folder_of(cwd), session_id, mcp_servers or [], replay=False)
        return schema.ResumeSessionResponse(**chat.status.state())

    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: Any) -> schema.ListSessionsResponse:
        return await asyncio.to_thread(list_page, None if cwd is None else folder_of(cwd), cursor)

    async def close_session(self, session_id: str, **_: Any) -> None:
        chat = self.find(session_id)
        del self.chats[session_id]
        await chat.close()

    async def open(self, root: Path, mcp_servers: Sequence[object], saved_id: str | None = None) -> Chat:
        chat = Chat(self.client)
        options = copy.copy(self.options)  # with the flags of the user's extras, which are no fields
        options.mcp_servers = dict(map(server_entry, mcp_servers))
        with plain_errors():
            await chat.open(root, options, saved_id)
        self.chats[chat.id] = chat
        return chat

    async def reopen(self, root: Path, session_id: str, mcp_servers: Sequence[object], replay: bool) -> Chat:
        file = await asyncio.to_thread(find_exactly, root, session_id)
        if not file:
            raise not_found(f"There is no saved conversation {session_id!r}.")
        if session_id in self.chats:  # it holds the file
            await self.close_session(session_id)

        chat = await self.open(root, mcp_servers, session_id)
        if replay:
            with plain_errors():
                await chat.on_thread(chat.show_saved, file)
        await chat.introduce()
        return chat

    # Within a conversation

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with plain_errors():
            return await self.find(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if chat := self.chats.get(session_id):
            chat.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        chat = self.find(session_id)
        with plain_errors(RequestError.invalid_params().code):
            chat.status.set_mode(mode_id)
        chat.on_thread(chat.status.show)  # the mode is an option too

    async def set_config_option(
        self, session_id: str, config_id: str, value: object, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        chat = self.find(session_id)
        with plain_errors(RequestError.invalid_params().code):
            chat.status.set_option(config_id, value)
        chat.on_thread(chat.status.show)
        return schema.SetSessionConfigOptionResponse(config_options=chat.status.options_update().config_options)

    def find(self, session_id: str) -> Chat:
        if session_id not in self.chats:
            raise not_found(f"No conversation {session_id!r} is open.")
        return self.chats[session_id]


def auth_methods(client: schema.ClientCapabilities) -> Iterator[schema.TerminalAuthMethod]:
    """An editor says whether it can open a terminal. Older ones say so under _meta, and want a whole command there."""
    wants_command = (client.field_meta or {}).get("terminal-auth")
    if wants_command or (client.auth and client.auth.terminal):
        name = "Enter an API key"
        command = {"label": name, "command": sys.executable, "args": [agent.__file__, *sys.argv[1:], "--login"]}
        meta = {"terminal-auth": command} if wants_command else None
        yield schema.TerminalAuthMethod(type="terminal", id="key", name=name, args=["--login"], field_meta=meta)


def folder_of(cwd: str) -> Path:
    if not os.path.isabs(cwd) or not os.path.isdir(cwd):
        raise RequestError(RequestError.invalid_params().code, f"cwd must be the absolute path of a folder: {cwd!r}")
    return Path(cwd)


def server_entry(server: object) -> tuple[str, Json]:
    """Its name, and its entry as mcp.json would have it."""
    match server:
        case schema.McpServerStdio():
            variables = {variable.name: variable.value for variable in server.env}
            return server.name, {"command": server.command, "args": server.args, "env": variables}
        case schema.HttpMcpServer() | schema.SseMcpServer():
            headers = {header.name: header.value for header in server.headers}
            return server.name, {"type": server.type, "url": server.url, "headers": headers}
    raise RequestError(RequestError.invalid_params().code, "An MCP server must be on stdio or HTTP.")


def not_found(message: str) -> RequestError:
    return RequestError(RequestError.resource_not_found().code, message)


@contextmanager
def plain_errors(code: int = RequestError.internal_error().code) -> Iterator[None]:
    """Editors show an error's message, where the package would put only "Internal error"."""
    try:
        yield
    except RequestError:
        raise
    except SystemExit:  # it would end the other conversations too
        raise RequestError(code, "An extra raised SystemExit, which has no effect in an editor.") from None
    except Exception as error:
        raise RequestError(code, printable(explain(error))) from None
