import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from support.drive import GEMLOOP, ROOT, cli, events_of, start
from support.standin import call, calls, error, say, shell

NASTY = "failed [/src/app.proj] list[int] :smile:"


def test_the_answer_goes_to_stdout_and_all_else_to_stderr(api, either):
    api.play(shell(f"echo '{NASTY}'"), say("**a** ", NASTY, "\x1b]0;title\x07\x1b[31m\r!"))
    done = cli(*either, "do", "--yes", "it")
    assert (done.returncode, done.stdout) == (0, f"**a** {NASTY}!\n")
    assert done.stderr.count(NASTY) == (2 if either else 3)  # the call, its output, and the receipt
    assert "\x1b" not in done.stderr and '"do it"' in api.requests[0].text


def test_an_error_is_shown_as_it_is(api):
    api.play(error(400, "invalid_request", NASTY))
    done = cli("go")
    assert done.returncode == 1 and NASTY in done.stderr


def test_json_events_can_be_read_while_the_task_runs(api, either):
    plan, was_read = [{"text": "a", "status": "done"}], threading.Event()
    api.play(
        calls(call("update_plan", items=plan), thought="hm"), lambda _: say("é\u2028") if was_read.wait(30) else None
    )
    process = start(*either, "--json", "go")
    events = [json.loads(process.stdout.readline()) for _ in range(4)]
    was_read.set()
    events += map(json.loads, process.communicate()[0].decode().splitlines())
    assert [e["type"] for e in events] == ["thought", "usage", "tool_call", "tool_result", "text", "usage", "result"]
    assert events[2] == {"type": "tool_call", "id": "call_1_0", "name": "update_plan", "arguments": {"items": plan}}
    assert events[3] == {
        "type": "tool_result",
        "id": "call_1_0",
        "name": "update_plan",
        "text": "[x] a",
        "is_error": False,
    }
    assert events[-1].items() >= {"answer": "é\u2028", "stop": "done", "todos": plan}.items()
    assert events[-1]["stats"].items() >= {"model_calls": 2, "tool_calls": 1, "output_tokens": 60}.items()


@pytest.mark.parametrize("words", [[], ["review"], ["review", "-"]])
def test_piped_input_joins_the_task_or_is_it(api, words):
    assert cli(*words, piped="é\r\nb".encode("utf-16")).returncode == 0
    task = api.requests[0].body["input"][0]["content"][0]["text"]
    assert task == ("review\n\n<piped_input>\né\nb\n</piped_input>" if words else "é\nb")


@pytest.mark.slow
def test_a_slow_pipe_is_waited_for_when_a_person_is_there(terminal, api):
    screen = terminal(
        "-c", '(until [ -e go ]; do sleep 0.1; done; echo late) | "$@" go', "-", *GEMLOOP, program=["bash"]
    )
    screen.see("Waiting for the piped input")
    open("go", "w").close()
    assert screen.exit_code() == 0 and "late" in api.requests[0].text


@pytest.mark.parametrize(
    ("arguments", "piped", "message"),
    [
        (["--nope", "go"], None, "--nope"),
        (["--max-steps", "0", "go"], None, "whole number"),
        (["--timeout", "nan", "go"], None, "above 0"),
        (["--thinking", "minimal", "go"], None, "invalid choice"),
        (["--json", " "], None, "empty"),
        (["go"], b"\x7fELF\0\0\0\1", "binary"),
        (["go"], b"x" * 3_000_000, "2 MB"),
    ],
    ids=range(7),
)
def test_wrong_usage_exits_2_and_sends_nothing(api, arguments, piped, message):
    done = cli(*arguments, piped=piped)
    assert (done.returncode, done.stdout, api.requests) == (2, "", []) and message in done.stderr


def test_a_vanished_workspace_is_named(api):
    done = cli("-c", 'mkdir gone; cd gone; rmdir ../gone; "$@" go', "-", *GEMLOOP, program=["bash"])
    assert done.returncode == 2 and "cannot be the workspace" in done.stderr


def test_without_a_key_it_says_where_to_get_one(either):
    done = cli(*either, "go")
    assert done.returncode == 2 and "aistudio.google.com" in done.stderr and "GEMINI_API_KEY" in done.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["--nope"], ["no key"]])
def test_nobody_waits_for_libraries_needlessly(arguments):
    imported = cli(*arguments, program=[sys.executable, "-X", "importtime", GEMLOOP[1]]).stderr
    assert "argparse" in imported
    assert not {"google.genai", "openai", "mcp", "prompt_toolkit"} & {
        line.split()[-1] for line in imported.splitlines()
    }


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_it_exits_quietly_when_the_reader_goes_away(api, flags):
    api.play(say(*[f"{n}\n" for n in range(300)], delay=0.02))
    process = start(*flags, "go")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_the_two_files_run_alone_in_a_folder_with_its_own_tools_py(api, home, work):
    for name in ("agent.py", "tools.py"):
        shutil.copy(ROOT / name, home)
        (work / name).write_text("raise SystemExit('the wrong file')\n")
    api.play(calls(call("search", pattern="wrong"), call("write_file", path="a", content="b")), say("ok"))
    done = cli("-y", "--json", "go", program=[sys.executable, str(home / "agent.py")])
    assert events_of(done)[-1]["stop"] == "done" and (work / "a").read_text() == "b" and "tools.py:1" in api.told()[0]


def test_importing_does_nothing():
    code = "import sys, agent; print(sorted({'rich', 'google.genai', 'prompt_toolkit'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"


@pytest.mark.skipif(not os.getenv("GEMLOOP_INSTALLED"), reason=".ci/run installs it, and sets GEMLOOP_INSTALLED")
def test_the_installed_command_runs_in_a_folder_with_its_own_agent_py(api, work):
    for name in ("agent.py", "tools.py", "agent_extras.py"):
        (work / name).write_text("raise SystemExit('the wrong file')\n")
    api.play(calls(call("search", pattern="wrong"), call("write_file", path="a", content="b")), say("ok"))
    done = cli("-y", "--json", "go", program=[os.environ["GEMLOOP_INSTALLED"]])
    assert events_of(done)[-1]["changed_files"] == ["a"] and "tools.py:1" in api.told()[0]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_task_in_a_pipe_loads_nothing_for_the_screen(api, flags):
    api.play(call("write_file", path="a", content="b"), say("**ok**"))
    done = cli("--direct", "-y", *flags, "go", program=[sys.executable, "-X", "importtime", GEMLOOP[1]])
    imported = {line.split()[-1] for line in done.stderr.splitlines() if line.startswith("import time")}
    assert done.returncode == 0 and "agent_extras.session.session" in imported
    assert not {"google.genai", "prompt_toolkit", "rich", "markdown_it", "pygments"} & imported


def test_with_a_schema_stdout_holds_the_valid_json_or_nothing(api, home):
    (home / "schema").write_text('{"type": "object", "required": ["n"]}')
    api.play(calls(shell("ls"), pieces=["Let me look."]), say("{}"), say('{"n": "é"}'))
    done = cli("--output-schema", home / "schema", "go")
    assert (done.returncode, done.stdout) == (0, '{"n": "é"}\n')

    api.play(say("{}"))
    done = cli("--output-schema", home / "schema", "go")
    assert (done.returncode, done.stdout) == (5, "")
