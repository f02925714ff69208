import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import ROOT
from support.standin import call, say
from support.talk import Talk

from agent import UsageError, text_of
from agent_extras.conversations import Rewound, list_saved
from agent_extras.folders import workspace_folder
from agent_extras.session.compaction import message


def plan(text):
    return call("update_plan", items=[{"text": text, "status": "pending"}])


ACTIONS = ["task", "task", "compact", "change in place", 1, 2, "unrewind", "resume"]  # a number is a rewind


@given(st.lists(st.sampled_from(ACTIONS), max_size=14))
def test_any_mix_of_tasks_rewinds_compactions_and_resumes_comes_back_exactly(actions):
    talk = Talk().do("first")
    before = [("first", [[], []])]  # each standing task, and the state just before it
    rewinds = []
    written = b""

    for number, action in enumerate(actions):
        now = talk.state()
        if action == "task":
            before.append((f"task {number}", now))
            rewinds.clear()
            talk.do(f"task {number}", plan(f"plan {number}"), say(f"answer {number}"))
        elif action == "compact":
            talk.agent.history[:-1] = [message(f"summary {number}")]
        elif action == "change in place" and talk.agent.history:
            talk.agent.history[0].update(message(f"changed {number}"))
        elif action == "resume":
            talk = talk.reopened()
            assert talk.state() == now
        elif action == "unrewind" and rewinds:
            taken, state, files = rewinds.pop()
            assert talk.rewound().files == files
            assert [task.text for task in talk.unrewind()] == [text for text, _ in taken]
            assert talk.state() == state
            before += taken
        elif action in (1, 2) and action <= len(before):
            taken, before = before[-action:], before[:-action]
            rewinds.append((taken, now, number % 2 == 0))
            assert [task.text for task in talk.rewind(action, number % 2 == 0)] == [text for text, _ in taken]
            assert talk.state() == taken[0][1]

        assert [(task.text, task.undo_id) for task in talk.tasks()] == [(text, f"undo-{text}") for text, _ in before]
        assert bool(talk.rewound()) == bool(rewinds)
        assert talk.journal.file.read_bytes().startswith(written)
        written = talk.journal.file.read_bytes()
        assert not talk.warnings
    talk.close()


def test_rewinding_works_with_nothing_saved(home):
    talk = Talk(save=False).do("one")
    after_one = talk.state()
    after_two = talk.do("two", plan("p")).state()

    [two] = talk.rewind(1, files=True)
    assert talk.state() == after_one
    assert talk.rewound() == Rewound([two], files=True)
    assert talk.unrewind() == [two]
    assert talk.state() == after_two
    assert not talk.is_saved and not list(home.iterdir())


@pytest.mark.parametrize("n", [0, -1, 3])
def test_a_wrong_number_changes_nothing(n):
    talk = Talk().do("one").do("two")
    before = talk.state()
    with pytest.raises(UsageError, match="from 1 to 2"):
        talk.rewind(n, files=False)
    assert talk.state() == before


def test_a_new_task_ends_the_chance_to_reverse_a_rewind():
    talk = Talk().do("one").do("two")
    talk.rewind(1, files=False)
    with pytest.raises(UsageError, match="no rewind"):
        talk.do("three").unrewind()


def test_a_file_must_be_read_again_after_a_rewind(work):
    (work / "f").write_text("precious")
    talk = Talk().do("look", call("read_file", path="f"))
    talk.rewind(1, files=False)
    talk.do("replace", call("write_file", path="f", content="new"))
    assert (work / "f").read_text() == "precious"


def open_stored(name, work):
    folder = workspace_folder("conversations", work)
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "tests/stored" / name, folder)
    talk = Talk()
    talk.resumed = talk.resume("")
    return talk


def test_a_file_from_before_rewinding_existed_is_rewound_past_its_compaction(work):
    talk = open_stored("conversation-1.jsonl", work)
    assert talk.resumed.last_answer == "Port 1."
    assert [(task.text, task.undo_id) for task in talk.rewind(1, files=False)] == [("Which port?", None)]
    assert text_of(talk.agent.history) == "dropped by the compaction"
    assert talk.agent.workspace.plan == []


def test_a_stored_rewind_opens_whole(work):
    talk = open_stored("conversation-1-rewound.jsonl", work)
    assert talk.texts() == ["one"] and list_saved(work)[0].task_count == 1
    assert talk.rewound().files is True
    assert [task.text for task in talk.unrewind()] == ["two"]
    assert text_of(talk.agent.history) == "oneFirst.twoSecond."
