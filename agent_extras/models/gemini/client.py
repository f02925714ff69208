"""Where Gemini is, and how the SDK's client is made to reach it."""

import os
from typing import Any

from agent import Gemini, ModelError, UsageError
from agent_extras.models.faults import BadKey, classify_raised
from tools import Json

KEEP_ALIVE_SECONDS = 60  # httpx2's 5 would end the connection during most commands and questions
VERTEX_SIGN_IN = (
    "On Vertex, set GOOGLE_CLOUD_PROJECT and run `gcloud auth application-default login`, "
    "or set no project and put a Vertex key in GOOGLE_API_KEY."
)


def on_vertex() -> bool:
    switch = os.getenv("GOOGLE_GENAI_USE_ENTERPRISE", os.getenv("GOOGLE_GENAI_USE_VERTEXAI", ""))
    return switch.lower() in ("1", "true")


def base_url() -> str:
    """As the SDK chooses it. On Vertex the host also depends on the location, which matters to no proxy rule."""
    if on_vertex():
        return os.getenv("GOOGLE_VERTEX_BASE_URL") or "https://aiplatform.googleapis.com"
    return os.getenv("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"


def api_version() -> str:
    """Of the Gemini API. v1 lacks the -latest aliases, and "beta" is the SDK's word for v1beta."""
    version = os.getenv("GOOGLE_GENAI_API_VERSION") or "beta"
    return "v1beta" if version == "beta" else version


def connection_options() -> Json:
    """For the httpx2 client, whether it is the SDK's or ours."""
    import httpx2

    from agent_extras.network import client_options, split_url

    try:
        split_url(base_url())
    except UsageError as error:
        variable = "GOOGLE_VERTEX_BASE_URL" if on_vertex() else "GOOGLE_GEMINI_BASE_URL"
        raise UsageError(f"Check the base URL in {variable}: {error}") from None

    limits = httpx2.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
    return client_options(base_url()) | {"limits": limits, "follow_redirects": True}


def make_client(api_key: str, http_options: Json) -> Any:
    connection = connection_options()  # first, so that a wrong setting is named without a wait for the SDK

    from google import genai

    # Without "ssl" the SDK would load certificates of its own, for websockets that we never open.
    options: Any = http_options | {
        "client_args": connection,
        "async_client_args": connection | {"ssl": connection["verify"]},
    }
    if not on_vertex():
        return genai.Client(api_key=api_key, http_options=options | {"api_version": api_version()})

    del options["api_version"]  # Vertex has versions of its own, which the SDK knows
    if project := os.getenv("GOOGLE_CLOUD_PROJECT"):  # given a key, the SDK would drop the project and the location
        location = os.getenv("GOOGLE_CLOUD_LOCATION") or "global"
        return genai.Client(project=project, location=location, http_options=options)
    return genai.Client(api_key=api_key or None, http_options=options)


def classify_error(error: Exception, model: Gemini, body: Json) -> ModelError:
    from agent_extras.network import causes

    for cause in causes(error):
        if type(cause).__module__.startswith("google.auth"):
            return ModelError(f"Vertex has no usable credentials: {cause} {VERTEX_SIGN_IN}")

    verdict = classify_raised(error, model.reached, base_url())
    if isinstance(verdict, BadKey) and on_vertex():
        return ModelError(f"{verdict.reason} {VERTEX_SIGN_IN}")
    return verdict
