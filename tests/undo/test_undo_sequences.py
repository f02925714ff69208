"""Random tasks on plain, ignored and large files, with kills and a full disk at random points."""

import itertools
import os
import random
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.database_server import Server, is_sound, make_database, query
from support.drive import tree
from support.standin import call
from support.undoing import (
    NEED_ROOM,
    Driver,
    command_request,
    contents,
    die,
    disk_folds,
    do,
    failing_after,
    in_a_child,
    no_room,
    open_session,
    recoverable,
)

from agent_extras.undo import databases, pruning, snapshots
from agent_extras.undo.spelling import folded

POSIX = os.name == "posix"  # elsewhere the sequences have no kills and no links
SEEDS = range(2000 if os.getenv("HYPOTHESIS_PROFILE") == "long" else 15)
RARE_SEEDS = (49, 70, 83, 179, 256, 283, 296)  # trouble among kept files and folders, and among large files
PATHS = ["a", "b.txt", ".env", "d", "d/a", "d/e", "d/e/f", "data", "data/x", "data/big"]
SPELLINGS = {"a": ["a", "A"], "d": ["d", "D"], "e": ["\xe9", "e\u0301", "\xc9"]}  # for a disk that takes them for one
LARGE = 200


class World:
    """A workspace, and a model of what its undo must do."""

    def __init__(self, seed, home, large_files):
        self.random = random.Random(seed)
        self.home = home
        self.numbers = itertools.count()
        self.large_files = large_files
        self.driver = Driver()
        self.spellings = SPELLINGS if disk_folds() else None

        Path(".gitignore").write_text(".env\ndata/\n")
        for _ in range(12):
            self.attempt(self.write)

    def path(self):
        path = self.random.choice(PATHS)
        if self.spellings:
            path = "".join(self.random.choice(self.spellings.get(letter, [letter])) for letter in path)
        return Path(path)

    def new_content(self):
        padding = LARGE if self.large_files and self.random.random() < 0.25 else 0
        return f"content {next(self.numbers)}\n" + "x" * padding

    def write(self):
        file = self.path()
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.is_symlink():
            file.write_text(self.new_content())

    def delete(self):
        file = self.path()
        shutil.rmtree(file) if file.is_dir() else file.unlink()

    def move(self):
        self.path().replace(self.path())

    def change_mode(self):
        self.path().chmod(self.random.choice([0o700, 0o750, 0o755]))

    def link(self):
        if POSIX:
            self.path().symlink_to(f"/nowhere/{next(self.numbers)}")

    def make_folder(self):
        self.path().mkdir(mode=0o750)

    def move_in(self):
        """From where undo does not watch."""
        file = Path("../download")
        file.write_text(self.new_content())
        os.utime(file, (0, 1_000_000 + next(self.numbers)))
        file.replace(self.path())

    def attempt(self, operation):
        with suppress(OSError):  # such as moving what is not there
            operation()

    def command(self, operations):
        for operation in self.random.choices(operations, k=self.random.randint(1, 5)):
            self.attempt(operation)

    def plain_operations(self):
        return [self.write, self.delete, self.move, self.move, self.move, self.change_mode, self.link, self.make_folder]

    def task(self, operations):
        self.driver.begin()
        with self.driver.call(command_request("script")):
            self.command(operations)
            Path(f"task-{next(self.numbers)}").mkdir()  # so that there is always something to undo

        for _ in range(self.random.randint(0, 2)):
            file = self.path()
            if self.random.random() < 0.5:
                with self.driver.call(command_request("script")):
                    self.command(operations)
            elif file.resolve() == file.absolute():
                with suppress(OSError):
                    self.driver.write(file, f"edit {next(self.numbers)}\n")
        return self.driver.fields()

    def troubled(self, action):
        """Undo or redo, first with a kill or a full disk at some point, and then again if that cut it short."""
        point = self.random.randint(0, 25)
        trouble = self.random.choice(["none", "kill", "full disk"] if POSIX else ["none", "full disk"])

        if trouble == "kill":
            records = tree(self.home)

            def doomed():
                with failing_after(point, die):
                    action()
                os._exit(0)

            if not in_a_child(doomed) or self.has_finished(records):
                return
        elif trouble == "full disk":
            records = tree(self.home)
            with failing_after(point, no_room, NEED_ROOM):
                action()
            if self.has_finished(records):
                return

        assert action().status == "done"

    def has_finished(self, records_before):
        """Whether the trouble came only after the last record was written."""
        records = {path: content for path, (_, content) in tree(self.home).items() if path.endswith(".json")}
        changed = [
            content
            for path, content in records.items()
            if "tasks" in path and content != records_before.get(path, (0, None))[1]
        ]
        return bool(changed) and all(b'"unfinished": []' in content for content in changed)


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", LARGE)


def files_of(found):
    return {path: entry for path, entry in found.items() if not stat.S_ISDIR(entry[0])}


def in_any_spelling(found):
    """Where the user has made a deleted name anew in another spelling, either spelling is right."""
    return {folded(path): entry for path, entry in found.items()}


def check_receipt(fields, before, after):
    old, new = files_of(before), files_of(after)
    different = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
    assert fields["changes_known"] and set(fields["changed_files"]) == different

    def named(kind):
        return {path for path in fields[kind] if not path.endswith("/")}

    assert named("deleted") | set(fields["moved"].values()) == old.keys() - new.keys()
    assert named("created") | named("moved") == new.keys() - old.keys()
    assert named("edited") == different & old.keys() & new.keys()
    for target, source in fields["moved"].items():
        shared_lines = set(old[source][1].splitlines()) & set(new[target][1].splitlines())
        assert shared_lines or folded(source) == folded(target)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_undo_and_redo_are_exact_whatever_cuts_them_short(seed, home):
    world = World(seed, home, large_files=False)
    states = [tree()]
    for _ in range(3):
        fields = world.task(world.plain_operations())
        check_receipt(fields, states[-1], tree())
        states.append(tree())

    for expected in states[-2::-1]:
        world.troubled(world.driver.undo)
        assert tree() == expected
    for expected in states[1:]:
        world.troubled(world.driver.redo)
        assert tree() == expected


@pytest.mark.parametrize("seed", sorted({*SEEDS, *RARE_SEEDS}))
@pytest.mark.slow
def test_nothing_is_lost_among_large_files_arrivals_and_the_users_own_edits(seed, home):
    world = World(seed, home, large_files=True)
    for _ in range(3):
        before = tree()
        fields = world.task([*world.plain_operations(), world.move_in])
        check_receipt(fields, before, tree())

        made_by_the_task = contents()
        for _ in range(world.random.randint(0, 2)):
            world.attempt(world.write)
        found = tree()

        arrivals = {file.read_bytes() for file in Path().rglob("*") if file.is_file() and file.stat().st_mtime < 2e6}
        unstored = {content for content in contents() if len(content) > LARGE}
        precious = (contents() - made_by_the_task) | arrivals | unstored

        world.troubled(world.driver.undo)
        assert precious <= contents()
        for path, (mode, content) in files_of(before).items():
            if len(content) <= LARGE and path in fields["changed_files"]:
                assert in_any_spelling(tree())[folded(path)] == (mode, content)

        world.troubled(world.driver.redo)
        assert in_any_spelling(files_of(tree())) == in_any_spelling(files_of(found))


@pytest.mark.skipif(not POSIX, reason="needs fork")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_kill_or_a_full_disk_while_recording_loses_nothing(seed, home):
    world = World(seed, home, large_files=False)
    world.task([world.write])
    before = tree()
    point = world.random.randint(0, 14)
    fail, names = world.random.choice([(die, NEED_ROOM), (no_room, NEED_ROOM)])

    def doomed():
        world.driver.begin()
        with failing_after(point, fail, names), world.driver.call(command_request("script")) as cover:
            if cover.complete:
                (home / "ran").write_text("")
                world.command([world.write, world.delete, world.move])
                Path(".gitignore").unlink()

    in_a_child(doomed)
    if (home / "ran").exists() and tree() != before:
        assert world.driver.undo().status == "done"
    assert before.items() <= tree().items()


COMMANDS = ["rm -r {a}", "mv -T {a} {b}", "cp -r {a} {b}", "echo {text} >> {a}", "chmod 700 {a}", "mkdir -p {a}"]


def random_reply(world):
    path, text = str(world.path()), world.new_content().strip()
    if world.random.random() < 0.6:
        return world.random.choice(COMMANDS).format(a=path, b=world.path(), text=text)
    if world.random.random() < 0.5:
        return call("write_file", path=path, content=text)
    return call("edit_file", path=path, old="content", new=text, replace_all=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU mv")
@pytest.mark.parametrize("seed", SEEDS[::3])
@pytest.mark.slow
def test_a_sessions_tasks_undos_rewinds_and_resumes_mix_exactly(seed, home, monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", 100_000)
    world = World(seed, home, large_files=False)
    session = open_session()
    starts = []  # the files before each task that stands

    for number in range(5):
        starts.append(tree())
        fields = do(session, f"task {number}", *(random_reply(world) for _ in range(3)), f"touch task-{number}")
        check_receipt(fields, starts[-1], tree())

        passed = []  # the files before each step back
        for _ in range(world.random.randint(1, 3)):
            found, path = tree(), world.path()
            if world.random.random() < 0.5 and starts:
                n = world.random.randint(1, len(starts))
                session.rewind(n)
                passed.append((found, starts))
                starts = starts[:-n]
                assert tree() == passed[-1][1][-n]
            elif not passed and str(path) in fields["edited"]:
                assert session.undo(path).restored == [str(path)]
                assert tree() == found | {str(path): starts[-1][str(path)]}
                passed.append((found, starts))

        session.close()
        session = open_session(resume=session.conversation.id)
        for found, earlier_starts in passed[::-1][: world.random.randint(0, 3)]:
            session.redo()
            assert tree() == found
            starts = earlier_starts


LOGGER = """
import itertools, os, time
for number in itertools.count():
    with open("dev.log", "a") as log:
        print("line", number, file=log)
    time.sleep(0.002)
"""


class LivingWorld(World):
    """With a second session, a process that writes a log, and a database whose server comes and goes."""

    def __init__(self, seed, home, stack):
        super().__init__(seed, home, large_files=False)
        self.stack = stack
        self.other = Driver()
        self.task_ids = []
        self.rested = set()  # each content that was in the workspace between calls, and that the user did not replace
        self.users = set()  # the same for the rows that tasks add and delete

        make_database(mode=self.random.choice(["wal", "delete"]), users=0)
        self.server = None
        self.start_or_stop_server()

        logger = stack.enter_context(subprocess.Popen([sys.executable, "-SI", "-c", LOGGER]))
        stack.callback(logger.kill)

    def start_or_stop_server(self):
        if self.server:
            self.random.choice([self.server.stop, self.server.kill])()
            self.server = None
        else:
            self.server = self.stack.enter_context(Server(busy=True))

    def note_what_rests(self):
        self.rested |= {content for content in contents() if content.startswith((b"content", b"edit", b"other"))}
        self.users.update(query("SELECT name FROM users"))

    def add_user(self):
        query(f"INSERT INTO users VALUES ('user {next(self.numbers)}')")

    def delete_users(self):
        query("DELETE FROM users")

    def other_sessions_task(self):
        name = f"other-{next(self.numbers)}"
        self.other.begin()
        if self.random.random() < 0.5:
            self.other.write(name, name)
        else:
            with self.other.call(command_request("script")):
                Path(name).write_text(name)

    def own_task(self):
        self.task_ids.append(self.driver.begin())
        for _ in range(self.random.randint(1, 3)):
            with self.driver.call(command_request("script")):
                self.command([*self.plain_operations(), self.add_user, self.add_user, self.delete_users])
                if self.random.random() < 0.3:
                    self.other_sessions_task()
            self.note_what_rests()

            if self.random.random() < 0.3:
                self.users_own_edit()
        assert not [path for path in self.driver.fields()["changed_files"] if path.startswith("other")]

    def users_own_edit(self):
        found = contents()
        self.attempt(self.write)
        self.rested -= found - contents()
        self.note_what_rests()

    def rewind(self):
        others = set(Path().glob("other-*"))
        self.driver.recording.history.undo_tasks(self.task_ids[-self.random.randint(1, 2) :], agrees=bool)
        assert set(Path().glob("other-*")) == others

    def step(self):
        going_back = [self.driver.undo, self.driver.undo, self.driver.redo, self.rewind]
        others = [self.other_sessions_task, self.users_own_edit, self.start_or_stop_server]
        self.random.choice([self.own_task, self.own_task, *going_back, *others])()
        self.note_what_rests()


def users_in(images, home):
    """Also checks that each of these databases is sound."""
    users = set()
    for image in images:
        if image.startswith(databases.HEADER):
            (home / "image").write_bytes(image)
            assert is_sound(home / "image")
            users.update(query("SELECT name FROM users", home / "image"))
    return users


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_nothing_is_lost_or_damaged_in_a_workspace_that_is_alive(seed, home, monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", 20_000_000)
    monkeypatch.setattr(pruning, "BYTES_BETWEEN_PRUNINGS", 0)
    monkeypatch.setattr(databases, "SECONDS_LOCKED", 0)

    with ExitStack() as stack:
        world = LivingWorld(seed, home, stack)
        world.own_task()
        for _ in range(10):
            world.step()

    # What a task replaced is recovered by undoing that task.
    surviving = set()
    for _ in range(40):
        assert all(is_sound(file) for file in Path().glob("dev*.db"))
        surviving |= contents() | recoverable()
        if not world.driver.undo().task_id:
            break

    assert world.rested <= surviving
    assert world.users <= users_in(surviving, home)
