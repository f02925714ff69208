"""Other people's code: extras/*.py in the settings folder, installed packages, and modules added to EXTRAS.

Each may define `add_arguments(parser)` and `attach(app)`. One that fails is named with its line, and left out.
"""

import argparse
import functools
import importlib
import importlib.util
import site
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import agent_extras
from agent import App, UsageError
from agent_extras._seam import Run, wrap
from agent_extras.folders import settings_folder
from agent_extras.session.events import Events

BUILT_IN = frozenset(
    [
        "openai_compatible",
        "settings",
        "keys",
        "allow",
        "skills",
        "mcp_servers",
        "sandbox",
        "compaction",
        "check",
        "attachments",
        "undo",
        "receipt",
        "markdown",
        "line_editor",
        "drafts",
        "introspection",
        "conversations",
        "replay",
        "web",
        "direct",
        "output_schema",
        "acp",
    ]
)


@dataclass
class Extra:
    name: str
    module_name: str
    module: object = None
    problem: str = ""

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except UsageError:  # which is how an extra asks to stop
            raise
        except (Exception, SystemExit) as error:
            self.problem = self.describe(error)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Later, as it works, a fault of its own ends only that command or task."""
        try:
            yield
        except (UsageError, EOFError, BrokenPipeError):
            raise
        except Exception as error:
            if not self.place_of(error):
                raise
            raise UsageError(f"The extra {self.name} failed. {self.describe(error)}") from error

    def describe(self, error: BaseException) -> str:
        """Such as: /some/where/tally.py, line 3: NameError: name 'x' is not defined"""
        if isinstance(error, SyntaxError) and error.filename:
            return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
        return f"{self.place_of(error)}{type(error).__name__}: {error}"

    def place_of(self, error: BaseException) -> str:
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            if f"{frame.f_globals.get('__name__')}.".startswith(f"{self.module_name}."):
                place = f"{frame.f_code.co_filename}, line {line}: "
        return place


def chosen_names(no_extras: bool) -> list[str]:
    return [] if no_extras else list(agent_extras.EXTRAS)


# Finding and loading


def load(names: list[str]) -> list[Extra]:
    extras = []
    for extra, importer in [*listed(names), *installed(), *in_settings_folder()]:
        with extra.catching():
            extra.module = importer()
        extras.append(extra)
    return extras


Found = Iterator[tuple[Extra, Callable[[], object]]]


def listed(names: list[str]) -> Found:
    for name in names:
        if name not in BUILT_IN:
            module_name = f"agent_extras.{name}"
            yield Extra(name, module_name), functools.partial(importlib.import_module, module_name)


def installed() -> Found:
    from importlib.metadata import entry_points

    for point in entry_points(group="gemloop.extras"):
        if point.dist and not lies_in_workspace(Path(str(point.dist.locate_file(""))).resolve()):
            yield Extra(point.name, point.module), point.load


def lies_in_workspace(folder: Path) -> bool:
    """PYTHONPATH=. makes a workspace's files look installed. Our own environment may lie there too, and is trusted."""
    own_folders = [Path(one).resolve() for one in [*site.getsitepackages(), site.getusersitepackages()]]
    return folder not in own_folders and folder.is_relative_to(Path.cwd())


def in_settings_folder() -> Found:
    for file in sorted((settings_folder() / "extras").glob("[!.]*.py")):  # editors keep their locks under dot names
        module_name = f"gemloop_extra_{file.stem}"  # so that a file named json.py hides nothing
        yield Extra(file.stem, module_name), functools.partial(import_file, module_name, file)


def import_file(module_name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec and spec.loader
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


# Giving them their turn


def add_arguments(extras: list[Extra], parser: argparse.ArgumentParser) -> None:
    for extra in extras:
        with extra.catching():
            getattr(extra.module, "add_arguments", lambda _: None)(parser)


def attach(extras: list[Extra], app: App) -> None:
    for extra in extras:
        if not extra.problem:
            attach_or_leave_no_trace(extra, app)
        if extra.problem:
            app.terminal.say(f"The extra {extra.name} is left out. {extra.problem}", "yellow")


def attach_or_leave_no_trace(extra: Extra, app: App) -> None:
    agent = app.agent
    owners = (app, agent, agent.model, agent.workspace)
    tables: list[dict[str, Any]] = [app.commands, agent.tools, *(vars(owner) for owner in owners)]
    before = [dict(table) for table in tables]
    earlier_commands = dict(app.commands)

    with extra.catching():
        # An entry point may name the function itself.
        (extra.module if callable(extra.module) else getattr(extra.module, "attach", lambda _: None))(app)
        for name, (description, function) in list(app.commands.items()):
            if earlier_commands.get(name) != (description, function):
                app.commands[name] = (description, functools.partial(run_command_of, extra, function))
        if "run" in vars(app):
            wrap(app, "run")(functools.partial(run_task_with, extra))

    if extra.problem:
        for table, contents in zip(tables, before, strict=True):
            table.clear()
            table.update(contents)


def run_command_of(extra: Extra, function: Callable[[str], object], words: str) -> object:
    with extra.blamed():
        return function(words)


def run_task_with(extra: Extra, run: Run, task: str) -> Events:
    with extra.blamed():
        yield from run(task)
