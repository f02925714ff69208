"""Simulated, or run under PowerShell on this system."""

import _thread
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from support.drive import is_alive, needs, written_pid
from support.systems import posix_only

from agent_extras import programs
from agent_extras.commands.powershell import powershell_argv
from agent_extras.instructions.briefing import briefing
from agent_extras.session.adding import AddedFolders
from agent_extras.session.front_end import FrontEnd
from agent_extras.session.permissions import Permissions
from agent_extras.settings.flags import make_parser, parse
from tools import Interrupted, Workspace, ask_to_run, find_program, run_command, shell_argv

pytestmark = pytest.mark.powershell
TABLE = "[pscustomobject]@{Fruit='apple'; Count=3}"
EXIT_7 = f"& '{sys.executable}' -c 'exit(7)'"


@pytest.fixture
def powershell():
    needs("pwsh")
    workspace = Workspace()
    workspace.launcher = powershell_argv
    yield workspace
    workspace.close()


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(shutil, "which", lambda path: path if os.path.isfile(path) else None)  # the real one needs it


@pytest.mark.parametrize("name", ["git", "pwsh"])
def test_no_helper_is_taken_from_the_workspace(windows, work, home, monkeypatch, name):
    os.mkdir("bin")
    for planted in (f"{name}.bat", f"{name}.exe", f"bin/{name}.exe", home / f"{name}.bat"):
        Path(planted).touch()
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", "bin", str(work), str(work / "bin"), str(home)]))
    assert find_program(name, work) is None and programs.git(work, "status") is None
    assert shell_argv("dir", work)[0].endswith(r"WindowsPowerShell\v1.0\powershell.exe")

    (home / f"{name}.exe").touch()
    assert find_program(name, work) == str(home / f"{name}.exe")


def test_the_allow_flag_covers_a_plain_command(monkeypatch):
    parser, workspace = make_parser(), Workspace()
    monkeypatch.setattr(sys, "platform", "win32")
    options = parse(parser, ["--allow", "npm test"], without=["settings", "allow"])
    permissions = Permissions(options, AddedFolders(workspace, [], False), FrontEnd(), None, None, print)

    commands = ["npm test", r"npm test -- tests\a.js", "npm test; del x", "npm install"]
    assert [permissions.approve(ask_to_run(workspace, command)) for command in commands] == [True, True, None, None]


@pytest.mark.parametrize(("ending", "code"), [(EXIT_7, 7), ("Get-Item missing", 1), ("exit 3", 3), ("throw 'no'", 1)])
def test_a_table_is_kept_when_the_last_command_fails(powershell, ending, code):
    report = run_command(f"{TABLE}; {ending}", workspace=powershell)
    assert report.exit_code == code and re.search("apple +3", report), report


@posix_only
def test_ctrl_c_is_noticed_although_it_interrupts_no_wait():
    """On Windows it only sets a flag, as interrupt_main does, which Python sees when the wait at hand is over."""
    threading.Thread(target=lambda: written_pid("pid") and _thread.interrupt_main()).start()
    with pytest.raises(Interrupted) as interrupt:
        run_command("echo so far; sleep 0.2; echo $$ > pid; sleep 20; touch finished")
    assert "so far" in interrupt.value.report and not Path("finished").exists() and not is_alive(written_pid("pid"))


@pytest.mark.parametrize(
    ("command", "code", "output"),
    [("echo '照片 \"a\" $x' # note", 0, '照片 "a" $x\n'), (EXIT_7, 7, ""), ("Get-Item missing", 1, "")],
)
def test_the_powershell_command_line(command, code, output):
    needs("pwsh")
    done = subprocess.run(powershell_argv(command), capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (code, output)


def test_a_command_that_no_command_line_could_hold_runs(powershell, tmp_path, monkeypatch):
    command = f"'{'é' * 25_000}'.Length; exit 3"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run_command(command, workspace=powershell) == "Exit code 3\n25000"
    assert not list(tmp_path.glob("*.ps1"))
    assert len(subprocess.list2cmdline(powershell_argv(command))) < 32_767


def test_windows_powershell_may_run_npm_and_the_model_is_told_what_it_lacks(windows, work, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "-ExecutionPolicy Bypass" in " ".join(shell_argv("npm test", work))
    assert "no &&" in briefing(work)
