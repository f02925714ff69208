"""What only Windows, or Wine, can show. Commands go to the real PowerShell, and a child gemloop uses the SDK."""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.drive import ROOT, cli, is_alive, start, wait_until, written_pid
from support.standin import call, say, shell
from support.systems import windows_only

import tools
from agent_extras.files import search
from agent_extras.folders import settings_folder, state_folder
from tools import ToolError, Workspace, edit_file, run_command, write_file

pytestmark = [windows_only, pytest.mark.powershell]
PYTHON = f"& '{sys.executable}'"


@pytest.fixture
def workspace():
    Path("sleeper.py").write_text("import os, time; open('pid', 'w').write(f'{os.getpid()}\\n'); time.sleep(300)")
    made = Workspace()
    yield made
    made.close()


@pytest.fixture
def no_taskkill(monkeypatch):
    usual = os.path.expandvars
    monkeypatch.setattr(os.path, "expandvars", lambda path: usual(path).replace("taskkill", "missing"))


def test_the_tests_keep_out_of_the_real_profile(home):
    places = [settings_folder(), state_folder(), Path(os.environ["APPDATA"]), Path(os.environ["LOCALAPPDATA"])]
    assert all(place.is_relative_to(home) for place in places)


def test_a_child_cannot_ask_on_the_console_that_the_tests_run_in():
    Path("console.py").write_text(
        "import ctypes; ids = (ctypes.c_ulong * 256)(); ctypes.windll.kernel32.GetConsoleProcessList(ids, 256)\n"
        "print(*filter(None, ids))"
    )
    on_its_console = cli(program=[sys.executable, "console.py"]).stdout.split()
    assert on_its_console
    assert str(os.getpid()) not in on_its_console


def test_a_task_is_done_and_undone(api):
    Path("a.txt").write_text("one")
    Path("b.txt").write_text("two")
    api.play(call("edit_file", path="a.txt", old="one", new="1"), shell("Remove-Item b.txt; 'é' > c.txt"), say("Done."))
    result = json.loads(cli("-y", "--json", "go").stdout.splitlines()[-1])
    assert (result["edited"], result["deleted"], result["created"]) == (["a.txt"], ["b.txt"], ["c.txt"])

    cli("--undo")
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"a.txt": "one", "b.txt": "two"}


def test_a_command_is_ended_with_its_children_although_taskkill_fails(workspace, no_taskkill):
    job = workspace.parts.job(f"{PYTHON} sleeper.py", workspace)
    child = written_pid("pid")
    workspace.parts.end_processes([job.process])
    assert job.process.poll() is not None
    wait_until(lambda: not is_alive(child))


def test_a_timeout_ends_the_command_and_its_children(workspace, no_taskkill):
    job = workspace.parts.job(f"{PYTHON} sleeper.py", workspace)
    child = written_pid("pid")
    assert "Timed out" in tools.run_job(job, 0.1, workspace)
    wait_until(lambda: not is_alive(child))


def test_the_two_files_end_a_command_although_taskkill_fails(workspace, no_taskkill):
    job = tools.Job("Start-Sleep 300", workspace)
    tools.end_processes([job.process])
    assert job.process.wait(30)


def test_a_search_that_is_out_of_time_returns_although_taskkill_fails(no_taskkill, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0.5)
    Path("f").write_text("a" * 60 + "!")
    assert "Out of time" in tools.search("(a+)+$")


def test_what_a_command_leaves_behind_is_reported_and_can_be_stopped_as_advised(workspace):
    report = run_command(f"Start-Process -NoNewWindow '{sys.executable}' sleeper.py", workspace=workspace)
    child = written_pid("pid")
    subprocess.run(re.search(r"To stop it: (.*)\]", report)[1], check=True)
    wait_until(lambda: not is_alive(child))


def test_a_command_ends_when_gemloop_is_killed(workspace):
    program = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import tools; tools.run_command(sys.argv[1])"
    process = subprocess.Popen([sys.executable, "-c", program, f"{PYTHON} sleeper.py"])
    child = written_pid("pid")
    process.kill()
    process.wait()
    wait_until(lambda: not is_alive(child))


def test_python_may_print_any_text_and_our_code_page_stays(workspace):
    code_page = ctypes.windll.kernel32.GetConsoleOutputCP()
    assert run_command(f"{PYTHON} -c \"print('é ✓')\"", workspace=workspace) == "Exit code 0\né ✓"
    assert ctypes.windll.kernel32.GetConsoleOutputCP() == code_page


def test_a_hidden_console_and_a_silent_pipe_are_not_waited_for(api):
    api.play(shell("Remove-Item x"), say("Done."))
    process = start("--direct", "go", stdin=subprocess.PIPE, creationflags=subprocess.CREATE_NO_WINDOW)
    try:
        assert process.wait(80) == 4
    finally:
        process.kill()
    assert b"Nothing was piped in" in process.communicate()[1]


def test_an_edit_of_a_file_that_is_held_open_names_the_cause():
    Path("f").write_text("old")
    with open("f"), pytest.raises(ToolError, match="holds it open"):
        edit_file("f", "old", "new")
    assert os.listdir() == ["f"]


def test_a_backslash_at_the_end_names_a_folder():
    with pytest.raises(ToolError, match="names a folder"):
        write_file("docs\\", "text")


def test_the_two_files_search_another_drive(work):
    Path("f").write_text("needle")
    elsewhere = Workspace()
    elsewhere.root = Path("Q:/project")
    assert tools.Parts(elsewhere).search("needle", work, "", 0) == f"{work / 'f'}:1: needle\n"


def test_the_sandbox_points_to_wsl(api):
    done = cli("--direct", "--sandbox", "go")
    assert done.returncode == 2
    assert "WSL" in done.stderr


def test_a_last_ampersand_makes_a_job_that_can_be_kept_past_the_exit(api, workspace):
    def once_it_runs(request):
        written_pid("pid")
        return say("Done.")

    api.play(shell(f"{PYTHON} sleeper.py &"), once_it_runs)
    said = cli("--direct", "-y", "--keep-jobs", "go").stderr
    child = written_pid("pid")
    assert is_alive(child)

    subprocess.run(re.search("To stop it: (.*)", said)[1])
    wait_until(lambda: not is_alive(child))
