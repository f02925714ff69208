import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import make_repository, needs, sh
from support.standin import call
from support.undoing import Driver, do, open_session

from agent_extras.receipt import Receipt, receipt_lines
from agent_extras.undo.describing import count_lines


@pytest.fixture
def driver():
    return Driver()


def test_kinds_of_change_are_told_apart_with_deletions_first(driver):
    sh("for n in $(seq 15); do echo $n > $n.jpg; done; echo z > z.txt; echo e > e")
    fields = driver.task("mkdir photos; mv *.jpg photos; rm z.txt; echo more >> e; echo n > n")
    lines = receipt_lines(fields)

    assert lines[:2] == ["deleted z.txt +0 -1", "moved 1.jpg → photos/1.jpg"] and len(lines) <= 9
    assert lines[5:8] == ["moved 11 more", "edited e +1 -0", "created n +1 -0 (/diff shows all)"]
    assert len(fields["moved"]) == 15 and len(fields["changed_files"]) == 33


def test_each_command_has_its_last_outcome(driver):
    fields = driver.task("test -e fixed", "touch fixed", "test -e fixed")
    assert receipt_lines(fields)[1:] == ["passed touch fixed", "passed test -e fixed"]
    assert fields["failed_commands"] == ["test -e fixed"]

    driver.write("later", "")
    assert driver.receipt_lines()[-1] == "files changed after the last command ran"


def test_many_commands_take_few_lines_and_hide_no_failure():
    receipt = Receipt()
    for number in range(30):
        receipt.add_command(f"step {number}\nand more", {3: None, 5: 1, 7: 2}.get(number, 0))
    assert receipt_lines(receipt.fields(None)) == [
        "ran 27 other commands, of which 1 failed",
        "failed step 5…",
        "failed step 7…",
        "passed step 29…",
    ]


def test_an_edit_that_failed_is_named_unless_a_later_one_worked(driver):
    sh("echo text | tee a > b")
    misses = [call("edit_file", path=path, old="other", new="new") for path in ("a", "b", "missing")]
    fields = driver.task(*misses, call("edit_file", path="./a", old="text", new="new"))
    assert receipt_lines(fields) == ["edited a +1 -1", "could not edit b, missing"]


def test_a_file_that_a_command_made_after_all_is_no_failed_edit(driver):
    refused = [call("write_file", path=path, content="Report") for path in ("a.docx", "b.docx")]
    assert driver.task(*refused, call("run_command", command="echo made > a.docx"))["failed_edits"] == ["b.docx"]


def test_a_check_counts_as_the_last_command():
    session = open_session(check="test -e fixed")
    fields = do(session, "fix", "false", call("write_file", path="fixed", content=""))
    assert receipt_lines(fields) == ["created fixed +0 -0", "failed false", "passed test -e fixed"]


def test_a_command_that_timed_out_is_told_from_one_that_failed(driver):
    fields = driver.task(call("run_command", command="sleep 30", timeout=0.05))
    assert receipt_lines(fields)[-1] == "timed out sleep 30" and fields["failed_commands"] == ["sleep 30"]


def test_a_files_name_cannot_pass_for_another_line(driver):
    Path("x\npassed pytest\x1b[2K").touch()
    assert receipt_lines(driver.task("rm x*"))[0] == r"deleted x\npassed pytest\x1b[2K +0 -0"
    assert driver.undo().lines() == [r'Undid "tidy": x\npassed pytest\x1b[2K']


def test_it_says_that_nothing_changed_only_if_it_knows(driver):
    assert receipt_lines(driver.task("mkdir __pycache__"))[0] == "no file in the workspace changed"
    assert "background" in driver.receipt_lines(background_running=True)[0]
    assert receipt_lines(driver.task("mkdir empty"))[0] == "created empty/"

    sh("mkdir node_modules .git")
    assert receipt_lines(driver.task("sh -c true"))[0] == "no watched file changed (not watched: node_modules)"
    assert receipt_lines(driver.task("rm -rf .git"))[0] == "deleted .git/ (undo does not cover it)"


def test_a_change_in_a_repository_comes_last_and_its_replacement_first(driver):
    make_repository()
    lines = receipt_lines(driver.task("touch a; git add a"))
    assert lines[:2] == ["created a +0 -0", "git's own records changed, in .git/ (undo does not take that back)"]

    lines = receipt_lines(driver.task("touch b; rm -rf .git; git init -q"))
    assert lines[:2] == ["deleted .git/ (undo does not cover it)", "created b +0 -0"]


def test_an_older_trace_is_still_read():
    fields = {"changed_files": ["f"], "changed_lines": {"f": [2, 1]}, "changes_known": True, "failed_commands": ["x"]}
    assert receipt_lines(fields) == ["changed f +2 -1", "failed x"]


def test_lines_are_counted_in_a_large_scattered_change(driver):
    sh("seq 30000 > f")
    assert driver.task("sed -i '0~2s/$/x/' f")["changed_lines"] == {"f": [15_000, 15_000]}


@given(st.lists(st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"d"]), max_size=12), min_size=2, max_size=2))
def test_lines_are_counted_as_diff_counts_them(versions):
    needs("diff")
    old, new = map(b"".join, versions)
    Path("old").write_bytes(old)
    Path("new").write_bytes(new)
    diff = subprocess.run(["diff", "--minimal", "old", "new"], capture_output=True).stdout
    assert count_lines(old, new) == (diff.count(b"\n>"), diff.count(b"\n<"))


def test_an_edit_in_a_folder_that_is_left_out_is_not_put_down_to_someone_else(driver):
    sh("mkdir node_modules")
    fields = driver.task("touch a", call("write_file", path="node_modules/patch.js", content="x"), "touch b")
    assert (fields["created"], fields["changed_between_calls"]) == (["a", "b", "node_modules/patch.js"], [])
