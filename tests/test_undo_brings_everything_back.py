import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from support.drive import ROOT, cli, is_alive, make_repository, result_of, sh, start, tree, wait_until, written_pid
from support.standin import call, calls, say, shell

from agent_extras import _changes
from agent_extras._snapshots import Store

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def do(api):
    def task(*script, flags=()):
        api.play(*(shell(one) if isinstance(one, str) else one for one in script), say("ok"))
        return result_of("-y", *flags, "tidy")

    return task


def undo(flag="--undo"):
    done = cli(flag)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("repository", [False, True])
def test_what_commands_did_comes_back_exactly(do, repository, home):
    (home / ".gitconfig").write_text("[core]\nautocrlf = true\n")
    sh(r"""printf '* text eol=lf ident\n' > .gitattributes; printf 'a\r\n$Id: x $\n' > crlf; echo one > f; mkdir -p d/e
        mkdir nested; git -C nested init -q; echo n > nested/n; echo x > nested/.gitignore""")
    if repository:
        make_repository(exclude="nested")
    sh(r"""mkdir -p old/empty; printf '\0\377' > old/untracked; chmod 640 old/untracked; chmod 750 old; ln -s f link
        echo odd > $'new\nline \xff'""")
    before = tree()
    result = do(
        "rm -r old new*; sed -i s/a/b/ crlf; mv f 照片; chmod +x nested/n; rm link; mkdir link; touch link/x",
        "rm -r d; echo now a file > d; mkdir -p made/deep; echo m > made/deep/m",
    )
    after = tree()
    assert {"old/untracked", "crlf", "f", "照片", "nested/n", "made/deep/m"} < set(result["changed_files"])
    assert "Skipped" not in undo() and tree() == before
    assert "Skipped" not in undo("--redo") and tree() == after


def test_undo_goes_back_task_by_task_and_a_new_task_ends_redo(do):
    for command in ("echo 1 > f", "ls", "echo 2 > f", "touch g; rm g"):
        do(command)
    states = []
    for flag in ("--undo", "--undo", "--redo", "--redo", "--undo"):
        undo(flag)
        states.append(Path("f").exists() and Path("f").read_text())
    assert states == ["1\n", False, "1\n", "2\n", "1\n"]
    do("echo 3 > f")
    assert cli("--redo").returncode == 1
    undo(), undo("--redo")
    assert Path("f").read_text() == "3\n"


def test_the_users_own_changes_stay(api, terminal):
    sh("echo a > a; echo b > b; echo c > c; echo d > d")
    api.play(shell("sed -i 's/$/ agent/' a b c"), shell("echo again >> a"), say("ok"))
    screen = terminal().enter("go").answer("y").see("Allow?", 2)
    sh("echo mine >> a; echo mine >> d")
    screen.answer("y").see("done ·")
    sh("echo mine >> b")
    screen.enter("/diff").see("+c agent").enter("/undo").see("Skipped a: someone").see("Skipped b: someone")
    assert sh("cat a b c d") == "a agent\nmine\nagain\nb agent\nmine\nc\nd\nmine\n"
    screen.enter("what now?").see("done ·", 2)
    assert "The user ran undo" in api.requests[-1].text


def test_a_resumed_conversation_is_told(do, api):
    do("touch f")
    undo()
    do(flags=["-c"])
    assert "The user ran undo" in api.requests[-1].text


@pytest.mark.parametrize("repository", [False, True])
def test_ignored_files_are_named_first_and_covered_only_for_edits(do, api, repository):
    sh("printf '*.log\nbuild/\n' > .gitignore; mkdir build logs src; echo a > build/a; touch logs/x.log src/y.log")
    Path("src/z").touch()
    if repository:
        make_repository()
    before = tree()
    api.play(call("edit_file", path="build/a", old="a", new="b"), shell("rm src/z; echo n > logs/new"), say("ok"))
    shown = cli("-y", "go").stderr
    assert shown.index("build, logs/x.log, src/y.log") < shown.index("Exit code")
    undo()
    assert tree() == before


def test_a_change_to_gitignore_makes_undo_delete_nothing(do):
    sh("echo data > .gitignore; mkdir data; echo precious > data/a; echo b > b")
    before = tree()
    assert do("echo b > .gitignore")["changed_files"] == [".gitignore"]
    undo()
    assert tree() == before


def test_the_only_copy_of_a_file_is_never_deleted(do, home):
    sh(f"echo only > {home}/download; truncate -s 21M film big")
    do("mv ~/download .; mkdir videos; mv film videos; rm big")
    shown = undo()
    assert sorted(os.listdir()) == ["download", "film"] and "Skipped download" in shown and "Skipped big" in shown


def test_undo_never_writes_through_a_link(do, home):
    sh("mkdir d; echo a > d/a")
    do("rm d/a")
    sh(f"rmdir d; ln -s {home} d")
    assert "now a link" in undo() and not (home / "a").exists()


def test_a_moved_head_needs_a_persons_yes(do, terminal):
    make_repository()
    do("touch f")
    make_repository()
    done = cli("--undo", "--yes")
    assert done.returncode == 4 and "HEAD has moved" in done.stderr and Path("f").exists()
    assert terminal("--undo").answer("y", "[y/N]").exit_code() == 0 and not Path("f").exists()


def test_a_home_folder_covers_edits_and_says_that_it_does_not_cover_commands(do, api, home, monkeypatch):
    monkeypatch.chdir(home)
    api.play(calls(shell("touch by-command"), call("write_file", path="d/by-edit", content="")), say("ok"))
    shown = cli("-y", "go").stderr
    assert shown.index("but not commands") < shown.index("Exit code") and "not known" in shown
    undo()
    assert (home / "by-command").exists() and not (home / "d").exists()


def test_without_git_it_says_so_and_still_lists_the_changes(api, home, monkeypatch):
    os.symlink(shutil.which("bash"), home / "bash")
    monkeypatch.setenv("PATH", str(home))
    api.play(shell("echo > f"), say("ok"))
    shown = cli("-y", "go").stderr
    assert shown.index("git is not installed") < shown.index("Exit code") < shown.index("changed f")


def test_a_task_that_only_reads_pays_nothing(do, home):
    assert do("ls", call("read_file", path="."))["changed_files"] == [] and not list(home.rglob("undo"))


def test_a_record_of_format_1_can_be_undone(do, home):
    sh("echo a > a")
    do("rm a")
    [record] = home.rglob("tasks/*.json")
    record.unlink()
    shutil.copy(ROOT / "tests/stored/undo-1.json", record.with_name("1.json"))
    assert "old task" in undo() and tree() == {"a": (0o100755, b"a\n")}


def test_old_snapshots_are_pruned_and_recent_ones_still_work(work, monkeypatch):
    monkeypatch.setattr(_changes, "TASKS_KEPT", 2)
    store, states = Store(work), []
    store.open()
    (abandoned := store.folder.with_name("abandoned")).mkdir()
    for n in range(14):
        Path("f").write_text(f"version {n}")
        states.append(store.capture_paths(["f"]))
        changes = _changes.Changes("task")
        changes.add(states[n - 1], states[n])
        changes.save(store)
    for path in [abandoned, *store.git_dir.rglob("*")]:
        os.utime(path, (0, time.time() - 100 * 86400))
    _changes.prune(store)
    with store.blobs() as fetch, pytest.raises(OSError, match="missing"):
        fetch(states[3]["f"].content)
    undo(), undo()
    assert Path("f").read_text() == "version 11" and cli("--undo").returncode == 1 and not abandoned.exists()


@pytest.mark.parametrize(
    "commands", [["mv data store && ln -s store data"], ["echo data > .gitignore", "rm -r data"], ["chmod 600 big"]]
)
def test_changes_that_hide_from_a_plain_listing_come_back(do, commands):
    sh("mkdir data; echo a > data/a; truncate -s 21M big")
    before = tree()
    do(*commands)
    assert "Skipped" not in undo() and tree() == before


@pytest.mark.parametrize(
    "commands", [["mv ~/large a"], ["mv ~/small a"], ["mv ~/small .", "mv small b", "echo more >> b"]]
)
def test_what_was_moved_in_is_not_lost_by_any_route(do, home, commands):
    sh(f"echo a > a; cd {home}; echo only | tee small > large; truncate -s 21M large")
    do(*commands)
    assert "only copy" in undo() and any(file.read_bytes().startswith(b"only") for file in Path().iterdir())


def test_half_a_rename_is_not_undone(do):
    sh("echo precious > a")
    do("mv a b")
    sh("echo mine > a")
    assert "Skipped b" in undo() and sh("cat a b") == "mine\nprecious\n"


def test_ctrl_c_just_after_a_command_does_not_lose_its_record(api):
    sh("echo a > a")
    api.play(shell("rm a; for n in $(seq 9); do head -c 19M /dev/urandom > $n; done; echo $$ > pid"), shell("sleep 30"))
    process = start("-y", "go")
    pid = written_pid("pid")
    wait_until(lambda: not is_alive(pid))
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    undo()
    assert os.listdir() == ["a"]


def test_lines_are_counted_in_a_large_scattered_change(do):
    sh("seq 30000 > f")
    assert do("sed -i '0~2s/$/x/' f")["changed_lines"] == {"f": [15_000, 15_000]}
