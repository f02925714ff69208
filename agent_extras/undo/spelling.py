"""Names on a disk that ignores case and accent forms, as a Mac's does. Undo records each file as the disk spells it."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path


def folded(path: str) -> str:
    """The same for all spellings that such a disk may take for one name."""
    return unicodedata.normalize("NFD", path).casefold()


def as_on_disk(root: Path, path: str) -> str:
    """The path as the folders list it. A part that does not exist stays as it is."""
    names: list[str] = []
    for name in path.split("/"):
        names.append(listed_name(root.joinpath(*names), name))
    return "/".join(names)


def listed_name(folder: Path, name: str) -> str:
    # A large folder is slow to list, and most disks show at once that they tell spellings apart.
    others = {name.swapcase(), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)} - {name}
    if any(os.path.lexists(folder / other) for other in others) and os.path.lexists(folder / name):
        with suppress(OSError):
            if name not in (names := os.listdir(folder)):
                key = folded(name)
                return next((listed for listed in names if folded(listed) == key), name)
    return name


def is_one_file(root: Path, path: str, other: str) -> bool:
    """Inode numbers cannot tell: hard links share one, and exFAT makes them up."""
    return os.path.lexists(root / path) and as_on_disk(root, path) == as_on_disk(root, other)
