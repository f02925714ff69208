"""Which commands only read: they write nothing, run nothing else, and open no secret and nothing outside."""

import os
import sys
from collections.abc import Callable, Iterator

from agent_extras.shell.arguments import DIGITS, OptionSpec
from agent_extras.shell.git import git_only_reads, variables_that_keep_the_index
from agent_extras.shell.place import Place
from agent_extras.shell.searching import find_only_reads, grep_only_reads, ripgrep_only_reads
from agent_extras.shell.sed import sed_only_reads
from agent_extras.shell.syntax import NotUnderstood, SimpleCommand, parse
from agent_extras.shell.system import VERSION_RULES, ps_only_reads
from tools import Workspace

Rule = Callable[[list[str], Place], bool]


def only_reads(command: str, workspace: Workspace) -> bool:
    """Whether a command line may run unasked. Whatever is not understood may not."""
    if sys.platform == "win32":
        return False
    try:
        parts = parse(command)
        if any(part.words[0].text not in (*RULES, "cd") for part in parts):  # before the disk is looked at
            return False
        return all(part_only_reads(part, place) for part, place in with_places(parts, workspace))
    except (NotUnderstood, OSError, UnicodeError):
        return False


def variables_for(command: str, workspace: Workspace) -> dict[str, str]:
    """What must be added to a command's environment, so that one which was judged to only read writes nothing."""
    if "git" in command and only_reads(command, workspace):
        return variables_that_keep_the_index()
    return {}


def with_places(parts: list[SimpleCommand], workspace: Workspace) -> Iterator[tuple[SimpleCommand, Place]]:
    """Each part other than `cd`, with each folder in which it might run."""
    current = {Place(workspace, workspace.root)}
    visited = set(current)
    for part, following in zip(parts, [*parts[1:], SimpleCommand(";")], strict=True):
        if part.after in (";", "||"):  # an earlier cd may have failed, or been passed over
            current = set(visited)
        if part.words[0].text != "cd":
            yield from ((part, place) for place in current)
        elif sys.platform == "win32" or part.after in ("|", "||") or following.after == "|" or part.inputs:
            raise NotUnderstood("cd")
        else:
            current = {place.after_cd(part.words[1:]) for place in current}
            visited |= current


def part_only_reads(part: SimpleCommand, place: Place) -> bool:
    program = part.words[0].text
    if sys.platform == "win32" or program not in RULES:  # PowerShell gives these names other meanings
        return False
    try:
        if not place.is_systems_own(program) or not place.may_read(*place.expand(part.inputs)):
            return False
        return RULES[program](place.expand(part.words[1:]), place)
    except (NotUnderstood, OSError, UnicodeError):
        return False


def reads_files(flags: str = "", valued: str = "", long: str = "") -> Rule:
    """The rule for a program whose operands are all paths, given the options that keep it to reading."""

    def rule(words: list[str], place: Place) -> bool:
        arguments = OptionSpec(flags, valued, long).sort(words)
        if any(operand.startswith("-") and operand != "-" for operand in arguments.operands):
            return False  # the -- before it may have been an option's value
        return place.may_read(*arguments.operands, *arguments.late_values)

    return rule


def opens_no_file(words: list[str], place: Place) -> bool:
    return True


def uniq_only_reads(words: list[str], place: Place) -> bool:
    """A second operand would be written to, and for BSD's uniq so would an option after the first."""
    operands = OptionSpec("cdiu").sort(words).operands
    return operands in ([], words[-1:]) and place.may_read(*operands)


def diff_only_reads(words: list[str], place: Place) -> bool:
    """Given a folder, it would open the files in it."""
    arguments = OptionSpec("abBiNqsuwy", "U", "brief color unified").sort(words)
    paths = [*arguments.operands, *arguments.late_values]
    return place.may_read(*paths) and not any(os.path.isdir(place.folder / path) for path in paths)


READERS: dict[str, Rule] = {
    "basename": opens_no_file,
    "cat": reads_files("AbeEnstTv", long="number show-all"),
    "cmp": reads_files("bls"),
    "comm": reads_files("123"),
    "cut": reads_files("s", "bcdf", "complement"),
    "diff": diff_only_reads,
    "dirname": opens_no_file,
    "du": reads_files("achkms", "d", "max-depth="),
    "echo": opens_no_file,
    "egrep": grep_only_reads,
    "fgrep": grep_only_reads,
    "file": reads_files("bi", long="mime mime-type"),
    "find": find_only_reads,
    "git": git_only_reads,
    "grep": grep_only_reads,
    "head": reads_files("qv" + DIGITS, "cn", "bytes= lines="),
    "ls": reads_files("1aACdFghilnoprRsStuX", long="all color full-time group-directories-first recursive"),
    "md5sum": reads_files(),
    "nl": reads_files(valued="binsvw"),
    "od": reads_files("abcdvx", "AjNt"),
    "ps": ps_only_reads,
    "pwd": opens_no_file,
    "rg": ripgrep_only_reads,
    "sed": sed_only_reads,
    "sha256sum": reads_files(),
    "sleep": opens_no_file,
    "sort": reads_files("bdfghMnrsuVz", "kt", "numeric-sort reverse unique"),
    "stat": reads_files(valued="c", long="format="),
    "tac": reads_files(),
    "tail": reads_files("qv" + DIGITS, "cn", "bytes= lines="),
    "tr": opens_no_file,
    "tree": reads_files("adfFIL", long="dirsfirst gitignore noreport"),  # the values of -I and -L pass for paths
    "true": opens_no_file,
    "uname": reads_files("amrs"),
    "uniq": uniq_only_reads,
    "wc": reads_files("clLmw", long="bytes chars lines words"),
    "which": reads_files("a"),
    "whoami": opens_no_file,
}
RULES = READERS | VERSION_RULES
