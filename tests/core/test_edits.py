import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import cli, needs
from support.standin import call, calls, say
from support.systems import posix_only

from tools import ToolError, edit_file, read_file, unified_diff, write_file

FILE = Path("f")
CHINESE = "这个程序读取配置文件，然后把每一行的内容写入数据库。\n如果连接失败，请检查网络设置并且重新启动服务。\n"
JAPANESE = "このプログラムは設定ファイルを読み込み、各行をデータベースに書き込みます。\n"
SPANISH = "# Si la señal a no llega, el programa enseña un aviso y termina.\nn = 1\n"
RUSSIAN = "Эта программа читает файл настроек и записывает каждую строку в базу данных.\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"n = 1\n# se\xf1al\n", "n = 1", "n = 2", b"n = 2\n# se\xf1al\n"),
        (SPANISH.encode("cp1252"), "señal a", "señal b", SPANISH.replace("señal a", "señal b").encode("cp1252")),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\nc\nd\n", "a\nb\nc", "a\nb\nC", b"a\r\nb\nC\nd\n"),
        (b"name = a\0\nb\n", "b", "c", b"name = a\0\nc\n"),
        (b"p\nq", "q", "r", b"p\nr"),
        (b"x\n", "x", r"pid=$$ \1 \g<0>", b"pid=$$ \\1 \\g<0>\n"),
        ("é中 a ".encode() + b"\xff", "a", "ü", "é中 ü ".encode() + b"\xff"),
        (b"# coding: latin-1\na\n", "\na\n", "\né\n", b"# coding: latin-1\n\xe9\n"),
        (CHINESE.encode("gbk"), "服务。\n", "服务。\n谢谢\n", (CHINESE + "谢谢\n").encode("gbk")),
        (JAPANESE.encode("cp932"), "各行", "全部", JAPANESE.replace("各行", "全部").encode("cp932")),
    ],
)
def test_an_edit_keeps_the_files_form(before, old, new, after):
    FILE.write_bytes(before)
    edit_file("f", old, new)
    assert FILE.read_bytes() == after


@pytest.mark.parametrize(("text", "codec"), [(CHINESE, "gbk"), (JAPANESE, "euc_jp"), (RUSSIAN, "cp1251")])
def test_old_encodings_are_read(text, codec):
    FILE.write_bytes(text.encode(codec))
    assert read_file("f").startswith(text)


@pytest.mark.parametrize("data", [b"a\n# se\xf1al\n", b"a\n" + RUSSIAN.encode("cp1251"), "a\n你好".encode("gbk")])
def test_a_guess_is_not_trusted_with_new_characters(data):
    FILE.write_bytes(data)
    with pytest.raises(ToolError, match="cannot be told"):
        edit_file("f", "a\n", "ж\n")
    assert FILE.read_bytes() == data


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_bom_survives_an_edit_and_a_rewrite(codec):
    FILE.write_bytes("\ufeffone\r\ntwo".encode(codec))
    assert read_file("f") == "one\ntwo"
    edit_file("f", "one", "ünø")
    assert FILE.read_bytes() == "\ufeffünø\r\ntwo".encode(codec)
    write_file("f", "a\nb\n")
    assert FILE.read_bytes() == "\ufeffa\r\nb".encode(codec)


LINES = st.lists(st.tuples(st.text("ab é中\t\x0c", max_size=9), st.sampled_from(["\n", "\r\n", "\r"])), max_size=6)


@given(LINES, LINES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "gbk", "cp932"]))
def test_no_byte_outside_the_match_changes(above, below, codec):
    head, tail = ("".join(text + end for text, end in lines) for lines in (above, below))
    FILE.write_bytes(f"{head} OLD {tail}".encode(codec, "replace"))
    edit_file("f", "OLD", "NEWER")
    assert FILE.read_bytes() == f"{head} NEWER {tail}".encode(codec, "replace")


@pytest.mark.parametrize("mode", [0o755, 0o600])
def test_modes_and_links_are_kept(mode):
    FILE.write_text("a")
    FILE.chmod(mode)
    os.symlink("f", "link")
    edit_file("link", "a", "b")
    assert (FILE.read_text(), FILE.stat().st_mode & 0o777, os.readlink("link")) == ("b", mode, "f")


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda: FILE.chmod(0o444), "read-only"),
        (lambda: os.link("f", "g"), "hard links"),
        (lambda: FILE.write_bytes(b"a\0\0\0\1"), "binary"),
        (lambda: FILE.write_bytes(b"a" + b" " * 20_000_000), "20 MB"),
        (lambda: FILE.write_text("aa"), "more than once"),
    ],
)
def test_an_edit_that_would_do_harm_is_refused_with_the_cause(arrange, cause):
    FILE.write_text("a")
    arrange()
    before = FILE.read_bytes()
    with pytest.raises(ToolError, match=cause):
        edit_file("f", "a", "b")
    assert FILE.read_bytes() == before


def test_two_matches_that_overlap_are_two():
    FILE.write_text("aaa")
    with pytest.raises(ToolError, match="more than once"):
        edit_file("f", "aa", "b")


@posix_only
def test_the_draft_of_a_private_file_is_private_while_it_is_written(monkeypatch):
    FILE.write_text("a")
    FILE.chmod(0o600)
    modes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(os.fstat(descriptor).st_mode & 0o777))
    edit_file("f", "a", "b")
    assert modes == [0o600]


@pytest.mark.slow
def test_a_write_that_finds_no_room_leaves_the_old_content(api, either):
    import resource

    FILE.write_text("old")
    api.play(call("edit_file", path="f", old="old", new="n" * 200_000), say("ok"))
    limit = (100_000, 100_000)  # to the writer, this is a disk that fills up
    cli(*either, "-y", "go", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert api.results()[0]["is_error"] and FILE.read_text() == "old" and os.listdir() == ["f"]


def test_only_a_file_seen_whole_and_as_it_is_can_be_replaced():
    FILE.write_text("one\ntwo\nthree\n")
    for look in (lambda: None, lambda: read_file("f", offset=3), lambda: read_file("f", limit=1)):
        look()
        with pytest.raises(ToolError, match="read_file first"):
            write_file("f", "new\n")
    read_file("f", offset=2)
    edit_file("f", "two", "2")
    write_file("f", "new\n")
    FILE.write_text("own\n")
    edit_file("f", "own", "OWN")
    with pytest.raises(ToolError, match="as it is now"):
        write_file("f", "newer\n")


def test_pages_of_two_versions_do_not_add_up_to_a_whole():
    FILE.write_text("one\ntwo\n")
    read_file("f", limit=1)
    FILE.write_text("the user's\ntwo\n")
    read_file("f", offset=2)
    with pytest.raises(ToolError, match="as it is now"):
        write_file("f", "new\n")


def test_what_was_read_before_a_clear_no_longer_counts(agent):
    FILE.write_text("precious\n")
    read_file("f", workspace=agent.workspace)
    agent.clear()
    with pytest.raises(ToolError, match="read_file first"):
        write_file("f", "new\n", workspace=agent.workspace)


@pytest.mark.parametrize(
    "filler", ["# ... other functions as before", "// rest of the file unchanged", "<!-- ... existing rows ... -->"]
)
def test_a_placeholder_for_real_content_is_refused(filler):
    write_file("f", "def a(): ...\ndef b(): ...\n")
    with pytest.raises(ToolError, match="in place of"):
        write_file("f", f"def a(): pass\n{filler}\n")
    write_file("f", "def a():\n    ...\n# the other way round\n")


def test_a_miss_shows_the_nearest_lines_unless_the_file_is_private():
    for name in ("f", ".env"):
        Path(name).write_text("a\n    total = price * 2\nb\n")
    with pytest.raises(ToolError, match=r"    total = price \* 2"):
        edit_file("f", "total = price*2", "x")
    with pytest.raises(ToolError) as miss:
        edit_file(".env", "total = price*2", "x")
    assert "price" not in str(miss.value)


def test_a_miss_does_not_quote_a_file_outside(home):
    (home / "f").write_text("a\n    total = price * 2\nb\n")
    with pytest.raises(ToolError) as miss:
        edit_file("~/f", "total = price*2", "x")
    assert "price" not in str(miss.value)


def test_a_read_in_the_same_reply_does_not_excuse_a_blind_rewrite(agent, api):
    FILE.write_text("precious\n")
    read, write = call("read_file", path="f"), call("write_file", path="f", content="new\n")
    api.play(calls(read, write), calls(read, write), say("ok"))
    list(agent.run("go"))
    assert "before you saw" in api.told()[1] and api.told()[2] == "precious\n" and FILE.read_text() == "new\n"


def test_calls_of_one_reply_apply_in_order(agent, api):
    edits = [call("edit_file", path="d/e/f", old=old, new=new, replace_all=True) for old, new in ("ab", "bc")]
    api.play(calls(call("write_file", path="d/e/f", content="a a"), *edits), say("ok"))
    list(agent.run("go"))
    assert Path("d/e/f").read_text() == "c c"


@given(
    *[st.lists(st.sampled_from(["a\n", "b\n", "c\n"] + ["same\n"] * 9), max_size=30)] * 2, st.sampled_from(["", "z"])
)
def test_the_diff_shown_is_the_change_made(old, new, end):
    needs("git")
    before, after = "".join(old), "".join(new) + end
    FILE.write_text(before)
    if diff := unified_diff(before.encode(), after.encode()):
        subprocess.run(["git", "apply", "--unidiff-zero"], input=f"--- a/f\n+++ b/f\n{diff}", text=True, check=True)
    assert FILE.read_text() == after


def test_a_scattered_change_to_a_large_file_still_gets_its_diff():
    old, new = ("".join(f"{n}{mark * (n % 2)}\n" for n in range(30_000)).encode() for mark in "ab")
    assert unified_diff(old, new).count("b\n") == 15_000
    assert unified_diff(b"same\n" * 50_000 + b"a\n" + b"same\n" * 50_000, b"same\n" * 100_000).count("\n") == 8


@pytest.mark.parametrize(
    "filler",
    [
        "# rest of the code",
        "// ... (more methods)",
        "# (unchanged)",
        "# ...",
        "[... rest of it ...]",
        "pass  # ... rest",
    ],
)
def test_a_vaguer_placeholder_is_refused_when_much_would_go(filler):
    write_file("f", "".join(f"line {n}\n" for n in range(50)))
    with pytest.raises(ToolError, match="in place of"):
        write_file("f", f"line 0\n{filler}\n")


@pytest.mark.parametrize(
    "line",
    [
        "  ...rest",
        "[...existing, a]",
        "...     return other",
        "# Wait for the other workers...",
        "// Other errors here",
    ],
)
def test_honest_code_is_no_placeholder(line):
    write_file("f", "a\nb\n")
    edit_file("f", "a\nb", f"c\n{line}")
    assert line in FILE.read_text()


def test_a_rewrite_does_not_destroy_stray_bytes():
    FILE.write_bytes("éé\n".encode() + b"se\xf1al\n")
    with pytest.raises(ToolError, match="stray bytes"):
        write_file("f", "new\n" + read_file("f"))
