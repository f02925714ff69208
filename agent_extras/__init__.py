"""Optional capabilities, one file for each. agent.py loads this package if it lies beside it.

An extra is a module with `attach(app)`, and `add_arguments(parser)` if it has flags. It works by wrapping or
replacing attributes of the App and its Agent. Modules whose names begin with _ are helpers that extras share.
"""

import argparse
import importlib

from agent import App

# A later extra wraps an earlier one, and so acts before it on the way in and after it on the way out.
EXTRAS = [
    "openai_compatible",  # first, because it replaces the model that others wrap
    "settings",
    "keys",
    "allow",
    "skills",
    "mcp_servers",
    "sandbox",
    "conversations.legacy_compaction",
    "check",
    "attachments",
    "undo",
    "receipt",
    "markdown",
    "line_editor",
    "drafts",
    "introspection",
    "conversations",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in EXTRAS:
        extra = importlib.import_module(f"{__name__}.{name}")
        if hasattr(extra, "add_arguments"):
            extra.add_arguments(parser)


def attach(app: App) -> None:
    for name in EXTRAS:
        extra = importlib.import_module(f"{__name__}.{name}")
        if hasattr(extra, "attach"):
            extra.attach(app)
