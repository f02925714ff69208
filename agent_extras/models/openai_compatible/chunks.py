"""The chunks of a streamed chat completion, put together into steps for the history."""

import json
import os
from collections.abc import Iterator

import tools
from agent import Event, StreamError, Text, Thought, Usage, block_of
from tools import Json

THOUGHT_TAGS = {"<think>": "</think>", "<thought>": "</thought>"}
CAPPED = {"length", "max_tokens", "max_output_tokens", "model_length"}
DONE = {"object": "done"}  # stands for the line "data: [DONE]"


class Completion:
    """One reply so far."""

    def __init__(self) -> None:
        self.finish_reason = ""
        self.token_counts: Json = {}

        self.splitter = ThoughtSplitter()
        self.text: list[str] = []
        self.calls: list[Json] = []
        self.call_at: dict[int | None, Json] = {}  # the call that each index now stands for

        # Some providers answer 400 unless these come back with the next request.
        self.reasoning_content: list[str] = []  # DeepSeek's
        self.reasoning_details: list[Json] = []  # OpenRouter's

    def add(self, chunk: Json) -> Iterator[Event]:
        if chunk.get("object") == "error":  # vLLM's form
            raise StreamError(chunk)

        if chunk is DONE and self.token_counts:  # Snowflake gives no reason, and a stream that is cut lacks these two
            self.finish_reason = self.finish_reason or "stop"

        self.token_counts = chunk.get("usage") or self.token_counts
        for choice in chunk.get("choices") or []:
            if choice.get("error"):
                raise StreamError(choice)
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            if str(choice.get("native_finish_reason")).lower() in CAPPED:  # OpenRouter's own says "tool_calls"
                self.finish_reason = "length"
            yield from self.add_delta(choice.get("delta") or {})

    def add_delta(self, delta: Json) -> Iterator[Event]:
        if delta.get("reasoning_content") is not None:
            self.reasoning_content.append(delta["reasoning_content"])
        for detail in delta.get("reasoning_details") or []:
            self.add_detail(detail)
        for part in delta.get("tool_calls") or []:
            self.add_call(part)

        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            yield Thought(tools.scrub(thought))

        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):  # as Mistral's reasoning models send it
            content = "".join(part.get("text", "") for part in content)
        yield from self.keep_text(self.splitter.add(tools.scrub(content)))

    def end(self) -> Iterator[Event]:
        yield from self.keep_text(self.splitter.end())

        counts = self.token_counts
        if not counts and not self.finish_reason:
            return
        cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens")
        yield Usage(counts.get("prompt_tokens") or 0, cached or 0, output_tokens(counts))

    def keep_text(self, events: Iterator[Text | Thought]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Text):
                self.text.append(event.text)
            if event.text:
                yield event

    def add_call(self, part: Json) -> None:
        index = part.get("index")
        function = part.get("function") or {}

        call = self.call_at.get(index, {})
        has_new_id = call and part.get("id") and part["id"] != call["id"]  # some servers number every call 0
        is_whole = index is None and function.get("name") and not part.get("id")  # and some give neither
        if not call or has_new_id or is_whole:
            call = new_call(part.get("id"))
            self.call_at[index] = call
            self.calls.append(call)

        call["name"] = call.get("name") or function.get("name")
        arguments = function.get("arguments") or ""
        call["arguments"].append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if part.get("extra_content"):  # Gemini's thought signature
            call["provider"] = {"extra_content": part["extra_content"]}

    def add_detail(self, detail: Json) -> None:
        """A block of reasoning comes in fragments, and its signature holds only for the whole."""
        last = self.reasoning_details[-1] if self.reasoning_details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if not field or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self.reasoning_details.append(dict(detail))
            return

        joined = (last.get(field) or "") + (detail.get(field) or "")
        last.update({key: value for key, value in detail.items() if value})
        last[field] = joined

    def steps(self, provider: str) -> list[Json]:
        """What the provider added is kept under "provider", with its name: the reasoning on the first step."""
        steps: list[Json] = [call | {"arguments": join_arguments(call["arguments"])} for call in self.calls]
        if text := "".join(self.text):
            steps.insert(0, {"type": "model_output", "content": [block_of(text)]})

        if steps and self.reasoning_content:
            steps[0].setdefault("provider", {})["reasoning_content"] = "".join(self.reasoning_content)
        if steps and self.reasoning_details:
            steps[0].setdefault("provider", {})["reasoning_details"] = self.reasoning_details

        for step in steps:
            if "provider" in step:
                step["provider"]["name"] = provider
        return steps


def output_tokens(counts: Json) -> int:
    """With reasoning, which some providers leave out of completion_tokens."""
    completion: int = counts.get("completion_tokens") or 0
    reasoning: int = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    if counts.get("total_tokens") and counts.get("prompt_tokens"):
        return max(completion, int(counts["total_tokens"] - counts["prompt_tokens"]))
    return completion + reasoning if reasoning > completion else completion


def join_arguments(pieces: list[str]) -> str:
    text = "".join(pieces).strip()
    return "" if text == "null" else text  # Groq's way to say that there are none


def new_call(call_id: str | None) -> Json:
    return {"type": "function_call", "id": call_id or os.urandom(6).hex(), "arguments": []}


class ThoughtSplitter:
    """Parts "<think>Hm.</think>Seven." into a thought and text, wherever the pieces break.

    Only a tag at the very start counts, since an answer may well speak of such tags.
    """

    def __init__(self) -> None:
        self.held = ""  # what may yet turn out to be a tag
        self.closing_tag = ""  # while within a thought
        self.answering = False

    def add(self, piece: str) -> Iterator[Text | Thought]:
        if self.answering:
            yield Text(piece)
            return

        self.held += piece
        if self.closing_tag:
            yield from self.read_thought()
        else:
            yield from self.read_start()

    def read_start(self) -> Iterator[Text | Thought]:
        start = self.held.lstrip()
        for opening, closing in THOUGHT_TAGS.items():
            if start.startswith(opening):
                self.held = start.removeprefix(opening)
                self.closing_tag = closing
                yield from self.read_thought()
                return
            if opening.startswith(start):
                return

        self.answering = True
        yield Text(self.held.lstrip("\n"))
        self.held = ""

    def read_thought(self) -> Iterator[Text | Thought]:
        thought, closed, rest = self.held.partition(self.closing_tag)
        if closed:
            self.held, self.closing_tag = rest, ""
            yield Thought(thought)
            yield from self.read_start()
        else:
            self.held = thought[-len(self.closing_tag) :]
            yield Thought(thought.removesuffix(self.held))

    def end(self) -> Iterator[Text | Thought]:
        yield Thought(self.held) if self.closing_tag else Text(self.held.strip())
