"""Finds the likely secrets beneath a folder, for a recursive grep and for the sandbox alike."""

import os
from pathlib import Path

import tools

# Installed packages are public, and they need their certificates and their modules named "credentials".
LIBRARY_FOLDERS = ("site-packages", "node_modules")


def in_library(folder: str, root: Path) -> bool:
    """Only the names below the root count, as the workspace itself may lie in such a folder."""
    return any(name in LIBRARY_FOLDERS for name in folder.removeprefix(str(root)).split(os.sep))


def secrets_among(folder: str, names: list[str], root: Path) -> list[str]:
    """Those files of one folder for which read_file would ask."""
    if in_library(folder, root):
        return [name for name in names if name.startswith(".env") and tools.is_secret(name)]
    if holds_only_secrets(folder, root):
        return names
    # The rule looks no further up than the folder's own name, and a short path is several times as quick to judge.
    folder_name = os.path.basename(folder)
    return [name for name in names if tools.is_secret(f"{folder_name}/{name}")]


def holds_only_secrets(folder: str, root: Path) -> bool:
    """Such as .ssh."""
    return tools.is_secret(os.path.join(folder, "any.name")) and not in_library(folder, root)
