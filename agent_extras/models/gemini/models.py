"""The two ways in which a Session posts to Gemini. They differ in `connect` and `send`, and in nothing else."""

import json
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agent import PATIENCE, Gemini, __version__
from agent_extras.models.gemini.client import api_version, base_url, connection_options
from tools import Json


class SdkGemini(Gemini):
    """It can be loaded ahead of the first request."""

    loading = threading.Lock()

    def load(self) -> None:
        """The slow part of starting. It may be called early, from another thread."""
        with self.loading:
            self.check()
            self.client = self.client or self.connect()

    def connect(self) -> Any:
        client = super().connect()
        client.interactions.with_streaming_response  # noqa: B018 (the first touch loads half of the SDK)
        return client

    def send(self, body: Json) -> Any:
        self.load()
        return super().send(body)


class DirectGemini(SdkGemini):
    """--direct: the same request without the SDK, which takes seconds to load and tens of milliseconds a step."""

    def connect(self) -> Any:
        import httpx2

        client = httpx2.Client(**connection_options(), timeout=self.timeout)
        weakref.finalize(self, client.close)
        return client

    @contextmanager
    def send(self, body: Json) -> Iterator[Any]:
        self.load()
        headers = {
            "x-goog-api-key": self.key,
            "x-server-timeout": str(PATIENCE),
            "content-type": "application/json",
            "accept": "text/event-stream",
            "user-agent": f"gemloop/{__version__}",
        }
        content = json.dumps({"model": self.name, "stream": True, "store": False} | body, separators=(",", ":"))
        url = f"{base_url().rstrip('/')}/{api_version()}/interactions"

        with self.client.stream("POST", url, headers=headers, content=content) as response:
            if not response.is_success:
                raise HttpError(response)
            yield response


class HttpError(Exception):
    """With the attributes of the SDK's errors, so that both are judged alike."""

    def __init__(self, response: Any) -> None:
        super().__init__(f"HTTP {response.status_code}")
        self.response = response
        self.status_code = response.status_code
        self.body = response.read().decode(errors="replace")
