"""--sandbox: commands are confined by bubblewrap, so they and edits run unasked, with undo as the net beneath.

One idle process holds a private network and process table for the whole session, so that a server which one command
starts can be reached by the next. Each command joins those, and gets its own view of the files.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import tools
from agent import App, ToolCall, UsageError
from agent_extras._folders import settings_folder, state_folder
from agent_extras._seam import wrap
from agent_extras._snapshots import Store
from agent_extras._survey import NotCovered, some_of
from tools import Request, Tool

HIDDEN = ["/home", "/root", "/run", "/var/run", "/var/tmp", "/mnt", "/media", "/etc/ssh", "/etc/ssl/private"]
HIDDEN += ["/etc/shadow", "/etc/gshadow", "/etc/shadow-", "/etc/gshadow-"]
TOOLCHAINS = [".local/bin", ".local/lib", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx"]
TOOLCHAINS += [".local/share/mise", ".local/pipx", ".rustup", ".m2/repository", "go/pkg"]
INSTALLED = ["lib", "lib64", "libexec", "share", "include", "src", "pkg", "pyvenv.cfg"]  # beside a program's bin
INSTALLED += ["bin", "versions", "version", "plugins", "installs", "envs", "registry"]  # and a version manager's
LIBRARIES = re.compile(r"/(site-packages|node_modules)(/|$)")  # their .pem files are certificates that they need
SECRET_VARIABLE = re.compile(r"(?i)KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|COOKIE|DBUS")
OUTSIDE = "Run OUTSIDE the sandbox"
INSTRUCTION = """

Commands run in a sandbox: no network, writes only in the workspace (not .git) and /tmp, the home folder hidden,
and files with secrets look empty."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "confine commands (Linux, bubblewrap), and run them and edits unasked"
    parser.add_argument("--sandbox", action="store_true", help=about)


def attach(app: App) -> None:
    if not app.args.sandbox:
        return
    agent, workspace = app.agent, app.agent.workspace
    sandbox = Sandbox(workspace.root)
    at_risk: list[str] = []  # what exists, can be written, and would not come back
    workspace.launcher = sandbox.argv
    agent.system += INSTRUCTION
    trusted: bool | None = None  # whether commands may run unasked; None until that has come up

    @wrap(app, "start")
    def start(inner: Callable[[], int]) -> int:
        try:
            store = Store(workspace.root)
            store.open()
            survey = store.survey()
        except (NotCovered, OSError) as reason:
            raise UsageError(f"The sandbox relies on undo, which cannot work here: {reason}.") from None
        protected = {path for paths in sandbox.scan() for path in paths}
        at_risk.extend(path for path in survey.uncovered() if workspace.root / path not in protected)
        sandbox.start(app.exit_stack)
        return inner()

    @wrap(agent, "approve")
    def approve(inner: Callable[[Request], object], request: Request) -> object:
        nonlocal trusted
        if (app.args.read_only and request.changes) or (request.kind == "tool" and request.title != OUTSIDE):
            return inner(request)
        if request.kind != "command" and tools.EDITS_INSIDE not in request.scopes:
            # If --yes answered this, the model could step out of the sandbox whenever it liked.
            if (answer := app.ask_person(request)) is None:
                agent.unanswered = True
                return "Only a person can allow what reaches past the sandbox; --yes does not. Work inside it."
            return answer
        if request.kind == "command" and trusted is None:
            question = f"Commands can change these, and undo cannot bring them back: {some_of(at_risk, 20)}."
            trusted = not at_risk or app.args.yes or app.terminal.agrees(f"{question}\nRun commands unasked anyway?")
        return True if request.kind == "edit" or trusted else inner(request)

    @wrap(agent, "execute")
    def execute(inner: Callable[..., object], call: ToolCall, approved: Request | None) -> object:
        if call.name != "run_command":
            return inner(call, approved)
        # A server's group is known by its number outside the sandbox, so this command is carried out from there.
        stopped = [p for p in workspace.processes if call.arguments["command"].strip() == tools.stop_command(p)]
        if stopped:
            tools.end_processes(stopped)
            return "Exit code 0\nStopped."
        try:
            report = inner(call, approved)
        finally:
            disarmed = sandbox.disarm_new_repositories()
        return type(report)(f"{report}\n[The sandbox allows no new .git. Renamed: {disarmed}]") if disarmed else report  # type: ignore[call-arg]

    def run_outside_sandbox(command: str, timeout: float = 120) -> str:
        """Only for a command that run_command cannot do, as it needs the network or .git. The user is asked."""
        workspace.launcher = tools.shell_argv
        try:
            return tools.run_command(command, timeout, workspace=workspace)
        finally:
            workspace.launcher = sandbox.argv

    agent.tools["run_outside_sandbox"] = outside = Tool.of(run_outside_sandbox)
    outside.rule = lambda _, command, timeout=0: Request("tool", OUTSIDE, command)


class Sandbox:
    def __init__(self, root: Path) -> None:
        self.root, self.scratch, self.holder = root, Path(), 0
        self.bwrap, self.nsenter = shutil.which("bwrap") or "", shutil.which("nsenter") or ""
        self.repositories: set[int] | None = None  # the inode of each .git as the last command began

    def start(self, exit_stack: ExitStack) -> None:
        if sys.platform != "linux" or not self.bwrap or not self.nsenter:
            raise UsageError("The sandbox needs Linux, with bwrap (the package bubblewrap) and nsenter (util-linux).")
        if any(Path(program).resolve().is_relative_to(self.root) for program in (self.bwrap, self.nsenter)):
            raise UsageError("The sandbox cannot start: a command could replace bwrap or nsenter in this workspace.")
        scratch = tempfile.TemporaryDirectory(prefix="gemloop-", ignore_cleanup_errors=True)
        self.scratch = Path(exit_stack.enter_context(scratch))
        (self.scratch / "tmp").mkdir()
        (self.scratch / "empty").touch()
        # When this shell ends, so does every process of the sandbox. It ends when we close its input, or are killed.
        namespaces = ["--unshare-user", "--uid", "0", "--gid", "0", "--unshare-net", "--unshare-pid"]
        idle, pipe = ["/bin/sh", "-c", "echo ready; read line"], subprocess.PIPE
        with tempfile.TemporaryFile() as info:
            view = ["--dev-bind", "/", "/", "--proc", "/proc", "--info-fd", str(info.fileno())]
            argv, kept = [self.bwrap, *namespaces, *view, *idle], [info.fileno()]
            holder = subprocess.Popen(
                argv, env={}, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=kept, start_new_session=True
            )
            exit_stack.enter_context(holder)
            assert holder.stdout and holder.stderr
            if holder.stdout.readline() != b"ready\n":
                raise UsageError(f"The sandbox cannot start: {holder.stderr.read().decode(errors='replace').strip()}")
            info.seek(0)
            self.holder = json.load(info)["child-pid"]
        trial = subprocess.run(self.argv("true"), input="", capture_output=True, text=True)
        if trial.returncode:
            raise UsageError(f"The sandbox cannot start: {trial.stderr.strip()}")

    def argv(self, command: str) -> list[str]:
        join = [self.nsenter, f"--target={self.holder}", "--preserve-credentials"]
        join += ["--user", "--net", "--pid", "--mount"]
        identity = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid()), "--cap-drop", "ALL"]
        secrets = [
            name for name, value in os.environ.items() if SECRET_VARIABLE.search(name) or re.search("://.*:.*@", value)
        ]
        variables = [word for name in secrets for word in ("--unsetenv", name)] + ["--setenv", "TMPDIR", "/tmp"]
        confine = [self.bwrap, *identity, "--unshare-ipc", "--unshare-uts", *self.mounts(), *variables]
        return [*join, *confine, "--chdir", str(self.root), "--", *tools.shell_argv(command)]

    def mounts(self) -> list[str]:
        """The view of the files, in layers: each covers those before it."""
        home = Path(os.path.expanduser("~")).resolve()
        hidden = [place for place in {*(Path(path).resolve() for path in HIDDEN), home} if os.path.exists(place)]
        layers = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        layers += ["--bind", str(self.scratch / "tmp"), "/tmp"]
        layers += self.hide(sorted(hidden))
        for folder in toolchains(home, [*hidden, Path("/tmp")], self.root):
            layers += ["--ro-bind", str(folder), str(folder)]
        layers += ["--bind", str(self.root), str(self.root)]
        repositories, secrets = self.scan()
        self.repositories = {repository.lstat().st_ino for repository in repositories}
        for place in (repository.resolve() for repository in repositories if repository.exists()):
            if place.is_relative_to(self.root):  # a link must not bring a hidden folder into view
                layers += ["--ro-bind", str(place), str(place)]
        own_data = filter(os.path.exists, [state_folder().resolve(), settings_folder().resolve()])
        layers += self.hide([*secrets, *own_data])
        for place in hidden:  # last, since the folders above had to be mounted inside these
            if place.is_dir() and place != self.root:
                layers += ["--remount-ro", str(place)]
        return layers

    def scan(self) -> tuple[list[Path], list[Path]]:
        """The workspace's repositories, and its likely secrets."""
        repositories, secrets = [], []
        for folder, folders, files in os.walk(self.root):
            for name in [*folders, *files]:
                if name == ".git":
                    repositories.append(Path(folder, name))
                elif tools.is_secret(name if name in files else f"{name}/x") and not LIBRARIES.search(folder):
                    secrets.append(Path(folder, name).resolve())
                else:
                    continue
                folders[:] = [other for other in folders if other != name]
        return repositories, [secret for secret in secrets if secret.exists()]

    def disarm_new_repositories(self) -> str:
        """No mount can forbid a name that is not there yet, and the user's git would run a new .git's hooks."""
        known, self.repositories = self.repositories, None
        new = [] if known is None else [found for found in self.scan()[0] if found.lstat().st_ino not in known]
        renamed = [found.rename(found.with_name(f"git-from-sandbox-{os.urandom(2).hex()}")) for found in new]
        return ", ".join(str(path.relative_to(self.root)) for path in renamed)

    def hide(self, places: list[Path]) -> list[str]:
        empty = str(self.scratch / "empty")
        covers = (["--tmpfs", str(p)] if p.is_dir() else ["--ro-bind", empty, str(p)] for p in places)
        return [word for cover in covers for word in cover]


def toolchains(home: Path, hidden: list[Path], root: Path) -> list[Path]:
    """What programs on the PATH need from hidden folders, such as ~/.pyenv/versions for ~/.pyenv/shims."""
    folders = [home / name for name in TOOLCHAINS] + [Path(sys.base_prefix)]
    for entry in (Path(path) for path in os.get_exec_path() if os.path.isabs(path)):
        folders.append(entry)
        if entry.name in ("bin", "shims") and entry.parent not in [*hidden, home / ".local"]:
            folders += [entry.parent / name for name in INSTALLED]  # not the whole parent, where logins are kept too
    needed = {f for f in folders if os.path.exists(f) and any(map(f.is_relative_to, hidden))}
    # The workspace is in view anyway, and a command could turn a folder in it into a link to anywhere.
    needed = {f for f in needed if not f.is_relative_to(root) and not f.is_relative_to("/run")}
    return sorted(f for f in needed if not any(place.is_relative_to(f) for place in hidden))
