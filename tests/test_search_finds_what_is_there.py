import os
from pathlib import Path

import pytest
from support.drive import make_repository

import tools
from tools import ToolError, search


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
    monkeypatch.setattr(tools, "SEARCH_SECONDS", 1)
    assert "Out of time" in search("(x+)+y", "long")
