"""What to do when a try fails. Other providers share no codes, so this adds to faults.py what holds without them."""

import json
import re
from contextlib import suppress

from agent import Agent, ContextFull, Model, ModelError, TryAgain, text_of
from agent_extras.history import is_input, message
from agent_extras.models.faults import OUTPUT_CAP, Fault, Rejected, judge, not_found, passing, unanswered
from agent_extras.models.openai_compatible.messages import fields_for
from agent_extras.readers.media import drop_newest_media
from tools import Json

FINISHED = {"stop", "tool_calls", "function_call", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token"}
CAPPED = {"length", "max_tokens", "model_length"}

SPENT_CODES = {"insufficient_quota", "quota_exceeded", "exceeded_current_quota_error", "billing_hard_limit_reached"}
SPENT = re.compile(r"(?i)insufficient.(quota|balance|credit)|credit balance is too low")
TOO_LONG = re.compile(r"(?i)(prompt|input) is too long|maximum (prompt length|number of tokens)")
BAD_KEY = re.compile(r"(?i)(incorrect|invalid|valid) api.key|api key not valid")
FLAGGED = re.compile(r"(?i)moderation|flagged")
REASONING = re.compile(r"(?i)reasoning.effort|support thinking")
SETTING = re.compile(r"(?i)\btemperature\b|stream_options|support (tools|tool use)")
WRONG_MODEL = re.compile(r"(?i)(invalid|unknown|not a valid|no such) model|model (\S+ )?(does )?not (exist|found)")
MISSING = re.compile(r"(?i)not.found|does not exist")

# The start of {"name": "read_file", "arguments": …}, perhaps after a tag or a fence.
PRINTED_CALL = re.compile(r'''(?:<\w+>\s*|```\w*\s*)*\{\s*"name":\s*"([\w-]+)",\s*"(?:arguments|parameters)"''')
MAKE_THE_CALL = "Use the {} tool. Reply with only the call, in your tool format (such as <tool_call>)."
NAME_A_TOOL = "Call one of these tools, by its exact name, or answer in words: {}."


class Retry(list[Json]):
    """The history as a further try sends it, with the fault that ended the try before."""

    after: TryAgain


class Remembered(TryAgain):
    """A fault that is treated differently if it comes twice running."""

    advice = ""  # for the model, in the next try only

    def revise(self, history: list[Json]) -> list[Json]:
        retry = Retry([*history, message(self.advice)] if self.advice else history)
        retry.after = self
        return retry

    @classmethod
    def came_before(cls, history: list[Json]) -> bool:
        return isinstance(history, Retry) and isinstance(history.after, cls)


# A reply that arrived


class PrintedCall(Remembered):
    def __init__(self, tool: str) -> None:
        super().__init__("The model printed a call instead of making it.", wait=0)
        self.advice = MAKE_THE_CALL.format(tool)


class EmptyReply(Remembered):
    def __init__(self, tools: list[str], wait: float | None) -> None:
        super().__init__("The reply was empty.", wait)
        self.advice = NAME_A_TOOL.format(", ".join(tools))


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
        raise EmptyReply(tools, wait=None if EmptyReply.came_before(history) else 0)

    printed = PRINTED_CALL.search(text)
    if not printed or printed[1] not in tools:
        return
    if not PrintedCall.came_before(history):
        raise PrintedCall(printed[1])
    if printed.start() == 0:  # within prose it may be an example
        raise ModelError("The model keeps printing calls as text. It, or its chat template, may not support tools.")


# An error


class ServerError(Remembered):
    """Usually it passes. But it is also how some servers meet an image that they cannot take."""


class Refused(Rejected):
    """The cause is not known. The latest input is the likeliest, and a mark says that this remedy has been tried."""

    def __init__(self, fault: Fault, provider: str) -> None:
        code = fault.status or fault.code
        super().__init__(f"The API refused the request ({code}): {fault.message} The latest input is now left out.")
        self.provider = provider

    def mend(self, agent: Agent) -> None:
        super().mend(agent)
        for step in unanswered(agent.history):
            step["provider"] = {"name": self.provider, "refused": True}


def read_error(status: int | None, body: object, retry_after: str, history: list[Json]) -> Fault:
    """Some servers give a type in place of a code. OpenRouter puts the true cause in metadata.raw."""
    error = error_object(body)
    metadata = error.get("metadata")
    cause = error_object(metadata["raw"]) if isinstance(metadata, dict) and metadata.get("raw") else {}

    said = ": ".join(str(part["message"]).rstrip(".") for part in (error, cause) if part.get("message"))
    fields = {"code": error.get("code") or error.get("type"), "message": said or body or "No reason was given"}
    fault = Fault.of(status, fields, retry_after, history)

    if isinstance(code := cause.get("code") or cause.get("type"), str):
        fault.code = code
    if not fault.status and error.get("type") == "invalid_request_error":
        fault.status = 400
    return fault


def judge_stream_error(body: object, history: list[Json], provider: str) -> ModelError:
    """`body` is an event that holds an error, or whatever came in place of events."""
    fault = read_error(None, body, "", history)
    if isinstance(body, str) and (body.startswith("<") or "choices" in error_object(body)):
        return ModelError(f"The server did not answer with a stream. Check the base URL. It sent: {fault.message}")
    return judge_error(fault, provider)


def error_object(body: object) -> Json:
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        return error_object(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    return error_object(body["error"]) if body.get("error") else body


def judge_error(fault: Fault, provider: str) -> ModelError:
    status = fault.status
    is_spent = status == 402 or fault.code in SPENT_CODES or SPENT.search(fault.message)
    is_long_wait = (fault.wait or 0) > Model.patience
    if is_spent or (is_long_wait and status == 429):
        return ModelError(f"The quota or the credit is spent: {fault.message}")
    if is_long_wait:
        return passing(fault)
    if status == 401 or BAD_KEY.search(fault.message) or (status == 403 and not FLAGGED.search(fault.message)):
        return ModelError(f"The API refused the request ({status or fault.code}): {fault.message} Check LLM_API_KEY.")
    if status != 429 and TOO_LONG.search(fault.message):
        fault.code = "context_length_exceeded"

    verdict = judge(fault)
    if isinstance(verdict, ContextFull):
        return verdict
    if isinstance(verdict, TryAgain):
        return judge_passing(fault, verdict)
    if REASONING.search(fault.message):
        return ModelError(f"{verdict} Try --thinking off, another level, or no --thinking at all.")
    if WRONG_MODEL.search(fault.message):
        return not_found(fault)
    if status in (405, 407, 429) or SETTING.search(fault.message):  # nothing in the history is to blame
        return verdict
    if status == 404:
        return verdict if MISSING.search(f"{fault.code} {fault.message}") else without_media(fault) or verdict
    return without_media(fault) or with_calls_as_text(fault, provider) or Refused(fault, provider)


def judge_passing(fault: Fault, verdict: TryAgain) -> TryAgain:
    if fault.status not in (None, 500, 502):
        return verdict
    if ServerError.came_before(fault.history) and (remedy := without_media(fault)):
        return remedy
    return ServerError(str(verdict), verdict.wait, verdict.tries)


def without_media(fault: Fault) -> TryAgain | None:
    """Each server has words of its own for an image that it cannot take, so the words are not looked at."""
    if not drop_newest_media(fault.history):
        return None
    return TryAgain(f"{fault.message} The newest image or document is left out.", wait=0)


def with_calls_as_text(fault: Fault, provider: str) -> TryAgain | None:
    """Leaving out the latest input did not help. So it may be a call: its ID, its name, or a missing signature."""
    if not any(fields_for(step, provider).get("refused") for step in unanswered(fault.history)):
        return None

    changing = [step for step in fault.history if is_more_than_text(step, provider)]
    for step in changing:
        step["provider"] = {"name": provider, "as_text": True}
    return TryAgain(f"{fault.message} Earlier calls are now sent as plain text.", wait=0) if changing else None


def is_more_than_text(step: Json, provider: str) -> bool:
    fields = fields_for(step, provider)
    if is_input(step) or fields.get("as_text"):
        return False
    return step["type"] == "function_call" or bool(fields)
