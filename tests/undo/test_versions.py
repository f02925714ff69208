"""The contents before and after a task, on which reviews, commits and checks build."""

from pathlib import Path

import pytest
from support.undoing import Driver

from agent_extras.undo import snapshots


@pytest.fixture
def driver():
    return Driver()


def data_of(versions):
    return {path: tuple(version and version.data for version in pair) for path, pair in versions.items()}


def test_the_current_task_has_each_path_before_and_after(driver):
    Path("edited").write_text("old")
    Path("deleted").write_text("gone")
    driver.begin()
    driver.write("edited", "new")
    driver.run("rm deleted; mkdir made; printf hi > made/a")

    assert data_of(driver.recording.versions()) == {
        "deleted": (b"gone", None),
        "edited": (b"old", b"new"),
        "made": (None, b""),
        "made/a": (None, b"hi"),
    }


def test_several_tasks_give_their_net_effect_less_what_was_undone(driver):
    ids = []
    for text in ("one", "two", "three"):
        ids.append(driver.begin())
        driver.write("a", text)
    driver.undo()

    assert data_of(driver.recording.versions(ids)) == {"a": (None, b"two")}


def test_a_file_that_is_not_stored_has_no_data(driver, monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", 3)
    Path("large").write_text("12345")
    driver.begin()
    driver.run("rm large")

    assert driver.recording.versions()["large"].before.data is None
