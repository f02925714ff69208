"""Through a Session and the stand-in: what read_file gives, @path gives too."""

import base64
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.documents import HEIC, code_cell, halves, notebook, office_file, pdf, plot
from support.drive import ROOT, cli
from support.standin import call, say

from agent import Notice, ToolResult
from agent_extras import Session
from agent_extras.readers import pdfs
from agent_extras.session.attachments import mentions_in
from tools import Workspace


def make(name):
    suffix = Path(name).suffix
    if suffix == ".pdf":
        Path(name).write_bytes(pdf("Total 41"))
    elif suffix == ".ipynb":
        Path(name).write_text(notebook(code_cell("# Total 41", plot())))
    elif suffix == ".heic":
        Path(name).write_bytes(HEIC)
    elif suffix in (".docx", ".xlsx", ".pptx"):
        office_file(name, "Total 41")
    else:
        halves(name)


def attach_and_read(api, name, **options):
    api.play(call("read_file", path=name), say("ok"))
    with Session(**options) as session:
        events = list(session.run("look", [name]))
    assert events[-1].stop == "done"
    return events


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("a.pdf", "document application/pdf"),
        ("a.png", "image image/png"),
        ("a.gif", "image image/png"),
        ("a.heic", "image image/jpeg"),
        *((name, None) for name in ("a.docx", "a.xlsx", "a.pptx", "a.ipynb")),
    ],
)
def test_reading_and_attaching_give_the_same(api, name, sent):
    make(name)
    assert Notice(f"Attached {name}.") in attach_and_read(api, name)

    attached_text, *attached_media = api.requests[0].body["input"][0]["content"]
    [result] = api.results()
    text, *media = result["result"]
    assert not result["is_error"] and attached_media == media
    assert [f"{block['type']} {block['mime_type']}" for block in media] == ([sent] if sent else [])
    if not sent:
        assert "Total 41" in text["text"] and text["text"].rstrip() in attached_text["text"]
        assert api.requests[-1].size < 8000


def test_another_provider_gets_a_pdfs_text(api):
    make("a.pdf")
    attach_and_read(api, "a.pdf", base_url=f"{api.url}/v1", model="local")
    sent = api.requests[-1].text
    assert sent.count("Total 41") == 2 and base64.b64encode(b"%PDF-1").decode() not in sent


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [("a.xlsx", "openpyxl", "openpyxl"), ("a.xlsx", "xlfmt", "xlfmt"), ("a.heic", "pillow_heif", "pillow-heif")],
)
def test_what_cannot_be_read_is_an_error_with_a_next_step(api, monkeypatch, name, module, package):
    make(name)
    monkeypatch.setitem(sys.modules, module, None)
    events = attach_and_read(api, name)

    [notice] = [event for event in events if isinstance(event, Notice)]
    [result] = [event for event in events if isinstance(event, ToolResult)]
    assert result.is_error and "pip install" in result.text and result.text.endswith(f" {package}")
    assert notice.text == f"@{name} is not attached: {result.text}"


def test_the_command_line_attaches_a_pdf(api):
    make("my invoice.pdf")
    done = cli(r"What is the total in @my\ invoice.pdf?")
    assert done.returncode == 0 and "Attached my invoice.pdf" in done.stderr
    assert base64.b64encode(pdf("Total 41")).decode() in api.requests[0].text


@pytest.mark.parametrize(
    ("typed", "paths"),
    [
        ('(see @"a (1).pdf")', ["a (1).pdf"]),
        ("see @'a (1).pdf' ", ["a (1).pdf"]),
        (r"see @a\ \(1\).pdf, and @b.", ["a (1).pdf", "b"]),
        ("`@b` or @b", ["b"]),
        ("看@b，再看@b。", ["b"]),
        ("is @gone.txt, or @src/gone there?", ["gone.txt", "src/gone"]),
        ("ask @ann at me@b about @property.", []),
    ],
)
def test_a_mention_is_found_as_people_type_it(typed, paths):
    Path("a (1).pdf").touch()
    Path("b").touch()
    assert mentions_in(typed, Workspace()) == paths


def test_a_slow_read_can_be_cancelled(api, monkeypatch):
    make("a.pdf")
    api.play(call("read_file", path="a.pdf"), say("ok"))
    task_ended, read_ended = threading.Event(), threading.Event()

    with Session() as session:

        def read_slowly(source):
            session.cancel()
            task_ended.wait(20)
            read_ended.set()

        monkeypatch.setattr(pdfs, "read_pdf", read_slowly)
        assert list(session.run("look"))[-1].stop == "cancelled" and not read_ended.is_set()
        task_ended.set()


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp1250", "Faktura za usługi księgowe. Proszę zapłacić w ciągu czternastu dni.\n"),
        ("cp1250", "Děkujeme za objednávku. Zboží odešleme příští týden, účtenku přikládáme.\n"),
        ("cp1250", "Zażółć gęślą jaźń\n"),
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy\n"),
        ("cp1254", "Ürün,Fiyat\nŞeker,12\nYoğurt,30\nÇay,45\n"),
        ("cp1254", "Siparişiniz için teşekkür ederiz. Ürünler yarın İstanbul'dan yola çıkacağı için bekleyin.\n"),
    ],
)
def test_a_windows_encoding_is_shown_rightly(api, codec, text):
    Path("a.txt").write_bytes(text.encode(codec))
    attach_and_read(api, "a.txt")
    assert api.told()[0].startswith(text) and text in api.requests[0].body["input"][0]["content"][0]["text"]


def test_a_session_that_reads_only_text_loads_no_slow_library():
    Path("a.txt").write_text("plain")
    script = (
        "import json, sys, tools; from agent_extras import Session; session = Session();"
        "tools.read_file('a.txt', workspace=session.agent.workspace); print(json.dumps(list(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True
    )
    slow = {"PIL", "pillow_heif", "pypdf", "xlrd", "openpyxl", "xlfmt", "bs4", "markdownify", "chardet"}
    slow |= {"asyncio", "httpx2"}
    assert slow.isdisjoint(json.loads(done.stdout))
