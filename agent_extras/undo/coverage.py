"""What a person should know about undo before saying yes to a call."""

from pathlib import Path

from agent_extras.folders import state_folder
from agent_extras.undo.restoring import NO_ROOM
from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.spelling import as_on_disk
from agent_extras.undo.states import SIZE, LeftOut


def covers(root: Path, file: Path) -> bool:
    return file.is_relative_to(root) and ".git" not in as_on_disk(root, file.relative_to(root).as_posix()).split("/")


def at_risk(snapshot: Snapshot) -> list[str]:
    """Whole folders first, then files by size, then repositories. The workspace's own .git goes without saying."""
    states = {path: state for path, state in snapshot.left_out.items() if state.is_irreplaceable}
    states.pop(".git", None)

    def importance(path: str) -> tuple[bool, bool, int, str]:
        size = snapshot.stamps[path][SIZE] if path in snapshot.stamps else 0
        return (states[path].left_out is LeftOut.REPOSITORY, not states[path].is_folder, -size, path)

    return sorted(states, key=importance)


def cannot_write(error: OSError) -> str:
    return f"Cannot write to {state_folder()} ({error.strerror or error})."


def remedy(error: OSError) -> str:
    if error.errno in NO_ROOM:
        return "Make room before you undo this task."
    return "Make it writable, or set XDG_STATE_HOME to a folder that is."


def not_yet(said: set[str], warning: str) -> list[str]:
    """The warning, unless it has been given already."""
    if warning in said:
        return []
    said.add(warning)
    return [warning]
