import os
import re
import signal
import sys
import tomllib
from pathlib import Path

import pytest
from support.drive import RECORDED, ROOT, cli, is_alive, wait_until, written_pid
from support.recordings import RECORDINGS
from support.standin import Reply, call, calls, error, say, shell
from support.systems import SIGHUP

STAGES = sorted(ROOT.glob("docs/tutorial/stage[1-5]*.py"))
ONE_FILE = ROOT / "docs/tutorial/stage6_agent.py"
AGENT = [sys.executable, str(ONE_FILE)]
RECORDED_FILES = [RECORDED / "gemini" / name for name in RECORDINGS if RECORDED.exists()]
QUESTION = "Allow? [y/N]"
SLEEPER = "sleep 60 & echo $! > pid; wait"


def run(stage, task, typed=""):
    return cli(task, piped=typed.encode(), program=[sys.executable, stage])


@pytest.fixture
def one_file(api):
    """The names of stage 6, with short waits, and `do(task)`, which performs a task of one conversation."""
    from google import genai

    names = {"__name__": "stage6_agent"}
    exec(compile(ONE_FILE.read_text(), ONE_FILE, "exec"), names)
    names.update(RETRY_SECONDS=(0, 0, 0), ask=lambda: True)
    client = genai.Client(http_options={"api_version": "v1beta", "retry_options": {"attempts": 1}})
    history = []
    names["do"] = lambda task: names["perform"](client, history, task)
    return names


@pytest.mark.parametrize("stage", [*STAGES, ONE_FILE], ids=lambda path: path.stem)
def test_with_no_argument_each_says_what_it_needs(stage):
    done = cli(program=[sys.executable, stage])
    assert "GEMINI_API_KEY" in done.stderr
    assert "Traceback" not in done.stderr


def test_stage_1_streams(api):
    api.play(say("Hel", "lo"))
    assert run(STAGES[0], "hi").stdout == "Hello"


@pytest.mark.parametrize("stage", STAGES[1:], ids=lambda path: path.stem)
def test_each_later_stage_is_an_agent(api, stage):
    api.play(calls(call("run", command="touch a"), call("run", command="ls"), pieces=["Looking"]), say("One file."))
    assert "One file." in run(stage, "go", typed="y\ny\n").stdout and api.told() == ["(no output)", "a"]


@pytest.mark.parametrize("stage", STAGES[2:], ids=lambda path: path.stem)
def test_from_stage_3_a_no_is_obeyed(api, stage):
    api.play(call("run", command="touch a"), say("ok"))
    run(stage, "go", typed="n\n")
    assert "refused" in api.told()[0] and not os.listdir()


@pytest.mark.parametrize("stage", STAGES[3:], ids=lambda path: path.stem)
def test_from_stage_4_a_loop_is_warned_then_stopped(api, stage):
    api.play(call("run", command="ls"))
    run(stage, "go", typed="y\n" * 9)
    assert len(api.requests) == 5 and "repeating" in api.told()[3]


def test_stage_6_is_short_and_needs_only_the_three_packages():
    source = ONE_FILE.read_text()
    header = tomllib.loads(re.search(r"(?m)^# (dependencies = .*)", source)[1])
    packages = [requirement.split(">")[0] for requirement in header["dependencies"]]
    imported = set(re.findall(r"(?m)^(?:from|import) (\w+)", source)) - sys.stdlib_module_names

    assert packages == ["google-genai", "prompt-toolkit", "rich"]
    assert imported == {"google", "prompt_toolkit", "rich"}
    assert len(source.splitlines()) <= 250


def test_stage_6_in_a_pipe_runs_only_what_is_safe(api, home):
    for name in ("x", ".env", "../home/outside"):
        Path(name).write_text("content")
    os.symlink(home / "outside", "link")
    commands = ["ls; rm x", "ls && rm x", "ls\nrm x", "ls $(rm x)", "ls > x", "ls /"]
    reads = [call("read_file", path=path) for path in (".env", "link", "../home/outside")]
    unsafe = [*map(shell, commands), *reads, call("write_file", path="x", content="")]
    api.play(calls(shell("ls"), call("read_file", path="x"), *unsafe), say("All ", "done."))

    done = run(ONE_FILE, "my task", typed="y\n" * 20)

    listing, content, *others = api.told()
    assert (done.returncode, done.stdout) == (0, "All done.\n") and r"my task\n\ny\ny" in api.requests[0].text
    assert (listing, content) == ("Exit code 0\nlink\nx\n", "content")
    assert len(others) == len(unsafe) and all(told.startswith("Not run") for told in others)
    assert Path("x").read_text() == "content"


def test_stage_6_says_how_to_start_without_a_task_or_a_key(api, monkeypatch):
    no_task = cli(program=AGENT)
    monkeypatch.delenv("GEMINI_API_KEY")
    for done in (no_task, cli("go", program=AGENT)):
        assert done.returncode == 1 and "GEMINI_API_KEY" in done.stderr and not api.requests


def test_stage_6_fails_at_once_on_a_daily_limit(api):
    api.play(error(429, "too_many_requests", "Please retry in 8h39m34s.", retry_after="31174"))
    done = cli("go", program=AGENT)
    assert done.returncode == 1 and "8h39m" in done.stderr and len(api.requests) == 1


def test_stage_6_holds_a_conversation_through_ctrl_c(api, terminal):
    screen = terminal(program=AGENT)
    api.play(call("write_file", path="a/b.txt", content="é\r\n"), shell("touch no"), say("Written."))
    screen.enter("first").answer("y", QUESTION).see("touch no").answer("", QUESTION).see("Written.")
    assert Path("a/b.txt").read_bytes() == "é\r\n".encode() and not Path("no").exists()

    api.play(shell("touch never"))
    screen.enter("at a question").see(QUESTION, 3).keys("\x03").see("Stopped.")

    api.play(calls(shell(SLEEPER), shell("touch never")))
    screen.enter("in a command").see(QUESTION, 4).answer("y", QUESTION)
    pid = written_pid("pid")
    screen.keys("\x03").see("Stopped.", 2)
    wait_until(lambda: not is_alive(pid))

    api.play(say("Half a reply", cut_after=7, stall=30))
    screen.enter("in a stream").see("Half a reply").keys("\x03").see("Stopped.", 3)

    api.play(say("Still here."))
    screen.at_prompt().keys("junk\x03").see("junk\n>").enter("last").see("Still here.")
    assert screen.at_prompt().keys("\x04").exit_code() == 0 and not Path("never").exists()
    assert "first" in api.requests[-1].text and "Half a reply" not in api.requests[-1].text


@pytest.mark.parametrize("number", [signal.SIGTERM, SIGHUP])
def test_stage_6_ends_its_command_when_it_is_ended(api, terminal, number):
    api.play(shell(SLEEPER))
    screen = terminal("go", program=AGENT).answer("y", QUESTION)
    pid = written_pid("pid")
    screen.child.kill(number)
    assert screen.exit_code() == 128 + number
    wait_until(lambda: not is_alive(pid))


def test_stage_6_takes_no_earlier_typing_as_a_yes(api, terminal):
    api.play(calls(shell("touch x"), pieces=["Thinking"], delay=0.5), say("As you wish."))
    screen = terminal("go", program=[sys.executable, ROOT / "docs/tutorial/stage6_agent.py"])
    screen.see("Thinking").keys("y\r").see("Allow?").keys("n\r").see("As you wish.")
    assert not os.listdir()


def test_stage_6_lets_no_control_code_reach_the_screen(api, terminal):
    nasty = "\x1b]0;title\x07\x9b2J\u202e[/bold]"
    Path("f").write_text(nasty)
    reply = calls(call("read_file", path="f"), shell(f"rm f #\rls {nasty}"), pieces=["\x1b", nasty[1:]])
    api.play(reply, error(400, "invalid_request", nasty))
    screen = terminal("go", program=AGENT).answer("n", QUESTION)
    assert screen.exit_code() == 1 and r"rm f #\rls \x1b]0;title" in screen.text
    assert not any(code.encode() in screen.raw for code in ("\x1b]", "\x07", "\x9b", "\u202e"))


@pytest.mark.parametrize(
    "fault",
    [
        *(calls(shell("touch x"), pieces=["a"], cut_after=events) for events in range(12)),
        calls(shell("touch x"), end={"status": "incomplete"}),
        say(),
        error(400, "invalid_request", "No."),
        error(503, "service_unavailable", "Busy."),
        Reply(body=b'data: {"event_type": "error", "error": {"code": "gateway_timeout", "message": "Late."}}\n\n'),
        Reply(body=b'data: {"event_type": "interaction.cre'),
    ],
)
def test_stage_6_can_go_on_after_a_fault(api, one_file, fault):
    api.play(shell("ls"), fault)
    assert not one_file["do"]("go") and len(api.requests) <= 5
    api.play(say("ok"))
    assert one_file["do"]("go on") and not os.listdir()


def test_stage_6_waits_out_a_passing_fault(api, one_file, capsys):
    api.play(error(503, "service_unavailable", "Busy."), error(429, "too_many_requests", "Retry in 36s"), say("ok"))
    assert one_file["do"]("go") and capsys.readouterr().err.count("Trying again") == 2


def test_stage_6_warns_of_a_loop_then_stops_it_but_lets_progress_run(api, one_file):
    api.play(shell("ls"))
    assert not one_file["do"]("go") and len(api.requests) == 5 and "repeating" in api.told()[3]

    one_file["MAX_STEPS"] = 6
    api.play(shell("echo more >> f; cat f"))
    assert not one_file["do"]("go") and Path("f").read_text() == "more\n" * 6


def test_stage_6s_commands_end_and_their_output_is_bounded(api, one_file):
    run_command = one_file["run_command"]
    assert run_command("cat; echo key=$GEMINI_API_KEY; exit 3") == "Exit code 3\nkey=\n"
    assert run_command("sleep 60 & echo $! > left") == "Exit code 0\n"
    assert run_command("seq 100000").endswith("\n100000\n")

    one_file["COMMAND_SECONDS"] = 0.5
    assert run_command(SLEEPER).startswith("Killed") and len(run_command("yes")) < 51_000
    wait_until(lambda: not is_alive(written_pid("left")) and not is_alive(written_pid("pid")))


def test_stage_6_tells_the_model_what_went_wrong_with_a_call(api, one_file):
    Path("large").write_text("x" * 60_000)
    Path("latin").write_bytes(b"caf\xe9")
    Path("empty").touch()
    os.mkfifo("pipe")
    reads = [call("read_file", path=name) for name in ("large", "pipe", "missing", "latin")]
    api.play(calls(*reads, call("read_file"), call("nope"), call("read_file", path="empty")), say("ok"))

    assert one_file["do"]("a byte that is not UTF-8: \udcff")
    kinds = [told.split(":")[0] for told in api.told()]
    assert kinds == [*["ValueError"] * 3, "UnicodeDecodeError", "KeyError", "KeyError", "(no output)"]


@pytest.mark.parametrize("file", RECORDED_FILES, ids=lambda file: file.name)
def test_stage_6_on_each_recording(api, one_file, capsys, file):
    status = int(file.name[:3]) if file.name[0].isdigit() else 200
    api.play(Reply(status=status, body=file.read_bytes()), say("ok"))

    assert one_file["do"]("go") == (status == 200 and "thought_only" not in file.name), capsys.readouterr().err
    assert one_file["do"]("go on")

    recorded_calls = len(re.findall(r'"type":\s*"function_call"', file.read_text()))
    assert len(api.results()) == recorded_calls


def test_the_tutorial_quotes_its_programs_and_names_what_exists():
    quotes = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    assert all(any(quote in stage.read_text() for stage in [*STAGES, ONE_FILE]) for quote in quotes)
    table = (ROOT / "docs/tutorial.md").read_text().split("## From there into agent.py")[1]
    source = (ROOT / "agent.py").read_text() + (ROOT / "tools.py").read_text()
    for name in re.findall(r"(?m)`(?:\w+\.)?(\w+)`(?=[^|\n]*\|$)", table):
        assert re.search(rf"(def|class) {name}\b", source), name

    for name in re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|([^|\n]*)\|[^|\n]*\|$", table))):
        assert f"def {name}(" in ONE_FILE.read_text(), name
