"""A temporary folder that a confined command may leave in any state, and that is removed all the same."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    # Not TemporaryDirectory: before Python 3.11.8, it changes the mode of whatever a link in a locked folder leads to.
    folder = Path(tempfile.mkdtemp(prefix="gemloop-")).resolve()
    try:
        yield folder
    finally:
        unlock(folder)
        shutil.rmtree(folder, ignore_errors=True)


def unlock(top: Path) -> dict[Path, int]:
    """Give the owner every right to each folder beneath. Returns the modes that they had."""
    modes = {}
    for folder, names, _ in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    modes[path] = path.stat().st_mode
                    path.chmod(stat.S_IRWXU)
    return modes
