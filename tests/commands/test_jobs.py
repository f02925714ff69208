"""Commands that outlast their call, as the model and a program meet them."""

import os
import re
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest
from support.drive import cli, is_alive, make_repository, needs, wait_until, written_pid
from support.editor import Editor
from support.standin import call, calls, say, shell
from support.systems import linux_only, posix_only

from agent import UsageError
from agent_extras import Session
from agent_extras.commands import log, logs_of
from agent_extras.commands.unattended import wanted_a_person
from agent_extras.receipt import receipt_lines
from agent_extras.session import job_tools
from tools import read_file

UNTIL_GO = "until [ -e ../go ]; do sleep 0.02; done"
SERVER = "echo $$ > ../pid; echo up; sleep 300"


def start(command):
    return call("start_job", command=command)


def job(action, id=1, **arguments):
    return call("job", id=id, action=action, **arguments)


def do(session, api, *replies):
    api.play(*replies, say("Done."))
    *_, result = session.run("go")
    return result


def python(program):
    """A command that runs this program in any shell."""
    Path("program.py").write_text(program)
    return f"{'& ' * (sys.platform == 'win32')}'{sys.executable}' program.py"


def after_its_end(session, reply):
    """A reply that comes only once the job has been let go on, and has ended."""

    def answer(request):
        Path("../go").touch()
        wait_until(lambda: session.jobs()[0]["exit_code"] is not None)
        return reply

    return answer


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(job_tools, "QUIET", 0.1)
    monkeypatch.setattr(job_tools, "SOON", 10)  # for a loaded machine


@pytest.fixture
def asked():
    return []


@pytest.fixture
def session(api, asked):
    with Session(approve=lambda request: asked.append(request) or True, direct=True) as made:
        yield made


# The tools


@pytest.mark.powershell
def test_a_prompt_can_be_driven(session, api, asked):
    command = python("print('Hello,', input('Name? ')); exit(3)")
    result = do(session, api, start(command), job("wait", text="Name?"), job("send", text="Ada"), job("wait"))
    assert "Hello, Ada" in "".join(api.told())
    assert api.told()[-1].startswith("Job 1 ended with exit code 3")
    assert [(request.kind, request.command) for request in asked] == [("command", command), ("command", "")]
    assert result.extra["jobs"] == [{"id": 1, "command": command, "exit_code": 3}]
    assert result.extra["failed_commands"] == [command]


@pytest.mark.powershell
def test_a_kept_job_goes_on_logging_on_any_system(api):
    command = python("import os, time\nwhile not os.path.exists('../go'): print('beat'); time.sleep(0.05)")
    api.play(shell(f"{command} &"), job("wait", text="beat"), say("Done."))
    try:
        file = Path(re.search(r"Its log: (\S+)", cli("-y", "--direct", "--keep-jobs", "go").stderr)[1])
        size = file.stat().st_size
        wait_until(lambda: file.stat().st_size > size + 30)
    finally:
        Path("../go").touch()
    shutil.rmtree(file.parent, ignore_errors=True)


@posix_only
def test_a_job_has_a_terminal_of_its_own(session, api):
    command = 'read -sp "Password: " word < /dev/tty; echo "got ${#word}"; sleep 300'
    do(session, api, start(command), job("send", text="hush"), job("send", text="\x03"), job("wait"))
    assert api.told()[1].endswith("\ngot 4")
    assert "exit code 130" in api.told()[3]


def test_a_wait_gives_only_what_is_new_and_looks_only_there(session, api):
    command = r"printf '1%%\r\033[32mbuilt\033[0m once\n'; read; sleep 0.5; echo built twice; sleep 300"
    waits = [job("wait", text="built once"), job("send"), job("wait", text="built"), job("wait", timeout=0.1)]
    do(session, api, start(command), *waits)
    outputs = [told.partition("\n")[2] for told in api.told()]
    assert outputs == ["built once", "(no new output)", "(no new output)", "built twice", "(no new output)"]


@posix_only
def test_a_cleared_screen_costs_one_empty_line(session, api):
    do(session, api, start("echo a; yes '' | head -50; echo b"))
    assert api.told()[0].endswith("\na\n\nb")
    assert session.job_output(1) == "a\n\nb"


@posix_only
def test_no_prefix_allows_typing_and_waiting_and_stopping_need_no_yes(api):
    with Session(allow=["bash", "echo"], direct=True) as session:
        result = do(session, api, start("bash"), job("send", text="echo hi"), job("wait", timeout=0.1), job("stop"))
    assert "needs a yes" in api.told()[1]
    assert api.told()[3].startswith("Job 1 was stopped")
    assert "job 1 stopped: bash" in receipt_lines(result.extra)


@pytest.mark.parametrize(
    "wrong, complaint",
    [
        (job("wait", id=0), "no job 0. Running now: 1."),
        (job("wait", timeout=-1), "number of seconds"),
        (job("send", text="y"), "takes no input"),
        (start(" "), "Give a command"),
    ],
)
def test_a_wrong_call_is_explained(session, api, wrong, complaint):
    do(session, api, shell("sleep 300 &"), wrong)
    assert complaint in api.told()[1]


@pytest.mark.parametrize("interrupt", [Session.cancel, lambda session: session.steer("Enough.")])
def test_steering_and_cancelling_end_a_wait_but_not_the_job(session, api, interrupt):
    def wait(request):
        threading.Timer(0.2, interrupt, [session]).start()
        return job("wait")

    do(session, api, start(SERVER), wait)
    assert is_alive(written_pid("../pid"))
    session.close()
    assert not is_alive(written_pid("../pid"))


def test_endless_output_is_bounded_and_the_log_has_its_end(session, api, monkeypatch):
    monkeypatch.setattr(log, "LOG_BYTES", 200_000)
    do(session, api, shell(f"({UNTIL_GO}; seq 600000) &"), after_its_end(session, job("wait")))
    assert len(api.told()[1]) <= 50_000
    assert "600000\n[Its log" in api.told()[1]
    assert sum(file.stat().st_size for file in logs_of(session.agent.workspace).iterdir()) <= 400_000
    assert session.job_output(1).endswith("599999\n600000")


def test_without_run_command_no_job_can_be_started(session, api):
    del session.agent.tools["run_command"]
    do(session, api, start("touch x"))
    assert "There is no tool" in api.told()[0]
    assert "job" not in str(api.requests[0].body["tools"])
    assert "start_job" not in Session(tools=[read_file]).agent.tools


# Commands that become jobs


def test_a_slow_command_becomes_a_job_unless_it_was_given_a_timeout(session, api, monkeypatch):
    monkeypatch.setattr(job_tools, "PATIENCE", 0.1)
    slow = shell(f"{UNTIL_GO}; exit 4")
    result = do(session, api, slow, shell("sleep 300", timeout=0.3), after_its_end(session, shell("true", timeout=30)))
    assert api.told()[0].startswith("Job 1 is running")
    assert api.told()[1].startswith("Timed out")
    assert "[Job 1 ended with exit code 4" in api.requests[-1].text
    assert [one["exit_code"] for one in result.extra["jobs"]] == [4]
    assert session.run_approved_command("sleep 0.3") == "Exit code 0\n(no output)"


@posix_only
def test_a_last_ampersand_makes_a_job_with_its_true_exit_code(session, api):
    do(session, api, shell(f"sleep 0.4; echo first\n({UNTIL_GO}; exit 7) &\n"), after_its_end(session, job("wait")))
    assert api.told()[0].endswith("\nfirst")
    assert api.told()[1].startswith("Job 1 ended with exit code 7")


@pytest.mark.parametrize("command", [r"echo a \&", "echo 'a &'", "echo a '&' # and &"])
def test_an_ampersand_that_is_text_makes_none(session, api, command):
    do(session, api, shell(command))
    assert api.told() == ["Exit code 0\na &"]


@pytest.mark.parametrize("reply", [shell("sh serve"), start("sh serve"), start("sleep 300 & echo $! > ../pid; ls")])
def test_what_a_command_leaves_running_is_a_job_too(session, api, reply):
    Path("serve").write_text("sleep 300 & echo $! > ../pid; echo up")
    do(session, api, reply, job("wait", timeout=0.2))
    assert is_alive(written_pid("../pid"))
    session.stop_job(1)
    assert not is_alive(written_pid("../pid"))


# What the model knows


@posix_only
@pytest.mark.parametrize("begin", [start, shell, lambda command: shell(f"{command} &")])
def test_a_failure_behind_a_jobs_pipe_is_in_the_news_and_on_the_receipt(session, api, monkeypatch, begin):
    monkeypatch.setattr(job_tools, "PATIENCE", 0.1)
    monkeypatch.setattr(job_tools, "SOON", 0.1)
    Path("suite").write_text(f"{UNTIL_GO}; exit 3")
    result = do(session, api, begin("sh suite | tail"), after_its_end(session, call("read_file", path="suite")))
    assert "[But `sh suite` exited with 3." in api.requests[-1].text
    assert "exited with 3" in session.shared.jobs.find(1).lines[1]
    assert re.fullmatch(r"job 1 failed: .* \(`sh suite` exited with 3\)", receipt_lines(result.extra)[-1])


def test_waiting_for_a_live_job_is_no_loop_but_for_an_ended_one_it_is(session, api):
    waits = [job("wait", timeout=0.01)] * 6 + [shell("sleep 0.01; ls")] * 6
    assert do(session, api, shell("sleep 300 &"), *waits).stop == "done"
    assert not any("repeating" in told for told in api.told())
    assert do(session, api, job("stop"), *waits).stop == "loop"


@pytest.mark.parametrize("forget", [lambda session: session.agent.clear(), Session.compact, Session.rewind])
def test_a_new_context_is_told_which_jobs_run(session, api, forget):
    do(session, api, shell("sleep 300 &"), shell("seq 5000"))
    do(session, api)
    forget(session)
    do(session, api)
    assert "[Job 1 is running: sleep 300 &]" in api.requests[-1].text


def test_after_a_resume_the_model_knows_what_is_gone_and_what_has_changed(session, api):
    for name in ("read", "same", "unseen"):
        Path(name).write_text("old")
    reads = calls(call("read_file", path="read"), call("read_file", path="same"))
    do(session, api, reads, shell("touch made"), shell("sleep 300 &"), start("true"))
    session.close()
    time.sleep(0.02)
    for name in ("read", "unseen"):
        Path(name).write_text("new")
    os.remove("made")

    with Session(continue_=True, direct=True) as resumed:
        do(resumed, api)
    assert "[Job 1 is gone: sleep 300 &]" in api.requests[-1].text
    assert "Job 2 is gone" not in api.requests[-1].text
    assert "was left: made (gone), read. " in api.requests[-1].text


def test_an_editor_that_was_not_opened_is_named(session, api):
    make_repository()
    do(session, api, shell("git -c user.name=t -c user.email=t@example.com rebase -i --root"), shell("git status"))
    assert ["start_job" in told for told in api.told()] == [True, False]


@pytest.mark.parametrize(
    "command, output, failed, wanted",
    [
        ("python ask.py", "EOFError: EOF when reading a line\n", True, True),
        ("npm init", "package name: (app) \n", True, True),
        ("apt install x", "Do you want to continue? [Y/n] Abort.\n", True, True),
        ("rm -i a", "rm: remove regular file 'a'? ", False, True),
        ("crontab -e", 'crontab: "false" exited with status 1\n', True, True),
        ("echo hi; read -p 'Sure? ' answer", "hi\n", True, True),
        ("ls | while true; do\n read name\ndone", "", False, False),
        ("python a.py", "NameError: name 'x' is not defined. Did you mean: 'y'?\n", True, False),
        ("grep -r input .", 'a.py: input("Go on? [y/N] ")\n', False, False),
    ],
)
def test_a_wish_for_input_is_told_from_other_output(command, output, failed, wanted):
    assert wanted_a_person(command, output, failed) is wanted


# Undo, sub-agents and the sandbox


@pytest.mark.parametrize("wait", [job("wait"), shell("sleep 0.8")])
def test_what_a_job_changes_during_a_wait_is_part_of_the_task(session, api, wait):
    def let_it_go_on(request):
        threading.Timer(0.4, Path("../go").resolve().touch).start()
        return wait

    result = do(session, api, shell(f"({UNTIL_GO}; echo x > built) &"), let_it_go_on)
    assert result.extra["created"] == ["built"]
    session.undo()
    assert not os.listdir()
    assert do(session, api).extra["jobs"] == []


def test_a_sub_agents_job_is_in_the_registry_and_ends_with_it(session, api):
    with session.child() as child:
        do(child, api, start(SERVER))
        assert [one["exit_code"] for one in session.jobs()] == [None]
    assert not is_alive(written_pid("../pid"))


@linux_only
def test_a_job_is_confined_as_a_command_is(api):
    needs("bwrap", "nsenter")
    command = "echo up; read; touch ../outside inside; mkdir .git"
    with Session(sandbox=True, direct=True) as session:
        do(session, api, start(command), job("wait", text="up"), job("send", timeout=30), job("wait"))
    assert Path("inside").exists()
    assert not Path("../outside").exists()
    assert not Path(".git").exists()


def test_jobs_cannot_be_kept_from_a_sandbox():
    with pytest.raises(UsageError, match="--keep-jobs"):
        Session(sandbox=True, keep_jobs=True)


@posix_only
def test_an_editor_sees_jobs_and_is_told_what_ends(api, capfd):
    editor = Editor(yes=True, direct=True)
    try:
        editor.new()
        api.play(shell("sleep 300 &"), say("Up."))
        editor.prompt("go")
        assert "job 1 running: sleep 300 &" in editor.text()
        editor.prompt("/jobs")
        assert "Job 1 is running" in editor.text()
    finally:
        editor.close()
    assert "Ending job 1" in capfd.readouterr().err
