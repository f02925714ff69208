"""What an error from a model's API means for us: try again, change the request, or fail with advice.

Classifying changes nothing. A fault is looked up in three tables, in turn:
its message, where the code does not tell; its code; its HTTP status.
"""

import http
import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from agent import GET_A_KEY, Agent, ContextFull, Model, ModelError, StreamError, TryAgain, UsageError
from agent_extras.history import withhold_latest_input
from agent_extras.models.repairs import BlamesMedia, ForeignSignature, InvalidRequest, Overloaded, TooLarge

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


class FieldRefused(InvalidRequest):
    """The error names an optional field. If that was not sent, the word may only be quoted from an input."""

    def __init__(self, reason: str, field: str) -> None:
        super().__init__(reason, suspects_media=True)
        self.field = field


class RateLimited(TryAgain):
    """Too many requests or tokens for the moment."""


class BadKey(ModelError):
    def __init__(self, reason: str, advice: str = GET_A_KEY) -> None:
        super().__init__(f"{reason} {advice}")
        self.reason = reason


@dataclass
class Fault:
    status: int | None  # None inside a stream
    code: str
    message: str
    wait: float | None = None  # that the API asked for

    @classmethod
    def of(cls, status: int | None, body: object, retry_after: str = "") -> "Fault":
        code, message = read_fault(body)
        # The delay comes last in a long message, or only in the details.
        wait = read_delay(str(body)) or read_delay(f"retry in {retry_after}s")
        if str(code).isdecimal():
            status, code = status or int(str(code)), ""
        return cls(status, str(code or "").lower(), message, wait or None)


def refused(fault: Fault) -> ModelError:
    return ModelError(f"The API refused the request ({fault.status or fault.code}): {fault.message}")


def bad_key(fault: Fault) -> ModelError:
    return BadKey(fault.message)


def not_found(fault: Fault) -> ModelError:
    return ModelError(f"{refused(fault)} Check the model and any base URL.")


def proxy_sign_in(fault: Fault) -> ModelError:
    return ModelError("The proxy wants a sign-in. Write HTTP_PROXY or ALL_PROXY as http://user:password@host:3128.")


def wrong_thinking_level(fault: Fault) -> ModelError:
    return ModelError(f"{refused(fault)} Choose another level with --thinking or /thinking.")


def passing(fault: Fault, kind: type[TryAgain] = Overloaded) -> ModelError:
    message = f"The API failed ({fault.code or fault.status or 'no code'}): {fault.message}"
    if fault.wait and fault.wait > Model.patience:
        return ModelError(f"{message} It asks for a wait of {describe_wait(fault.wait)}.")
    return kind(message, fault.wait)


def took_too_long(fault: Fault) -> ModelError:
    return TryAgain(f"The API ran out of time: {fault.message}", fault.wait, tries=PAID_TRIES)


def rate_limit(fault: Fault) -> ModelError:
    if not fault.wait or fault.wait <= Model.patience:
        return passing(fault, RateLimited)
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
    return TooLarge(str(context_full(fault)))


def invalid_request(fault: Fault) -> ModelError:
    """A bad image may be reported as no more than this."""
    return InvalidRequest(str(refused(fault)), suspects_media=True)


def maybe_bad_media(fault: Fault) -> ModelError:
    is_suspect = MEDIA_WORD.search(fault.message) or "invalid argument" in fault.message.lower()
    return InvalidRequest(str(refused(fault)), suspects_media=bool(is_suspect))


def server_error(fault: Fault) -> ModelError:
    return passing(fault, BlamesMedia if MEDIA_WORD.search(fault.message) else Overloaded)


def foreign_signature(fault: Fault) -> ModelError:
    return ForeignSignature(str(refused(fault)))


Classifier = Callable[[Fault], ModelError]
MEDIA_WORD = re.compile(r"(?i)(?<![\w-])(image|document(?!ation)|pdf|mime)")  # but not gemini-4-image
DELAY = re.compile(r"""(?i)(?:retry in |try again in |retryDelay['"]: ?['"])([\d.hms]+)""")

# Faults that share their code with others, and are told by what they say.
BY_MESSAGE: dict[str, Classifier] = {
    r"token count exceeds|context.(length|size|window)": context_full,
    r"payload size exceeds": too_large,
    r"thinking.?level|\bxhigh\b": wrong_thinking_level,
    r"api key (not valid|expired)": bad_key,
    r"limit: 0(?!\.?\d)": needs_billing,
    r"(corrupted|invalid) thought.signature|thought.signature is (not |in)valid": foreign_signature,
    r"malformed_(tool|function)_call|tool_use_failed": slip,
}

# How an error names each field that a request can do without.
OPTIONAL_FIELDS = {
    "max_output_tokens": r"max.?output.?tokens",
    "tool_choice": r"tool.?choice|function.?calling.?(mode|config)|\bvalidated\b",
    "service_tier": r"service.?tier|\bflex\b",
    "cache_control": r"cache.control",
}

# Google's codes, as at ai.google.dev/gemini-api/docs/api-errors. Inside a stream, a fault has only its code.
BY_CODE: dict[str, Classifier] = {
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
BY_STATUS: dict[int, Classifier] = {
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


def classify_fault(fault: Fault) -> ModelError:
    said = f"{fault.code} {fault.message}".lower()
    for words, classifier in BY_MESSAGE.items():
        if re.search(words, said):
            return classifier(fault)

    status = fault.status or STATUS_BY_NAME.get(fault.code, 503)
    is_refusal = status in (400, 403, 422) or BY_CODE.get(fault.code) in (invalid_request, refused)
    for field, words in OPTIONAL_FIELDS.items():
        if is_refusal and re.search(words, said):
            return FieldRefused(str(refused(fault)), field)

    usual: Classifier = refused if 400 <= status < 500 else passing
    return (BY_CODE.get(fault.code) or BY_STATUS.get(status, usual))(fault)


def classify_raised(error: Exception, reached: bool, url: str) -> ModelError:
    """For whatever was raised while a request was posted and read. `reached`: the server has answered before."""
    from agent_extras.network import causes, explain_failure

    if isinstance(error, ModelError):
        return error
    if isinstance(error, UsageError):
        return ModelError(str(error))
    if isinstance(error, StreamError):
        return classify_fault(Fault.of(None, error.body))

    if status := getattr(error, "status_code", None):
        headers = getattr(getattr(error, "response", None), "headers", {})
        body = getattr(error, "body", None)
        return classify_fault(Fault.of(status, body, headers.get("retry-after", "")))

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
