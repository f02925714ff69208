"""Random tasks on plain, ignored and large files, with kills and a full disk at random points."""

import itertools
import os
import random
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.drive import tree
from support.standin import call
from support.undoing import (
    NEED_ROOM,
    Driver,
    command_request,
    contents,
    die,
    do,
    failing_after,
    in_a_child,
    no_room,
    open_session,
)

from agent_extras.undo import snapshots

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SEEDS = range(2000 if os.getenv("HYPOTHESIS_PROFILE") == "long" else 15)
RARE_SEEDS = (49, 70, 83, 179, 256, 283, 296)  # trouble among kept files and folders, and among large files
PATHS = ["a", "b.txt", ".env", "d", "d/a", "d/e", "d/e/f", "data", "data/x", "data/big"]
LARGE = 200


class World:
    """A workspace, and a model of what its undo must do."""

    def __init__(self, seed, home, large_files):
        self.random = random.Random(seed)
        self.home = home
        self.numbers = itertools.count()
        self.large_files = large_files
        self.driver = Driver()

        Path(".gitignore").write_text(".env\ndata/\n")
        for _ in range(12):
            self.attempt(self.write)

    def path(self):
        return Path(self.random.choice(PATHS))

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
        self.path().symlink_to(f"/nowhere/{next(self.numbers)}")

    def make_folder(self):
        self.path().mkdir(mode=0o750)

    def move_in(self):
        """From where undo does not watch."""
        file = self.home / "download"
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
        trouble = self.random.choice(["none", "kill", "full disk"])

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


def check_receipt(fields, before, after):
    old, new = files_of(before), files_of(after)
    different = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
    assert fields["changes_known"] and set(fields["changed_files"]) == different

    def named(kind):
        return {path for path in fields[kind] if not path.endswith("/")}

    assert named("deleted") | set(fields["moved"].values()) == old.keys() - new.keys()
    assert named("created") | named("moved") == new.keys() - old.keys()
    assert named("edited") == different & old.keys() & new.keys()
    assert all(old[source][1] == new[target][1] for target, source in fields["moved"].items())


@pytest.mark.parametrize("seed", SEEDS)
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
                assert tree()[path] == (mode, content)

        world.troubled(world.driver.redo)
        assert files_of(tree()) == files_of(found)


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
