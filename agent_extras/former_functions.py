"""Released names that gemloop no longer uses, each kept as one line over today's code. See former_names.py."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from agent import ModelError
from agent_extras.files import search_listing
from agent_extras.models.faults import Fault, classify_fault, classify_raised
from tools import Workspace, find_program, override

TOKEN_KINDS = ("input", "cached", "output", "thought")
RESULT_BYTES = 50_000
Function = TypeVar("Function")


def abler(name: str, plain: Any) -> Any:
    return override({"Parts": "FullParts", "judge": "classify_error"}.get(name, name), plain)


def classify(status: int | None, body: object, retry_after: str = "") -> ModelError:
    return classify_fault(Fault.of(status, body, retry_after))


def classify_exception(error: Exception, reached: bool) -> ModelError:
    return classify_raised(error, reached, "")


def ask_never(workspace: Workspace, /, **_: object) -> None:
    return None


def is_read_only(words: list[str], workspace: Workspace) -> bool:
    return workspace.parts.only_reads(shlex.join(words))


def git_program() -> str:
    return find_program("git", Path.cwd()) or "git"


def files_under(folder: Path) -> Iterator[Path]:
    return map(Path, search_listing.files_under(folder, folder))
