"""--add-dir: which folders may join the workspace, and which one a question offers to add."""

import os
from dataclasses import replace
from pathlib import Path

from agent import UsageError
from agent_extras.files.repositories import repository_top
from agent_extras.undo import Undo
from tools import Request, Workspace


class AddedFolders:
    """Undo and the sandbox are handed the list `paths`, and so see each new one."""

    def __init__(self, workspace: Workspace, paths: list[Path], is_sandboxed: bool) -> None:
        self.workspace = workspace
        self.paths = paths
        self.is_sandboxed = is_sandboxed

    def holds(self, place: Path) -> bool:
        return any(map(place.is_relative_to, [self.workspace.root, *self.paths]))

    def add(self, typed: str | Path) -> Path:
        """Raises UsageError with the cause."""
        if not str(typed).strip() or "\0" in str(typed) or not os.path.isdir(self.workspace.resolve(str(typed))):
            raise UsageError(f"{str(typed)!r} cannot be added to the workspace: it is not a folder.")

        folder = self.workspace.resolve(str(typed))
        if not self.holds(folder):
            if self.is_sandboxed:
                check_for_sandbox(folder, self.workspace.root)
            self.paths.append(folder)
            self.workspace.readable.append(folder)
        return folder

    def with_reach(self, request: Request) -> Request:
        """The tools know only the root, and take an edit anywhere else for one outside."""
        if request.kind == "edit" and request.reach == "outside" and request.path and self.holds(request.path):
            return replace(request, reach=self.workspace.reach(str(request.path)))
        return request

    def to_offer(self, request: Request) -> Path | None:
        """For a path elsewhere in the repository: the folder beside the workspace, or above it, that holds it."""
        from agent_extras.undo.outside import paths_named_in

        root, top = self.workspace.root, repository_top(self.workspace.root)
        named = [request.path] if request.path and request.reach == "outside" else []
        for place in named or sorted(map(Path, paths_named_in(request.command, root))):
            if top and place.is_relative_to(top) and not self.holds(place) and ".git" not in place.parts:
                branch = next(one for one in [place, *place.parents] if root.is_relative_to(one.parent))
                folder = branch if os.path.isdir(branch) else branch.parent
                if (named or os.path.exists(branch)) and not Path.home().resolve().is_relative_to(folder):
                    return folder
        return None


def check_for_sandbox(folder: Path, root: Path) -> None:
    if Path.home().resolve().is_relative_to(folder):
        raise UsageError(f"The sandbox would protect little: {folder} is a home folder, or holds one.")
    for entry in filter(os.path.isabs, os.get_exec_path()):
        # gemloop runs git and bwrap unconfined, from anywhere on the PATH but the workspace's own folder.
        places = (Path(entry), Path(entry).resolve())
        if any(place.is_relative_to(folder) and not place.is_relative_to(root) for place in places):
            raise UsageError(f"{folder} cannot join the sandbox, since {entry} is on the PATH and would be writable.")
    Undo(folder, lambda warning: None).check()
