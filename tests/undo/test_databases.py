"""A SQLite database is stored and restored whole, also beside a server."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.database_server import Server, count, is_sound, make_database, query
from support.drive import tree
from support.undoing import Driver, command_request, fresh, said, store_folder

from agent_extras.undo import databases, open_files, side_files, snapshots
from agent_extras.undo.states import blob_id
from agent_extras.undo.trash import Trash

sees_open_files = pytest.mark.skipif(sys.platform == "win32", reason="Windows does not tell who has a file open")


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(databases, "SECONDS_LOCKED", 0)
    driver = Driver()
    driver.begin()
    return driver


def in_a_command(driver, action):
    with driver.call(command_request("script")):
        action()


def delete_users():
    query("DELETE FROM users")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_rows_that_a_server_added_after_the_task_are_kept_whole(driver, ending):
    make_database()
    with Server() as server:
        in_a_command(driver, server.visit)
        server.visit()
        getattr(server, ending)()

    assert driver.undo().kept == {"dev.db": "dev.kept.db"}
    assert sorted(os.listdir()) == ["dev.db", "dev.kept.db"]
    assert (count("visits"), count("visits", "dev.kept.db")) == (1, 3)
    assert is_sound()

    driver.redo()
    assert (os.listdir(), count("visits")) == (["dev.db"], 3)


@sees_open_files
@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_in_use_waits_until_its_server_is_stopped(driver, mode):
    make_database(mode=mode)
    with Server() as server:
        in_a_command(driver, lambda: (delete_users(), Path("made").touch()))
        assert driver.fields()["changed_files"] == ["dev.db", "made"]

        outcome = driver.undo()
        assert (outcome.status, outcome.restored) == ("failed", ["made"])
        assert f"(process {server.process.pid}). Stop that" in outcome.skipped["dev.db"]
        server.stop()

    assert driver.undo().restored == ["dev.db"]
    assert count("users") == 500


def test_a_server_that_the_system_does_not_show_is_noticed_by_its_lock(driver, monkeypatch):
    monkeypatch.setattr(side_files, "holders_in", lambda root: {})
    make_database()
    with Server():
        in_a_command(driver, delete_users)
        assert "in use by another process" in driver.undo().skipped["dev.db"]


def test_a_write_at_the_last_moment_stops_the_undo(driver, monkeypatch):
    make_database()
    in_a_command(driver, delete_users)
    monkeypatch.setattr(Trash, "add", lambda *_: query("CREATE TABLE late (a)"))
    assert driver.undo().status == "failed"
    assert count("late") == 0


def test_a_redo_that_finds_the_database_in_use_can_be_repeated(driver):
    make_database()
    in_a_command(driver, delete_users)
    driver.undo()
    with Server() as server:
        assert driver.redo().status == "failed"
        server.stop()

    assert driver.redo().restored == ["dev.db"]
    assert count("users") == 0


def test_looking_writes_nothing_and_a_checkpoint_is_no_change(driver):
    make_database()
    with Server() as server:
        found = tree()
        in_a_command(driver, lambda: None)
        assert tree() == found
        in_a_command(driver, server.stop)
    assert driver.fields()["changed_files"] == []


def test_a_change_in_the_log_alone_is_noticed_once_the_files_have_settled(driver, monkeypatch):
    monkeypatch.setattr(snapshots.Capture, "has_settled", lambda self, stamp: True)
    make_database()
    os.utime("dev.db", (0, 1_000_000))
    with Server() as server:
        in_a_command(driver, server.visit)
        server.kill()

    assert (driver.undo().restored, os.listdir()) == (["dev.db"], ["dev.db"])


@pytest.mark.skipif(sys.platform == "win32", reason="a locked file cannot be copied there")
def test_half_a_transaction_is_not_stored(driver):
    make_database(mode="delete", users=5000)
    with closing(sqlite3.connect("dev.db")) as database:
        database.executescript("PRAGMA cache_size = 2; BEGIN; UPDATE users SET name = 'half'")
        Path("image").write_bytes(databases.image_of("dev.db"))
        assert b"half" in Path("dev.db").read_bytes()
    assert query("SELECT count(*) FROM users WHERE name = 'half'", "image") == [0]


def test_a_database_that_never_holds_still_is_copied_by_sqlite(monkeypatch):
    monkeypatch.setattr(databases, "TRIES", 0)
    make_database()
    with Server():
        Path("image").write_bytes(databases.image_of("dev.db"))
    assert count("visits", "image") == 1


def test_a_journal_that_names_another_file_is_not_played_back():
    make_database(mode="delete")
    Path("dev.db-journal").write_bytes(b"/some/other/file" + databases.NAMES_ANOTHER_JOURNAL)
    with pytest.raises(OSError, match="several databases"):
        databases.image_of("dev.db")


def test_a_log_that_was_left_behind_is_not_applied_to_the_restored_database(driver):
    make_database()
    with Server() as server:
        in_a_command(driver, lambda: (delete_users(), server.kill(), os.unlink("dev.db")))

    driver.undo()
    assert (os.listdir(), count("users")) == (["dev.db"], 500)


def test_a_large_database_is_moved_back_with_its_log(driver, monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", 1000)
    make_database()
    with Server() as server:
        server.kill()
    in_a_command(driver, lambda: [os.rename(name, name.replace("dev", "old")) for name in os.listdir()])

    assert not driver.undo().skipped
    assert count("visits") == 1


def test_a_file_that_is_only_named_like_a_log_is_an_ordinary_one(driver):
    Path("travel").write_text("plans")
    Path("travel-journal").write_text("day one")
    in_a_command(driver, Path("travel-journal").unlink)
    assert driver.undo().restored == ["travel-journal"]


def raw_states():
    """As formats 1 and 2 stored them."""
    states = {}
    for file in Path().iterdir():
        data = file.read_bytes()
        fresh().ledger.store.add(blob_id(data), data)
        states[file.name] = [file.stat().st_mode, blob_id(data), None]
    return states


def record_in_format_2(action):
    before = raw_states()
    action()
    after = raw_states()
    paths = {
        path: [before.get(path), after.get(path)] for path in before | after if before.get(path) != after.get(path)
    }
    (store_folder() / "tasks").mkdir()
    (store_folder() / "tasks/1.json").write_text(json.dumps({"version": 2, "title": "old", "paths": paths}))


@pytest.mark.skipif(sys.platform == "win32", reason="a locked file cannot be copied there")
def test_an_old_record_of_a_lone_log_restores_nothing_and_says_so(driver):
    make_database()
    with Server() as server:
        record_in_format_2(server.visit)
        server.visit()
        server.stop()

    outcome = driver.undo()
    assert (outcome.exit_code, outcome.restored, list(outcome.skipped)) == (1, [], ["dev.db"])
    assert (os.listdir(), count("visits")) == (["dev.db"], 3)


@pytest.mark.skipif(sys.platform == "win32", reason="a locked file cannot be copied there")
def test_an_old_record_of_a_database_and_its_log_restores_both_as_one(driver):
    make_database()
    with Server() as server:
        record_in_format_2(lambda: (delete_users(), server.stop()))

    assert driver.undo().restored == ["dev.db"]
    assert (os.listdir(), count("users"), count("visits")) == (["dev.db"], 500, 1)
    driver.redo()
    assert count("users") == 0


@sees_open_files
def test_a_file_that_is_open_for_writing_is_named(driver):
    with open("dev.log", "a") as log:
        in_a_command(driver, lambda: print("a line", file=log, flush=True))
        assert f"(process {os.getpid()}) has dev.log open for writing" in said(driver.undo())


@pytest.mark.skipif(not shutil.which("lsof"), reason="needs lsof")
def test_lsof_tells_who_has_a_file_open(monkeypatch):
    monkeypatch.setattr(open_files, "LSOF", shutil.which("lsof"))
    with open("a log", "w"):
        holders = dict(open_files.from_lsof())
    holder = holders[os.path.realpath("a log")]
    assert (holder.pid, holder.writes) == (os.getpid(), True)


def test_a_recovered_log_lands_where_sqlite_will_not_apply_it(driver):
    make_database()
    with Server() as server:
        server.kill()
    log = Path("dev.db-wal").read_bytes()
    in_a_command(driver, lambda: os.unlink("dev.db"))
    driver.undo()

    assert driver.session.recover("dev.db-wal").recovered == {"dev.db-wal": "dev.db-wal.kept"}
    assert Path("dev.db-wal.kept").read_bytes() == log


@sees_open_files
def test_trying_again_too_soon_takes_back_no_earlier_task_without_a_yes(driver):
    make_database()
    in_a_command(driver, Path("earlier").touch)
    driver.begin()
    with Server():
        in_a_command(driver, delete_users)
        driver.undo()
        assert fresh().undo(agrees=lambda question: False).status == "failed"
        assert Path("earlier").exists()

        outcome = driver.undo()
    assert outcome.restored == ["earlier"]
    assert "Passed over dev.db: only /undo PATH" in said(outcome)


def test_a_database_that_the_sessions_own_process_has_open_keeps_its_locks(driver):
    make_database()
    with closing(sqlite3.connect("dev.db", isolation_level=None)) as ours:
        ours.execute("DELETE FROM users")
        in_a_command(driver, lambda: Server().stop())  # the last to close a database removes its log
        assert Path("dev.db-wal").exists()

    driver.undo()
    assert (count("users"), count("visits")) == (0, 0)
