"""The Markdown inside a line: code spans, emphasis and links.

Markup counts only around whole words. Otherwise it is code, as in __init__, 2*3*4, **/*.py or table[key](x).
"""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.text import Text

# HTML, entities and escapes are left as typed: in replies about code they are nearly always meant literally.
PARSER = MarkdownIt("zero").enable(["backticks", "emphasis", "strikethrough", "link"])
PARSER.normalizeLink = str  # type: ignore[method-assign, assignment]  # as written, not percent-encoded
EMPHASIS = {"**": "bold", "*": "italic", "~~": "strike"}

UNCLOSED = re.compile(r"`|\*\S|~~|\[[^\]]*$|\]\([^)]*$")  # `code, *word, [text or ](address
WORD_END = re.compile(r"[\w/.)\]]", re.ASCII)  # the last character of name, src/ or f()
WORD_START = re.compile(r"\w", re.ASCII)
GLOB_AFTER_STARS = re.compile(r"[/*]|\.\w+ ")  # **/x or **.py


def parse(source: str) -> list[Token]:
    return PARSER.parseInline(source)[0].children or []


def is_open(source: str) -> bool:
    """Whether more text could still turn some of this into markup."""
    literal = "\0".join(token.content for token in parse(source) if token.type == "text")
    return bool(UNCLOSED.search(literal))


def styled(source: str) -> Text:
    text = Text()
    tokens = parse(source)
    opened: list[tuple[int, Token]] = []  # where each open span began

    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.nesting == 0:
            text.append(token.content, "cyan" if token.type == "code_inline" else "")
            continue
        if token.nesting == 1:
            opened.append((len(text), token))
            continue

        start, opening = opened.pop()
        inside_word = start > 0 and WORD_END.match(text.plain[start - 1])
        if token.type == "link_close":
            if inside_word or not is_link(opening):
                return Text(source)
            text.stylize("underline", start)
            text.append(f" ({opening.attrs['href']})")
        elif not inside_word and is_emphasis(token.markup, text.plain[start:], following):
            text.stylize(EMPHASIS[token.markup], start)
        else:
            text = Text.assemble(text[:start], token.markup, text[start:], token.markup)
    return text


def is_link(opening: Token) -> bool:
    address = str(opening.attrs["href"])
    return "title" not in opening.attrs and any(mark in address for mark in "/.#")


def is_emphasis(mark: str, inside: str, following: Token | None) -> bool:
    runs_on = following is not None and following.type == "text" and WORD_START.match(following.content)
    is_glob = GLOB_AFTER_STARS.match(inside) if mark == "**" else re.match(r"\W", inside)
    return mark in EMPHASIS and not runs_on and not is_glob
