"""A renamed file with a few edits is a move, and a server does not silence the receipt."""

import os
from pathlib import Path

import pytest
from support.drive import tree
from support.undoing import Driver, command_request

from agent_extras.undo import diff_lines


@pytest.fixture
def driver():
    driver = Driver()
    driver.begin()
    return driver


def write_lines(path, word, edited=()):
    lines = [f"edited line {n}\n" if n in edited else f"{word} line {n}\n" for n in range(20)]
    Path(path).write_text("".join(lines))


def move_and_edit(driver, edited):
    write_lines("a.py", "first")
    before = tree()
    with driver.call(command_request("script")):
        os.rename("a.py", "b.py")
        write_lines("b.py", "first", edited)
    return before


def test_it_is_a_move_in_the_receipt(driver):
    move_and_edit(driver, [3])
    assert driver.receipt_lines() == ["moved a.py → b.py +1 -1"]
    assert driver.fields()["changed_lines"] == {"b.py": [1, 1]}


def test_its_diff_has_only_the_edits(driver):
    move_and_edit(driver, [3])
    lines = [line for line, _ in diff_lines(driver.session.diff())]
    assert lines[1] == "moved a.py → b.py +1 -1"
    assert [line for line in lines if line.startswith(("+", "-"))] == ["-first line 3", "+edited line 3"]


@pytest.mark.parametrize("path", ["a.py", "b.py"])
def test_an_undo_of_either_name_takes_back_both(driver, path):
    before = move_and_edit(driver, [3])
    driver.undo(path)
    assert tree() == before


def test_a_file_that_is_mostly_new_is_no_move(driver):
    move_and_edit(driver, range(12))
    assert driver.fields()["moved"] == {}


def test_each_file_is_paired_with_the_most_similar(driver):
    write_lines("a", "first")
    write_lines("b", "first", range(6))
    with driver.call(command_request("script")):
        os.unlink("a"), os.unlink("b")
        write_lines("x", "first", range(7))
        write_lines("y", "first", [19])
    assert driver.fields()["moved"] == {"x": "b", "y": "a"}


def test_with_a_server_running_the_receipt_says_what_it_knows(driver):
    with driver.call(command_request("serve &")):
        pass
    assert driver.receipt_lines(background_running=True) == [
        "its calls changed no watched file; a process in the background is still running, and may change files"
    ]

    driver.write("a", "text\n")
    assert driver.receipt_lines(background_running=True) == [
        "created a +1 -0",
        "a process in the background is still running, and may change files",
    ]
