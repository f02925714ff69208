import os
import random
import re
import subprocess
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.documents import office_file, pdf
from support.drive import make_repository, needs, wait_until

from agent_extras.commands import is_running
from agent_extras.files import search as searching
from agent_extras.files import search_documents
from agent_extras.files.search_listing import Glob
from agent_extras.files.search_prefilter import Prefilter
from agent_extras.files.search_worker import FILES_ALONE, Query, results
from tools import Failure, ToolError, Workspace, search


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def found(pattern, context=0):
    """What the worker finds, without the cost of starting it."""
    query = Query(pattern, os.getcwd(), "", context, os.getcwd())
    return list(results(query, query.files()))


@pytest.mark.parametrize("repository", [False, True])
def test_search_skips_ignored_files_binaries_secrets_and_links(repository, home):
    for name in ("src/a.py", "build/b.py", "src/c.log", ".env", "src/deep/d.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("one\nneedle\n")
    Path(".gitignore").write_text("/build/\n*.log\n")
    Path("binary").write_bytes(b"needle\0\0\0\1")
    Path("wide.txt").write_bytes("needle\r\n".encode("utf-16"))
    (home / "private").write_text("needle")
    os.symlink(home, "link")
    os.mkfifo("pipe")
    if repository:
        make_repository()
    assert search("ne+dle$") == "src/a.py:2: needle\nsrc/deep/d.txt:2: needle\nwide.txt:1: needle\n"
    assert search("", glob="*.py") == search("", glob="src/**/*.{py,rs}") == "src/a.py\n"
    assert search(r"\s$").startswith("No matches")
    assert search("needle", "build") == "build/b.py:2: needle\n"


def test_search_is_bounded_in_size_and_time(monkeypatch):
    Path("many").write_text("hit\n" * 50_000)
    Path("long").write_text("x" * 3_000_000 + "needle" + "x" * 1000)
    assert "Narrow" in search("hit") and len(search("hit")) < 48_000
    assert "needle" in search("needle") and len(search("needle")) < 400
    with pytest.raises(ToolError, match="regular expression"):
        search("run(")
    monkeypatch.setattr(searching, "SEARCH_SECONDS", 1)
    assert "Out of time" in search("(x+)+y", "long")


def test_a_search_that_runs_out_of_time_gives_what_it_has(monkeypatch):
    write({"a": "xxy\n", "b": "y" + "x" * 100 + "!xxy"})
    monkeypatch.setattr(searching, "SEARCH_SECONDS", 2)
    result = search("(x+)+y")
    assert isinstance(result, Failure) and result.startswith("a:1: xxy\n[Out of time")


def test_a_cancelled_search_leaves_no_process(monkeypatch):
    write({f"{number:04}": "" for number in range(FILES_ALONE)} | {"slow": "x" * 100 + "!xxy"})
    workspace = Workspace()
    started = []
    start = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])

    threading.Timer(1, workspace.cancelled.set).start()
    with pytest.raises(KeyboardInterrupt):
        search("(x+)+y", workspace=workspace)
    wait_until(lambda: not is_running(started[0]), seconds=5)


def test_many_files_come_in_order_and_none_is_missed():
    names = [f"{number // 100:02}/{number:04}" for number in range(FILES_ALONE + 700)]
    write(dict.fromkeys(names, "hit\n"))
    assert search("hit").splitlines() == [f"{Path(name)}:1: hit" for name in names]


def test_context_lines_are_those_of_grep():
    needs("grep")
    write({"a": "".join("hit\n" if n in (1, 4, 5, 10, 16) else f"line {n}\n" for n in range(1, 18)), "b": "x\nhit"})
    for context in (1, 2):
        grep = subprocess.run(["grep", "-n", f"-C{context}", "hit", "a", "b"], capture_output=True, text=True)
        assert search("hit", context=context) == re.sub(r"(?m)^([ab][-:]\d+[-:])", r"\1 ", grep.stdout)


def test_every_encoding_and_line_end_is_searched():
    text = "one\nLe café est déjà très chaud\ntwo\n"
    files = {codec: text.encode(codec) for codec in ("cp1252", "utf-16", "utf-16-be", "utf-32", "utf-8", "utf-8-sig")}
    files |= {"with-cr": text.replace("\n", "\r"), "with-crlf": text.replace("\n", "\r\n")}
    write(files)
    for pattern in ("^Le café.*chaud$", "(?i)CAFÉ", r"\bd\w{3}\b", "chaud$"):
        assert found(pattern) == [f"{name}:2: Le café est déjà très chaud" for name in sorted(files)]
    assert found("^one$") == [f"{name}:1: one" for name in sorted(files)]


def test_a_match_is_found_wherever_it_lies_in_a_large_file():
    write({"a": "x" * 99_997 + "needle\n", "b": ("filler " * 100 + "\n") * 30_000 + "needle"})
    assert [line[:8] for line in found("needle")] == ["a:1: xxx", "b:30001:"]


ATOM = st.sampled_from([*"abKs1 é.", r"\d", r"\w", r"\s", r"\S", "[ab]", "[^a]", "[A-Z]", r"\b", "^", "$", "ſ"])
PATTERN = st.recursive(
    ATOM,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=5).map("".join),
        st.builds("({}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{2,}", "{1,2}?", "{0}"])),
        st.builds("({}{})".format, st.sampled_from(["?i:", "?=", "?!", "?>", "?a:"]), inner),
    ),
    max_leaves=8,
)


@settings(max_examples=3 * settings.default.max_examples)
@given(PATTERN, st.sampled_from(["", "(?i)"]), st.integers())
def test_the_prefilter_never_loses_a_line_that_matches(pattern, flags, seed):
    source = random.Random(seed)
    lines = ["".join(source.choices("aabbAkKsS11 é\u212aſ٣", k=source.randint(1, 7))) for _ in range(150)]
    candidates = Prefilter(flags + pattern).candidates("\n".join(lines).encode()).decode().split("\n")
    assert set(filter(re.compile(flags + pattern).search, lines)) <= set(candidates)


@pytest.mark.parametrize("pattern", ["TODO", "(?i)todo", r"\b(TODO|FIXME)\b", r"[A-Z]{4}\s\d+", r"\w+DO \d"])
def test_the_prefilter_rules_out_other_lines(pattern):
    assert Prefilter(pattern).candidates(b"import os\n# TODO 12\nx = 1\n") == b"# TODO 12\n"


NAMES = ["a.py", "d3.js/notes.md", "src/app/[id].tsx", "src/b.PY", "src/deep/c.min.js", "tests/d.js"]


@pytest.mark.parametrize(
    ("globs", "fitting"),
    [
        (["*.py", "**/*.py", "./*.py", "*.{py}", " *.py "], ["a.py", "src/b.PY"]),
        (["src/*.py", "src/**/*.py", "/src/*.py", r"src\*.py", "/work/src/*.py", "**/src/**/b.py"], ["src/b.PY"]),
        (["*.md,*.tsx", "*.md, *.tsx", "*.md *.tsx", "*.md|*.tsx", "*.{md, tsx}"], NAMES[1:3]),
        (["*.js", "{src,tests}/**/*.{js,rs}"], NAMES[4:]),
        (["src", "src/", "src/**", "src/*"], NAMES[2:5]),
        (["[id].tsx", "src/app/[id].tsx"], NAMES[2:3]),
        (["*.js !*.min.js", "*.js,!src/**", "[cd].js"], ["tests/d.js"]),
        (["!*.{py,js}"], NAMES[1:3]),
    ],
)
def test_a_glob_is_read_as_it_was_meant(globs, fitting):
    for glob in globs:
        assert list(filter(Glob(glob, Path("/work")).fits, NAMES)) == fitting, glob


def test_no_matches_is_said_only_if_something_was_searched():
    write({".gitignore": "out/*\n!out/keep/\nlogs/*\n", "out/keep/a": "hit", "out/b": "hit", "logs/c": "hit"})
    os.mkfifo("pipe")
    assert search("hit") == search("hit", "out") == "out/keep/a:1: hit\n"
    assert search("hit", "logs") == "logs/c:1: hit\n"
    assert search("hit", glob="py").startswith("No file fits the glob")
    with pytest.raises(ToolError, match="not a regular file"):
        search("hit", "pipe")


def test_a_pattern_that_is_meant_for_grep_is_pointed_out():
    write({"a": "one 2"})
    assert all("where grep has" in search(pattern) for pattern in (r"one\|two", "[[:digit:]]"))
    assert "grep" not in search(r"two\(")


def test_a_secret_is_searched_only_when_it_is_the_path():
    write({".env": "hit", "secrets/db.conf": "hit", "wide.pem": "hit".encode("utf-16")})
    assert found("hit") == found("") == []
    assert search("hit", ".env") == ".env:1: hit\n"


def test_nothing_in_the_workspace_is_run(monkeypatch):
    make_repository()
    trap = f"#!/bin/sh\ntouch {Path.cwd()}/ran\n"
    write({"bin/git": trap, "inner/.git/index": "", "inner/a": "hit", "json.py": "open('ran', 'w')"})
    Path("bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{os.environ['PATH']}")
    assert search("hit") == "inner/a:1: hit\n"
    assert not Path("ran").exists()


def test_documents_are_searched_after_other_files():
    write({"a.pdf": pdf("one", "Total 1"), "z.txt": "Total 2", "README.doc": "Total 3"})
    office_file("a.docx", "Total 4")
    assert search("Total") == "README.doc:1: Total 3\nz.txt:1: Total 2\na.pdf (page 2):1: Total 1\na.docx:1: Total 4\n"
    assert search("Total", "a.docx") == "a.docx:1: Total 4\n"


def test_a_document_that_was_not_searched_is_named():
    write({"scan.pdf": pdf(""), "cut.docx": office_file("made.docx", "Total").read_bytes()[:5000]})
    notes = search("Sum").splitlines()[-2:]
    assert notes == [f"[{search_documents.SCANS}: scan.pdf]", f"[{search_documents.UNREADABLE}: cut.docx]"]


def test_a_few_documents_do_not_hold_up_a_search_of_code():
    write({f"{number}.py": "" for number in range(100)} | {"a.py": "Total", "a.pdf": pdf("Total")})
    assert search("Total") == f"a.py:1: Total\n\n[{search_documents.NOT_REACHED}: a.pdf]"
    assert search("Total", glob="*.pdf") == "a.pdf (page 1):1: Total\n"


@pytest.mark.parametrize(("suffix", "count", "is_searched"), [("JPG", 200, True), ("py", 5, True), ("py", 6, False)])
def test_only_code_shortens_the_time_for_documents(monkeypatch, suffix, count, is_searched):
    write({"a.pdf": pdf("Total")})
    monkeypatch.setattr(search_documents, "SECONDS_AMONG_CODE", 0)
    documents = search_documents.DocumentSearch(str, lambda name, lines: [name])
    list(documents.others(["a.pdf", *[f"b.{suffix}"] * count], lambda file: file == "a.pdf"))
    assert bool(list(documents.results(found_any=True))) == is_searched


def test_a_slow_document_is_given_up_at_the_deadline(monkeypatch):
    write({"a.pdf": pdf("Total"), "b.pdf": pdf("Total, and more")})
    release = threading.Event()

    def stall(name, lines):
        release.wait(20)
        yield name

    monkeypatch.setattr(search_documents, "SECONDS", 0.3)
    monkeypatch.setattr("agent_extras.cancelling.POLL_SECONDS", 60)  # on a busy machine, polls are no clock
    documents = search_documents.DocumentSearch(str, stall)
    documents.files += ["a.pdf", "b.pdf"]
    assert not list(documents.results(found_any=False))
    assert list(documents.notes()) == [f"[{search_documents.NOT_REACHED}: a.pdf, b.pdf]"]
    release.set()


def test_a_secret_document_is_not_searched():
    write({".env.pdf": pdf("Total")})
    assert ".env" not in search("Total")
