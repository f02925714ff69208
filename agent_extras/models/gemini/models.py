"""The two ways in which a Session posts to Gemini. They differ in `connect` and `send`, and in nothing else."""

import json
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agent import PATIENCE, Gemini, Reply, TryAgain, __version__
from agent_extras.models.faults import CapRefused
from agent_extras.models.gemini.client import api_version, base_url, connection_options
from agent_extras.models.gemini.long_replies import RAISED_CAP
from agent_extras.models.gemini.refusals import reply_despite_refusal
from agent_extras.models.gemini.wire import Body
from tools import Json, Tool

LONG_REPLY_MODELS = "gemini-4-"  # Google says that these can go past the usual output cap


class SdkGemini(Gemini):
    """It can be loaded early, allows a long reply from the start, and gets past a refused input."""

    loading = threading.Lock()
    capped = ""  # a model that has refused the raised cap after all

    def reply(self, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
        reply = super().reply
        return reply_despite_refusal(lambda steps: reply(system, steps, declarations), history)

    def post(self, body: Json) -> Iterator[Json]:
        """Without the raised cap, a reply that hits the usual one may have to start over, and be paid for twice."""
        raises_cap = isinstance(body, Body) and LONG_REPLY_MODELS in self.name and self.name != self.capped
        if raises_cap:
            body["generation_config"]["max_output_tokens"] = RAISED_CAP

        try:
            yield from super().post(body)
        except CapRefused as refusal:
            if not raises_cap:
                raise
            self.capped = self.name
            raise TryAgain(f"{refusal} The usual output cap is used instead.", wait=0) from None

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
