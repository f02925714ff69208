"""The contract: a real copy of agent.py and tools.py gives the same result as the installed agent, or a refusal."""

import ast
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import PNG, ROOT, cli, events_of, is_alive, tree, wait_until, written_pid
from support.standin import call, calls, error, say, shell
from support.systems import posix_only

from agent import SAID_NO, Agent, project_instructions
from tools import Parts, Workspace

TWO_FILES = [ROOT / "agent.py", ROOT / "tools.py"]
POLISH = "# Zażółć gęślą jaźń, a potem zapisz wszystkie wyniki w nowym pliku.\nn = 1\n"
NOTEBOOK = {"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "markdown", "metadata": {}, "source": ["a title"]}]}


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    for file in TWO_FILES:
        shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="module")
def runners(copy):
    """A process for each form of the agent, since a process can import only one `agent`."""

    def start(folder):
        argv = [sys.executable, ROOT / "tests/support/scripted_calls.py", folder]
        variables = os.environ | {"GEMINI_API_KEY": "dummy-key-0000"}
        return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables)

    with start(ROOT) as installed, start(copy) as copied:
        yield {"installed": installed, "copy": copied}


def run_calls(runner, files, replies, yes=True):
    root = Path(tempfile.mkdtemp(dir=".")).resolve()
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)

    job = {"root": str(root), "yes": yes, "calls": [reply.calls[0] for reply in replies]}
    print(json.dumps(job), file=runner.stdin, flush=True)
    outcome = SimpleNamespace(root=root, **json.loads(runner.stdout.readline()))
    outcome.files = {name: data for name, (_, data) in tree(root).items() if data is not None}
    return outcome


@pytest.fixture(params=["installed", "copy"])
def form(request):
    return request.param


@pytest.fixture
def do(runners, form):
    def run(files, *replies, yes=True):
        outcome = run_calls(runners[form], files, replies, yes)
        assert outcome.has_package == (form == "installed")
        return outcome

    return run


@pytest.fixture
def program(form, copy):
    return [sys.executable, (ROOT if form == "installed" else copy) / "agent.py"]


def edit(old, new, path="f", **more):
    return call("edit_file", path=path, old=old, new=new, **more)


def write(content, path="f"):
    return call("write_file", path=path, content=content)


def read(path="f", **more):
    return call("read_file", path=path, **more)


# Their shape


def test_they_stay_short():
    agent_lines, tools_lines = (len(file.read_text().splitlines()) for file in TWO_FILES)
    assert agent_lines + tools_lines <= 1600
    assert sum(len(file.read_text().encode()) for file in TWO_FILES) <= 70_000
    assert len(inspect.getsourcelines(Agent.loop)[0]) < 40


def test_they_need_exactly_three_packages():
    nodes = [node for file in TWO_FILES for node in ast.walk(ast.parse(file.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    outside = {module.split(".")[0] for module in modules} - sys.stdlib_module_names
    assert outside == {"tools", "google", "prompt_toolkit", "rich"}


def test_a_change_to_tools_py_changes_the_installed_agent(api, home):
    shutil.copytree(ROOT / "agent_extras", home / "agent_extras")
    for file in TWO_FILES:
        (home / file.name).write_text(file.read_text().replace("The file is empty.", "Nothing here."))
    Path("f").touch()
    api.play(read(), say("ok"))
    cli("go", program=[sys.executable, home / "agent.py"])
    assert api.told() == ["Nothing here."]


# Both do the same


@pytest.mark.parametrize(
    ("before", "replies", "after"),
    [
        (b"a\nb\n", [edit("b", "c")], b"a\nc\n"),
        (b"a a", [edit("a", "b", replace_all=True)], b"b b"),
        (b"a\r\nb\r\n", [edit("a\nb", "a\nx\nb")], b"a\r\nx\r\nb\r\n"),
        (b"a\rb\r", [edit("a\nb", "a\nx\nb")], b"a\rx\rb\r"),
        (b"\xef\xbb\xbfa\r\nb", [read(), write("x\ny\n")], b"\xef\xbb\xbfx\r\ny"),
        (POLISH.encode("cp1250"), [edit("n = 1", "n = 2")], POLISH.replace("1", "2").encode("cp1250")),
        ("é é\n".encode() + b"\xff\nn = 1", [edit("n = 1", "n = 2")], "é é\n".encode() + b"\xff\nn = 2"),
        (b"a", [shell("printf b >> f")], b"ab"),
    ],
)
def test_a_change_is_made_after_a_yes_and_keeps_the_files_form(do, before, replies, after):
    assert do({"f": before}, *replies).files == {"f": after}
    assert do({"f": before}, *replies, yes=False).files == {"f": before}


@pytest.mark.parametrize(
    "replies",
    [
        [write("new")],
        [read(limit=1), write("new")],
        [read(), edit("a\nb", "a\n# ... rest unchanged")],
        [read(), write("a\n# ... rest unchanged\n")],
        [edit("same", "x")],
        [edit("missing", "x")],
        [edit("", "x")],
        [call("edit_file", path="f", old="a")],
        [call("edit_file", path="f", old="same", new="x", replace_all="false")],
        [call("write_file", path="f/", content="x")],
    ],
)
def test_a_change_that_could_lose_something_is_refused(do, replies):
    files = {"f": b"a\nb\nsame\nsame\n"}
    outcome = do(files, *replies)
    assert outcome.failed[-1] and outcome.files == files


def test_reading_and_searching_need_no_yes(do):
    files = {"f": b"one\r\ntwo\r\n", "src/a.py": b"two\n", ".env": b"two=SECRET\n"}
    replies = [read(), read("src"), call("search", pattern="tw."), call("search", pattern="", glob="*.py")]
    outcome = do(files, *replies, shell("cat f"), shell("ls -l src"), yes=False)

    page, folder, found, listed, *_ = outcome.told
    assert (page, folder.strip(), listed.strip()) == ("one\ntwo\n", "a.py", str(Path("src/a.py")))
    assert (
        found.splitlines() == ["f:2: two", f"src{os.sep}a.py:1: two"] and not outcome.asked and not any(outcome.failed)
    )


@pytest.mark.parametrize(
    "reply",
    [
        read(".env"),
        read("../outside"),
        call("search", pattern="S", path=".env"),
        call("search", pattern="S", path=".."),
        *map(shell, ["cat .env", "cat ../outside", "cat .e*", "ls; touch x", "echo a > x", "cat $(echo .env)"]),
    ],
    ids=lambda reply: str(reply.calls[0][1]),
)
def test_secrets_outside_paths_and_other_commands_ask(do, reply):
    Path("outside").write_text("SECRET")
    outcome = do({".env": b"SECRET"}, reply, yes=False)
    assert outcome.asked and "SECRET" not in outcome.told[0] and list(outcome.files) == [".env"]


def test_results_are_bounded_and_commands_get_no_key(do):
    outcome = do({"f": b"line\n" * 100_000}, read(), shell("seq 1000000"), shell("env"))
    assert all(len(told) < 51_000 for told in outcome.told)
    assert "offset=2001" in outcome.told[0] and "1000000" in outcome.told[1] and "dummy-key" not in outcome.told[2]


def test_commands_end(do):
    outcome = do({}, shell("timeout 120 sleep 120 & echo $! > a; wait", timeout=0.5), shell("sleep 120 & echo $! > b"))
    assert outcome.failed == [True, False]
    wait_until(lambda: not any(is_alive(written_pid(outcome.root / name)) for name in "ab"))


def test_a_loop_is_stopped(do):
    outcome = do({"f": b"a"}, *[read()] * 9)
    assert outcome.stop == "loop" and len(outcome.told) == 5


def test_a_task_from_the_command_line_survives_a_fault_and_shows_no_control_code(api, program):
    api.play(error(503, "service_unavailable", "Busy", retry_after="0"), write("x"), say("Made \x1b]0;title\ait."))
    done = cli("-y", "go", piped=b"from a pipe", program=program)
    assert (done.returncode, done.stdout, Path("f").read_text()) == (0, "Made it.\n", "x")
    assert "from a pipe" in api.requests[0].text


@pytest.mark.parametrize(
    ("flags", "code", "stop"),
    [([], 4, "needs_approval"), (["--read-only", "-y"], 0, "done"), (["--max-steps", "1"], 3, "max_steps")],
)
def test_flags_events_and_exit_codes(api, program, flags, code, stop):
    api.play(write("x"), say("ok"))
    done = cli("--json", *flags, "go", program=program)
    assert (done.returncode, events_of(done)[-1]["stop"], os.listdir()) == (code, stop, [])
    assert {"usage", "tool_call", "tool_result"} <= {event["type"] for event in events_of(done)}


def test_the_repl_asks_and_survives_ctrl_c(api, terminal, program):
    api.play(calls(write("a line\n"), shell("echo $$ > pid; sleep 120")), say("Carried on."))
    screen = terminal(program=program).enter("make it").see("a line").answer("y").answer("y")
    pid = written_pid("pid")
    screen.keys("\x03").see("cancelled").enter("go on").see("Carried on.").enter("/exit")
    assert screen.exit_code() == 0 and Path("f").read_text() == "a line\n" and not is_alive(pid)


# Guards that only the copy uses, since the package has its own


def test_the_copy_takes_neither_early_keys_nor_enter_for_a_yes(api, terminal, copy):
    api.play(calls(write("x"), pieces=["first\n", "second\n"], delay=0.5), say("ok"))
    screen = terminal("go", program=[sys.executable, copy / "agent.py"]).see("first").keys("y\r")
    assert screen.answer("").exit_code() == 0
    assert SAID_NO in api.told()[0]


@posix_only
def test_its_instructions_follow_no_link_to_a_secret(work):
    Path(".env").write_text("hush")
    os.symlink(".env", "AGENTS.md")
    assert list(project_instructions(work)) == []


@posix_only
def test_its_search_follows_no_link(work, home):
    (home / "notes").write_text("hush")
    os.symlink(home / "notes", "link")
    workspace = Workspace()
    assert Parts(workspace).search("hush", work, "", 0).startswith("No matches")


@posix_only
def test_it_asks_before_a_reading_command_from_the_workspace(work, monkeypatch):
    Path("ls").touch(0o755)
    monkeypatch.setenv("PATH", f"{work}:{os.environ['PATH']}")
    workspace = Workspace()
    assert not Parts(workspace).only_reads("ls")


# The copy may refuse


@pytest.mark.parametrize(
    ("name", "before", "reply"),
    [
        ("f", "a\r\n".encode("utf-16"), edit("a", "é")),
        ("f", b"# coding: latin-1\nn = 1\n", edit("n = 1", "n = 'é'")),
        ("f.ipynb", json.dumps(NOTEBOOK).encode(), edit("title", 'a "quote"', path="f.ipynb")),
        ("f.png", PNG, read("f.png")),
        ("f", b"a\nb\n", call("search", pattern="a", context=1)),
        ("f.txt", b"a\n", call("search", pattern="a", glob="*.txt,*.py")),
    ],
    ids=["UTF-16", "a declared encoding", "a notebook", "an image", "context", "two globs"],
)
def test_what_only_the_package_can_do_is_refused_by_the_copy(runners, name, before, reply):
    installed, copied = (run_calls(runner, {name: before}, [reply]) for runner in runners.values())
    assert (installed.failed, copied.failed, copied.files) == ([False], [True], {name: before})


def test_the_copy_does_not_rewrite_what_it_could_not_show(runners):
    files = {"f": POLISH.encode("cp1250")}
    assert run_calls(runners["copy"], files, [read(), write("n = 2\n")]).files == files


TEXT = st.lists(st.sampled_from([*"ab \n\\é中ソ", "\r\n", "\r", "\0", "\ufffd", "# coding: cp1252\n"])).map("".join)
CODECS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "gbk", "cp932"])


def test_the_copy_never_makes_a_different_change(runners):
    @given(TEXT, TEXT, TEXT, TEXT, CODECS, st.sampled_from(["edit", "all", "write"]))
    def check(above, old, below, new, codec, how):
        files = {"f": f"{above}{old}{below}".encode(codec, "replace")}
        replies = [read(), write(new) if how == "write" else edit(old, new, replace_all=how == "all")]
        installed, copied = (run_calls(runner, files, replies) for runner in runners.values())
        assert copied.files == (files if copied.failed[-1] else installed.files)

    check()


@posix_only
def test_only_the_last_state_of_a_progress_bar_reaches_the_model(do):
    outcome = do({}, shell(r"printf 'start\r\n'; printf '\r%s%%' $(seq 5000); printf '\r\ndone\n'"))
    assert outcome.told == ["Exit code 0\nstart\n5000%\ndone"]
