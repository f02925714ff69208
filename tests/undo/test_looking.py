"""A look at the workspace misses no change, and stores what it should."""

import cProfile
import os
import random
import shutil
import sys
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.drive import tree, wait_until
from support.undoing import Driver, command_request, said, store_folder

from agent_extras.undo import ledger, listings, recorder, scan, snapshots, states


@pytest.fixture
def driver():
    driver = Driver()
    driver.begin()
    return driver


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(snapshots.Capture, "has_settled", lambda self, stamp: True)


def in_a_command(driver, action=lambda: None):
    with driver.call(command_request("script")):
        action()


def test_a_change_within_one_tick_of_the_disks_clock_is_noticed(driver, monkeypatch):
    tick = 1_700_000_000 * snapshots.SECOND

    def coarse_stamp(status):
        return (*states.stamp_of(status)[: states.MTIME], tick, tick)

    monkeypatch.setattr(listings, "stamp_of", coarse_stamp)
    monkeypatch.setattr(snapshots, "time", SimpleNamespace(time_ns=lambda: tick + snapshots.SECOND))
    Path("a").write_text("old")
    in_a_command(driver, lambda: Path("a").write_text("new"))
    assert driver.fields()["edited"] == ["a"]


@pytest.mark.skipif(sys.platform == "win32", reason="its ctime is the time of creation")
def test_a_change_that_keeps_the_size_and_the_mtime_is_noticed(driver, settled):
    def write(text):
        Path("a").write_text(text)
        os.utime("a", (0, 1_000_000))
        return os.stat("a").st_ctime_ns

    first = write("old")
    in_a_command(driver, lambda: wait_until(lambda: write("new") != first))
    assert driver.fields()["edited"] == ["a"]


def test_a_small_new_file_is_stored_though_the_budget_is_used_up(driver, settled, monkeypatch):
    monkeypatch.setattr(snapshots, "TOTAL_BYTES", 3000)
    for number in range(4):
        Path(f"photo{number}").write_text(str(number) * 1000)
    in_a_command(driver)
    Path("thesis.tex").write_text("thesis")
    in_a_command(driver, lambda: (os.unlink("thesis.tex"), os.rename("photo2", "zebra")))

    assert driver.fields()["moved"] == {"zebra": "photo2"}
    assert driver.undo().restored == ["photo2", "thesis.tex", "zebra"]


def test_copies_that_a_power_cut_shortened_are_stored_anew(driver, settled):
    Path("a").write_text("precious")
    in_a_command(driver)
    driver.fields()
    for copy in store_folder().glob("contents/*"):
        os.truncate(copy, 2)

    in_a_command(Driver(), Path("a").unlink)
    driver.undo()
    assert Path("a").read_text() == "precious"


@pytest.fixture
def evicted(monkeypatch):
    """The inodes of what is only in the cloud."""
    inodes = set()
    for module in (scan, snapshots):
        monkeypatch.setattr(module, "is_evicted", lambda status: status.st_ino in inodes)
    return inodes


def test_the_flag_of_an_evicted_file_is_known():
    assert states.is_evicted(SimpleNamespace(st_flags=0x40000020))
    assert not states.is_evicted(os.stat("."))


def test_evicted_files_are_named_and_not_read(driver, evicted):
    os.mkdir("album")
    Path("album/photo").write_text("photo")
    Path("report").write_text("report")
    evicted.update(os.stat(name).st_ino for name in ("album", "report"))
    in_a_command(driver, Path("report").unlink)

    assert driver.warnings == ["Undo could not bring these back: album, report."]
    assert not list(store_folder().glob("contents/*"))
    assert "only in the cloud" in said(driver.undo())


def test_a_download_or_an_eviction_is_no_change(driver, evicted, settled):
    Path("report").write_text("report")
    inode = os.stat("report").st_ino
    evicted.add(inode)

    def touch_the_ctime():
        earlier = os.stat("report")
        wait_until(
            lambda: (
                os.chmod("report", earlier.st_mode)
                or sys.platform == "win32"
                or os.stat("report").st_ctime_ns != earlier.st_ctime_ns
            )
        )

    in_a_command(driver, lambda: (evicted.clear(), touch_the_ctime()))
    in_a_command(driver, lambda: (evicted.add(inode), touch_the_ctime()))
    assert driver.fields()["changed_files"] == []


def test_read_only_files_are_removed_and_replaced(driver):
    Path("old").write_text("old")
    before = tree()

    def make_read_only():
        for name in ("old", "new"):
            Path(name).write_text("new")
            os.chmod(name, 0o444)

    in_a_command(driver, make_read_only)
    assert not driver.undo().skipped
    assert tree() == before


@pytest.fixture
def held_look(monkeypatch):
    """The look after a command runs in the background, and waits for this event."""
    monkeypatch.setattr(recorder, "MOST_FILES_WAITED_FOR", -1)
    may_go_on = threading.Event()
    look_after = ledger.Ledger.look_after
    monkeypatch.setattr(ledger.Ledger, "look_after", lambda *given: may_go_on.wait(20) and look_after(*given))
    yield may_go_on
    may_go_on.set()


def test_among_many_files_a_command_does_not_wait_for_its_record_but_the_receipt_does(driver, held_look):
    in_a_command(driver, Path("made").touch)
    driver.session.accounts.receipt.add_command("script", 0)
    assert not list(store_folder().glob("tasks/*"))

    held_look.set()
    fields = driver.fields()
    assert (fields["created"], fields["changed_after_last_command"]) == (["made"], False)


@pytest.mark.skipif(sys.platform == "win32", reason="its ctime is the time of creation")
def test_what_is_saved_while_that_look_goes_on_is_kept(driver, held_look):
    Path("a").write_text("old")
    in_a_command(driver)
    ended = time.time_ns()
    wait_until(lambda: Path("a").write_text("mine") and os.stat("a").st_ctime_ns > ended)
    held_look.set()

    driver.undo()
    assert Path("a.kept").read_text() == "mine"


@pytest.mark.slow
def test_a_redo_among_many_kept_files_takes_linear_work(driver):
    def function_calls_for(count):
        names = [f"{count}-{number}" for number in range(count)]
        for text in ("old", "the task's", "mine"):
            driver.begin()
            with driver.call(command_request("script")) if text == "the task's" else nullcontext():
                for name in names:
                    Path(name).write_text(text)
        driver.undo()

        with cProfile.Profile() as profile:
            driver.session.redo()
        return sum(entry.callcount for entry in profile.getstats() if "startswith" in str(entry.code))

    assert function_calls_for(120) < 5 * function_calls_for(30)


def change_something(source):
    """Three names and few levels, so that a path is now a file and now a folder."""
    path, other = (Path(*source.choices(["a", "b", "node_modules"], k=source.randint(1, 3))) for _ in range(2))
    actions = [
        lambda: path.mkdir(parents=True),
        lambda: path.write_text("x" * source.randrange(100)),
        lambda: path.unlink(),
        lambda: shutil.rmtree(path),
        lambda: path.rename(other),
    ]
    with suppress(OSError):
        source.choice(actions)()


@pytest.mark.parametrize("seed", range(5))
def test_a_later_look_finds_what_a_first_one_would(seed):
    source, scanner = random.Random(seed), scan.Scanner(Path.cwd())
    for _ in range(200):
        change_something(source)
        scanner.forget_verdicts()
        assert scanner.scan() == scan.Scanner(Path.cwd()).scan()


def test_a_look_that_is_interrupted_does_not_mislead_the_next(monkeypatch):
    scanner = scan.Scanner(Path.cwd())
    Path("old.txt").touch()
    scanner.scan()
    Path("old.txt").rename("new.txt")

    def interrupt(self, paths):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(listings.Listings, "forget", interrupt)
        scanner.scan()

    assert list(scanner.scan().stamps) == ["new.txt"]


def test_a_look_notices_when_only_a_left_out_folder_has_changed(settled):
    ours = ledger.Ledger(Path.cwd())
    Path("node_modules").mkdir()
    with ours.opened():
        assert list(ours.look().states) == ["node_modules"]
        Path("node_modules").rmdir()
        assert not ours.look().states


def test_a_look_notices_a_change_that_another_session_saw_first(settled):
    ours, theirs = ledger.Ledger(Path.cwd()), ledger.Ledger(Path.cwd())
    with ours.opened():
        ours.look()

    Path("a").write_text("new")
    with theirs.opened():
        theirs.look()
        theirs.index.save()

    with ours.opened():
        assert list(ours.look().states) == ["a"]
