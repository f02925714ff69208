"""/commit takes the agent's lines and nothing else. git itself says what was committed and what is staged."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from support.drive import make_repository, sh, tree
from support.undoing import Driver, command_request

from agent import UsageError
from agent_extras.review.committing import PendingCommit, recorded_changes

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True).stdout.decode()


class Agent(Driver):
    def __init__(self):
        super().__init__()
        self.ids = []

    def does(self, command):
        self.ids.append(self.begin())
        self.run(command)

    def commit(self):
        pending = PendingCommit(Path.cwd(), recorded_changes(self.recording, self.ids))
        return pending.make("Agent") if pending.entries else pending.describe()


@pytest.fixture
def agent(home):
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.com\n")
    sh("seq 9 > a; echo b > b; echo '*.log' > .gitignore")
    make_repository()
    return Agent()


def committed(path="a"):
    return git("show", f"HEAD:{path}").split()


def changed_lines(*arguments):
    return [line for line in git("diff", "-U0", *arguments).splitlines() if line[0] in "+-" and line[1] != line[0]]


@pytest.mark.parametrize("seed", range(int(os.getenv("GEMLOOP_SEEDS", "3"))))
def test_random_edits_on_both_sides_are_told_apart(agent, seed):
    """Each side has lines of its own. `working` and `wanted` say what has become of each line."""
    chance = random.Random(seed)
    wanted = {number: f"line {number}\n" for number in range(24)}
    working, staged = dict(wanted), dict(wanted)
    agents_lines = chance.sample(range(24), 12)
    persons_lines = sorted(wanted.keys() - agents_lines)
    # Two lines never change. Without them, an insertion beside a deletion would have no certain place.
    spacer = chance.choice(["\n", "}\n"])

    def text(version):
        return "".join(f"{lines}keep {number}\n{spacer}" for number, lines in version.items())

    def edit(numbers, who):
        for number in chance.sample(numbers, chance.randint(1, 4)):
            new = f"{who} {chance.random()}\n"
            working[number] = chance.choice(["", new, working[number] + new, new + spacer + working[number]])
        Path("a").write_text(text(working))

    Path("a").write_text(text(wanted))
    git("commit", "-qam", "start")
    for _ in range(4):
        edit(persons_lines, "person")
        if chance.random() < 0.4:
            staged |= {number: working[number] for number in persons_lines}
            Path("a").write_text(text(staged))
            git("add", "a")
            Path("a").write_text(text(working))
        if chance.random() < 0.2:
            git("commit", "-qam", "the person commits all")
            wanted, staged = dict(working), dict(working)

        agent.ids.append(agent.begin())
        for _ in range(chance.randint(1, 2)):
            with agent.call(command_request("edit")):
                edit(agents_lines, "agent")
            if chance.random() < 0.5:
                edit(persons_lines, "person")

        if chance.random() < 0.6 or len(agent.ids) == 4:
            agent.commit()
            for version in (wanted, staged):
                version |= {number: working[number] for number in agents_lines}
            assert git("show", "HEAD:a") == text(wanted)
            assert git("show", ":a") == text(staged)
            assert Path("a").read_text() == text(working)


def test_lines_that_touch_are_separated(agent):
    sh("sed -i s/2/mine/ a; git add a; sed -i s/4/also/ a")
    agent.does("sed -i s/3/agent/ a")
    agent.commit()
    assert changed_lines("HEAD~", "HEAD") == ["-3", "+agent"]
    assert changed_lines("--cached") == ["-2", "+mine"]
    assert changed_lines() == ["-4", "+also"]


@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        ("sed -i s/2/mine/ a", "sed -i s/mine/ours/ a", ""),
        ("", "sed -i s/2/agent/ a", "sed -i s/agent/mine/ a"),
        ("printf 'x\\ny\\n' >> a", "sed -i 's/x/x\\nagent/' a", ""),
        ("echo mine >> a", "mv a c", ""),
        ("echo mine > notes", "echo agent >> notes", ""),
        ("echo mine > notes", "mv notes c", ""),
        ("printf x > a; git commit -qam x; printf 'x\\nmine\\n' > a", "echo agent >> a", ""),
    ],
)
def test_nothing_is_committed_if_lines_cannot_be_separated(agent, before, command, after):
    sh(before)
    agent.does(f"echo fine >> b; {command}")
    sh(after)
    head = git("rev-parse", "HEAD")
    with pytest.raises(UsageError, match="cannot be separated from yours in (a|c|notes)"):
        agent.commit()
    assert git("rev-parse", "HEAD") == head


def test_what_the_person_saved_between_two_calls_is_not_the_agents(agent):
    agent.does("sed -i s/1/one/ a")
    for theirs, ours in [("s/5/mine/", "s/9/nine/"), ("s/2/also/", "s/one/first/")]:
        sh(f"sed -i {theirs} a")
        agent.run(f"sed -i {ours} a")
    agent.commit()
    assert changed_lines("HEAD~", "HEAD") == ["-1", "+first", "-9", "+nine"]
    assert changed_lines() == ["-2", "+also", "-5", "+mine"]


def test_nothing_is_committed_after_more_saves_than_undo_keeps(agent, monkeypatch):
    monkeypatch.setattr("agent_extras.undo.recorder.MOST_SAVES", 1)
    agent.does("sed -i s/1/one/ a")
    for line in (4, 6):
        sh(f"sed -i s/{line}/mine/ a")
        agent.run("echo agent >> a")
    with pytest.raises(UsageError, match="cannot be separated"):
        agent.commit()


def test_once_the_person_has_committed_a_tangled_file_the_rest_is_taken(agent):
    sh("sed -i s/2/mine/ a")
    agent.does("sed -i s/mine/ours/ a; echo new > c")
    sh("git commit -qm mine a; echo more >> a")
    assert agent.commit().files == ["c"]


def test_what_was_taken_back_by_hand_or_by_undo_stays_out(agent):
    agent.does("sed -i 's/1/one/; s/9/nine/' a; echo new > c; echo more >> b")
    agent.does("echo undone > d")
    agent.undo()
    sh("sed -i s/nine/9/ a; rm c; git checkout b")
    agent.commit()
    assert changed_lines("HEAD~", "HEAD") == ["-1", "+one"]


def test_a_later_task_can_reverse_what_was_committed(agent):
    agent.does("sed -i s/2/two/ a")
    agent.commit()
    assert agent.commit().files == []
    agent.does("sed -i s/two/2/ a")
    assert agent.commit().files == ["a"]


def test_what_the_agent_changed_after_its_own_commit_is_taken(agent):
    agent.does("sed -i s/2/two/ a; git commit -qam own; sed -i s/two/second/ a")
    agent.commit()
    assert "second" in committed()


def test_every_kind_of_change_is_committed_and_no_working_file_is_touched(agent):
    agent.does("mkdir d; mv b 'd/é *'; chmod +x a; ln -s a link; printf '\\0\\1' > :bin; touch empty")
    sh("git add -N empty")
    files = {path: state for path, state in tree().items() if not path.startswith(".git/")}
    agent.commit()
    assert git("status", "--porcelain") == ""
    assert files.items() <= tree().items()


def test_ignored_files_secrets_and_other_repositories_are_left_out(agent):
    sh("git init -q inner")
    agent.does("echo x | tee out.log .env inner/c c")
    made = agent.commit()
    assert made.files == ["c"]
    assert sorted(made.left_out) == [".env", str(Path("inner/c").resolve()), "out.log"]


@pytest.mark.parametrize("stored", ["\n", "\r\n"])
def test_line_ends_are_stored_as_git_would(agent, stored):
    Path("a").write_bytes(f"1{stored}2{stored}".encode())
    sh(r"git commit -qam ends; git config core.autocrlf true; printf 'mine\r\n2\r\n' > a")
    agent.does("sed -i s/2/agent/ a")
    agent.commit()
    assert git("show", "HEAD:a") == f"1{stored}agent{stored}"


def test_the_first_commit_of_a_repository(agent):
    sh("rm -rf .git; git init -q; git add b")
    agent.does("echo new > c")
    assert agent.commit().files == ["c"]
    assert git("diff", "--cached", "--name-only") == "b\n"


def test_hooks_apply(agent):
    hook = Path(".git/hooks/pre-commit")
    hook.write_text("#!/bin/sh\necho not today; exit 1\n")
    hook.chmod(0o755)
    agent.does("echo new > c")
    with pytest.raises(UsageError, match="not today"):
        agent.commit()
    assert git("status", "--porcelain") == "?? c\n"

    hook.write_text("#!/bin/sh\necho 2 > version; git add version\n")
    assert agent.commit().changed_by_hooks == ["version"]
    assert git("status", "--porcelain") == ""


@pytest.mark.parametrize("persons_work", ["sed -i s/5/mine/ a", "echo mine > notes", "rm b"])
def test_a_hook_cannot_add_the_persons_changes(agent, persons_work):
    Path(".git/hooks/pre-commit").write_text("#!/bin/sh\ngit add --all\n")
    sh(f"chmod +x .git/hooks/pre-commit; {persons_work}")
    agent.does("sed -i s/1/agent/ a")
    before = git("status", "--porcelain=v2", "--branch")
    with pytest.raises(UsageError, match="a hook added your own changes"):
        agent.commit()
    assert git("status", "--porcelain=v2", "--branch") == before


def test_signing_applies(agent):
    sh("git config commit.gpgSign true; git config gpg.program false")
    agent.does("echo new > c")
    with pytest.raises(UsageError, match="sign"):
        agent.commit()


def test_a_merge_under_way_is_not_concluded(agent):
    sh("git checkout -qb side; echo side > b; git commit -qam side; git checkout -q main")
    sh("git merge -q --no-ff --no-commit side")
    agent.does("echo new > c")
    with pytest.raises(UsageError, match="middle of"):
        agent.commit()
