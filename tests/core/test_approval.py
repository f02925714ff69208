import os
from pathlib import Path

from support.drive import GEMLOOP, cli, sh
from support.standin import call, calls, say, shell
from support.systems import posix_only
from support.talk import Scripted

from agent import Agent
from tools import Tool, Workspace, ask_to_read, find_program, write_file


def test_reading_asks_outside_the_workspace_and_for_secrets(home):
    os.symlink(home, "out")
    os.symlink(".env", "innocent")
    for path in ("../x", "~/x", "out/x", ".env", "a/.env.local", "innocent", "deploy/id_rsa", "tls.key"):
        assert ask_to_read(Workspace(), path), path
    for path in ("a/../b", ".env.example", "keys.py", "id_rsa.pub", "secrets.py"):
        assert not ask_to_read(Workspace(), path), path


def test_a_secrets_name_asks_wherever_it_leads():
    os.symlink("settings", ".env")
    assert ask_to_read(Workspace(), ".env")


def reach_of_writing(path, workspace):
    return Tool.of(write_file).request({"path": path, "content": ""}, workspace).reach


def test_git_is_known_in_any_case():
    assert reach_of_writing(".GIT/config", Workspace()) == "git"


def test_a_folder_that_may_be_read_is_still_outside_for_a_change(home):
    workspace = Workspace()
    workspace.readable.append(home)
    assert reach_of_writing("~/notes", workspace) == "outside"


@posix_only
def test_a_link_on_the_path_does_not_make_the_workspaces_program_the_systems(work, home, monkeypatch):
    sh("touch git; chmod +x git; ln -s $PWD/git ~/git")
    monkeypatch.setenv("PATH", str(home))
    assert find_program("git", work) is None


def test_a_plain_agent_takes_a_reason_for_a_no_and_still_asks_about_reads():
    Path(".env").write_text("read")
    agent = Agent(Scripted(), approve=lambda request: "Not now." if request.changes else True)
    agent.model.script = [calls(call("write_file", path="f", content=""), call("read_file", path=".env"))]
    told = [event.text for event in agent.run("go") if event.type == "tool_result"]
    assert told == ["Not run: refused. Not now.", "read"]


def test_a_refusal_stops_the_replys_other_changes_but_not_its_reads(terminal, api, either):
    Path("f").write_text("a")
    edits = [call("edit_file", path="f", old=old, new=new) for old, new in ("ab", "bc")]
    api.play(edits[0], calls(shell("cp f backup"), edits[1], call("read_file", path="f")), say("ok"))
    assert terminal(*either, "go").see("+b").answer("a").see("cp f backup").answer("not there").exit_code() == 0
    assert "not there" in api.told()[1] and "earlier call" in api.told()[2] and api.told()[3] == "b"
    assert os.listdir() == ["f"]


def test_always_covers_the_exact_command_alone(terminal, api):
    sh("echo 'echo $RANDOM' > check.sh; chmod +x check.sh; touch x")
    check = shell("./check.sh 2>&1 | tail -5")
    api.play(check, check, shell("./check.sh; rm x"), say("ok"))
    screen = terminal("go").answer("a").see("rm x").answer("")
    assert screen.exit_code() == 0 and screen.text.count("Allow?") == 2 and Path("x").exists()


def test_always_never_covers_git_or_secrets(terminal, api, home):
    sh(f"cd {home}; mkdir d; touch a d/b .env")
    writes = [call("write_file", path=path, content="x") for path in ("a", "b", ".git/config")]
    api.play(*writes, *(call("read_file", path=path) for path in ("~/a", "~/d/b", "~/.env")), say("ok"))
    screen = terminal("go").answer("a").see("Create .git/config").answer("n")
    assert screen.see("outside the workspace\n").answer("a").see("may hold secrets").answer("n").exit_code() == 0
    assert [result["is_error"] for result in api.results()] == [False, False, True, False, False, True]


def test_keys_typed_early_approve_nothing(terminal, api, either):
    api.play(calls(shell("touch x"), pieces=["first\n", "second\n"], delay=0.5), say("ok"))
    screen = terminal(*either, "go").see("first").keys("y\ry")
    assert screen.answer("").exit_code() == 0 and not Path("x").exists()


def test_the_prompt_shows_everything_literally(terminal, api, either):
    write = call("write_file", path="f", content="d[key] [/a]\rhid\x1b[2K\u202e\n" + "line\n" * 200 + "last\n")
    api.play(shell("echo d[key] [/a]\rx\x1b[8m"), write, say("ok"))
    screen = terminal(*either, "go").see(r"echo d[key] [/a]\rx\x1b[8m").answer("n")
    screen.see(r"+d[key] [/a]\rhid\x1b[2K\u202e").see("+line", 200).see("+last")
    assert b"\x1b[8m" not in screen.raw


def test_a_file_saved_while_the_prompt_is_open_is_not_written(terminal, api):
    Path("f").write_text("a\n")
    api.play(call("edit_file", path="f", old="a", new="b"), say("ok"))
    screen = terminal("go").see("Allow?")
    Path("f").write_text("a\nmine\n")
    assert screen.answer("y").exit_code() == 0
    assert Path("f").read_text() == "a\nmine\n" and "changed while" in api.told()[0]


def test_the_answer_comes_from_the_terminal_and_never_from_the_pipe(terminal, api):
    api.play(shell("touch x"), say("ok"))
    screen = terminal("-c", 'echo y | "$@" go >/dev/null 2>&1', "-", *GEMLOOP, program=["bash"])
    assert screen.see("touch x").answer("n").exit_code() == 0 and not Path("x").exists()


def test_with_nobody_to_ask_and_a_silent_pipe_it_refuses_and_exits_4(api, either):
    api.play(shell("touch x"), say("ok"))
    silent, held_open = os.pipe()
    done = cli(*either, "go", stdin=silent)
    os.close(held_open)
    assert done.returncode == 4 and "--yes" in done.stderr and "3 s" in done.stderr and not Path("x").exists()


def test_read_only_beats_yes(api, either):
    api.play(calls(shell("touch x"), call("write_file", path="y", content=""), shell("ls")), say("ok"))
    assert cli(*either, "--read-only", "--yes", "go").returncode == 0 and not os.listdir()
    assert [result["is_error"] for result in api.results()] == [True, True, False]
