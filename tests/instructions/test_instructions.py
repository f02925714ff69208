import datetime
import itertools
import os
from pathlib import Path

import pytest
from support.drive import make_repository, sh
from support.standin import call, calls, say, shell

from agent import ToolCall
from agent_extras import Session
from agent_extras.instructions import FolderInstructions
from agent_extras.instructions.briefing import situation
from tools import Workspace

SUM = "apps/my till/src/sum.py"
READ = call("read_file", path=SUM)
EDIT = call("edit_file", path=SUM, old="1", new="2")


@pytest.fixture(autouse=True)
def project(work):
    Path("apps/my till/src").mkdir(parents=True)
    Path(SUM).write_text("total = 1\n")
    Path("AGENTS.md").write_text("Root rule.")
    Path("apps/GEMINI.md").write_text("Apps rule.")
    Path("apps/my till/AGENTS.md").write_text("Till rule.")
    Path("apps/my till/GEMINI.md").write_text("Unused rule.")


@pytest.fixture
def session(api):
    with Session(yes=True) as made:
        yield made


def given_for(**arguments):
    instructions = FolderInstructions(Workspace())
    unseen = instructions.visit_call(ToolCall("1", "tool", arguments), [])
    texts = instructions.take()
    assert unseen == bool(texts)
    return "\n".join(texts)


def rules_in(text):
    return [line for line in text.splitlines() if line.endswith("rule.")]


def rules_sent(request):
    messages = [step["content"][0]["text"] for step in request.body["input"] if step["type"] == "user_input"]
    return rules_in("\n".join(messages))


def test_a_read_brings_the_folders_instructions_once_and_the_nearest_last(session, api):
    api.play(READ, EDIT, READ, say("ok"))
    list(session.run("go"))

    assert [rules_sent(request) for request in api.requests] == [[]] + [["Apps rule.", "Till rule."]] * 3
    assert api.requests[-1].text.count("Root rule.") == 1 and Path(SUM).read_text() == "total = 2\n"
    for earlier, later in itertools.pairwise(request.body for request in api.requests):
        assert later | {"input": later["input"][: len(earlier["input"])]} == earlier


@pytest.mark.parametrize("change", [EDIT, calls(READ, EDIT), shell(f"echo total = 2 > '{SUM}'")])
def test_no_change_is_made_before_the_model_has_seen_them(session, api, change):
    def again(request):
        assert Path(SUM).read_text() == "total = 1\n" and "Till rule." in rules_sent(request)
        return change

    api.play(change, again, say("ok"))
    assert list(session.run("go"))[-1].stop == "done" and Path(SUM).read_text() == "total = 2\n"


def test_an_attachment_brings_them_and_resuming_does_not_repeat_them(session, api):
    list(session.run("look", [SUM]))
    assert rules_sent(api.requests[0]) == ["Apps rule.", "Till rule."]

    session.close()
    api.play(EDIT, say("ok"))
    with Session(yes=True, continue_=True) as resumed:
        list(resumed.run("go"))
    assert rules_sent(api.requests[-1]) == ["Apps rule.", "Till rule."] and Path(SUM).read_text() == "total = 2\n"


def test_long_instructions_cut_nothing_from_a_full_page(session, api):
    Path(SUM).write_text(("x" * 99 + "\n") * 470)
    Path("apps/GEMINI.md").write_text("word " * 3000)
    api.play(READ, say("ok"))
    list(session.run("go"))
    assert api.told() == [Path(SUM).read_text()]


def test_a_new_conversation_gets_the_new_text(session, api):
    api.play(READ, say("ok"), READ, say("ok"))
    list(session.run("go"))
    Path("AGENTS.md").write_text("Fresh rule.")
    Path("apps/GEMINI.md").write_bytes("New rule.\r\n".encode("utf-16"))

    session.agent.clear()
    list(session.run("go"))
    assert rules_in(api.requests[-1].body["system_instruction"]) == ["Fresh rule."]
    assert rules_sent(api.requests[-1]) == ["New rule.", "Till rule."]


@pytest.mark.parametrize(
    "command",
    ["cd 'apps/my till' && ls", r"rm apps/my\ till/*.py", 'make --directory="./apps/my till"', "cd apps; ls 'my till'"],
)
def test_a_command_brings_those_of_the_folders_that_it_names(command):
    assert given_for(command="echo it's /apps ../ \0 ~\0 " + "x" * 5000) == ""
    assert rules_in(given_for(command=command)) == ["Apps rule.", "Till rule."]


def test_links_to_private_files_and_pipes_are_not_read(home):
    Path(".env").write_text("Secret rule.")
    (home / "AGENTS.md").write_text("Outside rule.")
    for folder in "abc":
        Path(folder).mkdir()
    os.symlink("../.env", "a/AGENTS.md")
    os.symlink(home / "AGENTS.md", "b/AGENTS.md")
    os.mkfifo("c/AGENTS.md")
    os.symlink(home, "d")
    assert [given_for(path=f"{folder}/x") for folder in "abcd"] == [""] * 4


def test_an_installed_package_gives_no_instructions():
    Path("node_modules/pad").mkdir(parents=True)
    Path("node_modules/pad/AGENTS.md").write_text("Foreign rule.")
    assert given_for(path="node_modules/pad/index.js") == ""


def test_a_huge_or_binary_file_gives_a_bounded_text():
    Path("apps/GEMINI.md").write_text("word " * 100_000)
    Path("apps/my till/AGENTS.md").write_bytes(b"\0\1\2" * 100)
    assert 49_000 < len(given_for(path="apps")) < 51_000
    assert "cannot be read as text" in given_for(path="apps/my till")


def test_the_first_request_is_short_and_says_when_and_where(api):
    os.remove("AGENTS.md")
    make_repository()
    with Session(settings=True) as session:
        list(session.run("Say hello."))

    [request] = api.requests
    assert request.size < 4600 and "fetch_url" in request.text
    for words in (str(datetime.date.today()), "branch: main", "Each command starts afresh"):
        assert words in request.body["system_instruction"]


def test_the_date_and_the_branch_are_known(work):
    assert situation(work) == f"Today is {datetime.date.today():%A %Y-%m-%d}."

    make_repository()
    sh("git worktree add -q -b fix/total ../tree; mkdir ../tree/src; git checkout -q --detach")
    assert situation(work.parent / "tree/src").endswith("Git branch: fix/total")
    assert situation(work).endswith("detached HEAD at " + sh("git rev-parse HEAD")[:7])
