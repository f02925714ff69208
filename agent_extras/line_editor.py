"""The prompt's comforts: completion, a new line without sending, $EDITOR, and a status line."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent import App, Event, Result, Usage, printable
from agent_extras._seam import wrap

KEYS = """\
@path     attach a file or image (Tab completes)
!command  run it yourself, and show the model its output
Alt+Enter starts a new line. Ctrl-G opens the message in $EDITOR."""


def attach(app: App) -> None:
    status = Status(app)
    wrap(app, "render")(status.render)
    description, show_help = app.commands["/help"]

    def help_with_keys(argument: str) -> None:
        show_help(argument)
        app.terminal.say(KEYS, "")

    app.commands["/help"] = (description, help_with_keys)

    @wrap(app, "make_prompt")
    def make_prompt(inner: Callable[[], Any]) -> Any:
        from prompt_toolkit.completion import Completer, Completion
        from prompt_toolkit.key_binding import KeyBindings
        from prompt_toolkit.styles import Style

        class Completions(Completer):
            def get_completions(self, document: Any, complete_event: object) -> Iterator[Completion]:
                for text, replaced, about in completions(app, document.text_before_cursor):
                    yield Completion(text, -replaced, display_meta=about)

        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        for chord in (["c-g"], ["c-x", "c-e"]):
            keys.add(*chord)(lambda event: event.current_buffer.open_in_editor())
        session = inner()
        session.completer, session.key_bindings, session.tempfile_suffix = Completions(), keys, ".md"
        session.bottom_toolbar = lambda: status.line(session.app.output.get_size().columns)
        session.style, session.reserve_space_for_menu = Style.from_dict({"bottom-toolbar": "noreverse #808080"}), 4
        return session


def completions(app: App, typed: str) -> Iterator[tuple[str, int, str]]:
    """Each as its text, how many typed characters it replaces, and a description."""
    if re.fullmatch(r"/\w*", typed):
        yield from ((name, len(typed), about) for name, (about, _) in app.commands.items() if name.startswith(typed))
    elif mention := re.search(r'(?:^|\s)@("[^"]*"?[^\s"]*|\S*)$', typed):
        folder, slash, start = mention[1].replace('"', "").rpartition("/")
        with suppress(OSError, ValueError):
            entries = sorted(Path(app.agent.workspace.resolve(folder + slash or ".")).iterdir())
            for entry in entries:
                if entry.name.lower().startswith(start.lower()) and (start or not entry.name.startswith(".")):
                    path = printable(folder + slash + entry.name) + "/" * os.path.isdir(entry)
                    yield f'"{path}"' if " " in path else path, len(mention[1]), ""


class Status:
    def __init__(self, app: App) -> None:
        self.app, self.tokens = app, 0
        self.cost: float | None = None

    def render(self, inner: Callable[[Event], None], event: Event) -> None:
        if isinstance(event, Usage):
            self.tokens = event.input_tokens + event.output_tokens
        elif isinstance(event, Result) and event.extra.get("cost_usd") is not None:
            self.cost = (self.cost or 0) + event.extra["cost_usd"]
        inner(event)

    def line(self, columns: int) -> str:
        app, args = self.app, self.app.args
        modes = {
            "read-only": args.read_only,
            "yes": args.yes and not args.read_only,
            "sandbox": getattr(args, "sandbox", False),
        }
        mode = "+".join(name for name, on in modes.items() if on) or ("asks+always" if app.granted else "asks")
        used = f"{self.tokens / 1000 if app.agent.history else 0:.1f}k"
        cost = [] if self.cost is None else [f"${self.cost:.2f}"]
        name = printable(app.agent.model.name)
        line = " · ".join([name, mode, f"context {used}", *cost])
        if len(line) < columns:
            return line
        rest = " · ".join(["", mode, used, *cost])
        return name.removeprefix("gemini-")[: max(4, columns - 1 - len(rest))] + rest
