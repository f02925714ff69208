"""Where Gemini is, and how the SDK's client is made to reach it."""

import os
from typing import Any

from agent import Gemini, ModelError
from agent_extras.faults import judge_exception
from tools import Json


def on_vertex() -> bool:
    switch = os.getenv("GOOGLE_GENAI_USE_ENTERPRISE", os.getenv("GOOGLE_GENAI_USE_VERTEXAI", ""))
    return switch.lower() in ("1", "true")


def base_url() -> str:
    """As the SDK chooses it. On Vertex the host also depends on the location, which matters to no proxy rule."""
    if on_vertex():
        return os.getenv("GOOGLE_VERTEX_BASE_URL") or "https://aiplatform.googleapis.com"
    return os.getenv("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"


def make_client(api_key: str, http_options: Json) -> Any:
    from google import genai

    from agent_extras.network import client_options

    connection = client_options(base_url())
    # Without "ssl" the SDK would load certificates of its own, for websockets that we never open.
    options: Any = http_options | {
        "client_args": connection,
        "async_client_args": connection | {"ssl": connection["verify"]},
    }
    if not on_vertex():
        return genai.Client(api_key=api_key, http_options=options)

    del options["api_version"]  # Vertex has versions of its own, which the SDK knows
    if project := os.getenv("GOOGLE_CLOUD_PROJECT"):  # given a key, the SDK would drop the project and the location
        location = os.getenv("GOOGLE_CLOUD_LOCATION") or "global"
        return genai.Client(project=project, location=location, http_options=options)
    return genai.Client(api_key=api_key or None, http_options=options)


def judge(error: Exception, model: Gemini, body: Json) -> ModelError:
    if type(error).__module__.startswith("google.auth"):
        return ModelError(f"Vertex has no usable credentials: {error}")
    return judge_exception(error, model.reached, base_url(), body["input"])
