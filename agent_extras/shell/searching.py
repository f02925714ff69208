"""When grep, rg and find only read. A search through a folder asks if it could open a secret."""

import fnmatch
import os

from agent_extras.shell.arguments import DIGITS, Arguments, OptionSpec
from agent_extras.shell.place import Place
from agent_extras.shell.secret_files import secrets_among

MOST_FILES = 200_000  # a folder with more is not looked through, and asks

GREP = OptionSpec(
    flags="abcEFGhHiIlLnoPqrRsvwxzZ" + DIGITS,
    valued="ABCem",
    long="""after-context= before-context= binary-files= color colour count exclude= exclude-dir= extended-regexp
    files-with-matches files-without-match fixed-strings ignore-case include= invert-match line-number line-regexp
    max-count= no-filename no-messages null only-matching perl-regexp quiet recursive regexp= text with-filename
    word-regexp""",
)
RIPGREP = OptionSpec(
    flags="acFHiIlnNoPqsSuUvwx0",
    valued="ABCegmMtT",
    long="""after-context= before-context= case-sensitive color= column context= count files files-with-matches
    fixed-strings glob= heading hidden iglob= ignore-case invert-match json line-number max-columns= max-count=
    max-depth= multiline no-filename no-heading no-ignore no-messages only-matching pcre2 regexp= smart-case sort=
    type= type-not= vimgrep with-filename word-regexp""",
)
FIND_WORDS = """( ) ! -a -and -o -or -not -depth -empty -executable -ls -print -print0 -prune -quit -readable -xdev"""
FIND_WORDS_WITH_VALUE = """-name -iname -path -ipath -wholename -regex -iregex -regextype -type -maxdepth -mindepth
    -size -mtime -mmin -perm -user -printf"""


def grep_only_reads(words: list[str], place: Place) -> bool:
    arguments = GREP.sort(words)
    paths = searched_paths(arguments)
    if not place.may_read(*paths, *arguments.late_values):
        return False
    if not arguments.has("-r", "-R", "--recursive"):
        return True
    return all(is_open_beneath(path, arguments, place) for path in paths or ["."])


def ripgrep_only_reads(words: list[str], place: Place) -> bool:
    if os.getenv("RIPGREP_CONFIG_PATH"):  # that file can add any option
        return False
    arguments = RIPGREP.sort(words)
    if arguments.has("--files"):
        return place.may_read(*arguments.operands)
    paths = searched_paths(arguments) or ["."]
    return place.may_read(*paths) and all(is_open_beneath(path, arguments, place) for path in paths)


def searched_paths(arguments: Arguments) -> list[str]:
    """The first operand is the pattern, unless an option gave one."""
    return arguments.operands if arguments.has("-e", "--regexp") else arguments.operands[1:]


def is_open_beneath(path: str, arguments: Arguments, place: Place) -> bool:
    """Whether a search of this folder would open nothing that read_file asks about."""
    skipped_folders = list(filter(is_simple_glob, arguments.values("--exclude-dir")))
    count = 0
    for folder, folders, files in os.walk(os.path.realpath(place.folder / path)):
        folders[:] = [name for name in folders if not any(fnmatch.fnmatchcase(name, one) for one in skipped_folders)]
        count += len(files)
        secrets = secrets_among(folder, files, place.workspace.root)
        if count > MOST_FILES or any(is_included(name, arguments) for name in secrets):
            return False
        if arguments.has("-R"):  # which follows links
            entries = (os.path.join(folder, name) for name in [*folders, *files])
            if any(os.path.isdir(link) or not place.may_read(link) for link in filter(os.path.islink, entries)):
                return False
    return True


def is_included(name: str, arguments: Arguments) -> bool:
    """As grep decides: the last filter that matches wins, and if none does, the opposite of the first."""
    filters = [(option, pattern) for option, pattern in arguments.options if option in ("--include", "--exclude")]
    if not filters or not all(is_simple_glob(pattern) for _, pattern in filters):
        return True
    matching = [option for option, pattern in filters if fnmatch.fnmatchcase(name, pattern)]
    return matching[-1] == "--include" if matching else filters[0][0] == "--exclude"


def is_simple_glob(pattern: str) -> bool:
    """One that Python and every grep read alike."""
    return not any(character in pattern for character in "[\\/")


def find_only_reads(words: list[str], place: Place) -> bool:
    remaining = iter(words)
    for word in remaining:
        if word in FIND_WORDS_WITH_VALUE.split():
            next(remaining, "")
        elif word in FIND_WORDS.split() or word == "-newer":  # whose value is checked next, as any path is
            continue
        elif word.startswith("-") or not place.may_read(word):
            return False
    return True
