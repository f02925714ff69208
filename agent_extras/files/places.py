"""Paths in a workspace of several folders."""

import os
from collections.abc import Sequence
from pathlib import Path


def outermost(folders: Sequence[Path]) -> list[Path]:
    """Those that lie in none of the others."""
    return [folder for folder in folders if not any(other in folder.parents for other in folders)]


def name_from(root: Path, folder: Path, path: str) -> str:
    """A folder's path as it is typed at the root, such as ../lib/a.py. A slash at its end stays."""
    if folder == root or os.path.isabs(path):
        return path
    place = Path(os.path.relpath(folder / path, root)) if folder.drive == root.drive else folder / path
    return place.as_posix() + ("/" if path.endswith("/") else "")
