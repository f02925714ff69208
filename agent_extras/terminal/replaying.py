"""--replay shows a saved conversation or a --json trace again, and --export writes it in another form."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

from agent import Event, printable
from agent_extras.conversations.export import to_atif, to_markdown
from agent_extras.conversations.replay import read_run
from agent_extras.conversations.timeline import Task
from agent_extras.events import Steer
from agent_extras.terminal.transcript import Transcript


def replay(args: argparse.Namespace, root: Path, terminal: Transcript, render: Callable[[Event], None]) -> int:
    warnings: list[str] = []
    run = read_run(args.replay, root, warnings.append)

    if args.export == "atif":
        print(json.dumps(to_atif(run), indent=2), flush=True)
    elif args.export == "markdown":
        print(printable(to_markdown(run)).rstrip("\n"), flush=True)
    else:
        for entry in run.entries:
            if isinstance(entry, Task):
                terminal.show_message(entry.text)
                continue

            event = entry if isinstance(entry, Event) else Steer(entry.text)
            try:
                render(event)
            except (KeyError, TypeError, ValueError, AttributeError):  # a receipt's fields may hold anything
                warnings.append(f"A {event.type} record is damaged, and is skipped.")

    terminal.settle()
    for warning in warnings:
        terminal.say(warning, "yellow")
    return 0
