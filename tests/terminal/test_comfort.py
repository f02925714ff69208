import io
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from support.drive import PNG, cli, sh
from support.standin import say

from agent_extras.terminal import markup
from agent_extras.terminal.markdown import MarkdownStream

LITERAL = [
    "Vec<T> and <div>",
    "__init__ and a_b_c",
    "2*3*4",
    "src/**/*.py and *.js",
    "list[int] [/a]",
    "f(*args, **kwargs)",
]
LITERAL += [r"C:\_x &amp; \*", "handlers[key](event)", "*.py or test_*", "**/node_modules/**", "test_*_unit_*.py"]
LITERAL += ["handlers[key](event.data)", "x = *p*2", "\n>= 3.11\n>>> f()\n    # comment\n"]
DOCUMENT = """# A title
Some **bold words** and `code | span`, with a [link](https://example.com/a) in a line that is long enough to wrap.

- an item that is also long enough to wrap around
  1. nested

| name | what |
|---|---|
| `a|b` | 汉字 |

```python
text = '''one
# **two**'''
```
The end"""


def render(pieces, width=40):
    stream = MarkdownStream(Console(file=(screen := io.StringIO()), width=width))
    for piece in pieces:
        stream.feed(piece)
    stream.finish()
    return screen.getvalue()


@pytest.mark.parametrize("text", LITERAL)
def test_what_only_looks_like_markup_is_kept(text):
    sentence = f"See {text} here".replace(" \n", "\n")
    assert render([sentence], 80) == render(sentence, 80) == sentence + "\n"


def test_markup_is_rendered_and_lines_break_between_words():
    shown = render([DOCUMENT])
    assert shown.startswith(
        "A title\nSome bold words and code | span, with a\nlink (https://example.com/a) in a line\n"
    )
    assert "• an item that is also long enough to\n  wrap around\n  1. nested" in shown
    assert re.search(r"a\|b +汉字", shown) and "# **two**'''\n```\nThe end\n" in shown


@given(st.lists(st.integers(0, len(DOCUMENT)), max_size=60))
@pytest.mark.slow
def test_where_the_stream_is_cut_makes_no_difference(cuts):
    cuts = sorted([0, *cuts, len(DOCUMENT)])
    assert render(DOCUMENT[a:b] for a, b in zip(cuts, cuts[1:], strict=False)) == render([DOCUMENT])


@given(st.lists(st.sampled_from([*"*`|[]()#>-_~ \n\n", "**", "```\n", "a", "b1", "汉", "1. ", "---"]), max_size=40))
def test_no_word_is_ever_lost(pieces):
    assert re.findall(r"\w", render(pieces)) == re.findall(r"\w", "".join(pieces))


def test_the_work_on_one_long_line_is_linear(monkeypatch):
    parsed = []
    parse = markup.parse
    monkeypatch.setattr(markup, "parse", lambda source: parsed.append(len(source)) or parse(source))

    line = "some *open `marks [and " * 1000
    shown = render(re.findall(".{1,40}", line))

    assert shown.count("marks") == 1000 and sum(parsed) < 20 * len(line)


def test_a_reply_is_styled_while_it_streams_and_never_redrawn(terminal, api):
    api.play(say("First **bold** words ", "then more\n```python\nimport os\n", *[""] * 99, delay=0.3))
    screen = terminal("go").see("First bold words").see("import os")
    reply = screen.raw[screen.raw.index(b"First") :]
    assert b"\x1b[35mimport" in reply and not re.search(rb"\x1b\[\d*[AKJ]", reply)


def test_completion_and_attachments(terminal, api):
    sh("mkdir docs; echo CONTENT > 'docs/my notes.txt'; echo hush > .env")
    Path("a.png").write_bytes(PNG)
    screen = (
        terminal().at_prompt().keys("/too").see("list the tools").keys("\t").see("> /tools").keys("\r").see("edit_file")
    )
    screen.at_prompt().keys("see @docs/m").see("my notes").keys("\t").see('@"docs/my notes.txt"')
    screen.keys(" and @a.png, @.env @nope.txt me@a.png\r").answer("n").see("@nope.txt is not attached").see("done ·")
    sent = api.requests[0].text
    assert "CONTENT" in sent and sent.count("image/png") == 1 and "hush" not in sent


def test_piped_text_attaches_nothing(api):
    sh("echo ONE > a; echo TWO > b")
    cli("see @a", piped=b"see @b")
    assert "ONE" in api.requests[0].text and "TWO" not in api.requests[0].text


def test_a_command_of_ones_own_is_shown_to_the_model(terminal, api):
    terminal().enter("!expr 6 '*' 7").see("42").enter("why?").see("done ·")
    assert len(api.requests) == 1 and "Exit code 0\\n42" in api.requests[0].text


def test_alt_enter_and_the_editor(terminal, api, monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i s/two/edited/")
    terminal().at_prompt().keys("one\x1b\rtwo\x07").see("edited").keys("\r").see("done ·")
    assert "one\\nedited" in api.requests[0].text


@pytest.mark.parametrize(
    ("columns", "line"),
    [(80, "gemini-4-hydrogen · asks · context 100.0k · $0.15"), (40, "4-hydrogen · asks · 100.0k · $0.15")],
)
def test_the_status_line(terminal, api, columns, line):
    api.play(say("ok", input_tokens=100_000))
    assert line in terminal(columns=columns).enter("go").see("100.0k").text


def test_thinking_can_be_set_and_shown(terminal, api):
    api.play(say("ok", thought="a private musing"))
    terminal().enter("/thinking high").enter("/thinking show").enter("go").see("a private musing")
    assert api.requests[0].body["generation_config"]["thinking_level"] == "high"
