"""The user's git repository, as far as /commit needs it. Their settings, filters, hooks and signing all apply."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agent import UsageError
from agent_extras.files.repositories import git_folder, repository_top
from agent_extras.programs import find_program, git
from agent_extras.undo import FileVersion
from tools import KEY_NAMES

UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "index.lock")
FILE, PROGRAM, LINK = "100644", "100755", "120000"


class Entry(NamedTuple):
    """A file in a commit or in the index."""

    mode: str
    id: str


class Repository:
    def __init__(self, root: Path) -> None:
        top, program = repository_top(root), find_program("git", root)
        if not top or not program:
            raise UsageError("The workspace is not in a git repository." if program else "git is not installed.")
        self.top, self.program = top, program
        if any((git_folder(top) / name).exists() for name in UNFINISHED) or self.run("ls-files", "--unmerged"):
            raise UsageError("git is in the middle of something, such as a merge. Finish that first.")

        self.tracks_modes = git(top, "config", "--bool", "core.fileMode") != "false\n"
        self.tree = cache(self.read_tree)
        self.store = cache(self.write_blob)

    def run(self, *arguments: str, given: bytes = b"", index: Path | None = None, fine: int = 0) -> bytes:
        """The output. An exit code above `fine` raises UsageError with git's own words."""
        environment = {name: value for name, value in os.environ.items() if name not in KEY_NAMES}
        environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
        command = [self.program, *arguments]
        done = subprocess.run(command, cwd=self.top, env=environment, input=given, capture_output=True)
        if not 0 <= done.returncode <= fine:
            said = (done.stdout + done.stderr).decode(errors="replace").strip()[-4000:]
            raise UsageError(f"git {arguments[0]} failed with exit code {done.returncode}.\n{said}".strip())
        return done.stdout

    def head(self) -> str:
        """Empty before the first commit."""
        return self.run("rev-parse", "--quiet", "--verify", "HEAD", fine=1).decode().strip()

    def read_tree(self, commit: str) -> dict[str, Entry]:
        rows = (git(self.top, "ls-tree", "-rz", commit) or "").split("\0")[:-1] if commit else []
        return {path: Entry(*facts.split()[::2]) for facts, path in (row.split("\t", 1) for row in rows)}

    def staged(self) -> dict[str, Entry]:
        rows = os.fsdecode(self.run("ls-files", "-sz")).split("\0")[:-1]
        return {path: Entry(*facts.split()[:2]) for facts, path in (row.split("\t", 1) for row in rows)}

    def ignored(self, paths: Iterable[str]) -> set[str]:
        names = os.fsencode("".join(f"./{path}\0" for path in paths))  # a leading colon would be pathspec magic
        found = os.fsdecode(self.run("check-ignore", "-z", "--stdin", given=names, fine=1))
        return {path.removeprefix("./") for path in found.split("\0")}

    def read(self, entry: Entry | None) -> bytes:
        return self.run("cat-file", "blob", entry.id) if entry else b""

    def write_blob(self, data: bytes, path: str = "") -> str:
        """With a path, the content passes through that path's filters, such as autocrlf or LFS."""
        filters = f"--path={path}" if path else "--no-filters"
        return self.run("hash-object", "-w", "--stdin", filters, given=data).decode().strip()

    def entry_for(self, path: str, version: FileVersion | None, committed: Entry | None) -> Entry | None:
        """What `git add` would make of a working file."""
        if not version or version.data is None or stat.S_ISDIR(version.mode):
            return None
        if stat.S_ISLNK(version.mode):
            return Entry(LINK, self.store(version.data))

        mode = PROGRAM if version.mode & stat.S_IXUSR else FILE
        if not self.tracks_modes:
            mode = committed.mode if committed else FILE
        keeps_crlf = b"\r\n" in version.data and b"\r\n" in self.read(committed)  # as git does, once it is committed
        return Entry(mode, self.store(version.data, "" if keeps_crlf else path))

    def stage(self, entries: Mapping[str, Entry | None], index: Path | None = None) -> None:
        removed = Entry("0", "0" * len(self.store(b"")))
        rows = "".join(f"{' '.join(entry or removed)}\t{path}\0" for path, entry in entries.items())
        self.run("update-index", "-z", "--index-info", given=os.fsencode(rows), index=index)

    def commit(self, entries: Mapping[str, Entry | None], message: str) -> set[str]:
        """Commit HEAD with these entries, from an index of its own. Returns the working files that differed from it."""
        with tempfile.TemporaryDirectory() as folder:
            index, own_index = Path(folder, "index"), git_folder(self.top) / "index"
            if own_index.exists():  # its times spare git from reading every file, and it knows a sparse checkout
                shutil.copy2(own_index, index)
            self.run("read-tree", *(["--reset", "HEAD"] if self.head() else ["--empty"]), index=index)
            self.stage(entries, index)
            differing = self.run("ls-files", "-z", "--modified", "--others", "--exclude-standard", index=index)
            self.run("commit", "--quiet", "--file=-", given=message.encode(errors="replace"), index=index)
        return set(os.fsdecode(differing).split("\0"))
