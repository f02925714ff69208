import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.drive import ROOT, cli, events_of, is_alive, make_repository, start, wait_until, written_pid
from support.standin import call, calls, say, shell
from support.systems import SIGHUP

import tools
from agent_extras.commands import logs_of
from tools import Failure, Workspace, read_file, run_command

TWO_SLEEPERS = "echo so far; timeout 400 sleep 301 & echo $! > a; (trap '' TERM; exec sleep 302) & echo $! > b; wait"


def test_the_exit_code_and_both_streams_are_reported():
    assert run_command("echo out; echo err >&2; exit 3") == "Exit code 3\nout\nerr"
    assert isinstance(run_command("false"), Failure) and not isinstance(run_command("true"), Failure)
    assert run_command("true") == "Exit code 0\n(no output)"
    assert "ok" in run_command(r"printf 'ok\377\376'")


def test_nothing_waits_for_a_person(terminal, api, monkeypatch):
    make_repository()
    for name in ("PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR"):
        monkeypatch.setenv(name, "sleep 300 #")
    commit = "git -c user.name=t -c user.email=t@example.com commit --allow-empty"
    api.play(calls(*map(shell, ["cat", "git -p log", commit, "read -s password </dev/tty"])), say("ok"))
    assert terminal("-y", "go").exit_code() == 0
    assert [told.split("\n")[0] for told in api.told()] == ["Exit code 0", "Exit code 0", "Exit code 1", "Exit code 1"]


def test_a_server_runs_on_and_can_be_read_and_stopped():
    workspace = Workspace()
    report = run_command("(while :; do echo beat; sleep 0.05; done) & echo $! > pid; echo up", workspace=workspace)
    log, stop = re.search(r"read_file: (\S+) To stop it: (.*)\]", report).groups()
    assert "up" in report and workspace.reach(log) == "inside"
    wait_until(lambda: read_file(log).count("beat") > 10)
    run_command(stop)
    wait_until(lambda: not is_alive(written_pid("pid")))


@pytest.mark.slow
def test_a_server_outlives_ctrl_c_and_ends_with_the_agent(terminal, api, either):
    api.play(shell("sleep 300 & echo $! > server"), shell("echo $$ > job; sleep 300"), say("ok"))
    screen = terminal(*either, "-y").enter("go")
    server, job = written_pid("server"), written_pid("job")
    screen.keys("\x03").see("cancelled")
    assert is_alive(server) and not is_alive(job)
    assert screen.at_prompt().keys("\x04").exit_code() == 0 and not is_alive(server)


def test_a_timeout_leaves_no_process():
    report = run_command(TWO_SLEEPERS, timeout=1)
    assert "Timed out" in report and "so far" in report
    wait_until(lambda: not is_alive(written_pid("a")) and not is_alive(written_pid("b")))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, SIGHUP])
@pytest.mark.slow
def test_a_signal_leaves_no_process(api, number):
    api.play(shell(TWO_SLEEPERS))
    process = start("-y", "--json", "go")
    pids = [written_pid("a"), written_pid("b")]
    process.send_signal(number)
    out, _ = process.communicate(timeout=30)
    assert process.returncode == 128 + number and b'"stop": "cancelled"' in out.splitlines()[-1]
    wait_until(lambda: not any(map(is_alive, pids)))


def test_endless_output_is_bounded(agent, api):
    one_line = r"printf start; head -c 30000000 /dev/zero | tr '\0' x; printf end"
    api.play(calls(shell(one_line), shell("yes | head -c 80000000"), shell("yes", timeout=0.5)), say("ok"))
    list(agent.run("go"))
    assert all(len(told.encode()) <= 50_000 and "cut ..." in told for told in api.told())
    assert "startxxx" in api.told()[0] and "xxxend" in api.told()[0]
    assert max(log.stat().st_size for log in logs_of(agent.workspace).iterdir()) == 50_000_000


def test_a_progress_bar_leaves_its_last_state():
    report = run_command(r"for i in $(seq 5000); do printf '\r\033[2K\033[32m%d of 5000\033[0m' $i; done; echo")
    assert report.startswith("Exit code 0\n5000 of 5000") and "4999" not in report and "\x1b" not in report


@pytest.mark.parametrize("redraw", ["one\n\x1b[1A\x1b[2K", "one\b\b\b", "a\nb\n\x1b[2A", "one\x1b[1G"])
def test_other_ways_to_redraw_leave_the_last_state_too(redraw):
    assert tools.last_state(f"kept\n{redraw * 50}two\r\n") == "kept\ntwo\n"


def test_a_cleaned_temporary_folder_does_not_stop_commands():
    shutil.rmtree(logs_of(workspace := Workspace()))
    assert run_command("echo hi", workspace=workspace) == "Exit code 0\nhi"


def test_commands_get_bash_and_no_keys(api, monkeypatch, either):
    for name, value in {
        "SHELL": "/usr/bin/fish",
        "GOOGLE_API_KEY": "dummy-key-1",
        "LLM_API_KEY": "dummy-key-2",
    }.items():
        monkeypatch.setenv(name, value)
    Path(".env").write_text("DB_NAME=dev\n")
    api.play(shell("[[ a == a ]] && env"), say("ok"))
    cli(*either, "-y", "go")
    assert "Shell: bash" in api.requests[0].body["system_instruction"]
    assert "PATH=" in api.told()[0] and "dummy-key" not in api.told()[0] and "DB_NAME" not in api.told()[0]


def test_a_workspace_that_vanishes_gives_errors_and_a_result(api, work, either):
    api.play(shell(f"rmdir {work}"), calls(shell("ls"), call("read_file", path=".")), say("ok"))
    assert events_of(cli(*either, "-y", "--json", "go"))[-1]["stop"] == "done"
    assert all("Not found" in told for told in api.told()[1:])


@pytest.mark.skipif(sys.platform != "linux", reason="uses prctl")
def test_a_dead_process_that_nobody_reaps_is_no_server():
    adopt_orphans = "import ctypes; ctypes.CDLL(None).prctl(36, 1)"  # as a container's first process does
    program = f"{adopt_orphans}; import tools; print(tools.run_command('(sleep 0.1 &); sleep 1'))"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "Exit code 0\n(no output)\n"
