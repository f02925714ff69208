import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.drive import GEMLOOP, cli, make_repository, sh, tree
from support.standin import call, calls, say, shell

from tools import Workspace, ask_to_read, ask_to_run

ASKS = [
    *["ls; touch x", "echo a > x", "echo $(touch x)", "ls & touch x", "ls\ntouch x", "lsblk", "git diff --output=x"],
    *["cat .env", "cat ../x", "cat ~/x", "cat link", "cat .e''nv", "cat .e*", "cat .{env,x}", "cat $HOME", "ls `x`"],
    *["find . -delete", "find . -exec touch x ';'", "find -L .", "find . -fprint x", "grep -r key .", "grep -f.env a"],
    *["tail -f a", "git -c a=b log", "git show HEAD:.env", "git diff --no-index a b", "git push", "X=1 ls", "./ls"],
    *["ls |& cat", "cat <a", 'echo "$x"', "ls #", "ls ||", "wc --files0-from=a", "git log --ext-diff", "ls\rx", ""],
]
QUIET = ["ls -la", "git status", "git log --oneline | head -5", "cat README.md", "git diff HEAD~1 -- 'a b'", "pwd"]
QUIET += ["find . -name '*.py' | wc -l", 'grep -n "a|b;c" README.md && echo ok', "cat 照片.txt", "tail -n 5 a"]
QUIET += ["grep -n process.env a", 'grep "/api/users" a', "git diff --check\n"]
ASKS += ["grep a link", "cat .env~", "cat .env-prod", "cat a.key.bak", "cat secrets/db.txt", "cat secrets.prod.yaml"]


@pytest.mark.parametrize("command", ASKS + QUIET)
def test_only_plainly_read_only_commands_run_unasked(command, home):
    make_repository()
    os.symlink(home, "link")
    assert bool(ask_to_run(Workspace(), command)) == (command in ASKS)


@pytest.mark.parametrize(
    "trap",
    [
        "git config core.fsmonitor 'touch x'",
        "git config diff.a.textconv cat",
        "git config include.path ../more",
        "touch .git/hooks/post-index-change",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub",
        "rm -rf .git",
    ],
)
def test_git_asks_where_the_repository_could_make_it_run_something(trap):
    make_repository()
    sh(trap)
    assert ask_to_run(Workspace(), "git status")


def test_a_program_from_the_workspace_asks(monkeypatch):
    sh("touch ls; chmod +x ls")
    monkeypatch.setenv("PATH", ".:" + os.environ["PATH"])
    assert ask_to_run(Workspace(), "ls")


PROGRAMS = ["ls", "cat", "echo", "find", "grep", "head", "tail", "wc", "git diff", "git log", "git status"] * 2 + ["rm"]
WORDS = ["a", "b", ".", "-n", "'a b'", '"a"', "--", "-o", "-name", "'>'", "';'"] * 3
WORDS += [">b", "-delete", "--output=b", "-fprint", "'-delete'", "$(rm a)", "`rm a`", "\nrm a", "&", "'", '"', "\\"]
PART = st.builds(
    lambda *p: " ".join([p[0], *p[1]]), st.sampled_from(PROGRAMS), st.lists(st.sampled_from(WORDS), max_size=3)
)


def test_a_command_judged_read_only_changes_nothing():
    sh("echo a > a; echo b > b")
    make_repository()
    sh("echo more >> a")
    ran = []

    def files():  # git may refresh the times that it caches in its index
        return {name: state for name, state in tree().items() if name != ".git/index"}

    @settings(max_examples=5 * settings().max_examples)
    @given(st.lists(PART, min_size=1, max_size=3), st.sampled_from([";", " | ", " && ", "||"]))
    def check(parts, separator):
        if not ask_to_run(Workspace(), command := separator.join(parts)):
            subprocess.run(["bash", "-c", command], input=b"", capture_output=True, timeout=20)
            ran.append(command)
            assert files() == before

    before = files()
    check()
    assert len(ran) > 20


def test_reading_asks_outside_the_workspace_and_for_secrets(home):
    os.symlink(home, "out")
    os.symlink(".env", "innocent")
    for path in ("../x", "~/x", "out/x", ".env", "a/.env.local", "innocent", "deploy/id_rsa", "tls.key"):
        assert ask_to_read(Workspace(), path), path
    for path in ("a/../b", ".env.example", "keys.py", "id_rsa.pub", "secrets.py"):
        assert not ask_to_read(Workspace(), path), path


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
