"""JSON-RPC messages, one a line.

The package's own transport is not used, because some malformed messages end its connection and others get no answer.
"""

import asyncio
import json
import os
import threading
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
            try:
                if line.strip():
                    return parse(line)
            except Malformed as error:
                await self.send({"jsonrpc": "2.0", "id": error.request_id, "error": error.to_error_obj()})
        return None

    async def send(self, message: Json) -> None:
        try:
            self.outgoing.write(json.dumps(message, default=str).encode() + b"\n")
            self.outgoing.flush()
        except OSError:
            self.hang_up()

    async def close(self) -> None:
        self.hang_up()

    def hang_up(self) -> None:
        """Read and write no more. This also frees a write that waits for an editor which has stopped reading."""
        self.lines.put(b"")
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self.outgoing.fileno(), inheritable=False)


class Malformed(RequestError):
    def __init__(self, kind: RequestError, reason: str, request_id: str | int | None = None) -> None:
        super().__init__(kind.code, f"{kind}: {reason}")
        self.request_id = request_id


def parse(line: bytes) -> Json:
    if len(line) > LONGEST_MESSAGE:
        raise Malformed(RequestError.invalid_request(), f"the message is over {LONGEST_MESSAGE // 10**6} MB.")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Malformed(RequestError.parse_error(), str(error)) from None

    match message:
        case {"method": str()} | {"id": _, "result": _} | {"id": _, "error": dict()}:
            return dict(message)
        case {"id": str() | int() as request_id, "error": problem}:  # or its question would wait for ever
            return {"id": request_id, "error": {"message": str(problem)}}
        case {"id": str() | int() as request_id}:
            raise Malformed(RequestError.invalid_request(), "the method is missing.", request_id)
    raise Malformed(RequestError.invalid_request(), "a line must hold one JSON-RPC request or response.")
