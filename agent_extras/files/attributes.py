"""What a file keeps when a new one takes its place."""

import os
import shutil
import sys
from pathlib import Path

COPYFILE_ACL, COPYFILE_XATTR = 1, 4


def copystat(source: Path, target: Path) -> None:
    """As shutil.copystat, which on macOS leaves out the access list and the extended attributes, such as tags."""
    if sys.platform == "darwin":
        import ctypes

        ctypes.CDLL(None).copyfile(os.fsencode(source), os.fsencode(target), None, COPYFILE_ACL | COPYFILE_XATTR)
    shutil.copystat(source, target)
