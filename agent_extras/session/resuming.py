"""The model with which a resumed conversation goes on. Its history never goes to another provider unasked."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from agent import Gemini, Model, UsageError
from agent_extras.conversations.provenance import GEMINI, SOME_ENDPOINT, SOME_GEMINI, VERTEX, Provenance, is_gemini_name
from agent_extras.models.gemini.client import on_vertex
from agent_extras.settings.options import Options

THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
CLASS = "the class "


def model_for(
    held: Provenance, model: Model, options: Options, may_move: bool, make: Callable[[Options], Model] | None
) -> Model:
    """`model` is the present one, and `make` makes another if that is still possible. Raises UsageError."""
    if isinstance(options.model, Model):  # a program has chosen it
        return model
    if is_same_provider(held, model):
        if held.model and not options.names("model"):
            model.name = held.model
        return model

    if may_move and asks_to_move(model, options):
        return model
    if make and (own := own_options(held, options, may_move)):
        return make(own)
    raise refusal(held, model)


def provider_of(model: Model) -> str:
    """It is saved, so a URL has no password and no query."""
    if isinstance(model, Gemini):
        return VERTEX if on_vertex() else GEMINI
    if url := getattr(model, "base_url", ""):
        parts = urlsplit(str(url))
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{path}"
    return CLASS + type(model).__name__


def is_local(provider: str) -> bool:
    return "://" in provider and urlsplit(provider).hostname in THIS_MACHINE


def is_same_provider(held: Provenance, model: Model) -> bool:
    provider = provider_of(model)
    if held.provider == SOME_ENDPOINT:  # a guess is safe only if nothing leaves the machine
        return is_local(provider) and model.name == held.model
    return held.provider == provider or (held.provider == SOME_GEMINI and isinstance(model, Gemini))


def asks_to_move(model: Model, options: Options) -> bool:
    """`-m qwen3` alone is no such request: it means a model of the conversation's own provider."""
    names_gemini = options.names("model") and isinstance(model, Gemini) and is_gemini_name(model.name)
    return options.names("base_url") or names_gemini


def own_options(held: Provenance, options: Options, may_rename: bool) -> Options | None:
    """Those that reach its own provider. None for a remote endpoint, since LLM_API_KEY may by now be another's."""
    model = options.model if may_rename and options.names("model") else held.model
    if held.provider in (SOME_GEMINI, VERTEX if on_vertex() else GEMINI):
        is_doubtful = model != held.model and not is_gemini_name(str(model))
        thinking = None if options.thinking == "off" else options.thinking  # which Gemini cannot do
        return None if is_doubtful else replace(options, base_url="", model=model, thinking=thinking)
    if is_local(held.provider) and options.has("openai_compatible") and not options.web_search:
        return replace(options, base_url=held.provider, model=model, flex=False)
    return None


def refusal(held: Provenance, model: Model) -> UsageError:
    """It names the flags for both ways to go on."""
    own_model = f"-m {shlex.quote(held.model or 'MODEL')}"
    if held.provider in (GEMINI, SOME_GEMINI, VERTEX):
        variable = "set" if held.provider == VERTEX else "unset"
        stay = "--base-url ''" + (f", and GOOGLE_GENAI_USE_VERTEXAI {variable}" if held.provider != SOME_GEMINI else "")
    else:
        stay = f"--base-url {shlex.quote(held.provider) if '://' in held.provider else 'URL'} {own_model}"

    provider = provider_of(model)
    move = f"--base-url {shlex.quote(provider)}" if "://" in provider else "--base-url ''"
    return UsageError(
        f"This conversation was held with {held.model or 'a model'} on {held.provider}, so it is not sent to "
        f"{provider}. To go on there, start gemloop with -c or --resume ID, and {stay}. "
        f"To move it here, give {move} -m {shlex.quote(model.name or 'MODEL')} instead."
    )
