import gzip
import os
import unicodedata
import zipfile
from pathlib import Path

import pytest
from support.drive import PNG
from support.standin import call, calls, say
from support.systems import linux_only

import tools
from tools import Failure, Image, ToolError, read_file


def test_pages_say_how_to_get_more():
    Path("a").write_text("".join(f"{n}\n" for n in range(1, 2502)))
    assert read_file("a").endswith("2000\n[Lines 1-2000 only. For more, use offset=2001.]")
    assert read_file("a", offset=2500) == "2500\n2501\n"
    with pytest.raises(ToolError, match="2501 lines"):
        read_file("a", offset=3000)


def test_a_page_is_bounded_in_bytes_and_is_never_cut_further():
    Path("a").write_text(("中" * 100 + "\n") * 1000)
    page = read_file("a")
    assert "offset=160" in page and tools.limit_result(page) == page


def test_huge_files_get_a_bounded_answer():
    Path("line").write_text("x" * 15_000_000 + "\nsecond\n")
    assert len(read_file("line")) < 49_000 and read_file("line", offset=2) == "second\n"
    with open("log", "wb") as log:
        log.write(b"entry\n" * 400_000)
        log.truncate(2**31)
    assert "offset=2001" in read_file("log")


def test_what_is_not_text_is_described_and_the_conversation_goes_on(agent, api):
    os.mkfifo("pipe")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("x", "y")
    for name, data in {"fake.png": b"hello", "cut.png": PNG[:40], "real.dat": PNG, "empty": b""}.items():
        Path(name).write_bytes(data)
    names = ["pipe", "a.zip", "fake.png", "cut.png", "real.dat", "empty", "missing"]
    api.play(calls(*(call("read_file", path=name) for name in names)), say("ok"))
    assert list(agent.run("look"))[-1].stop == "done"
    expected = ["not a regular file", "not text", "hello", "not text", "(image)", "empty", "Not found"]
    assert [wanted in told for wanted, told in zip(expected, api.told(), strict=True)] == [True] * 7
    assert [len(result["result"]) for result in api.results()] == [1, 1, 1, 1, 2, 1, 1]
    assert read_file("real.dat") == Image("image/png", PNG)


def test_a_small_archive_is_not_taken_for_text_and_a_late_accent_is_no_stray_byte():
    Path("a.gz").write_bytes(gzip.compress(b"hello" * 5, mtime=1_798_232_400))
    assert isinstance(read_file("a.gz"), Failure)

    Path("a.csv").write_bytes(b"1;Smith\n" * 50_000 + "2;Müller, Größe\n".encode("cp1252"))
    assert read_file("a.csv", offset=50_001).startswith("2;Müller, Größe\n")


def test_a_web_address_is_not_taken_for_a_path():
    with pytest.raises(ToolError, match="web address"):
        read_file("https://docs.example/a.pdf")


def test_paths_are_found_as_people_write_them(home, work):
    (home / "x").write_text("home")
    (work.parent / "x").write_text("above")
    Path(unicodedata.normalize("NFD", "mon café 照片.txt")).write_text("odd")
    Path("folder").mkdir()
    assert [read_file(path) for path in ("~/x", "../x", "mon café 照片.txt")] == ["home", "above", "odd"]
    assert read_file(".").startswith("folder/\nmon caf")


@linux_only  # other systems refuse such a name
def test_an_undecodable_file_name_reaches_the_model_and_the_screen(agent, api):
    Path(os.fsdecode(b"bad\xff.txt")).write_text("hit")
    api.play(calls(call("read_file", path="."), call("search", pattern="hit")), say("ok"))
    assert list(agent.run("look \udcff"))[-1].stop == "done"
    assert api.told() == ["bad\ufffd.txt\n", "bad\ufffd.txt:1: hit\n"]
