"""Gathers a run's events into whole replies of the model, which is how an export shows them."""

from dataclasses import dataclass, field

from agent import Notice, Result, Stats, Text, Thought, ToolCall, ToolResult, Usage
from agent_extras.conversations.replay import SavedRun, Steering
from agent_extras.conversations.timeline import Task
from agent_extras.events import LATER_PART


@dataclass
class Turn:
    """One reply, and what came of its calls. A summary, or a reply that was of no use, has only its tokens."""

    text: str = ""
    thought: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    results: dict[str, ToolResult] = field(default_factory=dict)  # by the ID of the call
    used: Stats = field(default_factory=Stats)  # its tokens, and in model_calls the requests that reported them
    is_over: bool = False  # further text would belong to another reply

    def add(self, event: Text | Thought | Usage | ToolCall | ToolResult) -> None:
        match event:
            case Text():
                self.text += event.text
            case Thought():
                self.thought += event.text
            case Usage():
                self.used.count(event)
                self.used.model_calls += 1
            case ToolCall():
                self.calls.append(event)
                self.is_over = True
            case ToolResult():
                self.results[event.id] = event

    def interrupt(self, by: Notice | Steering) -> None:
        is_retry = isinstance(by, Notice) and by.wait > 0
        if is_retry and not self.is_over and not by.text.startswith(LATER_PART):
            self.text = self.thought = ""  # the reply starts over, so the model never said this
        if is_retry or self.used.model_calls:
            self.is_over = True

    def is_empty(self) -> bool:
        return not (self.text or self.thought or self.calls or self.used.model_calls)


Part = Task | Steering | Notice | Turn | Result


def gather_turns(run: SavedRun) -> list[Part]:
    parts: list[Part] = []
    turn = None

    for entry in run.entries:
        match entry:
            case Task() | Result():
                parts.append(entry)
                turn = None
            case Notice() | Steering():
                parts.append(entry)
                if turn:
                    turn.interrupt(entry)
            case Text() | Thought() | Usage() | ToolCall() | ToolResult():
                is_from_model = isinstance(entry, Text | Thought | Usage)
                if turn is None or (is_from_model and turn.is_over and not is_within_call(turn, entry)):
                    turn = Turn()
                    parts.append(turn)
                turn.add(entry)

    return [part for part in parts if not (isinstance(part, Turn) and part.is_empty())]


def is_within_call(turn: Turn, event: object) -> bool:
    """Whether these are the tokens of a request that a tool made, as a web search or a sub-agent does."""
    return isinstance(event, Usage) and bool(turn.calls) and turn.calls[-1].id not in turn.results
