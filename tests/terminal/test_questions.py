import os
import sys
from pathlib import Path

import pytest
from support.drive import cli, make_repository, needs, sh
from support.standin import call, say, shell
from support.systems import linux_only

from agent_extras import Session
from agent_extras.session.front_end import FrontEnd
from agent_extras.terminal.answers import CHOICES, choice_in, is_near_miss
from agent_extras.terminal.questions import choices_for, why_no_preview
from tools import Request

SHIFT_TAB = "\x1b[Z"


@pytest.fixture
def checker(home, monkeypatch):
    """A program named pytest that only notes how it was called."""
    (home / "bin").mkdir()
    (home / "bin/pytest").write_text(f'#!/bin/sh\necho "$*" >> {home}/runs\n')
    (home / "bin/pytest").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    return lambda: (home / "runs").read_text().splitlines()


def test_a_fix_a_test_three_runs_and_a_commit_take_three_questions(terminal, api, checker):
    Path("calc.py").write_text("def add(a, b):\n    return a - b\n")
    make_repository()
    sh("git config user.name t; git config user.email t@example.com")
    api.play(
        shell("grep -n add calc.py"),
        call("edit_file", path="calc.py", old="a - b", new="a + b"),
        call("write_file", path="test_calc.py", content="def test_add(): ...\n"),
        shell("pytest -k one"),
        shell("pytest -k two 2>&1 | tail -5"),
        shell("pytest"),
        shell("git status --short"),
        shell("git add -A && git commit -qm 'Mend add'"),
        say("ok"),
    )

    screen = terminal().enter("fix it").answer("a").see("r = remember `pytest`").answer("r")
    screen.see("git commit").answer("y").see("done ·")

    assert screen.text.count("Allow?") == 3 and checker() == ["-k one", "-k two", ""]
    assert sh("git log -1 --format=%s; git status --short") == "Mend add\n"


def test_r_lasts_until_it_is_revoked(terminal, api, checker):
    api.play(shell("pytest -k one"), say("ok"))
    assert terminal("go").answer("r").exit_code() == 0
    api.play(shell("pytest -k two"), say("ok"))
    assert cli("go").returncode == 0 and checker() == ["-k one", "-k two"] and not os.listdir()

    screen = terminal().enter("/allow npm test").see("for good").enter("/allow").see("1  pytest").see("2  npm test")
    screen.enter("/allow revoke 1").see("Revoked: pytest")
    api.play(shell("pytest -k three"), say("ok"))
    assert cli("go").returncode == 4


def test_near_misses_and_choices_that_are_not_offered_are_asked_again(terminal, api):
    Path("f").touch()
    api.play(shell("rm f"), call("write_file", path="g", content=""), say("ok"))
    screen = terminal().enter("go").see("Allow?")
    assert "r = " not in screen.text

    screen.answer("yes please").see("not taken as an answer").answer("/undo").see("while a question waits")
    screen.answer("r").see("no prefix").answer("no, keep it")
    screen.see("Create g").answer("p").see("Only a command").answer("n").see("done ·")

    assert os.listdir() == ["f"] and "keep it" in api.told()[0]
    assert "please" not in api.requests[-1].text and "/undo" not in api.requests[-1].text


@pytest.mark.parametrize(
    "typed", ["yes please", "y.", "Yes!", "ok", "sure", "yy", "t", "yse", "alwyas", "go ahead", "?", "!ls", "ｙ", "好"]
)
def test_what_is_a_near_miss(typed):
    assert not choice_in(typed, CHOICES) and is_near_miss(typed)


@pytest.mark.parametrize("typed", ["use uv", "no, use uv", "not there", "a smaller change", "/tmp/x is wrong", "别删"])
def test_what_is_a_reason(typed):
    assert not choice_in(typed, CHOICES) and not is_near_miss(typed)


def test_p_previews_and_asks_again(terminal, api):
    needs("bwrap")
    sh("touch junk; echo 'echo tidy''ing; rm junk' > tidy.sh")
    api.play(shell("sh tidy.sh"), say("ok"))

    screen = terminal().enter("go").answer("p").see("would delete junk").see("tidying").see("can differ")
    assert Path("junk").exists()
    screen.answer("y").see("done ·")
    assert not Path("junk").exists()


@linux_only
def test_p_says_why_it_cannot_work_and_runs_nothing(terminal, api, home, monkeypatch):
    (home / "bin").mkdir()
    (home / "bin/bash").symlink_to("/bin/bash")
    monkeypatch.setenv("PATH", str(home / "bin"))
    api.play(shell("echo > x"), say("ok"))

    screen = terminal("go").answer("p").see("There is no preview").see("bubblewrap")
    assert screen.answer("n").exit_code() == 0 and not os.listdir()


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_p_is_not_offered_on_another_system_and_says_why(api, monkeypatch, system):
    request = Request("command", "Run a command", "rm x", command="rm x")
    with Session(direct=True) as session, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        question = session.permissions.question_for(request, [])
        choices, reason = choices_for(question), why_no_preview(question)
    assert "p = preview" not in choices
    assert reason == "A preview needs Linux."


def test_shift_tab_cycles_the_modes(terminal, api):
    api.play(call("write_file", path="a", content="one\n"), shell("touch b"), say("ok"))
    screen = terminal().see("· asks ·").keys(SHIFT_TAB).see("· edits unasked ·")
    screen.enter("go").see("touch b").answer("n").see("done ·")
    assert os.listdir() == ["a"] and screen.text.count("Allow?") == 1

    screen.keys(SHIFT_TAB).see("· planning ·").keys(SHIFT_TAB).see("· asks ·")


def test_a_plan_changes_nothing_until_it_is_accepted(terminal, api):
    write = call("write_file", path="a", content="one\n")
    api.play(write, say("1. Write a."), say("1. Write a, briefly."), write, say("Written."))

    screen = terminal().enter("/plan make a").see("1. Write a.").answer("sure", "this plan?").see("not taken")
    screen.answer("keep it short", "this plan?").see("briefly")
    assert not os.listdir() and "keep it short" in api.requests[-1].text

    screen.answer("e", "this plan?").see("Written.").see("· edits unasked ·")
    assert os.listdir() == ["a"] and "Allow?" not in screen.text


def test_a_plan_that_is_not_accepted_leaves_planning_on(terminal, api):
    screen = terminal().enter("/plan").see("· planning ·").enter("go").answer("n", "this plan?").at_prompt()
    assert "· planning ·" in screen.text and len(api.requests) == 1


def test_a_question_wraps_at_words_and_its_command_stands_once(terminal, api):
    command = "touch a-first-long-name a-second-long-name a-third-long-name"
    api.play(shell(command), say("ok"))
    screen = terminal(columns=40).enter("go").see("Allow?")

    assert " ".join(screen.text.split()).count(command) == 1
    assert "a = always for this exact command," in screen.text and "or say why not\nAllow?" in screen.text


@pytest.mark.parametrize(("flags", "rings"), [([], 1), (["--no-bell"], 0), (["--no-extras"], 0)])
def test_the_bell_rings_for_a_question(terminal, api, flags, rings):
    api.play(shell("touch x"), say("ok"))
    screen = terminal(*flags, "go").answer("y")
    assert screen.exit_code() == 0 and screen.raw.count(b"\a") == rings


def test_an_unattended_refusal_names_the_command_and_a_remedy_that_works(api):
    api.play(shell("touch x"), say("ok"))
    done = cli("go")
    assert done.returncode == 4 and "'touch x' needs a yes" in done.stderr and "--yes" in done.stderr

    needs("bwrap")
    api.play(call("run_outside_sandbox", command="touch x"), say("ok"))
    done = cli("--sandbox", "go")
    assert done.returncode == 4 and "'touch x' needs a yes" in done.stderr
    assert "--allow-outside" in done.stderr and "--yes" not in done.stderr


async def answer_later(question):
    return False


@pytest.mark.parametrize("name", ["approve", "agrees"])
@pytest.mark.parametrize("given", [True, answer_later])
def test_whatever_cannot_answer_a_question_is_refused_at_once(name, given):
    with pytest.raises(TypeError, match=f"{name} must be a plain function"):
        FrontEnd(**{name: given})
