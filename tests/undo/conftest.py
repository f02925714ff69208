import os
import tempfile

import pytest


@pytest.fixture(autouse=True)
def work_on_another_disk(work, monkeypatch):
    """support/folding_disk.py names its mount. Only the workspace goes there, since the mount is slow."""
    if disk := os.getenv("GEMLOOP_WORK_DISK"):
        folder = tempfile.mkdtemp(dir=disk)
        os.mkdir(f"{folder}/work")
        monkeypatch.chdir(f"{folder}/work")
