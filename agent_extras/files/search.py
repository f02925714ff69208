"""Search runs in a process of its own: a pattern can backtrack for years, and no thread can be stopped.

search_worker.py is that process. search_listing.py gives it the files to look in, and search_prefilter.py the lines.
"""

import json
import subprocess
import sys
from pathlib import Path

import tools
from agent_extras.cancelling import interruptibly
from agent_extras.files.documents import has_document_name
from agent_extras.files.text import decode, read_start
from agent_extras.programs import start_process
from tools import Failure, ToolError, Workspace

SEARCH_SECONDS = 30.0

PACKAGE_PARENT = str(Path(__file__).resolve().parents[2])
START_WORKER = f"import sys; sys.path.insert(0, sys.argv[1]); from {__package__}.search_worker import main; main()"


def find(pattern: str, start: Path, glob: str, context: int, workspace: Workspace) -> str:
    """The lines that match, as `name:number: text`, or the files' names if the pattern is empty."""
    if not start.is_dir():
        data, _ = read_start(start)  # fails with the cause, if this is a pipe or cannot be read
        if pattern and not decode(data[:8000]) and not has_document_name(start.name):
            return Failure(f"{start.name} is not text, so it was not searched. read_file shows a document or image.")

    query = {"pattern": pattern, "start": str(start), "glob": glob, "context": context, "root": str(workspace.root)}
    worker = start_process(
        [sys.executable, "-P", "-c", START_WORKER, PACKAGE_PARENT],  # -P: import nothing from the current folder
        env=tools.command_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )

    def ask() -> tuple[bytes, bytes]:
        return worker.communicate(json.dumps(query).encode(), timeout=SEARCH_SECONDS)

    try:
        found, errors = interruptibly(ask, workspace.cancelled)
    except subprocess.TimeoutExpired:
        tools.end_processes([worker])
        found_so_far = worker.communicate()[0].decode(errors="replace")
        return Failure(found_so_far + "[Out of time. Narrow the path or pattern.]")
    finally:
        tools.end_processes([worker])

    if worker.returncode:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The search failed: {last_line}")
    return found.decode()
