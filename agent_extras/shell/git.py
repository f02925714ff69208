"""When git only reads: a verb that looks, in a repository that makes it run nothing, showing no secret."""

import os
import re
from pathlib import Path

from agent_extras.programs import git
from agent_extras.shell.arguments import DIGITS, Arguments, OptionSpec
from agent_extras.shell.place import Place
from agent_extras.shell.syntax import Word
from tools import is_secret

HISTORY = OptionSpec(
    flags="bipsuwMRUz" + DIGITS,
    valued="nGS",
    long="""abbrev abbrev-commit after= all author= before= branches cached check color date= decorate diff-filter=
    exit-code find-renames first-parent follow format graph grep= ignore-all-space ignore-space-change max-count=
    merge-base merges name-only name-status no-color no-decorate no-ext-diff no-merges no-patch no-renames numstat
    oneline patch pretty quiet reverse shortstat since= skip= staged stat summary tags unified until= word-diff""",
)
VERBS = {
    "diff": HISTORY,
    "log": HISTORY,
    "show": HISTORY,
    "status": OptionSpec("sbunoalz", long="branch ignored long porcelain short untracked-files"),
    "blame": OptionSpec("belnpstwCM", "L", "date= line-porcelain porcelain show-email"),
    "grep": OptionSpec("chiEFHIlnoPvwW", "ABCe", "cached count files-with-matches ignore-case line-number name-only"),
    "ls-files": OptionSpec("cdimostz", long="cached deleted exclude-standard ignored modified others stage"),
    "ls-tree": OptionSpec("dlrtz", long="long name-only"),
    "rev-parse": OptionSpec("q", long="abbrev-ref git-dir is-inside-work-tree short show-prefix show-toplevel verify"),
    "rev-list": OptionSpec(DIGITS, "n", "all count left-right max-count= no-merges reverse"),
    "merge-base": OptionSpec(long="is-ancestor"),
    "shortlog": OptionSpec("ens", long="all no-merges since="),
    "describe": OptionSpec(long="abbrev always long tags"),
    "branch": OptionSpec(
        "alrv", long="all contains= list merged= no-color no-merged= remotes show-current sort= verbose"
    ),
    "tag": OptionSpec("ln", long="contains= list sort="),
    "remote": OptionSpec("v", long="verbose"),
    "reflog": OptionSpec(DIGITS, "n", "date= oneline"),
    "stash": OptionSpec(),
}
PATCH_OPTIONS = ("-p", "-u", "-U", "--patch", "--unified", "--word-diff", "--check")
SUMMARY_OPTIONS = ("-s", "--no-patch", "--stat", "--numstat", "--shortstat", "--name-only", "--name-status")
OPTIONS_THAT_TRUST_THE_INDEX = ("--name-only", "--name-status", "--quiet", "--exit-code")

# Otherwise `git diff` rewrites .git/index when a file has a new time but the old content.
KEEP_INDEX = "diff.autoRefreshIndex=false"

FILE_IN_REVISION = re.compile(r"(?:[^:]+|:[0-3])?:(?![!^/(])(.*)", re.DOTALL)  # HEAD:a.py or :a.py, not :!a.py
HARMLESS_SETTING = re.compile(  # such as core.filemode or remote.origin.url
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol)"
    r"|remote\..*\.(url|pushurl|fetch|tagopt|gh-resolved)|(branch|user|init|pull|push|fetch|color|lfs)\..*"
    r"|core\.(hookspath|untrackedcache)|commit\.gpgsign|gc\.auto|merge\.ff|extensions\.(objectformat|refstorage)"
)


def git_only_reads(words: list[str], place: Place) -> bool:
    if words[:1] == ["--no-pager"]:
        return git_only_reads(words[1:], place)
    if words[:1] == ["-C"] and len(words) > 2:
        return git_only_reads(words[2:], place.after_cd([Word(words[1])]))
    if words in (["--version"], ["version"]):
        return True
    if not words or words[0] not in VERBS:
        return False

    verb = words[0]
    arguments = VERBS[verb].sort(words[1:])
    if not only_lists(verb, arguments) or any("%G" in word for word in words):  # that format runs gpg
        return False
    # Any operand may be a path, and so may the end of HEAD:path.
    operands = arguments.operands[1:] if verb == "grep" and not arguments.has("-e") else arguments.operands
    if not place.may_read(*operands, *(operand.rpartition(":")[2] for operand in operands)):
        return False
    if not runs_nothing(place):
        return False
    if verb == "diff" and arguments.has(*OPTIONS_THAT_TRUST_THE_INDEX) and not index_is_fresh(place):
        return False
    return shows_only_open_files(words, arguments, place)


def only_lists(verb: str, arguments: Arguments) -> bool:
    """Some verbs list when given no name, and create or change when given one."""
    if verb == "branch":  # whose -l creates one in git before 2.20
        return not arguments.operands or arguments.has("--list")
    if verb == "tag":
        return not arguments.operands or arguments.has("-l", "--list")
    if verb in ("remote", "reflog"):
        return not arguments.operands
    return verb != "stash" or arguments.operands == ["list"]


def runs_nothing(place: Place) -> bool:
    """Even `git status` runs programs that a repository's config, its hooks or a submodule's config name."""
    settings = git(place.folder, "config", "--list", "--show-scope", "--name-only") or ""
    scoped = (line.partition("\t") for line in settings.splitlines())
    own_settings = [name for scope, _, name in scoped if scope in ("local", "worktree")]
    if not own_settings or not all(map(HARMLESS_SETTING.fullmatch, own_settings)):
        return False

    hook = git(place.folder, "rev-parse", "--git-path", "hooks/post-index-change")
    if hook is None or os.path.exists(place.folder / hook.removesuffix("\n")):
        return False
    files = git(place.folder, "ls-files", "--stage", ":/")
    return files is not None and "\n160000 " not in "\n" + files  # the mode of a submodule


def index_is_fresh(place: Place) -> bool:
    """With KEEP_INDEX, a file that was only touched would be listed as changed."""
    by_time = git(place.folder, "diff-files", "--name-only")
    by_content = git(place.folder, "ls-files", "--modified", "--full-name", ":/")
    return by_time == by_content


def shows_only_open_files(words: list[str], arguments: Arguments, place: Place) -> bool:
    """A secret may be tracked, and the workspace may be only a part of its repository."""
    names = files_shown(words, arguments, place)
    if not names:
        return names is not None
    top = git(place.folder, "rev-parse", "--show-toplevel")
    if top is None:
        return False
    paths = (os.path.normpath(os.path.join(top.removesuffix("\n"), name)) for name in names)
    return all(place.is_in_workspace(Path(path)) and not is_secret(path) for path in paths)


def files_shown(words: list[str], arguments: Arguments, place: Place) -> set[str] | None:
    """The files whose lines the command would print, from the repository's top. Git is asked; None if it cannot say."""
    verb, rest = words[0], words[1:]
    if verb == "grep":
        listed = git(place.folder, "grep", "--files-with-matches", "--full-name", "-z", *rest)
        names = (listed or "").split("\0")  # it fails when nothing matches
        return {path for name in names if name for path in (name, name.partition(":")[2] or name)}

    objects = {word: match[1] for word in arguments.operands if (match := FILE_IN_REVISION.fullmatch(word))}
    named = {path for path in objects.values() if not path.startswith(("./", "../"))}
    patch_by_default = verb in ("diff", "show") and not arguments.has(*SUMMARY_OPTIONS)
    shows_patch = VERBS[verb] is HISTORY and (patch_by_default or arguments.has(*PATCH_OPTIONS))
    if not shows_patch or (verb == "show" and objects and list(objects) == arguments.operands):
        return named

    layout = ("--format", "--pretty", "--oneline", "--graph", "--check", "--quiet", "--exit-code", "--name-only")
    selection = [word for word in rest if word.partition("=")[0] not in layout]
    if verb == "show":  # which would print these whole, even when asked for names
        selection = [word for word in selection if word not in objects]
    listed = git(place.folder, "-c", KEEP_INDEX, verb, "--name-status", "--format=", "-z", *selection)
    return None if listed is None else named | names_in(listed)


def names_in(name_status: str) -> set[str]:
    """A file that was renamed or copied counts under both names, since its patch shows the old one's lines."""
    fields = (field.strip("\n") for field in name_status.split("\0"))
    return {field for field in fields if not re.fullmatch(r"[ACDMRTUXB]*\d{0,3}", field)}


def variables_that_keep_the_index() -> dict[str, str]:
    """KEEP_INDEX as git's variables, after any settings that the user gives in the same way."""
    given = os.getenv("GIT_CONFIG_PARAMETERS", "")
    return {"GIT_CONFIG_PARAMETERS": f"{given} '{KEEP_INDEX}'".strip()}
