"""The two ways in which a Session posts to Gemini. They differ in `connect` and `post_body`, and in nothing else."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agent import PATIENCE, Gemini, __version__
from agent_extras.gemini.client import base_url
from tools import Json


class SdkGemini(Gemini):
    """It can be loaded ahead of the first request, and takes a history that other providers have added to."""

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
        return self.post_body(body | {"input": without_provider_fields(body["input"])})

    def post_body(self, body: Json) -> Any:
        return super().send(body)


class DirectGemini(SdkGemini):
    """--direct: the same request without the SDK, which takes seconds to load and tens of milliseconds a step."""

    def connect(self) -> Any:
        import httpx2

        from agent_extras.network import client_options

        return httpx2.Client(**client_options(base_url()), timeout=self.timeout)

    @contextmanager
    def post_body(self, body: Json) -> Iterator[Any]:
        version = os.getenv("GOOGLE_GENAI_API_VERSION") or "v1beta"
        headers = {
            "x-goog-api-key": self.key,
            "x-server-timeout": str(PATIENCE),
            "content-type": "application/json",
            "accept": "text/event-stream",
            "user-agent": f"gemloop/{__version__}",
        }
        content = json.dumps({"model": self.name, "stream": True, "store": False} | body, separators=(",", ":"))
        url = f"{base_url().rstrip('/')}/{version}/interactions"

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


def without_provider_fields(history: list[Json]) -> list[Json]:
    """What another provider wants back, such as its reasoning, is for that provider alone."""
    return [{key: step[key] for key in step if key != "provider"} if "provider" in step else step for step in history]
