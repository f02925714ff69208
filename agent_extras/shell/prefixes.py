"""Commands that are allowed by their first words, and which words to offer a person for that."""

import re
import sys
from dataclasses import replace

from agent_extras.shell.place import Place
from agent_extras.shell.reading import READERS, part_only_reads, with_places
from agent_extras.shell.syntax import RESERVED, NotUnderstood, SimpleCommand, parse
from tools import Workspace

MOST_OFFERED = 3  # more would not be read before the answer
LONGEST_PREFIX = 10  # in words
MOST_CHARACTERS = 150  # in advice that a person is to type

# Allowing one of these would allow anything at all, or what cannot be taken back.
SHELLS = "sh bash rbash zsh ash dash ksh mksh csh tcsh fish nu xonsh elvish pwsh powershell cmd busybox wsl"
RUN_ANYTHING = """. source eval exec command builtin trap alias export set declare typeset local readonly let read
    printf hash enable pushd popd env xargs parallel time timeout nohup nice ionice setsid stdbuf watch script strace
    flock chroot unshare nsenter bwrap screen tmux at crontab awk gawk mawk vi vim nvim ed ex emacs gdb open xdg-open
    taskset chrt unbuffer xvfb-run caffeinate valgrind ltrace perf systemd-run direnv dotenv cross-env
    osascript sqlite psql mysql mongosh redis-cli iex invoke-expression invoke-command start start-process"""
RAISE_RIGHTS = "sudo sudoedit su doas pkexec runuser runas gsudo"
DESTROY = """rm rmdir unlink shred trash dd mv cp ln install tee truncate chmod chown chgrp tar unzip patch mount
    umount kill pkill killall shutdown reboot systemctl del erase rd ri move copy remove-item move-item copy-item
    set-content clear-content stop-process taskkill rimraf dropdb rename gsed sd"""
SEND_DATA = "curl wget ssh scp sftp rsync rclone nc ncat socat ftp telnet iwr irm invoke-webrequest invoke-restmethod"
# Here the verb comes late, or at any depth: `aws s3`, offered for `aws s3 ls`, would allow `aws s3 rm`.
RUN_A_CLOUD = "aws az gcloud gsutil doctl ansible"
NEVER_OFFERED = {*" ".join([SHELLS, RUN_ANYTHING, RAISE_RIGHTS, DESTROY, SEND_DATA, RUN_A_CLOUD]).split(), *READERS}

INTERPRETERS = {"python", "pythonw", "ipython", "pypy", "py", "node", "nodejs", "ruby", "perl", "php", "lua", "luajit"}
INTERPRETERS |= {"r", "rscript", "julia", "java", "tsx", "ts-node", "tclsh", "irb", "jshell", "groovy", "scala"}
INTERPRETERS |= {"elixir", "erl", "ghci", "racket", "guile"}
LAUNCHERS = {"npx", "bunx", "pnpx", "uvx"}  # the next word is a program
SCRIPT_RUNNERS = {"npm", "pnpm", "yarn", "bun", "deno", "composer"}  # after `run` comes the name of a script
TAKE_NO_VERB = {"mypy", "pylint", "flake", "black", "isort", "jest", "eslint", "prettier", "mkdir", "touch"}
TAKE_NO_VERB |= {"tsc", "pyright", "rspec", "mocha", "phpunit", "rubocop", "shellcheck", "gofmt"}
TAKE_NO_VERB |= {"cc", "gcc", "g++", "clang", "rustc", "javac"}
GROUPS_OF_VERBS = {"pip", "compose", "tool", "container", "image", "volume", "system"}
GROUPS_OF_VERBS |= {"network", "state", "workspace"}
RUNNING_VERBS = {"run", "exec", "x", "dlx"}
DANGEROUS_VERBS = {"rm", "rmi", "remove", "delete", "destroy", "prune", "purge", "publish", "eval", "api"}
DANGEROUS_VERBS |= {"drop", "flush", "reset", "revert", "uninstall", "unpublish", "push", "upload", "deploy", "apply"}
OFFERED_GIT_VERBS = {"add", "commit", "fetch", "pull", "merge", "mv", "cherry-pick", "revert", "init"}

ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)  # CI=1
VERB = re.compile(r"[a-z][\w:-]*")  # test, build:prod
SCRIPT = re.compile(r"(?!(manage|setup|cli|tasks)\.).+\.\w+")  # repro.py, but not one that is known to take verbs
ASKS_FOR_VERBS = {"--help", "-h", "--version", "--list", "-l"}
TIMER = re.compile(r"time( -p)? |timeout( (-[ks] \w+|--(signal|kill-after)=\w+|--foreground))* [\d.]+[smh]? ")
FINAL_AMPERSAND = re.compile(r"(?<![&|<>\\])&\s*\Z")
VERSION_OR_EXTENSION = re.compile(r"[\d.]*(\.(exe|cmd|bat))?$")  # of python3.12 or npm.cmd


def plain_words(text: str) -> list[str]:
    """One prefix, as a person types it."""
    try:
        parts = parse(text)
    except NotUnderstood:
        parts = []
    if len(parts) != 1 or parts[0].inputs or any(word.pattern for word in parts[0].words):
        raise ValueError(f"{text!r} is not the plain first words of one command, such as 'npm test'")
    return parts[0].texts


def is_allowed(command: str, prefixes: list[list[str]], workspace: Workspace) -> bool:
    """Whether a part of the command line begins with one of the prefixes, and each other does too or only reads."""
    if not prefixes or parts_not_allowed(command, prefixes, workspace) != []:
        return False
    return any(has_prefix(part, prefixes, place) for part, place in parts_of(command, workspace))


def prefixes_to_offer(command: str, prefixes: list[list[str]], workspace: Workspace) -> list[list[str]]:
    """The prefixes that together would allow this command. There are none if any would allow too much."""
    offers: list[list[str]] = []
    for part in parts_not_allowed(command, prefixes, workspace) or []:
        offer = prefix_of(part.texts[:LONGEST_PREFIX])
        if not offer or not begins_with(part, offer):
            return []
        if offer not in offers:
            offers.append(offer)
    return offers if len(offers) <= MOST_OFFERED else []


def prefixes_needed(command: str, prefixes: list[list[str]], workspace: Workspace) -> list[list[str]]:
    """Like prefixes_to_offer, but a part that has no safe prefix, such as `git push origin`, is given whole."""
    parts = parts_not_allowed(command, prefixes, workspace) or []
    needed = [prefix_of(part.texts[:LONGEST_PREFIX]) or part.texts for part in parts]
    is_short = sum(len(word) for prefix in needed for word in prefix) <= MOST_CHARACTERS
    return needed if is_short and all(map(begins_with, parts, needed)) else []


def parts_not_allowed(command: str, prefixes: list[list[str]], workspace: Workspace) -> list[SimpleCommand] | None:
    """None if no prefix could allow the command."""
    left = []
    try:
        for part, place in parts_of(command, workspace):
            if not place.may_read(*place.expand(part.inputs)):
                return None
            untimed = without_timer(part, place)
            if not has_prefix(part, prefixes, place) and not part_only_reads(untimed, place):
                left.append(untimed)
    except (NotUnderstood, OSError, UnicodeError):
        return None
    return left


def parts_of(command: str, workspace: Workspace) -> list[tuple[SimpleCommand, Place]]:
    """A command does the same in the background. In PowerShell, & means something else."""
    foreground = command if sys.platform == "win32" else FINAL_AMPERSAND.sub("", command)
    return list(with_places(parse(foreground), workspace))


def without_timer(part: SimpleCommand, place: Place) -> SimpleCommand:
    """`timeout 60 pytest` and `time pytest` run only pytest."""
    line = " ".join("?" if word.pattern or " " in word.text else word.text for word in part.words)
    timer = TIMER.match(line)
    if not timer or sys.platform == "win32" or not place.is_systems_own(part.texts[0]):
        return part

    rest = part.words[timer[0].count(" ") :]
    if rest[0].text in (*RESERVED, "cd") or rest[0].text.startswith("-"):
        raise NotUnderstood(line)
    return replace(part, words=rest)


def has_prefix(part: SimpleCommand, prefixes: list[list[str]], place: Place) -> bool:
    return any(begins_with(form, prefix) for form in (part, without_timer(part, place)) for prefix in prefixes)


def begins_with(part: SimpleCommand, prefix: list[str]) -> bool:
    first = part.words[: len(prefix)]
    return bool(prefix) and part.texts[: len(prefix)] == prefix and not any(word.pattern for word in first)


def prefix_of(words: list[str]) -> list[str]:
    """The words that say what a command does, without those that say to what. Empty if there is no safe choice."""
    if not words or words[0].startswith("-"):
        return []
    if ASSIGNMENT.fullmatch(words[0]):
        return followed_by_program(words, 1)

    name = program_name(words[0])
    if name == "git":
        return words[:2] if OFFERED_GIT_VERBS.intersection(words[1:2]) else []
    if name in NEVER_OFFERED or name.startswith("mkfs") or words[0] == "test":  # the shell's own, not bin/test
        return []
    if name in LAUNCHERS:
        return followed_by_program(words, 1)
    if name in INTERPRETERS and words[1:2] == ["-m"]:
        return followed_by_program(words, 2)
    if name in INTERPRETERS:
        names_a_script = len(words) > 1 and "." in words[1] and not words[1].startswith("-")
        return followed_by_program(words, 1) if names_a_script else []
    runs_tests = "test" in name  # pytest, runtests.py: the next word says only which
    return words[:1] if runs_tests or name in TAKE_NO_VERB else with_verb(words, name)


def with_verb(words: list[str], name: str) -> list[str]:
    """Such as `ruff check`, `npm run build`, `docker compose up` or `uv run pytest`."""
    if len(words) < 2 or not VERB.fullmatch(words[1]):
        # The bare name would allow every verb that the program has: `rails`, for `rails -v`, allows `rails db:drop`.
        return words[:1] if SCRIPT.fullmatch(name) and ASKS_FOR_VERBS.isdisjoint(words) else []

    verb = words[1]
    if is_dangerous(verb):
        return []
    if verb in GROUPS_OF_VERBS or words[0] == "gh":  # whose every first word is a group
        rest = with_verb(words[1:], name)
        return [words[0], *rest] if len(rest) > 1 else []
    if verb == "run" and name in SCRIPT_RUNNERS:
        return words[:3] if len(words) > 2 and VERB.fullmatch(words[2]) and not is_dangerous(words[2]) else []
    if verb in RUNNING_VERBS and name in ("docker", "podman", "kubectl"):
        return []
    if verb in RUNNING_VERBS and name not in ("cargo", "dotnet"):  # whose `run` names no other program
        return followed_by_program(words, 2)
    return words[:2]


def is_dangerous(verb: str) -> bool:
    """Also as a part of one, as in `rails db:drop`."""
    return not DANGEROUS_VERBS.isdisjoint(verb.split(":"))


def followed_by_program(words: list[str], position: int) -> list[str]:
    rest = prefix_of(words[position:])
    return words[:position] + rest if rest else []


def program_name(word: str) -> str:
    """`.venv/bin/python3.12` and `C:\\Python\\Python.exe` are both python."""
    name = word.replace("\\", "/").rpartition("/")[2].lower()
    return VERSION_OR_EXTENSION.sub("", name) or name
