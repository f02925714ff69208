"""Attaches the receipt and --max-cost to the command line's App."""

import argparse
import datetime
from collections.abc import Callable
from contextlib import closing

import tools
from agent import App, Event, Gemini, ModelError, Reply, Result, ToolCall, ToolResult, Usage, UsageError, positive
from agent_extras._seam import Events, Run, wrap
from agent_extras.folders import settings_folder
from agent_extras.receipt.facts import Receipt
from agent_extras.receipt.lines import receipt_lines
from agent_extras.receipt.prices import cost_of, list_prices, own_prices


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
        price = prices.get(agent.model.name.removeprefix("models/"))
        used = agent.result.stats
        return price and cost_of(Usage(used.input_tokens, used.cached_tokens, used.output_tokens), price)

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
        receipt, call = Receipt(), None
        try:
            with closing(inner(task)) as events:
                for event in events:
                    if isinstance(event, ToolCall):
                        call = event
                    elif isinstance(event, ToolResult) and call:
                        note(receipt, call, event)
                    yield event
        finally:
            receipt.add_cost(cost())
            undo = getattr(app, "undo", None)
            changes = undo and undo.changes_of_task(any(map(tools.is_running, agent.workspace.processes)))
            agent.result.extra |= receipt.fields(changes)

    @wrap(app.terminal, "show")
    def show(inner: Callable[[Event], None], event: Event) -> None:
        if isinstance(event, Result):
            for line in receipt_lines(event.extra):
                app.terminal.say(line, "")
        inner(event)

    @wrap(app.terminal, "statistics")
    def statistics(inner: Callable[[Result], str], result: Result) -> str:
        usd = result.extra.get("cost_usd")
        return inner(result) + ("" if usd is None else f" · ${usd:.4f}")


def note(receipt: Receipt, call: ToolCall, result: ToolResult) -> None:
    if call.name in ("write_file", "edit_file"):
        (receipt.add_failed_edit if result.is_error else receipt.add_edit)(str(call.arguments.get("path")))
    elif "command" in call.arguments and result.text.startswith(("Exit", "Timed")):
        timed_out = result.text.startswith("Timed")
        receipt.add_command(call.arguments["command"], None if timed_out else int(result.text.split()[2]))
