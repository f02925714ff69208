"""Keys as an extra of the App."""

import getpass
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from agent import GET_A_KEY, App, Gemini, UsageError
from agent_extras._seam import wrap
from agent_extras.settings.keys import find_key, save_key, saved_keys_file


def attach(app: App) -> None:
    model = app.agent.model
    names = ["GOOGLE_API_KEY", "GEMINI_API_KEY"] if isinstance(model, Gemini) else ["LLM_API_KEY"]
    if not model.key:
        model.key = find_key(names, app.agent.workspace.root, lambda text: app.terminal.say(text, "yellow"), True)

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
    if app.terminal.agrees(f"Save it in {saved_keys_file()}, for you alone to read?"):
        try:
            save_key(key)
        except OSError as error:
            app.terminal.say(f"The key could not be saved ({error.strerror}). It is used until you exit.", "yellow")
