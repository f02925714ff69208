"""A shell's exit code is only that of its last command, so `pytest | tail` ends with 0 whatever the tests do.

pipefail and errexit would change what a command does. So bash is only watched: a trap notes each command and each
pipeline's exit codes, and prints them at the end, as an escape code that is taken out of the output.
"""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WATCHER = r"""unset BASH_ENV
{users_own}
if [[ $BASH_EXECUTION_STRING == {command} ]]; then  # a launcher may start a shell of its own first
    __gemloop_notes=() __gemloop_note='__gemloop_notes+=("${{PIPESTATUS[*]}}" "${{BASH_COMMAND:0:60}}")'
    __gemloop_report() {{
        local IFS=$'\037'
        [[ -p /dev/stdout || -t 1 ]] && printf '\e]gemloop;%s\a' "${{__gemloop_notes[*]//[[:cntrl:]]/ }}"
    }}
    trap '{{ __gemloop_report || :; }} 2>/dev/null' EXIT
    trap "{{ $__gemloop_note; (( \${{#__gemloop_notes[@]}} < {most_notes} )) || trap - DEBUG EXIT; }} 2>/dev/null" DEBUG
fi
"""
MOST_NOTES = 400  # a long loop is not slowed, and its outcome is unknown
REPORT_START, REPORT_END = b"\x1b]gemloop;", b"\a"
LONGEST_REPORT = 65_536
ONLY_THE_LAST = "The 0 is only the last command's exit code."

QUOTED = re.compile(
    r"""<<-?[ ]*['"]?(\w+)['"]? ([^\n]*) \n.*?\n\t*\1(?=\n|$)   # a here-document, and the rest of its first line
      | '[^']*' | "(?:[^"\\]|\\.)*" | \\. | (?<!\S)\#[^\n]*""",
    re.DOTALL | re.VERBOSE,
)
AMPERSAND = r"(?<![&<>|;\\])&(?![&>])"  # as in `make &`, but not `a && b` or `2>&1`
CAN_HIDE = re.compile(rf"[|;\n`(]|{AMPERSAND}")  # anything but && and redirections
DISTURBS_THE_TRAP = re.compile(r"\$\{?_\b|\b(trap|exec)\b|\bset +(-\w*[vT]|-o +(verbose|functrace))")
# The trap does not see into these, so its notes cannot be matched to commands.
SUBSHELL = re.compile(r"(?<![$<>=(])\(|(\}|\b(done|fi|esac))[^;|\n]*\|(?!\|)|\| *(\{|while|for|if)|" + AMPERSAND)
SUBSTITUTION = re.compile(r"[$<>]\((?!\()|`")
INNER_SHELL = re.compile(r"\b(?:(?:ba|da|z)?sh +-\w*c|eval) .*[|;\n]", re.DOTALL)
HEADING = re.compile(r"(for|case|select) ")  # which is noted as a command, but has no exit code

ANSWER_WITH_ONE = {"[", "[[", "((", "test", "grep", "egrep", "rg", "which", "command", "diff", "cmp", "pgrep", "pkill"}
ANSWER_WITH_ONE |= {"kill", "read"}
READER_HAD_ENOUGH = 141  # SIGPIPE, as in `yes | head`
BROKEN_PIPE = re.compile(rb"BrokenPipeError|EPIPE|Broken pipe")  # Python and Node say so instead, and exit with 1
INTO_HEAD = re.compile(r"\| *head\b")


@dataclass(frozen=True)
class Finding:
    """What is known of the work in a command line that ended with 0."""

    passed: bool = False
    failed_part: str = ""  # such as: pytest -q exited with 1
    is_failure: bool = False  # rather than a doubt


PASSED = Finding(passed=True)


class ReportFilter:
    """Takes the report out of a command's output, in which it may span several chunks."""

    def __init__(self, on_report: Callable[[bytes, bool], None]) -> None:
        self.on_report = on_report
        self.held = b""
        self.pipe_broke = False

    def __call__(self, chunk: bytes) -> bytes:
        self.pipe_broke = self.pipe_broke or bool(BROKEN_PIPE.search(chunk))
        before, start, rest = (self.held + chunk).partition(REPORT_START)
        report, end, after = rest.partition(REPORT_END)
        self.held = b""
        if end:
            self.on_report(report, self.pipe_broke)
            return before + after
        if len(rest) > LONGEST_REPORT:  # it is none
            return before + start + rest
        self.held = start + rest
        return before


def can_hide_failure(command: str) -> bool:
    return bool(CAN_HIDE.search(without_quotes(command)) or is_opaque(command))


def is_opaque(command: str) -> bool:
    """Whether some of it runs in another shell, which is not watched."""
    return bool(SUBSTITUTION.search(without_single_quotes(command)) or INNER_SHELL.search(command))


def without_quotes(command: str) -> str:
    """Comments and here-documents go too."""
    return QUOTED.sub(lambda match: match[2] or "", command).strip()


def watch_commands(command: str, script: Path) -> dict[str, str]:
    """The variables that make bash report on this command, by a script that is written now. Raises OSError."""
    if os.name == "nt" or not can_hide_failure(command) or DISTURBS_THE_TRAP.search(without_single_quotes(command)):
        return {}

    own = shlex.quote(os.getenv("BASH_ENV", ""))
    users_own = f"export BASH_ENV={own}; [[ -r {own} ]] && . {own}" if os.getenv("BASH_ENV") else ""
    text = WATCHER.format(command=shlex.quote(command), users_own=users_own, most_notes=MOST_NOTES)
    script.write_bytes(os.fsencode(text))
    return {"BASH_ENV": str(script)}


def without_single_quotes(command: str) -> str:
    return QUOTED.sub(lambda match: match[0] if match[0].startswith('"') else match[2] or "", command)


def finding_for(command: str, report: bytes | None, pipe_broke: bool = False) -> Finding:
    if not can_hide_failure(command):
        return PASSED
    if report is None or (pipe_broke and INTO_HEAD.search(command)):
        return Finding()

    notes = report.decode(errors="replace").split("\x1f")
    codes = [[int(code) for code in re.findall(r"\d+", note)] for note in notes[::2]]
    bare = without_quotes(command)
    if SUBSHELL.search(bare):
        failed = [code for pipeline in codes for code in pipeline if code not in (0, READER_HAD_ENOUGH)]
        return Finding(failed_part=f"a part of it exited with {failed[0]}" if failed else "")

    last_codes = last_exit_codes(notes[1::2], codes)
    for part, code in last_codes.items():
        is_an_answer = code == 1 and part.partition(" ")[0] in ANSWER_WITH_ONE
        if code not in (0, READER_HAD_ENOUGH) and not is_an_answer:
            return Finding(failed_part=f"`{part.strip()}` exited with {code}", is_failure=True)

    return Finding(passed=not any(last_codes.values()) and not is_opaque(command))


def last_exit_codes(commands: list[str], codes: list[list[int]]) -> dict[str, int]:
    """For each command, the code of its last run, so that a try which later worked does not count.

    A note has the codes of the pipeline before its command, and the last note is the exit's. So going backwards,
    the number of codes says how many commands that pipeline had.
    """
    last_codes: dict[str, int] = {}
    position = len(commands) - 1
    while position > 0:
        pipeline = [0] if HEADING.match(commands[position - 1]) else codes[position] or [0]
        start = max(0, position - len(pipeline))
        last_codes = dict(zip(commands[start:position], pipeline, strict=False)) | last_codes
        position = start
    return last_codes
