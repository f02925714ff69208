"""What a line that was typed at a question means."""

import difflib
import re
from collections.abc import Collection

CHOICES = ("yes", "no", "always", "remember", "preview")  # each is typed whole, or as its first letter
ASSENT = {"y", "yes", "yeah", "yea", "yep", "yup", "ya", "ok", "okay", "k", "sure", "fine", "allow", "approve"}
ASSENT |= {"approved", "proceed", "continue", "always", "remember", "preview"}
ASSENTING_PHRASES = {"go", "go on", "go ahead", "do it", "please do", "run it", "lgtm", "looks good"}
COMMAND = re.compile(r"/[a-z][\w-]*( |$)|!")  # /undo a.txt, or !ls; but not /tmp/x


def choice_in(typed: str, offered: Collection[str]) -> str | None:
    """An empty line is a no."""
    word = typed.strip().lower() or "no"
    return next((choice for choice in offered if word in (choice, choice[0])), None)


def is_near_miss(typed: str) -> bool:
    """Whether a line that is no choice was still hardly meant as a reason to refuse, which goes to the model."""
    text = typed.strip().lower()
    words = re.findall(r"\w+", text)
    if COMMAND.match(text) or not words:
        return True
    if words[0] in ASSENT or " ".join(words) in ASSENTING_PHRASES:
        return True

    is_slip = len(text) <= 2 and text.isascii()  # yy, or a key beside y
    is_typo = len(words) == 1 and difflib.get_close_matches(words[0], CHOICES, cutoff=0.65)
    return is_slip or bool(is_typo)
