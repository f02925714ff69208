"""How a Mac differs, as far as another POSIX system can show it."""

import ctypes
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.drive import is_alive, needs, sh, wait_until, written_pid
from support.systems import linux_only, posix_only

from tools import Workspace, ask_to_run, edit_file, run_command

pytestmark = posix_only


@pytest.fixture
def linked(work):
    """A workspace that lies under a link, as /tmp/work does, and its path by way of that link."""
    (work / "sub").mkdir()
    for file in (work / "a.txt", work / ".env", work.parent / "outside.txt"):
        file.touch()
    (work.parent / "link").symlink_to(work.parent)
    return work.parent / "link" / "work"


@pytest.mark.parametrize("command", ["cat {}/a.txt", "ls {}", "wc -l {}/*.txt", "cd {}/sub && cat ../a.txt"])
def test_a_path_by_way_of_a_link_to_the_workspace_is_read_unasked(linked, command):
    assert ask_to_run(Workspace(linked), command.format(linked)) is None


@pytest.mark.parametrize("command", ["cat {}/.env", "cat {}/../outside.txt", "cd {} && cd .. && ls"])
def test_that_link_opens_nothing_else(linked, command):
    assert ask_to_run(Workspace(linked), command.format(linked))


def test_cd_takes_two_dots_after_a_link_as_they_are_written(linked, home):
    (home / "link").symlink_to(linked / "sub")
    assert ask_to_run(Workspace(linked), f"cd {home}/link/.. && ls")


@linux_only
def test_a_link_that_leads_elsewhere_for_each_process_is_not_trusted(linked, home):
    (home / "here").symlink_to("/proc/self/cwd")
    assert ask_to_run(Workspace(linked), f"cd sub && cat {home}/here/a.txt")


def test_a_child_in_another_process_group_is_found_without_proc(monkeypatch):
    needs("ps")
    Path("child.py").write_text("import os, time; os.setpgid(0, 0); print(os.getpid(), flush=True); time.sleep(60)")
    workspace = Workspace()
    run_command(f"'{sys.executable}' child.py > pid &", workspace=workspace)
    child = written_pid("pid")
    assert os.getpgid(child) == child

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        workspace.close()
    wait_until(lambda: not is_alive(child), seconds=10)


def test_an_edit_asks_the_system_to_copy_the_access_list_and_the_attributes(monkeypatch):
    def copyfile(source, target, state, flags):
        copies.append((Path(os.fsdecode(source)).read_text(), Path(os.fsdecode(target)).read_text(), flags))

    Path("f").write_text("old")
    copies = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(copyfile=copyfile))
        edit_file("f", "old", "new")
    assert copies == [("old", "new", 0b101)]  # COPYFILE_ACL and COPYFILE_XATTR in copyfile.h


@pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
def test_an_edit_keeps_extended_attributes():
    Path("f").write_text("old")
    sh("xattr -w user.colour red f")
    edit_file("f", "old", "new")
    assert sh("xattr -p user.colour f") == "red\n"
