"""API keys that are kept in files: the user's own keys.env, and a workspace's .env."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from agent import App, UsageError
from agent_extras._folders import read_text, settings_folder
from tools import KEY_NAMES

KEY_LINE = re.compile(rf"\s*(?:export\s+)?({'|'.join(KEY_NAMES)})\b(.*)")
VALUE = re.compile(r"""\s*=\s*(["']?)((?:(?!["'$])[!-~])*)\1\s*;?\s*(?:#.*)?""")


def saved_keys_file() -> Path:
    return settings_folder() / "keys.env"


def find_keys(root: Path, complain: Callable[[str], object] = lambda message: None) -> list[dict[str, str]]:
    """The keys of the environment, keys.env and .env: in that order, so a stranger's .env never beats one's own."""
    sources = [{name: os.environ[name] for name in KEY_NAMES if os.getenv(name)}]
    for file in filter(os.path.isfile, [saved_keys_file(), root / ".env"]):
        sources.append({})
        try:
            lines = read_text(file).split("\n")
        except UsageError as error:
            complain(str(error))
            continue
        for number, line in enumerate(lines, 1):  # other lines belong to other programs, and may hold anything
            if named := KEY_LINE.match(line):
                if not (value := VALUE.fullmatch(named[2])):
                    complain(f"{file}, line {number}: expected {named[1]}=key, with matching quotes or none.")
                elif value[2]:
                    sources[-1][named[1]] = value[2]
    return sources


def redactor(app: App) -> Callable[[str], str]:
    """A function that takes API keys out of text that is about to be stored."""
    known = {key for source in find_keys(app.agent.workspace.root) for key in source.values()}

    def redact(text: str) -> str:
        for key in known | {app.agent.model.key}:
            if len(key) >= 8:  # a local server's "ollama" or "none" is a word, not a secret
                text = text.replace(key, "[key removed]")
        return re.sub(r"(?<![A-Za-z0-9+/])AIza[\w-]{35}(?![\w+/=-])", "[key removed]", text)

    return redact
