"""A receipt as people read it. It is made from the result's fields alone, so a replayed trace shows the same."""

from agent_extras.commands.output import title_of
from agent_extras.receipt.checks import check_lines
from agent_extras.undo.changes import KINDS, FileDiff, on_one_line, some_of, summary_lines
from agent_extras.undo.reports import BETWEEN_CALLS, IN_THE_BACKGROUND, OVERLAPPED
from tools import Json

# The answer stands above the receipt, and should still be on the screen.
MOST_FILE_LINES = 8
MOST_COMMAND_LINES = 4


def receipt_lines(fields: Json) -> list[str]:
    lines = [*file_lines(fields), *caveats(fields), *outcome_lines(fields), *check_lines(fields)]
    return [on_one_line(line) for line in lines]


def file_lines(fields: Json) -> list[str]:
    counts = {path: (added, removed) for path, (added, removed) in fields.get("changed_lines", {}).items()}
    if "deleted" not in fields:
        return older_file_lines(fields.get("changed_files", []), counts)

    # A plain move has counts under both of its paths, as a whole file removed and added. They are not shown.
    counts = {path: count for path, count in counts.items() if fields["moved"].get(path) not in counts}
    not_undoable = set(fields["not_undoable"])
    repositories = changed_repositories(fields)
    diffs = [
        FileDiff(kind, path, fields["moved"].get(path), counts.get(path), covered=path not in not_undoable)
        for kind in KINDS
        for path in fields[kind]
        if path not in repositories
    ]
    lines = [line for line, _ in summary_lines(diffs, MOST_FILE_LINES)]
    if len(lines) < len(diffs):
        lines[-1] += " (/diff shows all)"
    return lines


def changed_repositories(fields: Json) -> list[str]:
    """A commit is everyday work, and does not belong among the files."""
    return [path for path in fields.get("edited", []) if path.split("/")[-2:] == [".git", ""]]


def older_file_lines(paths: list[str], counts: dict[str, tuple[int, int]]) -> list[str]:
    """Older traces do not tell one kind of change from another."""
    shown = paths[:MOST_FILE_LINES]
    lines = [f"changed {path}" + (" +{} -{}".format(*counts[path]) if path in counts else "") for path in shown]
    if len(shown) < len(paths):
        lines.append(f"changed {len(paths) - len(shown):,} more files")
    return lines


def caveats(fields: Json) -> list[str]:
    """What the list of files does not show."""
    lines = []
    if repositories := changed_repositories(fields):
        lines.append(f"git's own records changed, in {some_of(repositories, 3)} (undo does not take that back)")
    if outside := fields.get("changed_outside"):
        lines.append(f"changed {some_of(outside, 3)} (undo does not reach there)")
    if meanwhile := fields.get("changed_between_calls"):
        lines.append(f"changed between calls: {some_of(meanwhile, 3)}")
    if fields.get("overlapped"):
        lines.append(OVERLAPPED)

    reasons = fields.get("changes_unknown_because", [])
    if reasons and set(reasons) <= {IN_THE_BACKGROUND, BETWEEN_CALLS}:  # every call was watched all the same
        known = (
            [] if any(fields.get(name) for name in ("changed_files", *KINDS)) else ["its calls changed no watched file"]
        )
        if IN_THE_BACKGROUND in reasons:
            known.append("a process in the background is still running, and may change files")
        return [*lines, "; ".join(known)] if known else lines
    if not fields.get("changes_known", True):
        return [*lines, "what commands changed here is not known" + (f": {'; '.join(reasons)}" if reasons else "")]

    has_changes = lines or any(fields.get(name) for name in ("changed_files", *KINDS))
    if has_changes or "changed_files" not in fields:
        return lines
    if unwatched := fields.get("unwatched"):
        return [f"no watched file changed (not watched: {some_of(unwatched, 3)})"]
    return ["no file in the workspace changed"]


def outcome_lines(fields: Json) -> list[str]:
    lines = []
    if failed_edits := fields.get("failed_edits"):
        lines.append(f"could not edit {some_of(failed_edits, 3)}")

    jobs = fields.get("jobs", [])
    if "commands" in fields:
        as_jobs = [outcome_of(job) for job in jobs]
        lines += command_lines([run for run in fields["commands"] if outcome_of(run) not in as_jobs])
    else:
        lines += [f"failed {title_of(command)}" for command in dict.fromkeys(fields.get("failed_commands", []))]

    lines += job_lines(jobs)
    if fields.get("changed_after_last_command"):
        lines.append("files changed after the last command ran")
    if fields.get("attempts", 1) > 1:
        lines.append(f"took {fields['attempts']} attempts; the files are the last one's, the commands are of all")
    return lines


def outcome_of(run: Json) -> tuple[object, ...]:
    return run["command"], run["exit_code"], run.get("cause")


def command_lines(commands: list[Json]) -> list[str]:
    """Each command's last outcome. If there are many, the last one and the latest failures are shown."""
    failures_last = sorted(commands[:-1], key=has_failed) + commands[-1:]
    shown = commands if len(commands) <= MOST_COMMAND_LINES else failures_last[1 - MOST_COMMAND_LINES :]

    lines = []
    if hidden := [run for run in commands if run not in shown]:
        failures = sum(map(has_failed, hidden))
        lines.append(f"ran {len(hidden):,} other commands" + (f", of which {failures:,} failed" if failures else ""))

    return lines + [command_line(run) for run in commands if run in shown]


def has_failed(run: Json) -> bool:
    return run["exit_code"] != 0 or "cause" in run


def command_line(run: Json) -> str:
    command = title_of(run["command"])
    if "cause" in run:
        return f"failed {command} ({run['cause']})"
    if run.get("outcome") == "unknown":
        return f"ran {command}"
    outcome = {0: "passed", None: "timed out"}.get(run["exit_code"], "failed")
    return f"{outcome} {command}"


def job_lines(jobs: list[Json]) -> list[str]:
    """Of many, those that have ended well or were stopped are the first to be left out."""
    shown = sorted(jobs, key=lambda job: has_failed(job) and not job.get("stopped"))[-MOST_COMMAND_LINES:]
    lines = [f"{len(jobs):,} jobs, among them (/jobs shows all):"] if len(shown) < len(jobs) else []
    return lines + [job_line(job) for job in jobs if job in shown]


def job_line(job: Json) -> str:
    command = title_of(job["command"])
    if "cause" in job:
        return f"job {job['id']} failed: {command} ({job['cause']})"
    outcome = {None: "running", 0: "ended"}.get(job["exit_code"], f"failed with exit code {job['exit_code']}")
    return f"job {job['id']} {'stopped' if job.get('stopped') else outcome}: {command}"
