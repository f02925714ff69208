"""What restoring must do for a database's sake: keep it and its side files together, and wait until it is unused."""

import errno
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from agent_extras.undo import databases
from agent_extras.undo.disk import Step
from agent_extras.undo.open_files import holders_in
from agent_extras.undo.spelling import folded
from agent_extras.undo.states import Stamp, State, blob_id, stamp_of, status_of
from agent_extras.undo.store import Store

PARTS = ("", *databases.SIDES)
ONLY_A_PART = "the record has only part of this database, and to restore that part could damage it"


class UnusedDatabase:
    """Making one checks that no process uses the database, and merges its logs into it. Raises OSError if one does.

    A process would go on with the file that it has open, and write that file's pages into the new file's log.
    """

    def __init__(self, root: Path, path: str) -> None:
        self.root = root
        self.path = path
        self.users = "another process"

        self.refuse_if_open()
        if databases.is_database(root / path):
            try:
                with databases.locked(root / path):
                    self.refuse_if_open(ignored_pid=os.getpid())
                    (root / f"{path}-shm").unlink(missing_ok=True)  # a killed server's, which this lock does not use
            except OSError as error:
                if error.errno == errno.EBUSY:  # any other error means that it is damaged or read-only
                    raise self.refusal() from None
        self.stamps = self.current_stamps()

    def refuse_if_open(self, ignored_pid: int = 0) -> None:
        holders = holders_in(self.root)
        names = [folded(self.path + part) for part in PARTS]
        users = {str(one) for name in names for one in holders.get(name, ()) if one.pid != ignored_pid}
        if users:
            self.users = " and ".join(sorted(users))
            raise self.refusal()

    def refusal(self) -> OSError:
        return OSError(errno.EBUSY, f"this database is in use by {self.users}. Stop that, and try again")

    def current_stamps(self) -> list[Stamp | None]:
        statuses = (status_of(self.root / (self.path + part)) for part in PARTS)
        return [status and stamp_of(status) for status in statuses]

    def confirm(self) -> None:
        """Call it at the last moment, in case a process has come since."""
        if self.current_stamps() != self.stamps:
            raise self.refusal()


def merge_side_steps(store: Store, steps: dict[str, Step]) -> dict[str, str]:
    """Replace the steps for side files, which formats 1 and 2 recorded as ordinary files, by steps for whole images.

    Returns the databases for which that is impossible, each with the reason.
    """
    sides: dict[str, dict[str, Step]] = defaultdict(dict)
    for path, step in list(steps.items()):
        main = databases.main_of(path)
        if not main or any(state and state.is_folder for state in step):
            continue
        if databases.is_database(store.root / main) or any(stored_database(store, one) for one in steps.get(main, ())):
            sides[main][path.removeprefix(main)] = steps.pop(path)

    skipped = {}
    for main, parts in sides.items():
        logs = {ending: step for ending, step in parts.items() if ending in databases.LOGS}
        if not logs:
            continue

        with suppress(OSError, KeyError):
            expected, wanted = steps.pop(main)
            steps[main] = Step(
                with_logs(store, expected, {ending: step.expected for ending, step in logs.items()}),
                with_logs(store, wanted, {ending: step.wanted for ending, step in logs.items()}),
            )
        if main not in steps:
            skipped[main] = ONLY_A_PART
    return skipped


def stored_database(store: Store, state: State | None) -> bytes | None:
    data = store.read(state.content) if state and state.is_blob else None
    return data if data and data.startswith(databases.HEADER) else None


def with_logs(store: Store, state: State | None, logs: dict[str, State | None]) -> State | None:
    """Raises OSError unless the parts make a sound database. They were not all read at the same moment."""
    main = stored_database(store, state)
    if not state or not main:
        return state

    contents = {}
    for ending, log in logs.items():
        if (data := store.read(log.content) if log else b"") is None:
            raise OSError("a log is not in the store")
        contents[ending] = data

    image = databases.merged(main, contents, must_be_sound=True)
    store.add(blob_id(image), image)
    return State(state.mode, blob_id(image))
