"""What was typed at the prompt, kept from one run to the next. Trouble with the file costs only this comfort."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import tools
from agent_extras.conversations.journal import open_for_appending
from agent_extras.folders import make_private, state_folder

REMEMBERED_LINES = 1000


def input_history_file() -> Path:
    return state_folder() / "recall.jsonl"


def load_input_history() -> list[str]:
    """The latest lines, oldest first."""
    try:
        stored = input_history_file().read_bytes().splitlines()
    except OSError:
        return []

    lines = []
    for line in stored[-REMEMBERED_LINES:]:
        with suppress(ValueError):
            lines.append(str(json.loads(line)))
    return lines


def store_input(line: str, redact: Callable[[str], str]) -> None:
    with suppress(OSError):
        make_private(state_folder())
        with open_for_appending(input_history_file()) as stream:
            stream.write(json.dumps(redact(tools.scrub(line))).encode() + b"\n")
