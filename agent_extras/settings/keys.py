"""Finding an API key, saving one, and keeping keys out of what is stored. Nothing is ever exported."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent import UsageError
from agent_extras.files.repositories import repository_top
from agent_extras.folders import read_text, save_private, settings_folder
from tools import KEY_NAMES

Warn = Callable[[str], object]

SHORTEST_SECRET = 8  # a local server's "ollama" or "none" is a word, not a secret
REMOVED = "[key removed]"
KEY_NAME = re.compile(rf"\b(?:{'|'.join(KEY_NAMES)})\b")

# Google's two shapes of key: AIza and 35 characters, or AQ. and some 50. One that follows a letter is only
# a stretch of base64, unless that letter belongs to an escape such as \n.
NOT_IN_A_WORD = r"(?<!(?<!\\)[A-Za-z0-9+/]A)"
GOOGLE_KEY = re.compile(rf"A{NOT_IN_A_WORD}(?:Iza[\w-]{{35}}(?![\w+/=-])|Q\.[\w-]{{20,}})")


def find_key(names: Sequence[str], root: Path, warn: Warn, saved: bool) -> str:
    """The first key under one of these names, or "". Files are read only if `saved`."""
    for keys in key_sources(root, warn, saved):
        for name in names:
            if keys.get(name):
                return keys[name]
    return ""


def saved_keys_file() -> Path:
    return settings_folder() / "keys.env"


def save_key(key: str) -> Path:
    """Add a Gemini key to keys.env, for the owner alone to read."""
    file = saved_keys_file()
    kept = read_text(file).rstrip("\n") + "\n" if file.exists() else ""
    save_private(file, f"{kept}GEMINI_API_KEY={key}\n")
    file.chmod(0o600)
    return file


class Redactor:
    """Takes API keys out of text: those that it knows, and any that has the shape of Google's."""

    def __init__(self, root: Path, saved: bool) -> None:
        self.known: list[str] = []
        for keys in key_sources(root, lambda message: None, saved):
            for key in keys.values():
                self.add(key)

    def add(self, key: str) -> None:
        if len(key) >= SHORTEST_SECRET and key not in self.known:
            self.known = sorted([*self.known, key], key=len, reverse=True)  # one key may begin with another

    def __call__(self, text: str) -> str:
        for key in self.known:
            text = text.replace(key, REMOVED)
        return GOOGLE_KEY.sub(REMOVED, text)


def key_sources(root: Path, warn: Warn, saved: bool) -> Iterator[dict[str, str]]:
    """The variables, keys.env, then each .env up to the repository's root. A stranger's never beats one's own."""
    yield {name: os.getenv(name, "").strip() for name in KEY_NAMES}
    if not saved:
        return

    top = repository_top(root) or root
    folders = [folder for folder in (root, *root.parents) if folder.is_relative_to(top)]
    for file in [saved_keys_file(), *(folder / ".env" for folder in folders)]:
        if os.path.isfile(file):
            yield read_keys(file, warn)


def read_keys(file: Path, warn: Warn) -> dict[str, str]:
    try:
        lines = read_text(file).split("\n")
    except UsageError as error:
        warn(str(error))
        return {}

    keys = {}
    for number, line in enumerate(lines, 1):
        # The other lines belong to other programs. A mistake in one of them must not cost the key.
        if not (named := KEY_NAME.search(line)):
            continue

        from dotenv.parser import parse_stream

        name = named[0]
        setting = next(parse_stream(io.StringIO(line)))
        if setting.key == name and setting.value is not None and could_be_key(setting.value.strip()):
            keys[name] = setting.value.strip()
        elif setting.error or name in (setting.key or "").split(":"):  # as in YAML, or PowerShell's $env:
            warn(f"{file}, line {number}: expected {name}=key, with matching quotes or none.")
    return keys


def could_be_key(value: str) -> bool:
    """Not so if it holds a space, a stray quote, or a $ that only a shell would fill in."""
    return value.isascii() and value.isprintable() and not set(value) & set(" \"'$")
