import datetime
import os
from pathlib import Path

import pytest
from support.drive import make_repository, sh

from agent_extras.instructions import FolderInstructions, situation
from tools import Workspace


@pytest.fixture
def instructions():
    Path("apps/my till/src").mkdir(parents=True)
    Path("AGENTS.md").write_text("Root rule.")
    Path("apps/GEMINI.md").write_text("Apps rule.")
    Path("apps/my till/AGENTS.md").write_text("Till rule.")
    Path("apps/my till/GEMINI.md").write_text("Unused rule.")
    return FolderInstructions(Workspace())


def rules_in(text):
    return [line for line in text.splitlines() if line.endswith("rule.")]


def test_a_folders_instructions_are_given_once_and_the_nearest_last(instructions, work):
    assert instructions.for_path(work / "a.py") == ""
    given = instructions.for_path(work / "apps/my till/src/new.py")
    assert rules_in(given) == ["Apps rule.", "Till rule."] and "apps/my till/AGENTS.md" in given
    assert instructions.for_path(work / "apps/my till") == ""

    Path("apps/GEMINI.md").write_bytes("New rule.\r\n".encode("utf-16"))
    instructions.forget()
    assert rules_in(instructions.for_path(work / "apps")) == ["New rule."]


@pytest.mark.parametrize(
    "command",
    ["cd 'apps/my till' && ls", r"rm apps/my\ till/*.py", 'make --directory="./apps/my till"', "cd apps; ls 'my till'"],
)
def test_a_command_brings_those_of_the_folders_that_it_names(instructions, command):
    assert instructions.for_command("echo it's /apps ../ \0 " + "x" * 5000) == ""
    assert rules_in(instructions.for_command(command)) == ["Apps rule.", "Till rule."]


def test_links_to_private_files_and_pipes_are_not_read(instructions, home, work):
    Path(".env").write_text("Secret rule.")
    (home / "AGENTS.md").write_text("Outside rule.")
    for folder in "abc":
        Path(folder).mkdir()
    os.symlink("../.env", "a/AGENTS.md")
    os.symlink(home / "AGENTS.md", "b/AGENTS.md")
    os.mkfifo("c/AGENTS.md")
    os.symlink(home, "d")
    assert [instructions.for_path(work / folder / "x") for folder in "abcd"] == [""] * 4


def test_a_huge_or_binary_file_gives_a_bounded_text(instructions, work):
    Path("apps/GEMINI.md").write_text("word " * 100_000)
    Path("apps/my till/AGENTS.md").write_bytes(b"\0\1\2" * 100)
    assert len(instructions.for_path(work / "apps")) < 51_000
    assert "cannot be read as text" in instructions.for_path(work / "apps/my till")


def test_the_date_and_the_branch_are_known(work):
    assert situation(work) == f"Today is {datetime.date.today():%A %Y-%m-%d}."

    make_repository()
    sh("git worktree add -q -b fix/total ../tree; mkdir ../tree/src; git checkout -q --detach")
    assert situation(work.parent / "tree/src").endswith("Git branch: fix/total")
    assert situation(work).endswith("detached HEAD at " + sh("git rev-parse HEAD")[:7])
