"""What a confined command sees of the files: the system read-only, no home but its toolchains, and no secrets."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent_extras.files.repositories import common_git_folder, git_folder, read_control_file
from agent_extras.folders import settings_folder, state_folder
from agent_extras.shell.secret_files import holds_only_secrets, secrets_among
from tools import is_secret

HIDDEN = ["/home", "/root", "/run", "/var/run", "/var/tmp", "/mnt", "/media", "/etc/ssh", "/etc/ssl/private"]
HIDDEN += ["/etc/shadow", "/etc/gshadow", "/etc/shadow-", "/etc/gshadow-"]
TOOLCHAINS = [".local/bin", ".local/lib", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx"]
TOOLCHAINS += [".local/share/mise", ".local/pipx", ".rustup", ".m2/repository", "go/pkg"]
INSTALLED = ["lib", "lib64", "libexec", "share", "include", "src", "pkg", "pyvenv.cfg"]  # beside a program's bin
INSTALLED += ["bin", "versions", "version", "plugins", "installs", "envs", "registry"]  # and a version manager's


@dataclass
class Guarded:
    """The parts of a workspace that a confined command cannot change."""

    read_only: list[Path] = field(default_factory=list)  # each .git, and folders such as credentials/
    secrets: list[Path] = field(default_factory=list)  # files and folders that look empty


class Mounts:
    """Gives bubblewrap's mounts, which are layers: each covers those before it."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self.private_tmp = scratch / "tmp"
        self.private_tmp.mkdir()
        self.empty_file = scratch / "empty"
        self.empty_file.touch()

        hidden = {home_folder(), *(Path(path).resolve() for path in HIDDEN)}
        self.hidden = sorted(filter(os.path.exists, hidden))
        # Looked up once, before any command could plant a .git that points somewhere else.
        self.repository = repository_elsewhere(root)

    def mounts(self, workspace: list[str], secrets: list[Path]) -> list[str]:
        """The whole view, around the given mounts of the workspace itself."""
        layers = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", str(self.private_tmp), "/tmp"]
        layers += self.cover(self.hidden)
        layers += read_only([*toolchains([*self.hidden, Path("/tmp")], self.root), *self.repository])
        layers += workspace

        own_data = filter(os.path.exists, [state_folder().resolve(), settings_folder().resolve()])
        covered = [*secrets, *own_data]
        layers += self.cover(covered)

        # Last, since other folders had to be mounted inside these. A write must fail, and not seem to work.
        covered_folders = set(filter(os.path.isdir, covered))
        for place in filter(os.path.isdir, [*self.hidden, *covered]):
            is_buried = not covered_folders.isdisjoint(place.parents)
            if place != self.root and not is_buried:
                layers += ["--remount-ro", str(place)]
        return layers

    def hides(self, place: Path) -> bool:
        """Whether a place outside the workspace is out of sight, so that a command finds nothing there to change."""
        return any(map(place.is_relative_to, [*self.hidden, Path("/tmp")]))

    def shows(self, place: Path) -> bool:
        """Whether a place outside the workspace can be read, be it only as part of a worktree's repository."""
        return not self.hides(place) or any(map(place.is_relative_to, self.repository))

    def behind_tmp(self, place: Path, shared: list[Path]) -> Path | None:
        """Where a path in the commands' /tmp really is. None for any other, as in a workspace that lies under /tmp."""
        if place.is_relative_to(self.private_tmp):
            return place
        mounted = [self.root, *self.hidden, *self.repository, *shared]
        if not place.is_relative_to("/tmp") or any(map(place.is_relative_to, mounted)):
            return None
        return self.private_tmp / place.relative_to("/tmp")

    def cover(self, places: list[Path]) -> list[str]:
        layers = []
        for place in places:
            is_folder = os.path.isdir(place)
            layers += ["--tmpfs", str(place)] if is_folder else ["--ro-bind", str(self.empty_file), str(place)]
        return layers


def read_only(places: list[Path]) -> list[str]:
    return [word for place in places for word in ("--ro-bind-try", str(place), str(place))]


def home_folder() -> Path:
    return Path(os.path.expanduser("~")).resolve()


def find_guarded(root: Path) -> Guarded:
    guarded = Guarded()

    def hide_unlisted(error: OSError) -> None:  # a file in it might still be opened by its name
        if isinstance(error, PermissionError):
            guarded.secrets.append(Path(error.filename))

    for folder, folders, files in os.walk(root, onerror=hide_unlisted):
        if ".git" in folders or ".git" in files:
            repository = Path(os.path.realpath(os.path.join(folder, ".git")))
            if repository.is_relative_to(root):  # a link must not bring a hidden folder into view
                guarded.read_only.append(repository)

        secret_folders = [name for name in folders if holds_only_secrets(os.path.join(folder, name), root)]
        folders[:] = [name for name in folders if name != ".git" and name not in secret_folders]
        secret_files = secrets_among(folder, files, root)
        places = (Path(os.path.realpath(os.path.join(folder, name))) for name in [*secret_folders, *secret_files])
        # A link to /dev/null holds no secret, and to cover that would break every `>/dev/null`.
        guarded.secrets += [place for place in places if os.path.exists(place) and str(place) != os.devnull]

        # These may be secret only by their folder's name, so the folder must not be renamed.
        if secret_files and is_secret(folder) and folder != str(root):
            guarded.read_only.append(Path(folder))
    return guarded


def find_repositories(root: Path) -> Iterator[Path]:
    """Each .git, be it a folder, a file or a link."""
    for folder, folders, files in os.walk(root):
        if ".git" in folders or ".git" in files:
            yield Path(folder, ".git")
            folders[:] = [name for name in folders if name != ".git"]


def repository_elsewhere(root: Path) -> list[Path]:
    """The repository of a workspace that is a worktree or a submodule."""
    own, common = git_folder(root).resolve(), common_git_folder(root).resolve()
    # A .git file could name any repository. A real worktree or submodule is also known from the other side.
    named_back = own / read_control_file(own / "gitdir").strip()
    is_worktree = named_back.resolve() == root / ".git" and own.parent == common / "worktrees"
    is_submodule = own == common and any(own.is_relative_to(above / ".git/modules") for above in root.parents)
    return [common] if (is_worktree or is_submodule) and not common.is_relative_to(root) else []


def toolchains(hidden: list[Path], root: Path) -> list[Path]:
    """What programs on the PATH need from hidden folders, such as ~/.pyenv/versions for ~/.pyenv/shims."""
    home = home_folder()
    folders = [home / name for name in TOOLCHAINS] + [Path(sys.base_prefix)]
    # The model is told to use gemloop's own Python for Office files, though that may not be on the PATH.
    folders += [prefix / name for prefix in (Path(sys.prefix), Path(sys.prefix).resolve()) for name in INSTALLED]
    for entry in (Path(path) for path in os.get_exec_path() if os.path.isabs(path)):
        folders.append(entry)
        if entry.name in ("bin", "shims") and entry.parent not in [*hidden, home / ".local"]:
            folders += [entry.parent / name for name in INSTALLED]  # not the whole parent, where logins are kept too

    needed = []
    for folder in sorted(set(filter(os.path.exists, folders))):
        is_hidden = any(map(folder.is_relative_to, hidden))
        holds_hidden = any(place.is_relative_to(folder) for place in hidden)
        # The workspace is in view anyway, and a command could turn a folder in it into a link to anywhere.
        if is_hidden and not holds_hidden and not folder.is_relative_to(root) and not folder.is_relative_to("/run"):
            needed.append(folder)
    return needed
