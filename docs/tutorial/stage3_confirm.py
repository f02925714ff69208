"""Stage 3: confirmation."""

import json
import subprocess
import sys
from typing import Any

from google import genai

Step = dict[str, Any]
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "name": "run", "description": "Run a shell command.", "parameters": PARAMETERS}]
if len(sys.argv) < 2:
    sys.exit(f'Put your key in GEMINI_API_KEY, and give a task: python {sys.argv[0]} "Say hello"')
client: Any = genai.Client(http_options={"api_version": "v1beta"})


def stream_reply(history: list[Step]) -> list[Step]:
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
            print(event.delta.text, end="", flush=True)
        elif event.event_type == "step.stop" and pieces:
            is_call = steps[-1]["type"] == "function_call"
            steps[-1] |= {"arguments": json.loads(pieces)} if is_call else {"content": blocks(pieces)}
    return steps


def blocks(text: str) -> list[Step]:
    return [{"type": "text", "text": text or "(no output)"}]  # the API rejects empty text


def ask_and_run(command: str) -> str:
    answer = input(f"\nRun {command!r}? [y/N, or say why not] ")
    if answer.strip().lower() != "y":
        return f"Not run: the user refused. {answer}"
    return subprocess.getoutput(command)


history: list[Step] = [{"type": "user_input", "content": blocks(sys.argv[1])}]
while True:
    reply = stream_reply(history)
    history += reply
    calls = [step for step in reply if step["type"] == "function_call"]
    if not calls:
        break
    for call in calls:
        output = ask_and_run(call["arguments"]["command"])
        history.append({"type": "function_result", "call_id": call["id"], "name": "run", "result": blocks(output)})
