"""Other people's code: extras/*.py in the settings folder, installed packages, and modules added to EXTRAS.

Each may define `add_arguments(parser)` and `attach(app)`. One that fails is named with its line, and left out.
"""

import argparse
import functools
import importlib
import importlib.util
import inspect
import site
import sys
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

import agent_extras
from agent import App, ModelError, UsageError
from agent_extras.folders import settings_folder
from tools import Tool, ToolError

# EXTRAS as it is shipped. That list is the user's to edit, so it cannot tell what was taken out or added.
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
        "jobs",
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
OWN_MODULES = ("agent", "tools", "agent_extras", "__main__")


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
        """Later, as it works, a fault of its own ends only that call, command or task."""
        try:
            yield
        except (UsageError, ToolError, ModelError, EOFError, BrokenPipeError):  # each has a meaning for the caller
            raise
        except Exception as error:
            if not self.has_caused(error):
                raise
            raise UsageError(f"The extra {self.name} failed. {self.describe(error)}") from error

    def has_caused(self, error: Exception) -> bool:
        """False for one of gemloop's own errors that only passes through a wrapper."""
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_code is call_guarded.__code__:  # its function could not be called, as when it lacks `inner`
                return True
            if self.owns(frame) or module_of(frame).partition(".")[0] in OWN_MODULES:
                return self.owns(frame)
        return False

    def owns(self, frame: FrameType) -> bool:
        return f"{module_of(frame)}.".startswith(f"{self.module_name}.")

    def describe(self, error: BaseException) -> str:
        """Such as: /some/where/tally.py, line 3: NameError: name 'x' is not defined"""
        if isinstance(error, SyntaxError) and error.filename:
            return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
        return f"{self.place_of(error)}{type(error).__name__}: {error}"

    def place_of(self, error: BaseException) -> str:
        """Its last line that ran. If the fault showed only afterwards, the line where `attach` begins."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if self.owns(frame):
                return f"{frame.f_code.co_filename}, line {line}: "

        code = getattr(self.attach, "__code__", None)
        return f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""

    @property
    def attach(self) -> Any:
        """An entry point may name the function itself."""
        return self.module if callable(self.module) else getattr(self.module, "attach", None)


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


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
        if extra.attach and not extra.problem:
            attach_or_leave_no_trace(extra, app)
        if extra.problem:
            app.terminal.say(f"The extra {extra.name} is left out. {extra.problem}", "yellow")


def attach_or_leave_no_trace(extra: Extra, app: App) -> None:
    agent = app.agent
    owners = (app, agent, agent.model, agent.workspace)
    tables: list[dict[str, Any]] = [app.commands, agent.tools, *(vars(owner) for owner in owners)]
    before = [dict(table) for table in tables]

    with extra.catching():
        if inspect.iscoroutinefunction(extra.attach):
            raise TypeError("attach must not be async.")
        extra.attach(app)
        check_tables(app)

    for table, earlier in zip(tables, before, strict=True):
        if extra.problem:
            table.clear()
            table.update(earlier)
        else:
            guard_additions(extra, table, earlier, are_commands=table is app.commands)


def check_tables(app: App) -> None:
    """A wrong entry would fail every task, far from its cause."""
    for name, tool in app.agent.tools.items():
        if not isinstance(tool, Tool):
            raise TypeError(f"agent.tools[{name!r}] must be a Tool, such as Tool.of(function).")

    for name, command in app.commands.items():
        is_pair = isinstance(command, tuple | list) and len(command) == 2
        if not (is_pair and isinstance(command[0], str) and callable(command[1])):
            raise TypeError(f'A command is added as app.commands["/name"] = (description, function), unlike {name!r}.')


def guard_additions(extra: Extra, table: dict[str, Any], earlier: dict[str, Any], are_commands: bool) -> None:
    """So that a later fault in one of its commands or wrappers names the extra."""
    for name, value in table.items():
        if value is earlier.get(name):
            continue
        if are_commands:
            description, function = value
            table[name] = (description, functools.partial(call_guarded, extra, function))
        elif isinstance(value, functools.partial | FunctionType):
            table[name] = functools.partial(call_guarded, extra, value)


def call_guarded(extra: Extra, function: Callable[..., object], /, *arguments: object, **named: object) -> object:
    with extra.blamed():
        result = function(*arguments, **named)
    return iterate_guarded(extra, result) if isinstance(result, Generator) else result


def iterate_guarded(extra: Extra, events: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    with extra.blamed():
        return (yield from events)
