"""The slash commands that need no terminal, so that an editor has them too. They return what there is to show."""

import os
import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from agent import Gemini, Notice, UsageError
from agent_extras.events import STOPS
from agent_extras.mcp_servers.trust import trust_file
from agent_extras.session import keeping
from agent_extras.session.permissions import as_words
from agent_extras.session.session import Session
from agent_extras.settings.options import THINKING_CHOICES, THINKING_LEVELS
from agent_extras.undo import FileDiff, diff_lines, some_of
from tools import ToolError

Line = tuple[str, str]  # its text, and its style

TERMINALS_OWN = ("/help", "/exit", "/resume", "/output")
CUSTOM = "/custom:"  # before the name of a skill or command that would hide one of ours
LOG_LINES = 40
NO_ARGUMENT = "That command takes no argument."
OPEN_TO_SKILLS = ("/review", "/commit")  # a skill of such a name keeps its command
PLAN_ACCEPTED = "The plan is accepted. Carry it out."


@dataclass
class Response:
    lines: list[Line] = field(default_factory=list)
    task: str = ""  # for the front end to run next
    draft: str = ""  # to put in the input line
    exit_code: int = 0


@dataclass(frozen=True)
class SlashCommand:
    description: str
    run: Callable[[str], Response]
    takes: str = ""  # a hint at its argument; with none, an argument is refused

    def __call__(self, words: str) -> Response:
        """Raises UsageError with what to do."""
        if words.strip() and not self.takes:
            raise UsageError(NO_ARGUMENT)
        return self.run(words.strip())


def slash_commands(session: Session) -> dict[str, SlashCommand]:
    table = [
        # name, the extra that it belongs to, function, argument, description
        ("/clear", "", clear, "", "start a new conversation"),
        ("/model", "", model, "[NAME]", "show the model, or switch to the one named"),
        ("/thinking", "introspection", thinking, "[LEVEL]", "show or set how hard the model thinks"),
        ("/plan", "allow", plan, "[TASK]", "work read-only, towards a plan that you can accept"),
        ("/allow", "allow", allow, "[WORDS | revoke WORDS]", "list, add or revoke commands that run unasked"),
        ("/check", "check", check, "[CMD | off]", "set the command that must pass, or run it now"),
        ("/add-dir", "allow", add_dir, "[FOLDER]", "make a further folder part of the workspace, or list them"),
        ("/diff", "undo", diff, "[PATH… | all]", "show the changes of the last task, of some paths, or all"),
        ("/undo", "undo", undo, "[PATH…]", "take back the last task's changes, or just these paths"),
        ("/redo", "undo", redo, "", "reverse the last /undo or /rewind"),
        ("/review", "undo", review, "", "keep or drop the last task's changes, hunk by hunk"),
        ("/commit", "undo", commit, "[MESSAGE]", "commit this conversation's changes, and none of your own"),
        ("/recover", "undo", recover, "[PATH]", "list what undo has taken away, or bring a file back"),
        ("/rewind", "conversations", rewind, "[N [keep]]", "take back the last N tasks, conversation and files"),
        ("/compact", "compaction", compact, "[WORDS]", "summarise the older part, keeping what you name"),
        ("/jobs", "jobs", jobs, "[log ID | stop ID]", "list the jobs, read the log of one, or stop it"),
        ("/tools", "introspection", list_tools, "", "list the tools"),
        ("/mcp", "mcp_servers", list_servers, "[forget]", "list the MCP servers, or forget the yes to .mcp.json"),
    ]
    commands = {
        name: SlashCommand(description, partial(function, session), takes)
        for name, extra, function, takes, description in table
        if is_offered(session, name, extra)
    }
    for name, skill in session.shared.skills.items():
        description = " ".join(skill.description.split())[:70]
        is_taken = f"/{name}" in commands or f"/{name}" in TERMINALS_OWN
        command = SlashCommand(description, partial(use_skill, session, name), skill.hint)
        commands[f"{CUSTOM}{name}" if is_taken else f"/{name}"] = command
    return commands


def is_offered(session: Session, name: str, extra: str) -> bool:
    return session.options.has(extra) and not (name in OPEN_TO_SKILLS and name[1:] in session.shared.skills)


def plainly(*texts: str, exit_code: int = 0) -> Response:
    return Response([(text, "") for text in texts], exit_code=exit_code)


def split(words: str) -> list[str]:
    try:
        return shlex.split(words.replace(os.sep, "/"))  # on Windows, a backslash is no escape
    except ValueError:  # such as an apostrophe in a name
        return [words]


def clear(session: Session, _: str) -> Response:
    session.agent.clear()
    return Response([("A new conversation.", "dim")])


def model(session: Session, name: str) -> Response:
    if len(name.split()) > 1:
        raise UsageError("/model takes one name.")
    session.agent.model.name = name or session.agent.model.name
    return plainly(f"Model: {session.agent.model.name}")


def thinking(session: Session, level: str) -> Response:
    current = session.agent.model
    levels = THINKING_LEVELS if isinstance(current, Gemini) else THINKING_CHOICES
    if level.lower() in (*levels, "default"):
        current.thinking = None if level.lower() == "default" else level.lower()
    elif level:
        raise UsageError(f"The level must be {', '.join(levels)} or default.")
    return plainly(f"Thinking: {current.thinking or 'default'}")


def plan(session: Session, task: str) -> Response:
    if session.mode == "plan" and not task:
        session.mode = "ask"
        return plainly("Planning is off.")

    session.mode = "plan"
    return Response([("Planning: nothing changes until you accept a plan. /plan ends it.", "dim")], task=task)


def allow(session: Session, words: str) -> Response:
    remembered = session.permissions.remembered
    if not remembered:
        raise UsageError("This session remembers no commands.")

    verb, _, rest = words.partition(" ")
    if verb in ("revoke", "remove"):
        return revoke(session, rest.strip())
    if words:
        [prefix] = as_words([rest if verb == "add" else words])
        remembered.add(prefix)
        return plainly(f"Allowed in this workspace, for good: {shlex.join(prefix)}")

    lines = [f"{number:>2}  {shlex.join(prefix)}" for number, prefix in enumerate(remembered.list(), 1)]
    lines += [f"    {shlex.join(prefix)}  (--allow)" for prefix in as_words(session.options.allow)]
    lines += [f"    {' '.join(scope.split())}  (until you exit)" for scope in sorted(session.permissions.granted)]
    response = plainly(*lines or ["No command is allowed in advance."])
    response.lines.append(("/allow WORDS adds one. /allow revoke WORDS, or its number, takes one back.", "dim"))
    return response


def revoke(session: Session, words: str) -> Response:
    remembered = session.permissions.remembered
    assert remembered
    numbered = {str(number): prefix for number, prefix in enumerate(remembered.list(), 1)}
    [prefix] = as_words([numbered.get(words, words)])
    if not remembered.remove(prefix):
        raise UsageError(f"{shlex.join(prefix)} is not remembered. /allow lists those that are.")
    return plainly(f"Revoked: {shlex.join(prefix)}")


def check(session: Session, command: str) -> Response:
    if command:
        session.set_check(None if command == "off" else command)
        return plainly(
            f"Each task now ends with the check: {command}" if session.options.check else "The check is off."
        )

    done = session.check()
    outcome = (f"passed {done.command}", "green") if done.passed else (f"failed {done.command}", "red")
    output = [(f"  {line}", "dim") for line in done.report.splitlines()]
    return Response([*output, outcome], exit_code=0 if done.passed else STOPS["check_failed"][0])


def add_dir(session: Session, words: str) -> Response:
    for folder in [words] if os.path.isdir(session.agent.workspace.resolve(words)) and words else split(words):
        session.add_dir(folder.removeprefix("@"))
    return plainly(
        "The workspace:", *(f"  {one}" for one in [session.agent.workspace.root, *session.control.added_folders])
    )


def diff(session: Session, words: str) -> Response:
    return Response(list(diff_lines(changes_for(session, words))))


def changes_for(session: Session, words: str) -> list[FileDiff]:
    return session.diff(whole_conversation=True) if words == "all" else session.diff(*paths_in(session, words))


def undo(session: Session, words: str) -> Response:
    outcome = session.undo_own(*paths_in(session, words))
    return plainly(*outcome.lines(), exit_code=outcome.exit_code)


def paths_in(session: Session, words: str) -> list[str]:
    """They may be quoted, or completed with @. All the words together may also be one name with spaces."""
    was_changed = " " in words and session.require_undo().diff([words])
    if words and (session.agent.workspace.resolve(words).exists() or was_changed):
        return [words]
    return [path if session.agent.workspace.resolve(path).exists() else path.removeprefix("@") for path in split(words)]


def recover(session: Session, words: str) -> Response:
    is_one_name = any(f"{version.path}/".startswith(f"{words}/") for version in session.recover().versions)
    recovery = session.recover(*([words] if is_one_name else paths_in(session, words)))
    return plainly(*recovery.lines(), exit_code=recovery.exit_code)


def redo(session: Session, _: str) -> Response:
    outcome = session.redo()
    return plainly(*outcome.lines(), exit_code=outcome.exit_code)


def review(session: Session, _: str, choose: keeping.Choose | None = None) -> Response:
    def ask(heading: str, diff: str) -> keeping.Choice:
        """It asks whether to drop, since the answer is no where nobody can be asked."""
        return "no" if session.front_end.agrees("Drop this change?", heading, diff) else "yes"

    if not (hunks := session.review()):
        return plainly("There is no change to review.")
    return plainly(*keeping.dropped_lines(session.drop(keeping.walk_through(hunks, choose or ask)), len(hunks)))


def commit(
    session: Session, message: str, handed_over: Callable[[], AbstractContextManager[None]] = nullcontext
) -> Response:
    if not message:
        draft = session.draft_commit()
        if not draft.files:
            return plainly(*keeping.commit_lines(draft))
        message, title = draft.message, f"To commit: {some_of(draft.files, 20)}"
        if not (message and session.front_end.agrees("Use this message? Say no to edit it.", title, message)):
            return Response([("Nothing is committed yet. /commit MESSAGE does it.", "dim")], draft=f"/commit {message}")

    with handed_over():  # signing may ask for a passphrase
        return plainly(*keeping.commit_lines(session.commit(message)))


def rewind(session: Session, words: str) -> Response:
    match words.split():
        case []:
            newest_first = reversed(session.conversation.tasks())
            lines = [f"{n:>2}  {' '.join(task.text.split())[:90]}" for n, task in enumerate(newest_first, 1)]
            return plainly(*lines, "/rewind N takes back the last N. /rewind N keep leaves the files as they are.")
        case [number] | [number, "keep"] as given if number.isdecimal():
            done = session.rewind(int(number), keep_files="keep" in given)
            return Response([(line, "") for line in done.lines()], draft=done.text, exit_code=done.exit_code)
    raise UsageError("/rewind takes the number of tasks, and then `keep` if the files are to stay.")


def compact(session: Session, words: str) -> Response:
    return plainly(*(event.text for event in session.compact(words) if isinstance(event, Notice)))


def jobs(session: Session, words: str) -> Response:
    registry = session.shared.jobs
    match words.split():
        case []:
            return plainly(*[line for job in registry.all for line in job.lines] or ["There are no jobs."])
        case ["log" | "stop" as action, number] if number.isdecimal():
            try:
                job = registry.find(int(number))
            except ToolError as error:
                raise UsageError(str(error)) from None
            if action == "stop":
                session.stop_job(job.id)
                return plainly(job.status)
            last_lines = [line[:500] for line in session.job_output(job.id).split("\n")[-LOG_LINES:]]
            return plainly(*job.lines, *last_lines, f"Its whole log: {job.run.log.file}")
    raise UsageError("/jobs takes `log ID` or `stop ID`.")


def list_tools(session: Session, _: str) -> Response:
    response = Response()
    for tool in session.agent.tools.values():
        response.lines += [(tool.name, "bold"), (f"  {' '.join(tool.description.split())[:160]}", "dim")]
    return response


def list_servers(session: Session, words: str) -> Response:
    if words == "forget":
        trust_file(session.agent.workspace.root).unlink(missing_ok=True)
        return plainly("From the next start, the servers of .mcp.json need a yes.")
    if words:
        raise UsageError("/mcp takes no argument but `forget`.")

    session.get_ready()
    session.shared.servers.update_tools(session.agent.tools, session.agent.workspace.cancelled)
    return plainly(*session.shared.servers.describe())


def use_skill(session: Session, name: str, words: str) -> Response:
    return Response(task=session.use_skill(name, words))
