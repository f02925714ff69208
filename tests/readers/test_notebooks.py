import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.documents import code_cell, notebook, plot

from agent_extras.readers import edit_special
from tools import ToolError, edit_file, read_file, write_file

FILE = Path("a.ipynb")
SOURCE = 'rate = 0.1\nprint("café", rate < 1)'


def save(text):
    FILE.write_bytes(text.encode())


def test_cells_are_shown_with_short_outputs_and_no_base64():
    log = {"output_type": "stream", "text": [f"step {n}\n" for n in range(5000)]}
    crash = {"output_type": "error", "ename": "KeyError", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 'a'"]}
    pasted = {"cell_type": "markdown", "source": f"# Title\n![](data:image/png;base64,{'A' * 9000})"}
    save(notebook(pasted, code_cell(SOURCE, plot(), crash), code_cell("train()", log)))

    text = read_file("a.ipynb")
    assert text.startswith("[Cell 1: markdown]\n# Title\n") and len(text) < 2500 and "step 4999" in text
    assert f"[Cell 2: code]\n{SOURCE}\n[Output of cell 2]\n<Figure> [image/png not shown]\nKeyError: 'a'\n" in text


LAYOUTS = {
    "jupyter": lambda *cells: notebook(*cells),
    "one line": lambda *cells: notebook(*cells, indent=None, separators=(",", ":")),
    "escaped": lambda *cells: notebook(*cells, indent=2, ensure_ascii=True).replace("<", "\\u003c"),
    "windows": lambda *cells: "\ufeff" + notebook(*cells).replace("\n", "\r\n"),
    "whole strings": lambda *cells: notebook(*(cell | {"source": "".join(cell["source"])} for cell in cells)),
    "crlf in cells": lambda *cells: notebook(*cells).replace("\\n", "\\r\\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_changes_its_lines_and_no_other_byte(layout):
    echo = {"output_type": "execute_result", "data": {"application/json": {"source": ["rate = 0.1\n"]}}}
    save(layout(code_cell("first()", echo), code_cell(SOURCE, plot(100))))

    assert "1 place, in cell 2." in edit_file("a.ipynb", "0.1\nprint(", "0.2\nrate *= 2\nprint(")
    changed = SOURCE.replace("0.1", "0.2\nrate *= 2")
    assert FILE.read_bytes().decode() == layout(code_cell("first()", echo), code_cell(changed, plot(100)))


def test_a_cells_last_line_may_be_copied_with_the_line_break_that_was_shown():
    save(notebook(code_cell("a = 1")))
    edit_file("a.ipynb", "a = 1\n", "a = 1\nb = 2\n")
    assert FILE.read_text() == notebook(code_cell("a = 1\nb = 2"))


@pytest.mark.parametrize("layout", ["jupyter", "windows"])
def test_cells_are_added_around_one_that_keeps_its_outputs(layout):
    def added(source):
        return code_cell(source) | {"execution_count": None}

    title = {"cell_type": "markdown", "metadata": {}, "source": ["# Café"]}
    drawn = code_cell("draw()", plot(10))
    save(LAYOUTS[layout](drawn))

    new = "[Cell: markdown]\n# Café\n[Cell: code]\nload()\n[Cell: code]\ndraw()\n\n[Cell 4: code]\nif a:\n  b()"
    assert "Cells added: 3" in edit_file("a.ipynb", "draw()", new)
    assert FILE.read_bytes().decode() == LAYOUTS[layout](title, added("load()"), drawn, added("if a:\n  b()"))


def test_a_new_notebook_can_be_filled_and_each_cell_has_its_own_id():
    save(notebook(code_cell("") | {"id": "first"}))
    assert "[Cell 1 is empty]" in read_file("a.ipynb")
    with pytest.raises(ToolError, match="not in the source"):
        edit_file("a.ipynb", "empty", "full")

    edit_file("a.ipynb", "[Cell 1 is empty]", "a = 1\n[Cell: code]\nb\n[Cell: code]\nb")
    cells = json.loads(FILE.read_text())["cells"]
    assert [cell["source"] for cell in cells] == [["a = 1"], ["b"], ["b"]]
    assert len({cell["id"] for cell in cells}) == 3


texts = st.text('ab"\\\n é\u2028],', max_size=12)


@given(st.lists(texts, min_size=1, max_size=4), texts)
def test_replacing_all_gives_what_jupyter_would_have_saved(sources, new):
    def saved(sources):
        cells = [code_cell("") | {"source": lines_of(source)} for source in sources]
        return notebook(*cells).encode()

    def lines_of(source):
        return [line for line in source.replace("\n", "\n\0").split("\0") if line]

    sources[-1] += "a"
    edited = edit_special(FILE, saved(sources), "a", new, True)
    assert edited.after == saved(source.replace("a", new) for source in sources)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("x = 1", "x = 2", "cell 1, cell 2"),
        ("<Figure>", "", "not in the source"),
        ("x = 1\ny", "[Cell: markdown]\nx", "lose its outputs"),
        ("nbformat", "", "not in the source"),
        ("y = 2\nz = 3", "# ... rest unchanged", "in place of real content"),
    ],
)
def test_a_doubtful_edit_changes_nothing(old, new, words):
    before = notebook(code_cell("x = 1", plot(10)), code_cell("x = 1\ny = 2\nz = 3", plot(10)))
    save(before)
    with pytest.raises(ToolError, match=words):
        edit_file("a.ipynb", old, new)
    assert FILE.read_text() == before


def test_a_miss_quotes_only_a_notebook_that_may_be_read_unasked(work):
    text = notebook(code_cell("token = compute('hush', 12345)"))
    save(text)
    (work.parent / "a.ipynb").write_text(text)
    for path, quoted in (("a.ipynb", True), ("../a.ipynb", False)):
        with pytest.raises(ToolError) as miss:
            edit_file(path, "token = compute('', 12345)", "x")
        assert ("hush" in str(miss.value)) == quoted


def test_the_cells_as_shown_can_never_be_written_over_the_notebook():
    save(notebook(code_cell(SOURCE, plot())))
    with pytest.raises(ToolError, match="stored as JSON"):
        write_file("a.ipynb", read_file("a.ipynb"))
    assert json.loads(FILE.read_text())["cells"][0]["outputs"]


def test_a_notebook_can_be_replaced_once_all_of_it_is_read():
    save(notebook(code_cell("a\nb\nc")))
    read_file("a.ipynb", limit=2)
    read_file("a.ipynb", offset=4)
    with pytest.raises(ToolError, match="not read all"):
        write_file("a.ipynb", notebook(code_cell("d")))

    read_file("a.ipynb", offset=3)
    write_file("a.ipynb", notebook(code_cell("d")))
    assert FILE.read_text() == notebook(code_cell("d"))


@pytest.mark.parametrize("unseen", [{"outputs": [plot(10)]}, {"metadata": {"tags": ["parameters"]}}])
def test_replacing_a_notebook_never_loses_what_was_not_shown(unseen):
    before = notebook(code_cell("a"), code_cell("b") | unseen)
    save(before)
    read_file("a.ipynb")
    with pytest.raises(ToolError, match=f"lose the {next(iter(unseen))} of cell 2. edit_file"):
        write_file("a.ipynb", notebook(code_cell("c")))
    assert FILE.read_text() == before


def test_a_notebook_with_a_merge_conflict_is_read_and_mended_as_text():
    sound = notebook(code_cell("a"))
    save("<<<<<<< HEAD\n" + sound)
    assert read_file("a.ipynb").startswith("<<<<<<< HEAD\n{")
    edit_file("a.ipynb", "<<<<<<< HEAD\n", "")
    assert FILE.read_text() == sound
