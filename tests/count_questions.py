"""How many of the read-only commands in real runs would ask. docs/measurements.md has the result.

    python tests/count_questions.py TRAJECTORIES TREES

TRAJECTORIES holds mini-swe-agent's *.traj.json files of SWE-bench runs. TREES holds a git repository for each project
that is to count, named as in the runs: `django` for django__django-11095. No command is run.
"""

import json
import re
import shlex
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tools import Workspace, ask_to_run

# What counts as read-only is decided without gemloop's parser, and generously: awk, xargs and loops are in.
READING_PROGRAMS = """awk basename cat cd cmp column cut date diff dirname du echo egrep fgrep file find git grep head
    hexdump less ls md5sum more nl od printf pwd readlink realpath rg sed sort stat strings tac tail test tr tree true
    type uniq wc which whoami xxd for done fi ["""
READING_GIT_VERBS = "blame branch describe diff grep log ls-files ls-tree rev-parse show status tag"
LEADING_WORDS = ("do", "if", "then", "else", "xargs", "!")
CHANGING_OPTION = re.compile(r"^(sed.* (-\w?i|--in-place)\b|sort.* -o|find .*-(delete|exec (rm|sed -i|mv)))")
HARMLESS_REDIRECTION = re.compile(r"\d?>&\d|[\d&]?> */dev/null")

COMMAND_BLOCK = re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL)
SUBMISSION = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def commands_of(run):
    for message in run["messages"]:
        blocks = COMMAND_BLOCK.findall(message["content"] or "") if message["role"] == "assistant" else []
        if len(blocks) == 1 and SUBMISSION not in blocks[0]:
            yield blocks[0].strip()


def is_read_only(command):
    lines = [line for line in command.replace("\\\n", "").split("\n") if not line.lstrip().startswith("#")]
    lexer = shlex.shlex(HARMLESS_REDIRECTION.sub("", "\n".join(lines)), punctuation_chars="();<>|&\n", posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        words = list(lexer)
    except ValueError:
        return False

    parts = [[]]
    for word in words:
        if word in (">", ">>", "<<", "&>"):
            return False
        if word and not word.strip(";|&\n"):
            parts.append([])
        elif parts[-1] or not (word in LEADING_WORDS or word.startswith("-")):
            parts[-1].append(word)
    return any(parts) and all(part_reads(part) for part in parts if part)


def part_reads(words):
    if words[0] == "git":
        return next((word for word in words[1:] if not word.startswith("-")), "") in READING_GIT_VERBS.split()
    return words[0] in READING_PROGRAMS.split() and not CHANGING_OPTION.search(" ".join(words))


def main(trajectories, trees):
    runs = read_only = asking = 0
    for file in sorted(trajectories.rglob("*.traj.json")):
        tree = trees.resolve() / file.name.partition("__")[2].rpartition("-")[0]
        if tree == trees.resolve() or not tree.is_dir():
            continue

        runs += 1
        workspace = Workspace(tree)
        for command in commands_of(json.loads(file.read_bytes())):
            asks = ask_to_run(workspace, command.replace("/testbed", str(tree)))
            if is_read_only(command):
                read_only += 1
                asking += bool(asks)
                if asks:
                    print(f"asks: {command[:200]!r}")
            elif not asks:
                print(f"runs unasked, though not labelled as read-only: {command[:200]!r}")

    print(f"{asking:,} of {read_only:,} read-only commands in {runs} runs ask: {asking / read_only:.1%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
