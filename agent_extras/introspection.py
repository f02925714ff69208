"""/tools and /thinking: what the model can do, and how hard and how visibly it thinks."""

from collections.abc import Callable

from agent import THINKING_LEVELS, App, Event, Thought, UsageError
from agent_extras._seam import wrap


def attach(app: App) -> None:
    shown, thoughts = False, []

    def list_tools(_: str) -> None:
        for tool in app.agent.tools.values():
            app.terminal.say(tool.name, "bold")
            app.terminal.say(f"  {' '.join(tool.description.split())[:160]}")

    def thinking(choice: str) -> None:
        nonlocal shown
        if choice in ("show", "hide"):
            shown = choice == "show"
        elif choice in (*THINKING_LEVELS, "default"):
            app.agent.model.thinking = None if choice == "default" else choice
        elif choice:
            raise UsageError(f"/thinking takes {', '.join(THINKING_LEVELS)}, default, show or hide.")
        app.terminal.say(f"Thinking: {app.agent.model.thinking or 'default'}, {'shown' if shown else 'hidden'}")

    @wrap(app.terminal, "show")
    def show(inner: Callable[[Event], None], event: Event) -> None:
        if shown and isinstance(event, Thought):
            thoughts.append(event.text)  # some models think a word at a time
        elif thoughts:
            app.terminal.say("".join(thoughts).strip(), "dim italic")
            thoughts.clear()
        inner(event)

    app.commands["/tools"] = ("list the tools", list_tools)
    app.commands["/thinking"] = ("set the level (low … xhigh, default), or show or hide thoughts", thinking)
