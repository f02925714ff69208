"""What Windows has in place of a process's own session: a Job Object, which holds all that the process starts."""

import ctypes
import struct
import subprocess
import sys
import weakref
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

kernel32, ntdll = ctypes.WinDLL("kernel32"), ctypes.WinDLL("ntdll")
kernel32.CreateJobObjectW.restype = kernel32.OpenProcess.restype = wintypes.HANDLE

CREATE_SUSPENDED = 0x4
QUERY_LIMITED_INFORMATION = 0x1000
PROCESS_ID_LIST, EXTENDED_LIMITS = 3, 9  # kinds of information about a job
BREAKAWAY_OK, KILL_ON_JOB_CLOSE = 0x800, 0x2000
LIMITS = struct.Struct("@2qI2NIN2I0q6Q4N0q")  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose third field is the flags
MOST_MEMBERS = 1024


class Members(ctypes.Structure):
    _fields_ = [("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("ids", ctypes.c_size_t * MOST_MEMBERS)]


class ProcessTree(subprocess.Popen[bytes]):
    """`kill` ends the whole tree, and so does the end of gemloop, however that comes."""

    def __init__(self, argv: list[str], **options: Any) -> None:
        self.job = wintypes.HANDLE(kernel32.CreateJobObjectW(None, None))
        weakref.finalize(self, kernel32.CloseHandle, self.job).atexit = False  # the exit first has it killed
        self.set_limits(BREAKAWAY_OK | KILL_ON_JOB_CLOSE)

        # On a hidden console of its own, it can neither read our keyboard nor change our code page.
        # It is suspended until it is in the job, so that it starts nothing outside.
        super().__init__(argv, creationflags=subprocess.CREATE_NO_WINDOW | CREATE_SUSPENDED, **options)
        handle = wintypes.HANDLE(vars(self)["_handle"])
        kernel32.AssignProcessToJobObject(self.job, handle)
        ntdll.NtResumeProcess(handle)

    def set_limits(self, flags: int) -> None:
        limits = LIMITS.pack(0, 0, flags, *[0] * 16)
        kernel32.SetInformationJobObject(self.job, EXTENDED_LIMITS, limits, len(limits))

    def outlive_us(self) -> None:
        self.set_limits(BREAKAWAY_OK)

    @property
    def members(self) -> set[int]:
        """The IDs of its living processes. The console's host, which lingers after the last of them, does not count."""
        found = Members()
        kernel32.QueryInformationJobObject(self.job, PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None)
        others = {pid for pid in found.ids[: found.listed] if pid != self.pid and not is_console_host(pid)}
        return others | {self.pid} if self.poll() is None else others

    def kill(self) -> None:
        kernel32.TerminateJobObject(self.job, 1)
        super().kill()


def is_console_host(pid: int) -> bool:
    name = ctypes.create_unicode_buffer(wintypes.MAX_PATH)
    process = wintypes.HANDLE(kernel32.OpenProcess(QUERY_LIMITED_INFORMATION, False, pid))
    kernel32.QueryFullProcessImageNameW(process, 0, name, ctypes.byref(wintypes.DWORD(len(name))))
    kernel32.CloseHandle(process)
    return name.value.lower().endswith("\\conhost.exe")
