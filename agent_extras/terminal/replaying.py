"""--replay shows a saved conversation or a --json trace again, and --export writes it in another form."""

import json

from agent import Event, printable
from agent_extras.conversations.export import to_atif, to_markdown
from agent_extras.conversations.replay import read_run
from agent_extras.conversations.timeline import Task
from agent_extras.session.events import Steer
from agent_extras.terminal.app import TerminalApp


def replay(app: TerminalApp) -> int:
    warnings: list[str] = []
    run = read_run(app.args.replay, app.agent.workspace.root, warnings.append)

    if app.args.export == "atif":
        print(json.dumps(to_atif(run), indent=2), flush=True)
    elif app.args.export == "markdown":
        print(printable(to_markdown(run)).rstrip("\n"), flush=True)
    else:
        for entry in run.entries:
            if isinstance(entry, Task):
                app.terminal.show_message(entry.text)
                continue

            event = entry if isinstance(entry, Event) else Steer(entry.text)
            try:
                app.render(event)
            except (KeyError, TypeError, ValueError, AttributeError):  # a receipt's fields may hold anything
                warnings.append(f"A {event.type} record is damaged, and is skipped.")

    app.terminal.settle()
    for warning in warnings:
        app.terminal.say(warning, "yellow")
    return 0
