"""The model's tools, then which calls need a yes, then what both stand on."""

import difflib
import functools
import importlib
import inspect
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import unicodedata
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypedDict, Union, get_args, get_origin, get_type_hints, is_typeddict

Json = dict[str, Any]
Process = subprocess.Popen[bytes]
Launcher = Callable[[str], list[str]]  # from a command to its argv
Reach = Literal["inside", "outside", "secret", "git", "unknown"]

PAGE_LINES, PAGE_BYTES, EDIT_BYTES = 2000, 48_000, 20_000_000
WHOLE = float("inf")  # as a count of lines seen
HAS_PACKAGE = Path(__file__).resolve().with_name("agent_extras").is_dir()


def override(name: str, default: Any) -> Any:
    """What agent_extras, if it is here, has under this name."""
    return importlib.import_module("agent_extras.overrides").find(name) if HAS_PACKAGE else default


class ToolError(Exception):
    """The call failed. The message says what to do."""


class Failure(str):
    """The text of a call that failed."""

    exit_code: int | None = None  # of a command that ended by itself


class Interrupted(KeyboardInterrupt):
    def __init__(self, report: str) -> None:
        self.report = report  # with the command's output so far


@dataclass
class Image:
    mime_type: str
    data: bytes


class PlanItem(TypedDict):
    text: str
    status: Literal["pending", "in_progress", "done"]


class Workspace:
    """What an agent's tools remember. A tool gets it as `workspace`."""

    def __init__(self, root: str | Path = ".") -> None:
        self.root = Path(root).resolve()
        self.parts: Parts = override("FullParts", default=Parts)(self)
        self.plan: list[PlanItem] = []
        self.seen: dict[Path, tuple[int, float]] = {}  # a file's hash, and how many lines the model saw
        self.just_read: set[Path] | None = None  # in this reply, so not yet seen
        self.readable: list[Path] = []  # other folders to read unasked

        self.launcher: Launcher = functools.partial(shell_argv, root=self.root)
        self.confined = False  # whether the launcher is a sandbox
        self.on_output: Callable[[str], None] = lambda text: None  # on another thread
        self.cancelled = threading.Event()
        self.processes: list[Process] = []
        self.close = functools.partial(self.parts.end_processes, self.processes)
        weakref.finalize(self, self.close)  # also runs when Python exits

    def resolve(self, path: str) -> Path:
        """Where a path really leads. A model types only one of an accent's two spellings."""
        spellings = dict.fromkeys([path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)])
        places = [Path(os.path.realpath(self.root / os.path.expanduser(one))) for one in spellings]
        return next(filter(os.path.exists, places), places[0])

    def reach(self, path: str) -> Reach:
        place = self.resolve(path)
        if is_secret(place) or is_secret(path):
            return "secret"
        return "inside" if any(map(place.is_relative_to, [self.root, *self.readable])) else "outside"


Here = Workspace | None  # None means the current folder
shared = functools.cache(Workspace)


# The six tools. The model reads their docstrings.


def read_file(path: str, offset: int = 1, limit: int = PAGE_LINES, *, workspace: Here = None) -> Any:
    """Read a file (`limit` lines from line `offset`), view an image or document, or list a folder."""
    workspace = workspace or shared(Path.cwd())
    file = workspace.parts.find(path)
    offset = offset or 1
    if offset < 1 or limit < 1:
        raise ToolError("offset and limit count from 1.")

    if file.is_dir():
        names = sorted(entry.name + ("/\n" if os.path.isdir(entry) else "\n") for entry in file.iterdir())
        return take_page(enumerate(names, 1), offset, limit)[0] or "The folder is empty."

    if special := workspace.parts.read_special(file, offset, limit):
        return special
    data = read_bytes(file)
    if not (document := workspace.parts.decode(data)):
        return Failure(f"{path} is not text: {len(data):,} bytes, from {data[:16]!r}. A command may convert it.")

    page, last_line = take_page(enumerate(io.StringIO(document.plain), 1), offset, limit)
    version, lines_seen = workspace.seen.get(file, (0, 0))
    if offset - 1 <= (lines_seen if version == hash(data) else 0) < last_line:  # pages count only without gaps
        workspace.seen[file] = (hash(data), last_line)
        if workspace.just_read is not None:
            workspace.just_read.add(file)

    doubt = "" if document.certain else f"\n[The encoding is not sure. Shown as {document.codec}, a guess.]"
    return (page or "The file is empty.") + doubt


def search(pattern: str, path: str = ".", glob: str = "", context: int = 0, *, workspace: Here = None) -> str:
    """Find lines that match a regex, with `context` lines around each. An empty pattern lists files. glob: *.py"""
    workspace = workspace or shared(Path.cwd())
    return workspace.parts.search(pattern, workspace.parts.find(path), glob, context)


def write_file(path: str, content: str, *, workspace: Here = None) -> str:
    """Create a file, or replace one that you have read in full. Give the complete content."""
    workspace = workspace or shared(Path.cwd())
    change = prepare_write(workspace, path, content)
    workspace.parts.save(change.file, change.after)
    workspace.seen[change.file] = (hash(change.after), WHOLE)
    return f"{'Created' if change.before is None else 'Replaced'} {path} ({len(change.after):,} bytes)."


def edit_file(path: str, old: str, new: str, replace_all: bool = False, *, workspace: Here = None) -> str:
    """Replace the exact text `old` with `new` in a file. `old` must occur once, unless replace_all."""
    workspace = workspace or shared(Path.cwd())
    change = prepare_edit(workspace, path, old, new, replace_all)
    workspace.parts.save(change.file, change.after)
    if workspace.seen.get(change.file) == (hash(change.before), WHOLE):
        workspace.seen[change.file] = (hash(change.after), WHOLE)
    return f"Edited {path}: {change.places}."


def run_command(command: str, timeout: float = 120, *, workspace: Here = None) -> str:
    """Run a command in a fresh shell at the workspace's root, with no stdin. timeout is in seconds."""
    workspace = workspace or shared(Path.cwd())
    check_command(command, timeout)
    return run_job(workspace.parts.job(command, workspace), timeout, workspace)


def update_plan(items: list[PlanItem], *, workspace: Here = None) -> str:
    """Set the whole plan, which the user sees as a checklist. Update it as you go."""
    workspace = workspace or shared(Path.cwd())
    marks = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
    checklist = "\n".join(f"{marks[item['status']]} {item['text']}" for item in items)
    workspace.plan = list(items)
    return checklist or "The plan is empty."


TOOLS: tuple[Callable[..., Any], ...] = (read_file, search, write_file, edit_file, run_command, update_plan)


# Which calls need a yes? Those whose rule returns a Request.


@dataclass(frozen=True)
class Request:
    """What a person is asked before a call."""

    kind: str  # "read", "edit", "command" or "tool"
    title: str
    detail: str = field(compare=False)  # the whole command, diff or path
    scopes: tuple[str, ...] = ()  # what "always" would grant
    path: Path | None = None
    reach: Reach = "unknown"
    command: str = ""
    change: "Change | None" = field(default=None, repr=False)
    confined: bool = False

    @property
    def changes(self) -> bool:
        return self.kind != "read"


SECRET = re.compile(  # such as .env.local, tls.key, or all under .ssh
    r"""(^|/)( \.env([-_.](?!example|sample|template)[^/]*)? | [^/]*\.(env|pem|key|p12|pfx|jks|kdbx|tfvars|tfstate)
    | id_(rsa|dsa|ecdsa|ed25519)\w* | \.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials) | \.?(credentials|secrets?)
    | \.?(credentials|secrets?|client_secret|service.account)([-_./][^/]*)?\.(json|toml|ya?ml|txt) | secrets?/[^/.]+
    )(~|\.(bak|old|orig|backup|kept[-\d]*))?$ | (^|/)\.(ssh|aws|gnupg|kube|config/gcloud|config/gemloop)(/|$)""",
    re.VERBOSE | re.IGNORECASE,
)


def is_secret(path: str | Path) -> bool:
    return bool(SECRET.search(str(path).replace(os.sep, "/")))


def ask_to_read(workspace: Workspace, path: str = ".", **_: object) -> Request | None:
    reach, place = workspace.reach(path), workspace.resolve(path)
    if reach == "inside":
        return None
    reason = "may hold secrets" if reach == "secret" else "is outside the workspace"
    return Request("read", f"Read a path that {reason}", str(place), path=place, reach=reach)


def ask_to_change(workspace: Workspace, change: "Change") -> Request:
    file = change.file
    inside = file.is_relative_to(workspace.root)
    reach = workspace.reach(str(file)) if inside else "outside"
    if ".git" in map(str.lower, file.parts):
        reach = "git"

    title = f"{'Create' if change.before is None else 'Edit'} {file.relative_to(workspace.root) if inside else file}"
    diff = workspace.parts.diff(change.before, change.after)
    return Request("edit", title, diff, path=file, reach=reach, change=change)


def ask_to_run(workspace: Workspace, command: str, **_: object) -> Request | None:
    is_safe = workspace.parts.only_reads(command)
    return None if is_safe else Request("command", "Run a command", command, command=command)


def safe(function: Any) -> Any:
    """Mark a tool of your own as needing no yes."""
    vars(function)["rule"] = lambda workspace, /, **_: None
    return function


# An impossible change fails here, before anyone is asked.
RULES: dict[Callable[..., Any], Callable[..., Request | None]] = {
    read_file: ask_to_read,
    search: ask_to_read,
    write_file: lambda workspace, **given: ask_to_change(workspace, prepare_write(workspace, **given)),
    edit_file: lambda workspace, **given: ask_to_change(workspace, prepare_edit(workspace, **given)),
    run_command: ask_to_run,
    update_plan: lambda workspace, **given: None,
}


# How is a file read?


@dataclass
class Document:
    """The text keeps its BOM and line ends, so it encodes to the same bytes."""

    text: str
    codec: str
    certain: bool = True

    @functools.cached_property
    def newline(self) -> str:
        if "\n" not in self.text:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    @property
    def plain(self) -> str:
        return self.text.removeprefix("\ufeff").replace("\r" if self.newline == "\r" else "\r\n", "\n")

    def check_encodable(self, new: str, replaced: str) -> None:
        added = "".join(set(new) - set(replaced))
        if not self.certain and (not added.isascii() or scrub(replaced) != replaced):
            raise ToolError("The file's encoding cannot be told, so only its ASCII can be edited safely.")


def scrub(text: str) -> str:
    """Replace lone surrogates, which stand for undecodable bytes."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def limit_result(text: str) -> str:
    """A result is bounded, and never empty."""
    data = scrub(text).encode()
    if len(data) > 50_000:
        data = data[:24_950] + b"\n[... %d bytes cut ...]\n" % (len(data) - 49_900) + data[-24_950:]
    return data.decode(errors="ignore") if data.strip() else "(no output)"


def read_bytes(file: Path) -> bytes:
    if not file.is_file():  # a named pipe would block
        raise ToolError(f"{file} is not a regular file.")
    if file.stat().st_size > EDIT_BYTES:
        raise ToolError(f"{file} is over 20 MB. Use a command.")
    return file.read_bytes()


def take_page(lines: Iterable[tuple[int, str]], offset: int, limit: int) -> tuple[str, float]:
    """One page, and its last whole line's number (WHOLE if none follows)."""
    page: list[str] = []
    number, room = 0, PAGE_BYTES
    for number, line in lines:
        if number < offset:
            continue
        encoded = scrub(line).encode()
        room -= len(encoded)
        if room < 0 and not page:
            note = f"[Line {number} is cut; a command can show the rest. Next: offset={number + 1}.]"
            return f"{encoded[:PAGE_BYTES].decode(errors='ignore')}\n{note}", number - 1
        if room < 0 or len(page) == min(limit, PAGE_LINES):
            return "".join(page) + f"[Lines {offset}-{number - 1} only. For more, use offset={number}.]", number - 1
        page.append(encoded.decode())

    if offset > max(number, 1):
        raise ToolError(f"offset {offset} is past the end: there are {number} lines.")
    return "".join(page), WHOLE


# How is a file changed without losing anything?

# A comment where code should be, such as "# ... rest unchanged". The second kind may be honest.
COMMENT = r"(?i)(?:(?:^|\s)(?:#|//|/\*|<!--|--|\{/\*)|^\s*\[?(?=\.\.\. |…))[ (\[]*"
OTHERS = r"(?:the )?(?:rest|existing|other|more|remaining|previous)\b"
SURE_FILLER = rf"{COMMENT}(?:(?:\.\.\.|…) ?\(?{OTHERS}|{OTHERS}.*(?:unchanged|the same|as before|omitted))"
LIKELY_FILLER = rf"{COMMENT}(?:\.\.\.|…|.*\b(?:rest of|existing code|unchanged|as before|omitted))"


@dataclass(frozen=True)
class Change:
    file: Path
    before: bytes | None  # None for a new file
    after: bytes
    places: str = ""


def prepare_write(workspace: Workspace, path: str, content: str) -> Change:
    file = workspace.resolve(path)
    if path.endswith(("/", os.sep)):
        raise ToolError(f"{path} names a folder. Give the file's name too.")
    workspace.parts.check_name(file)
    if not file.exists():
        return Change(file, None, scrub(content).encode())

    data, document = open_for_change(workspace, file)
    if data and file in (workspace.just_read or ()):
        raise ToolError(f"You wrote this before you saw {path}. Look at it, then write again.")
    if data and workspace.seen.get(file) != (hash(data), WHOLE):
        raise ToolError(f"You have not read all of {path} as it is now. Use read_file first, or edit_file.")

    body = document.text.removeprefix("\ufeff")
    content = content.removeprefix("\ufeff").replace("\r\n", "\n")
    if body and content:
        content = content.removesuffix("\n") + ("\n" if document.plain.endswith("\n") else "")
    check_replacement(content, body, document)

    text = document.text.removesuffix(body) + match_line_ends(content, body, document)
    if data and text == document.text:
        raise ToolError(f"{path} already has this content. (Line ends are always kept.)")
    return Change(file, data, text.encode(document.codec, "surrogateescape"))


def prepare_edit(workspace: Workspace, path: str, old: str, new: str, replace_all: bool = False) -> Change:
    file = workspace.parts.find(path)
    data, document = open_for_change(workspace, file)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old or old == new:
        raise ToolError("`old` must be text from the file, and `new` differ. To add a line, give its neighbour too.")
    if special := workspace.parts.edit_special(file, data, old, new, replace_all):
        return special

    text = document.text
    line_end = "\r" if document.newline == "\r" else r"(?:\r\n|(?<!\r)\n)"
    wanted = re.compile(line_end.join(map(re.escape, old.split("\n"))))
    finder = wanted if replace_all else f"(?={wanted.pattern})"  # "aa" is twice in "aaa"
    starts = [match.start() for match in re.finditer(finder, text)]
    if not starts:
        # Nobody has been asked yet, so a private file is not quoted.
        hint = workspace.parts.explain_miss(document.plain, old) if workspace.reach(path) == "inside" else ""
        raise ToolError(f"The text `old` is not in {path}. {hint or 'Read the file, and copy from it exactly.'}")

    lines = ", ".join(str(text.count(document.newline[-1], 0, start) + 1) for start in starts[:20])
    places = f"{len(starts)} places, at lines {lines}" if starts[1:] else f"1 place, at line {lines}"
    if starts[1:] and not replace_all:
        raise ToolError(f"`old` occurs more than once in {path}: {places}. Give more lines, or replace_all.")
    if not document.certain and any(start and not text[start - 1].isascii() for start in starts):
        raise ToolError("The file is not UTF-8, so `old` may begin inside a character. Begin it after a space.")

    for replaced in set(wanted.findall(text)):
        check_replacement(new, replaced, document)
    text = wanted.sub(lambda match: match_line_ends(new, match[0], document), text)
    return Change(file, data, text.encode(document.codec, "surrogateescape"), places)


def open_for_change(workspace: Workspace, file: Path) -> tuple[bytes, Document]:
    data = read_bytes(file)
    if file.stat().st_nlink > 1:
        raise ToolError(f"{file} has other hard links, which would be cut off. Tell the user.")
    if not file.stat().st_mode & 0o222 or not os.access(file, os.W_OK):
        raise ToolError(f"{file} is read-only. Ask the user before you change that.")

    document = workspace.parts.decode(data)
    if not document or document.text.encode(document.codec, "surrogateescape") != data:
        raise ToolError(f"{file} is binary or damaged text.")
    return data, document


def check_replacement(new: str, replaced: str, document: Document) -> None:
    old_lines, new_lines = set(replaced.splitlines()), set(new.splitlines())
    dropped, written = old_lines - new_lines, new_lines - old_lines
    much_goes = len(dropped) > len(written) + 3
    for line in written if dropped and len(old_lines) > 1 else ():
        if re.search(SURE_FILLER, line) or (much_goes and re.search(LIKELY_FILLER, line)):
            raise ToolError(f"{line.strip()!r} stands in place of real content. Write it all out, or edit less.")
    document.check_encodable(new, replaced)


def match_line_ends(new: str, replaced: str, document: Document) -> str:
    ends = dict(re.findall(r"(?m)^(.*?)(\r?\n)", replaced))  # a line that stays keeps its own
    *lines, last = new.split("\n")
    return "".join(line + ends.get(line, document.newline) for line in lines) + last


def save(file: Path, data: bytes, new_mode: int = 0o666) -> None:
    """Write a draft and rename it, so a crash leaves the old content."""
    file.parent.mkdir(parents=True, exist_ok=True)
    old = file.stat() if file.exists() else None
    draft = file.with_name(f".gemloop-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=functools.partial(os.open, mode=0o600 if old else new_mode)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            try:
                if sys.platform != "win32":
                    os.chown(draft, old.st_uid, old.st_gid)
            except OSError:  # only a write in place keeps them
                draft.unlink()
                file.write_bytes(data)
                return
            override("copystat", default=shutil.copystat)(file, draft)
            draft.touch()  # new times
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


# How does a command run, and how does it end?

KEY_NAMES = ("GOOGLE_API_KEY", "GEMINI_API_KEY", "LLM_API_KEY")
UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "TERM": "dumb"}
UNATTENDED |= {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
UNATTENDED |= {"EDITOR": "false", "VISUAL": "false", "GIT_EDITOR": "true", "GIT_SEQUENCE_EDITOR": "true"}
UNATTENDED |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GIT_OPTIONAL_LOCKS": "0"}


def command_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in KEY_NAMES} | UNATTENDED


def find_program(name: str, root: Path) -> str | None:
    """From the PATH, never the workspace, where anyone may put one."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        program = shutil.which(os.path.join(folder, f"{name}.exe" if sys.platform == "win32" else name))
        if program and not any(place.is_relative_to(root) for place in (Path(folder), Path(program).resolve())):
            return program
    return None


def shell_argv(command: str, root: Path | None = None) -> list[str]:
    root = root or Path.cwd()
    if sys.platform != "win32":
        return [find_program("bash", root) or "/bin/sh", "-c", command]

    built_in = os.path.expandvars(r"%SystemRoot%\System32\WindowsPowerShell\v1.0\powershell.exe")
    script = override("powershell_script", default=str)(command)
    shell = [pwsh] if (pwsh := find_program("pwsh", root)) else [built_in, "-ExecutionPolicy", "Bypass"]  # for npm.ps1
    return [*shell, "-NoProfile", "-NonInteractive", "-Command", script]


class Job:
    """A running command. A thread drains its output, or it would block."""

    def __init__(self, command: str, workspace: Workspace, launcher: Launcher | None = None, **variables: str) -> None:
        self.head, self.tail = bytearray(), bytearray()
        self.on_output = workspace.on_output
        setup: Json = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        setup |= {"cwd": workspace.root, "env": command_environment() | variables}
        self.process = self.start((launcher or workspace.launcher)(command), **setup)

        workspace.processes[:] = [*filter(groups_of, workspace.processes), self.process]
        self.reader = threading.Thread(target=self.drain, args=[self.process.stdout], daemon=True)
        self.reader.start()

    def start(self, argv: list[str], **setup: Any) -> Process:
        """In its own session it cannot ask for a password, and ends as a whole."""
        return subprocess.Popen(argv, start_new_session=True, **setup)

    def drain(self, pipe: Any) -> None:
        with pipe:
            while chunk := pipe.read1(65536):
                (self.head if len(self.head) < 2**20 else self.tail).extend(chunk)
                del self.tail[: -(2**20)]
                self.on_output(chunk.decode(errors="replace"))

    def wait(self, timeout: float, cancelled: threading.Event) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.process.returncode

    def report(self, status: str) -> str:
        self.reader.join(0.2)  # a server keeps the pipe open for good
        lines = (self.head + self.tail).decode(errors="replace").rstrip().split("\n")
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)  # a progress bar's last state
        return f"{status}\n{output or '(no output)'}"


def check_command(command: str, timeout: float) -> None:
    if not command.strip() or not timeout > 0:
        raise ToolError("Give a command, and a timeout above 0.")


def run_job(job: Job, timeout: float, workspace: Workspace) -> str:
    try:
        exit_code = job.wait(timeout, workspace.cancelled)
    except KeyboardInterrupt:
        workspace.parts.end_processes([job.process])
        raise Interrupted(job.report("Interrupted by the user while it ran.")) from None

    if exit_code is None:
        workspace.parts.end_processes([job.process])
        return Failure(job.report(f"Timed out after {timeout:g} s. Raise it, or use the background."))
    failure = Failure(job.report(f"Exit code {exit_code}"))
    failure.exit_code = exit_code
    return failure if exit_code else str(failure)


def groups_of(process: Process) -> set[int]:
    """The process groups in a command's session. `timeout` starts its own."""
    groups = set() if process.poll() is not None else {process.pid}
    if sys.platform == "win32":
        return getattr(process, "members", groups)
    linux = sys.platform == "linux"
    pids = os.listdir("/proc") if linux else subprocess.getoutput("/bin/ps -Ao pid=").split()
    for pid in map(int, filter(str.isdigit, pids)):
        with suppress(OSError):  # state Z is dead
            if os.getsid(pid) == process.pid and not (linux and b") Z " in Path(f"/proc/{pid}/stat").read_bytes()):
                groups.add(os.getpgid(pid))
    return groups


def end_processes(processes: list[Process], force: bool = True) -> None:
    for group in set().union(*map(groups_of, processes)):
        with suppress(OSError):
            if sys.platform == "win32":
                taskkill = os.path.expandvars(r"%SystemRoot%\System32\taskkill.exe")
                subprocess.run([taskkill, "/T", "/F", "/PID", str(group)], capture_output=True)
            else:
                os.killpg(group, signal.SIGKILL if force else signal.SIGTERM)
    for process in processes if force else ():
        process.kill()  # taskkill may fail


# How does a function become a tool?


@dataclass
class Tool:
    """A function as the model sees it. With no rule, every call asks."""

    name: str
    description: str
    parameters: Json
    function: Callable[..., Any]
    rule: Callable[..., Request | None] | None = None

    def __post_init__(self) -> None:
        lazy_kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(is_lazy(self.function) for is_lazy in lazy_kinds):
            raise TypeError(f"{self.name} is async or a generator. Use a plain function.")

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Tool":
        hints = get_type_hints(function)
        schema: Json = {"type": "object", "properties": {}, "required": []}
        for name, parameter in inspect.signature(function).parameters.items():
            if name == "workspace" or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            default = parameter.default
            hint = hints.get(name, type(default) if default is not None and type(default) in JSON_TYPES else str)
            schema["properties"][name] = schema_of(hint, nullable=default is not None)
            if default is parameter.empty:
                schema["required"].append(name)

        rule = RULES.get(function) or getattr(function, "rule", None)
        return cls(function.__name__, inspect.getdoc(function) or function.__name__, schema, function, rule)

    @property
    def declaration(self) -> Json:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def request(self, arguments: Json, workspace: Workspace) -> Request | None:
        arguments = self.checked(arguments)
        if not self.rule:
            detail = json.dumps(arguments, ensure_ascii=False, indent=2)
            return Request("tool", f"Call {self.name}", detail, (f"calls of {self.name}",))
        request = self.rule(workspace, **arguments)
        return request and replace(request, confined=workspace.confined)

    def run(self, arguments: Json, workspace: Workspace) -> object:
        hidden = {"workspace": workspace} if "workspace" in inspect.signature(self.function).parameters else {}
        return self.function(**self.checked(arguments), **hidden)

    def checked(self, arguments: Json) -> Any:
        return override("conform", default=conform)(arguments, self.parameters, self.name)


def conform(arguments: Json, schema: Json, name: str) -> Json:
    for key, value in arguments.items():
        wanted = schema.get("properties", {}).get(key, {})
        kinds = [one.get("type") for one in wanted.get("anyOf", [wanted])]
        fits = JSON_TYPES[type(value)] in kinds or (type(value) is int and "number" in kinds)
        if not fits or value not in wanted.get("enum", [value]):
            raise ToolError(f"`{key}` does not fit. {name} takes {json.dumps(schema)}.")
    return arguments


JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
JSON_TYPES[NoneType] = "null"


def schema_of(hint: Any, nullable: bool = True) -> Json:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        choices = [schema_of(one) for one in inner if nullable or one is not NoneType]
        return {"anyOf": choices} if choices[1:] else choices[0]
    if origin is Literal:
        return {"type": JSON_TYPES[type(inner[0])], "enum": list(inner)}
    if origin is list:
        return {"type": "array", "items": schema_of(inner[0] if inner else str)}
    if is_typeddict(hint):
        properties = {name: schema_of(one) for name, one in get_type_hints(hint).items()}
        return {"type": "object", "properties": properties, "required": sorted(hint.__required_keys__)}
    if origin not in JSON_TYPES:
        raise TypeError(f"A tool cannot take {hint}. Use JSON's types, Literal or a TypedDict.")
    return {"type": JSON_TYPES[origin]}


# What do the tools stand on?


class Parts:
    """Each in its plainest safe form. agent_extras overrides them."""

    PLAIN_READ = re.compile(r"(ls|pwd|cat|head|wc|echo)( -[1-9acdhlnw]+| [\w./][\w./-]*)*")  # such as: wc -l a.py
    OTHER_ENCODING = re.compile(rb"""(?i)(coding[:=]|charset=) *["']?(?!utf-?8)\w""")  # such as: coding: latin-1
    job: type[Job] = Job
    save = staticmethod(save)
    end_processes = staticmethod(end_processes)

    def __init__(self, workspace: Workspace) -> None:
        self.workspace: Workspace = weakref.proxy(workspace)

    def find(self, path: str) -> Path:
        return self.workspace.resolve(path).resolve(strict=True)

    @classmethod
    def decode(cls, data: bytes) -> Document | None:
        """None if binary. Bytes that are not UTF-8 become lone surrogates."""
        if b"\0" in data or data.startswith((b"%PDF-", b"\xff\xfe", b"\xfe\xff")):
            return None
        text = data.decode("utf-8", "surrogateescape")
        is_declared_otherwise = data.isascii() and cls.OTHER_ENCODING.search(data[:300])
        return Document(text, "utf-8", certain=scrub(text) == text and not is_declared_otherwise)

    def read_special(self, file: Path, offset: int, limit: int) -> object:
        return None  # such as an image or a PDF

    def check_name(self, file: Path) -> None:
        if re.fullmatch(r"(?i)\.(pdf|od.|(doc|xls|ppt).?)", file.suffix):
            raise ToolError("Not text. Use a script.")

    def edit_special(self, file: Path, data: bytes, old: str, new: str, replace_all: bool) -> Change | None:
        if file.suffix.lower() == ".ipynb":
            raise ToolError("A text edit could break a notebook. Use a command.")
        return None

    def search(self, pattern: str, start: Path, glob: str, context: int) -> str:
        if context or set(glob) & set("{!, "):
            raise ToolError("Search without context, and with one glob such as *.py.")

        found: list[str] = []
        for file in sorted(start.rglob(glob or "*")) if start.is_dir() else [start]:
            name = str(file).removeprefix(os.path.join(self.workspace.root, ""))
            if file.resolve() != file or (file != start and (is_secret(file) or ".git" in file.parts)):
                continue
            with suppress(OSError, ToolError):
                if document := self.decode(read_bytes(file)):
                    lines = enumerate(document.plain.split("\n"), 1)
                    matches = (f"{name}:{n}: {line[:300]}\n" for n, line in lines if re.search(pattern, line))
                    found += matches if pattern else [f"{name}\n"]
        return "".join(found) or "No matches. (Binaries, secrets and files over 20 MB are skipped.)"

    def explain_miss(self, text: str, old: str) -> str:
        return ""

    def diff(self, before: bytes | None, after: bytes) -> str:
        old, new = (data.decode(errors="replace").replace("\r\n", "\n").split("\n") for data in (before or b"", after))
        return "\n".join(list(difflib.unified_diff(old, new, lineterm=""))[2:])

    def only_reads(self, command: str) -> bool:
        if sys.platform == "win32" or not self.PLAIN_READ.fullmatch(command):
            return False
        program, *words = command.split()
        is_system = shutil.which(program) == find_program(program, self.workspace.root)
        return is_system and all(self.workspace.reach(word) == "inside" for word in words)


globals().update(override("FORMER_TOOLS", default={}))  # names that have moved
