"""A SQLite database and its side files as one thing.

The latest rows may lie in the -wal file, and a -journal file may hold what reverses half a transaction. Undo therefore
stores an image: the single file that SQLite makes of them all. Side files are never stored or restored by themselves.
"""

import errno
import os
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite3 import Connection

HEADER = b"SQLite format 3\0"
LOGS = ("-wal", "-journal")
SIDES = (*LOGS, "-shm")  # the last is only an index to the -wal file
WAL_HEADER_BYTES = 32  # these change whenever the log starts over
NAMES_ANOTHER_JOURNAL = bytes.fromhex("d9d505f920a163d7")  # how the journal of a commit to several databases ends
SMALLEST_PAGE = 512
READER = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read(int(sys.argv[2])))"

TRIES = 8
SECONDS_TO_WAIT = 2
SECONDS_LOCKED = 0.1


def main_of(path: str) -> str | None:
    """The database to which this name would belong, if it is named like a side file."""
    return path.rpartition("-")[0] if path.endswith(SIDES) else None


def read_part(file: str | Path, count: int = -1) -> bytes:
    """Empty unless it is a plain file. To open a pipe could wait for ever."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.lstat(file)
        if may_be_locked_by_us(status):
            child = subprocess.run([sys.executable, "-SIc", READER, file, str(count)], capture_output=True)
            if child.returncode:
                raise OSError(errno.EIO, "it could not be read")
            return child.stdout
        if stat.S_ISREG(status.st_mode):
            with open(file, "rb", buffering=0) as stream:
                return stream.read(count)
    return b""


def may_be_locked_by_us(status: os.stat_result) -> bool:
    """Then a child must read it: to close a file drops all locks on it of the program that a Session is part of."""
    if not stat.S_ISREG(status.st_mode) or not status.st_size or status.st_size % SMALLEST_PAGE:
        return False

    for descriptor in os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ():
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), status):
                return True
    return False


def is_database(file: str | Path) -> bool:
    with suppress(OSError):
        return read_part(file, len(HEADER)) == HEADER
    return False


def is_side_file(file: str | Path) -> bool:
    main = main_of(str(file))
    return bool(main and is_database(main))


def sides_of(file: str | Path) -> list[str]:
    """The endings of those that exist."""
    return [side for side in SIDES if os.path.isfile(f"{file}{side}") and not os.path.islink(f"{file}{side}")]


def image_of(file: str | Path) -> bytes:
    """All that has been committed. The files are read without SQLite, so no lock is taken and nothing is written."""
    for _ in range(TRIES):
        wal_header = read_part(f"{file}-wal", WAL_HEADER_BYTES)
        main = read_part(file)
        logs = {log: read_part(f"{file}{log}") for log in LOGS}

        # Until the log starts over, it has every page that a checkpoint may have been writing while we read.
        same_log = wal_header and wal_header == read_part(f"{file}-wal", WAL_HEADER_BYTES)
        if same_log or main == read_part(file):
            return merged(main, logs)
    return backup_of(file)


def merged(main: bytes, logs: dict[str, bytes], must_be_sound: bool = False) -> bytes:
    """Let SQLite recover a scratch copy, as it would after a crash."""
    if not any(logs.values()):
        return main
    if logs.get("-journal", b"").endswith(NAMES_ANOTHER_JOURNAL):  # SQLite would delete the file that it names
        raise OSError(errno.EBUSY, "it is in the middle of a commit to several databases")

    with scratch_file() as copy:
        for ending, data in {"": main, **logs}.items():
            Path(f"{copy}{ending}").write_bytes(data)
        with connected(copy, "rw") as database:
            database.executescript("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint")
            if must_be_sound and database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise OSError(errno.EIO, "it is damaged")
        return copy.read_bytes()


def backup_of(file: str | Path) -> bytes:
    """For a database that never holds still. This takes a reader's lock, as any query does."""
    with scratch_file() as copy:
        with connected(file, "ro") as database, connected(copy, "rwc") as target:
            database.executescript("BEGIN; PRAGMA schema_version")  # a backup would wait for this lock without limit
            target.execute("PRAGMA synchronous = OFF")
            database.backup(target)
        return copy.read_bytes()


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Lock out all other users for a moment, and then merge the logs into the file. Raises EBUSY if it is in use.

    A server that connects for each request is seldom seen with the file open. The lock makes it wait where it is seen.
    """
    with connected(file, "rw", timeout=0) as database:
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        time.sleep(SECONDS_LOCKED)
        yield


@contextmanager
def scratch_file() -> Iterator[Path]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="gemloop-") as folder:
        yield Path(folder, "database")


@contextmanager
def connected(file: str | Path, mode: str, timeout: float = SECONDS_TO_WAIT) -> Iterator["Connection"]:
    """SQLite's errors become OSErrors, which undo handles for every file."""
    import sqlite3

    try:
        address = f"{Path(file).absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, timeout, isolation_level=None, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        is_busy = error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
        raise OSError(errno.EBUSY if is_busy else errno.EIO, str(error)) from None
