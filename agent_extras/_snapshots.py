"""Keeps the contents of a workspace's files, in a git object store of its own, and puts them back.

Bytes go in through fast-import and come out through cat-file. Git never sees the workspace as a work tree, so no
attribute, filter or line-end setting can touch them, and a nested repository is a folder like any other.
"""

import hashlib
import json
import os
import stat
import subprocess
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import tools
from agent_extras._folders import make_private, save_private, workspace_folder
from agent_extras._survey import FILE_BYTES, NotCovered, Survey, status_of, statuses, survey

SETTLED_NS = 2_000_000_000  # a file younger than this could change again without its times changing


class State(NamedTuple):
    """What is at one path."""

    mode: int
    content: str  # a blob's ID; "" for a folder; for a file that is not kept, a mark of which file it is

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_kept(self) -> bool:
        return not self.content.startswith("unkept")


class Store:
    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, workspace_folder("undo", root)
        self.git_dir, self.index_file = self.folder / "git", self.folder / "index.json"
        self.index: dict[str, list[str]] = {}  # path -> [its times and size when read, its blob]
        self.kept: set[str] = set()
        self.usable = False

    def open(self) -> None:
        """Raises NotCovered or OSError if nothing can be kept. Changes can be noticed all the same."""
        self.usable, self.index, self.kept = False, {}, set()
        if tools.git_program() == os.devnull:
            raise NotCovered("git is not installed")
        make_private(self.folder)
        if not (self.git_dir / "HEAD").exists():
            self.index_file.unlink(missing_ok=True)
            with self.git("init", "--quiet", "--bare", "--template="):
                pass
        os.utime(self.folder)  # shows that it is in use, and that it can be written
        with suppress(OSError, ValueError):
            self.index = json.loads(self.index_file.read_bytes())
        self.usable, self.kept = True, {blob for _, blob in self.index.values()}

    def survey(self, watched: Container[str] = ()) -> Survey:
        return survey(self.root, self.git_dir, watched)

    def capture(self, found: dict[str, os.stat_result], whole: bool = False) -> dict[str, State]:
        """The state of each path. A file is read only if its times or size have changed since it was last read."""
        states, settled = {}, time.time_ns() - SETTLED_NS
        index, unkept = {} if whole else dict(self.index), {}
        for path, status in found.items():
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            known_stamp, content = self.index.get(path, ("", ""))
            if stat.S_ISDIR(status.st_mode):
                content = ""
            elif known_stamp == stamp:
                index[path] = [stamp, content]
            elif (data := self.read(path)) is None:
                content = mark_of(status)
            else:
                content = blob_id(data)
                index[path] = [stamp if status.st_ctime_ns < settled else "", content]
                if content not in self.kept:
                    unkept[path] = content
            states[path] = State(status.st_mode, content)
        if self.usable and unkept:
            with self.git("fast-import", "--quiet") as (feed, _):
                for path in unkept:  # read again rather than held, to bound memory
                    data = self.read(path) or b""
                    feed.write(b"blob\ndata %d\n%b\n" % (len(data), data))
                    if blob_id(data) != unkept[path]:
                        states[path], index[path] = states[path]._replace(content=blob_id(data)), ["", blob_id(data)]
            self.kept |= {states[path].content for path in unkept}
        if self.usable and index != self.index:
            save_private(self.index_file, json.dumps(index))
        self.index = index
        return states

    def capture_paths(self, paths: list[str]) -> dict[str, State]:
        return self.capture(statuses(self.root, paths))

    def read(self, path: str) -> bytes | None:
        file = os.path.join(self.root, path)
        with suppress(OSError):
            if os.path.islink(file):
                return os.fsencode(os.readlink(file))
            if os.path.getsize(file) <= FILE_BYTES:
                return Path(file).read_bytes()
        return None

    @contextmanager
    def blobs(self) -> Iterator[Callable[[str], bytes]]:
        with self.git("cat-file", "--batch") as (feed, output):

            def fetch(blob: str) -> bytes:
                feed.write(blob.encode() + b"\n")
                feed.flush()
                header = output.readline().split()
                if len(header) != 3:
                    raise OSError("its saved content is missing")
                return output.read(int(header[2]) + 1)[:-1]

            yield fetch

    def put(self, path: str, state: State, data: bytes) -> None:
        """Make a file or link in one step, in place of whatever file or link is there."""
        file = self.root / path
        draft = file.with_name(f".gemloop-{os.urandom(6).hex()}.tmp")
        try:
            if stat.S_ISLNK(state.mode):
                draft.parent.mkdir(parents=True, exist_ok=True)
                draft.symlink_to(os.fsdecode(data))
            else:
                tools.save(draft, data, new_mode=0o600)
                if old := status_of(file):
                    with suppress(OSError, AttributeError):
                        os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(state.mode))
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def count_lines(self, pairs: list[tuple[str, str]]) -> dict[int, list[int]]:
        """For each pair of blobs that are text, by its position: the lines added and removed. "" is no file."""
        trees = [self.tree({str(n): pair[side] for n, pair in enumerate(pairs) if pair[side]}) for side in (0, 1)]
        with self.git("diff-tree", "--numstat", *trees) as (_, output):
            rows = [line.split() for line in output]
        return {int(name): [int(added), int(removed)] for added, removed, name in rows if added != b"-"}

    def tree(self, blobs: dict[str, str]) -> str:
        with self.git("mktree", "--missing") as (feed, output):
            feed.write("".join(f"100644 blob {blob}\t{name}\n" for name, blob in blobs.items()).encode())
            feed.close()
            return output.read().decode().strip()

    def prune(self, needed: set[str]) -> None:
        """Drop all other content. A day's grace protects what another running agent has just kept."""
        tree = self.tree({blob: blob for blob in needed | {blob for _, blob in self.index.values()}})
        for command in (["update-ref", "refs/needed", tree], ["gc", "--quiet", "--prune=1.day.ago"]):
            with self.git(*command):
                pass

    @contextmanager
    def git(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """A git process on the store, deaf to the user's settings. Yields its input and its output."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(self.git_dir)}
        argv, pipe = [tools.git_program(), "-c", "core.compression=1", *arguments], subprocess.PIPE
        with subprocess.Popen(
            argv,
            cwd=self.folder,
            env=environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            umask=0o077,
            start_new_session=True,
        ) as process:
            assert process.stdin and process.stdout and process.stderr
            try:
                yield process.stdin, process.stdout
                process.stdin.close()
            except BrokenPipeError:
                pass  # git has failed, and says why below
            complaint = process.stderr.read().decode(errors="replace").strip()
        if process.returncode:
            raise OSError(f"git {arguments[0]} failed: {complaint[:200]}")


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def mark_of(status: os.stat_result) -> str:
    """The same for a file wherever it is moved, until it is changed."""
    return f"unkept {status.st_ino} {status.st_size} {status.st_mtime_ns}"
