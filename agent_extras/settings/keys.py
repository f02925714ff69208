"""Finding an API key, saving one, and keeping keys out of what is stored. Nothing is ever exported."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent import UsageError
from agent_extras.files.repositories import folders_from_top
from agent_extras.folders import read_text, save_private, settings_folder
from tools import KEY_NAMES

Warn = Callable[[str], object]

GEMINI_NAMES = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
SHORTEST_SECRET = 8  # a local server's "ollama" or "none" is a word, not a secret
REMOVED = "[key removed]"
KEY_NAME = re.compile(rf"\b(?:{'|'.join(KEY_NAMES)})\b")

# Google's two shapes of key: AIza and 35 characters, or AQ. and some 50. One that follows a letter is only
# a stretch of base64, unless that letter belongs to an escape such as \n.
NOT_IN_A_WORD = r"(?<!(?<!\\)[A-Za-z0-9+/]A)"
GOOGLE_KEY = re.compile(rf"A{NOT_IN_A_WORD}(?:Iza[\w-]{{35}}(?![\w+/=-])|Q\.[\w-]{{20,}})")


def find_key(names: Sequence[str], root: Path, warn: Warn, saved: bool) -> str:
    """The first key under one of these names, or "". Files are read only if `saved`."""
    for _, keys in key_sources(root, warn, saved):
        for name in names:
            if keys.get(name):
                return keys[name]
    return ""


def origin_of(key: str, root: Path, saved: bool) -> tuple[str, Path | None]:
    """The name under which a key is found, and its file unless it is a variable. The name is "" if it is nowhere."""
    for file, keys in key_sources(root, lambda message: None, saved):
        for name in keys:
            if key and keys[name] == key:
                return name, file
    return "", None


def saved_keys_file() -> Path:
    return settings_folder() / "keys.env"


def save_key(key: str, name: str = "GEMINI_API_KEY") -> Path:
    """Put a key in keys.env, for the owner alone to read, in place of any that it holds for that provider."""
    file = saved_keys_file()
    names = "|".join(GEMINI_NAMES if name in GEMINI_NAMES else [name])
    lines = read_text(file).splitlines() if file.exists() else []
    kept = [line for line in lines if not re.match(rf"\s*(export\s+)?({names})\s*=", line)]
    save_private(file, "\n".join([*kept, f"{name}={key}\n"]))
    file.chmod(0o600)
    return file


class Redactor:
    """Takes API keys out of text: those that it knows, and any that has the shape of Google's."""

    def __init__(self, root: Path, saved: bool) -> None:
        self.known: list[str] = []
        for _, keys in key_sources(root, lambda message: None, saved):
            for key in keys.values():
                self.add(key)

    def add(self, key: str) -> None:
        if len(key) >= SHORTEST_SECRET and key not in self.known:
            self.known = sorted([*self.known, key], key=len, reverse=True)  # one key may begin with another

    def __call__(self, text: str) -> str:
        for key in self.known:
            text = text.replace(key, REMOVED)
        return GOOGLE_KEY.sub(REMOVED, text)


def key_sources(root: Path, warn: Warn, saved: bool) -> Iterator[tuple[Path | None, dict[str, str]]]:
    """The variables, keys.env, then each .env up to the repository's root. A stranger's never beats one's own."""
    yield None, {name: os.getenv(name, "").strip() for name in KEY_NAMES}
    if not saved:
        return

    for file in [saved_keys_file(), *(folder / ".env" for folder in reversed(folders_from_top(root)))]:
        if os.path.isfile(file):
            yield file, read_keys(file, warn)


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
