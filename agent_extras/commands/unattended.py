"""Telling that a command wanted an editor or input, which run_command does not have."""

import re

NO_EDITOR = "gemloop: no editor was opened, so git goes on with the text as it was"
# git's editors succeed at once, as in tools.UNATTENDED. But these say so, or `git rebase -i` would pass for done.
GIT_EDITORS = dict.fromkeys(["GIT_EDITOR", "GIT_SEQUENCE_EDITOR"], f"echo '{NO_EDITOR}' >&2; true")

COMPLAINT = re.compile(
    r"""EOFError | EOF\ when\ reading | /dev/tty | Inappropriate\ ioctl | BdbQuit | force\ closed\ the\ prompt
    | not\ (a|from\ a|to\ a|an?\ interactive)\ (tty|terminal) | (tty|terminal)\ (is\ )?(required|prompts\ disabled)
    | (requires|needs|must\ be|no)\ (an?\ )?(interactive\ )?(tty|terminal)\b | non-?interactive\ mode
    | [\[(]y(es)?/no?\b | :\ (\(.*\)\ )?(Aborted!)?\s*\Z
    | editor\W+false | \bfalse\W+(exited|editing\ failed) | problem\ with\ the\ editor""",
    re.VERBOSE | re.IGNORECASE,
)
OPEN_PROMPT = re.compile(r"(?i)([:?>] |[:?] [\[(].*[\])] ?|\(Pdb\) \n?|y(es)?/no?[\])]:? ?)\Z")  # such as "Name: "
SHELL_READ = re.compile(r"([^<|]*[;&\n] *)?read\b[^<]*")  # which shows no prompt without a terminal

ADVICE = "[It seems to have wanted an editor or input, and got none. Give that by a flag or a file, or use start_job.]"


def wanted_a_person(command: str, output: str, failed: bool) -> bool:
    end = output[-1000:]
    complained = failed and COMPLAINT.search(end)
    return bool(NO_EDITOR in output or complained or OPEN_PROMPT.search(end) or SHELL_READ.fullmatch(command[:2000]))
