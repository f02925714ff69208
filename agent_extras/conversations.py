"""Every conversation is saved as it happens, and can be taken up again."""

import argparse
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tools
from agent import App, Event, Text, Thought, UsageError
from agent_extras._folders import cannot_store, make_private, state_folder, workspace_folder
from agent_extras._journal import Journal, read_records
from agent_extras._keyfiles import redactor
from agent_extras._seam import Events, Run, wrap
from tools import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-c", "--continue", dest="latest", action="store_true", help="take up this workspace's latest conversation")
    add("--resume", nargs="?", const="", metavar="ID", help="take up a saved conversation, or list and choose")
    parser.add_argument("--no-save", action="store_true", help="keep no record of this conversation")


def attach(app: App) -> None:
    saver = Saver(app)
    app.commands["/resume"] = ("list the saved conversations and take one up", saver.choose)
    if app.args.resume is not None:
        saver.choose(app.args.resume)
    elif app.args.latest and (saved := saver.saved()):
        saver.resume(saved[0])
    elif app.args.latest:
        app.terminal.say("This workspace has no saved conversation, so a new one starts.", "yellow")
    if app.args.no_save or getattr(app.args, "replay", None):
        return
    app.exit_stack.callback(saver.close)

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        saver.save({"type": "task", "text": task})
        return inner(task)

    @wrap(app, "render")
    def render(inner: Callable[[Event], None], event: Event) -> None:
        if saver.journal.stream or app.agent.history:  # a note before the first task is no conversation
            saver.save_event(event)
        inner(event)

    def save_first(inner: Callable[..., object], *arguments: object) -> object:
        saver.save()
        return inner(*arguments)

    # The moments after which the program may be killed while it waits: for the model, a tool, or the person.
    for owner, name in [(app.agent.model, "stream"), (app.agent, "execute"), (app, "prompt")]:
        wrap(owner, name)(save_first)

    @wrap(app.agent, "clear")
    def clear(inner: Callable[[], None]) -> None:
        saver.close()
        inner()

    @wrap(app, "make_prompt")
    def make_prompt(inner: Callable[[], Any]) -> Any:
        session = inner()
        with suppress(OSError):
            session.history = session.default_buffer.history = lasting_recall(saver.redact)
        return session


class Saver:
    def __init__(self, app: App) -> None:
        self.app, self.workspace = app, app.agent.workspace
        self.folder = workspace_folder("conversations", self.workspace.root)
        self.redact = redactor(app)
        self.journal, self.broken = self.new_journal(), False
        self.streamed: list[Text | Thought] = []

    def new_journal(self) -> Journal:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.jsonl"
        return Journal(self.folder / name, {"workspace": str(self.workspace.root)})

    def save_event(self, event: Event) -> None:
        """Streamed pieces are joined, which saves room and lets a key be found that came in two of them."""
        if not isinstance(event, Text | Thought):
            self.save(event.to_json())
            return
        if self.streamed and self.streamed[0].type != event.type:
            self.save()
        self.streamed.append(event)

    def save(self, *more: Json) -> None:
        records = [{"type": piece.type, "text": "".join(p.text for p in self.streamed)} for piece in self.streamed[:1]]
        self.streamed.clear()
        records += self.journal.changes(self.app.agent.history, self.workspace.plan)
        if not self.broken and (records or more):
            try:
                self.journal.append([*records, *more], self.redact)
            except OSError as error:
                self.broken = True
                cannot_store(self.app, error)

    def close(self) -> None:
        if self.journal.stream:
            self.save()
        with suppress(OSError):
            self.journal.close()
        self.journal, self.broken = self.new_journal(), False

    def saved(self) -> list[Path]:
        return sorted(self.folder.glob("*.jsonl"), key=lambda file: file.stat().st_mtime_ns, reverse=True)

    def choose(self, choice: str) -> None:
        saved = self.saved()
        if not saved:
            raise UsageError("This workspace has no saved conversation.")
        if not choice:
            for number, file in enumerate(saved[:30], 1):
                self.app.terminal.say(f"{number:>2}  {file.stem}  {first_task(file)}", "")
            if not (choice := self.app.terminal.ask("Which one (number or ID)?") or ""):
                raise UsageError("None was chosen. --resume ID takes one up.")
        numbered = [file for number, file in enumerate(saved, 1) if str(number) == choice]
        matches = numbered or [file for file in saved if file.stem.startswith(choice) or file.stem.endswith(choice)]
        if len(matches) != 1:
            raise UsageError(f"{len(matches)} conversations of this workspace match {choice!r}. --resume lists them.")
        self.resume(matches[0])

    def resume(self, file: Path) -> None:
        journal = self.new_journal()
        history = journal.load(file, lambda warning: self.app.terminal.say(warning, "yellow"))
        self.app.agent.clear()
        self.journal, self.app.agent.history, self.workspace.plan = journal, history, list(journal.plan)
        self.app.terminal.say(f"Resumed {file.stem}: {first_task(file)}")


def first_task(file: Path) -> str:
    with suppress(UsageError, OSError):
        tasks = (str(record.get("text")) for record in read_records(file, lambda _: None) if record["type"] == "task")
        return " ".join(next(tasks, "").split())[:50]
    return "(cannot be opened by this version)"


def lasting_recall(redact: Callable[[str], str]) -> object:
    from prompt_toolkit.history import InMemoryHistory

    file, earlier = state_folder() / "recall.jsonl", []
    make_private(file.parent)
    file.touch(mode=0o600)
    for line in file.read_bytes().splitlines()[-1000:]:
        with suppress(ValueError):
            earlier.append(str(json.loads(line)))

    class Recall(InMemoryHistory):
        def store_string(self, string: str) -> None:
            with suppress(OSError), file.open("a") as stream:
                stream.write(json.dumps(redact(tools.scrub(string))) + "\n")

    return Recall(earlier)
