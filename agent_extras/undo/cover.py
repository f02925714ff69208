"""What a person should know about undo before saying yes to a call."""

from dataclasses import dataclass, field
from pathlib import Path

from agent_extras.folders import state_folder
from agent_extras.undo.changes import some_of
from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.states import LeftOut


@dataclass
class Cover:
    """How far undo covers a call that is about to run."""

    complete: bool = True  # False if the starting state cannot be stored, or the call cannot be watched
    warnings: list[str] = field(default_factory=list)  # each is given once in a session
    at_risk: list[str] = field(default_factory=list)  # what could not be had back, the most important first


def covers(root: Path, file: Path) -> bool:
    return file.is_relative_to(root) and ".git" not in file.relative_to(root).parts


def cover_of(start: Snapshot, trouble: OSError | None) -> Cover:
    cover = Cover(complete=not trouble, at_risk=at_risk(start))
    if cover.at_risk:
        cover.warnings.append(f"Undo could not bring these back: {some_of(cover.at_risk)}.")
    if trouble:
        cover.warnings.append(f"{cannot_write(trouble)} Changes cannot be undone.")
    return cover


def at_risk(snapshot: Snapshot) -> list[str]:
    """Whole folders first, then files by size, then repositories. The workspace's own .git goes without saying."""
    states = {path: state for path, state in snapshot.states.items() if state.left_out and state.is_irreplaceable}
    states.pop(".git", None)

    def importance(path: str) -> tuple[bool, bool, int, str]:
        status = snapshot.survey.found.get(path)
        size = status.st_size if status else 0
        return (states[path].left_out is LeftOut.REPOSITORY, not states[path].is_folder, -size, path)

    return sorted(states, key=importance)


def cannot_write(error: OSError) -> str:
    return f"Cannot write to {state_folder()} ({error.strerror or error})."
