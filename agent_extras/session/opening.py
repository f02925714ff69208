"""What the opening line of a conversation says was loaded."""

import os
from collections.abc import Collection
from pathlib import Path

from agent_extras.session.session import Session
from agent_extras.session.slash import CUSTOM

FILES_NAMED = 4


def what_was_loaded(session: Session, commands: Collection[str]) -> list[str]:
    """Such as ["CLAUDE.md, docs/style.md", "2 skills", "1 command"]. `commands` are the front end's."""
    files = [short_name(file, session.agent.workspace.root) for file in session.agent.instruction_files]
    more = f" and {len(files) - FILES_NAMED} more" if files[FILES_NAMED:] else ""
    parts = [", ".join(files[:FILES_NAMED]) + more] if files else []

    kinds = ["skill" if skill.file.name == "SKILL.md" else "command" for skill in session.shared.skills.values()]
    parts += [f"{count} {kind}{'s' * (count > 1)}" for kind in ("skill", "command") if (count := kinds.count(kind))]
    return parts + [f"your /{name.removeprefix(CUSTOM)} is {name}" for name in commands if name.startswith(CUSTOM)]


def short_name(file: Path, root: Path) -> str:
    for base, prefix in [(root, ""), (Path(os.path.expanduser("~")), "~/")]:
        if file.is_relative_to(base):
            return prefix + file.relative_to(base).as_posix()
    return str(file)
