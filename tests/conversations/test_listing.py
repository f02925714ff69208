import os
import time
from unittest.mock import ANY

import pytest
from rich.cells import cell_len
from support.standin import call, calls, say
from support.talk import Talk

from agent import Notice, UsageError
from agent_extras.conversations import Resumed, change_tracker, list_saved
from agent_extras.conversations.input_history import input_history_file, load_input_history, store_input


def test_resuming_tells_the_last_exchange_the_size_and_the_cost():
    talk = Talk().do("one", cost=0.25).do("two", say("The answer."), cost=0.5).reopened()
    assert talk.resumed == Resumed(talk.id, "one", "two", "The answer.", None, 307, 0.75, ANY, set())
    assert talk.is_saved


def test_after_a_rewind_resuming_tells_of_what_stands():
    talk = Talk().do("one", say("word " * 80)).do("two")
    talk.rewind(1, files=False)
    resumed = talk.reopened().resumed
    assert (resumed.last_task, resumed.last_answer) == ("one", "word " * 80)
    assert resumed.context_tokens == 100


def test_a_conversation_follows_its_folder_through_two_renames(work):
    (work / "a").mkdir()
    talk = Talk(work / "a").do("in a")
    for old, new in ("ab", "bc"):
        talk.close()
        original, content = talk.journal.file, talk.journal.file.read_bytes()
        (work / old).rename(work / new)

        talk = Talk(work / new)
        resumed = talk.resume(original.stem[-6:])
        assert (resumed.id, resumed.came_from) == (original.stem, str(work / old))
        talk.do(f"in {new}")
        assert original.read_bytes() == content

    talk = talk.reopened()
    assert talk.resumed.came_from is None
    assert [(task.text, task.undo_id) for task in talk.tasks()] == [
        ("in a", None),
        ("in b", None),
        ("in c", "undo-in c"),
    ]
    assert [summary.id for summary in list_saved(work / "c")] == [talk.id]


def test_a_choice_that_fits_none_or_several_leaves_the_conversation_as_it_is(work, home):
    elsewhere = Talk(home).do("another project's")
    Talk().do("one").close()
    talk = Talk().do("two")

    for choice, problem in [("nonsense", "No saved"), ("20", "2 conversations"), (elsewhere.id[-5:], "No saved")]:
        with pytest.raises(UsageError, match=problem):
            talk.resume(choice)
    assert talk.texts() == ["two"] and talk.agent.history


def test_resuming_the_open_conversation_goes_on_in_the_same_file(work):
    talk = Talk().do("one")
    talk.resume(talk.id)
    talk.do("two")
    assert [summary.task_count for summary in list_saved(work)] == [2]


def test_two_that_resume_the_same_conversation_go_their_own_ways():
    one = Talk().do("shared").reopened()
    two = Talk()
    two.resume(one.id)
    one.do("apples")
    two.do("pears")
    assert one.reopened().texts() == ["shared", "apples"]
    assert two.reopened().texts() == ["shared", "pears"]


def test_a_step_of_an_unknown_kind_comes_back_whole():
    talk = Talk().do("one", call("update_plan", items=[]))
    talk.agent.history.insert(1, {"type": "google_search_call", "queries": ["a"]})
    assert talk.reopened().state() == talk.state()


def test_starting_anew_leaves_the_old_one_whole(work):
    talk = Talk().do("one")
    old_id, old_state = talk.id, talk.state()
    talk.start_new()
    talk.record(Notice("Only a notice."))
    assert talk.state() == [[], []] and not talk.is_saved and len(list_saved(work)) == 1

    talk.resume(old_id)
    assert talk.state() == old_state


def test_the_list_is_newest_first_and_each_label_fits_one_line(work):
    old = Talk().do("Fix the parser").do("middle").do("Add a test")
    os.utime(old.journal.file, (0, time.time() - 7300))
    Talk().do("\x1b[2J修复\n" * 90).do("x" * 300)

    hostile, plain = list_saved(work)
    assert plain.label(100) == f"{old.id[-6:]}     2 h ago   3 tasks  Fix the parser → Add a test"
    assert plain.label(45) == "   2 h ago  Fix the parser"
    for width in range(1, 130):
        assert cell_len(hostile.label(width)) <= width and hostile.label(width).isprintable()


def test_a_file_that_cannot_be_opened_does_not_spoil_the_list(work):
    talk = Talk().do("good")
    talk.journal.file.with_name("newer.jsonl").write_text('{"type": "conversation", "version": 99}\n')
    talk.journal.file.with_name("folder.jsonl").mkdir()
    first_words = {summary.first_task.split()[0] for summary in list_saved(work)}
    assert first_words == {"good", "(needs", "(cannot"}


@pytest.mark.parametrize("in_one_reply", [True, False])
def test_saving_many_calls_looks_at_the_whole_history_only_a_few_times(monkeypatch, in_one_reply):
    looks = []
    whole_look = change_tracker.ChangeTracker.all_changes
    monkeypatch.setattr(
        change_tracker.ChangeTracker, "all_changes", lambda *given: looks.append(1) or whole_look(*given)
    )

    plans = [call("update_plan", items=[{"text": str(n), "status": "done"}]) for n in range(200)]
    talk = Talk().do("many", *([calls(*plans)] if in_one_reply else plans))
    assert len(looks) < 5
    assert talk.journal.file.stat().st_size < 200 * 1500
    assert talk.reopened().state() == talk.state()


def test_a_change_to_an_older_step_is_saved_with_the_notice_that_tells_of_it():
    talk = Talk().do("one").do("two")
    talk.agent.history[0]["content"] = [{"type": "text", "text": "changed"}]
    talk.record(Notice("Something was changed."))

    after_a_kill = Talk()
    after_a_kill.resume(talk.id)
    assert after_a_kill.state() == talk.state()


def test_a_key_is_removed_as_the_text_has_it_and_not_as_json_spells_it():
    talk = Talk(redact=lambda text: text.replace("\nsecret", "[key removed]")).do("my key:\nsecret")
    assert "secret" not in talk.journal.file.read_text()


def test_recall_keeps_lines_whole_and_passes_over_damage():
    assert load_input_history() == []
    store_input("two\nlines é", str)
    with input_history_file().open("a") as stream:
        stream.write('"half\n')
    store_input("a secret", lambda text: text.replace("secret", "[key removed]"))
    assert load_input_history() == ["two\nlines é", "a [key removed]"]
