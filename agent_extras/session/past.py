"""The check on the past: it runs again on an overlay, where some of the task's changes are taken back.

Such a run is confined, and can fail for that reason alone. So a failure counts only if the workspace as it is now,
confined in the same way, gives what the real check gave.
"""

import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from agent_extras.sandbox.throwaway import NoOverlay, Run, throwaway
from agent_extras.session.changed_tests import ChangedTests
from agent_extras.session.control import Control
from agent_extras.undo.reports import BeforeAndAfter, FileVersion
from tools import is_secret

DIFFERENT_CONFINED = "The check runs differently when confined, with no network, home folder or secrets."
CONFINEMENT = re.compile(  # what a program says of it
    r"(?i)network is unreachable|name resolution|could not resolve|connection refused|read-only file system"
    r"|EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED|EROFS"
)
NOISE = re.compile(  # what differs from one run to the next
    r"""/tmp/\S+ | 0x[0-9a-f]+ | (seed|duration_ms|Time)\W+[\d.:]+
    | [\d.]+\ ?(m?s|secs?|seconds)\b | \d+:\d\d:[\d.,]+      # such as 0.12s, or 11:30:02
    | (?<!\S)[.FEsxX]+(?!\S) | \[\ *\d+%\] | [-=_]{3,}        # such as ..F. [100%], and rules that fill a line""",
    re.VERBOSE,
)
OUR_NOTE = re.compile(r"\[.*\]|\(no output\)")  # a whole line of a command's report


class NotCompared(Exception):
    """The message says why."""


class Past:
    """For one run of the check, which gave `real`."""

    def __init__(
        self, check: str, real: Run, versions: Mapping[str, BeforeAndAfter], control: Control, timeout: float
    ) -> None:
        self.check = check
        self.real = real
        self.versions = versions
        self.control = control
        self.timeout = timeout
        self.runs: dict[frozenset[str], Run] = {}  # by the paths that were taken back

    def before_task(self) -> Run:
        return self.without(self.versions)

    def with_old_tests(self, tests: ChangedTests) -> Run:
        """Added tests go too, as they may need the new fixtures. One that the check names has to stay."""
        return self.without(path for path in tests.paths if path in tests.altered or path not in self.check)

    def with_old_code(self, tests: ChangedTests) -> Run:
        folders = {str(folder) for path in tests.paths for folder in PurePosixPath(path).parents}
        return self.without(self.versions.keys() - tests.paths - folders)

    def without(self, changes: Iterable[str]) -> Run:
        """The check with the changes to these paths taken back. Raises NotCompared if its result says nothing."""
        run = self.run(frozenset(changes))
        if run.exit_code is None:
            raise NotCompared("The check took too much time or disk space.")
        if run.exit_code == 0 or is_like(run, self.real):
            return run

        complaints = set(CONFINEMENT.findall(run.output)) - set(CONFINEMENT.findall(self.real.output))
        if complaints or self.real.exit_code is None or not is_like(self.run(frozenset()), self.real):
            raise NotCompared(DIFFERENT_CONFINED)
        return run

    def run(self, changes: frozenset[str]) -> Run:
        if changes not in self.runs:
            earlier = dict(self.earlier_versions(changes))
            workspace = self.control.workspace
            try:
                with throwaway(workspace.root, self.control.added_folders) as copy:
                    copy.put_back(earlier)
                    self.runs[changes] = copy.run(self.check, workspace.cancelled, self.timeout)
            except NoOverlay as error:
                raise NotCompared(str(error)) from None
        return self.runs[changes]

    def earlier_versions(self, paths: Iterable[str]) -> Iterable[tuple[str, FileVersion | None]]:
        for path in self.versions.keys() & paths:
            before, after = self.versions[path]
            if any(side and side.data is None and stat.S_ISDIR(side.mode) for side in (before, after)):
                continue  # such as .git or node_modules, which stay as they are
            if before and before.data is None:
                raise NotCompared(f"Undo has no copy of {path}.")
            is_private = before and is_secret(path) and stat.S_ISREG(before.mode)
            yield path, replace(before, data=b"") if before and is_private else before


def is_like(confined: Run, real: Run) -> bool:
    """A failure must also say the same. The real run may say more, as when it had to compile first."""
    if confined.exit_code != real.exit_code:
        return False
    ours, theirs = plain_lines(confined.output), plain_lines(real.output)
    return not real.exit_code or (set(ours) <= set(theirs) and ours[-1:] == theirs[-1:])


def plain_lines(output: str) -> list[str]:
    return [plain for line in output.splitlines() if (plain := without_noise(line))]


def without_noise(line: str) -> str:
    return "" if OUR_NOTE.fullmatch(line) else " ".join(NOISE.sub("", line).split())


def then_and_now(before: Run, now: Run, most: int) -> str:
    """Of the lines that only one of the outputs has, the last are kept, since a summary comes last."""
    if before.exit_code == 0:
        return "It passed before this task."

    lines = []
    for sign, own, other in [("-", before, now), ("+", now, before)]:
        common = {"", *plain_lines(other.output)}
        different = [line for line in own.output.splitlines() if without_noise(line) not in common]
        lines += [f"{sign} {line[:300]}" for line in different[-most:]]
    if not lines:
        return "It failed before this task too, with the same output."
    return "\n".join(["It failed before this task too. The output then (-) and now (+):", *lines])
