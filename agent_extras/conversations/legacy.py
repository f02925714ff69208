"""Joins Conversation and replay to the command line, until the Session does."""

import argparse
from collections.abc import Callable
from typing import Any

from agent import App, Event, UsageError
from agent_extras._keyfiles import redactor
from agent_extras._seam import Events, Run, wrap
from agent_extras.conversations.conversation import Conversation
from agent_extras.conversations.listing import list_saved
from agent_extras.conversations.recall import load_recall, store_recall
from agent_extras.conversations.replay import read_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-c", "--continue", dest="latest", action="store_true", help="take up this workspace's latest conversation")
    add("--resume", nargs="?", const="", metavar="ID", help="take up a saved conversation, or list and choose")
    parser.add_argument("--no-save", action="store_true", help="keep no record of this conversation")
    parser.add_argument("--replay", metavar="FILE", help="show a saved conversation (file or ID) or a --json trace")


def attach(app: App) -> None:
    root = app.agent.workspace.root
    redact = redactor(app)

    def warn(text: str) -> None:
        app.terminal.say(text, "yellow")

    def replay(_: object) -> int:
        for entry in read_run(app.args.replay, root, warn).entries:
            if isinstance(entry, Event):
                app.render(entry)
            else:
                app.terminal.say(f"> {entry.text}", "bold")
        app.terminal.settle()
        return 0

    if app.args.replay is not None:
        wrap(app, "start")(replay)
        return

    conversation = Conversation(app.agent, redact, warn, save=not app.args.no_save)
    app.exit_stack.callback(conversation.close)

    def choose(choice: str) -> None:
        if not choice and (saved := list_saved(root, 30)):
            for number, summary in enumerate(saved, 1):
                app.terminal.say(f"{number:>2}  {summary.label(76)}", "")
            if not (choice := app.terminal.ask("Which one (number or ID)?") or ""):
                raise UsageError("None was chosen. --resume ID takes one up.")
        resumed = conversation.resume(choice)
        origin = f" from {resumed.came_from}" if resumed.came_from else ""
        app.terminal.say(f"Resumed {resumed.id}{origin}: {resumed.first_task[:50]}")

    app.commands["/resume"] = ("list the saved conversations and take one up", choose)
    if app.args.resume is not None:
        choose(app.args.resume)
    elif app.args.latest and list_saved(root, 1):
        choose("1")
    elif app.args.latest:
        warn("This workspace has no saved conversation, so a new one starts.")

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        conversation.begin_task(task, None, app.agent.model.name)
        return inner(task)

    @wrap(app, "render")
    def render(inner: Callable[[Event], None], event: Event) -> None:
        conversation.record(event)
        inner(event)

    def save_first(inner: Callable[..., object], *arguments: object) -> object:
        conversation.save()
        return inner(*arguments)

    for owner, name in [(app.agent.model, "stream"), (app.agent, "execute"), (app, "prompt")]:
        wrap(owner, name)(save_first)
    wrap(app.agent, "clear")(lambda _: conversation.start_new())

    @wrap(app, "make_prompt")
    def make_prompt(inner: Callable[[], Any]) -> Any:
        from prompt_toolkit.history import InMemoryHistory

        class Recall(InMemoryHistory):
            def store_string(self, string: str) -> None:
                store_recall(string, redact)

        session = inner()
        if not app.args.no_save:
            session.history = session.default_buffer.history = Recall(load_recall())
        return session
