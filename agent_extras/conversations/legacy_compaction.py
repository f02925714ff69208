"""Joins the Compactor to the command line, until the Session does."""

import argparse
from collections.abc import Callable
from typing import Any

from agent import App, Reply, positive
from agent_extras._seam import Events, Run, wrap
from agent_extras.compaction import Compactor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "summarise the older conversation above this size (default: 200000)"
    parser.add_argument("--compact-at", type=positive(int), default=200_000, metavar="TOKENS", help=about)


def attach(app: App) -> None:
    agent: Any = app.agent
    with_retries = agent.model.reply
    agent.request = lambda system, history, tools, retry: (with_retries if retry else agent.model.stream)(
        system, history, tools
    )
    compactor = Compactor(agent, app.args.compact_at, lambda: None)

    @wrap(agent.model, "reply")
    def reply(inner: Callable[..., Reply], *request: object) -> Reply:
        return compactor.reply(lambda: inner(*request))

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        if not agent.history:
            compactor.reset()
        compactor.begin_task()
        return inner(task)

    def compact_now(_: str) -> None:
        app.terminal.spin("Summarising")
        for event in compactor.compact():
            app.render(event)

    app.commands["/compact"] = ("summarise the older part of the conversation", compact_now)
