"""The answers that a question offers, and what a line that was typed at it means."""

import difflib
import re
import unicodedata
from collections.abc import Collection

from agent_extras.terminal.layout import TextLayout

CHOICES = ("yes", "no", "always", "remember", "preview", "folder")  # each is typed whole, or as its first letter
ASSENT = {"y", "yes", "yeah", "yea", "yep", "yup", "ya", "ok", "okay", "k", "sure", "fine", "allow", "approve"}
ASSENT |= {"approved", "proceed", "continue", "always", "remember", "preview"}
ASSENT |= {"sí", "sim", "oui", "tak", "да", "是", "是的", "好", "好的", "可以", "はい", "네"}
ASSENTING_PHRASES = {"go", "go on", "go ahead", "do it", "please do", "run it", "lgtm", "looks good"}
COMMAND = re.compile(r"/[a-z][\w-]*( |$)|!")  # /undo a.txt, or !ls; but not /tmp/x
KEY = re.compile(r"(?:^|(?<=, ))[a-z](?= = )")  # the y of "y = yes"


def choice_rows(layout: TextLayout, choices: list[str]) -> list[str]:
    """A row breaks between choices, where it can. Their keys stand out."""
    lines = layout.pack([*(f"{choice}," for choice in choices[:-1]), choices[-1]], " ")
    return [
        KEY.sub(lambda key: layout.paint(key[0], "bold magenta"), row) for line in lines for row in layout.code(line)
    ]


def choice_in(typed: str, offered: Collection[str]) -> str | None:
    """An empty line is a no."""
    word = typed.strip().lower() or "no"
    return next((choice for choice in offered if word in (choice, choice[0])), None)


def is_near_miss(typed: str) -> bool:
    """Whether a line that is no choice was still hardly meant as a reason to refuse, which goes to the model."""
    text = unicodedata.normalize("NFKC", typed).strip().lower()  # an input method may give a full-width y
    words = re.findall(r"\w+", text)
    if COMMAND.match(text) or not words:
        return True
    if words[0] in ASSENT or " ".join(words) in ASSENTING_PHRASES:
        return True

    is_slip = len(text) <= 2 and text.isascii()  # yy, or a key beside y
    is_typo = len(words) == 1 and difflib.get_close_matches(words[0], CHOICES, cutoff=0.65)
    return is_slip or bool(is_typo)
