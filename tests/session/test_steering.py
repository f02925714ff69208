"""The input line stays live during a task. Nothing typed there is lost, split, or taken as an answer."""

import re
import threading
from pathlib import Path

from support.drive import is_alive, wait_until, written_pid
from support.standin import call, calls, say, shell

ESC = "\x1b"
WAIT = shell("echo wai''ting here; until [ -e go ]; do sleep 0.05; done")


def held(reply, release):
    """A reply that comes only once the test sets the event."""
    return lambda request: reply if release.wait(30) else None


def last_steps(request, count):
    return [(step["type"], step.get("content", [{}])[0].get("text")) for step in request.body["input"][-count:]]


def test_a_message_waits_holds_back_changes_and_joins_the_next_request(terminal, api):
    Path("notes").write_text("NOTED")
    Path("extra").write_text("ATTACHED")
    api.play(calls(WAIT, shell("touch x"), call("read_file", path="notes")), say("ok"))

    screen = terminal("-y").enter("go").see("waiting here").see("Esc stops")
    assert screen.text.endswith(">\ngemini-4-hydrogen · yes · context " + screen.text.rpartition("context ")[2])
    screen.keys("see @extrX\x7fa first\r").see("waiting: see @extra first")
    Path("go").touch()
    screen.see("done ·").at_prompt()

    assert not Path("x").exists() and "new message" in api.told()[1] and api.told()[2] == "NOTED"
    assert len(api.requests) == 2 and last_steps(api.requests[1], 1) == [("user_input", "see @extra first")]
    assert "ATTACHED" in api.requests[1].text and screen.text.count("see @extra first") == 1


def test_a_message_during_the_last_reply_gets_a_further_request(terminal, api):
    release = threading.Event()
    api.play(held(say("First."), release), say("Second."))
    screen = terminal().enter("go").see("Thinking").keys("and this\r").see("waiting: and this")
    wait_until(lambda: api.requests)
    release.set()
    screen.see("Second.").see("done ·")
    assert "and this" in api.requests[-1].text


def test_a_command_that_is_typed_during_a_task_waits_for_its_end(terminal, api):
    api.play(WAIT, say("ok"))
    screen = terminal("-y").enter("go").see("waiting here").keys("/model other\r").see("waiting: /model other")
    Path("go").touch()
    screen.see("Model: other")
    assert [request.body["model"] for request in api.requests] == ["gemini-4-hydrogen"] * 2
    assert "/model" not in api.requests[1].text


def test_esc_stops_the_task_and_gives_back_what_was_not_sent(terminal, api):
    api.play(shell("echo $$ > pid; sleep 30"), say("ok"))
    screen = terminal("-y").enter("a slow task")
    pid = written_pid("pid")

    screen.keys("not yet sent\r").see("waiting: not yet sent").keys(ESC).see("cancelled ·").see("Stopped.")
    assert not is_alive(pid) and len(api.requests) == 1

    screen.see("> not yet sent").enter(", go on").see("done ·")
    assert "a slow task" in api.requests[1].text and "not yet sent, go on" in api.requests[1].text


def test_esc_stops_a_silent_model_and_a_question(terminal, api):
    release = threading.Event()
    api.play(held(say("late"), release), shell("touch x"))
    screen = terminal().enter("one")
    wait_until(lambda: api.requests)
    screen.keys(ESC).see("cancelled ·")
    release.set()

    screen.enter("two").see("Allow?").keys(ESC).see("cancelled ·", 2)
    assert not Path("x").exists() and "✗ stopped" in screen.text


def test_a_question_waits_for_a_pause_and_the_message_stays_whole(terminal, api):
    release = threading.Event()
    api.play(held(shell("rm tests"), release), say("ok"))
    Path("tests").touch()
    screen = terminal().enter("go")
    wait_until(lambda: api.requests)

    screen.keys("stop, leave").see("> stop, leave")
    release.set()
    wait_until(lambda: "A question waits" in screen.keys(" \x7f").text, lambda: screen.text)
    screen.keys(" the tests alone\r").see("done ·")

    assert Path("tests").exists() and "Allow?" not in screen.text and "alone" not in api.told()[0]
    assert last_steps(api.requests[-1], 1) == [("user_input", "stop, leave the tests alone")]


def test_after_a_pause_the_question_can_be_answered_or_the_message_finished(terminal, api):
    api.play(WAIT, shell("touch x"), shell("touch y"), say("ok"))
    screen = terminal().enter("go").answer("y").see("waiting here").keys("stop, lea").see("> stop, lea")
    Path("go").touch()

    screen.see("Your draft is kept").answer("y").see("touch y").answer("ve y alone").see("done ·")

    assert Path("x").exists() and not Path("y").exists()
    assert last_steps(api.requests[-1], 1) == [("user_input", "stop, leave y alone")]


def test_enter_alone_sends_a_draft_and_answers_nothing(terminal, api):
    api.play(WAIT, shell("touch x"), say("ok"))
    screen = terminal().enter("go").answer("y").see("waiting here").keys("y").see("> y")
    Path("go").touch()
    screen.see("Your draft is kept").answer("").see("done ·")
    assert not Path("x").exists() and last_steps(api.requests[-1], 1) == [("user_input", "y")]


def test_a_message_is_not_lost_to_a_question_of_yes_or_no(terminal, api):
    api.play(call("read_file", path="a"), say("ok"))
    screen = terminal("--max-steps", 1).enter("go").answer("try the other file", "Go on? [y/N]")
    screen.answer("n", "or n. [y/N]").see("step limit").at_prompt().see("> try the other file")


def test_each_line_stands_once_above_the_live_input_through_a_resize(terminal, api):
    text = "".join(f"P{n}: {'words ' * 20}\n\n" for n in range(40))
    api.play(say(*re.findall(r"(?s).{1,37}", text), delay=0.005))

    screen = terminal(rows=10, columns=60).enter("go").see("P10:").keys("a draft")
    screen.child.setwinsize(10, 54)
    screen.see("done ·").at_prompt()

    assert "".join(text.split()) in "".join(screen.text.split())
    assert screen.text.count("P39:") == screen.text.count("a draft") == screen.text.count("· asks ·") == 1


def test_in_a_one_shot_a_question_waits_for_what_is_being_typed_and_shows_it_whole(terminal, api):
    release = threading.Event()
    api.play(held(shell("touch x"), release), say("ok"))
    screen = terminal("go").see("Thinking").keys("stop, leave thX\x7f")
    release.set()

    screen.see("$ touch x").keys("Y\x7fe tests\r").see("its answer: stop, leave the tests")
    assert screen.answer("n").exit_code() == 0
    assert not Path("x").exists() and "tests" not in api.told()[0]


def test_backspace_after_a_pause_goes_on_with_the_draft(terminal, api):
    release = threading.Event()
    api.play(held(shell("touch x"), release), say("ok"))
    screen = terminal().enter("go").see("Thinking").keys("not thaX").see("not thaX")
    release.set()

    screen.see("Your draft is kept").keys("\x7ft\r").see("done ·")
    assert last_steps(api.requests[-1], 1) == [("user_input", "not that")]
