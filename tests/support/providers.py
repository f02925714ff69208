"""Other providers' ways, as entries for the stand-in's script: how each streams a call, and what it wants back."""

import json
from dataclasses import dataclass

from agent_extras import Session
from support.standin import Reply, say

CALL = {"id": "c1", "type": "function", "function": {"name": "read_file", "arguments": '{"path": "."}'}}
SIGNATURE = {"google": {"thought_signature": "OPAQUE-1"}}
BLOCK = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
ENCRYPTED = {"type": "reasoning.encrypted", "data": "OPAQUE-2", "index": 0}


class Visit:
    """Does each task in a Session, which is closed afterwards so that another can resume it."""

    def __init__(self, **options):
        self.session = Session(**options)
        self.session.agent.model.first_wait = 0.001

    def do(self, task, *attach):
        with self.session:
            self.events = list(self.session.run(task, attach))
        return self.events[-1]

    def said(self, kind):
        return "".join(event.text for event in self.events if isinstance(event, kind))


def open_session(server, **options):
    return Visit(base_url=f"{server.url}/v1", model="local", **options)


def stream(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    events = [f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices]
    return Reply(body="".join([*events, ": keep-alive\n\ndata: [DONE]\n\n"]).encode())


def refusal(status, message, **fields):
    return Reply(status=status, body=json.dumps({"error": {"message": message, **fields}}).encode())


@dataclass
class Provider:
    call: Reply
    wants_back: dict  # fields of the assistant's message
    complaint: str

    def answer(self, request):
        message = next(message for message in request.body["messages"] if "tool_calls" in message)
        if any(message.get(field) != value for field, value in self.wants_back.items()):
            return refusal(400, self.complaint, type="invalid_request_error")
        return say("ok")


DEEPSEEK = Provider(
    stream(
        {"content": None, "reasoning_content": "OPAQUE "},
        {"content": None, "reasoning_content": "thought"},
        {"content": "Looking.", "reasoning_content": None},
        {"tool_calls": [CALL | {"index": 0}]},
        finish="tool_calls",
    ),
    {"reasoning_content": "OPAQUE thought"},
    "The `reasoning_content` in the thinking mode must be passed back to the API.",
)
OPENROUTER = Provider(
    stream(
        {"reasoning": "Let ", "reasoning_details": [BLOCK | {"text": "Let ", "signature": ""}]},
        {"reasoning": "me", "reasoning_details": [BLOCK | {"text": "me"}]},
        {"reasoning_details": [BLOCK | {"signature": "OPAQUE-3"}, ENCRYPTED, ENCRYPTED]},
        {"tool_calls": [CALL | {"index": 0}]},
        finish="tool_calls",
    ),
    {"reasoning_details": [BLOCK | {"text": "Let me", "signature": "OPAQUE-3"}, ENCRYPTED, ENCRYPTED]},
    "Invalid `signature` in `thinking` block",
)
GEMINI_CALLS = [CALL | {"extra_content": SIGNATURE}, CALL | {"id": "c2"}]  # they have no index
GEMINI = Provider(
    stream({"tool_calls": GEMINI_CALLS}),
    {"tool_calls": GEMINI_CALLS},
    "Function call is missing a thought_signature in functionCall parts.",
)
