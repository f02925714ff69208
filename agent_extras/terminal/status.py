"""The line below the input: the model, what may run unasked, the size of the context, and the cost."""

from agent import printable
from agent_extras.session.session import Session


def status_line(session: Session, columns: int) -> str:
    name = printable(session.agent.model.name)
    mode = describe_mode(session)
    tokens = session.context_tokens if session.agent.history else 0
    is_known = tokens or not session.conversation.tasks()  # after a rewind, only the next request tells
    used = f"{tokens / 1000:.1f}k" if is_known else "?"
    cost = [] if session.cost is None else [f"${session.cost:.2f}"]

    running = len(session.shared.jobs.running())
    jobs = [f"{running} job{'s' * (running > 1)}"] if running else []

    line = " · ".join([name, mode, f"context {used}", *cost, *jobs])
    if len(line) < columns:
        return line
    rest = " · ".join(["", mode, used, *cost, *jobs])
    return name.removeprefix("gemini-")[: max(4, columns - 1 - len(rest))] + rest


def describe_mode(session: Session) -> str:
    options = session.options
    if session.mode == "plan":
        return "planning"

    modes = {
        "read-only": options.read_only,
        "yes": options.yes and not options.read_only,
        "sandbox": options.sandbox,
        "edits unasked": session.mode == "edits" and not options.read_only,
    }
    asks = "asks+always" if session.permissions.granted else "asks"
    return "+".join(name for name, is_on in modes.items() if is_on) or asks
