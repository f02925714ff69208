"""--add-dir and /add-dir: a further folder is part of the workspace in every respect."""

import os
from pathlib import Path

import pytest
from support.drive import cli, make_repository, needs, sh, tree
from support.standin import call, say
from support.undoing import Person, do, open_session, said

from agent import UsageError, text_of
from agent_extras.session.front_end import Answer

EDIT = call("edit_file", path="../lib/util.py", old="old", new="new")


class Choosing(Person):
    def __init__(self, choice):
        super().__init__()
        self.choice = choice
        self.questions = []

    def ask(self, question):
        self.questions.append(question)
        return Answer(self.choice)


def files():
    return {path: state for path, state in tree("..").items() if not path.startswith(".git")}


@pytest.fixture(autouse=True)
def start(home, monkeypatch):
    """A repository of three folders, with the workspace in one."""
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.com\n")
    sh("mkdir app lib other; echo main > app/main.py; echo old | tee lib/util.py other/x; echo KEY=1 > lib/.env")
    make_repository(exclude="lib/.env")
    monkeypatch.chdir("app")
    return files()


def test_it_is_read_and_searched_unasked_but_for_secrets():
    session = open_session(add_dir=["../lib"], front_end=Choosing("no"))
    reads = [call("read_file", path=path) for path in ("../lib/util.py", "../lib/.env", "../other/x")]
    do(session, "look", call("search", pattern="old", path="../lib", glob="*.py"), "cd ../lib && cat util.py", *reads)
    assert [question.request.path.name for question in session.front_end.questions] == [".env", "x"]
    assert "util.py:1" in text_of(session.agent.history)
    assert str(Path("../lib").resolve()) in text_of(session.agent.history[:2])


def test_always_covers_it_and_an_edit_beyond_undo_says_so():
    session = open_session(add_dir=["../lib"], front_end=Choosing("always"))
    do(session, "edit", call("write_file", path="new", content="x"), EDIT, call("write_file", path="../y", content="y"))
    asked = [(question.request.path.name, question.can_be_undone) for question in session.front_end.questions]
    assert asked == [("new", True), ("y", False)]


@pytest.mark.parametrize("folder", ["../lib", ".."], ids=["beside", "above"])
def test_the_receipt_has_it_and_a_later_session_undoes_it(start, folder):
    session = open_session(add_dir=[folder])
    do(session, "first", EDIT)
    after_first = files()
    fields = do(session, "second", "echo more >> main.py; rm ../lib/.env; echo made > ../lib/made")
    assert sorted(fields["changed_files"]) == ["../lib/.env", "../lib/made", "main.py"]
    assert fields["changed_outside"] == []
    assert sorted(change.path for change in session.diff()) == sorted(fields["changed_files"])
    after_second = files()

    assert sorted(open_session().undo().restored) == sorted(fields["changed_files"])
    assert files() == after_first
    assert cli("--undo").returncode == 0
    assert files() == start
    for wanted in (after_first, after_second):
        open_session().redo()
        assert files() == wanted


def test_a_move_between_the_folders_is_undone_without_a_copy_left():
    sh("touch -t 202001010000 main.py ../lib/util.py")
    before, session = files(), open_session(add_dir=["../lib"])
    do(session, "swap", "mv main.py ../lib; mv ../lib/util.py .")
    session.undo()
    assert files() == before


def test_one_task_in_two_folders_is_named_and_asked_about_once():
    session, asked = open_session(add_dir=["../lib"]), []
    session.front_end.agrees = lambda question: not asked.append(question)
    do(session, "both", EDIT, "echo more >> main.py; git commit -qam both")
    assert said(session.undo()).startswith('Undid "both": ../lib/util.py, main.py')
    assert len(asked) == 1


def test_a_task_that_began_in_the_other_folder_is_not_undone_from_here():
    do(open_session(add_dir=["../lib"]), "ours", EDIT)
    do(open_session(workspace="../lib"), "theirs", "touch theirs")
    assert said(open_session().undo()).startswith('Undid "ours": ../lib/util.py')
    assert Path("../lib/theirs").exists()


def test_paths_rewind_and_recovery_reach_it(start):
    session = open_session(add_dir=["../lib"])
    do(session, "both", EDIT, "echo more >> main.py; echo made > ../lib/made")
    done = files()
    assert session.undo("../lib/made").restored == ["../lib/made"]
    assert session.undoer.recover("../lib/made").recovered == {"../lib/made": "../lib/made"}
    assert files() == done

    do(session, "tidy", "rm ../lib/made")
    session.rewind(1)
    assert files() == done
    session.redo()
    assert not Path("../lib/made").exists()


def test_review_and_commit_reach_it():
    session = open_session(add_dir=["../lib"])
    sh("seq 20 >> ../lib/util.py; git commit -qam longer")
    do(session, "both", EDIT, "echo more | tee -a main.py ../lib/util.py; echo made > ../lib/made")
    session.drop([hunk for hunk in session.review() if hunk.path.startswith("../lib") and "+new" not in hunk.text])
    assert session.commit("Both").files == ["app/main.py", "lib/util.py"]
    assert sh("git status --porcelain") == "?? lib/.env\n"
    assert "more" not in Path("../lib/util.py").read_text()


def test_a_question_offers_the_folder_of_a_path_in_the_same_repository(start):
    sh("echo x > ../../loose")
    session = open_session(front_end=Choosing("folder"))
    do(session, "edit", EDIT, call("read_file", path="../lib/util.py"), "cat ../other/x")
    do(session, "look", call("read_file", path="../../loose"))
    offered = [question.folder for question in session.front_end.questions]
    assert offered == [Path("../lib").resolve(), Path("../other").resolve(), None]
    session.undo()
    assert files() == start


def test_a_plain_yes_adds_no_folder():
    session = open_session(front_end=Choosing("yes"))
    do(session, "look", *[call("read_file", path="../lib/util.py")] * 2)
    assert len(session.front_end.questions) == 2


def test_in_the_sandbox_it_can_be_written_and_its_secrets_are_hidden(start):
    needs("bwrap", "nsenter")
    with open_session(sandbox=True, front_end=Choosing("no")) as session:
        session.add_dir("..")
        command = "cat ../lib/.env > ../lib/copy; touch ../.git/planted; mkdir ../other/.git"
        do(session, "work", EDIT, command)
        assert not session.front_end.questions
        assert Path("../lib/copy").read_text() == ""
        assert not Path("../.git/planted").exists()
        assert not Path("../other/.git").exists()


def test_the_sandbox_refuses_a_folder_from_which_programs_would_run(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path('../lib/bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(UsageError, match="on the PATH"):
        open_session(sandbox=True, add_dir=["../lib"])
    with pytest.raises(UsageError, match="home folder"):
        open_session(sandbox=True, add_dir=["~"])


@pytest.mark.parametrize("typed", ["missing", "main.py", "", "a\0b"])
def test_what_is_no_folder_is_refused(typed):
    with pytest.raises(UsageError, match="not a folder"):
        open_session(add_dir=[typed])


def test_on_a_terminal(api, terminal):
    api.play(EDIT, say("Edited."))
    screen = terminal("--direct").enter("/add-dir ../other").see("other").at_prompt().enter("edit")
    screen.see("Undo cannot take this edit back.").see("f = ").answer("f").see("edited ../lib/util.py")
