"""All that gemloop can do beyond agent.py and tools.py. docs/extras.md has the map.

    from agent_extras import Session

    with Session("path/to/project", sandbox=True, check="pytest") as session:
        for event in session.run("Fix the failing test"):
            print(event)

Importing this package loads nothing else, so that tools.py can look for it at no cost.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_extras.session.session import Session

__all__ = ["EXTRAS", "Session"]

# Take a name out, and the command line goes without that capability, whatever the order.
# Add the name of a module of your own in this folder, and its `attach(app)` is called.
EXTRAS = [
    "openai_compatible",
    "settings",
    "keys",
    "allow",
    "skills",
    "mcp_servers",
    "sandbox",
    "compaction",
    "check",
    "attachments",
    "undo",
    "receipt",
    "markdown",
    "line_editor",
    "drafts",
    "introspection",
    "conversations",
    "replay",
    "web",
    "direct",
    "output_schema",
    "acp",
    "jobs",
]


def __getattr__(name: str) -> Any:
    if name != "Session":
        raise AttributeError(f"module 'agent_extras' has no attribute {name!r}")

    from agent_extras.session.session import Session

    return Session
