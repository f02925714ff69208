"""At most four small requests to the real API. None is repeated, and none holds anything of the user's."""

import base64

import tools
from agent import Model, ModelError, ToolCall, block_of, replayable, result_step, text_of
from agent_extras.doctor.findings import Diagnoses, Diagnosis, attempt
from agent_extras.history import message
from agent_extras.models.gemini.models import SdkGemini
from tools import Json

SYSTEM = "This is a test of a connection. Answer in a few words."
RED_SQUARE = (
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQMAAABJtOi3AAAAA1BMVEX/AAAZ"
    "4gk3AAAADElEQVR42mNgGNwAAACgAAGO+7G0AAAAAElFTkSuQmCC"
)  # a PNG
CAP = "max_output_tokens"


def check_live(model: Model) -> Diagnoses:
    has_cap = isinstance(model, SdkGemini) and CAP in model.optional_fields(has_tools=False)
    if isinstance(model, SdkGemini):
        model.flex = False  # which may take minutes, and a second request
        model.refused_fields = frozenset({(model.name, CAP)})  # so that a refused cap fails only its own trial

    history = [message("Call read_file on note.txt.")]
    yield (first := attempt("a call", lambda: try_call(model, history)))
    if len(history) == 1:
        yield Diagnosis("note", "live", "The other requests are not sent, since the first got no reply.")
        return

    if first.status == "ok":
        history.append(message("Say the word in that note, then the word plum."))
        answer = attempt("its result", lambda: answer_to(model, history))
        yield answer
        yield answer._replace(subject="steering")  # the same request held a message after the result

    image = block_of(tools.Image("image/png", base64.b64decode(RED_SQUARE)))
    question = {"type": "user_input", "content": [block_of("Which colour is this?"), image]}
    yield attempt("an image", lambda: answer_to(model, [question]))

    if has_cap and isinstance(model, SdkGemini):
        model.refused_fields = frozenset()
        yield attempt("output cap", lambda: answer_to(model, [message("Say hello.")]))
    else:
        yield Diagnosis("note", "output cap", f"It is not raised beforehand for {model.name}.")


def try_call(model: Model, history: list[Json]) -> str:
    """Adds the reply to the history, and a made-up result for each call. Nothing is run."""
    reply = send(model, history)
    calls = [ToolCall(step["id"], step["name"], {}) for step in reply if step["type"] == "function_call"]
    history += [*reply, *(result_step(call, "apricot") for call in calls)]
    if not calls:
        raise ModelError(f"The model made no call, but said {text_of(reply)[:80]!r}. Choose one that supports tools.")
    return f"the model called {calls[0].name}"


def answer_to(model: Model, history: list[Json]) -> str:
    return f"accepted; the model said {text_of(send(model, history)).strip()[:80]!r}"


def send(model: Model, history: list[Json]) -> list[Json]:
    reply = model.stream(SYSTEM, history, [tools.Tool.of(tools.read_file)])
    while True:
        try:
            next(reply)
        except StopIteration as end:
            return replayable(end.value)
