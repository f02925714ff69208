"""Whether a call may run. This is the one place that decides it: read `review`, and then `decide`.

A call that needs no yes at all, such as a read inside the workspace, never gets here: its tool's rule makes no Request.
"""

import shlex
import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from agent import SAID_NO, UsageError
from agent_extras import shell
from agent_extras.session.adding import AddedFolders
from agent_extras.session.front_end import Approve, FrontEnd, Question
from agent_extras.settings.options import Options, Prefix
from agent_extras.undo import Coverage, Undo, some_of
from tools import Request

if TYPE_CHECKING:  # slow to import
    from agent_extras.sandbox import Sandbox

Mode = Literal["ask", "edits", "plan"]
Decision = bool | str | None  # yes, no, no with the reason, or nobody to ask

MODES: tuple[Mode, ...] = ("ask", "edits", "plan")
EDITS_INSIDE = "edits inside the workspace"
RUN_OUTSIDE = "Run OUTSIDE the sandbox"
ONLY_PLANNING = "You are only planning, so nothing may change yet. End with a plan, which the user can accept."


@dataclass(frozen=True)
class Verdict:
    answer: Decision
    asked: bool = False  # a person was asked, and so has seen the request
    rests_on_undo: bool = False  # allowed unasked, only because undo can take it back
    refusal: str | None = None  # for the model, unless the answer is True


# An approver answers with a plain value, so `approve` leaves its verdicts here for `review`.
VERDICTS: ContextVar[list[Verdict]] = ContextVar("verdicts")


class Permissions:
    """A Session and its sub-agents share one."""

    def __init__(
        self,
        options: Options,
        folders: AddedFolders,
        front_end: FrontEnd,
        undo: Undo | None,
        sandbox: "Sandbox | None",
        warn: Callable[[str], None],
    ) -> None:
        self.options = options
        self.folders = folders
        self.workspace = workspace = folders.workspace
        self.front_end = front_end
        self.undo = undo
        self.sandbox = sandbox
        self.warn = warn

        self.mode: Mode = "ask"
        self.granted: set[str] = set()  # by "always"
        keeps_prefixes = options.settings and options.has("allow")
        self.remembered = shell.RememberedPrefixes(workspace.root) if keeps_prefixes else None
        self.damage_is_known = False  # to the file of remembered prefixes
        self.risks_accepted: dict[str, bool] = {}  # for each path that undo does not cover in the sandbox
        self.asking = threading.RLock()  # one question at a time

        as_words([*options.allow, *options.allow_outside])  # a mistake in them shows now, and not in mid-task

    def review(self, request: Request, approve: Approve) -> Verdict:
        """The verdict on a call. `approve` is ours, unless an extra has wrapped or replaced it."""
        verdicts: list[Verdict] = []
        token = VERDICTS.set(verdicts)
        try:
            answer = approve(request)
        finally:
            VERDICTS.reset(token)

        asked = any(verdict.asked for verdict in verdicts)
        if answer is True:
            return Verdict(True, asked, rests_on_undo=bool(verdicts) and verdicts[-1].rests_on_undo)
        refusal = self.explain_unanswered(request) if answer is None else f"refused. {answer or SAID_NO}"
        return Verdict(answer, asked, refusal=refusal)

    def review_again(self, request: Request, verdict: Verdict, coverage: Coverage) -> Verdict:
        """Just before the call runs. The disk may have filled since it was allowed on the strength of undo."""
        if coverage.complete or not verdict.rests_on_undo:
            return verdict
        verdict = self.decide_without_undo(request)
        if verdict.answer is True:
            return verdict
        return replace(verdict, refusal="it could not be undone, and the user did not approve it.")

    def approve(self, request: Request, always_ask: bool = False) -> Decision:
        """As an Agent's approver."""
        verdict = self.ask_person(request) if always_ask else self.decide(request)
        VERDICTS.get([]).append(verdict)
        return verdict.answer

    def decide(self, request: Request) -> Verdict:
        if request.changes and self.options.read_only:
            return Verdict("This session is read-only (--read-only).")
        if request.changes and self.mode == "plan":
            return Verdict(ONLY_PLANNING)

        coverage = self.prepare_undo(request)

        if self.reaches_past_sandbox(request):
            # If --yes answered this, the model could step out of the sandbox whenever it liked.
            return Verdict(True) if self.is_allowed_outside(request) else self.ask_person(request)

        if coverage.complete and self.may_rest_on_undo(request, coverage):
            return Verdict(True, rests_on_undo=True)
        return self.decide_without_undo(request)

    def decide_without_undo(self, request: Request) -> Verdict:
        if self.mode == "edits" and is_ordinary_edit(request) and not self.undo:  # the person has switched undo off
            return Verdict(True)
        if request.kind == "command" and self.has_allowed_prefix(request):
            return Verdict(True)
        if self.options.yes:
            return Verdict(True)
        return self.ask_person(request)

    # The sandbox

    def reaches_past_sandbox(self, request: Request) -> bool:
        if not self.sandbox:
            return False
        if request.kind == "tool":  # an MCP server's, or the user's own, asks as usual
            return request.reach == "outside"
        # Another Agent may have been given this approver, and its commands run outside.
        return not (request.confined and (request.kind == "command" or is_ordinary_edit(request)))

    def is_allowed_outside(self, request: Request) -> bool:
        """--allow-outside is a person's yes, given in advance."""
        return shell.is_allowed(request.command, as_words(self.options.allow_outside), self.workspace)

    # undo's coverage

    def prepare_undo(self, request: Request) -> Coverage:
        """Whatever undo will not cover is said while the person can still say no."""
        if not request.changes:
            return Coverage()
        coverage = self.undo.prepare(request) if self.undo else Coverage(complete=False)
        for warning in coverage.warnings:
            self.warn(warning)
        return coverage

    def may_rest_on_undo(self, request: Request, coverage: Coverage) -> bool:
        if is_ordinary_edit(request):
            return bool(self.sandbox) or self.mode == "edits"
        return bool(self.sandbox) and request.kind == "command" and self.accepts_risks(coverage.at_risk)

    def accepts_risks(self, at_risk: list[str]) -> bool:
        """A person is asked once about each path that a confined command could destroy for good."""
        if self.options.yes or not at_risk or not self.sandbox:
            return True

        out_of_reach = self.sandbox.hidden_paths()
        exposed = [path for path in at_risk if self.workspace.resolve(path) not in out_of_reach]
        with self.asking:
            if new := [path for path in exposed if path not in self.risks_accepted]:
                risk = f"Commands can change these, and undo cannot bring them back: {some_of(new, 20)}."
                accepted = self.front_end.agrees(f"{risk}\nRun commands unasked anyway?")
                self.risks_accepted |= dict.fromkeys(new, accepted)
        return all(self.risks_accepted[path] for path in exposed)

    # Allowed prefixes

    def prefixes(self) -> list[list[str]]:
        given = as_words(self.options.allow)
        try:
            return given + (self.remembered.list() if self.remembered else [])
        except UsageError as error:
            if not self.damage_is_known:
                self.damage_is_known = True
                self.warn(str(error))
            return given

    def has_allowed_prefix(self, request: Request) -> bool:
        return shell.is_allowed(request.command or request.detail, self.prefixes(), self.workspace)

    # The person

    def ask_person(self, request: Request) -> Verdict:
        with self.asking:
            # An "always" for a change inside the sandbox says nothing about the same change outside it.
            leaves_sandbox = request.changes and self.reaches_past_sandbox(request)
            scopes = list(request.scopes) if leaves_sandbox else scopes_of(request)
            if self.granted.intersection(scopes):
                return Verdict(True)

            question = self.question_for(request, scopes)
            answer = self.front_end.ask(question)
            if answer is None:
                return Verdict(None)

            if answer.choice == "always":
                self.granted.update(scopes[:1])
            if answer.choice == "folder" and question.folder:
                self.folders.add(question.folder)
            if answer.choice == "remember":
                self.remember(question.prefixes)
            return Verdict(answer.choice != "no" or answer.reason or False, asked=True)

    def question_for(self, request: Request, scopes: Sequence[str]) -> Question:
        always = scopes[0].splitlines()[0] if scopes else ""
        can_preview = bool(request.command) and self.options.has("sandbox") and sys.platform == "linux"

        prefixes = []
        if request.kind == "command" and self.reaches_past_sandbox(request):
            request = replace(request, title=RUN_OUTSIDE)
        elif request.kind == "command" and self.remembered:
            prefixes = shell.prefixes_to_offer(request.command, self.prefixes(), self.workspace)
        can_be_undone = request.kind != "edit" or not self.undo or self.undo.prepare(request).complete
        return Question(request, always, tuple(prefixes), can_preview, self.folders.to_offer(request), can_be_undone)

    def remember(self, prefixes: Sequence[list[str]]) -> None:
        for words in prefixes:
            try:
                if self.remembered:
                    self.remembered.add(words)
            except (OSError, UsageError) as error:
                self.warn(f"{shlex.join(words)} is allowed only until you exit, as it cannot be saved: {error}")
                self.options.allow = [*self.options.allow, words]

    # Nobody there

    def explain_unanswered(self, request: Request) -> str:
        """What needed a yes, and a remedy that would really help."""
        subject = request.command or (request.detail if request.kind == "read" else request.title)
        return f"{subject[:200]!r} needs a yes, and nobody can be asked. {self.remedy_for(request)}"

    def remedy_for(self, request: Request) -> str:
        if not self.reaches_past_sandbox(request):
            offered = shell.prefixes_to_offer(request.command, self.prefixes(), self.workspace)
            if offered and request.kind == "command" and self.options.has("allow"):
                return f"--yes allows it, and so does {as_flags('--allow', offered)}."
            return "--yes allows it."

        needed = shell.prefixes_needed(request.command, as_words(self.options.allow_outside), self.workspace)
        if needed:
            flags = as_flags("--allow-outside", needed)
            return f"Only a person can let it leave the sandbox: on a terminal, or in advance with {flags}."
        return "Only a person, on a terminal, can allow what reaches past the sandbox. Work inside it."


def is_ordinary_edit(request: Request) -> bool:
    """Inside the workspace, and neither a secret nor under .git."""
    return request.kind == "edit" and request.reach == "inside"


def scopes_of(request: Request) -> list[str]:
    """The answer "always" grants the first of these. An earlier grant of any of them is a yes."""
    if request.scopes:
        return list(request.scopes)
    if is_ordinary_edit(request):
        return [EDITS_INSIDE]
    if request.kind == "command" and request.command:
        return [f"this exact command\n{request.command}"]
    if request.kind != "read" or not request.path:
        return []

    if request.reach != "outside":
        return [f"reads of {request.path}"]
    folders = [request.path, *request.path.parents] if request.path.is_dir() else request.path.parents
    return [f"reads under {folder}" for folder in folders]


def as_flags(flag: str, prefixes: list[list[str]]) -> str:
    return " ".join(f"{flag} {shlex.quote(shlex.join(words))}" for words in prefixes)


def as_words(prefixes: Sequence[Prefix]) -> list[list[str]]:
    try:
        return [shell.plain_words(prefix) if isinstance(prefix, str) else prefix for prefix in prefixes]
    except ValueError as error:
        raise UsageError(str(error)) from None
