"""Commands that only look at the system: the list of processes, and the version of a well-known program."""

import functools
import os
import re
from collections.abc import Callable

from agent_extras.shell.place import Place

# BSD's e shows the environment. So does -e if ps cannot read the line otherwise, as in `ps -ex` or `ps -ef -o pid`.
FIELD = r"(?:pid|ppid|pgid|user|stat|state|etime|time|[%p]cpu|[%p]mem|rss|vsz|comm|cmd|command|args)"
COLUMNS = rf"o {FIELD}=?(?:,{FIELD}=?)*"
PROCESS_LIST = re.compile(
    rf"(?:-?[auxfwA]+|-e[fFlHw]*|-(?:e|A|ax)?{COLUMNS}|-f?p \d+(?:,\d+)*(?: -{COLUMNS})?|-{COLUMNS} -p \d+)?"
    rf"(?: --sort[= ]-?{FIELD})?"
)

PLAIN = "bash clang cmake curl docker g++ gcc java javac jq make node perl php pip pip3 psql python python3 ruby uv"
SHORT_FORMS = {"go": "version", "java": "-version", "python": "-V", "python3": "-V"}
SHORT_FORMS |= dict.fromkeys(["node", "npm", "php", "pnpm", "ruby", "yarn"], "-v")

# With one of these files a project chooses the program that really runs, or makes it download or write.
CHOSEN_BY = {
    "cargo": "rust-toolchain rust-toolchain.toml",
    "rustc": "rust-toolchain rust-toolchain.toml",
    "go": "go.mod go.work",
    "npm": ".npmrc",
    "pnpm": "package.json pnpm-workspace.yaml .npmrc",
    "yarn": "package.json .yarnrc .yarnrc.yml",
}


def ps_only_reads(words: list[str], place: Place) -> bool:
    return bool(PROCESS_LIST.fullmatch(" ".join(words)))


def asks_only_the_version(program: str, words: list[str], place: Place) -> bool:
    if words not in (["--version"], [SHORT_FORMS.get(program)]):
        return False
    folders = [place.folder, *place.folder.parents]
    return not any(os.path.lexists(folder / name) for folder in folders for name in CHOSEN_BY.get(program, "").split())


VERSION_RULES: dict[str, Callable[[list[str], Place], bool]] = {
    program: functools.partial(asks_only_the_version, program) for program in [*PLAIN.split(), *CHOSEN_BY]
}
