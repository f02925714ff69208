"""Run pytest on a disk that keeps case and accent forms in names, but ignores them when it looks one up.

    python tests/support/folding_disk.py [PYTEST'S ARGUMENTS]

A Mac's disk does that. As on exFAT, two spellings of one name also show different inode numbers. The disk is a FUSE
file system over a scratch folder, and needs /dev/fuse, libfuse and mfusepy. Without them, the exit code is 77.
"""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
import unicodedata
from contextlib import suppress

NO_FUSE = 77
UTIME_NOW = 2**30 - 1


def fold(name):
    return unicodedata.normalize("NFD", name).casefold()


def serve(backing, mount):
    import mfusepy

    def locate(path):
        """The file in the backing folder that this path names."""
        if path == "/":
            return backing
        parent, name = os.path.split(path)
        folder = locate(parent)
        if not os.path.lexists(f"{folder}/{name}"):
            name = {fold(listed): listed for listed in os.listdir(folder)}.get(fold(name), name)
        return f"{folder}/{name}"

    def passed_to(function):
        return lambda self, path, *arguments: function(locate(path), *arguments)

    class FoldingDisk(mfusepy.Operations):
        use_ns = True

        mkdir, rmdir, unlink, readlink = map(passed_to, (os.mkdir, os.rmdir, os.unlink, os.readlink))
        chmod, chown, open = map(passed_to, (os.chmod, os.lchown, os.open))

        def init_with_config(self, connection, config):
            config.hard_remove = True  # or a file that is open would be renamed instead

        def getattr(self, path, fh=None):
            status = os.lstat(locate(path)) if path else os.fstat(fh)
            fields = {name: getattr(status, name) for name in ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size")}
            return fields | {name: getattr(status, name + "_ns") for name in ("st_atime", "st_mtime", "st_ctime")}

        def readdir(self, path, fh):
            return [".", "..", *os.listdir(locate(path))]

        def create(self, path, mode, flags=0):
            return os.open(locate(path), os.O_CREAT | os.O_RDWR, mode)

        def symlink(self, path, target):
            os.symlink(target, locate(path))

        def rename(self, old, new):
            """The new name is spelled as it is given, also where it replaces a file."""
            source, replaced = locate(old), locate(new)
            os.rename(source, replaced)
            os.rename(replaced, f"{os.path.dirname(replaced)}/{os.path.basename(new)}")

        def link(self, path, target):
            raise OSError(errno.EPERM, "no hard links")

        def utimens(self, path, times=None):
            if not times or times[1] == UTIME_NOW:
                os.utime(locate(path), follow_symlinks=False)
            else:
                os.utime(locate(path), ns=times, follow_symlinks=False)

        def truncate(self, path, length, fh=None):
            os.truncate(locate(path) if path else fh, length)

        def read(self, path, size, offset, fh):
            return os.pread(fh, size, offset)

        def write(self, path, data, offset, fh):
            return os.pwrite(fh, data, offset)

        def release(self, path, fh):
            os.close(fh)

    os.umask(0)
    # The kernel must remember nothing, since it does not know that two spellings are one file.
    no_caching = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    with suppress(RuntimeError):  # after the signal to stop, or after libfuse has said why it cannot mount
        mfusepy.FUSE(FoldingDisk(), mount, foreground=True, nothreads=True, **no_caching)


def run_tests(arguments):
    with tempfile.TemporaryDirectory() as backing, tempfile.TemporaryDirectory() as mount:
        server = subprocess.Popen([sys.executable, __file__, "--serve", backing, mount])
        try:
            while not os.path.ismount(mount):
                if server.poll() is not None:
                    return NO_FUSE
                time.sleep(0.05)

            environment = os.environ | {"GEMLOOP_WORK_DISK": mount}
            return subprocess.call([sys.executable, "-m", "pytest", *arguments], env=environment)
        finally:
            server.send_signal(signal.SIGTERM)  # on which libfuse unmounts
            server.wait()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
    else:
        sys.exit(run_tests(sys.argv[1:]))
