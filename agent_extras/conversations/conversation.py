"""One agent's conversation: saved as it happens, taken up again, and rewound."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from agent import Agent, Event, Notice, Result, Text, Thought, ToolCall, ToolResult, UsageError
from agent_extras.conversations.change_tracker import ChangeTracker
from agent_extras.conversations.journal import Journal
from agent_extras.conversations.listing import find_saved
from agent_extras.conversations.loading import Saved, mended
from agent_extras.conversations.provenance import Provenance
from agent_extras.conversations.timeline import Context, Rewound, Task, Timeline
from agent_extras.folders import state_folder
from tools import Json, PlanItem


@dataclass(frozen=True)
class Resumed:
    id: str
    first_task: str  # "" if no task stands, and likewise the next two
    last_task: str
    last_answer: str
    came_from: str | None  # the workspace in which it was last used, if that is another
    context_tokens: int  # at the last request; an estimate if it was compacted or rewound after that
    cost_usd: float | None  # of all its tasks so far; None if unknown
    saved_ns: int  # when it was last written
    changed_files: set[str]  # by its tasks


class Conversation:
    """With save=False nothing is written, and everything else works as usual."""

    def __init__(self, agent: Agent, redact: Callable[[str], str], warn: Callable[[str], None], save: bool) -> None:
        self.agent = agent
        self.redact = redact
        self.warn = warn
        self.wants_saving = save
        self.reset()

    def reset(self) -> None:
        self.journal = Journal(self.agent.workspace.root, self.redact)
        self.tracker = ChangeTracker()
        self.timeline = Timeline()
        self.saving = self.wants_saving  # until a write fails, or it is closed
        self.failed = False
        self.streamed: list[Text | Thought] = []  # pieces of one kind that are not yet written
        self.latest_call = ""  # its ID

    @property
    def id(self) -> str:
        return self.journal.file.stem

    @property
    def is_saved(self) -> bool:
        """Whether `--resume ID` would bring it all back."""
        return self.wants_saving and not self.failed and self.journal.has_file

    # Saving

    def begin_task(self, text: str, undo_id: str | None, model: str, provider: str | None = None) -> None:
        """Call this before the task or its attachments enter the history: a rewind comes back to this moment."""
        task = Task(text, undo_id, round(time.time(), 3), model, provider)
        self.save_all()
        self.timeline.begin(task, self.tracker.state())
        self.write([task.to_record()])

    def record_model(self, model: str, provider: str) -> None:
        """For a history that begins before any task, and must not go to another provider either."""
        self.write([{"type": "model", "model": model, "provider": provider}])

    def record(self, event: Event) -> None:
        if isinstance(event, ToolCall | ToolResult):
            self.latest_call = event.id

        if isinstance(event, Text | Thought):
            if self.streamed and type(event) is not type(self.streamed[0]):
                self.write([])
            self.streamed.append(event)
        elif isinstance(event, Notice) and not self.journal.stream:
            return  # a notice alone is no reason to touch a file
        elif isinstance(event, Notice | Result):  # whatever changes older steps, as compaction does, says so
            self.write([*self.all_changes(), event.to_json()])
        else:
            self.write([*self.recent_changes(), event.to_json()])

    def save(self) -> None:
        """Write the new steps, the latest call's result and the plan. Call this before each wait.

        An older step that is changed silently is written when the task ends.
        """
        self.write(self.recent_changes())

    def save_all(self) -> None:
        self.write(self.all_changes())

    def recent_changes(self) -> list[Json]:
        steps = self.tracker.recent_changes(self.agent.history, self.latest_call)
        return steps + self.tracker.plan_changes(self.agent.workspace.plan)

    def all_changes(self) -> list[Json]:
        return self.tracker.all_changes(self.agent.history) + self.tracker.plan_changes(self.agent.workspace.plan)

    def write(self, records: list[Json]) -> None:
        if self.streamed:  # joined, the pieces take less room, and a key is found that came in two of them
            text = "".join(piece.text for piece in self.streamed)
            records = [{"type": self.streamed[0].type, "text": text}, *records]
            self.streamed.clear()

        if not records or not self.saving:
            return
        try:
            self.journal.append(records)
        except OSError as error:
            self.saving = False
            self.failed = True
            self.warn(f"This conversation cannot be saved in {state_folder()}: {error.strerror or error}.")

    def close(self) -> None:
        self.save_all()
        self.saving = False
        self.journal.close()

    def start_new(self) -> None:
        """Leave this conversation as it stands, and begin another with an empty history and plan."""
        if self.agent.history:  # if it has been cleared already, that is not a change to this conversation
            self.save_all()
        self.journal.close()
        self.reset()
        self.set_state([], [])

    # Resuming

    def resume(self, choice: str, accept: Callable[[Provenance | None], None] = lambda held: None) -> Resumed:
        """Take up a saved conversation: by its number in the list, by its ID, or (for "") the latest.

        `accept` is called before anything changes, and may refuse it by raising.
        """
        root = self.agent.workspace.root
        self.save_all()  # the one chosen may be this very one
        try:
            file = find_saved(root, choice.strip())
            saved = Saved(file, self.warn)
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None

        accept(saved.provenance)

        last_workspace = saved.workspace
        same_workspace = last_workspace == self.redact(str(root))
        if last_workspace and not same_workspace:
            saved.move_to(str(root))

        self.start_new()
        self.journal.carry_on_from(file, saved.size, same_workspace)
        self.tracker.start_from(saved.steps, saved.plan, saved.next_number)
        self.timeline = saved.timeline
        self.set_state(mended(self.tracker.steps), saved.plan)

        standing = self.timeline.standing
        return Resumed(
            id=self.id,
            first_task=standing[0].task.text if standing else "",
            last_task=standing[-1].task.text if standing else "",
            last_answer=standing[-1].answer if standing else "",
            came_from=None if same_workspace else last_workspace,
            context_tokens=saved.context_tokens(),
            cost_usd=saved.cost_usd,
            saved_ns=saved.saved_ns,
            changed_files=saved.changed_files,
        )

    # Going back

    def tasks(self) -> list[Task]:
        """Those that stand now, oldest first."""
        return self.timeline.tasks()

    def last_tasks(self, n: int) -> list[Task]:
        """Those that `rewind(n)` would take back."""
        tasks = self.tasks()
        if not tasks:
            raise UsageError("This conversation has no task to take back.")
        if not 1 <= n <= len(tasks):
            raise UsageError(f"The number of tasks to take back must be from 1 to {len(tasks)}.")
        return tasks[-n:]

    def rewind(self, n: int, files: bool = False, began_ns: int = 0) -> list[Task]:
        """Go back to just before the nth last task. The other arguments only note what the caller did to the files."""
        tasks = self.last_tasks(n)
        self.save_all()
        target = self.timeline.rewind(n, files, began_ns, self.tracker.state())
        self.go_to(target, {"type": "rewind", "tasks": n, "files": files, "began_ns": began_ns})
        return tasks

    def rewound(self) -> Rewound | None:
        """What `unrewind` would bring back."""
        return self.timeline.rewound()

    def unrewind(self) -> list[Task]:
        """Reverse the latest rewind, which is possible until a new task begins."""
        rewound = self.rewound()
        if not rewound:
            raise UsageError("There is no rewind to reverse.")

        self.save_all()
        self.go_to(self.timeline.unrewind(), {"type": "unrewind"})
        return rewound.tasks

    def go_to(self, state: Context, why: Json) -> None:
        self.set_state(mended([dict(step) for step in state.history]), state.plan)
        self.write([why, *self.all_changes()])

    def set_state(self, history: list[Json], plan: list[PlanItem]) -> None:
        self.agent.history = history
        self.agent.workspace.plan = list(plan)
        self.agent.workspace.seen.clear()  # what the model has read may no longer be before its eyes
