"""A receipt after each task, made of facts and not of the model's words, and --max-cost."""

import argparse
import datetime
from collections.abc import Callable
from contextlib import closing

from agent import (
    App,
    Event,
    Gemini,
    ModelError,
    Reply,
    Result,
    ToolCall,
    ToolResult,
    UsageError,
    abridge,
    positive,
)
from agent_extras._folders import mistake_in, read_toml, settings_folder
from agent_extras._seam import Events, Run, wrap

Price = tuple[float, float, float]  # USD for a million input, cached and output tokens

# Google's list prices as of 2026-12-25, each with the day from which it holds. prices.toml overrides them.
PRICES: list[tuple[str, str, Price]] = [
    ("gemini-4-hydrogen", "", (1.50, 0.075, 7.50)),
    ("gemini-4-neon", "", (3, 0.15, 15)),
    ("gemini-4-carbon", "", (4, 0.20, 20)),
    ("gemini-3.8-flash", "", (0.75, 0.075, 3.75)),
    ("gemini-3.8-flash", "2027-01-01", (1.50, 0.15, 7.50)),
    ("gemini-3.5-flash-lite", "", (0.30, 0.03, 2.50)),
]


class OverBudget(ModelError):
    stop = "max_cost"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "send no further request once a task has cost this much"
    parser.add_argument("--max-cost", type=positive(float), metavar="USD", help=about)


def attach(app: App) -> None:
    agent, limit = app.agent, app.args.max_cost
    # Another provider may charge otherwise for a model of the same name.
    prices = (list_prices(datetime.date.today()) if isinstance(agent.model, Gemini) else {}) | own_prices()

    def cost() -> float | None:
        if not (price := prices.get(agent.model.name.removeprefix("models/"))):
            return None
        used = agent.result.stats
        tokens = (used.input_tokens - used.cached_tokens, used.cached_tokens, used.output_tokens)
        return round(sum(count * rate for count, rate in zip(tokens, price, strict=True)) / 1e6, 8)

    def spent() -> float:
        if (known := cost()) is None:
            file = settings_folder() / "prices.toml"
            raise UsageError(f"--max-cost needs the price of {agent.model.name}, which is unknown. Give it in {file}.")
        return known

    if limit:
        spent()

        @wrap(agent.model, "reply")
        def reply(inner: Callable[..., Reply], *request: object) -> Reply:
            if spent() >= limit:
                raise OverBudget(f"The task has cost ${spent():.4f}, and the limit is ${limit:g}.")
            return inner(*request)

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        command, failed = None, []
        try:
            with closing(inner(task)) as events:
                for event in events:
                    if isinstance(event, ToolCall):
                        command = event.arguments.get("command")
                    elif isinstance(event, ToolResult) and event.is_error and event.text.startswith(("Exit", "Timed")):
                        failed += [command] if command else []
                    yield event
        finally:
            agent.result.extra |= {"failed_commands": failed, "cost_usd": cost()}

    @wrap(app.terminal, "show")
    def show(inner: Callable[[Event], None], event: Event) -> None:
        if isinstance(event, Result):
            for line in receipt_lines(event):
                app.terminal.say(line, "")
        inner(event)

    @wrap(app.terminal, "statistics")
    def statistics(inner: Callable[[Result], str], result: Result) -> str:
        usd = result.extra.get("cost_usd")
        return inner(result) + ("" if usd is None else f" · ${usd:.4f}")


def receipt_lines(result: Result) -> list[str]:
    files, counts = result.extra.get("changed_files", []), result.extra.get("changed_lines", {})
    lines = [f"changed {path}" + (" +{} -{}".format(*counts[path]) if path in counts else "") for path in files[:20]]
    if len(files) > 20:
        lines.append(f"changed {len(files) - 20:,} more files (/diff)")
    if not result.extra.get("changes_known", True):
        lines.append("what commands changed here is not known")
    elif not files and "changed_files" in result.extra:
        lines.append("no file in the workspace changed")
    return lines + [
        f"failed {abridge(command, 2)}" for command in dict.fromkeys(result.extra.get("failed_commands", []))
    ]


def list_prices(today: datetime.date) -> dict[str, Price]:
    return {model: price for model, since, price in PRICES if since <= today.isoformat()}


def own_prices() -> dict[str, Price]:
    file, prices = settings_folder() / "prices.toml", {}
    for model, rates in read_toml(file).items():
        numbers = isinstance(rates, list) and all(type(rate) in (int, float) and rate >= 0 for rate in rates)
        if not numbers or len(rates) != 3:
            raise mistake_in(
                file, model, 'expected "model-name" = [input, cached, output], in USD for a million tokens'
            )
        prices[model] = (rates[0], rates[1], rates[2])
    return prices
