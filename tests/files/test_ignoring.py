import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import make_repository, needs, sh

from agent_extras.files import ignoring
from agent_extras.files.ignoring import Ignoring


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def kept(folder=".", source=None):
    """The files that are not ignored, the ignore files aside."""
    folder = Path(folder).resolve()

    def walk(place, rules):
        for entry in place.iterdir():
            if entry.name in (".git", ".gitignore") or rules.ignores(entry.name, entry.is_dir()):
                continue
            if entry.is_dir():
                yield from walk(entry, rules.below(entry.name, os.listdir(entry)))
            else:
                yield entry.relative_to(folder).as_posix()

    return sorted(walk(folder, (source or Ignoring(folder)).rules_at(folder)))


FOLDERS = ["", "a/", "out/", "a/out/", "out/keep/", "a/out/keep/"]
NAMES = ["b", "x.log", "X.LOG", "#c", "!d", "e f"]
PIECES = ["a", "out", "keep", "b", "*", "**", "*.log", "?", "[a-b]", "[!a]*", r"\#c", "#c", r"\!d", "e f", "[x"]
RULE = st.builds(
    lambda start, pieces, end: start + "/".join(pieces) + end,
    st.sampled_from(["", "", "/", "!", "!/"]),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " ", "\r"]),
)
RULES = st.lists(RULE, max_size=5).map(lambda rules: "".join(rule + "\n" for rule in rules))


def test_any_rules_are_read_as_git_reads_them():
    needs("git")
    write({folder + name: "" for folder in FOLDERS for name in NAMES})
    spare = tempfile.mkdtemp(dir="..")
    sh(f"git init -q {spare}")
    source = Ignoring(Path.cwd())

    @given(RULES, RULES)
    def compare(outer, inner):
        write({".gitignore": outer, "a/.gitignore": inner})
        listed = sh(f"git --git-dir={spare}/.git --work-tree=. ls-files --others --exclude-standard -x .gitignore")
        assert kept(source=source) == sorted(listed.splitlines())

    compare()


def test_a_negation_works_without_git(monkeypatch):
    write({".gitignore": "\ufeffout/*\r\n!out/keep/\r\n", "out/a": "", "out/keep/b": ""})
    monkeypatch.setenv("PATH", "")
    assert kept() == ["out/keep/b"]


def test_tracked_files_are_not_ignored():
    write({"a.log": "", "build/kept": ""})
    make_repository()
    write({".gitignore": "*.log\nbuild/\n", "b.log": "", "build/new": "", "build/.gitignore": "!new"})
    assert kept() == ["a.log", "build/kept"]


def test_a_nested_repository_has_only_its_own_rules():
    make_repository()
    write({".gitignore": "*.log\n", "a.log": "", "a.tmp": "", "inner/b.log": "", "inner/b.tmp": ""})
    sh("git init -q inner; echo '*.tmp' > inner/.git/info/exclude")
    assert kept() == ["a.tmp", "inner/b.log"]


def test_rules_from_above_count_unless_they_ignore_the_whole_workspace():
    make_repository()
    write({".gitignore": "*.log\n/scratch\n", "scratch/w/.gitignore": "*.tmp\n"})
    write({f"{folder}/{name}": "" for folder in ("app", "scratch/w") for name in ("a.log", "a.tmp")})
    assert kept("app") == ["a.tmp"]
    assert kept("scratch/w") == ["a.log"]


def test_the_users_own_rules_count_in_a_worktree_too(home):
    make_repository()
    (home / "rules").write_text("*.SWP\n")
    sh("git config --global core.excludesFile '~/rules'; git config core.ignoreCase true")
    sh("echo notes > .git/info/exclude; git worktree add -q ../tree")
    write({"../tree/a.swp": "", "../tree/notes": "", "../tree/code": ""})
    assert kept("../tree") == ["code"]


def test_a_later_look_starts_no_process_and_still_sees_what_changed(monkeypatch):
    write({".gitignore": "*.log\n", "a.log": "", "b.tmp": ""})
    make_repository(exclude="b.tmp")
    source = Ignoring(Path.cwd())
    assert kept(source=source) == ["b.tmp"]

    write({".gitignore": "*.log\n*.tmp\n"})
    with monkeypatch.context() as patch:
        patch.setattr(ignoring, "git", lambda *arguments: pytest.fail("git was started"))
        assert kept(source=source) == []

    sh("git add -f a.log")
    assert kept(source=source) == ["a.log"]
    shutil.rmtree(".git")
    assert kept(source=source) == []


def test_an_ignore_file_that_is_a_pipe_or_a_link_is_passed_over(home):
    write({"a/file": "", "b/file": "", home / "rules": "*"})
    os.mkfifo("a/.gitignore")
    os.symlink(home / "rules", "b/.gitignore")
    assert kept() == ["a/file", "b/file"]
