"""Choosing a saved conversation, and showing where it stood."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent import Text, UsageError
from agent_extras.conversations import Resumed, list_saved
from agent_extras.conversations.listing import SHORT_ID, one_line, saved_files
from agent_extras.events import abridge
from agent_extras.session import Session
from agent_extras.terminal.transcript import Transcript

if TYPE_CHECKING:
    from agent_extras.terminal.app import TerminalApp

LISTED = 20
TASK_LINES, ANSWER_LINES = 6, 40


def resume_by_flags(app: TerminalApp) -> Resumed | None:
    """For --resume and --continue."""
    if app.args.resume is not None:
        resumed = choose_and_resume(app.session, app.terminal, app.args.resume)
    elif not app.args.latest:
        return None
    elif saved_files(app.agent.workspace.root):
        resumed = app.session.resume()
    else:
        app.terminal.say("This workspace has no saved conversation, so a new one starts.", "yellow")
        return None

    if not app.is_interactive():  # else it is shown below the greeting
        announce(resumed, app.terminal)
    return resumed


def choose_and_resume(session: Session, screen: Transcript, choice: str) -> Resumed:
    if choice:
        return session.resume(choice)

    root = session.agent.workspace.root
    if not (saved := list_saved(root, LISTED)):
        raise UsageError("This workspace has no saved conversation.")

    width = screen.pen.size.columns if screen.pen.on_terminal else 120
    for number, summary in enumerate(saved, 1):
        screen.print([screen.pen.paint(f"{number:>2}  ", "bold cyan") + summary.label(width - 5)])
    if older := len(saved_files(root)) - len(saved):
        screen.say(f"There are {older} older ones, with the numbers that follow.")

    if not (choice := screen.ask("Which one (number or ID)?") or ""):
        raise UsageError("None was chosen. --resume ID takes one up.")
    return session.resume(choice)


def announce(resumed: Resumed, screen: Transcript) -> None:
    screen.say(f"Resumed {resumed.id}: {one_line(resumed.first_task)[:50]}")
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
