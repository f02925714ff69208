"""JSON-RPC messages, one a line.

The package's own transport is not used. Its connection ends at JSON that is nested too deeply, or at an `error` that
is no object. A batch, or a request with no method, gets no answer. And it must have sys.stdout for itself.
"""

import asyncio
import json
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import BinaryIO

from acp import RequestError

from tools import Json

LONGEST_MESSAGE = 50_000_000  # bytes


class Wire:
    """A transport for the package's connection."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self.incoming = incoming
        self.outgoing = outgoing
        self.after_sending: Callable[[Json], None] = lambda message: None
        self.lines: SimpleQueue[bytes] = SimpleQueue()  # an empty one is the end

        # A thread can read any kind of file on any system, which asyncio cannot.
        threading.Thread(target=self.read_lines, daemon=True).start()

    def read_lines(self) -> None:
        try:
            while line := self.incoming.readline(LONGEST_MESSAGE + 1):
                self.lines.put(line)
                while line and not line.endswith(b"\n"):  # the rest of one that is too long
                    line = self.incoming.readline(LONGEST_MESSAGE)
        except OSError:
            pass
        finally:
            self.lines.put(b"")

    async def receive(self) -> Json | None:
        while line := await asyncio.to_thread(self.lines.get):
            if line.strip() and (message := await self.parse(line)):
                return message
        return None

    async def parse(self, line: bytes) -> Json | None:
        if len(line) > LONGEST_MESSAGE:
            await self.refuse(RequestError.invalid_request({"mostBytes": LONGEST_MESSAGE}))
            return None
        try:
            message = json.loads(line)
        except (ValueError, RecursionError) as error:
            await self.refuse(RequestError.parse_error({"details": str(error)}))
            return None

        match message:
            case {"method": str()} | {"id": _, "result": _} | {"id": _, "error": dict()}:
                return dict(message)
            case {"id": str() | int() as message_id}:
                await self.refuse(RequestError.invalid_request(), message_id)
                return {"id": message_id, "error": {}}  # it may be the answer that a question is waiting for
        await self.refuse(RequestError.invalid_request())
        return None

    async def refuse(self, error: RequestError, message_id: str | int | None = None) -> None:
        await self.send({"jsonrpc": "2.0", "id": message_id, "error": error.to_error_obj()})

    async def send(self, message: Json) -> None:
        try:
            self.outgoing.write(json.dumps(message, default=str).encode() + b"\n")
            self.outgoing.flush()
            self.after_sending(message)
        except OSError:
            self.hang_up()

    async def close(self) -> None:
        self.hang_up()

    def hang_up(self) -> None:
        """Read and write no more. This also frees a write that waits for an editor which has stopped reading."""
        self.lines.put(b"")
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self.outgoing.fileno(), inheritable=False)
