"""What a Session adds to the events of agent.py."""

from collections.abc import Generator
from dataclasses import dataclass

from agent import EXIT_CODES, Event

Events = Generator[Event, None, None]
LATER_PART = "A later part of the reply failed."  # begins the notice of a retry that keeps the text so far

# The exit code, and the words, for each way that a task ends.
STOPS = {
    "done": (EXIT_CODES["done"], "done"),
    "error": (EXIT_CODES["error"], "failed"),
    "loop": (EXIT_CODES["loop"], "stopped: the model repeated itself"),
    "max_steps": (EXIT_CODES["max_steps"], "stopped at the step limit (--max-steps)"),
    "max_cost": (3, "stopped at the cost limit (--max-cost)"),
    "needs_approval": (EXIT_CODES["needs_approval"], "not done: something needed a yes"),
    "check_failed": (5, "not done: the check still fails"),
    "invalid_output": (5, "not done: the answer does not fit the schema"),
    "cancelled": (EXIT_CODES["cancelled"], "cancelled"),
}


@dataclass
class Steer(Event):
    """A message that was sent during the task joins the request that is about to be made."""

    text: str


def abridge(text: str, most: int) -> str:
    """For a notice: the first line and the last ones, each of bounded length."""
    lines = [line if len(line) <= 300 else line[:300] + "…" for line in text.rstrip().split("\n")]
    if len(lines) > most + 1:
        lines[1 : 1 - most] = [f"… {len(lines) - most} more lines"]
    return "\n  ".join(lines)
