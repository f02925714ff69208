"""Which tasks stand, which were rewound, and the state before each. It works alike live and when a file is read."""

from dataclasses import asdict, dataclass

from agent_extras.conversations.journal import field
from tools import Json, PlanItem


@dataclass(frozen=True)
class Task:
    text: str
    undo_id: str | None = None  # None if undo cannot take its changes back
    time: float | None = None  # when it began, in seconds since 1970; None if that was not recorded
    model: str | None = None
    provider: str | None = None

    def to_record(self) -> Json:
        return {"type": "task", **asdict(self)}

    @staticmethod
    def from_record(record: Json) -> "Task":
        return Task(
            text=field(record, "text", str),
            undo_id=field(record, "undo_id", str | None),
            time=field(record, "time", int | float | None),
            model=field(record, "model", str | None),
            provider=field(record, "provider", str | None),
        )


@dataclass(frozen=True)
class Rewound:
    """What one rewind took back."""

    tasks: list[Task]  # oldest first
    files: bool  # their changes to files went too
    began_ns: int = 0  # which tells what it undid from what was undone before; 0 if that was not recorded


@dataclass(frozen=True)
class Context:
    history: list[Json]
    plan: list[PlanItem]


@dataclass
class Checkpoint:
    task: Task
    before: Context
    answer: str = ""  # filled in when a file is read


@dataclass(frozen=True)
class RewindEntry:
    checkpoints: list[Checkpoint]
    files: bool
    began_ns: int
    before: Context


class Timeline:
    def __init__(self) -> None:
        self.standing: list[Checkpoint] = []
        self.rewinds: list[RewindEntry] = []  # those that can still be reversed, the latest last

    def tasks(self) -> list[Task]:
        return [checkpoint.task for checkpoint in self.standing]

    def rewound(self) -> Rewound | None:
        if not self.rewinds:
            return None
        latest = self.rewinds[-1]
        return Rewound([checkpoint.task for checkpoint in latest.checkpoints], latest.files, latest.began_ns)

    def begin(self, task: Task, now: Context) -> None:
        self.standing.append(Checkpoint(task, now))
        self.rewinds.clear()

    def rewind(self, count: int, files: bool, began_ns: int, now: Context) -> Context:
        """Take back the last tasks. Returns the state to go to."""
        taken = self.standing[-count:]
        target = taken[0].before
        del self.standing[-count:]
        self.rewinds.append(RewindEntry(taken, files, began_ns, now))
        return target

    def unrewind(self) -> Context:
        """Reverse the latest rewind. Returns the state to go to."""
        latest = self.rewinds.pop()
        self.standing += latest.checkpoints
        return latest.before

    def follow(self, record: Json, now: Context) -> None:
        """Do what a task, rewind or unrewind record says was done."""
        if record["type"] == "task":
            self.begin(Task.from_record(record), now)
        elif record["type"] == "rewind" and self.standing:
            began_ns = field(record, "began_ns", int | None) or 0
            self.rewind(field(record, "tasks", int), field(record, "files", bool), began_ns, now)
        elif record["type"] == "unrewind" and self.rewinds:
            self.unrewind()
