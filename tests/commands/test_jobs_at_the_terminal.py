"""Jobs and `!command` as the person meets them, and what becomes of jobs at the exit."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.drive import cli, is_alive, start, wait_until, written_pid
from support.standin import call, calls, say, shell

BEATS = "while echo beat; do sleep 0.05; done"


def test_the_person_can_count_list_read_and_stop_jobs(terminal, api):
    api.play(calls(shell("seq 41 42; sleep 300 &"), shell("sleep 301 &")), say("Up."))
    screen = terminal("-y", "--direct").enter("go").see("job 2 running: sleep 301 &").see("· 2 jobs")
    assert len(api.requests) == 2  # a conversation goes on, so there is no reminder
    screen.enter("/jobs log 1").see("41\n42")
    screen.enter("/jobs stop 1").see("Job 1 was stopped").see("· 1 job")
    screen.enter("/jobs stop 9").see("There is no job 9")
    screen.enter("/jobs").see("Job 1 was stopped", 2)
    assert screen.enter("/exit").see("Ending job 2: sleep 301 &").exit_code() == 0


def test_a_one_shot_is_reminded_once_and_says_what_it_ends(api):
    api.play(shell("sleep 300 &"), say("Done."))
    done = cli("-y", "--direct", "go")
    assert [request.text.count("--keep-jobs") for request in api.requests] == [0, 0, 1]
    assert "Ending job 1: sleep 300 &" in done.stderr


def test_kept_jobs_go_on_logging_and_can_be_stopped_as_told(api):
    jobs = call("start_job", command=f"echo $$ > a; echo up; sleep 0.7; {BEATS}"), shell(f"({BEATS}) & echo $! > b")
    api.play(calls(*jobs), say("Done."))
    said = cli("-y", "--direct", "--keep-jobs", "go").stderr
    logs = [Path(name) for name in re.findall(r"Its log: (\S+)", said)]
    try:
        assert len(logs) == len(api.requests) == 2
        sizes = {log: log.stat().st_size for log in logs}
        wait_until(lambda: all(log.stat().st_size > size + 30 for log, size in sizes.items()))
    finally:
        for command in re.findall(r"(?m)^ *To stop it: (.*)", said):
            subprocess.run(["bash", "-c", command])
    wait_until(lambda: not is_alive(written_pid("a")) and not is_alive(written_pid("b")))
    for log in logs:
        shutil.rmtree(log.parent)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_no_job_outlives_a_gemloop_that_is_killed(api, name):
    in_another_group = """set -m; sh -c 'trap "" TERM HUP; echo $$ > pid; exec sleep 300' &"""
    api.play(shell(in_another_group), call("job", id=1, action="wait"))
    process = start("-y", "--direct", "go")
    wait_until(lambda: len(api.requests) == 2)
    pid = written_pid("pid")
    process.send_signal(getattr(signal, name, signal.SIGTERM))
    process.communicate()
    wait_until(lambda: not is_alive(pid))


def test_ones_own_command_has_the_keyboard_and_the_model_gets_what_stayed_on_the_screen(terminal, api):
    Path("ask.sh").write_text(
        r"""printf '\033[?1049hFULL SCREEN\033[?1049l'
        read -p 'Name? ' name; read -sp 'Password: ' word < /dev/tty; echo "Hello, $name ${#word}"; sleep 300"""
    )
    screen = terminal("--direct").enter("!bash ask.sh").see("Name?").keys("Ada\r").see("Password:").keys("hush\r")
    screen.see("Hello, Ada 4").keys("\x03").enter("and?").see("done ·")
    assert "Hello, Ada 4" in api.requests[0].text
    assert "hush" not in api.requests[0].text
    assert "FULL SCREEN" not in api.requests[0].text
