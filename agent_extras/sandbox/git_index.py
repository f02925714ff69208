"""A tracked secret looks empty in the sandbox, so git would call it modified, and `git diff` would print its lines.

Commands therefore see a copy of the index, in which such files are marked as unchanged.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from agent_extras.files.repositories import git_folder, repository_top
from agent_extras.programs import git


class IndexCopies:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.known: dict[tuple[object, ...], Path | None] = {}

    def for_secrets(self, secrets: list[Path]) -> dict[Path, Path]:
        """The copy for each index that tracks one of these."""
        by_repository: dict[Path, list[str]] = {}
        for secret in secrets:
            if top := repository_top(secret.parent):
                by_repository.setdefault(top, []).append(str(secret))

        copies = {}
        for top, paths in by_repository.items():
            with suppress(OSError):  # a new repository has no index
                index = (git_folder(top) / "index").resolve()
                status = index.stat()
                version = (index, status.st_ino, status.st_ctime_ns, *paths)
                if version not in self.known:
                    self.known[version] = self.make_copy(top, index, paths)
                if copy := self.known[version]:
                    copies[index] = copy
        return copies

    def make_copy(self, top: Path, index: Path, secrets: list[str]) -> Path | None:
        tracked = git(top, "--literal-pathspecs", "ls-files", "-z", "--", *secrets)
        if not tracked:
            return None

        copy = Path(shutil.copyfile(index, Path(tempfile.mkdtemp(dir=self.scratch), "index")))
        # This git is not confined, so it must run no hook and no filter. It runs filters on files that are as new as
        # the index, unless the index has no time.
        os.utime(copy, (0, 0))
        marking = ["update-index", "--no-split-index", "--assume-unchanged", "--", *tracked.split("\0")[:-1]]
        git(top, "-c", f"core.hooksPath={os.devnull}", *marking, GIT_INDEX_FILE=str(copy))
        shutil.copystat(index, copy)
        return copy
