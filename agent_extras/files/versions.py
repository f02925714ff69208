"""Whether a file has been written since an earlier moment, told without reading it."""

from pathlib import Path


def version_of(file: Path) -> tuple[int, int] | None:
    """None if there is no such file, or it cannot be looked at."""
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
