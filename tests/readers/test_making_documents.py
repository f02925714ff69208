"""A document is made by a script, with the Python that has the libraries, and its changes are shown as text."""

import shlex
import shutil
import sys
import threading
import venv
from math import inf
from pathlib import Path

import pytest
from support.documents import office_file, pdf
from support.standin import say, shell

from agent_extras import Session
from agent_extras.files.diffs import document_diff
from agent_extras.sandbox import run_preview
from tools import ToolError, write_file


@pytest.mark.parametrize("name", ["a.docx", "A.XLSX", "a.pptx", "a.pdf", "a.xls", "a.odt"])
def test_plain_text_is_not_saved_under_a_documents_name(name):
    with pytest.raises(ToolError, match="python-docx") as refusal:
        write_file(name, "Report")
    assert shlex.quote(sys.executable) in str(refusal.value)
    assert not Path(name).exists()


def test_whoever_would_replace_a_document_is_told_of_the_python_too():
    office_file("a.docx", "Total")
    with pytest.raises(ToolError, match="python-docx"):
        write_file("a.docx", "Report")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_that_python_works_in_the_preview_and_the_sandbox_though_its_folder_is_hidden(api, work, monkeypatch):
    prefix = work.parent / "tool"  # under /tmp, as pipx's are under the home
    venv.create(prefix, symlinks=True)
    next(prefix.glob("lib/*/site-packages")).joinpath("report.py").write_text("open('a.docx', 'w')")
    monkeypatch.setattr(sys, "prefix", str(prefix))
    command = f"{prefix}/bin/python -m report"

    assert "would create a.docx" in str(list(run_preview(command, work, threading.Event(), 30).lines()))
    api.play(shell(command), say("ok"))
    with Session(sandbox=True, yes=True) as session:
        list(session.run("Report"))
    assert Path("a.docx").exists()


def test_a_pdfs_diff_is_of_its_text():
    assert document_diff(pdf("30 days"), pdf("7 days"), "a.pdf", inf) == "@@ -1,1 +1,1 @@\n-30 days\n+7 days\n"
    assert document_diff(pdf("same"), pdf("same", padding=1), "a.pdf", inf) == "(changed, but not in its text)\n"
    assert document_diff(pdf("whole"), pdf("cut")[:300], "a.pdf", inf) is None
    assert document_diff(pdf("too"), pdf("late"), "a.pdf", 0) is None


def test_the_diff_of_a_task_shows_a_documents_text(api):
    office_file("a.docx", "30 days")
    office_file("new.docx", "7 days")
    api.play(shell("cp new.docx a.docx"), say("ok"))
    with Session(yes=True) as session:
        list(session.run("Shorten it"))
        assert [diff.text for diff in session.diff()] == ["@@ -1,1 +1,1 @@\n-30 days\n+7 days\n"]
