"""One file has one record on a disk that ignores case and accent forms. support/folding_disk.py provides one."""

import os
import time
import unicodedata
from pathlib import Path

import pytest
from support.database_server import Server, make_database
from support.drive import tree
from support.standin import call
from support.undoing import Driver, command_request, disk_folds

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café.txt") for form in ("NFC", "NFD"))


@pytest.fixture
def driver():
    if not disk_folds():
        pytest.skip("needs a disk that ignores case and accent forms")
    return Driver()


@pytest.mark.parametrize(("old", "new"), [(DECOMPOSED, COMPOSED), ("Readme.md", "README.md"), ("docs", "Docs")])
def test_a_change_of_spelling_goes_back_and_forth(driver, old, new):
    for path in (DECOMPOSED, "Readme.md", "docs/deep/a"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(path, "utf-8")
    before = tree()
    with driver.call(command_request("script")):
        os.rename(old, new)
    after = tree()
    assert after != before

    driver.undo()
    assert tree() == before
    driver.redo()
    assert tree() == after


def test_an_edit_under_another_spelling_is_of_the_same_file(driver):
    Path("readme.md").write_text("old\n")
    before = tree()
    driver.task("echo one >> readme.md", call("edit_file", path="README.md", old="old", new="new"), "touch made")

    outcome = driver.undo()
    assert (tree(), outcome.kept, outcome.skipped) == (before, {}, {})


def test_a_path_may_be_typed_in_any_spelling(driver):
    Path("readme.md").write_text("old\n")
    driver.task("echo new > readme.md")
    assert driver.undo("README.MD").restored == ["readme.md"]


def test_a_renamed_file_that_was_then_deleted_comes_back(driver):
    Path("a").write_text("text")
    with driver.call(command_request("script")):
        os.rename("a", "A")
    os.unlink("A")

    driver.undo()
    assert os.listdir() == ["a"]


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_is_one_whatever_its_server_calls_it(driver, mode):
    make_database("Dev.db", mode)
    with Server("dev.db") as server:
        time.sleep(0.1)  # a file that has just changed is read again anyway
        with driver.call(command_request("script")):
            server.visit()
        assert "in use" in driver.undo().skipped["Dev.db"]


def test_the_latest_version_is_recovered_whatever_its_spelling(driver):
    Path("a.txt").write_text("original")
    driver.task("echo one > a.txt")
    driver.undo()
    os.rename("a.txt", "A.txt")
    driver.task("echo two > A.txt")
    driver.undo()

    [name] = driver.session.recover("a.txt").recovered.values()
    assert Path(name).read_text() == "two\n"
