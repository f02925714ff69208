"""/review drops the hunks that the person chooses, and undo, redo and /commit then know only the rest."""

from contextlib import closing
from pathlib import Path

import pytest
from support.drive import make_repository, sh, tree
from support.editor import Editor
from support.standin import call, say, shell
from support.undoing import Driver, Person, do, open_session

from agent import UsageError, text_of
from agent_extras.session.keeping import walk_through
from agent_extras.session.slash import slash_commands

THREE_HUNKS = "sed -i 's/^1$/one/; s/^15$/fifteen/; s/^30$/thirty/' a"


def words(path="a"):
    return [line for line in Path(path).read_text().split() if not line.isdecimal()]


@pytest.fixture
def session(home):
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.com\n")
    sh("seq 30 > a; echo b > b; echo c > c")
    return open_session()


def test_undo_and_redo_go_between_the_start_and_what_was_kept(session):
    start = tree()
    do(session, "edit", f"{THREE_HUNKS}; rm b; echo new > d; mv c moved")
    hunks = session.review()
    assert [hunk.path for hunk in hunks] == ["b", "moved", "a", "a", "a", "d"]

    assert len(session.drop([hunks[0], hunks[1], hunks[3]]).hunks) == 3
    reviewed = tree()
    assert (sorted(reviewed), words()) == (["a", "b", "c", "d"], ["one", "thirty"])
    session.undo()
    assert tree() == start
    session.redo()
    assert tree() == reviewed


def test_what_the_person_saved_during_the_task_is_not_up_for_dropping(session):
    driver = Driver()
    driver.begin()
    driver.run("sed -i 's/^1$/one/' a")
    sh("sed -i 's/^3$/mine/' a")
    driver.run("sed -i 's/^30$/thirty/' a")
    driver.session.drop(driver.session.review())
    assert words() == ["mine"]


def test_the_model_is_told_what_was_dropped_but_no_secret(session):
    do(session, "edit", f"{THREE_HUNKS}; echo KEY=$((6 * 7000)) > .env")
    session.drop(session.review()[2:])
    told = text_of(session.agent.history[-1:])
    assert "+thirty" in told
    assert "+one" not in told
    assert "created .env" in told
    assert "42000" not in told


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_keeps_its_encoding_and_line_ends(session, codec):
    text = ("\ufeff" if codec == "utf-16-be" else "") + "\r\n".join(f"café no {number}." for number in range(30))
    Path("a").write_bytes(text.encode(codec))
    do(session, "edit", *(call("edit_file", path="a", old=f" {number}.", new=" new") for number in (2, 29)))
    _, last = session.review()
    assert "+café no new" in last.text
    session.drop([last])
    assert Path("a").read_bytes() == text.replace(" 2.", " new").encode(codec)


def test_what_the_person_has_changed_since_stays(session):
    do(session, "edit", THREE_HUNKS)
    sh("sed -i 's/^14$/mine/; s/thirty/also/' a")
    assert session.drop(session.review()[2:]).notes == ["Dropped nothing from a: it has been changed there since."]
    session.drop(session.review()[:2])
    assert words() == ["mine", "also"]


def test_dropping_everything_gives_the_start_and_loses_nothing(session):
    start = tree()
    do(session, "edit", f"{THREE_HUNKS}; ln -sf a b; chmod +x c; printf '\\0\\1' > binary")
    session.drop(session.review()[:1])
    session.drop(session.review())
    assert tree() == start
    session.undoer.recover("a")
    session.undoer.recover("a")
    assert words("a.kept-2") == ["one", "fifteen", "thirty"]


def test_a_skill_of_the_same_name_keeps_its_command():
    sh("mkdir -p .agents/skills/review")
    Path(".agents/skills/review/SKILL.md").write_text("---\nname: review\ndescription: Find faults\n---\nLook.\n")
    assert slash_commands(open_session())["/review"].description == "Find faults"


def test_in_an_editor(session, api):
    make_repository()
    api.play(shell(THREE_HUNKS), say("Edited."), say("Name two numbers"))
    with closing(Editor(yes=True, direct=True)) as editor:
        editor.new()
        editor.prompt("edit")
        editor.answers = ["no", "yes", "no", "yes"]
        editor.prompt("/review")
        editor.prompt("/commit")
    assert words() == ["one", "thirty"]
    assert sh("git log -1 --format=%s; git status --porcelain") == "Name two numbers\n"


def test_a_hunk_from_before_an_undo_is_not_dropped(session):
    do(session, "edit", THREE_HUNKS)
    hunks = session.review()
    session.undo()
    assert not session.drop(hunks[:1]).hunks
    assert words() == []


@pytest.mark.parametrize(
    ("answers", "dropped"), [("no all no", [0, 3]), ("yes drop yes", [1, 2]), ("no quit", [0]), ("all yes", [])]
)
def test_an_answer_can_stand_for_the_rest_of_a_file_or_of_the_review(session, answers, dropped):
    do(session, "edit", f"{THREE_HUNKS}; echo new > d")
    hunks, given = session.review(), answers.split()
    assert walk_through(hunks, lambda heading, diff: given.pop(0)) == [hunks[number] for number in dropped]


def test_where_nobody_can_be_asked_all_is_kept_and_nothing_is_committed(session):
    make_repository()
    do(session, "edit", THREE_HUNKS)
    session.front_end.agrees = lambda *question: False
    session.agent.model.script = [say("```\nName numbers\n```")]
    commands = slash_commands(session)
    assert commands["/review"]("").lines == [("Every change is kept.", "")]
    assert commands["/commit"]("").draft == "/commit Name numbers"
    assert sh("git log --format=%s") == "one\n"


def test_a_resumed_conversation_commits_what_was_kept(session):
    make_repository()
    do(session, "edit", THREE_HUNKS)
    session.drop(session.review()[:2])
    session.close()
    assert open_session(continue_=True, front_end=Person()).commit("Name a number").files == ["a"]
    assert sh("git status --porcelain") == ""


def test_a_read_only_session_commits_nothing(session):
    with pytest.raises(UsageError, match="read-only"):
        open_session(read_only=True).commit("Anything")


def test_on_a_terminal(session, api, terminal):
    make_repository()
    api.play(shell(THREE_HUNKS), say("Edited."), say("Name two numbers\n\nThey read better."))
    screen = terminal("--yes", "--direct").enter("edit").see("Edited.").at_prompt().enter("/review")
    screen.see("1 of 3").answer("y", "Keep?").see("2 of 3").answer("n", "Keep?").see("3 of 3").answer("", "Keep?")
    screen.see("Type one of the letters").answer("y", "Keep?").see("Dropped 1 of 3, in a.")

    screen.at_prompt().enter("/commit").see("They read better.").answer("n", "[y/N]").see("> /commit Name two")
    screen.keys(" Really.").see("Really.").keys("\r").see("Committed")
    assert sh("git log -1 --format=%B").strip() == "Name two numbers\n\nThey read better. Really."
    assert words() == ["one", "thirty"]
