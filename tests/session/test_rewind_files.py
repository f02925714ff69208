"""Session.rewind and Session.redo: the conversation and the files go back and forth together."""

import copy
import os
from pathlib import Path

import pytest
from support.drive import make_repository, sh, tree
from support.standin import call, say
from support.undoing import NEED_ROOM, do, failing_after, no_room, open_session, said

from agent import UsageError, text_of
from agent_extras.session.front_end import FrontEnd
from agent_extras.undo import pruning


def state_of(session):
    return copy.deepcopy(session.agent.history), tree()


def reopened(session):
    session.close()
    return open_session(resume=session.conversation.id)


@pytest.fixture
def story():
    """A session of three tasks, and its state before the first and after each."""
    sh("mkdir src; echo a > src/a; echo key > .env; echo .env > .gitignore")
    session = open_session()
    states = [state_of(session)]
    for task, reply in [
        ("one", call("write_file", path="notes", content="1\n")),
        ("two", "rm -r src .env; echo 2 >> notes"),
        ("three", "mv notes moved"),
    ]:
        do(session, task, reply, say(f"Did {task}. " + "At length. " * 50))
        states.append(state_of(session))
    return session, states


@pytest.mark.parametrize("between", [lambda session: session, reopened], ids=["at once", "after a resume"])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_both_go_back_and_come_forward_and_nothing_leaves_the_file(story, n, between):
    session, states = story
    file = session.conversation.journal.file
    written = file.read_bytes()

    session = between(session)
    done = session.rewind(n)
    assert (done.text, done.exit_code) == (["three", "two", "one"][n - 1], 0)
    session = between(session)
    assert state_of(session) == states[3 - n]

    assert len(session.redo().tasks) == n
    assert state_of(between(session)) == states[3] and file.read_bytes().startswith(written)


def test_a_rewind_reaches_past_a_compaction(story):
    session, states = story
    session.agent.model.script = [say("A summary.")]
    session.compact()
    compacted = state_of(session)
    assert "A summary." in text_of(compacted[0])

    session = reopened(session)
    session.rewind(2)
    assert state_of(session) == states[1]
    session.redo()
    assert state_of(session) == compacted


def test_the_model_hears_nothing_of_tasks_that_went_with_their_files(story):
    session, states = story
    session.rewind(2)
    do(session, "anew")
    assert text_of(session.agent.history) == text_of(states[1][0]) + "anewDone."


def test_the_files_can_be_kept_and_the_model_is_told(story):
    session, states = story
    session.rewind(2, keep_files=True)
    assert state_of(session) == (states[1][0], states[3][1])
    session = reopened(session)
    do(session, "anew")
    assert "kept their changes" in text_of(session.agent.history)


@pytest.mark.parametrize("paths", [(), ("moved",)])
def test_reversing_a_rewind_leaves_an_earlier_undo_alone(story, paths):
    session, states = story
    session.undo(*paths)
    session.rewind(2)
    session.redo()
    assert state_of(session) == (states[3][0], states[2][1])
    assert session.redo().status == "done" and tree() == states[3][1]


@pytest.mark.parametrize("keep_files", [False, True])
def test_redo_reverses_undos_and_rewinds_latest_first(story, keep_files):
    session, _ = story
    passed = []
    for go_back in (lambda: session.rewind(1, keep_files), lambda: session.undo(), lambda: session.undo()):
        passed.append(state_of(session))
        go_back()

    for expected in reversed(passed):
        session = reopened(session)
        session.redo()
        assert state_of(session) == expected


def test_the_model_is_told_again_of_an_undo_that_it_heard_of_in_a_rewound_task(story):
    session, _ = story
    session.undo()
    do(session, "four")
    session.rewind(1)
    do(session, "five")
    assert "undone some of your changes" in text_of(session.agent.history)


def test_the_users_own_work_survives_a_rewind(story):
    session, states = story
    sh("echo mine > notes; echo mine > other")
    found = state_of(session)

    assert "Kept the other notes as notes.kept." in said(session.rewind(2))
    assert sh("cat notes notes.kept other") == "1\nmine\nmine\n"
    session.redo()
    assert state_of(session) == found


def test_without_a_yes_after_a_commit_neither_goes_back(story):
    session, _ = story
    make_repository()
    found = state_of(session)
    session.front_end = FrontEnd()
    assert session.rewind(2).exit_code == 4 and state_of(session) == found


def test_on_a_full_disk_the_conversation_waits_for_the_files(story):
    session, states = story
    with failing_after(0, no_room, NEED_ROOM):
        done = session.rewind(2)
    assert done.exit_code == 1 and "Make room" in said(done) and session.agent.history == states[3][0]

    assert session.rewind(2).exit_code == 0 and state_of(session) == states[1]
    session.redo()
    assert state_of(session) == states[3]


def test_tasks_that_undo_has_forgotten_are_named(monkeypatch):
    monkeypatch.setattr(pruning, "TASKS_KEPT", 1)
    monkeypatch.setattr(pruning, "TASKS_PRUNED_AT_ONCE", 0)
    session = open_session()
    do(session, "one", "touch a")
    do(session, "two", "touch b")
    assert "changes to files stay" in said(session.rewind(2)) and os.listdir() == ["a"]


def test_tasks_that_were_done_in_another_folder_are_named(story, work, monkeypatch):
    session, states = story
    session.close()
    monkeypatch.chdir(work.rename(work.with_name("renamed")))
    session = open_session(resume=session.conversation.id)
    assert "changes to files stay" in said(session.rewind(1)) and state_of(session) == (states[2][0], states[3][1])


@pytest.mark.parametrize("n", [0, -1, 4])
def test_a_wrong_number_changes_no_file(story, n):
    session, states = story
    with pytest.raises(UsageError, match="from 1 to 3"):
        session.rewind(n)
    assert state_of(session) == states[3]


def test_the_whole_conversations_diff_leaves_out_what_was_rewound(story):
    session, _ = story
    session.rewind(2)
    assert [diff.summary() for diff in session.diff(whole_conversation=True)] == ["created notes +1 -0"]
    assert Path("src/a").exists()
