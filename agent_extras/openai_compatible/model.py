"""--base-url: any OpenAI-compatible endpoint in Gemini's place.

Only the model is replaced. The history keeps its one format, and is translated for each request.
"""

import argparse
import json
import os
import re
import threading
from collections.abc import Iterable
from typing import Any

import tools
from agent import (
    OUTPUT_CAP,
    App,
    Model,
    ModelError,
    Notice,
    Reply,
    Text,
    Thought,
    TryAgain,
    Usage,
    UsageError,
    block_of,
    blocks_of,
    classify,
    classify_exception,
    text_of,
)
from agent_extras._seam import require
from tools import Json, Tool

PRINTED_CALL = re.compile(r'''(?:<\w+>\s*|```\w*\s*)*\{\s*"name":\s*"([\w-]+)",\s*"(?:arguments|parameters)"''')
MAKE_THE_CALL = "Use the {} tool. Reply with only the call, in your tool format (such as <tool_call>)."
NAME_A_TOOL = "Call one of these tools, by its exact name, or answer in words: {}."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base-url", metavar="URL", help="use this OpenAI-compatible endpoint (or set LLM_BASE_URL)")
    about = "for that endpoint; 0 steadies a small model"
    parser.add_argument("--temperature", type=temperature, metavar="T", help=about)


def temperature(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) > 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 2")
    return float(text)


def attach(app: App) -> None:
    args = app.args
    if url := os.getenv("LLM_BASE_URL") if args.base_url is None else args.base_url:
        app.agent.model = OpenAICompatible(url, args.model or os.getenv("LLM_MODEL", ""), args.thinking, args.timeout)
        app.agent.model.temperature = args.temperature


class OpenAICompatible(Model):
    temperature: float | None = None  # None leaves it to the server

    def __init__(self, base_url: str, name: str, thinking: str | None = None, timeout: float = 300) -> None:
        self.base_url, self.name, self.thinking, self.timeout = base_url, name, thinking, timeout
        self.key = os.getenv("LLM_API_KEY", "").strip()
        self.client: Any = None
        self.loading, self.reached = threading.Lock(), False

    def check(self) -> None:
        if not self.base_url.startswith(("http://", "https://")):
            raise UsageError(f"The base URL {self.base_url!r} must look like http://localhost:11434/v1")
        if not self.name:
            raise UsageError("With a base URL, name the model with --model or LLM_MODEL.")
        require("openai", "An OpenAI-compatible endpoint")

    def load(self) -> Any:
        with self.loading:
            if not self.client:
                self.check()
                from openai import OpenAI

                # The library would send this endpoint the key and headers that OPENAI_* hold for another.
                others = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
                try:
                    key = self.key or "none"
                    self.client = OpenAI(base_url=self.base_url, api_key=key, timeout=self.timeout, max_retries=0)
                finally:
                    os.environ.update(others)
            return self.client.chat.completions

    def stream(self, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
        """Small models often botch a call. Such a reply is neither run nor taken for the answer, but asked again."""
        names = [tool.name for tool in declarations]
        steps = yield from self.request(system, history, declarations)
        if printed := printed_call(steps, names):
            problem, advice = "The model printed a call instead of making it.", MAKE_THE_CALL.format(printed[1])
        elif names and len(steps) == 1 and not text_of(steps).strip():  # Ollama drops a call to an unknown tool
            problem, advice = "The reply was empty.", NAME_A_TOOL.format(", ".join(names))
        else:
            return steps
        yield Notice(f"{problem} The reply starts over.")
        # The failed reply is left out, because a model that sees its mistake tends to repeat it.
        correction = {"type": "user_input", "content": [block_of(advice)]}
        steps = yield from self.request(system, [*history, correction], declarations)
        again = printed_call(steps, names)
        if again and not again.string[: again.start()].strip():  # within prose it may be an example
            raise ModelError("The model keeps printing calls as text. It, or its chat template, may not support tools.")
        return steps

    def request(self, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
        body: Json = {"messages": as_messages(system, history), "stream_options": {"include_usage": True}}
        if declarations:
            body["tools"] = [{"type": "function", "function": tool.declaration} for tool in declarations]
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if self.thinking:
            body["reasoning_effort"] = self.thinking
        try:
            with self.load().create(model=self.name, messages=[], stream=True, extra_body=body) as chunks:
                self.reached = True
                return (yield from assemble(chunk.to_dict(warnings=False) for chunk in chunks))
        except ModelError:
            raise
        except Exception as error:
            status, detail = getattr(error, "status_code", None), getattr(error, "body", None)
            if status in (401, 403):
                raise ModelError(f"{classify(400, detail)} Check LLM_API_KEY.") from error
            if detail and not status:  # an error inside the stream
                raise classify(None, detail) from error
            raise classify_exception(error, self.reached) from error


def printed_call(steps: list[Json], names: list[str]) -> re.Match[str] | None:
    found = PRINTED_CALL.search(text_of(steps)) if len(steps) == 1 else None
    return found if found and found[1] in names else None


def as_messages(system: str, history: list[Json]) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": system}]
    images: list[Json] = []  # a tool's message cannot hold any, so they follow the round's last one

    def add(role: str, text: str) -> Json:
        """Many chat templates insist that roles take turns, so neighbours of one role are joined."""
        if messages[-1]["role"] != role or not isinstance(messages[-1]["content"], str):
            messages.append({"role": role, "content": ""})
        messages[-1]["content"] = "\n\n".join(filter(None, [messages[-1]["content"], text]))
        return messages[-1]

    for step, following in zip(history, [*history[1:], {"type": ""}], strict=True):
        if step["type"] == "function_call":
            function = {"name": step["name"], "arguments": json.dumps(step["arguments"], ensure_ascii=False)}
            calls = add("assistant", "").setdefault("tool_calls", [])
            calls.append({"id": step["id"], "type": "function", "function": function})
        elif step["type"] == "function_result":
            messages.append({"role": "tool", "tool_call_id": step["call_id"], "content": text_of([step])})
        elif step["type"] in ("user_input", "model_output"):
            add("user" if step["type"] == "user_input" else "assistant", text_of([step]))
        for block in blocks_of(step):
            if block["type"] == "image":
                url = f"data:{block['mime_type']};base64,{block['data']}"
                images.append({"type": "image_url", "image_url": {"url": url}})
        if images and following["type"] != "function_result":
            message = add("user", "The images:")
            message["content"], images = [block_of(message["content"]), *images], []
    return messages


def assemble(chunks: Iterable[Json]) -> Reply:
    pieces: list[str] = []
    calls: list[Json] = []
    latest: dict[int | None, Json] = {}  # the call that each index now stands for
    usage: Json = {}
    finish = None
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or []:
            finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
            if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                yield Thought(tools.scrub(thought))
            if text := delta.get("content") or delta.get("refusal"):
                pieces.append(text)
                yield Text(tools.scrub(text))
            for part in delta.get("tool_calls") or []:
                call, function = latest.get(part.get("index")), part.get("function") or {}
                if not call or (part.get("id") and part["id"] != call["id"]):  # some servers number every call 0
                    call = {"type": "function_call", "id": part.get("id") or os.urandom(6).hex(), "arguments": ""}
                    latest[part.get("index")] = call
                    calls.append(call)
                call["name"] = call.get("name") or function.get("name")
                arguments = function.get("arguments") or ""
                call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
    if not finish or finish == "error":
        raise TryAgain("The reply was cut off.")
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    yield Usage(usage.get("prompt_tokens") or 0, cached or 0, usage.get("completion_tokens") or 0)
    if finish in ("length", "content_filter"):
        raise ModelError(OUTPUT_CAP if finish == "length" else "The endpoint's content filter blocked the reply.")
    return [{"type": "model_output", "content": [block_of("".join(pieces))] if pieces else []}, *calls]
