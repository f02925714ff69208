"""A change belongs to the session that has it on record."""

import os
from pathlib import Path

import pytest
from support.standin import call
from support.undoing import Driver, Person, command_request, die, do, edit_request, in_a_child, open_session, said

from agent_extras.session.slash import slash_commands
from agent_extras.undo.reports import OVERLAPPED


@pytest.fixture
def ours():
    driver = Driver()
    driver.begin("ours")
    return driver


@pytest.fixture
def theirs():
    driver = Driver()
    driver.begin("theirs")
    return driver


def rewind(driver):
    return driver.recording.history.undo_tasks([driver.recording.task_id], agrees=bool)


@pytest.mark.parametrize("path", ["theirs", "new/theirs", "node_modules/theirs"])
def test_an_edit_during_our_command_is_theirs(ours, theirs, path):
    os.mkdir("node_modules")
    with ours.call(command_request("pytest")):
        Path("ours").touch()
        theirs.write(path, "text")

    fields = ours.fields()
    assert (fields["created"], fields["edited"], fields["deleted"]) == (["ours"], [], [])
    rewind(ours)
    assert Path(path).read_text() == "text"


def test_a_command_during_our_command_has_its_own_changes(ours, theirs):
    with ours.call(command_request("pytest")):
        Path("early").touch()
        with theirs.call(command_request("script")):
            Path("theirs").touch()
        Path("late").touch()
    assert (ours.fields()["created"], theirs.fields()["created"]) == (["early", "late"], ["theirs"])


def test_both_receipts_and_undo_say_when_a_change_may_be_either_commands(ours, theirs):
    with theirs.call(command_request("sed -i ...; pytest")), ours.call(command_request("pytest")):
        Path("theirs").touch()

    assert OVERLAPPED in ours.receipt_lines()
    assert theirs.receipt_lines() == [OVERLAPPED]
    assert OVERLAPPED in said(ours.undo())


def test_an_edit_beside_a_command_leaves_no_doubt(ours, theirs):
    with ours.call(command_request("pytest")):
        theirs.write("theirs", "")
    with theirs.call(edit_request("theirs")), ours.call(command_request("script")):
        Path("ours").touch()
    assert (ours.fields()["overlapped"], theirs.fields()["overlapped"]) == (False, False)


def test_a_command_that_is_killed_beside_ours_does_not_take_our_changes(ours, theirs):
    doomed, _ = theirs.recording.recorder.start(command_request("pytest"), is_trial=False)
    with ours.call(command_request("script")):
        doomed.unlock()  # as a kill leaves it
        Path("ours").touch()

    assert ours.fields()["created"] == ["ours"]
    assert not ours.recording.versions([theirs.recording.task_id])


def test_an_edit_that_is_written_but_not_yet_recorded_is_theirs(ours, theirs):
    command = ours.call(command_request("pytest"))
    command.__enter__()
    with theirs.call(edit_request("theirs")):
        Path("theirs").touch()
        command.__exit__(None, None, None)
    assert (ours.fields()["created"], theirs.fields()["created"]) == ([], ["theirs"])


def test_what_our_command_did_to_a_file_before_their_edit_stays_ours(ours, theirs):
    Path("a").write_text("original")
    with ours.call(command_request("script")):
        Path("a").write_text("ours")
        theirs.write("a", "theirs")

    rewind(ours)
    assert (Path("a").read_text(), Path("a.kept").read_text()) == ("original", "theirs")


def test_what_they_delete_between_our_calls_is_not_put_down_to_our_server(ours, theirs):
    Path("a").touch()
    with ours.call(command_request("serve &")):
        pass
    with theirs.call(command_request("rm a")):
        os.unlink("a")

    fields = ours.fields()
    assert (fields["deleted"], fields["changed_between_calls"]) == ([], [])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_command_does_not_take_over_their_edit(ours, theirs):
    def doomed():
        with ours.call(command_request("script")):
            Path("ours").touch()
            theirs.write("theirs", "")
            die()

    assert in_a_child(doomed)
    assert list(theirs.recording.versions([ours.recording.task_id])) == ["ours"]


class Answering(Person):
    def __init__(self, *answers):
        super().__init__()
        self.answers = list(answers)
        self.questions = []

    def agrees(self, question, title="", detail=""):
        self.questions.append(question)
        return self.answers.pop(0)


def after_our_task_and_theirs(*answers):
    session = open_session(front_end=Answering(*answers))
    do(session, "ours", call("write_file", path="ours", content=""))
    do(open_session(), "theirs", call("write_file", path="theirs", content=""))
    return session


@pytest.mark.parametrize(
    ("answers", "left", "exit_code"),
    [([True], ["ours"], 0), ([False, True], ["theirs"], 0), ([False, False], ["ours", "theirs"], 4)],
)
def test_a_typed_undo_asks_before_it_takes_their_task_and_offers_ours(answers, left, exit_code):
    session = after_our_task_and_theirs(*answers)
    assert slash_commands(session)["/undo"]("").exit_code == exit_code
    assert sorted(os.listdir()) == left
    assert 'another session\'s task, "theirs"' in session.front_end.questions[0]


def test_a_typed_undo_of_our_own_path_does_not_ask():
    slash_commands(after_our_task_and_theirs())["/undo"]("ours")
    assert os.listdir() == ["theirs"]


def test_the_method_takes_back_the_workspaces_last_task_unasked():
    assert after_our_task_and_theirs().undo().task == "theirs"


def test_a_diff_is_of_our_own_task_also_after_resuming():
    session = after_our_task_and_theirs()
    assert [diff.path for diff in session.diff()] == ["ours"]

    session.close()
    assert [diff.path for diff in open_session(resume=session.conversation.id).diff()] == ["ours"]
    assert [diff.path for diff in open_session().diff()] == ["theirs"]


def test_a_rewind_that_was_killed_and_repeated_is_reversed_with_its_files():
    session = open_session()
    do(session, "first", call("write_file", path="a", content=""), call("write_file", path="b", content=""))
    session.undo("b")
    session.undoer.history.undo_tasks([session.undoer.task_id], agrees=bool)  # as far as the killed one came

    session.rewind(1)
    session.redo()
    assert os.listdir() == ["a"]
