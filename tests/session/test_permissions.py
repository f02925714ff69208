"""What is asked, and what runs, in a real Session."""

import os
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.drive import cli, events_of, make_repository, sh, tree, write_setting
from support.standin import call, calls, say, shell

from agent import Agent
from agent_extras import Session
from agent_extras._seam import wrap
from agent_extras.folders import state_folder
from agent_extras.sandbox import CannotPreview
from agent_extras.session.front_end import Answer, FrontEnd
from tools import TOOLS, Request, safe

needs_sandbox = pytest.mark.skipif(not all(map(shutil.which, ["bwrap", "git"])), reason="needs bubblewrap and git")


class Person(FrontEnd):
    """Gives these answers in turn, and then is not there."""

    def __init__(self, *choices, agrees=False):
        self.choices = list(choices)
        self.agreement = agrees
        self.questions = []
        self.other_questions = []

    def ask(self, question):
        self.questions.append(question)
        return Answer(self.choices.pop(0)) if self.choices else None

    def agrees(self, question, title="", detail=""):
        self.other_questions.append(question)
        return self.agreement

    @property
    def asked(self):
        return [question.request.command or question.request.title for question in self.questions]


@pytest.fixture
def open_session(api):
    with ExitStack() as stack:
        yield lambda person=None, **options: stack.enter_context(Session(front_end=person or Person(), **options))


@pytest.fixture
def do(api):
    """Runs a task in which the model makes these calls, one in each reply. Gives what it was told of each."""

    def run(session, *steps):
        api.play(*(shell(step) if isinstance(step, str) else step for step in steps), say("ok"))
        *_, result = events = list(session.run("go"))
        assert result.stop in ("done", "needs_approval"), events
        return api.told()[-len(steps) :]

    return run


def write(path):
    return call("write_file", path=path, content="new\n")


def outside(command):
    return call("run_outside_sandbox", command=command)


def install_program(home, monkeypatch, name):
    """One that leaves its arguments in the home folder, which a confined command cannot do."""
    sh(f"mkdir -p {home}/bin; printf '#!/bin/sh\necho \"$@\" >> {home}/ran' > {home}/bin/{name}; chmod +x {home}/bin/*")
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")


def remedy_in(told):
    return shlex.split(re.search(r"--allow.*(?=\.$)", told)[0])


# Commands that only read


def test_reading_runs_unasked_and_the_rest_asks(open_session, do):
    sh("mkdir src; seq 50 > a.py; echo x > src/b.py; echo x > a")
    make_repository()
    sh("echo TOKEN=hush > .env")
    quiet = ["nl -ba a.py | sed -n '10,40p'", "grep -rn x src", "git blame a.py", "cd src && ls", "ls *.py 2>/dev/null"]
    loud = ["sed -n 'w out' a", "sort -o a a", "git branch new", "grep -r TOKEN .", "cat .e*"]
    person, before = Person(), tree()

    told = do(open_session(person), *quiet, *loud)
    assert all(one.startswith("Exit code 0") for one in told[:5]), told
    assert person.asked == loud and tree() == before


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_sandbox)])
def test_a_read_only_session_writes_nothing_even_with_git_diff(open_session, do, sandbox):
    sh("echo a > touched; echo b > changed; touch -d 2001-01-01 touched changed")
    make_repository()
    sh("echo more >> changed; touch touched")
    before = tree()

    told = do(open_session(read_only=True, yes=True, allow="touch", sandbox=sandbox), "git diff", "touch x", write("y"))
    assert "+more" in told[0] and all("read-only" in one for one in told[1:])
    assert tree() == before


# Prefixes


def test_a_remembered_prefix_holds_tomorrow_and_only_here(open_session, do, home, monkeypatch):
    install_program(home, monkeypatch, "pytest")
    today = Person("remember")
    do(open_session(today, settings=True), "pytest -k one", "pytest -k two")
    assert [question.prefixes for question in today.questions] == [(["pytest"],)]

    tomorrow = Person()
    do(open_session(tomorrow, settings=True), "pytest -k three 2>&1 | tail -1", "pytest; rm x")
    assert tomorrow.asked == ["pytest; rm x"] and tomorrow.questions[0].prefixes == ()

    (home / "other").mkdir()
    do(open_session(settings=True, workspace=home / "other"), "pytest -k elsewhere")
    do(open_session(), "pytest -k without_settings")
    assert (home / "ran").read_text() == "-k one\n-k two\n-k three\n" and os.listdir() == []


def test_always_allows_only_that_very_command(open_session, do):
    person = Person("always")
    do(open_session(person), "touch a", "touch a", "touch b")
    assert person.asked == ["touch a", "touch b"] and os.listdir() == ["a"]


def test_a_damaged_list_is_named_and_the_answer_holds_until_the_end(open_session, api):
    person = Person("remember")
    session = open_session(person, settings=True)
    file = session.permissions.remembered.file
    file.parent.mkdir(parents=True)
    file.write_text("{")

    api.play(shell("touch a"), shell("touch b"), say("ok"))
    notices = [event.text for event in session.run("go") if event.type == "notice"]
    assert person.asked == ["touch a"] and sorted(os.listdir()) == ["a", "b"]
    assert len(notices) == 2 and all(str(file) in notice for notice in notices), notices


# Modes


@pytest.mark.parametrize("without", [(), ["undo"]])
def test_the_mode_edits_spares_only_ordinary_edits_their_question(open_session, do, home, without):
    make_repository()
    person = Person()
    session = open_session(person, without=without)
    do(session, write("asked"))

    session.mode = "edits"
    do(session, write("plain"), write(".env"), write(".git/x"), write("~/x"), "touch y")
    assert person.asked == ["Create asked", "Create .env", "Create .git/x", f"Create {home}/x", "touch y"]
    assert sorted(os.listdir()) == [".git", "plain"]


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_sandbox)])
def test_planning_changes_nothing_whatever_else_is_allowed(open_session, do, sandbox):
    session = open_session(yes=True, allow="touch", sandbox=sandbox)
    session.mode = "plan"
    told = do(session, "ls", "touch x", write("y"))
    assert told[0].startswith("Exit code 0") and all("only planning" in one for one in told[1:])
    assert all("only planning" in one for one in do(session.child(), "touch x")) and os.listdir() == []

    session.mode = "ask"
    do(session, "touch x")
    assert os.listdir() == ["x"]


# Nobody there


def test_an_unattended_refusal_names_the_command_and_a_remedy_that_works(api):
    command = "mkdir -p 'a b' && touch x"
    api.play(shell(command), say("ok"))
    done = cli("go")
    [told] = api.told()
    assert done.returncode == 4 and repr(command) in told and "--yes" in told
    assert "--allow mkdir" in " ".join(done.stderr.split())

    api.play(shell(command), say("ok"))
    assert cli(*remedy_in(told), "go").returncode == 0 and Path("x").exists()


@needs_sandbox
@pytest.mark.parametrize("command", ["pip install rich", "pip install 'a b' && pip remove 'c d' | tail -1"])
def test_so_does_one_under_the_sandbox(api, home, monkeypatch, command):
    install_program(home, monkeypatch, "pip")
    api.play(outside(command), say("ok"))
    done = cli("--sandbox", "--check", "true", "go")
    [told] = api.told()
    assert done.returncode == 4 and repr(command) in told and "--yes" not in told + done.stderr
    assert "--allow-outside" in done.stderr and "check is skipped" in done.stderr and not (home / "ran").exists()

    api.play(outside(command), say("ok"))
    assert cli("--sandbox", *remedy_in(told), "go").returncode == 0 and (home / "ran").exists()


@needs_sandbox
def test_no_flag_is_advised_where_none_would_help(open_session, do):
    told = do(open_session(sandbox=True), outside("pip list > $OUT"), write(".env"))
    assert all("on a terminal" in one and "--" not in one for one in told), told


# The sandbox


@needs_sandbox
def test_allow_outside_lets_out_only_what_it_names(open_session, do, home, monkeypatch):
    install_program(home, monkeypatch, "pip")
    make_repository()
    person = Person()
    session = open_session(person, sandbox=True, yes=True, allow="pip", allow_outside=["pip install", "git log"])
    kept_in = ["pip uninstall b", "pip install c; touch ~/x", "pip install $(touch ~/x)", "ls"]

    do(session, outside("pip install a | tail -1"), outside("git log"), *map(outside, kept_in), "pip install confined")
    assert person.asked == kept_in and all(not question.prefixes for question in person.questions)
    assert (home / "ran").read_text() == "install a\n" and not (home / "x").exists()


@needs_sandbox
def test_allow_outside_can_be_set_in_the_settings(api, home, monkeypatch):
    install_program(home, monkeypatch, "pip")
    write_setting("config.toml", 'sandbox = true\nallow-outside = ["pip install"]\n')
    api.play(outside("pip install a"), outside("pip download b"), say("ok"))
    result = events_of(cli("--json", "--check", "true", "go"))[-1]
    assert (home / "ran").read_text() == "install a\n"
    assert (result["stop"], result["check"]) == ("needs_approval", "skipped")


@needs_sandbox
def test_folders_that_can_be_rebuilt_are_no_reason_to_ask(open_session, do):
    sh("mkdir -p .venv/lib node_modules/a build __pycache__; printf '.venv\nnode_modules\nbuild\n__*' > .gitignore")
    sh("touch .venv/pyvenv.cfg .venv/lib/a.py node_modules/a/a.js build/a.o __pycache__/a.pyc package.json")
    make_repository()
    person = Person()
    do(open_session(person, sandbox=True), "touch x")
    assert Path("x").exists() and not person.questions and not person.other_questions


@needs_sandbox
@pytest.mark.parametrize("agrees", [True, False])
def test_what_undo_cannot_bring_back_is_asked_about_once(open_session, do, agrees):
    sh("truncate -s 5G film.mov")
    person = Person(agrees=agrees)
    do(open_session(person, sandbox=True), "touch a", "touch b", write("c"))

    [question] = person.other_questions
    assert "film.mov" in question and Path("c").exists()
    assert person.asked == ([] if agrees else ["touch a", "touch b"]) and Path("b").exists() == agrees


@needs_sandbox
def test_an_agent_that_borrows_the_approver_gets_no_automatic_yes(open_session, do, home):
    person = Person("no", "no", "yes")
    parent = open_session(person, sandbox=True, yes=True, allow="touch").agent
    borrower = Agent(parent.model, approve=parent.approve)

    do(borrower, "touch ~/a", write("b"), "touch ~/c")
    assert person.asked == ["touch ~/a", "Create b", "touch ~/c"] and "OUTSIDE" in person.questions[0].request.title
    assert [path.name for path in home.glob("?")] == ["c"] and os.listdir() == []


@needs_sandbox
def test_always_for_a_confined_command_does_not_hold_outside(open_session, do, home):
    sh("truncate -s 5G film.mov")
    person = Person("always")
    session = open_session(person, sandbox=True)
    do(session, "touch ~/a")
    do(Agent(session.agent.model, approve=session.agent.approve), "touch ~/a")
    assert person.asked == ["touch ~/a"] * 2 and not (home / "a").exists()


@needs_sandbox
def test_a_child_is_confined_works_unasked_and_is_undone_with_its_parent(open_session, api, home):
    @safe
    def delegate(task: str) -> str:
        return list(session.child().run(task))[-1].answer

    sh("echo hush > .env; echo old > old")
    person, before = Person("no"), tree()
    session = open_session(person, sandbox=True, tools=[*TOOLS, delegate])
    childs_work = calls(shell("cat .env; rm old; git init -q; touch ~/a"), write("new"), outside("touch ~/b"))
    api.play(call("delegate", task="tidy"), childs_work, say("Tidied."), say("ok"))
    result = list(session.run("go"))[-1]

    assert person.asked == ["touch ~/b"] and not list(home.glob("?")) and not Path(".git").exists()
    assert "hush" not in api.requests[2].text and {"new", "old"} <= set(result.extra["changed_files"])
    assert session.undo().status == "done" and tree() == before


@needs_sandbox
def test_a_command_can_be_previewed_at_its_question(api):
    def approve(request):
        previews.append(session.preview(request))
        assert tree() == before
        return True

    sh("echo a > a; echo b > b; echo 'echo tidying; rm a; mv b c' > tidy.sh")
    previews, before = [], tree()
    api.play(shell("sh tidy.sh"), say("ok"))
    with Session(approve=approve) as session:
        try:
            session.preview(Request("command", "Run a command", "true", command="true"))
        except CannotPreview as reason:
            pytest.skip(str(reason))
        assert list(session.run("go"))[-1].stop == "done"
        with pytest.raises(CannotPreview, match="Only a command"):
            session.preview(Request("edit", "Edit a", ""))

    assert [(one.output, one.deleted, one.moved) for one in previews] == [("tidying", ["a"], [("b", "c")])]
    assert sorted(os.listdir()) == ["c", "tidy.sh"]


# What a yes does not stretch to


def test_always_for_one_outside_folder_grants_no_other(open_session, do, home):
    for name in ("granted", "other"):
        (home / name).mkdir()
        (home / name / "a").write_text(f"in {name}")
    person = Person("always")
    reads = [call("read_file", path=str(home / name / "a")) for name in ("granted", "granted", "other")]

    told = do(open_session(person, direct=True), *reads)
    assert told[:2] == ["in granted"] * 2
    assert "needs a yes" in told[2]


def block_undos_store():
    shutil.rmtree(state_folder() / "undo", ignore_errors=True)
    state_folder().mkdir(parents=True, exist_ok=True)
    (state_folder() / "undo").write_text("no folder")


def test_an_edit_that_undo_cannot_store_asks_even_where_edits_do_not(open_session, do):
    block_undos_store()
    person = Person("no")
    session = open_session(person, direct=True)
    session.mode = "edits"
    assert session.agent.approve(Request("edit", "Create a", "", path=Path("a").resolve(), reach="inside")) is False
    assert person.asked == ["Create a"]


@pytest.mark.parametrize("choices", [["yes"], ["no"], []], ids=["yes", "no", "nobody"])
def test_it_also_asks_if_the_store_fails_only_after_the_verdict(open_session, do, choices):
    person = Person(*choices)
    session = open_session(person, direct=True)
    session.mode = "edits"
    wrap(session.agent, "execute")(lambda inner, *given: block_undos_store() or inner(*given))

    do(session, write("a"))
    assert person.asked == ["Create a"]
    assert Path("a").exists() == (choices == ["yes"])


def test_a_persons_yes_holds_although_undo_cannot_store_the_edit(open_session, do):
    block_undos_store()
    do(open_session(Person("yes"), direct=True), write("a"))
    assert Path("a").exists()


def deploy() -> None:
    Path("deployed").touch()


def test_a_users_own_tool_does_not_run_while_planning(open_session, do):
    session = open_session(tools=[deploy], yes=True, direct=True)
    session.mode = "plan"
    do(session, call("deploy"))
    assert not Path("deployed").exists()


@needs_sandbox
def test_a_users_own_tool_asks_in_the_sandbox_since_it_is_not_confined(open_session, do):
    person = Person()
    do(open_session(person, tools=[*TOOLS, deploy], sandbox=True, direct=True), call("deploy"))
    assert person.asked == ["Call deploy"]


def test_a_script_that_may_be_run_may_not_therefore_be_read(open_session, do, home):
    script = home / "deploy.sh"
    script.write_text("hush")
    [told] = do(open_session(allow=[[str(script)]], direct=True), call("read_file", path=str(script)))
    assert "needs a yes" in told


@needs_sandbox
def test_one_accepted_risk_does_not_cover_another(open_session, do):
    person = Person(agrees=True)
    session = open_session(person, sandbox=True, direct=True)
    sh("truncate -s 5G film.mov")
    do(session, "touch a")

    person.agreement = False
    sh("truncate -s 5G sequel.mov")
    do(session, "touch b")
    assert person.asked == ["touch b"]


def test_a_yes_to_a_read_does_not_lift_an_earlier_refusal(open_session, api):
    Path(".env").touch()
    api.play(calls(write("a"), call("read_file", path=".env"), write("b")), say("ok"))
    list(open_session(Person("no", "yes", "yes"), direct=True).run("go"))
    assert not Path("b").exists()
