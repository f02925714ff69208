"""A run as Markdown. No text from a user, a model or a file can break out of its place, or become HTML."""

import json
import re

from agent import Notice, Result, ToolCall, ToolResult, printable
from agent_extras.conversations.replay import SavedRun, Steering
from agent_extras.conversations.timeline import Task
from agent_extras.conversations.turns import Turn, gather_turns

RESULT_LINES = 40
BACKTICKS = re.compile("`+")
MARKUP = re.compile(r"[\\`*_\[\]<>&#|~$]")  # what could mean something within a line, as in *this* or <b>


def to_markdown(run: SavedRun) -> str:
    paragraphs = [f"# gemloop conversation {escaped(run.id)}"]
    task_number = 0

    for part in gather_turns(run):
        match part:
            case Task():
                task_number += 1
                model = f" ({escaped(part.model)})" if part.model else ""
                paragraphs += [f"## Task {task_number}{model}", fenced(part.text)]
            case Steering():
                paragraphs += ["**The user, meanwhile:**", fenced(part.text)]
            case Notice():
                paragraphs.append(f"Note: {escaped(part.text)}")
            case Turn():
                paragraphs += describe_turn(part)
            case Result():
                paragraphs += describe_result(part)

    return "\n\n".join(paragraphs) + "\n"


def describe_turn(turn: Turn) -> list[str]:
    paragraphs = [quoted(turn.text)] if turn.text.strip() else []
    for call in turn.calls:
        paragraphs += describe_call(call)
        paragraphs += describe_outcome(turn.results.get(call.id))
    return paragraphs


def describe_call(call: ToolCall) -> list[str]:
    """Short arguments stand beside the tool's name, and each long one in a block below it."""
    heading = [f"**Call** {escaped(call.name)}"]
    blocks = []
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if text.strip() and "\n" not in text and len(text) <= 100:
            heading.append(f"{escaped(name)}: {code(text)}")
        else:
            blocks += [f"Argument {escaped(name)}:", fenced(text)]
    return [" · ".join(heading), *blocks]


def describe_outcome(result: ToolResult | None) -> list[str]:
    if not result:
        return ["The task was stopped before this call had a result."]

    lines = result.text.rstrip().split("\n")
    if len(lines) > RESULT_LINES + 1:
        half = RESULT_LINES // 2
        lines[half:-half] = [f"[{len(lines) - RESULT_LINES} lines left out]"]
    output = fenced("\n".join(lines))
    return ["It failed, or was not run:", output] if result.is_error else [output]


def describe_result(result: Result) -> list[str]:
    stats = result.stats
    facts = [
        f"**Ended:** {escaped(result.stop.replace('_', ' '))}",
        f"steps {stats.model_calls}",
        f"calls {stats.tool_calls}",
        f"tokens {stats.input_tokens:,} in, {stats.output_tokens:,} out",
        f"{stats.seconds:.1f} s",
    ]
    if isinstance(cost := result.extra.get("cost_usd"), int | float):
        facts.append(f"{cost:.4f} USD")

    paragraphs = [" · ".join(facts)]
    for label, name in [("Changed", "changed_files"), ("Commands that failed", "failed_commands")]:
        items = result.extra.get(name)
        if items and isinstance(items, list):
            paragraphs += [f"{label}:", fenced("\n".join(map(str, items)))]
    return paragraphs


def quoted(markdown: str) -> str:
    """The model's own Markdown. A quotation ends whatever it leaves open, such as a fence."""
    lines = printable(markdown).strip("\n").split("\n")
    quotation = "\n".join(f"> {line}" if line else ">" for line in lines)
    return quotation if is_inert(quotation) else fenced(markdown)


def is_inert(markdown: str) -> bool:
    """False if it holds HTML, an image (which a viewer would fetch), or a link definition (which acts everywhere)."""
    from markdown_it import MarkdownIt

    for parser in (MarkdownIt(), MarkdownIt().enable("table")):  # viewers differ, and a table splits code spans
        found: dict[str, object] = {}
        blocks = parser.parse(markdown, found)
        tokens = [*blocks, *(child for block in blocks for child in block.children or [])]
        too_deep_to_parse = any(token.level >= parser.options["maxNesting"] - 1 for token in tokens)
        if found.get("references") or too_deep_to_parse:
            return False
        if any(token.type in ("html_block", "html_inline", "image") for token in tokens):
            return False
    return True


def fenced(text: str, language: str = "text") -> str:
    text = printable(text).rstrip("\n")
    fence = backticks_for(text).ljust(3, "`")
    return f"{fence}{language}\n{text}\n{fence}"


def code(line: str) -> str:
    line = printable(line)
    ticks = backticks_for(line)
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}"


def backticks_for(text: str) -> str:
    """More backticks in a row than the text has anywhere."""
    return max(BACKTICKS.findall(text), key=len, default="") + "`"


def escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
