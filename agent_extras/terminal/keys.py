"""Asks for the API key if there is none or a saved one is refused, and offers to save it."""

import os
import sys
from contextlib import suppress

from agent import GET_A_KEY, Gemini, Model, UsageError
from agent_extras.session.session import Session
from agent_extras.settings.keys import could_be_key, origin_of, save_key, saved_keys_file
from agent_extras.terminal.screen import Screen


def can_ask(session: Session) -> bool:
    return session.options.has("keys") and os.isatty(0) and sys.stderr.isatty()


def check_key(session: Session, screen: Screen) -> None:
    """Raises UsageError if no request could be sent."""
    model = session.agent.model
    try:
        model.check()
    except UsageError:
        if model.key or not isinstance(model, Gemini) or not can_ask(session):
            raise

        screen.say(f"No API key. {GET_A_KEY}\nOr paste it here; it will not be shown.", "")
        model.key = read_key(screen)
        model.check()
        session.shared.redact.add(model.key)
        if screen.agrees(f"Save it in {saved_keys_file()}, for you alone to read?"):
            save(model, screen)


def offer_new_key(session: Session, screen: Screen) -> None:
    """After a task that failed. A variable beats any file, so a key from one cannot be replaced here."""
    refused, session.agent.refused_key = session.agent.refused_key, ""
    _, file = origin_of(refused, session.agent.workspace.root, saved=True)
    if file and can_ask(session) and screen.agrees(f"Replace it? The new key is saved in {saved_keys_file()}."):
        enter_key(session, screen)


def enter_key(session: Session, screen: Screen) -> bool:
    """Ask for a key, use it from now on, and save it. Returns whether it was saved."""
    model = session.agent.model
    source = ", from https://aistudio.google.com/apikey" if isinstance(model, Gemini) else ""
    screen.say(f"Paste the key{source}. It will not be shown, and is saved in {saved_keys_file()}.", "")
    if not (key := read_key(screen)) or not could_be_key(key):
        screen.say("That is no key, so nothing is changed.", "yellow")
        return False

    model.key = key
    if isinstance(model, Gemini):
        model.client = None  # it holds the old key
    session.shared.redact.add(key)
    return save(model, screen)


def read_key(screen: Screen) -> str:
    import getpass

    with suppress(EOFError), screen.handed_over():
        return getpass.getpass("Key: ").strip().strip("\"'")
    return ""


def save(model: Model, screen: Screen) -> bool:
    try:
        save_key(model.key, "GEMINI_API_KEY" if isinstance(model, Gemini) else "LLM_API_KEY")
    except OSError as error:
        screen.say(f"The key could not be saved ({error.strerror}). It is used until you exit.", "yellow")
        return False
    return True
