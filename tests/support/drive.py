"""Ways to drive the real program: as a process in a pipe, and on a pseudo-terminal whose screen can be read."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pexpect
import pyte
import pytest

from support import warm
from support.systems import WINDOWS

ROOT = Path(__file__).resolve().parents[2]
RECORDED = ROOT.parent / "shared" / "recorded"
GEMLOOP = [sys.executable, str(ROOT / "agent.py")]
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)


def start(*arguments, program=GEMLOOP, **options):
    """Start gemloop with no terminal at all."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return warm.popen([*map(str, program), *map(str, arguments)], **streams | options)


def cli(*arguments, piped=None, **options):
    """Run gemloop to its end. No run may show a traceback."""
    process = start(*arguments, **options | ({} if piped is None else {"stdin": subprocess.PIPE}))
    try:
        out, err = (stream.decode().replace(os.linesep, "\n") for stream in process.communicate(piped, timeout=150))
    finally:
        process.kill()
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def events_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def result_of(*arguments):
    return events_of(cli("--json", *arguments))[-1]


def sh(command):
    return subprocess.run(["bash", "-ec", command], check=True, capture_output=True, encoding="utf-8").stdout


def write_setting(name, text, codec="utf-8"):
    file = Path.home() / ".config/gemloop" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode(codec))


def is_installed(program):
    """A bash on Windows is WSL's or Git's, and sees other paths than we do."""
    return bool(shutil.which(program)) and not (WINDOWS and program in ("bash", "sh"))


def needs(*programs):
    if missing := [program for program in programs if not is_installed(program)]:
        pytest.skip(f"needs {missing}")


def make_repository(exclude="nothing"):
    needs("git")
    sh(f"git init -q -b main; git add -A -- ':!{exclude}'")
    sh("git -c user.name=t -c user.email=t@example.com commit -qm one --allow-empty")


def skip_if_posix_was_needed():
    """small_shell.py leaves this note, in whichever process it ran."""
    if WINDOWS and (note := Path(os.getenv("NEEDS_POSIX", ""))).is_file():
        pytest.skip(note.read_text("utf-8"))


def wait_until(condition, describe=lambda: "", seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        skip_if_posix_was_needed()
        assert time.monotonic() < deadline, f"It never happened.\n{describe()}"
        time.sleep(0.01)


def written_pid(name):
    wait_until(lambda: Path(name).exists() and Path(name).read_text().endswith("\n"))
    time.sleep(0.1)  # under load the command may get this far before gemloop knows that it has started
    return int(Path(name).read_text())


def is_alive(pid):
    try:
        if WINDOWS:  # where signal 0 is Ctrl-C
            import _winapi

            process = subprocess.Handle(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid))
            return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_TIMEOUT
        os.kill(pid, 0)
        return not Path("/proc").exists() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def tree(root="."):
    """Every path below a folder, with its mode and its content or link target."""
    found = {}
    for path in Path(root).rglob("*"):
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        found[path.relative_to(root).as_posix()] = (path.lstat().st_mode, content)
    return found


def text_of_row(row):
    return "".join(row[x].data for x in range(max(row, default=0) + 1)).rstrip()


class Emulator(pyte.Screen):
    """A screen with a scrollback. pyte's HistoryScreen is several times slower, since it can also page back."""

    def __init__(self, columns, rows):
        self.history = SimpleNamespace(top=[])
        super().__init__(columns, rows)

    def index(self):
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom:
            self.history.top.append(self.buffer[top])
        super().index()

    def erase_in_display(self, how=0, *arguments, **options):
        super().erase_in_display(how, *arguments, **options)
        if how == 3:
            self.history.top.clear()


class Screen:
    """gemloop on a pseudo-terminal, with an emulator to read it by."""

    def __init__(self, *arguments, rows=30, columns=100, program=GEMLOOP):
        if WINDOWS:
            pytest.skip("needs a pseudo-terminal")
        from support.warm_terminal import spawn

        self.child = spawn([*map(str, program), *map(str, arguments)], rows, columns)
        self.child.delaybeforesend = None
        self.screen = Emulator(columns, rows)
        self.screen.write_process_input = self.child.send  # answers "where is the cursor?"
        self.stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.last_text = ""

    @property
    def text(self):
        """The scrollback and the screen."""
        try:
            while True:
                data = self.child.read_nonblocking(65536, timeout=0.02)
                self.raw += data
                self.stream.feed(data)
        except (pexpect.TIMEOUT, pexpect.EOF):
            pass

        if self.screen.dirty:
            self.screen.dirty.clear()
            rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
            self.last_text = "\n".join(map(text_of_row, rows)).rstrip()
        return self.last_text

    def see(self, wanted, times=1):
        wait_until(lambda: self.text.count(wanted) >= times, lambda: f"Wanted {wanted!r} in:\n{self.text}")
        return self

    def at_prompt(self):
        def ready():
            return self.text and self.screen.buffer[self.screen.cursor.y][0].data == ">"

        wait_until(ready, lambda: self.text)
        return self

    def keys(self, keys):
        if keys == "\x03":
            time.sleep(0.05)  # nobody presses Ctrl-C within the instant in which a command starts
        self.child.send(keys)
        return self

    def enter(self, line):
        """Send a line at the REPL's prompt, and wait until it has been taken."""
        before = self.at_prompt().raw.count(b"\x1b[?2004l")
        self.keys(line + "\r")
        wait_until(lambda: self.text and self.raw.count(b"\x1b[?2004l") > before, lambda: self.text)
        return self

    def answer(self, line, question="Allow?"):
        wait_until(lambda: self.text.endswith(question), lambda: self.text)
        before = self.text
        self.keys(line + "\r")
        wait_until(lambda: self.text != before, lambda: self.text)
        return self

    def exit_code(self):
        wait_until(lambda: self.text is not None and not self.child.isalive(), lambda: self.text)
        assert "Traceback" not in self.text, self.text
        return self.child.exitstatus

    def close(self):
        """Hang up, as closing the window does, and end by force what is still there two seconds later."""
        self.child.ptyproc.fileobj.close()
        deadline = time.monotonic() + 2
        wait_until(lambda: not self.child.isalive() or time.monotonic() > deadline)
        self.child.ptyproc.delayafterclose = 0
        self.child.close(force=True)
