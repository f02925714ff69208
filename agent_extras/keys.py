"""Finds the API key in keys.env or the workspace's .env, or asks for it. Nothing is exported."""

import getpass
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from agent import GET_A_KEY, App, Gemini, UsageError
from agent_extras._folders import read_text, save_private
from agent_extras._keyfiles import find_keys, saved_keys_file
from agent_extras._seam import wrap


def attach(app: App) -> None:
    model = app.agent.model
    names = ["GOOGLE_API_KEY", "GEMINI_API_KEY"] if isinstance(model, Gemini) else ["LLM_API_KEY"]
    if not model.key:
        sources = find_keys(app.agent.workspace.root, lambda message: app.terminal.say(message, "yellow"))
        model.key = next((source[name] for source in sources for name in names if name in source), "")

    @wrap(model, "check")
    def check(inner: Callable[[], None]) -> None:
        try:
            inner()
        except UsageError:
            if model.key or not isinstance(model, Gemini) or not (os.isatty(0) and sys.stderr.isatty()):
                raise
            app.terminal.say(f"No API key. {GET_A_KEY}\nOr paste it here; it will not be shown.", "")
            with suppress(EOFError):
                model.key = getpass.getpass("Key: ").strip().strip("\"'")
            inner()
            offer_to_save(app, model.key)


def offer_to_save(app: App, key: str) -> None:
    file = saved_keys_file()
    if app.terminal.agrees(f"Save it in {file}, for you alone to read?"):
        try:
            kept = read_text(file).rstrip("\n") + "\n" if file.exists() else ""
            save_private(file, f"{kept}GEMINI_API_KEY={key}\n")
            file.chmod(0o600)
        except OSError as error:
            app.terminal.say(f"The key could not be saved ({error.strerror}). It is used until you exit.", "yellow")
