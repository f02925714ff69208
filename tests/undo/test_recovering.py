"""What undo, redo or a task takes away can be had back, within a budget."""

import os
import time
from pathlib import Path

import pytest
from support.drive import cli, tree
from support.undoing import Driver, command_request, failing_after, fresh, no_room, said, store_folder

from agent_extras.session.slash import slash_commands
from agent_extras.undo import pruning, trash


@pytest.fixture
def driver():
    return Driver()


@pytest.fixture
def eager_pruning(monkeypatch):
    monkeypatch.setattr(pruning, "BYTES_BETWEEN_PRUNINGS", -1)


def command_writes(driver, path, text):
    with driver.call(command_request("script")):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)


def undone(driver, path, text):
    driver.begin()
    command_writes(driver, path, text)
    return driver.undo()


def listed():
    return [(version.path, version.cause) for version in fresh().recover().versions]


def test_what_undo_removed_outlasts_its_tasks_record(driver, eager_pruning, monkeypatch):
    monkeypatch.setattr(pruning, "TASKS_KEPT", 1)
    assert "/recover" in said(undone(driver, "src/popped.py", "from the stash"))
    for number in range(2):
        driver.begin()
        command_writes(driver, "later", str(number))
        driver.fields()

    assert listed() == [("src/popped.py", "undo")]
    assert fresh().recover("src").lines() == ["Recovered src/popped.py."]
    assert Path("src/popped.py").read_text() == "from the stash"


def test_each_further_recovery_gives_an_older_version_beside_the_file(driver):
    Path("a.txt").write_text("mine")
    undone(driver, "a.txt", "first")
    undone(driver, "a.txt", "second")

    lines = [fresh().recover("a.txt").lines()[0] for _ in range(3)]
    assert lines[::2] == ["Recovered a.txt as a.kept.txt.", "Found a.txt back already, as a.kept.txt."]
    assert [Path(name).read_text() for name in ("a.txt", "a.kept.txt", "a.kept-2.txt")] == ["mine", "second", "first"]


def test_what_redo_overwrites_is_listed(driver):
    Path("a").write_text("mine")
    undone(driver, "a", "new")
    driver.redo()
    assert listed() == [("a", "redo"), ("a", "undo")]


def test_a_file_in_the_place_of_its_folder_stays(driver):
    undone(driver, "d/a", "text")
    Path("d").write_text("a file")
    assert fresh().recover("d/a").recovered == {"d/a": "d.kept/a"}


def test_a_version_between_two_calls_can_be_recovered(driver):
    driver.begin()
    driver.write("draft", "written")
    with driver.call(command_request("rm draft")):
        os.unlink("draft")

    fresh().recover("draft")
    assert Path("draft").read_text() == "written"


def test_versions_are_kept_for_30_days(driver, eager_pruning, monkeypatch):
    undone(driver, "a", "old")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 29 * 86_400)
    assert listed()
    monkeypatch.setattr(time, "time", lambda: now + 31 * 86_400)
    assert not listed()


def test_over_budget_the_oldest_versions_go(driver, eager_pruning, monkeypatch):
    monkeypatch.setattr(trash, "BYTES_FROM_UNDO", 250)
    for name in "abc":
        undone(driver, name, name * 100)
    driver.begin()
    command_writes(driver, "later", "")
    assert listed() == [("c", "undo"), ("b", "undo")]


def test_the_store_stays_bounded_while_a_task_rewrites_a_large_file(driver, monkeypatch):
    monkeypatch.setattr(pruning, "BYTES_BETWEEN_PRUNINGS", 20_000)
    monkeypatch.setattr(trash, "BYTES_FROM_TASKS", 50_000)
    Path("large").write_text("original")
    driver.begin()
    for text in ("small draft", "final"):
        driver.write("small", text)
    for number in range(30):
        command_writes(driver, "large", f"{number:<15000}")

    assert sum(file.stat().st_size for file in store_folder().glob("contents/*")) < 100_000
    assert ("small", "task") in listed()
    driver.undo()
    assert Path("large").read_text() == "original"


def test_an_entry_waits_in_memory_while_the_disk_is_full(driver):
    driver.begin()
    command_writes(driver, "a", "text")
    with failing_after(0, no_room, ["write"]):
        driver.session.undo()
    driver.session.diff()
    assert listed() == [("a", "undo")]


def test_a_line_that_was_cut_short_spoils_no_other(driver):
    undone(driver, "a", "text")
    with open(store_folder() / "trash.jsonl", "a") as file:
        file.write('\n[17, "un')
    undone(driver, "b", "text")
    assert listed() == [("b", "undo"), ("a", "undo")]


def test_the_flag_lists_and_recovers(driver):
    assert cli("--recover").stderr == "There is nothing to recover.\n"
    undone(driver, "my notes", "text")
    assert "B  my notes\n" in cli("--recover").stderr
    assert cli("--recover", "typo").returncode == 1
    assert (cli("--recover", "my notes").returncode, os.listdir()) == (0, ["my notes"])


def test_the_command_takes_a_name_with_spaces(driver):
    undone(driver, "my notes", "text")
    assert slash_commands(driver.session)["/recover"]("my notes").lines == [("Recovered my notes.", "")]


def test_a_version_that_the_user_saved_is_not_pruned_before_undo(driver, eager_pruning, monkeypatch):
    monkeypatch.setattr("agent_extras.undo.recorder.MOST_SAVES", 0)  # or it would be kept for /commit anyway
    monkeypatch.setattr(trash, "BYTES_FROM_TASKS", 0)
    driver.begin()
    driver.write("a", "first")
    Path("a").write_text("mine")
    command_writes(driver, "a", "second")
    driver.fields()

    driver.undo()
    assert Path("a.kept").read_text() == "mine"


def test_nothing_is_pruned_from_under_another_sessions_call(driver, eager_pruning):
    Path("a").write_text("precious")
    other = Driver()
    other.begin()
    other.write("b", "")
    with driver.call(command_request("rm a")):
        os.unlink("a")
        command_writes(other, "b", "text")
        other.fields()

    driver.recording.history.undo_tasks([driver.recording.task_id], agrees=bool)
    assert Path("a").read_text() == "precious"


@pytest.mark.parametrize("writes_on", [False, True])
def test_a_growing_log_leaves_one_kept_file(driver, writes_on):
    def log():
        with open("dev.log", "a") as file:
            file.write("a line\n")

    driver.begin()
    for _ in range(5):
        log()
        with driver.call(command_request("script")):
            log()
    if writes_on:
        log()
    found = tree()

    driver.undo()
    assert sorted(os.listdir()) == ["dev.kept.log", "dev.log"]
    driver.redo()
    assert tree() == found


def test_a_folder_goes_with_what_the_finder_left_in_it(driver):
    driver.begin()
    command_writes(driver, "made/a", "text")
    Path("made/.DS_Store").write_text("icons")

    assert not driver.undo().skipped
    assert not os.listdir()
