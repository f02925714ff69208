"""Choosing a saved conversation, and showing where it stood."""

import argparse

from agent import Text, UsageError
from agent_extras.conversations import Resumed, list_saved
from agent_extras.conversations.listing import SHORT_ID, one_line, saved_files
from agent_extras.events import abridge
from agent_extras.session.session import Session
from agent_extras.terminal.calls import shorten
from agent_extras.terminal.transcript import Transcript

LISTED = 20
TASK_LINES, ANSWER_LINES = 6, 40


def resume_by_flags(args: argparse.Namespace, session: Session, screen: Transcript) -> Resumed | None:
    """For --resume and --continue."""
    if args.resume is not None:
        if not (choice := args.resume or choose_conversation(session, screen)):
            raise UsageError("None was chosen. --resume ID takes one up.")
        return session.resume(choice)

    if args.latest and saved_files(session.agent.workspace.root):
        return session.resume()
    if args.latest:
        screen.say("This workspace has no saved conversation, so a new one starts.", "yellow")
    return None


def choose_conversation(session: Session, screen: Transcript) -> str:
    """Its number or ID, or "" for none."""
    root = session.agent.workspace.root
    if not (saved := list_saved(root, LISTED)):
        raise UsageError("This workspace has no saved conversation.")

    width = screen.layout.size.columns if screen.layout.on_terminal else 120
    for number, summary in enumerate(saved, 1):
        screen.print([screen.layout.paint(f"{number:>2}  ", "bold cyan") + summary.label(width - 5)])
    if older := len(saved_files(root)) - len(saved):
        screen.say(f"There are {older} older ones, with the numbers that follow.")

    return screen.ask("Which one (number or ID)?") or ""


def announce(resumed: Resumed, screen: Transcript) -> None:
    screen.say(f"Resumed {resumed.id}: {shorten(one_line(resumed.first_task), 48)}")
    if resumed.came_from:
        screen.say(f"It was last used in {resumed.came_from}, and goes on here.", "yellow")


def show_last_exchange(resumed: Resumed, screen: Transcript) -> None:
    announce(resumed, screen)
    if not resumed.last_task:
        return

    screen.show_message(abridge(resumed.last_task, TASK_LINES))
    lines = resumed.last_answer.strip().split("\n")
    screen.show(Text("\n".join(lines[:ANSWER_LINES])))
    screen.settle()
    if not resumed.last_answer:
        screen.say("That task ended without an answer.")
    elif len(lines) > ANSWER_LINES:
        screen.say(f"… {len(lines) - ANSWER_LINES:,} more lines (gemloop --replay {resumed.id[-SHORT_ID:]})")
