"""/undo, /redo and /diff, for what commands changed as well as for edits.

The workspace is captured just before and just after each approved call that can change something. The difference
is the agent's doing, and nothing else is. It also gives the result its `changed_files`.
"""

import argparse
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import tools
from agent import App, Notice, ToolCall, UsageError, diff_style
from agent_extras._changes import Changes, apply, diffs, line_counts, load_all, prune
from agent_extras._folders import cannot_store, save_private
from agent_extras._keyfiles import redactor
from agent_extras._seam import Events, Run, wrap
from agent_extras._snapshots import State, Store
from agent_extras._survey import NotCovered, some_of, statuses
from tools import Request

CLOCK_SLACK_NS = 20_000_000  # files are stamped by a coarser clock than time.time_ns()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--undo", action="store_true", help="take back the last task that changed the workspace, and exit")
    add("--redo", action="store_true", help="reverse the last undo, and exit")


def attach(app: App) -> None:
    recorder = Recorder(app)
    wrap(app, "run")(recorder.run)
    wrap(app.agent, "approve")(recorder.approve)
    wrap(app.agent, "execute")(recorder.execute)
    app.commands["/undo"] = ("take back the last task that changed files", lambda _: travel(app, undo=True))
    app.commands["/redo"] = ("reverse the last /undo", lambda _: travel(app, undo=False))
    app.commands["/diff"] = ("show the last task's changes", lambda _: show_diff(app))
    if app.args.undo or app.args.redo:
        if app.args.task:
            raise UsageError("--undo and --redo take no task.")
        wrap(app, "start")(lambda _: travel(app, undo=app.args.undo))


class Recorder:
    def __init__(self, app: App) -> None:
        self.app, self.store = app, Store(app.agent.workspace.root)
        self.changes = Changes("")
        self.opened = self.surveyed = False  # in this task; one that only reads does neither
        self.complete = True  # every change of this task was noticed
        self.watched: set[str] = set()  # every path that a command of this session could have changed
        self.said: set[str] = set()

    def run(self, inner: Run, task: str) -> Events:
        self.changes = Changes(" ".join(redactor(self.app)(task).split())[:80])
        self.opened, self.surveyed, self.complete = False, False, True
        untold = self.store.folder / "untold.txt"
        if self.app.agent.history and os.path.exists(untold):
            self.app.agent.tell(untold.read_text(encoding="utf-8"))
            untold.unlink()
        try:
            yield from inner(task)
        finally:
            self.report()

    def report(self) -> None:
        facts = self.app.agent.result.extra
        facts |= {"changed_files": self.changes.files(), "changed_lines": {}, "changes_known": self.complete}
        if self.changes.paths and self.store.usable:
            with suppress(OSError, UsageError):
                facts["changed_lines"] = line_counts(self.store, self.changes)
                prune(self.store)

    def warn(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            self.app.render(Notice(text))

    def open(self) -> None:
        if not self.opened:
            self.opened, self.changes.head = True, head_of(self.store.root)
            try:
                self.store.open()
            except NotCovered as reason:
                self.warn(f"Changes cannot be undone: {reason}.")
            except OSError as error:
                cannot_store(self.app, error)

    def covers(self, file: Path) -> bool:
        return file.is_relative_to(self.store.root) and ".git" not in file.relative_to(self.store.root).parts

    def approve(self, inner: Callable[[Request], object], request: Request) -> object:
        """Say what undo will not cover while the person can still say no."""
        if request.changes and not self.app.args.read_only:
            self.open()
            if request.path and not self.covers(request.path):
                self.warn(f"Undo does not cover {request.path}.")
            elif not request.path and not self.surveyed and self.store.usable:
                self.surveyed = True
                try:
                    uncovered = some_of(self.store.survey(self.watched).uncovered())
                    named = uncovered and f", or what is ignored or over 20 MB: {uncovered}"
                    self.warn(f"Undo does not cover .git or anything outside the workspace{named}.")
                except NotCovered as reason:
                    self.warn(f"Undo covers edits here, but not commands: {reason}.")
        return inner(request)

    def execute(self, inner: Callable[..., object], call: ToolCall, approved: Request | None) -> object:
        if not approved or not approved.changes:
            return inner(call, approved)
        self.open()
        with ExitStack() as watching:
            try:
                watching.enter_context(self.watch_file(approved.path) if approved.path else self.watch_everything())
            except NotCovered as reason:
                self.complete = False
                self.warn(f"Undo covers edits here, but not commands: {reason}.")
            except OSError as error:
                self.complete = self.store.usable = False
                cannot_store(self.app, error)
            # The sandbox approves calls on the strength of undo. Without it, the person has to.
            unprotected = not (self.complete and self.store.usable)
            if unprotected and getattr(self.app.args, "sandbox", False) and self.app.confirm(approved) is not True:
                raise tools.ToolError("Not run: it could not be undone, and the user did not approve it.")
            return inner(call, approved)

    @contextmanager
    def watch_file(self, file: Path) -> Iterator[None]:
        """An edit names its file, so this works for an ignored one, and in a workspace of any size."""
        inside = [place for place in [file, *file.parents] if self.covers(place) and place != self.store.root]
        paths = [place.relative_to(self.store.root).as_posix() for place in inside] if self.covers(file) else []
        before = self.store.capture_paths(paths)
        try:
            yield
        finally:
            with self.recording():
                self.record(before, self.store.capture_paths(paths))

    @contextmanager
    def watch_everything(self) -> Iterator[None]:
        earlier = self.store.survey(self.watched)
        before, began = self.store.capture(earlier.found, whole=True), time.time_ns() - CLOCK_SLACK_NS
        self.watched.update(before)
        try:
            yield
        finally:
            with self.recording():
                try:
                    found = self.store.survey(self.watched).found
                except NotCovered:  # it has outgrown the limits; what it did to the old files is still worth having
                    found, self.complete = statuses(self.store.root, before), False
                # A file that is no longer ignored is not thereby new.
                found = {path: s for path, s in found.items() if path in before or not earlier.is_ignored(path)}
                after, known = self.store.capture(found, whole=True), {state.content for state in before.values()}
                unknown = {path: state.content for path, state in after.items() if state.content not in known}
                self.changes.arrived += [
                    blob for path, blob in unknown.items() if blob and found[path].st_mtime_ns < began
                ]
                self.record(before, after)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The call has run. Its record must be finished, and trouble with that must not pass for its result."""
        try:
            with uninterrupted():
                yield
        except OSError as error:
            self.complete = False
            cannot_store(self.app, error)

    def record(self, before: dict[str, State], after: dict[str, State]) -> None:
        if self.changes.add(before, after) and self.store.usable:
            self.changes.save(self.store)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and its kin take effect when this ends."""
    caught: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    usual = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for number in caught[:1]:
            signal.raise_signal(number)


def head_of(root: Path) -> str:
    return (tools.git(root, "rev-parse", "--quiet", "--verify", "HEAD") or "").strip()


def open_store(app: App) -> Store:
    store = Store(app.agent.workspace.root)
    try:
        store.open()
    except (NotCovered, OSError) as reason:
        raise UsageError(f"Undo is not available: {reason}.") from None
    return store


def travel(app: App, undo: bool) -> int:
    """Undo or redo one task. Returns the exit code."""
    store, verb, say = open_store(app), "undo" if undo else "redo", app.terminal.say
    tasks = load_all(store)
    last_done = max((n for n, task in enumerate(tasks) if not task.undone), default=-1)
    redoable = [task for task in tasks[last_done + 1 :] if task.undone > int(tasks[-1].name.removesuffix(".json"))]
    if not (candidates := tasks[last_done : last_done + 1] if undo else redoable):
        say(f"There is nothing to {verb}.", "")
        return 1
    changes = candidates[0]
    if changes.head != head_of(store.root):
        say(f"The repository's HEAD has moved since that task began. {verb.title()} changes files only.", "yellow")
        if not app.terminal.agrees("Go on?"):
            say("Nothing was changed: that needs a yes on a terminal.", "")
            return 4
    with uninterrupted():
        outcome = apply(store, changes, undo)
        if not outcome.failed:
            changes.undone = time.time_ns() if undo else 0
            changes.save(store)
    lines = [f'{"Undid" if undo else "Redid"} "{changes.task}": {some_of(outcome.restored, 20) or "no files"}']
    lines += [f"Skipped {path}: {why}." for path, why in outcome.skipped.items()]
    for line in lines:
        say(line, "yellow" if line.startswith("Skipped") else "")
    untold = store.folder / "untold.txt"  # a file, because the conversation may be taken up by a later process
    earlier = untold.read_text(encoding="utf-8") if untold.exists() else ""
    news = "\n".join([f"[The user ran {verb}. Read these files again before you rely on them.]", *lines[:50], ""])
    save_private(untold, tools.scrub(earlier + news)[-5000:])
    return int(outcome.failed)


def show_diff(app: App) -> None:
    store = open_store(app)
    if not (done := [task for task in load_all(store) if not task.undone]):
        raise UsageError("No task has changed anything.")
    for path, diff in diffs(store, done[-1]):
        before, after = done[-1].paths[path]
        what = "changed" if before and after else "created" if after else "deleted"
        if before and after and before.mode != after.mode:
            what += f", mode {before.mode & 0o7777:o} to {after.mode & 0o7777:o}"
        app.terminal.say(f"{path} ({what})", "bold")
        for line in ("(binary or large)" if diff is None else diff).splitlines():
            app.terminal.say(line, diff_style(line))
