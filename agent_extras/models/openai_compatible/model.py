"""One try at a chat completion. Trying again is left to Model.reply."""

import json
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

from agent import PATIENCE, Model, Reply, StreamError, TryAgain, UsageError, __version__, read_events
from agent_extras.models.faults import FieldRefused, classify_raised
from agent_extras.models.openai_compatible.chunks import DONE, Completion
from agent_extras.models.openai_compatible.errors import (
    check_calls,
    check_finish,
    classify_chat_fault,
    classify_stream_error,
    read_error,
)
from agent_extras.models.openai_compatible.messages import as_messages
from agent_extras.network import client_options, split_url
from tools import Json, Tool

PATH = "/chat/completions"

# Small local models need to be told to call a tool, and told last.
USE_THE_TOOLS = (
    "You have access to these files. If the task needs a tool, start with the tool call, with no text before it."
)


class OpenAICompatible(Model):
    """`timeout` is in seconds of silence."""

    temperature: float | None = None  # None leaves it to the server

    def __init__(self, base_url: str, name: str, thinking: str | None = None, timeout: float = PATIENCE) -> None:
        self.base_url = base_url.strip()
        self.name = name
        self.thinking = thinking
        self.timeout = timeout
        self.key = os.getenv("LLM_API_KEY", "").strip()

        self.client: Any = None
        self.loading = threading.Lock()
        self.reached = False
        self.takes_cache_control = True

    @property
    def url(self) -> str:
        """Where requests go. A query stays at the end, and a URL that is already complete is taken as it is."""
        parts = split_url(self.base_url)
        return parts._replace(path=parts.path.rstrip("/").removesuffix(PATH) + PATH).geturl()

    @property
    def provider(self) -> str:
        """Its name in the history. That is saved, so it has no password and no query."""
        parts = split_url(self.url)
        return parts.netloc.rpartition("@")[2].lower() + parts.path.removesuffix(PATH)

    def check(self) -> None:
        try:
            split_url(self.base_url)
        except UsageError:
            raise UsageError(f"The base URL {self.base_url!r} must look like http://localhost:11434/v1") from None

        if not self.name:
            raise UsageError("With a base URL, name the model with --model or LLM_MODEL.")
        if not re.fullmatch(r"[ -~]*", self.key):
            raise UsageError("LLM_API_KEY is garbled: it holds a character that no key has. Copy the key again.")

    def load(self) -> None:
        """The slow part of starting. It may be called early, from another thread."""
        with self.loading:
            self.check()
            if not self.client:
                import httpx2

                options = client_options(self.url, may_redirect=True)
                self.client = httpx2.Client(**options, timeout=self.timeout, follow_redirects=True)

    def close(self) -> None:
        """End its connections. A further request opens new ones."""
        client, self.client = self.client, None
        if client:
            client.close()

    def stream(self, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
        completion = Completion()
        try:
            self.load()
            body = self.make_body(system, history, declarations)
            for chunk in self.post(body):
                yield from completion.add(chunk)
        except FieldRefused as refusal:
            if refusal.field not in body:
                raise
            self.takes_cache_control = False
            raise TryAgain(f"{refusal} Without caching, each step pays for the whole history.", wait=0) from None
        except StreamError as error:
            raise classify_stream_error(error.body, self.provider, self.thinking) from error
        except Exception as error:
            raise classify_raised(error, self.reached, self.base_url) from error

        yield from completion.end()
        check_finish(completion.finish_reason)

        steps = completion.steps(self.provider)
        check_calls(steps, history, [tool.name for tool in declarations])
        return steps

    def make_body(self, system: str, history: list[Json], declarations: list[Tool]) -> Json:
        body: Json = {
            "model": self.name,
            "messages": as_messages(f"{system}\n{USE_THE_TOOLS}" if declarations else system, history, self.provider),
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if declarations:
            body["tools"] = [{"type": "function", "function": tool.declaration} for tool in declarations]
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if self.thinking:
            body["reasoning_effort"] = "none" if self.thinking == "off" else self.thinking
        if "anthropic/" in self.name and self.takes_cache_control:  # OpenRouter's Claude caches only if it is asked
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def post(self, body: Json) -> Iterator[Json]:
        headers = {
            "authorization": f"Bearer {self.key or 'none'}",  # some servers take any key, but want one
            "content-type": "application/json",
            "user-agent": f"gemloop/{__version__}",
        }
        with self.client.stream("POST", self.url, headers=headers, content=json.dumps(body)) as response:
            self.reached = True
            if not response.is_success:
                text = response.read().decode(errors="replace")
                fault = read_error(response.status_code, text, response.headers.get("retry-after", ""))
                raise classify_chat_fault(fault, self.provider, self.thinking)

            yield from read_chunks(response.iter_bytes())


def read_chunks(pieces: Iterator[bytes]) -> Iterator[Json]:
    """With DONE at the end if the stream has it, which `read_events` does not tell."""
    tail = b""

    def remember_tail(piece: bytes) -> bytes:
        nonlocal tail
        tail = (tail + piece)[-100:]
        return piece

    yield from read_events(map(remember_tail, pieces))
    if tail.rstrip().endswith(b"[DONE]"):
        yield DONE
