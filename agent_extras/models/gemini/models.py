"""The two ways in which a Session posts to Gemini. They differ in `connect` and `send`, and in nothing else."""

import json
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agent import PATIENCE, Gemini, Reply, TryAgain, __version__
from agent_extras.models.faults import FieldRefused
from agent_extras.models.gemini.client import api_version, base_url, connection_options
from agent_extras.models.gemini.long_replies import RAISED_CAP
from agent_extras.models.repairs import InvalidRequest
from tools import Json, Tool

CURRENT_MODELS = "gemini-4-"  # these can go past the usual output cap, and take the validated tool choice

# The fields that a request can do without, and what the user is told when a model refuses one.
FALLBACKS = {
    "max_output_tokens": "The usual output cap is used instead.",
    "tool_choice": "The usual tool choice is used instead.",
    "service_tier": "The standard tier is used instead, at full price.",
}


class SdkGemini(Gemini):
    """A Session's Gemini. It adds `load` and `close`, and sends optional fields until a model refuses them."""

    loading = threading.Lock()
    flex = False
    refused_fields: frozenset[tuple[str, str]] = frozenset()  # each with the name of the model that refused it
    proven_models: frozenset[str] = frozenset()  # that have answered a request with the validated tool choice

    def optional_fields(self, has_tools: bool) -> Json:
        """For `fetch_reply` to add to the request."""
        fields: Json = {"service_tier": "flex"} if self.flex else {}
        if CURRENT_MODELS in self.name:
            fields["max_output_tokens"] = RAISED_CAP  # or a long reply may have to start over, and be paid for twice
        if CURRENT_MODELS in self.name and has_tools:
            fields["tool_choice"] = "validated"  # against malformed calls
        return {field: value for field, value in fields.items() if (self.name, field) not in self.refused_fields}

    def stream(self, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
        sent = self.optional_fields(bool(declarations))
        try:
            steps = yield from super().stream(system, history, declarations)
        except InvalidRequest as refusal:
            field = self.field_to_blame(refusal)
            if field not in sent:
                raise
            self.refused_fields |= {(self.name, field)}
            raise TryAgain(f"{refusal} {FALLBACKS[field]}", wait=0) from None

        if "tool_choice" in sent:
            self.proven_models |= {self.name}
        return steps

    def field_to_blame(self, refusal: InvalidRequest) -> str:
        """A refusal that gives no cause may be due to the tool choice, unless this model has already accepted that."""
        if isinstance(refusal, FieldRefused):
            return refusal.field
        is_vague = "invalid argument" in refusal.reason.lower()
        return "tool_choice" if is_vague and self.name not in self.proven_models else ""

    def close(self) -> None:
        """End its connections. A further request opens new ones."""
        client, self.client = self.client, None
        if client:
            client.close()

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
    """With the attributes of the SDK's errors, so that both are classified alike."""

    def __init__(self, response: Any) -> None:
        super().__init__(f"HTTP {response.status_code}")
        self.response = response
        self.status_code = response.status_code
        self.body = response.read().decode(errors="replace")
