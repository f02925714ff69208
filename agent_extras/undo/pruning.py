"""Keeps the store small, and takes over the contents of a store of format 1."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

from agent import UsageError
from agent_extras.programs import find_program
from agent_extras.undo import tasks
from agent_extras.undo.ledger import Ledger
from agent_extras.undo.states import blob_id
from agent_extras.undo.store import Store

TASKS_KEPT = 50
TASKS_PRUNED_AT_ONCE = 10
BYTES_BETWEEN_PRUNINGS = 20_000_000  # each call can leave a version that no task needs
DAYS_KEPT = 90
DAY = 86_400


def tidy(ledger: Ledger) -> None:
    """At the end of a task that changed something. A store that cannot be tidied still works."""
    store = ledger.store
    with suppress(OSError, UsageError):
        if ledger.index.unsaved and ledger.index.version == ledger.index.saved_version():
            ledger.index.save()
        os.utime(store.folder)

        prune_if_due(ledger, at_end_of_task=True)

        for other in store.folder.parent.iterdir():
            if other.stat().st_mtime < time.time() - DAYS_KEPT * DAY:
                shutil.rmtree(other, ignore_errors=True)


def prune_if_due(ledger: Ledger, at_end_of_task: bool = False) -> None:
    """Never while a call runs, since no task's record names the contents that it started from."""
    store = ledger.store
    with suppress(OSError, UsageError):
        task_ids = tasks.task_ids(store) if at_end_of_task else []
        is_due = len(task_ids) > TASKS_KEPT + TASKS_PRUNED_AT_ONCE or store.bytes_added > BYTES_BETWEEN_PRUNINGS
        if is_due and not ledger.has_running_calls() and not ledger.unsaved:
            for task_id in task_ids[:-TASKS_KEPT]:
                tasks.file_of(store, task_id).unlink()
            drop_unused_contents(ledger)


def oldest_id_kept(store: Store) -> int:
    """The record of a task that began before this may have been pruned."""
    task_ids = tasks.task_ids(store)
    if len(task_ids) >= TASKS_KEPT:
        return int(task_ids[0])
    return time.time_ns() - DAYS_KEPT * DAY * 10**9


def drop_unused_contents(ledger: Ledger) -> None:
    ledger.index.refresh()
    ledger.index.file.unlink(missing_ok=True)  # which tells other sessions to forget what they believe is stored
    ledger.index.save()

    needed = {state.content for state in ledger.index.states.values()} | ledger.trash.prune()
    for task in ledger.newest_first():
        needed |= task.blobs()
    ledger.store.remove(set(os.listdir(ledger.store.contents)) - needed)
    ledger.store.bytes_added = 0


def adopt_git_store(ledger: Ledger) -> None:
    """Format 1 kept contents in a git repository. Copy out those that its tasks need, and then remove it."""
    store = ledger.store
    if not os.path.isdir(store.folder / "git"):
        return

    needed = {blob for task in ledger.newest_first() for blob in task.blobs()}
    try:
        copy_from_git(store, needed)
    except OSError as error:
        raise UsageError(f"Cannot convert the undo store {store.folder}: {error.strerror or error}.") from None

    with suppress(OSError):
        (store.folder / "index.json").unlink(missing_ok=True)
        os.rename(store.folder / "git", store.folder / "git.old")  # so that a half-removed repository is never read
    shutil.rmtree(store.folder / "git.old", ignore_errors=True)


def copy_from_git(store: Store, needed: set[str]) -> None:
    """Every object is hashed anew, since git may know it by its SHA-256."""
    program = find_program("git", store.root)
    if not program:
        raise OSError("it was written with git, which is not installed")

    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(store.folder / "git")}
    argv = [program, "cat-file", "--batch", "--batch-all-objects", "--unordered"]
    quiet = subprocess.DEVNULL

    with subprocess.Popen(argv, env=environment, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as process:
        assert process.stdout
        while header := process.stdout.readline().split():
            if len(header) != 3:
                continue  # a damaged object, which undo will name if it needs it
            data = process.stdout.read(int(header[2]) + 1)[:-1]
            if (blob := blob_id(data)) in needed:
                store.add(blob, data)

    if process.returncode:
        raise OSError("git could not read it")
