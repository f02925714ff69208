"""All that a Session and its sub-agents have in common."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent_extras.commands.registry import Jobs
from agent_extras.mcp_servers import Servers
from agent_extras.session.accounts import Accounts
from agent_extras.session.front_end import FrontEnd
from agent_extras.session.permissions import Permissions
from agent_extras.settings.keys import Redactor
from agent_extras.skills import Skill
from agent_extras.undo.added_folders import WorkspaceUndo

if TYPE_CHECKING:  # slow to import
    from agent_extras.sandbox import Sandbox


@dataclass
class Shared:
    """Made once, by the top Session."""

    front_end: FrontEnd
    permissions: Permissions
    redact: Redactor
    sandbox: Sandbox | None
    skills: dict[str, Skill]
    servers: Servers  # empty until the Session has started
    jobs: Jobs = field(default_factory=Jobs)


@dataclass(frozen=True)
class Records:
    """Where a task's changes and cost go. A sub-agent uses its parent's during the parent's task, and else its own."""

    undo: WorkspaceUndo | None
    accounts: Accounts
