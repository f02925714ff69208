"""Drives undo in this process, through a Session, and breaks it on purpose."""

import errno
import os
import signal
import subprocess
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from agent_extras.receipt import receipt_lines
from agent_extras.session.front_end import Answer, FrontEnd
from agent_extras.session.session import Session
from agent_extras.undo import Undo, store
from support.standin import shell
from support.talk import Scripted
from tools import Request

WRITES = ("replace", "rename", "unlink", "rmdir", "mkdir", "chmod", "symlink", "write", "open", "fsync")
NEED_ROOM = ("replace", "mkdir", "symlink", "write", "open", "fsync")


def command_request(command):
    return Request("command", "Run a command", command, command=command)


def edit_request(path):
    return Request("edit", "Edit", "", path=Path(path).resolve())


class Person(FrontEnd):
    """Says yes to everything, and remembers what was shown, in order."""

    def __init__(self):
        self.warnings = []
        self.shown = []

    def ask(self, question):
        self.shown.append("Allow?")
        return Answer("yes")

    def agrees(self, question, title="", detail=""):
        return True

    def notify(self, notice):
        self.warnings.append(notice.text)
        self.shown.append(notice.text)
        return True


def open_session(**options):
    return Session(model=Scripted(), **{"front_end": Person()} | options)


def do(session, task, *replies):
    """Run a task, and return its receipt's fields. A reply that is a string is a command."""
    session.agent.model.script = [shell(reply) if isinstance(reply, str) else reply for reply in replies]
    *_, result = session.run(task)
    assert result.stop == "done", session.front_end.warnings
    return result.extra


class Driver:
    """Each undo and redo goes through a new Session, as `gemloop --undo` does.

    `task` runs a whole task. `begin`, `call`, `run` and `write` do one piece by piece, so that things can come between.
    """

    def __init__(self):
        self.session = open_session(no_save=True)
        self.warnings = self.session.front_end.warnings
        self.recording = self.session.undoer

    def task(self, *replies, title="tidy"):
        return do(self.session, title, *replies)

    def begin(self, title="tidy"):
        self.session.accounts.start_over()
        return self.recording.begin_task(title)

    @contextmanager
    def call(self, request):
        self.warnings += self.recording.prepare(request).warnings
        with self.recording.watch(request) as cover:
            self.warnings += cover.warnings
            yield cover

    def run(self, command):
        with self.call(command_request(command)):
            done = subprocess.run(["bash", "-c", command], stdout=subprocess.DEVNULL)
        self.session.accounts.receipt.add_command(command, done.returncode)

    def write(self, path, text):
        with self.call(edit_request(path)):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text)

    def fields(self, background_running=False):
        return self.session.accounts.receipt.fields(self.recording.changes_of_task(background_running))

    def receipt_lines(self, background_running=False):
        return receipt_lines(self.fields(background_running))

    def undo(self, *paths):
        return open_session().undo(*paths)

    def redo(self):
        return open_session().redo()


def fresh():
    return Undo(Path.cwd(), lambda warning: None)


def said(outcome):
    return "\n".join(outcome.lines())


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_a_child(action):
    """Run it in a process of its own. Returns whether that was killed."""
    pid = os.fork()
    if not pid:
        try:
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


@contextmanager
def failing_after(count, fail, names=WRITES):
    """From that many writes on, each further one first calls `fail`."""
    writes = iter(range(count))

    def guard(function):
        def guarded(*arguments, **options):
            if next(writes, None) is None:
                fail()
            return function(*arguments, **options)

        return guarded

    with mock.patch.multiple(os, **{name: guard(getattr(os, name)) for name in names}):
        yield


def no_room():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def full_disk():
    """Empty files can still be made, as on most disks that are full, but nothing can be written to them."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def store_folder():
    return store.Store(Path.cwd()).folder


def contents(root="."):
    """The content of every file below a folder."""
    found = set()
    for file in Path(root).rglob("*"):
        with suppress(OSError):
            found.add(file.read_bytes())
    return found


def disk_folds():
    """Whether the working folder's disk ignores case and accent forms."""
    probe = Path("../pr\N{LATIN SMALL LETTER O WITH ACUTE}be")
    probe.touch()
    return Path("../PRO\N{COMBINING ACUTE ACCENT}BE").exists()


def recoverable():
    """The content of every version that /recover lists."""
    ledger = fresh().ledger
    return {ledger.store.read(entry.content) for entry in ledger.trash.entries()}
