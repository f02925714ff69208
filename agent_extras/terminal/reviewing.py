"""/review on a terminal: each hunk as /diff shows it, and a question."""

from typing import cast, get_args

from agent_extras.session.keeping import Choice
from agent_extras.terminal.answers import choice_in, choice_rows
from agent_extras.terminal.diffs import diff_rows
from agent_extras.terminal.screen import Screen

ANSWERS = get_args(Choice)
CHOICES = ["y = keep", "n = drop", "a = keep the rest of this file", "d = drop the rest of it", "q = keep all the rest"]


def ask_about_hunk(screen: Screen, heading: str, diff: str) -> Choice:
    with screen.dialogue() as dialogue:
        if not dialogue:
            return "quit"
        dialogue.print(["", *dialogue.layout.code(heading, "bold"), *diff_rows(dialogue.layout, diff)])
        for _ in range(3):  # a closed input gives empty lines for ever
            typed = dialogue.read("Keep?", choice_rows(dialogue.layout, CHOICES), ANSWERS)
            if typed and (choice := choice_in(typed, ANSWERS)):  # elsewhere a bare Enter is a no, which here destroys
                return cast(Choice, choice)
            dialogue.say("Type one of the letters, and Enter.", "bold")
    return "quit"
