"""Which processes have a file open, as far as the system tells: /proc on Linux, lsof on a Mac, nothing on Windows."""

import os
import stat
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_extras.undo.spelling import folded

LSOF = "/usr/sbin/lsof"


class Holder(NamedTuple):
    pid: int
    program: str
    writes: bool

    def __str__(self) -> str:
        return f"{self.program} (process {self.pid})"


def holders_in(root: Path) -> dict[str, list[Holder]]:
    """By each open file's folded path from the root, since the system may give it as the process spelled it."""
    top = os.path.join(root, "")
    holders = defaultdict(list)
    for file, holder in from_proc(top) if sys.platform == "linux" else from_lsof():
        if file.startswith(top):
            holders[folded(file.removeprefix(top).removesuffix(" (deleted)"))].append(holder)
    return dict(holders)


def from_proc(top: str) -> Iterator[tuple[str, Holder]]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if (file := os.readlink(link)).startswith(top):
                        program = os.fsdecode((process / "comm").read_bytes()).strip()
                        yield file, Holder(int(process.name), program, bool(link.lstat().st_mode & stat.S_IWUSR))


def from_lsof() -> Iterator[tuple[str, Holder]]:
    """Each line is one field: a process's ID and command, and then the access and name of each of its files."""
    with suppress(OSError, subprocess.TimeoutExpired):
        argv = [LSOF, "-nPw", "-Fpcan"]
        listing = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
        fields: dict[str, str] = {}
        for line in os.fsdecode(listing).splitlines():
            fields[line[:1]] = line[1:]
            if line.startswith("n"):
                yield fields["n"], Holder(int(fields["p"]), fields["c"], fields.get("a") in ("w", "u"))
