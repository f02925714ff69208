"""What an error from a model's API means for us: try again, leave something out, or fail with the remedy.

A fault is judged by three tables, in turn: its message, where the code does not tell; its code; its HTTP status.
"""

import http
import itertools
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from agent import GET_A_KEY, UNSIGNED_THOUGHT, Agent, ContextFull, Model, ModelError, StreamError, TryAgain, UsageError
from agent_extras.history import is_input, withhold_latest_input
from agent_extras.models.media_trials import Originals, Trial, try_without_media
from tools import Json

ROOMY_MODEL = "gemini-3.5-flash-lite"
OUTPUT_CAP = "The reply hit the output cap, so it is incomplete and was dropped. Ask for less at a time."
MORE_QUOTA = f"Switch to a model with more quota, such as {ROOMY_MODEL}, with /model or --model."
PAID_TRIES = 2  # after a long silence, since each try may be billed
LONGEST_MESSAGE = 600  # in characters


class Rejected(ModelError):
    """The API will not take something that it was just sent."""

    def mend(self, agent: Agent) -> None:
        withhold_latest_input(agent.history)
        agent.workspace.seen.clear()


class InvalidRequest(ModelError):
    """The API will not take the request, and may not say why. `originals` hold media that it was tried without."""

    def __init__(self, reason: str, originals: Originals, advice: str = "") -> None:
        super().__init__(f"{reason} {advice}".strip())
        self.reason = reason
        self.originals = originals

    def mend(self, agent: Agent) -> None:
        self.restore_media()

    def restore_media(self) -> None:
        for step, original in self.originals:
            step.update(original)


class CapRefused(ModelError):
    """The request allows a longer reply than the model can give."""


class BadKey(ModelError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {GET_A_KEY}")
        self.reason = reason


def unanswered(history: list[Json]) -> Iterator[Json]:
    return itertools.takewhile(is_input, reversed(history))


@dataclass
class Fault:
    status: int | None  # None inside a stream
    code: str
    message: str
    wait: float | None = None  # that the API asked for
    history: list[Json] = field(default_factory=list)  # of the request; media may be left out of it

    @classmethod
    def of(cls, status: int | None, body: object, retry_after: str = "", history: list[Json] | None = None) -> "Fault":
        code, message = read_fault(body)
        # The delay comes last in a long message, or only in the details.
        wait = read_delay(str(body)) or read_delay(f"retry in {retry_after}s")
        if str(code).isdecimal():
            status, code = status or int(str(code)), ""
        return cls(status, str(code or "").lower(), message, wait or None, history if history is not None else [])


def refused(fault: Fault) -> ModelError:
    return ModelError(f"The API refused the request ({fault.status or fault.code}): {fault.message}")


def bad_key(fault: Fault) -> ModelError:
    return BadKey(fault.message)


def not_found(fault: Fault) -> ModelError:
    return ModelError(f"{refused(fault)} Check the model and any base URL.")


def proxy_sign_in(fault: Fault) -> ModelError:
    return ModelError("The proxy wants a sign-in. Write HTTP_PROXY or ALL_PROXY as http://user:password@host:3128.")


def cap_refused(fault: Fault) -> ModelError:
    return CapRefused(str(refused(fault)))


def passing(fault: Fault) -> ModelError:
    message = f"The API failed ({fault.code or fault.status or 'no code'}): {fault.message}"
    if fault.wait and fault.wait > Model.patience:
        return ModelError(f"{message} It asks for a wait of {describe_wait(fault.wait)}.")
    return TryAgain(message, fault.wait)


def took_too_long(fault: Fault) -> ModelError:
    return TryAgain(f"The API ran out of time: {fault.message}", fault.wait, tries=PAID_TRIES)


def rate_limit(fault: Fault) -> ModelError:
    if not fault.wait or fault.wait <= Model.patience:
        return passing(fault)
    return ModelError(f"The quota is spent for {describe_wait(fault.wait)}. {MORE_QUOTA} {fault.message}")


def describe_wait(seconds: float) -> str:
    hours, rest = divmod(seconds, 3600)
    until = time.ctime(time.time() + seconds)[:16]
    return f"{hours:.0f} h {rest // 60:.0f} min, until {until}"


def spent_quota(fault: Fault) -> ModelError:
    return rate_limit(fault) if fault.wait else ModelError(f"The quota is spent. {MORE_QUOTA} {fault.message}")


def needs_billing(fault: Fault) -> ModelError:
    advice = f"Turn on billing for the key's project, or switch to a model such as {ROOMY_MODEL}."
    return ModelError(f"This model has no free tier. {advice} {fault.message}")


def slip(fault: Fault) -> ModelError:
    return TryAgain(f"The model made a malformed call ({fault.code or fault.message}).")


def blocked_input(fault: Fault) -> ModelError:
    return Rejected(f"The API blocked this ({fault.code}): {fault.message} The latest input is now left out.")


def blocked_output(fault: Fault) -> ModelError:
    return ModelError(f"The API blocked the reply ({fault.code}): {fault.message}")


def context_full(fault: Fault) -> ModelError:
    if fault.status == 429 or BY_CODE.get(fault.code) is rate_limit:  # tokens a minute: trimming would lose work
        return rate_limit(fault)
    return ContextFull(f"The conversation no longer fits the model; /clear starts a new one. {fault.message}")


def too_large(fault: Fault) -> ModelError:
    from agent_extras.readers import drop_older_media

    if drop_older_media(fault.history):
        return TryAgain("The request was too large, so older images and documents are left out.", wait=0)
    return context_full(fault)


def invalid_request(fault: Fault) -> ModelError:
    """A bad image may be reported as no more than this. If it is that, it would spoil every request."""
    if trial := try_without_media(fault.message, fault.history):
        return trial
    if isinstance(fault.history, Trial):
        reason = f"{refused(fault)} No image or document was the cause, so all are kept."
        return InvalidRequest(reason, fault.history.originals)
    return InvalidRequest(str(refused(fault)), [])


def maybe_bad_media(fault: Fault) -> ModelError:
    is_suspect = MEDIA_WORD.search(fault.message) or "invalid argument" in fault.message.lower()
    if is_suspect or isinstance(fault.history, Trial):
        return invalid_request(fault)
    return InvalidRequest(str(refused(fault)), [])


def server_error(fault: Fault) -> ModelError:
    trial = try_without_media(fault.message, fault.history) if MEDIA_WORD.search(fault.message) else None
    return trial or passing(fault)


def foreign_signature(fault: Fault) -> ModelError:
    """The Gemini API and Vertex reject each other's signatures, as when a conversation is resumed on the other."""
    placeholder = UNSIGNED_THOUGHT["signature"]
    signed = [step for step in fault.history if step["type"] == "thought" and step["signature"] != placeholder]
    if not signed:
        return refused(fault)

    for step in signed:
        step["signature"] = placeholder
    return TryAgain(f"{fault.message} Earlier thoughts are now sent without their signatures.", wait=0)


Remedy = Callable[[Fault], ModelError]
MEDIA_WORD = re.compile(r"(?i)(?<![\w-])(image|document(?!ation)|pdf|mime)")  # but not gemini-4-image
DELAY = re.compile(r"""(?i)(?:retry in |try again in |retryDelay['"]: ?['"])([\d.hms]+)""")

# Faults that share their code with others, and are told by what they say.
BY_MESSAGE: dict[str, Remedy] = {
    r"token count exceeds|context.(length|size|window)": context_full,
    r"payload size exceeds": too_large,
    r"max.?output.?tokens": cap_refused,
    r"api key (not valid|expired)": bad_key,
    r"limit: 0(?!\.?\d)": needs_billing,
    r"(corrupted|invalid) thought.signature|thought.signature is (not |in)valid": foreign_signature,
    r"malformed_(tool|function)_call|tool_use_failed": slip,
}

# Google's codes, as at ai.google.dev/gemini-api/docs/api-errors. Inside a stream, a fault has only its code.
BY_CODE: dict[str, Remedy] = {
    # The request
    "invalid_request": invalid_request,  # 400
    "failed_precondition": refused,  # 400
    "parameter_unknown": refused,  # 400
    "authentication": bad_key,  # 401
    "payment_required": refused,  # 402
    "permission_denied": refused,  # 403
    "not_found": not_found,  # 404
    "model_not_found": not_found,  # 404
    "already_exists": refused,  # 409
    "aborted": passing,  # 409
    "out_of_range": refused,  # 416
    "rate_limit_exceeded": rate_limit,  # 429
    "too_many_requests": rate_limit,  # 429
    "quota_exceeded": spent_quota,  # 429
    "cancelled": passing,  # 499
    "api_error": server_error,  # 500
    "unimplemented": refused,  # 501
    "service_unavailable": passing,  # 503
    "deadline_exceeded": took_too_long,  # 504
    # Blocked
    "safety": blocked_input,
    "prohibited_content": blocked_input,
    "spii": blocked_input,
    "blocklist": blocked_input,
    "content_blocked": blocked_input,
    "jailbreak": blocked_input,
    "language": blocked_input,
    "image_safety": blocked_input,
    "image_prohibited_content": blocked_input,
    "recitation": blocked_output,
    "image_recitation": blocked_output,
    "image_other": blocked_output,
    # The model's slip
    "malformed_function_call": slip,
    "malformed_tool_call": slip,
    "unexpected_tool_call": slip,
    "too_many_tool_calls": slip,
    "missing_thought_signature": slip,
    "no_image": slip,
    # A reply's status, and not a code
    "budget_exceeded": refused,
}

# For codes that are not listed, such as other providers'. Any other 4xx is refused, and the rest may pass.
BY_STATUS: dict[int, Remedy] = {
    400: maybe_bad_media,
    401: bad_key,
    404: not_found,
    405: not_found,
    407: proxy_sign_in,  # on https this is a failure to connect, which network.py explains
    408: passing,
    413: too_large,
    415: maybe_bad_media,
    422: maybe_bad_media,
    429: rate_limit,
    500: server_error,
    504: took_too_long,
}

# Where Google has no code of its own, it gives the name of the HTTP status, such as gateway_timeout.
STATUS_BY_NAME = {name.lower(): status.value for name, status in http.HTTPStatus.__members__.items()}
STATUS_BY_NAME |= {"payload_too_large": 413, "content_too_large": 413}
STATUS_BY_NAME |= {"invalid_argument": 400, "unauthenticated": 401, "resource_exhausted": 429}  # Google Cloud's


def judge(fault: Fault) -> ModelError:
    said = f"{fault.code} {fault.message}".lower()
    for words, remedy in BY_MESSAGE.items():
        if re.search(words, said):
            return remedy(fault)

    status = fault.status or STATUS_BY_NAME.get(fault.code, 503)
    usual = refused if 400 <= status < 500 else passing
    return (BY_CODE.get(fault.code) or BY_STATUS.get(status, usual))(fault)


def judge_exception(error: Exception, reached: bool, url: str, history: list[Json] | None = None) -> ModelError:
    """For whatever was raised while a request was posted and read. `reached`: the server has answered before."""
    from agent_extras.network import causes, explain_failure

    if isinstance(error, ModelError):
        return error
    if isinstance(error, UsageError):
        return ModelError(str(error))
    if isinstance(error, StreamError):
        return judge(Fault.of(None, error.body, history=history))

    if status := getattr(error, "status_code", None):
        headers = getattr(getattr(error, "response", None), "headers", {})
        body = getattr(error, "body", None)
        return judge(Fault.of(status, body, headers.get("retry-after", ""), history))

    with suppress(UsageError):  # the URL itself may be what is wrong
        if cause := explain_failure(error, url):
            return TryAgain(cause) if reached else ModelError(cause)

    # The SDK wraps the errors of its HTTP client, which say more.
    origin = next((cause for cause in causes(error) if type(cause).__module__.startswith("httpx")), error)
    kind = type(origin).__name__
    if "Timeout" in kind and kind != "ConnectTimeout":
        return TryAgain("The API fell silent.", tries=PAID_TRIES)
    if not reached:  # more likely a wrong address than a passing fault
        return TryAgain(f"Cannot reach the API ({origin}). Check the network and any base URL.", tries=3)
    return TryAgain(f"The reply broke off ({kind}: {origin}).")


def read_fault(body: object) -> tuple[object, str]:
    """An error's code and message. The body may be an object, a list of one, or text that holds one."""
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body[body.index("{") : body.rindex("}") + 1])
    if isinstance(body, list) and body:
        return read_fault(body[0])
    if isinstance(body, dict) and body.get("error"):
        return read_fault(body["error"])

    fields = body if isinstance(body, dict) else {}
    message = " ".join(str(fields.get("message") or body or "No reason was given").split())
    return fields.get("code"), message[:LONGEST_MESSAGE].rstrip(".") + "."


def read_delay(message: str) -> float:
    """The seconds in "Please retry in 8h39m34s", or in a `retryDelay` field."""
    seconds_in = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    delay = DELAY.search(message)
    parts = re.findall(r"(\d+\.?\d*)(h|ms|m|s)", delay[1] if delay else "")
    return sum(float(number) * seconds_in[unit] for number, unit in parts)
