"""Finds the likely secrets beneath a folder, for a recursive grep and for the sandbox alike."""

import os

import tools

# Installed packages are public, and they need their certificates and their modules named "credentials".
LIBRARY_FOLDERS = ("site-packages", "node_modules")


def in_library(folder: str) -> bool:
    return any(name in LIBRARY_FOLDERS for name in folder.split(os.sep))


def secrets_among(folder: str, names: list[str]) -> list[str]:
    """Those files of one folder for which read_file would ask."""
    if in_library(folder):
        return []
    if holds_only_secrets(folder):
        return names
    # The rule looks no further up than the folder's own name, and a short path is several times as quick to judge.
    folder_name = os.path.basename(folder)
    return [name for name in names if tools.is_secret(f"{folder_name}/{name}")]


def holds_only_secrets(folder: str) -> bool:
    """Such as .ssh."""
    return tools.is_secret(os.path.join(folder, "any.name")) and not in_library(folder)
