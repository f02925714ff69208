"""The user's own extras."""

import argparse
import importlib
from types import ModuleType

import agent_extras
from agent import App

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


def chosen_names(no_extras: bool) -> list[str]:
    return [] if no_extras else list(agent_extras.EXTRAS)


def load(names: list[str]) -> list[ModuleType]:
    return [importlib.import_module(f"agent_extras.{name}") for name in names if name not in BUILT_IN]


def add_arguments(extras: list[ModuleType], parser: argparse.ArgumentParser) -> None:
    for extra in extras:
        if hasattr(extra, "add_arguments"):
            extra.add_arguments(parser)


def attach(extras: list[ModuleType], app: App) -> None:
    for extra in extras:
        if hasattr(extra, "attach"):
            extra.attach(app)
