"""A run in the Agent Trajectory Interchange Format, which Harbor and its leaderboards read."""

import datetime
import json
from contextlib import suppress

import tools
from agent import Notice, Result, ToolResult, __version__
from agent_extras.conversations.replay import SavedRun, Steering
from agent_extras.conversations.timeline import Task
from agent_extras.conversations.turns import Turn, gather_turns
from tools import Json


def to_atif(run: SavedRun) -> Json:
    parts = gather_turns(run)
    tasks = [part for part in parts if isinstance(part, Task)]
    turns = [part for part in parts if isinstance(part, Turn)]
    results = [part for part in parts if isinstance(part, Result)]

    steps: list[Json] = []
    model = None
    for part in parts:
        match part:
            case Task():
                model = part.model
                steps.append({"source": "user", "message": part.text, "timestamp": timestamp(part.time)})
            case Steering():
                steps.append({"source": "user", "message": part.text, "extra": {"steering": True}})
            case Notice():
                steps.append({"source": "system", "message": part.text})
            case Turn():
                steps.append(agent_step(part, model))
            case Result():
                steps.append({"source": "system", "message": f"Task ended: {part.stop}", "extra": part.to_json()})

    trajectory = {
        "schema_version": "ATIF-v1.8",
        "session_id": run.id,
        "agent": without_none({"name": "gemloop", "version": __version__, "model_name": model}),
        "steps": [without_none({"step_id": number, **step}) for number, step in enumerate(steps, 1)],
        "notes": None if tasks else "Made from a --json trace, which does not hold the task.",
        "final_metrics": without_none(totals(turns, results) | {"total_steps": len(steps)}),
    }
    return scrubbed(without_none(trajectory))


def scrubbed(fields: Json) -> Json:
    """A lone surrogate, which stands for an undecodable byte, cannot be written as UTF-8."""
    return dict(json.loads(tools.scrub(json.dumps(fields, ensure_ascii=False))))


def agent_step(turn: Turn, model: str | None) -> Json:
    step: Json = {
        "source": "agent",
        "model_name": model,
        "message": turn.text,
        "reasoning_content": turn.thought or None,
    }
    if turn.calls:
        step["tool_calls"] = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments} for call in turn.calls
        ]
    if results := [turn.results[call.id] for call in turn.calls if call.id in turn.results]:
        step["observation"] = {"results": [observed(result) for result in results]}
    if turn.used.model_calls:
        step["llm_call_count"] = turn.used.model_calls
        step["metrics"] = {
            "prompt_tokens": turn.used.input_tokens,
            "cached_tokens": turn.used.cached_tokens,
            "completion_tokens": turn.used.output_tokens,
        }
    return step


def observed(result: ToolResult) -> Json:
    return {"source_call_id": result.id, "content": result.text, "extra": {"is_error": result.is_error}}


def totals(turns: list[Turn], results: list[Result]) -> Json:
    """Tokens are summed over the replies, so that those of a task that was killed count too."""
    costs = [result.extra.get("cost_usd") for result in results]
    known = [cost for cost in costs if isinstance(cost, int | float)]
    return {
        "total_prompt_tokens": sum(turn.used.input_tokens for turn in turns),
        "total_cached_tokens": sum(turn.used.cached_tokens for turn in turns),
        "total_completion_tokens": sum(turn.used.output_tokens for turn in turns),
        "total_cost_usd": round(sum(known), 8) if known and known == costs else None,
    }


def timestamp(seconds: float | None) -> str | None:
    if seconds is not None:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()
    return None


def without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
