import errno
import os
import sys
from pathlib import Path

import pytest

from agent_extras.files.hints import explain_miss
from agent_extras.files.near_paths import near_paths
from tools import ToolError, Workspace, edit_file, read_file, search

FIXTURES = (
    "@fixture\ndef client():\n    return Client()\n\n\n"
    "@fixture\ndef database():  \n    connection = connect()\n\n    return connection\n\n\n"
    "@fixture\ndef user():\n\treturn User(name=“Ann”)\n"
)


def test_the_block_that_is_nearest_as_a_whole_is_quoted():
    hint = explain_miss(FIXTURES, "@fixture\ndef database():\n    connection = connect()\n")
    assert hint == (
        "The nearest is lines 6-8. Line 7 differs in trailing spaces: 'def database():  ', not 'def database():'. "
        "The file has:\n@fixture\ndef database():  \n    connection = connect()"
    )


@pytest.mark.parametrize(
    ("old", "place", "difference"),
    [
        ("def user():\n    return User(name=“Ann”)", "lines 14-15", "Line 15 differs in indentation"),
        ('User(name="Ann")', "line 15", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("    connection = connect()\n    return connection", "lines 8-10", "`old` lacks line 9"),
        ("def client():\n    log()\n    return Client()", "lines 2-3", "The file lacks '    log()'"),
        ("connection=connect()", "line 8", "Line 8 differs in spacing"),
        ("def database():\n", "line 7", "Line 7 differs in trailing spaces"),
        ("databsae", "line 7", "Line 7 differs"),
        ("client():\n    return Clint()", "lines 2-3", "lines 2-3. Line 3 differs"),
        ("\n\n@fixture\ndef client():", "lines 1-2", "Only the line breaks"),
    ],
)
def test_the_difference_is_named(old, place, difference):
    hint = explain_miss(FIXTURES, old)
    assert hint.startswith(f"The nearest is {place}.") and difference in hint


@pytest.mark.parametrize(("text", "old"), [(FIXTURES, "zzz qqq www"), (FIXTURES, "\n \n"), ("", "a")])
def test_nothing_is_quoted_if_nothing_is_near(text, old):
    assert explain_miss(text, old) == ""


def test_a_large_file_gets_a_short_and_right_hint():
    text = "".join(f"@fixture\ndef case_{number}():\n    return {number} \n\n" for number in range(200_000))
    assert "lines 799993-799995." in explain_miss(text, "@fixture\ndef case_199998():\n    return 199998\n")

    hint = explain_miss("x=1;" * 1_000_000 + "total = price*count;" + "y=2;" * 1000, "total = price * count")
    assert "total = price*count" in hint and len(hint) < 1000


@pytest.mark.parametrize(
    ("given", "real"),
    [
        ("SRC/Readme.MD", "src/README.md"),
        ("Shot 9.41 AM.png", "Shot 9.41\u202fAM.png"),
        ("Ann's cafe - 1.txt", "Ann’s café – 1.txt"),
        ("sum.py", "apps/till/sum.py"),
        ("src/reciept.py", "src/receipt.py"),
        ("config.yml", "config.yaml"),
        ("src/app.js", "src/app.tsx"),
    ],
)
def test_a_wrong_path_gets_the_near_name(given, real):
    for name in (real, "src/other.py", "unrelated/zebra.c"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert near_paths(Path.cwd() / given, Workspace()).startswith(f"Did you mean {real}?")


def test_a_character_that_looks_like_another_is_named():
    Path("a\u00a0b").touch()
    assert near_paths(Path.cwd() / "a b", Workspace()).endswith("Mind U+00A0 NO-BREAK SPACE.")


def test_no_name_is_told_from_outside_or_from_a_secret_folder(home):
    (home / "diary.txt").touch()
    os.symlink(home, "link")
    Path(".ssh").mkdir()
    Path(".ssh/diary.txt").touch()
    for missing in (home / "Diary.txt", Path.cwd() / "diary.txt", Path.cwd() / ".ssh/Diary.txt"):
        assert near_paths(missing, Workspace()) == ""


# Through the tools


def test_an_edit_says_where_it_missed_and_where_it_landed():
    Path("a.py").write_text(FIXTURES)
    with pytest.raises(ToolError, match="lines 6-7. Line 7 differs in trailing spaces"):
        edit_file("a.py", "@fixture\ndef database():\n", "")
    with pytest.raises(ToolError, match="3 places, at lines 1, 6, 13"):
        edit_file("a.py", "@fixture", "@cached")

    assert "1 place, at line 8" in edit_file("a.py", "connect()", "connect(1)")
    assert "3 places, at lines 1, 6, 13" in edit_file("a.py", "@fixture", "@cached", replace_all=True)


@pytest.mark.parametrize("use", [read_file, lambda path: edit_file(path, "a", "b"), lambda path: search("a", path)])
def test_each_tool_names_the_near_path(use):
    Path("Ann’s notes.txt").write_text("a")
    with pytest.raises(ToolError, match="Did you mean Ann’s notes.txt"):
        use("Ann's notes.txt")


def test_a_file_that_a_rename_cannot_replace_is_unchanged_and_the_cause_is_named(monkeypatch):
    def refuse(draft, file):  # as for a file that is mounted into a container
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), str(draft))

    Path("a").write_text("old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(ToolError, match="is unchanged.*mount point") as failure:
        edit_file("a", "old", "new")
    assert ".tmp" not in str(failure.value) and os.listdir() == ["a"] and Path("a").read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="no file is written in place there")
def test_a_write_in_place_that_fails_midway_is_not_called_unchanged(monkeypatch):
    def refuse(draft, user, group):
        raise PermissionError

    def fill_the_disk(file, data):
        file.write_text("n")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("a").write_text("old")
    monkeypatch.setattr(os, "chown", refuse)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(ToolError, match="partly written: No space"):
        edit_file("a", "old", "new")


@pytest.mark.parametrize("wrong", [5, 59, 60, 61, 150, 2999])
@pytest.mark.parametrize("mistake", ["  {}", "{}\nadded = 1", "other = 0"], ids=["indented", "added", "changed"])
def test_a_difference_is_found_anywhere_in_a_long_old(wrong, mistake):
    lines = [f"value_{number} = compute({number})" for number in range(3000)]
    text = "\n".join(["# head", *lines, "# tail"])
    lines[wrong] = mistake.format(lines[wrong])

    hint = explain_miss(text, "\n".join(lines))
    assert repr(lines[wrong].split("\n")[-1]) in hint.partition("The file has:")[0]
    assert len(hint) < 3000


def test_a_long_old_is_compared_with_the_place_that_matches_longest():
    same = [f"step({number})" for number in range(80)]
    text = "\n".join([*same, "first()", *same, "second()", "end( )"])
    assert "Line 163 differs in spacing" in explain_miss(text, "\n".join([*same, "second()", "end()"]))
