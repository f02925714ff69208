"""A task neither stops too early nor spends a step in vain."""

import re
from pathlib import Path

import pytest
from support.drive import cli
from support.standin import call, calls, say, shell

from agent_extras import Session
from agent_extras.session.reminders import reminder_of_work
from agent_extras.settings import flags

OPEN_PLAN = call("update_plan", items=[{"text": "fix", "status": "done"}, {"text": "test it", "status": "pending"}])


def run(*tasks, mode="ask", **options):
    with Session(**{"direct": True, "yes": True} | options) as session:
        session.mode = mode
        return [list(session.run(task))[-1] for task in tasks or ["go"]][-1]


@pytest.mark.parametrize(
    "answer",
    [
        "I can see the bug. Now let me fix it.",
        "I’ll run the tests:",
        "Done with a.py.\n\n**Next**, I will update b.py",
        "Let me take a look at the file.",
        "The bug is in parse(), so I'll use edit_file to mend it.",
        "I am now going to change it to `x?.y`.",
    ],
)
def test_an_announced_action_is_due_a_reminder(answer):
    assert "announced" in reminder_of_work(answer, [], [])


@pytest.mark.parametrize(
    "answer",
    [
        "It is 42.",
        "Let me know if I should run the tests.",
        "I'll run them if you like.",
        "Which file do you mean? I'll check it.",
        "Let me check that. It is 42.",
        "I will not delete it.",
        "I'll make sure of that.",
        "**Is that right?** I'll fix it then.",
        "> Let me check the logs.",
        "I'll use tabs.",
        "I'll leave the rest as it is.",
        "The comment says:\n```\nlet me run\n```",
    ],
)
def test_an_answer_a_question_or_an_offer_is_not(answer):
    assert reminder_of_work(answer, [], []) == ""


def test_a_task_gets_one_reminder_in_all(api):
    api.play(OPEN_PLAN, say("Fixed."), say("Let me run the tests."))
    assert run().stop == "done"
    assert len(api.requests) == 3
    assert "open items: test it" in api.requests[2].text


def test_the_replies_before_and_after_a_reminder_do_not_run_together(api):
    api.play(say("Let me run the tests."), say("They pass."))
    assert cli("--direct", "go").stdout.splitlines() == ["Let me run the tests.", "They pass."]


def test_the_plan_of_an_earlier_task_is_not_this_ones(api):
    api.play(OPEN_PLAN, say("Shall I test it?"), say("It is 42."))
    run("go", "what is it?")
    assert len(api.requests) == 3


@pytest.mark.parametrize("options", [{"mode": "plan"}, {"max_steps": 2}, {"read_only": True}, {"max_cost": 1}], ids=str)
def test_no_reminder_comes_when_the_work_could_not_go_on(api, options):
    first = calls(OPEN_PLAN, shell("touch x")) if "read_only" in options else OPEN_PLAN
    api.play(first, say("That is the plan.", input_tokens=1_000_000 if "max_cost" in options else 10))
    assert run(**options).stop == "done"
    assert len(api.requests) == 2


def test_the_model_is_told_once_when_few_steps_are_left(api):
    api.play(*(call("read_file", path=f"{number}") for number in range(9)))
    run(max_steps=9)
    assert [request.text.count("replies are left") for request in api.requests] == [0] * 5 + [1] * 4
    assert len({request.body["system_instruction"] for request in api.requests}) == 1


@pytest.mark.parametrize(
    ("argv", "steps"), [([], 50), (["--max-cost", "1"], 300), (["--max-cost", "1", "--max-steps", "50"], 50)]
)
def test_a_cost_limit_alone_has_300_steps_behind_it(argv, steps):
    assert flags.parse(flags.make_parser(), argv, ()).max_steps == steps


def test_a_task_that_stops_at_a_limit_says_how_to_go_on(api):
    api.play(call("read_file", path="."), say("Finished."))
    stopped = cli("--direct", "--max-steps", "1", "the first task")
    assert cli("--direct", *re.search(r'(--resume) (\w+) "(go on)"', stopped.stderr).groups()).returncode == 0
    assert "the first task" in api.requests[1].text


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("cat src/a.py", True),
        ("cd src && nl -ba *.py", True),
        ("cat -n src/a.py | head -50", True),
        ("grep -n '' src/a.py", True),
        ("head -1 src/a.py", False),
        ("cat src/a.py; sed -i.old s/one/two/ src/a.py", False),
        ("cat src/a.py big big big", True),
        ("cat big big src/a.py big big", False),
        ("cat copy", False),
    ],
)
def test_a_file_that_a_command_has_shown_whole_counts_as_read(api, command, counts):
    Path("src").mkdir()
    for name in ("src/a.py", "copy"):
        Path(name).write_text("one\n\nthree\n")
    Path("big").write_text("a line\n" * 4000)
    api.play(shell(command), call("write_file", path="src/a.py", content="new\n"), say("ok"))
    run(without=["undo"])
    assert (Path("src/a.py").read_text() == "new\n") == counts


def test_a_file_whose_text_is_only_in_the_exit_code_does_not(api):
    Path("a").write_text("0\n")
    api.play(shell("cat a > /dev/null"), call("write_file", path="a", content="new\n"), say("ok"))
    run(without=["undo"])
    assert Path("a").read_text() == "0\n"


def test_a_file_that_is_shown_in_the_same_reply_does_not(api):
    Path("a").write_text("old\n")
    api.play(calls(shell("cat a"), call("write_file", path="a", content="new\n")), say("ok"))
    run()
    assert Path("a").read_text() == "old\n"
