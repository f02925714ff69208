import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.drive import make_repository

from agent import UsageError
from agent_extras.skills import describe_skills, find_skills
from tools import Workspace


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def found(root=".", warn=pytest.fail):
    return find_skills(Workspace(root), warn, own=True)


def markdown(template, words):
    write(".claude/commands/go.md", template)
    return found()["go"].prompt(words)


def toml(template, words):
    write(".gemini/commands/go.toml", f"prompt = '''{template}\n'''")
    return found()["go"].prompt(words)


def test_all_kinds_are_found_and_the_model_is_told_only_of_skills():
    write(".claude/skills/ship/SKILL.md", "# Release it")
    write(".claude/commands/git/fix.md", "---\nargument-hint: [issue]\n---\nFix it.")
    write(".gemini/commands/why.toml", 'description = "Explain"\nprompt = "Why?"')
    write(os.path.expanduser("~/.config/gemloop/commands/mine.md"), "Mine.")

    skills = found()
    descriptions = {name: skill.description for name, skill in skills.items()}
    assert descriptions == {"mine": "Mine.", "why": "Explain", "git:fix": "Fix it.", "ship": "Release it"}
    assert skills["git:fix"].hint == "[issue]"
    assert describe_skills(skills).count("\n- ") == 1


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("Fix $ARGUMENTS.", 'Fix 7 "b c".'),
        ("$1 then $2, not $3, $100 or $1.50", '7 then b c, not $3, $100 or $1.50\n\n7 "b c"'),
        ("$0 then $1", '7 then b c\n\n7 "b c"'),
        ("$ARGUMENTS[1]", 'b c\n\n7 "b c"'),
        ("---\narguments: [issue, title]\n---\n$title $HOME", 'b c $HOME\n\n7 "b c"'),
        ("No placeholder.", 'No placeholder.\n\n7 "b c"'),
    ],
)
def test_the_forms_of_arguments(template, text):
    assert markdown(template, '7 "b c"').text == text


@pytest.mark.parametrize(
    ("form", "template", "command"),
    [
        (markdown, "- Log: !`git log $ARGUMENTS`", "git log 'a;' b"),
        (markdown, '!`echo "in $ARGUMENTS"`', 'echo "in "\'a; b\'""'),
        (markdown, "!`awk '{print $1}' $2`", "awk '{print $1}' b"),
        (markdown, "```!\nls\npwd\n```", "ls\npwd"),
        (toml, "!{grep {{args}} . | awk '{print}'}", "grep 'a; b' . | awk '{print}'"),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="PowerShell is given only plain words")
def test_typed_words_stay_words_in_a_snippet(form, template, command):
    assert form(template, "a; b").snippets == [command]


@pytest.mark.parametrize(
    "snippet",
    ['echo "$(echo @)"', 'echo "`echo @`"', "# don't\necho @", "cat <<E\n@\nE", "echo \\@", "echo $@", "[[ @ -eq 1 ]]"],
)
def test_only_plain_words_go_where_quotes_would_not_hold(snippet):
    template = "!{" + snippet.replace("@", "{{args}}") + "}"
    assert toml(template, "src/é.py").snippets[0].count("src/é.py") == 1
    with pytest.raises(UsageError, match="plain words"):
        toml(template, "$(touch made)")


def test_powershell_is_given_only_plain_words(monkeypatch):
    monkeypatch.setattr("agent_extras.skills.templates.sys", SimpleNamespace(platform="win32"))
    assert toml('!{echo "in {{args}}" {{args}}}', "a b").snippets == ["echo \"in a b\" 'a b'"]
    with pytest.raises(UsageError, match="plain words"):
        toml("!{echo {{args}}}", "it's; b")


def test_gits_braces_name_no_file():
    assert toml("stash@{0} !{git log @{u}..}", "").text == "stash@{0} [the output of `git log @{u}..`]"


def test_neither_prose_nor_typed_words_become_snippets():
    assert markdown("Use `!` or `x`. Done!`ls` $ARGUMENTS", "!`rm a` $1").snippets == []


def test_a_toml_command_takes_words_and_names_files():
    assert toml("Fix {{args}} by @{my style.md}. $1", "it").text == 'Fix it by @"my style.md". $1'


def test_a_bad_file_or_a_link_to_a_secret_costs_only_itself():
    write(".env", "KEY=1")
    write(".gemini/commands/broken.toml", "prompt = ")
    write(".claude/commands/good.md", "Go.")
    os.symlink("../../.env", ".claude/commands/leak.md")
    warnings = []
    assert list(found(warn=warnings.append)) == ["good"]
    assert len(warnings) == 2


def test_a_subfolder_has_the_repositorys_skills_and_may_read_them():
    make_repository()
    write(".claude/skills/ship/SKILL.md", "Release it")
    os.mkdir("app")
    workspace = Workspace("app")
    assert list(find_skills(workspace, pytest.fail, own=False)) == ["ship"]
    assert workspace.reach("../.claude/skills/ship/SKILL.md") == "inside"


def test_another_agents_personal_commands_are_not_a_projects(home):
    write(home / ".claude/commands/private.md", "Mine.")
    assert found(home) == {}
