# /// script
# requires-python = ">=3.11"
# dependencies = ["google-genai>=3.12,<4", "prompt-toolkit>=3.0.50,<4", "rich>=14,<16"]
# ///
"""A whole agent for Linux and macOS: `python stage6_agent.py "a task"`, or no task for a conversation.
It needs a key from https://aistudio.google.com/apikey in the variable GEMINI_API_KEY."""

import inspect
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google import genai
from prompt_toolkit import PromptSession
from rich.console import Console

Step = dict[str, Any]
Event = tuple[str, str]  # its type and its text

MODEL = "gemini-4-hydrogen"
SYSTEM = "You are an agent in the user's terminal. Use your tools. Read a file before you replace it."
SAFE_COMMANDS = ("ls", "ls -a", "ls -l", "ls -la", "pwd")  # whole commands, or `ls; rm x` would pass
MAX_STEPS = 50
MAX_RESULT_BYTES = 50_000
COMMAND_SECONDS = 120
RETRY_SECONDS = (2, 20, 40)


def loop(client: Any, history: list[Step], approve: Callable[[], bool]) -> Iterator[Event]:
    """Stream a reply, collect its calls, check each for a loop, ask, run it, repeat."""
    detector = LoopDetector()
    for _ in range(MAX_STEPS):
        reply = yield from reply_with_retries(client, history)
        calls = [step for step in reply if step["type"] == "function_call"]

        # The API rejects a call without a result. Each gets one now, so Ctrl-C leaves a valid history.
        stopped = {"type": "function_result", "result": blocks("The task was stopped before this call had ended.")}
        results = [stopped | {"call_id": call["id"], "name": call["name"]} for call in calls]
        history += reply + results
        if not calls:
            return

        for call, result in zip(calls, results, strict=True):
            yield "tool_call", describe(call)
            if detector.is_loop(call):
                output = "Not run: you are repeating yourself. Try another way."
            else:
                output = ask_and_run(call, approve)
                detector.record(call, output)
            result["result"] = blocks(output)
            yield "tool_result", output[:500]
    raise RuntimeError(f"The task has taken {MAX_STEPS} steps.")


def ask_and_run(call: Step, approve: Callable[[], bool]) -> str:
    try:
        if is_safe(call) or approve():
            return TOOLS[call["name"]](**call["arguments"])
        return "Not run: the user did not allow it. Do not work around that."
    except Exception as error:  # a failure is a result like any other, which the model can act on
        return f"{type(error).__name__}: {error}"


def is_safe(call: Step) -> bool:
    """Reading needs no yes, unless it leaves this folder or touches a hidden file such as .env."""
    if call["name"] == "read_file":
        file = Path(call["arguments"]["path"]).resolve()
        return file.is_relative_to(Path.cwd()) and "/." not in f"/{file.relative_to(Path.cwd())}"
    return call["name"] == "run_command" and call["arguments"]["command"] in SAFE_COMMANDS


class LoopDetector:
    """A loop is one call giving the same result three times. The model is warned, and then stopped."""

    def __init__(self) -> None:
        self.past: list[tuple[str, str]] = []
        self.warned = False

    def is_loop(self, call: Step) -> bool:
        recent = self.past[-3:]
        looping = len(recent) == 3 and len(set(recent)) == 1 and recent[0][0] == describe(call)
        if looping and self.warned:
            raise RuntimeError("The model keeps repeating itself.")
        self.warned = looping
        return looping

    def record(self, call: Step, output: str) -> None:
        self.past.append((describe(call), output))


def read_file(path: str) -> str:
    """Read a UTF-8 text file."""
    if not os.path.isfile(path) or os.path.getsize(path) > MAX_RESULT_BYTES:
        raise ValueError(f"{path} is missing, too large or not a file. Look with a command.")
    return Path(path).read_bytes().decode()


def write_file(path: str, content: str) -> str:
    """Create or replace a file. Give its complete content."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode())
    return f"Wrote {path}."


def run_command(command: str) -> str:
    """Run a shell command, with no input. What it leaves running is stopped. Long output loses its start."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("API_KEY")}
    deadline = time.monotonic() + COMMAND_SECONDS

    # A pipe would stay open as long as any child lives. A session can be ended whole, and has no terminal.
    with tempfile.TemporaryFile(buffering=0) as log:
        streams: Step = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, shell=True, env=environment, start_new_session=True, **streams)
        try:
            while process.poll() is None and time.monotonic() < deadline and log.tell() < 100_000_000:
                time.sleep(0.01)
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)

        status = "Killed: too slow or too wordy" if process.returncode is None else f"Exit code {process.returncode}"
        log.seek(max(0, log.tell() - MAX_RESULT_BYTES))
        return f"{status}\n{log.read(MAX_RESULT_BYTES).decode(errors='replace')}"


TOOLS: dict[str, Callable[..., str]] = {"read_file": read_file, "write_file": write_file, "run_command": run_command}


def declaration(tool: Callable[..., str]) -> Step:
    properties = {name: {"type": "string"} for name in inspect.signature(tool).parameters}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "name": tool.__name__, "description": tool.__doc__, "parameters": parameters}


def reply_with_retries(client: Any, history: list[Step]) -> Generator[Event, None, list[Step]]:
    """Wait out an overload or a limit for the minute. Any other error is for the person to see."""
    for wait in RETRY_SECONDS:
        try:
            return (yield from stream_reply(client, history))
        except Exception as error:  # the SDK's error classes are private
            is_daily_limit = re.search(r"retry in \d+(h|m\d)", str(error))  # as in "retry in 8h39m34s"
            if is_daily_limit or getattr(error, "status_code", None) not in (429, 500, 503):
                raise
        yield "notice", f"The API is busy. Trying again in {wait} s."
        time.sleep(wait)
    return (yield from stream_reply(client, history))


def stream_reply(client: Any, history: list[Step]) -> Generator[Event, None, list[Step]]:
    """Put a reply together from its pieces. It counts once its closing event has come, less any empty steps."""
    request = {"model": MODEL, "system_instruction": SYSTEM, "tools": list(map(declaration, TOOLS.values()))}
    steps: list[Step] = []
    pieces = ""  # the current step's text or arguments

    for event in client.interactions.create(input=history, stream=True, store=False, **request):
        match {} if isinstance(event, str) else event.model_dump(exclude_none=True):  # a str is half a line
            case {"event_type": "step.start", "step": step}:
                steps.append(step)
                pieces = ""
            case {"delta": {"type": "thought_signature", "signature": signature}}:
                steps[-1]["signature"] = signature
            case {"delta": {"type": "arguments_delta", "arguments": piece}}:
                pieces += piece
            case {"delta": {"type": "text", "text": piece}}:
                pieces += piece
                yield "text", piece
            case {"event_type": "step.stop"} if steps[-1]["type"] == "function_call":
                steps[-1]["arguments"] = json.loads(pieces or "{}")
            case {"event_type": "step.stop"} if pieces:
                steps[-1]["content"] = blocks(pieces)
            case {"error": error}:
                raise RuntimeError(f"The API failed: {error}")
            case {"event_type": "interaction.completed", "interaction": {"status": "completed" | "requires_action"}}:
                if any(step.get("content") or step.get("name") for step in steps):  # some text, or a call
                    return [step for step in steps if step.get("content") or step.get("name") or step.get("signature")]
    raise RuntimeError("The reply was empty or cut off.")


def blocks(text: str) -> list[Step]:
    text = text.encode(errors="replace").decode()  # an argument may hold bytes that are not UTF-8
    return [{"type": "text", "text": text or "(no output)"}]  # the API rejects empty text


def describe(call: Step) -> str:
    return "\n  ".join([call["name"], *(f"{name}: {value}" for name, value in call["arguments"].items())])


def show(kind: str, text: str) -> None:
    """Control codes are spelled out, since they could drive the terminal or hide part of a command."""
    text = "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
    if kind == "text":
        print(text, end="", flush=True)
    else:
        Console(stderr=True).out(f"\n{text}", style="dim" if kind == "tool_result" else "bold", highlight=False)


def ask() -> bool:
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
    show("notice", "Allow? [y/N]" if sys.stdin.isatty() else "That needs a yes, and there is no terminal to ask on.")
    return sys.stdin.isatty() and sys.stdin.readline().strip().lower() in ("y", "yes")


def perform(client: Any, history: list[Step], task: str) -> bool:
    history.append({"type": "user_input", "content": blocks(task)})
    try:
        for kind, text in loop(client, history, ask):
            show(kind, text)
    except (Exception, KeyboardInterrupt) as error:
        show("notice", f"Stopped. {error}")
        return False
    print()
    return True


def main() -> None:
    piped = "" if sys.stdin.isatty() else sys.stdin.read()
    task = f"{' '.join(sys.argv[1:])}\n\n{piped}".strip()
    if task in ("-h", "--help") or not os.getenv("GEMINI_API_KEY") or not (task or sys.stdin.isatty()):
        sys.exit(__doc__)

    for number in (signal.SIGTERM, signal.SIGHUP):  # leave by an exception, so that a running command is ended
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    # Left to retry by itself, the SDK sleeps through a daily limit, for hours. The timeout is in milliseconds.
    client = genai.Client(http_options={"api_version": "v1beta", "retry_options": {"attempts": 1}, "timeout": 900_000})
    history: list[Step] = []
    if task:
        sys.exit(0 if perform(client, history, task) else 1)

    session: PromptSession[str] = PromptSession("> ")
    with suppress(EOFError):  # Ctrl-D
        while True:
            with suppress(KeyboardInterrupt):
                if task := session.prompt().strip():
                    perform(client, history, task)


if __name__ == "__main__":
    main()
