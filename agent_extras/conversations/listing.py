"""Finds saved conversations, and describes each in one line."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent import UsageError, printable
from agent_extras.conversations.journal import read_records
from agent_extras.conversations.timeline import Context, Timeline
from agent_extras.folders import workspace_folder

SHORT_ID = 6  # the random characters that end an ID
# The start of a line that bears on the list, such as {"type": "task". The rest of a large file is never parsed.
TIMELINE_RECORD = re.compile(r'\{"type": ?"(conversation|task|rewind|unrewind)"')


@dataclass(frozen=True)
class Summary:
    id: str
    file: Path
    first_task: str
    last_task: str
    task_count: int
    last_used: float  # in seconds since 1970

    def label(self, width: int) -> str:
        """Such as "3f9a1c   2 h ago   3 tasks  Fix the parser → Add a test", in at most `width` columns."""
        age = describe_age(self.last_used)
        if width < 60:
            facts = f"{age:>10}  "
        else:
            tasks = "task " if self.task_count == 1 else "tasks"
            facts = f"{self.id[-SHORT_ID:]}  {age:>10}  {self.task_count:>2} {tasks}  "

        room = width - len(facts)
        if self.task_count < 2 or room < 40:
            return shorten(facts + one_line(self.first_task), width)
        last = shorten(one_line(self.last_task), room * 2 // 5)
        first = shorten(one_line(self.first_task), room - columns(f" → {last}"))
        return f"{facts}{first} → {last}"


def list_saved(root: Path, limit: int | None = None) -> list[Summary]:
    """A workspace's conversations, the one that was last used first."""
    return [summarise(file) for file in saved_files(root)[:limit]]


def summarise(file: Path) -> Summary:
    timeline = Timeline()
    no_task = "(no task)"
    try:
        for record in read_records(file, lambda warning: None, TIMELINE_RECORD.match):
            with suppress(TypeError):  # damage is reported when the conversation is opened
                timeline.follow(record, Context([], []))
    except UsageError:
        no_task = "(needs a newer gemloop)"
    except OSError as error:
        no_task = f"(cannot be read: {error.strerror})"

    tasks = timeline.tasks()
    texts = [task.text for task in tasks] or [no_task]
    return Summary(file.stem, file, texts[0], texts[-1], len(tasks), last_used(file))


def find_saved(root: Path, choice: str) -> Path:
    """The file for a number in the list, for a unique start or end of an ID, or (for "") the latest."""
    own = saved_files(root)
    numbered = {str(number): file for number, file in enumerate(own, 1)}
    if file := numbered.get(choice or "1"):
        return file
    if not choice:
        raise UsageError("This workspace has no saved conversation.")

    matches = matching(own, choice)
    if not matches and len(choice) >= SHORT_ID:  # anything shorter could match another project's by chance
        everywhere = workspace_folder("conversations", root).parent.glob("*/*.jsonl")
        matches = matching(sorted(everywhere, key=last_used, reverse=True), choice)

    ids = sorted({file.stem for file in matches})
    if not ids:
        raise UsageError(f"No saved conversation matches {choice!r}. --resume lists those of this workspace.")
    if len(ids) > 1:
        raise UsageError(f"{len(ids)} conversations match {choice!r}, such as {ids[0]} and {ids[-1]}.")
    return matches[0]  # one that has moved between workspaces has a file in each, and the newest holds it all


def saved_files(root: Path) -> list[Path]:
    return sorted(workspace_folder("conversations", root).glob("*.jsonl"), key=last_used, reverse=True)


def matching(files: list[Path], choice: str) -> list[Path]:
    return [file for file in files if file.stem.startswith(choice) or file.stem.endswith(choice)]


def last_used(file: Path) -> float:
    return file.lstat().st_mtime


def describe_age(moment: float) -> str:
    minutes = int(time.time() - moment) // 60
    hours = minutes // 60
    days = hours // 24
    if minutes < 1:
        return "just now"
    if hours < 1:
        return f"{minutes} min ago"
    if days < 2:
        return f"{hours} h ago"
    if days < 10:
        return f"{days} days ago"
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def one_line(text: str) -> str:
    return " ".join(printable(text[:2000]).split())


def columns(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)


def shorten(text: str, width: int) -> str:
    from rich.cells import set_cell_size

    if columns(text) <= width:
        return text
    return set_cell_size(text, max(width - 1, 0)).rstrip() + "…"
