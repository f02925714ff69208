import errno
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import evaluate
import pytest
from support.drive import cli, make_repository, sh, start, tree, wait_until, write_setting
from support.standin import call, calls, say, shell

from agent import UsageError
from agent_extras.sandbox import Sandbox, bubblewrap, view
from tools import Failure, Workspace, ask_to_read, run_command

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ["bwrap", "git"])), reason="needs bubblewrap and git")
BEAT = "(while :; do echo beat >> {}; sleep 0.05; done)"


def confined(api, *commands, flags=()):
    api.play(*(shell(one) if isinstance(one, str) else one for one in commands), say("ok"))
    done = cli("--sandbox", *flags, "go")
    assert done.returncode in (0, 4), done.stderr
    return api.told()


def is_beating(name):
    size = Path(name).stat().st_size
    sh("sleep 0.5")
    return Path(name).stat().st_size > size


def test_commands_and_edits_run_unasked_and_can_be_undone(api):
    sh("echo a > a")
    before = tree()
    told = confined(api, "rm a; echo t > /tmp/private", "cp /tmp/private b", call("write_file", path="c", content=""))
    assert sorted(os.listdir()) == ["b", "c"] and not Path("/tmp/private").exists(), told
    assert cli("--undo").returncode == 0 and tree() == before


def test_nothing_else_can_be_written(api, home, work):
    sh("mkdir sub; git -C sub init -q")
    make_repository(exclude="sub")
    before = tree(work.parent / "work/.git"), tree("sub")
    attempts = ["touch ~/x", "touch .git/x", "touch sub/.git/hooks/x", "mv .git moved", "test -w /usr"]
    told = confined(api, *attempts, "touch ../x", "git status --short", "grep CapEff /proc/self/status")
    assert all(one.startswith("Exit code 1") for one in told[:5]), told
    assert told[6].startswith("Exit code 0") and told[7].endswith("0" * 16)
    assert (tree(".git"), tree("sub")) == before and not (home / "x").exists() and not (work.parent / "x").exists()


def test_a_new_repository_is_disarmed(api):
    assert "Renamed" in confined(api, "git init -q")[0] and not Path(".git").exists()


def test_secrets_and_the_agents_data_cannot_be_seen(api, home, monkeypatch):
    sh(f"mkdir {home}/.ssh sub; for f in {home}/.ssh/id_rsa {home}/notes .env sub/.env.local; do echo hush > $f; done")
    write_setting("keys.env", "LLM_API_KEY=hush")
    monkeypatch.setenv("SERVICE_TOKEN", "hush")
    looks = f"cat ~/.ssh/id_rsa ~/notes .env sub/.env.local ~/.config/gemloop/* /proc/1/root{home}/notes; env"
    told = confined(api, looks, "find ~ /run -type f -o -type s", "cat /proc/*/environ | tr '\\0' '\\n'")
    assert "PATH=" in told[0] and not re.search("hush|dummy-key", "".join(told)) and told[1].endswith("(no output)")


def test_a_git_planted_on_the_path_is_not_run_outside(api, work, monkeypatch):
    monkeypatch.setenv("PATH", f"{work}/bin:{os.environ['PATH']}")
    confined(api, f"mkdir bin; printf '#!/bin/sh\ntouch {work}/../escaped' > bin/git; chmod +x bin/git", "touch f")
    assert Path("f").exists() and not (work.parent / "escaped").exists()


def test_there_is_no_network_but_one_command_may_leave_after_a_yes(api, terminal):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        knock = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        api.play(shell(knock), call("run_outside_sandbox", command=knock), shell(knock), say("ok"))
        assert terminal("--sandbox", "--allow", "echo", "go").see("OUTSIDE").answer("y").exit_code() == 0
    assert [result["is_error"] for result in api.results()] == [True, False, True]


def test_the_yes_flag_does_not_open_the_sandbox(api, home):
    (home / "diary").write_text("private")
    ways_out = [
        call("run_outside_sandbox", command="touch ~/a"),
        call("write_file", path="~/b", content="x"),
        call("read_file", path="~/diary"),
    ]
    api.play(*ways_out, shell("touch inside"), say("ok"))
    assert cli("--sandbox", "--yes", "go").returncode == 4 and os.listdir() == ["inside"]
    assert all("Only a person" in told for told in api.told()[:3]) and not list(home.glob("[ab]"))


def test_nor_does_it_when_the_session_is_read_only(api, home):
    (home / "diary").write_text("private")
    [told] = confined(api, call("read_file", path="~/diary"), flags=["--read-only", "--yes"])
    assert "Only a person" in told


def test_a_server_can_be_reached_by_the_next_command_and_stopped(api):
    stop = call("job", id=1, action="stop")
    knock = "echo > /dev/tcp/127.0.0.1/8123"
    serve = "python3 -m http.server --bind 127.0.0.1 8123 &"
    told = confined(api, serve, shell(f"until {knock}; do sleep 0.1; done 2>/dev/null", timeout=30), stop, knock)
    assert [one[:11] for one in told] == ["Job 1 is ru", "Exit code 0", "Job 1 was s", "Exit code 1"]


def test_timeouts_ctrl_c_and_exit_end_processes(api, terminal):
    api.play(shell(BEAT.format("server") + " &"), shell(BEAT.format("slow"), timeout=1), shell(BEAT.format("job")))
    screen = terminal("--sandbox").enter("go")
    wait_until(lambda: screen.text and Path("job").exists())
    screen.keys("\x03").see("cancelled")
    assert [is_beating(name) for name in ("server", "slow", "job")] == [True, False, False]
    assert screen.enter("/exit").exit_code() == 0 and not is_beating("server")


def test_even_kill_9_leaves_nothing_running(api):
    api.play(shell("setsid bash -c '" + BEAT.format("job") + "' & wait"))
    process = start("--sandbox", "go")
    wait_until(Path("job").exists)
    process.kill()
    wait_until(lambda: not is_beating("job"))


def test_the_check_runs_inside_and_read_only_still_holds(api, home):
    assert cli("--sandbox", "--check", "touch ~/x", "go").returncode == 5 and not (home / "x").exists()
    assert "read-only" in confined(api, "touch x", flags=["--read-only"])[0]


def test_where_it_cannot_start_it_refuses_with_the_cause(api, home, monkeypatch):
    done = cli("--sandbox", "go", cwd=home)
    assert done.returncode == 2 and "home folder" in done.stderr
    sh(f"cd {home}; printf '#!/bin/sh\necho bwrap: No permissions >&2; exit 1' > bwrap; chmod +x bwrap")
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    done = cli("--sandbox", "go")
    assert done.returncode == 2 and "No permissions" in done.stderr and not api.requests


@pytest.mark.parametrize("name", evaluate.TASKS)
@pytest.mark.slow
def test_the_evaluations_judges_tell_done_from_claimed(name, work):
    task = evaluate.TASKS[name]
    evaluate.lay_out(task, work)
    assert not evaluate.passes(task, work, "I have done it.")
    assert evaluate.passes(task, work, sh(task.solution))


@pytest.mark.slow
def test_the_evaluation_runs_a_task(api, work):
    api.play(calls(call("write_file", path="hello.txt", content="Hello, world\n")), say("ok"))
    passed, result, _ = evaluate.attempt(evaluate.TASKS["create-a-file"], [], work)
    assert passed and result["stats"]["model_calls"] == 2


def test_programs_in_the_home_folder_run_but_their_logins_stay_hidden(api, home, monkeypatch):
    sh(f"mkdir -p {home}/.fly/bin; cd {home}/.fly; echo hush > config.yml; echo echo flying > bin/fly; chmod +x bin/*")
    sh("mkdir -p site-packages/certifi; echo public > site-packages/certifi/cacert.pem; echo x > .npmrc")
    make_repository()
    monkeypatch.setenv("PATH", f"{home}/.fly/bin:{os.environ['PATH']}")
    [told] = confined(api, "fly; cat ~/.fly/config.yml site-packages/*/*; git diff --stat")
    assert told.startswith("Exit code 0\nflying") and "public" in told and "hush" not in told


@contextmanager
def sandboxed(root=".", added=()):
    """Gives a function that runs a command as a Session would."""
    workspace = Workspace(root)
    sandbox = Sandbox(workspace.root, added)
    workspace.launcher = sandbox.argv
    with ExitStack() as stack:
        sandbox.start(stack)
        yield lambda command: sandbox.run(command, workspace, lambda: run_command(command, workspace=workspace))


def test_what_read_file_asks_about_is_hidden_and_nothing_more(work):
    secrets = ["credentials/prod.json", "secrets/token", ".aws/config", "app/tls.key"]
    others = ["credentials/models.py", "secrets/README.md", ".env.example", ".env/bin/activate"]
    for name in secrets + others:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"<{name}>")
    with sandboxed() as run:
        output = run(f"cat {' '.join(secrets + others)}")

    assert [name for name in secrets + others if ask_to_read(Workspace(), name)] == secrets
    assert re.findall("<(.*?)>", output) == others
    assert {work / ".aws", work / "credentials", work / "app/tls.key"} <= Sandbox(work).hidden_paths()


def test_hiding_secrets_breaks_nothing_else(monkeypatch):
    sh("ln -s /dev/null .env")
    for name, value in {"COUNT": "1", "KEY_0": "http.extraHeader", "VALUE_0": "hush"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    with sandboxed() as run:
        output = run("echo a >/dev/null && git config --list && env")
    assert output.startswith("Exit code 0") and "hush" not in output


def test_more_secrets_than_can_be_hidden_are_named_as_the_cause():
    sh("touch {1..3100}.pem")
    with pytest.raises(UsageError, match="named like secrets"), sandboxed():
        pass


def test_a_hidden_folder_takes_no_writes_and_keeps_its_name():
    sh("mkdir credentials secrets .aws; touch credentials/prod.json secrets/token")
    before = tree()
    with sandboxed() as run:
        for command in ("touch credentials/new", "touch secrets/new", "touch .aws/new", "mv credentials plain"):
            assert run(command).startswith("Exit code 1"), command
    assert tree() == before


@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("git worktree add -q ../tree", "tree"),
        ("git clone -q --bare . ../bare; git -C ../bare worktree add -q ../tree", "tree"),
        ("git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q ../origin part", "main/part"),
    ],
    ids=["worktree", "worktree of a bare clone", "submodule"],
)
def test_git_can_read_a_repository_that_lies_in_the_home_folder(home, monkeypatch, setup, folder):
    (home / "main").mkdir()
    monkeypatch.chdir(home / "main")
    make_repository()
    sh(f"echo hush > untracked; {setup}")
    before = tree(home)
    with sandboxed(home / folder) as run:
        assert run("git log --format=%s") == "Exit code 0\none"
        assert "Read-only" in run("git branch new") and "hush" not in run("cat ~/main/untracked")
    assert tree(home) == before


@pytest.mark.parametrize(
    "claim",
    ["echo gitdir: ~/private/.git > .git", "cp ~/tree/.git .git", "ln -s ~/private/.git .git"],
    ids=["file", "another worktree's file", "link"],
)
def test_a_git_file_cannot_bring_another_repository_into_view(home, claim):
    sh("git init -q ~/private; cd ~/private; git -c user.name=t -c user.email=t@t commit -qm one --allow-empty")
    sh(f"git -C ~/private worktree add -q ~/tree; {claim}")
    with sandboxed() as run:
        assert "No such file" in run("cat ~/private/.git/HEAD")


def test_a_variable_with_a_password_in_its_url_is_hidden(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hush@db/shop")
    with sandboxed() as run:
        assert run("echo ${DATABASE_URL-unset}") == "Exit code 0\nunset"


def test_a_workspace_above_the_home_folder_is_refused(home):
    with pytest.raises(UsageError, match="home folder"), sandboxed(home.parent):
        pass


def test_the_agents_data_is_hidden_in_the_workspace_too(work, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(work / "state"))
    sh("mkdir -p state/gemloop; echo hush > state/gemloop/conversation")
    with sandboxed() as run:
        assert "No such file" in run("cat state/gemloop/conversation")


def test_the_home_folder_stays_hidden_although_it_is_on_the_path(home, monkeypatch):
    (home / "notes").write_text("hush")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home}")
    with sandboxed() as run:
        assert "No such file" in run("cat ~/notes")


def test_no_folder_of_the_workspace_is_mounted_as_a_toolchain(work, monkeypatch):
    os.mkdir("bin")
    monkeypatch.setenv("PATH", str(work / "bin"))
    assert work / "bin" not in view.toolchains([work.parent], work)


def test_an_inner_folder_that_becomes_a_link_brings_nothing_into_view(home):
    sh("mkdir -p lib/inner ~/private; echo hush > ~/private/notes")
    with sandboxed(added=[Path("lib/inner").resolve()]) as run:
        assert run("mv lib old; mkdir lib; ln -s ../../home/private lib/inner").startswith("Exit code 0")
        assert "cat: lib/inner/notes: No such file" in run("cat lib/inner/notes")


def test_a_folder_that_cannot_be_listed_counts_as_secret(work, monkeypatch):
    def scandir(folder, real=os.scandir):  # since no mode stops root
        if Path(folder).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", folder)
        return real(folder)

    os.mkdir("locked")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert view.find_guarded(work).secrets == [work / "locked"]


def test_a_new_repository_is_disarmed_although_other_commands_run_meanwhile():
    with sandboxed() as run, ThreadPoolExecutor() as pool:
        first = pool.submit(run, "git init -q; touch made; until test -e go; do sleep 0.02; done; exit 3")
        wait_until(Path("made").exists)
        assert "Renamed" not in run("touch go")
        assert "Renamed" in first.result() and isinstance(first.result(), Failure)
    assert not Path(".git").exists()


def test_where_apparmor_forbids_it_the_cause_and_the_remedy_are_named(home, monkeypatch):
    sh(f"cd {home}; printf '#!/bin/sh\necho bwrap: setting up uid map: Permission denied >&2; exit 1' > bwrap")
    sh(f"cd {home}; chmod +x bwrap; mkdir kernel; echo 1 > kernel/apparmor_restrict_unprivileged_userns")
    monkeypatch.setattr(bubblewrap, "KERNEL_SETTINGS", home)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    with pytest.raises(UsageError, match=r"denied\. AppArmor forbids .* `userns,`"), sandboxed():
        pass
