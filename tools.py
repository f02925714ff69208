"""What the model can do, as plain functions, and which calls need a yes.

    >>> print(read_file("README.md", limit=3))

The six tools come first, then the rules for asking, then what both stand on: text files, processes, and the
step from a function to a tool. Nothing here knows of models or terminals.
"""

import base64
import codecs
import difflib
import fnmatch
import functools
import hashlib
import inspect
import io
import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
import typing
import unicodedata
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypedDict, TypeVar

__all__ = ["TOOLS", "Failure", "Image", "Request", "Tool", "ToolError", "Workspace", "safe"]
__all__ += ["edit_file", "read_file", "run_command", "search", "update_plan", "write_file"]

Json = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

PAGE_LINES, PAGE_BYTES, RESULT_BYTES = 2000, 48_000, 50_000
IMAGE_BYTES, EDIT_BYTES, LOG_BYTES = 10_000_000, 20_000_000, 50_000_000
SEARCH_SECONDS = 30.0
KEY_NAMES = ("GOOGLE_API_KEY", "GEMINI_API_KEY", "LLM_API_KEY")


class ToolError(Exception):
    """The call cannot be done. The message tells the model what to do instead."""


class Failure(str):
    """The text of a call that ran and did not succeed, such as a command that exits with 1."""


@dataclass
class Image:
    mime_type: str
    data: bytes


class PlanItem(TypedDict):
    text: str
    status: Literal["pending", "in_progress", "done"]


class Workspace:
    """All that the tools of one agent remember. A tool receives it by having a `workspace` parameter."""

    def __init__(self, root: str | Path = ".") -> None:
        self.root = Path(root).resolve()
        self.plan: list[PlanItem] = []
        self.seen: dict[Path, tuple[str, float]] = {}  # a file's digest, and how many of its lines the model saw
        self.unsent: set[Path] | None = None  # read by the current reply, whose results the model has yet to see
        self.readable: list[Path] = []  # folders elsewhere that may be read without asking
        self.launcher: Callable[[str], list[str]] = shell_argv
        self.on_output: Callable[[str], None] = lambda text: None  # called from another thread
        self.processes: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(self, end_processes, self.processes)  # also runs when Python exits

    @functools.cached_property
    def logs(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="gemloop-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.readable.append(folder)
        return folder

    def resolve(self, path: str) -> Path:
        """Where a path really leads. An accent has two spellings, and a model types only one of them."""
        spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        places = [Path(os.path.realpath(self.root / os.path.expanduser(spelling))) for spelling in spellings]
        return next(filter(os.path.exists, places), places[0])

    def why_private(self, path: str) -> str:
        """Why reading this path needs a yes, or "" if it does not."""
        place = self.resolve(path)
        if is_secret(place) or is_secret(path):
            return "may hold secrets"
        return "" if any(map(place.is_relative_to, [self.root, *self.readable])) else "is outside the workspace"


shared_workspace = functools.cache(Workspace)  # for tools called directly, so that a read counts for a later write


# The six tools. Their docstrings are what the model reads.


def read_file(
    path: str, offset: int = 1, limit: int = PAGE_LINES, *, workspace: Workspace | None = None
) -> str | Image:
    """Read a text file (`limit` lines from line `offset`), view an image, or list a folder."""
    workspace = workspace or shared_workspace(Path.cwd())
    file = workspace.resolve(path)
    if offset < 0 or limit < 1:
        raise ToolError("offset and limit count from 1.")
    offset = max(offset, 1)
    if file.is_dir():
        names = sorted(entry.name + ("/\n" if os.path.isdir(entry) else "\n") for entry in file.iterdir())
        return take_page(enumerate(names, 1), offset, limit)[0] or "The folder is empty."
    data, size = read_start(file)
    if image := as_image(data, size):
        return image
    document = decode(data)
    if document is None:
        return f"{path} is not text or a whole PNG, JPEG or WebP image under 10 MB: {size:,} bytes, from {data[:16]!r}."
    page, last = take_page(numbered_lines(file, document), offset, limit)
    known, lines_seen = workspace.seen.get(file, ("", 0))
    lines_seen = lines_seen if known == digest(data) else 0
    if offset - 1 <= lines_seen < last:
        workspace.seen[file] = (digest(data), last)
        if workspace.unsent is not None:
            workspace.unsent.add(file)
    doubt = "" if document.certain else f"\n[Not UTF-8. Shown as {document.codec}, which is a guess.]"
    return (page or "The file is empty.") + doubt


def search(pattern: str, path: str = ".", glob: str = "", *, workspace: Workspace | None = None) -> str:
    """Find where something is in the project: lines that match a regex. An empty pattern lists files. glob: *.py"""
    workspace = workspace or shared_workspace(Path.cwd())
    start = workspace.resolve(path)
    start.stat()
    try:
        re.compile(pattern)
    except re.error as error:
        raise ToolError(f"Not a valid regular expression ({error}). Put \\ before any of ()[]{{}}.*+?|") from None
    # A pattern can backtrack for years, and only a process can be stopped in the middle of one.
    job = json.dumps([pattern, str(start), glob, str(workspace.root)]).encode()
    try:
        done = subprocess.run([sys.executable, "-P", __file__], input=job, capture_output=True, timeout=SEARCH_SECONDS)
    except subprocess.TimeoutExpired as late:
        return Failure((late.stdout or b"").decode(errors="replace") + "[Out of time. Narrow the path or pattern.]")
    if done.returncode:
        raise ToolError(f"The search failed: {done.stderr.decode(errors='replace')[-300:]}")
    return done.stdout.decode() or NO_MATCHES


def write_file(path: str, content: str, *, workspace: Workspace | None = None) -> str:
    """Create a file, or replace one that you have read in full. Give the complete content."""
    workspace = workspace or shared_workspace(Path.cwd())
    change = prepare_write(workspace, path, content)
    save(change.file, change.after)
    workspace.seen[change.file] = (digest(change.after), WHOLE)
    return f"{'Created' if change.before is None else 'Replaced'} {path} ({len(change.after):,} bytes)."


def edit_file(path: str, old: str, new: str, replace_all: bool = False, *, workspace: Workspace | None = None) -> str:
    """Replace the exact text `old` with `new` in a file. `old` must occur once, unless replace_all."""
    workspace = workspace or shared_workspace(Path.cwd())
    change = prepare_edit(workspace, path, old, new, replace_all)
    save(change.file, change.after)
    if workspace.seen.get(change.file) == (digest(change.before), WHOLE):
        workspace.seen[change.file] = (digest(change.after), WHOLE)
    return f"Edited {path}."


def run_command(command: str, timeout: float = 120, *, workspace: Workspace | None = None) -> str:
    """Run a shell command in the workspace, with no stdin. timeout is in seconds. End a server's command with &."""
    workspace = workspace or shared_workspace(Path.cwd())
    if not command.strip() or not timeout > 0:
        raise ToolError("Give a command, and a timeout above 0.")
    job = Job(command, workspace)
    try:
        code = job.process.wait(timeout)
    except subprocess.TimeoutExpired:
        end_processes([job.process])
        return Failure(job.report(f"Timed out after {timeout:g} s. Raise the timeout, or use & for a server."))
    except KeyboardInterrupt:
        end_processes([job.process])
        raise KeyboardInterrupt(job.report("Interrupted by the user while it ran.")) from None
    report = job.report(f"Exit code {code}")
    return Failure(report) if code else report


def update_plan(items: list[PlanItem], *, workspace: Workspace | None = None) -> str:
    """Set the whole plan, which the user sees as a checklist. Update it as you go."""
    workspace = workspace or shared_workspace(Path.cwd())
    workspace.plan = list(items)
    return checklist(items) or "The plan is empty."


def checklist(items: list[PlanItem]) -> str:
    marks = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
    return "\n".join(f"{marks[item['status']]} {item['text']}" for item in items)


TOOLS: tuple[Callable[..., Any], ...] = (read_file, search, write_file, edit_file, run_command, update_plan)


# Which calls need a yes? A rule takes the workspace and a call's arguments, and returns a Request or None.


@dataclass(frozen=True)
class Request:
    """What a person is asked before a call runs."""

    kind: str  # "read", "edit", "command" or "tool"
    title: str
    detail: str = field(compare=False)  # the whole command, diff or path
    scopes: tuple[str, ...] = ()  # "always" grants the first of these; an earlier grant of any of them is a yes
    path: Path | None = None
    digest: str = ""  # of the file as it was when the diff was made

    @property
    def changes(self) -> bool:
        return self.kind != "read"


EDITS_INSIDE = "edits inside the workspace"
SECRET = re.compile(
    r"""(^|/)( \.env([-_.](?!example|sample|template)[^/]*)? | [^/]*\.(env|pem|key|p12|pfx|jks|kdbx|tfvars|tfstate)
    | id_(rsa|dsa|ecdsa|ed25519)\w* | \.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials) | \.?(credentials|secrets?)
    | \.?(credentials|secrets?|client_secret|service.account)([-_./][^/]*)?\.(json|toml|ya?ml|txt) | secrets?/[^/.]+
    )(~|\.(bak|old|orig|backup))?$ | (^|/)\.(ssh|aws|gnupg|kube|config/gcloud|config/gemloop)(/|$)""",
    re.VERBOSE | re.IGNORECASE,
)


def is_secret(path: str | Path) -> bool:
    return bool(SECRET.search(str(path).replace(os.sep, "/")))


def ask_to_read(workspace: Workspace, path: str = ".", **_: object) -> Request | None:
    if not (reason := workspace.why_private(path)):
        return None
    place = workspace.resolve(path)
    folders = [place, *place.parents] if place.is_dir() else place.parents
    scopes = [f"reads of {place}"] if "secret" in reason else [f"reads under {folder}" for folder in folders]
    return Request("read", f"Read a path that {reason}", str(place), tuple(scopes), place)


def ask_to_change(prepare: Callable[..., "Change"], workspace: Workspace, **arguments: Any) -> Request:
    change = prepare(workspace, **arguments)  # a change that cannot be made fails here, before anyone is asked
    file, inside = change.file, change.file.is_relative_to(workspace.root)
    ordinary = inside and not is_secret(file) and ".git" not in map(str.lower, file.parts)
    title = f"{'Create' if change.before is None else 'Edit'} {file.relative_to(workspace.root) if inside else file}"
    scopes = (EDITS_INSIDE,) if ordinary else ()
    return Request("edit", title, unified_diff(change.before, change.after), scopes, file, digest(change.before))


def ask_to_run(workspace: Workspace, command: str, **_: object) -> Request | None:
    parts = split_command(command.strip(" \n"))
    if parts and all(is_read_only(words, workspace) for words in parts):
        return None
    return Request("command", "Run a command", command, (f"this exact command\n{command}",))


def ask_never(workspace: Workspace, /, **_: object) -> None:
    return None


def safe(function: Function) -> Function:
    """Mark a tool of your own as one that changes nothing and needs no yes."""
    function.rule = ask_never  # type: ignore[attr-defined]
    return function


RULES: dict[Callable[..., Any], Callable[..., Request | None]] = {
    read_file: ask_to_read,
    search: ask_to_read,
    write_file: lambda workspace, **arguments: ask_to_change(prepare_write, workspace, **arguments),
    edit_file: lambda workspace, **arguments: ask_to_change(prepare_edit, workspace, **arguments),
    run_command: ask_to_run,
    update_plan: ask_never,
}

# The programs that only read, each with the options that keep it so. An option that is not listed asks.
GIT_OPTIONS = (
    r"-[sbpuwn]+|-[nU]?\d+|--(oneline|short|branch|porcelain|cached|staged|all|graph|decorate|reverse|patch|no-patch"
    r"|no-merges|check|no-color|name-only|name-status|(num|short)?stat|(pretty|format|since|until|author|grep|date)=.*)"
)
READ_ONLY = {
    "ls": r"-[aAlhtrSRdFips1]+",
    "pwd": r"-[LP]",
    "cat": r"-[nbsAETv]+",
    "head": r"-[nc]?\d*",
    "tail": r"-[nc]?\+?\d*",
    "wc": r"-[lwcmL]+",
    "echo": r".*",
    "which": r"-a",
    "find": r"-(i?name|i?path|type|m(ax|in)depth|size|mtime|mmin|newer|empty|not|o|or|a|and|prune|print0?|\d+\w?)",
    "grep": r"-[inEFPvwxclLoqsHhIeABCm\d]+",
    **{f"git {verb}": GIT_OPTIONS for verb in ("status", "log", "diff", "show")},
}
# A word in which the shell expands nothing: plain characters (~ only as in HEAD~1), or quotes with no $, ` or \.
WORD = r"""(?:[\w./:=@%+,^-]|(?<=\w)~|'[^'\0]*'|"[^"$`\\\0]*")++"""
SEPARATOR = r"&&|\|\||[|;]"
HARMLESS_GIT_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol)"
    r"|remote\..*\.(url|pushurl|fetch|tagopt|gh-resolved)|(branch|user|init|pull|push|fetch|color|lfs)\..*"
    r"|core\.(hookspath|untrackedcache)|commit\.gpgsign|gc\.auto|merge\.ff"
)


def split_command(command: str) -> list[list[str]] | None:
    """The words of each part of a pipeline or chain, or None if the shell would do anything more than run them."""
    part = rf" *{WORD}(?: +{WORD})* *"
    if sys.platform == "win32" or not re.fullmatch(rf"{part}(?:(?:{SEPARATOR}){part})*", command):
        return None
    return [shlex.split(words) for words in re.findall(part, command)]


def is_read_only(words: list[str], workspace: Workspace) -> bool:
    length = 2 if words[0] == "git" else 1
    options = READ_ONLY.get(" ".join(words[:length]))
    folders = [workspace.root / folder for folder in os.get_exec_path()]
    program = shutil.which(words[0], path=os.pathsep.join(map(str, folders)))
    if not options or not program or Path(program).is_relative_to(workspace.root):
        return False
    for word in words[length:]:
        if word.startswith("-") and word != "--" and not re.fullmatch(options, word):
            return False
        # Any word may be a path, and so may the end of git's HEAD:path. A pattern is harmless unless it is one.
        paths = [workspace.root / part for part in (word, *word.split(":"))]
        paths = [path for path in paths if words[0] not in ("grep", "echo") or os.path.lexists(path)]
        if any(workspace.why_private(str(path)) for path in paths):
            return False
    return words[0] != "git" or git_runs_nothing(workspace.root)


def git_runs_nothing(root: Path) -> bool:
    """Even `git status` runs programs that a repository's config, its hooks or a submodule's config name."""
    files = git(root, "ls-files", "--stage", ":/")
    hook = git(root, "rev-parse", "--git-path", "hooks/post-index-change")
    settings = git(root, "config", "--list", "--show-scope", "--name-only")
    if files is None or not hook or not settings or re.search(r"(?m)^160000 ", files) or (root / hook.strip()).exists():
        return False
    return all(map(HARMLESS_GIT_SETTING.fullmatch, re.findall(r"(?m)^(?:local|worktree)\t(.*)", settings)))


@functools.cache
def git_program() -> str:
    """Looked up once, so that a `git` which a command later puts on the PATH is not what we run unasked."""
    return shutil.which("git") or os.devnull


def git(folder: Path, *arguments: str) -> str | None:
    """The output of a git query, or None if there is no git or no repository."""
    argv = [git_program(), "-c", "core.fsmonitor=false", *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            argv,
            cwd=folder,
            env=command_environment(),
            input=b"",
            capture_output=True,
            timeout=20,
            start_new_session=True,
        )
        return None if done.returncode else os.fsdecode(done.stdout)
    return None


# How is a file read? One function decodes, for reading, searching and editing alike.

WHOLE = float("inf")  # as a count of lines seen
WIDE_CODECS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # the first one's BOM begins like the third one's
CJK_CODECS = ("gb18030", "cp932", "cp949", "cp950", "euc_jp")
DECLARED_CODEC = re.compile(rb"""(?i)(?:^#.*coding[:=] *|<\?xml.*encoding=|<meta.*charset=)["']?([\w-]+)""", re.M)


@dataclass
class Document:
    """Decoded text. Its BOM (as U+FEFF) and its line ends stay in it, so that encoding gives the same bytes."""

    text: str
    codec: str
    certain: bool = True

    @property
    def newline(self) -> str:
        if "\n" not in self.text:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    @property
    def plain(self) -> str:
        """The text as a model should see it."""
        return self.text.removeprefix("\ufeff").replace("\r" if self.newline == "\r" else "\r\n", "\n")


def decode(data: bytes) -> Document | None:
    """Bytes as text, or None if they are binary."""
    for codec in WIDE_CODECS:
        if data.startswith("\ufeff".encode(codec)):
            return Document(data.decode(codec, "replace"), codec)
    if nuls := data.count(b"\0", 0, 8000):
        for codec in WIDE_CODECS[2:]:  # without a BOM, UTF-16 shows itself by being mostly ASCII
            start = data[:2000].decode(codec, "replace")
            if "\0" not in start and 2 * len(re.findall(r"[ -~\r\n\t]", start)) > len(start):
                return Document(data.decode(codec, "replace"), codec)
    # A stray NUL is found in text too, but not in numbers, or together with other control bytes.
    if data.startswith(b"%PDF-") or (nuls and (5 * nuls > len(data[:8000]) or re.search(rb"[\1-\6]", data[:8000]))):
        return None
    text = data.decode("utf-8", "surrogateescape")
    if not data.isascii():
        sample = "".join(match[0] for _, match in zip(range(999), re.finditer(r"[^\0-\x7f]", text), strict=False))
        if 2 * len(re.findall("[\udc80-\udcff]", sample)) <= len(sample):  # UTF-8, at worst with stray bytes
            return Document(text, "utf-8")
    if declared := DECLARED_CODEC.search(data[:300]):
        with suppress(LookupError, ValueError):
            codec = declared[1].decode()
            if "<".encode(codec) == b"<":
                return Document(data.decode(codec), codec)
    return Document(text, "utf-8") if data.isascii() else guess_encoding(data)


def guess_encoding(data: bytes) -> Document:
    from charset_normalizer import from_bytes

    sample = b"\n".join([line for line in data.split(b"\n") if not line.isascii()][:200])
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", sample)))
    codec = "cp1252"  # lone high bytes are accents; only runs of them give a guesser something to go by
    if 4 * in_runs > len(re.findall(rb"[\x80-\xff]", sample)):
        candidates = [*CJK_CODECS, "cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256", "cp874", "cp1250"]
        if best := from_bytes(sample, cp_isolation=candidates).best():
            codec = best.encoding
    # Any bytes are valid in a single-byte encoding, and a few bytes are valid in most others.
    return Document(data.decode(codec, "surrogateescape"), codec, certain=codec in CJK_CODECS and in_runs >= 40)


def read_start(file: Path) -> tuple[bytes, int]:
    """A file's bytes (only the first megabyte, if it is too large to edit) and its size."""
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):  # opening a named pipe would block
        raise ToolError(f"{file} is not a regular file, but a folder, pipe, socket or device.")
    with file.open("rb") as stream:
        return stream.read(status.st_size if 0 < status.st_size <= EDIT_BYTES else 2**20), status.st_size


def digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def as_image(data: bytes, size: int) -> Image | None:
    """Judged by both ends and not by the name, since the API rejects a request that holds a broken image."""
    whole = {
        "image/png": data.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR") and b"IEND" in data[-64:],
        "image/jpeg": data.startswith(b"\xff\xd8\xff") and data.rfind(b"\xff\xd9") > data.find(b"\xff\xda") > 0,
        "image/webp": data[8:12] == b"WEBP" and int.from_bytes(data[4:8], "little") + 8 == size,
    }
    return next((Image(kind, data) for kind in whole if whole[kind] and size <= IMAGE_BYTES), None)


def numbered_lines(file: Path, document: Document) -> Iterator[tuple[int, str]]:
    """A file's lines in bounded memory: a huge line comes in pieces that share its number."""
    number, newline = 1, document.newline[-1]
    with file.open(encoding=document.codec, errors="replace", newline=newline) as stream:
        piece = stream.readline(2**20).removeprefix("\ufeff")
        while piece:
            ended = piece.endswith(newline)
            yield number, piece[:-1].removesuffix("\r") + "\n" if ended else piece
            number += ended
            piece = stream.readline(2**20)


def take_page(lines: Iterator[tuple[int, str]], offset: int, limit: int) -> tuple[str, float]:
    """One page, and the number of its last whole line (WHOLE if nothing follows)."""
    page: list[str] = []
    number, room = 0, PAGE_BYTES
    for number, line in lines:
        if number < offset:
            continue
        room -= len(encoded := scrub(line).encode())
        if room < 0 and not page:
            note = f"[Line {number} is cut: use search or a command for the rest. The next is at offset={number + 1}.]"
            return f"{encoded[:PAGE_BYTES].decode(errors='ignore')}\n{note}", number - 1
        if room < 0 or len(page) == min(limit, PAGE_LINES):
            return "".join(page) + f"[Lines {offset}-{number - 1} only. For more, use offset={number}.]", number - 1
        page.append(line)
    if offset > max(number, 1):
        raise ToolError(f"offset {offset} is past the end: there are {number} lines.")
    return "".join(page), WHOLE


# How is a folder searched?

NO_MATCHES = """No matches. (Ignored files, binaries and secrets are skipped.)
The pattern is looked for inside files. To find files by name, give an empty pattern and a glob."""
CLUTTER = (".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", ".tox", ".*_cache")


def files_under(folder: Path, ignored: tuple[str, ...] = ()) -> Iterator[Path]:
    """The files that are not ignored. Links are left out, because they may lead out of the workspace."""
    ask_git = not ignored or os.path.exists(folder / ".git")
    if listed := ask_git and git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard"):
        paths = [folder / name for name in sorted(set(listed.split("\0")) - {"", "./"})]
    else:  # no repository, so the plain patterns of .gitignore have to do
        with suppress(OSError, ToolError):
            for line in read_start(folder / ".gitignore")[0].decode("utf-8-sig", "replace").splitlines():
                ignored += (f"{folder}/{line.strip().strip('/')}" if "/" in line[:-1] else line.strip().rstrip("/"),)
        is_ignored = re.compile("|".join(map(fnmatch.translate, ignored + CLUTTER))).match
        names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK | os.X_OK) else []
        paths = [folder / name for name in names if not is_ignored(name) and not is_ignored(f"{folder}/{name}")]
    is_direct = functools.cache(lambda parent: os.path.realpath(parent) == parent)
    for path in paths:
        if is_direct(os.path.dirname(path)) and not os.path.islink(path) and not is_secret(path):
            yield from files_under(path, ignored or CLUTTER) if os.path.isdir(path) else filter(os.path.isfile, [path])


def find_matches(pattern: str, start: Path, glob: str, root: Path) -> Iterator[str]:
    expression = re.compile(pattern)
    braces = re.fullmatch(r"(.*)\{(.*)\}(.*)", glob)  # as in *.{jpg,png}
    globs = [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [glob]
    globs = ["*/" + form.lower().removeprefix("./") for one in globs for form in (one, one.replace("**/", ""))]
    for file in files_under(start) if start.is_dir() else [start]:
        name = str(file).removeprefix(os.path.join(root, ""))
        if glob and not any(fnmatch.fnmatch("/" + name.lower(), one) for one in globs):
            continue
        if not pattern:
            yield name
            continue
        with suppress(OSError, ToolError):
            data, size = read_start(file)
            document = decode(data)
            if not document or (size == len(data) and not any(map(expression.search, document.plain.split("\n")))):
                continue  # most files hold no match, and this is the quick way to tell
            for number, line in numbered_lines(file, document):
                if match := expression.search(line.removesuffix("\n")):
                    begin = max(0, match.start() - 100) if len(line) > 300 else 0
                    yield f"{name}:{number}: {line[begin : begin + 300].rstrip()}"


def print_matches(pattern: str, start: str, glob: str, root: str) -> None:
    room = PAGE_BYTES
    for line in find_matches(pattern, Path(start), glob, Path(root)):
        room -= os.write(1, scrub(line + "\n").encode())
        if room < 2000:
            os.write(1, b"[There may be more. Narrow the pattern, path or glob.]")
            return


# How is a file changed without losing anything?

# A comment where code should be, such as "# ... rest unchanged". The second kind is also found in honest comments.
COMMENT = r"(?i)(?:(?:^|\s)(?:#|//|/\*|<!--|--|\{/\*)|^\s*\[?(?=\.\.\. |…))[ (\[]*"
OTHERS = r"(?:the )?(?:rest|existing|other|more|remaining|previous)\b"
SURE_FILLER = re.compile(rf"{COMMENT}(?:(?:\.\.\.|…) ?\(?{OTHERS}|{OTHERS}.*(?:unchanged|the same|as before|omitted))")
LIKELY_FILLER = re.compile(rf"{COMMENT}(?:\.\.\.|…|.*\b(?:rest of|existing code|unchanged|as before|omitted))")


@dataclass
class Change:
    file: Path
    before: bytes | None  # None for a new file
    after: bytes


def prepare_write(workspace: Workspace, path: str, content: str) -> Change:
    file = workspace.resolve(path)
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give the file's name too; its folders are made for you.")
    if not file.exists():
        return Change(file, None, scrub(content).encode())
    data, document = open_for_change(file)
    if data and file in (workspace.unsent or ()):
        raise ToolError(f"You wrote this before you saw {path}. Look at what read_file gave, then write it again.")
    if data and workspace.seen.get(file) != (digest(data), WHOLE):
        raise ToolError(
            f"You have not read all of {path} as it is now. Read it with read_file first, or use edit_file."
        )
    body, content = document.text.removeprefix("\ufeff"), content.removeprefix("\ufeff").replace("\r\n", "\n")
    if body and content:
        content = content.removesuffix("\n") + ("\n" if document.plain.endswith("\n") else "")
    text = document.text.removesuffix(body) + fit(content, body, document)
    if data and text == document.text:
        raise ToolError(f"{path} already has this content. (Line ends and the final newline are always kept.)")
    return Change(file, data, text.encode(document.codec, "surrogateescape"))


def prepare_edit(workspace: Workspace, path: str, old: str, new: str, replace_all: bool = False) -> Change:
    file = workspace.resolve(path)
    data, document = open_for_change(file)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old or old == new:
        raise ToolError(
            "`old` must be text from the file, and `new` must differ. To add a line, put its neighbour in both."
        )
    newline = "\r" if document.newline == "\r" else r"(?:\r\n|(?<!\r)\n)"
    expression = re.compile(newline.join(map(re.escape, old.split("\n"))))
    first = expression.search(document.text)

    def hint() -> str:  # nobody has been asked yet, so a private file's lines must not be quoted
        return "" if workspace.why_private(path) else nearest_lines(document.plain, old)

    if not first:
        raise ToolError(f"The text `old` is not in {path}. Read the file, and copy from it exactly.{hint()}")
    if not replace_all and expression.search(document.text, first.start() + 1):
        raise ToolError(
            f"`old` occurs more than once in {path}. Give whole lines, or replace_all to change each.{hint()}"
        )
    replacement = functools.cache(lambda matched: fit(new, matched, document))
    text = expression.sub(lambda match: replacement(match[0]), document.text)
    return Change(file, data, text.encode(document.codec, "surrogateescape"))


def open_for_change(file: Path) -> tuple[bytes, Document]:
    (data, size), status = read_start(file), file.stat()
    if size > EDIT_BYTES:
        raise ToolError(f"{file} is over 20 MB. Use a command to change it.")
    if status.st_nlink > 1:
        raise ToolError(f"{file} has other hard links, which replacing it would cut off. Tell the user.")
    if not status.st_mode & 0o222 or not os.access(file, os.W_OK):
        raise ToolError(f"{file} is read-only. Ask the user before you change that.")
    document = decode(data)
    if not document or document.text.encode(document.codec, "surrogateescape") != data:
        raise ToolError(f"{file} is binary or damaged text, so its other bytes could not be kept.")
    return data, document


def fit(new: str, replaced: str, document: Document) -> str:
    """Give new text the line ends of the text that it replaces, or refuse it if it would do harm."""
    old_lines, new_lines = set(replaced.splitlines()), set(new.splitlines())
    dropped, written = old_lines - new_lines, new_lines - old_lines
    filler = LIKELY_FILLER if len(dropped) > len(written) + 3 else SURE_FILLER
    for line in written if dropped and len(old_lines) > 1 else ():
        if filler.search(line) or SURE_FILLER.search(line):
            raise ToolError(f"{line.strip()!r} stands in place of real content. Write it all out, or edit less.")
    if "\ufffd" in new and scrub(replaced) != replaced:
        raise ToolError(
            "The file has stray bytes, shown as \ufffd, which this would destroy. Use edit_file around them."
        )
    added = "".join(sorted(character for character in set(new) - set(replaced) if not character.isascii()))
    if added and not document.certain:
        raise ToolError(f"The file is not UTF-8 and its encoding cannot be told, so {added!r} cannot be added safely.")
    if added.encode(document.codec, "replace").decode(document.codec) != added:
        raise ToolError(f"The file's encoding, {document.codec}, cannot hold all of {added!r}.")
    ends = dict(re.findall(r"(?m)^(.*?)(\r?\n)", replaced))  # in a file of mixed ends, a line that stays keeps its own
    usual, (*lines, last) = document.newline, new.split("\n")
    return "".join(line + ends.get(line, usual) for line in lines) + last


def nearest_lines(text: str, old: str) -> str:
    lines, wanted = [line[:300] for line in text.split("\n", 200_000)], old.strip().split("\n")[0].strip()
    words = set(re.findall(r"\w+", wanted))
    # Shared words pick a few candidates quickly; difflib, which is slow, picks among those.
    few = sorted(lines, key=lambda line: (wanted not in line, -len(words.intersection(re.findall(r"\w+", line)))))[:200]
    if not (close := few[:1] if wanted in few[0] else difflib.get_close_matches(wanted[:300], few, n=1, cutoff=0.3)):
        return ""
    start = max(0, lines.index(close[0]) - 2)
    return f" The nearest lines, from line {start + 1}:\n" + "\n".join(lines[start : start + old.count("\n") + 5][:40])


class TimedMatcher(difflib.SequenceMatcher[str]):
    """difflib can take minutes. Out of time, this finds no more common lines: the diff is longer, and still exact."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self.deadline = time.monotonic() + 2

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        old, new = self.a[alo:ahi], self.b[blo:bhi]  # type: ignore[attr-defined]
        head, tail = len(os.path.commonprefix([old, new])), len(os.path.commonprefix([old[::-1], new[::-1]]))
        if max(head, tail) > 20 or time.monotonic() > self.deadline:
            ending = difflib.Match(alo + len(old) - tail, blo + len(new) - tail, tail)
            return ending if tail > head else difflib.Match(alo, blo, head)
        return super().find_longest_match(alo, ahi, blo, bhi)


def unified_diff(before: bytes | None, after: bytes) -> str:
    """The difference between two versions of a text file, with no file header."""
    document = decode(before or b"") or Document("", "utf-8")
    errors = "replace" if document.codec in WIDE_CODECS else "surrogateescape"
    texts = [text.removeprefix("\ufeff") for text in (document.text, after.decode(document.codec, errors))]
    newline = document.newline if document.newline in texts[1] else "\n"  # line ends show only if they change
    old, new = (io.StringIO(text.replace(newline, "\n")).readlines() for text in texts)
    lines = []
    for hunk in TimedMatcher(old, new).get_grouped_opcodes():
        (_, a, _, b, _), (_, _, a_end, _, b_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{a + (a_end > a)},{a_end - a} +{b + (b_end > b)},{b_end - b} @@\n")
        for tag, a, a_end, b, b_end in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in old[a:a_end]]
            lines += ["+" + line for line in new[b:b_end] if tag != "equal"]
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def save(file: Path, data: bytes, new_mode: int = 0o666) -> None:
    """Write beside the file and rename, so that a crash or a full disk leaves the old content."""
    file.parent.mkdir(parents=True, exist_ok=True)
    old = file.stat() if file.exists() else None
    draft = file.with_name(f".gemloop-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else new_mode)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            if sys.platform != "win32":
                os.chown(draft, old.st_uid, old.st_gid)
            shutil.copystat(file, draft)  # the mode and extended attributes, and the old times, which touch() renews
            draft.touch()
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


# How does a command run, and how does it end?

UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "TERM": "dumb", "PYTHONUNBUFFERED": "1"}
UNATTENDED |= {"EDITOR": "false", "VISUAL": "false", "GIT_EDITOR": "true", "GIT_SEQUENCE_EDITOR": "true"}
UNATTENDED |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GIT_OPTIONAL_LOCKS": "0"}


def command_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in KEY_NAMES} | UNATTENDED


def shell_argv(command: str) -> list[str]:
    if sys.platform == "win32":
        return powershell_argv(command)
    return [shutil.which("bash") or "sh", "-c", command]


def powershell_argv(command: str) -> list[str]:
    """The command travels as base64, which no layer of quoting can alter."""
    exit_code = "if (-not $?) { exit [Math]::Max(1, [Math]::Abs($LASTEXITCODE)) }"
    encoded = base64.b64encode(f"{command}\n{exit_code}".encode())
    script = (
        "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false); "
        f"Invoke-Expression ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('{encoded.decode()}')))"
    )
    return [shutil.which("pwsh") or "powershell", "-NoProfile", "-NonInteractive", "-Command", script]


class Job:
    """A running command. A thread drains its output, so that a server left behind never blocks on a full pipe."""

    def __init__(self, command: str, workspace: Workspace) -> None:
        workspace.logs.mkdir(mode=0o700, exist_ok=True)  # something may have cleaned the temporary folder
        self.log = workspace.logs / f"{os.urandom(4).hex()}.log"
        self.head, self.tail, self.size = bytearray(), bytearray(), 0
        self.on_output: Callable[[str], None] | None = workspace.on_output
        log = self.log.open("wb", buffering=0)
        self.process = subprocess.Popen(
            workspace.launcher(command),
            cwd=workspace.root,
            env=command_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # no terminal to ask a password on, and one session to end
        )
        workspace.processes[:] = [*filter(is_running, workspace.processes), self.process]
        self.reader = threading.Thread(target=self.drain, args=(self.process.stdout, log), daemon=True)
        self.reader.start()

    def drain(self, pipe: io.BufferedReader, log: io.FileIO) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with pipe, log:
            while chunk := pipe.read1(65536):
                with suppress(OSError):  # a full disk must not stall the command
                    log.write(chunk[: max(0, LOG_BYTES - self.size)])
                (self.head if self.size < 2**20 else self.tail).extend(chunk)
                del self.tail[: -(2**20)]
                self.size += len(chunk)
                if on_output := self.on_output:
                    on_output(decoder.decode(chunk))

    def report(self, status: str) -> str:
        self.reader.join(0.2 if is_running(self.process) else 2)  # a server keeps the pipe open for good
        self.on_output = None
        cut = self.size > len(self.head) + len(self.tail)
        data = bytes(self.head + (b"\n[... cut ...]\n" if cut else b"") + self.tail)
        output = last_state((decode(data) or Document(data.decode(errors="replace"), "utf-8")).text).rstrip()
        if is_running(self.process):
            stop = stop_command(self.process)
            output += f"\n[Still running in the background. Its log, for read_file: {self.log} To stop it: {stop}]"
        elif max(self.size, len(scrub(output).encode())) > PAGE_BYTES:
            output += f"\n[The output, up to 50 MB, for read_file or search: {self.log}]"
        elif not self.reader.is_alive():
            self.log.unlink(missing_ok=True)
        return f"{status}\n{output or '(no output)'}"


def groups_of(process: subprocess.Popen[bytes]) -> set[int]:
    """The process groups left in a command's session. Programs such as `timeout` start one of their own."""
    groups = set()
    if sys.platform == "linux":
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):  # state Z is dead, and waits to be reaped, which in a container may be never
                if os.getsid(pid) == process.pid and b") Z " not in Path(f"/proc/{pid}/stat").read_bytes():
                    groups.add(os.getpgid(pid))
    elif sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, 0)
            groups.add(process.pid)
    return groups


def is_running(process: subprocess.Popen[bytes]) -> bool:
    return process.poll() is None or bool(groups_of(process))


def stop_command(process: subprocess.Popen[bytes]) -> str:
    return "kill --" + "".join(f" -{group}" for group in sorted(groups_of(process)))


def end_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    """End all that each one started: politely, and after a second or a second Ctrl-C by force."""

    def send(force: bool) -> None:
        for process in filter(is_running, processes):
            with suppress(OSError):
                if sys.platform == "win32":
                    subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
                else:
                    for group in groups_of(process):
                        os.killpg(group, signal.SIGKILL if force else signal.SIGTERM)

    with suppress(KeyboardInterrupt):
        send(force=False)
        deadline = time.monotonic() + 1
        while any(map(is_running, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)
    send(force=True)
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


# What does text pass through on its way to the model?

CONTROL_CODE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b\(B|[\0-\x08\x0b-\x1f\x7f-\x9f]"
)


def scrub(text: str) -> str:
    """Replace lone surrogates, which stand for undecodable bytes and cannot be encoded."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def last_state(output: str) -> str:
    """Output as a terminal would leave it: without codes, and with only the last drawing of each progress bar."""
    lines: list[str] = []
    for line in output.split("\n"):
        if "\b" in line:
            line = re.sub(r"([^\b]*+)(\x08*)", lambda run: run[1][: max(0, len(run[1]) - len(run[2]))], line)
        rows_up = sum(int(count or 1) for count in re.findall(r"\x1b\[(\d{0,4})[AF]", line))
        del lines[max(0, len(lines) - rows_up) :]
        drawings = (CONTROL_CODE.sub("", drawing) for drawing in reversed(re.split(r"\r|\x1b\[[01]?G", line)))
        lines.append(next(filter(None, drawings), ""))
    return "\n".join(lines)


def gate(text: str) -> str:
    """Every text result passes here, and leaves bounded, encodable and not empty."""
    data = scrub(text).encode()
    if len(data) > RESULT_BYTES:
        keep = RESULT_BYTES // 2 - 50
        data = data[:keep] + b"\n[... %d bytes cut ...]\n" % (len(data) - 2 * keep) + data[-keep:]
    return data.decode(errors="ignore") if data.strip() else "(no output)"


# How does a function become a tool?


@dataclass
class Tool:
    """A function, what the model is told of it, and its rule for asking. With no rule, every call asks."""

    name: str
    description: str
    parameters: Json
    function: Callable[..., Any]
    rule: Callable[..., Request | None] | None = None

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Tool":
        hints, given = typing.get_type_hints(function), inspect.signature(function).parameters
        own = [p for p in given.values() if p.name != "workspace" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        properties = {p.name: schema_of(hints.get(p.name, str)) for p in own}
        parameters = {
            "type": "object",
            "properties": properties,
            "required": [p.name for p in own if p.default is p.empty],
        }
        rule = RULES.get(function) or getattr(function, "rule", None)
        return cls(function.__name__, inspect.getdoc(function) or function.__name__, parameters, function, rule)

    @property
    def declaration(self) -> Json:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def request(self, arguments: Json, workspace: Workspace) -> Request | None:
        arguments = self.checked(arguments)
        if self.rule:
            return self.rule(workspace, **arguments)
        detail = json.dumps(arguments, ensure_ascii=False, indent=2)
        return Request("tool", f"Call {self.name}", detail, (f"calls of {self.name}",))

    def run(self, arguments: Json, workspace: Workspace) -> object:
        hidden = {"workspace": workspace} if "workspace" in inspect.signature(self.function).parameters else {}
        return self.function(**self.checked(arguments), **hidden)

    def checked(self, arguments: Json) -> Json:
        return dict(conform(arguments, self.parameters, self.name))


JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def schema_of(hint: Any) -> Json:
    origin, inner = typing.get_origin(hint), [one for one in typing.get_args(hint) if one is not NoneType]
    if origin in (typing.Union, UnionType):
        return schema_of(inner[0]) if len(inner) == 1 else {"anyOf": [schema_of(one) for one in inner]}
    if origin is Literal:
        return {"type": JSON_TYPES[type(inner[0])], "enum": inner}
    if list in (origin, hint):
        return {"type": "array", "items": schema_of(inner[0] if inner else str)}
    if typing.is_typeddict(hint):
        properties = {name: schema_of(one) for name, one in typing.get_type_hints(hint).items()}
        return {"type": "object", "properties": properties, "required": sorted(hint.__required_keys__)}
    if (origin or hint) not in JSON_TYPES:
        raise TypeError(f"A tool cannot take {hint}. Use str, int, float, bool, list, dict, Literal or a TypedDict.")
    return {"type": JSON_TYPES[origin or hint]}


def conform(value: Any, schema: Json, name: str) -> Any:
    """Check an argument against its schema, forgiving what is clear: "5" or 5.0 for 5, and null for "not given"."""
    kind = schema.get("type")
    if kind not in JSON_TYPES.values():
        return value
    if isinstance(value, str) and kind != "string":
        with suppress(ValueError):
            value = json.loads(value)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if JSON_TYPES.get(type(value)) not in (kind, "integer" if kind == "number" else kind):
        raise ToolError(f"`{name}` must be of type {kind}, not {json.dumps(value)[:80]}.")
    if value not in schema.get("enum", [value]):
        raise ToolError(f"`{name}` must be one of {schema['enum']}.")
    if kind == "array":
        return [conform(item, schema.get("items", {}), name) for item in value]
    if kind == "object" and "properties" in schema:
        known, required = schema["properties"], schema.get("required", [])
        if set(value) - set(known) or set(required) - set(value):
            raise ToolError(f"`{name}` takes {list(known)} and needs {required}, but got {list(value)}.")
        return {key: conform(one, known[key], key) for key, one in value.items() if one is not None or key in required}
    return value


if __name__ == "__main__":  # the process that search() starts
    print_matches(*json.load(sys.stdin))
