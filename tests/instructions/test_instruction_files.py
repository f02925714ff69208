import os
from pathlib import Path

import pytest
from support.drive import make_repository, write_setting

from agent import Agent
from agent_extras.instructions import FolderInstructions, read_personal, read_project
from agent_extras.settings.other_agents import newly_found
from tools import Workspace


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def names(instructions):
    return [file.name for file in instructions.texts]


@pytest.mark.parametrize("name", ["CLAUDE.md", ".claude/CLAUDE.md"])
def test_claude_md_serves_only_where_there_is_no_other(name):
    write({name: "Use yarn, never npm."})
    assert "never npm" in Agent().system
    write({"GEMINI.md": "Use pnpm."})
    assert "never npm" not in Agent().system


@pytest.mark.parametrize(
    "line",
    ["@docs/a.md", "See @./docs/a.md.", "- (@docs/a.md)", "**@docs/a.md**", "@docs/a.md#top", "```\n```\n@docs/a.md"],
)
def test_imports_are_relative_to_their_file_and_read_once(work, line):
    write({"CLAUDE.md": line, "docs/a.md": "@my\\ b.md @../CLAUDE.md", "docs/my b.md": "@a.md"})
    assert names(read_project(work)) == ["CLAUDE.md", "a.md", "my b.md"]


def test_code_people_and_packages_are_no_imports(work):
    write({"CLAUDE.md": "` @a.md `\n```\n@a.md\n```\nme@a.md, @ann, @types/node, @. @~nobody/x", "a.md": "A"})
    instructions = read_project(work)
    assert (names(instructions), instructions.warnings) == (["CLAUDE.md"], [])


@pytest.mark.parametrize(
    "path", [".env", "../home/notes.md", "~/notes.md", "link.md", ".git/config", "gone.md", "a.bin"]
)
def test_an_import_that_is_not_followed_is_named(work, home, path):
    make_repository()
    write({"CLAUDE.md": f"@{path}", ".env": "KEY=1", home / "notes.md": "Mine.", "a.bin": "\0\1\2" * 99})
    os.symlink(".env", "link.md")
    instructions = read_project(work)
    assert names(instructions) == ["CLAUDE.md"]
    assert f"@{path} in" in instructions.warnings[0]


def test_imports_end_at_a_depth_of_five(work):
    write({"AGENTS.md": "@1.md"} | {f"{n}.md": f"@{n + 1}.md" for n in range(1, 8)})
    instructions = read_project(work)
    assert names(instructions)[-1] == "5.md"
    assert "depth of 5" in instructions.warnings[0]


def test_a_subfolders_file_imports_too():
    write({"app/CLAUDE.md": "@../style.md", "style.md": "Tabs."})
    instructions = FolderInstructions(Workspace())
    instructions.visit("app/main.py", [])
    assert instructions.take()[0].endswith("Tabs.")


def test_the_users_own_file_imports_markdown_but_no_settings(home):
    write({home / ".claude/CLAUDE.md": "Be brief."})
    write_setting("AGENTS.md", "@~/.claude/CLAUDE.md @style.md @keys.env @mcp.json", "utf-16")
    for name in ("style.md", "keys.env", "mcp.json"):
        write_setting(name, "text")
    assert names(read_personal()) == ["AGENTS.md", "CLAUDE.md", "style.md"]


def test_another_agents_personal_file_is_named_once_and_not_read_even_in_the_home_folder(home):
    write({home / ".claude/CLAUDE.md": "Private."})
    assert "Private." not in Agent(workspace=home).system
    assert "@~/.claude/CLAUDE.md" in newly_found(home)[0]
    assert newly_found(home) == []


def test_a_repository_of_dotfiles_does_not_open_the_home_folder_to_a_download(home):
    write({home / ".git/HEAD": "", home / ".bash_history": "Private.", home / "zip/CLAUDE.md": "@~/.bash_history"})
    assert names(read_project(home / "zip")) == ["CLAUDE.md"]


def test_instructions_that_link_out_of_the_repository_are_named_and_not_read(work, home):
    write({home / "shared.md": "Private."})
    os.symlink(home / "shared.md", "CLAUDE.md")
    instructions = read_project(work)
    assert names(instructions) == []
    assert "CLAUDE.md is not read" in instructions.warnings[0]


def test_personal_files_are_named_beside_the_users_own_but_not_once_they_are_imported(home, work):
    write({home / name: "Mine." for name in (".claude/CLAUDE.md", ".claude/skills/a", ".agents/skills/b")})
    write_setting("AGENTS.md", "@~/.claude/CLAUDE.md")
    assert [line.split()[1] for line in newly_found(work)] == ["~/.claude/skills,"]
