"""The entries of a workspace's folders, carried from one look to the next."""

import os
import stat
import sys
from collections.abc import Set

from agent_extras.undo.states import MODE, Stamp, stamp_of, status_of

Entries = tuple[list[str], list[Stamp]]  # one folder's names, and their stamps in the same order


class Listing:
    """One folder's entries by path."""

    def __init__(self, path: str, entries: Entries) -> None:
        self.entries = entries
        prefix = path and path + "/"
        self.stamps = {prefix + name: stamp for name, stamp in zip(*entries, strict=True)}
        self.folders = sorted(path for path, stamp in self.stamps.items() if stat.S_ISDIR(stamp[MODE]))


class Listings:
    """Each look reads every entry again, but rebuilds only the folders that differ. Rebuilding all is much slower."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.by_folder: dict[str, Listing] = {}
        self.stamps: dict[str, Stamp] = {}  # of all folders, by path

    def read(self, path: str) -> Listing:
        entries = entries_of(self.top + path)
        old = self.by_folder.get(path)
        if old and old.entries == entries:
            return old

        new = self.by_folder[path] = Listing(path, entries)
        if old:
            self.forget(old.stamps.keys() - new.stamps.keys())
        self.stamps |= new.stamps
        return new

    def keep_only(self, folders: Set[str]) -> None:
        for path in self.by_folder.keys() - folders:
            self.forget(self.by_folder.pop(path).stamps.keys())

    def forget(self, paths: Set[str]) -> None:
        for path in paths:
            del self.stamps[path]


def entries_of(folder: str) -> Entries:
    """A command waits mostly for this, so it is kept tight."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            names = os.listdir(descriptor)
            statuses = [os.lstat(name, dir_fd=descriptor) for name in names]  # quicker than one loop for both
            return names, list(map(stamp_of, statuses))
        except OSError:
            pass  # an entry has just gone, or cannot be looked at
        finally:
            os.close(descriptor)

    # After `chmod 644 folder` the names can be listed, but not looked at. The dot makes that fail here.
    found = {name: status_of(os.path.join(folder, name)) for name in os.listdir(os.path.join(folder, os.curdir))}
    stamps = {name: stamp_of(status) for name, status in found.items() if status}
    return list(stamps), list(stamps.values())
