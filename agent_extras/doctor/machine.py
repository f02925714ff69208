"""The checks that need no key and send nothing. No MCP server is started."""

import os
import platform
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path

from agent import UsageError, __version__
from agent_extras.doctor.findings import Diagnoses, Diagnosis, attempt
from agent_extras.folders import settings_folder, workspace_folder
from agent_extras.instructions import read_personal, read_project
from agent_extras.mcp_servers import configured_servers
from agent_extras.receipt import own_prices
from agent_extras.sandbox import Sandbox, run_preview
from agent_extras.settings.keys import Warn
from agent_extras.settings.options import Options
from agent_extras.settings.other_agents import unused_files
from agent_extras.skills import find_skills
from agent_extras.undo import Undo
from tools import Request, Workspace, shell_argv

LIBRARIES = ("google-genai", "httpx2", "prompt-toolkit", "rich", "mcp", "agent-client-protocol", "pillow", "pypdf")


def check_machine(root: Path, options: Options) -> Diagnoses:
    yield Diagnosis("ok", "gemloop", f"{__version__}, Python {platform.python_version()}, {platform.platform()}")
    yield Diagnosis("ok", "libraries", ", ".join(map(version_of, LIBRARIES)))
    yield Diagnosis("ok", "workspace", f"{root}, with the shell {shell_argv('', root)[0]}")
    yield attempt("settings", settings_files)

    yield from listed("instructions", lambda warn: instructions(root, warn))
    yield from listed("skills", lambda warn: (f"/{name}" for name in find_skills(Workspace(root), warn, own=True)))
    yield from listed("servers", lambda warn: servers(root, options, warn))
    yield from (Diagnosis("note", "other agents", line) for line in unused_files(root))

    yield attempt("sandbox", lambda: try_sandbox(root), is_needed=options.sandbox)
    yield attempt("preview", lambda: try_preview(root), is_needed=False)
    yield attempt("undo", lambda: try_undo(root))


def listed(subject: str, find: Callable[[Warn], Iterator[str]]) -> Diagnoses:
    """What is found, then a line for each thing that is left out."""
    warnings: list[str] = []
    yield attempt(subject, lambda: ", ".join(find(warnings.append)) or "none")
    for warning in warnings:
        is_remark = warning.startswith("MCP server ") and "not started" not in warning
        yield Diagnosis("note" if is_remark else "FAIL", subject, warning)


def version_of(library: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return f"{library} {metadata.version(library)}"
    return f"no {library}"


def settings_files() -> str:
    own_prices()
    folder = settings_folder()
    files = sorted([*folder.glob("*"), *folder.glob("extras/*.py")])
    return f"{folder}: {', '.join(file.relative_to(folder).as_posix() for file in files) or 'no files'}"


def instructions(root: Path, warn: Warn) -> Iterator[str]:
    for found in (read_personal(), read_project(root)):
        for warning in found.warnings:
            warn(warning)
        yield from map(str, found.texts)


def servers(root: Path, options: Options, warn: Warn) -> Iterator[str]:
    """Only names are shown, since arguments and addresses may hold tokens."""
    files = [Path(file) for file in options.mcp_config]
    for name, entry in configured_servers(root, files, True, warn, lambda *question: True).items():
        program = "" if entry.get("url") else entry["command"]
        is_relative = "cwd" in entry and os.path.dirname(program)  # to a folder that is the server's own
        if program and not is_relative and not shutil.which(program, path=entry.get("env", {}).get("PATH")):
            warn(f"MCP server {name}: not started. Its program is not found. Install it, or give its path.")
        yield name


@contextmanager
def scratch_in(root: Path) -> Iterator[Path]:
    """On the workspace's own disk. It looks like a repository, so that the project's ignore rules do not apply."""
    with tempfile.TemporaryDirectory(prefix="gemloop-doctor-", dir=root) as name:
        folder = Path(name)
        (folder / ".git").mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(workspace_folder("undo", folder), ignore_errors=True)


def try_sandbox(root: Path) -> str:
    with ExitStack() as stack:
        Sandbox(root).start(stack)
    return "a confined command ran"


def try_preview(root: Path) -> str:
    with scratch_in(root) as folder:
        preview = run_preview("echo new > new.txt", folder, threading.Event())
    if preview.created != ["new.txt"]:
        raise UsageError(f"A previewed command made no file. It said: {preview.output}")
    return "a command ran on an overlay"


def try_undo(root: Path) -> str:
    with scratch_in(root) as folder:
        before = {"edited.txt": "old", "deleted.txt": "kept"}
        for name, text in before.items():
            (folder / name).write_text(text)

        warnings: list[str] = []
        undo = Undo(folder, warnings.append)
        undo.begin_task("A trial")
        with undo.watch(Request("command", "A trial", ""), lambda: False) as coverage:
            (folder / "edited.txt").write_text("new")
            (folder / "deleted.txt").unlink()
            (folder / "created.txt").write_text("made")

        lines = undo.undo(agrees=lambda question: False).lines()
        if {file.name: file.read_text() for file in folder.glob("*.txt")} != before:
            raise UsageError(" ".join(["The files did not come back.", *coverage.warnings, *warnings, *lines]))
    return "an edit, a deletion and a new file were taken back on this disk"
