"""Attaches undo to the command line's App."""

import argparse
import shlex
from collections.abc import Callable

import tools
from agent import App, Notice, ToolCall, UsageError
from agent_extras._keyfiles import redactor
from agent_extras._seam import Events, Run, wrap
from agent_extras.undo.changes import diff_lines
from agent_extras.undo.history import Outcome
from agent_extras.undo.service import Undo
from tools import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--undo", action="store_true", help="take back the last task that changed the workspace, and exit")
    add("--redo", action="store_true", help="reverse the last undo, and exit")


def attach(app: App) -> None:
    def warn(text: str) -> None:
        app.render(Notice(text))

    undo = Undo(app.agent.workspace.root, warn)
    app.undo = undo  # type: ignore[attr-defined]
    task_ids = []

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        task_ids.append(undo.begin_task(redactor(app)(task)))
        if app.agent.history and (news := undo.take_news()):
            app.agent.tell(news)
        yield from inner(task)

    @wrap(app.agent, "approve")
    def approve(inner: Callable[[Request], object], request: Request) -> object:
        if request.changes and not app.args.read_only:
            for warning in undo.prepare(request).warnings:
                warn(warning)
        return inner(request)

    @wrap(app.agent, "execute")
    def execute(inner: Callable[..., object], call: ToolCall, approved: Request | None) -> object:
        if not approved or not approved.changes:
            return inner(call, approved)

        with undo.watch(approved) as cover:
            for warning in cover.warnings:
                warn(warning)
            unprotected = not cover.complete and not approved.path and getattr(app.args, "sandbox", False)
            if unprotected and app.confirm(approved) is not True:
                raise tools.ToolError("Not run: it could not be undone, and the user did not approve it.")
            return inner(call, approved)

    def show(outcome: Outcome) -> int:
        for line in outcome.lines():
            app.terminal.say(line, "yellow" if line.startswith(("Skipped", "Kept")) else "")
        return outcome.exit_code

    def undo_command(words: str) -> int:
        return show(undo.undo(*split(words), agrees=app.terminal.agrees))

    def redo_command(words: str) -> int:
        if words:
            raise UsageError("/redo takes no argument.")
        return show(undo.redo(agrees=app.terminal.agrees))

    def diff_command(words: str) -> None:
        for line, style in diff_lines(undo.diff(task_ids=task_ids) if words == "all" else undo.diff(split(words))):
            app.terminal.say(line, style)

    app.commands["/undo"] = ("take back the last task that changed files, or just some paths", undo_command)
    app.commands["/redo"] = ("reverse the last /undo", redo_command)
    app.commands["/diff"] = ("show the changes of the last task, of some paths, or all", diff_command)
    if app.args.undo or app.args.redo:
        if app.args.task:
            raise UsageError("--undo and --redo take no task.")
        wrap(app, "start")(lambda _: (undo_command if app.args.undo else redo_command)(""))


def split(words: str) -> list[str]:
    try:
        return shlex.split(words)
    except ValueError as error:
        raise UsageError(f"Cannot read those paths: {error}.") from None
