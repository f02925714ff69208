"""Stage 5: the loop as a stream of events."""

import json
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any

from google import genai

Step = dict[str, Any]
Event = tuple[str, str]  # its type and its text
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "name": "run", "description": "Run a shell command.", "parameters": PARAMETERS}]
if __name__ == "__main__" and len(sys.argv) < 2:
    sys.exit(f'Put your key in GEMINI_API_KEY, and give a task: python {sys.argv[0]} "Say hello"')
client: Any = genai.Client(http_options={"api_version": "v1beta"})


def stream_reply(history: list[Step]) -> Generator[Event, None, list[Step]]:
    steps: list[Step] = []
    pieces = ""  # the current step's text or arguments
    events = client.interactions.create(model="gemini-4-hydrogen", input=history, tools=TOOLS, stream=True, store=False)
    for event in events:
        if event.event_type == "step.start":
            steps, pieces = [*steps, event.step.model_dump(exclude_none=True)], ""
        elif event.event_type == "step.delta" and event.delta.type == "thought_signature":
            steps[-1]["signature"] = event.delta.signature
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            pieces += event.delta.arguments
        elif event.event_type == "step.delta" and event.delta.type == "text":
            pieces += event.delta.text
            yield "text", event.delta.text
        elif event.event_type == "step.stop" and pieces:
            is_call = steps[-1]["type"] == "function_call"
            steps[-1] |= {"arguments": json.loads(pieces)} if is_call else {"content": blocks(pieces)}
    return steps


def blocks(text: str) -> list[Step]:
    return [{"type": "text", "text": text or "(no output)"}]  # the API rejects empty text


def is_loop(past: list[tuple[str, str]], command: str) -> bool:
    """Whether this command has just given the same output three times."""
    return len(past) >= 3 and past[-1][0] == command and past[-3:] == [past[-1]] * 3


def run(task: str, approve: Callable[[str], bool]) -> Iterator[Event]:
    history: list[Step] = [{"type": "user_input", "content": blocks(task)}]
    past: list[tuple[str, str]] = []
    warned = False
    while True:
        reply = yield from stream_reply(history)
        history += reply
        calls = [step for step in reply if step["type"] == "function_call"]
        if not calls:
            yield "result", "done"
            return
        for call in calls:
            command = call["arguments"]["command"]
            yield "tool_call", command
            if not is_loop(past, command):
                output = subprocess.getoutput(command) if approve(command) else "Not run: the user refused."
                past.append((command, output))
            elif warned:
                yield "result", "loop"
                return
            else:
                output, warned = "Not run: you are repeating yourself. Try another way.", True
            history.append({"type": "function_result", "call_id": call["id"], "name": "run", "result": blocks(output)})
            yield "tool_result", output


if __name__ == "__main__":
    for kind, text in run(sys.argv[1], approve=lambda command: input("Run it? [y/N] ").strip().lower() == "y"):
        print(text if kind == "text" else f"\n{kind}: {text!r}\n", end="", flush=True)
