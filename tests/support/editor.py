"""An editor for tests: the client of the official ACP package, with methods that block."""

import asyncio
import json
import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

import acp
from acp import schema
from acp.connection import StreamDirection

from agent_extras.acp.server import serve
from agent_extras.acp.wire import Wire
from agent_extras.settings.options import Options
from support.drive import start, wait_until
from support.systems import WINDOWS

SECONDS = 60


class Editor:
    """Given options, the agent runs on a thread. Given flags, it is the real program."""

    def __init__(self, flags=None, **options):
        self.messages = []  # all that the agent has sent
        self.questions = []
        self.answers = []  # each an option's ID, an exception, or None for no answer. When they run out: "no"

        ours, theirs = socket.socketpair()
        incoming, outgoing = files_of(theirs)
        if flags is None:
            arguments = (incoming, outgoing, Options(**options))
            self.agent = threading.Thread(target=serve_on, args=arguments, daemon=True)
            self.agent.start()
        else:
            with incoming, outgoing:
                self.agent = start("--acp", *flags, stdin=incoming, stdout=outgoing)

        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.wait(self.connect(ours))
        self.greeting = self.request("initialize", protocol_version=1)

    async def connect(self, ours):
        reader, self.writer = await asyncio.open_connection(sock=ours, limit=2**26)
        self.connection = acp.connect_to_agent(self, self.writer, reader, observers=[self.observe])

    def observe(self, event):
        if event.direction == StreamDirection.INCOMING:
            self.messages.append(event.message)

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.questions.append((tool_call, {option.option_id: option for option in options}))
        answer = self.answers.pop(0) if self.answers else "no"
        if answer is None:
            await asyncio.Event().wait()
        if isinstance(answer, Exception):
            raise answer
        if answer == "cancelled":
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=answer))

    def begin(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def wait(self, coroutine):
        return self.begin(coroutine).result(SECONDS)

    def request(self, method, **parameters):
        return self.wait(getattr(self.connection, method)(**parameters))

    def write(self, data):
        self.loop.call_soon_threadsafe(self.writer.write, data)

    def new(self, cwd=".", servers=()):
        self.id = self.request("new_session", cwd=str(Path(cwd).absolute()), mcp_servers=list(servers)).session_id
        return self.id

    def load(self, session_id, method="load_session"):
        self.id = session_id
        return self.request(method, cwd=str(Path.cwd()), session_id=session_id, mcp_servers=[])

    def send(self, *blocks):
        """A message in the latest conversation. Returns a future."""
        blocks = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return self.begin(self.connection.prompt(session_id=self.id, prompt=blocks))

    def prompt(self, *blocks):
        return self.send(*blocks).result(SECONDS).stop_reason

    def cancel(self):
        self.request("cancel", session_id=self.id)

    def updates(self, kind=None):
        """Those of the latest conversation, as they were on the wire."""
        notifications = [one["params"] for one in self.messages if one.get("method") == "session/update"]
        updates = [one["update"] for one in notifications if one["sessionId"] == self.id]
        return [update for update in updates if kind in (None, update["sessionUpdate"])]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.updates(kind))

    def calls(self):
        """Each call as it is shown now."""
        calls = {}
        for update in self.updates():
            if update["sessionUpdate"] == "tool_call":
                assert update["toolCallId"] not in calls
                calls[update["toolCallId"]] = dict(update)
            elif update["sessionUpdate"] == "tool_call_update":
                calls[update["toolCallId"]] |= update
        return list(calls.values())

    def see(self, text):
        wait_until(lambda: text in json.dumps(self.messages), lambda: self.messages)

    def close(self):
        """Hang up, and wait for the agent to end. Every message must have been one of the protocol's."""
        if not self.loop.is_running():
            return
        self.wait(self.connection.close())
        self.loop.call_soon_threadsafe(self.writer.close)

        if isinstance(self.agent, threading.Thread):
            self.agent.join(SECONDS)
            assert not self.agent.is_alive()
        else:
            self.stderr = self.agent.communicate(timeout=SECONDS)[1].decode()
            assert "Traceback" not in self.stderr, self.stderr

        self.loop.call_soon_threadsafe(self.loop.stop)
        wait_until(lambda: not self.loop.is_running())
        self.loop.close()
        for message in self.messages:
            if message.get("method") == "session/update":
                schema.SessionNotification.model_validate(message["params"])


def serve_on(incoming, outgoing, options):
    with outgoing:
        asyncio.run(serve(options, Wire(incoming, outgoing)))


def files_of(connection):
    """One to read it by, and one to write. On Windows a socket is no file, so threads join it to two pipes."""
    if not WINDOWS:
        return open(connection.dup().detach(), "rb"), open(connection.detach(), "wb")

    (incoming, to_agent), (from_agent, outgoing) = os.pipe(), os.pipe()

    def pass_in():
        with open(to_agent, "wb", buffering=0) as pipe, suppress(OSError):
            while data := connection.recv(65536):
                pipe.write(data)

    def pass_out():
        with open(from_agent, "rb", buffering=0) as pipe, suppress(OSError):
            while data := pipe.read(65536):
                connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    for work in (pass_in, pass_out):
        threading.Thread(target=work, daemon=True).start()
    return open(incoming, "rb"), open(outgoing, "wb")
