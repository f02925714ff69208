"""What to do when a try fails. Other providers share no codes, so this adds to faults.py what holds without them."""

import json
import re
from contextlib import suppress

from agent import ContextFull, Model, ModelError, TryAgain, text_of
from agent_extras.history import is_input
from agent_extras.models.faults import (
    MEDIA_WORD,
    OUTPUT_CAP,
    BadKey,
    Fault,
    FieldRefused,
    classify_fault,
    not_found,
    passing,
    refused,
)
from agent_extras.models.openai_compatible.chunks import CAPPED
from agent_extras.models.openai_compatible.messages import fields_for
from agent_extras.models.repairs import EmptyReply, InvalidRequest, Nudge, Repairable, Retry, leave_out_media
from tools import Json

FINISHED = {"stop", "tool_calls", "function_call", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token"}

SPENT_CODES = {"insufficient_quota", "quota_exceeded", "exceeded_current_quota_error", "billing_hard_limit_reached"}
SPENT = re.compile(r"(?i)insufficient.(quota|balance|credit)|credit balance is too low")
TOO_LONG = re.compile(r"(?i)(prompt|input) is too long|maximum (prompt length|number of tokens)")
BAD_KEY = re.compile(r"(?i)(incorrect|invalid|valid) api.key|api key not valid")
FLAGGED = re.compile(r"(?i)moderation|flagged")
REASONING = re.compile(r"(?i)reasoning.effort|support thinking")
SETTING = re.compile(r"(?i)\btemperature\b|stream_options|support (tools|tool use)")
SERVER_FLAG = re.compile(r"(?i)requires? --\w")
WRONG_MODEL = re.compile(
    r"(?i)(invalid|unknown|not a valid|no such|unsupported) model|model (\S+ )?(does )?not (exist|found)|model names"
)
MISSING = re.compile(r"(?i)not.found|does not exist")

# The start of {"name": "read_file", "arguments": …}, perhaps after a tag or a fence.
PRINTED_CALL = re.compile(r'''(?:<\w+>\s*|```\w*\s*)*\{\s*"name":\s*"([\w-]+)",\s*"(?:arguments|parameters)"''')
ONLY_THE_CALL = "Reply with only the call, in your tool format (such as <tool_call>)."
NAME_A_TOOL = "Call one of these tools, by its exact name, or answer in words: {}."
NEEDS_RESPONSES = "needs OpenAI's Responses API, which gemloop does not use. Choose another model, or a gateway."


# A reply that arrived


def check_finish(reason: str) -> None:
    reason = reason.lower()
    if reason in CAPPED:
        raise ModelError(OUTPUT_CAP)
    if reason == "content_filter":
        raise ModelError("The endpoint's content filter blocked the reply.")
    if reason in ("", "error"):
        raise TryAgain("The reply was cut off.")
    if reason not in FINISHED:
        raise TryAgain(f"The reply ended early ({reason}).", tries=3)  # each try is paid for


def check_calls(steps: list[Json], history: list[Json], tools: list[str]) -> None:
    """Small models often botch a call. They are not shown the failed reply, since they tend to repeat what they see."""
    if not tools or any(step["type"] == "function_call" for step in steps):
        return

    text = text_of(steps).strip()
    if not text:  # as Ollama passes on a call to an unknown tool
        raise EmptyReply(NAME_A_TOOL.format(", ".join(tools)))

    printed = PRINTED_CALL.search(text)
    if not printed or printed[1] not in tools:
        return
    if not text_of(history[-1:]).endswith(ONLY_THE_CALL):
        advice = f"Use the {printed[1]} tool. {ONLY_THE_CALL}"
        raise Nudge("The model printed a call instead of making it.", advice, wait=0)
    if printed.start() == 0:  # within prose it may be an example
        raise ModelError("The model keeps printing calls as text. It, or its chat template, may not support tools.")


# An error


class ServerError(Repairable, TryAgain):
    """Usually it passes. But if it comes twice running, it may be how the server meets an image that it cannot take."""

    def repair(self, retry: Retry) -> ModelError:
        is_repeated = retry.errors and isinstance(retry.errors[-1], ServerError)
        return (leave_out_media(retry, str(self)) if is_repeated else None) or self


class Refused(InvalidRequest):
    """Each server has words of its own for an image that it cannot take, so media are always suspected."""

    def __init__(self, fault: Fault, provider: str) -> None:
        super().__init__(str(refused(fault)), suspects_media=True, provider=provider)
        self.provider = provider

    def repair(self, retry: Retry) -> ModelError:
        outcome = super().repair(retry)
        calls = [step for step in retry.history if is_more_than_text(step, self.provider)]
        if isinstance(outcome, TryAgain) or not retry.lacks_refused_input or not calls:
            return outcome

        # Leaving out the refused input did not help. So it may be a call: its ID, its name, or a missing signature.
        retry.history[:] = map(dict, retry.original)
        for step in retry.history:
            if is_more_than_text(step, self.provider):
                step["provider"] = {"name": self.provider, "as_text": True}
        return TryAgain(f"{self.reason} Earlier calls are now sent as plain text.", wait=0)


def read_error(status: int | None, body: object, retry_after: str = "") -> Fault:
    """Some servers give a type in place of a code. OpenRouter puts the true cause in metadata.raw."""
    error = error_object(body)
    metadata = error.get("metadata")
    cause = error_object(metadata["raw"]) if isinstance(metadata, dict) and metadata.get("raw") else {}

    said = ": ".join(str(part["message"]).rstrip(".") for part in (error, cause) if part.get("message"))
    fields = {"code": error.get("code") or error.get("type"), "message": said or body or "No reason was given"}
    fault = Fault.of(status, fields, retry_after)

    if isinstance(code := cause.get("code") or cause.get("type"), str):
        fault.code = code
    if not fault.status and error.get("type") == "invalid_request_error":
        fault.status = 400
    return fault


def classify_stream_error(body: object, provider: str, thinking: str | None) -> ModelError:
    """`body` is an event that holds an error, or whatever came in place of events."""
    fault = read_error(None, body)
    if isinstance(body, str) and (body.startswith("<") or "choices" in error_object(body)):
        return ModelError(f"The server did not answer with a stream. Check the base URL. It sent: {fault.message}")
    return classify_chat_fault(fault, provider, thinking)


def error_object(body: object) -> Json:
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        return error_object(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    return error_object(body["error"]) if body.get("error") else body


def classify_chat_fault(fault: Fault, provider: str, thinking: str | None) -> ModelError:
    status = fault.status
    is_spent = status == 402 or fault.code in SPENT_CODES or SPENT.search(fault.message)
    is_long_wait = (fault.wait or 0) > Model.patience
    if is_spent or (is_long_wait and status == 429):
        return ModelError(f"The quota or the credit is spent: {fault.message}")
    if is_long_wait:
        return passing(fault)
    if status == 401 or BAD_KEY.search(fault.message) or (status == 403 and not FLAGGED.search(fault.message)):
        return BadKey(f"The API refused the request ({status or fault.code}): {fault.message}", "Check LLM_API_KEY.")
    if status != 429 and TOO_LONG.search(fault.message):
        fault.code = "context_length_exceeded"

    if status not in (429, 503) and (advice := advice_on_settings(fault.message, thinking)):  # some come as a 500
        return ModelError(f"{refused(fault)} {advice}")

    verdict = classify_fault(fault)
    if isinstance(verdict, ContextFull) or (isinstance(verdict, FieldRefused) and verdict.field == "cache_control"):
        return verdict
    if isinstance(verdict, TryAgain):
        return ServerError(str(verdict), verdict.wait, verdict.tries) if status in (None, 500, 502) else verdict
    if WRONG_MODEL.search(fault.message):
        return not_found(fault)
    if status in (405, 407, 429) or (status == 404 and MISSING.search(f"{fault.code} {fault.message}")):
        return verdict  # nothing in the history is to blame
    return Refused(fault, provider)


def advice_on_settings(said: str, thinking: str | None) -> str:
    """For an error that no further try, and no change to the history, would get past."""
    if SERVER_FLAG.search(said) and not MEDIA_WORD.search(said):  # an image can be left out instead
        return "Start the server again with what it asks for."
    if SETTING.search(said):
        return "Check the model and the settings."
    if not REASONING.search(said):
        return ""

    if thinking == "off":
        return f"This model does not take --thinking off. If it refuses tools without that, it {NEEDS_RESPONSES}"
    if "tools" in said:
        return f"Here it takes no tools while it reasons. If --thinking off is refused too, it {NEEDS_RESPONSES}"
    return "Try another level of --thinking, or none at all."


def is_more_than_text(step: Json, provider: str) -> bool:
    fields = fields_for(step, provider)
    if is_input(step) or fields.get("as_text"):
        return False
    return step["type"] == "function_call" or bool(fields)
