"""Asks for the API key if there is none, and offers to save it."""

import os
import sys
from contextlib import suppress

from agent import GET_A_KEY, Gemini, UsageError
from agent_extras.session.session import Session
from agent_extras.settings.keys import save_key, saved_keys_file
from agent_extras.terminal.screen import Screen


def check_key(session: Session, screen: Screen) -> None:
    """Raises UsageError if no request could be sent."""
    model = session.agent.model
    try:
        model.check()
    except UsageError:
        can_ask = session.options.has("keys") and os.isatty(0) and sys.stderr.isatty()
        if model.key or not isinstance(model, Gemini) or not can_ask:
            raise

        model.key = ask_for_key(screen)
        model.check()
        session.shared.redact.add(model.key)
        offer_to_save(model.key, screen)


def ask_for_key(screen: Screen) -> str:
    import getpass

    screen.say(f"No API key. {GET_A_KEY}\nOr paste it here; it will not be shown.", "")
    with suppress(EOFError):
        return getpass.getpass("Key: ").strip().strip("\"'")
    return ""


def offer_to_save(key: str, screen: Screen) -> None:
    if screen.agrees(f"Save it in {saved_keys_file()}, for you alone to read?"):
        try:
            save_key(key)
        except OSError as error:
            screen.say(f"The key could not be saved ({error.strerror}). It is used until you exit.", "yellow")
