"""What a task did comes back, and nothing else is touched."""

import os
import shutil
import threading
import time
from pathlib import Path

import pytest
from support.drive import make_repository, needs, sh, tree
from support.standin import call, calls
from support.undoing import Driver, command_request, do, edit_request, fresh, no_room, open_session, said, store_folder

from agent import UsageError
from agent_extras.undo import diff_lines, pruning, scan, snapshots


@pytest.fixture
def driver():
    return Driver()


@pytest.mark.parametrize("repository", [False, True])
def test_what_commands_did_comes_back_exactly(driver, repository, home):
    needs("git")
    (home / ".gitconfig").write_text("[core]\nautocrlf = true\n")
    sh(r"""printf '* text eol=lf ident\n' > .gitattributes; printf 'a\r\n$Id: x $\n' > crlf; echo one > f; mkdir -p d/e
        mkdir nested; git -C nested init -q; echo n > nested/n; echo x > nested/.gitignore""")
    if repository:
        make_repository(exclude="nested")
    sh(r"""mkdir -p old/empty; printf '\0\377' > old/untracked; chmod 640 old/untracked; chmod 750 old; ln -s f link
        echo odd > $'new\nline \xff'""")
    before = tree()
    result = driver.task(
        "rm -r old new*; sed -i s/a/b/ crlf; mv f 照片; chmod +x nested/n; rm link; mkdir link; touch link/x",
        "rm -r d; echo now a file > d; mkdir -p made/deep; echo m > made/deep/m",
    )
    after = tree()
    assert {"old/untracked", "crlf", "f", "照片", "nested/n", "made/deep/m"} < set(result["changed_files"])
    assert not driver.undo().skipped and tree() == before
    assert not driver.redo().skipped and tree() == after


@pytest.mark.parametrize(
    "commands",
    [
        ["mv data store && ln -s store data"],
        ["echo data > .gitignore", "rm -r data"],
        ["echo build > .gitignore", "rm -r build"],
        ["chmod 600 big"],
        ["chmod -R a-w data"],
        ["mv big data/a"],
        ["mv big t; mv huge big; mv t huge"],
        ["mv big t; mkdir big; mv t big/big"],
        ["mv app moved"],
        ["mv app/.git app/.git.old"],
        ["mv app/.git history", "touch new"],
        ["mkdir -p new/__pycache__; touch new/a.py new/__pycache__/a.pyc"],
    ],
)
def test_changes_that_hide_from_a_plain_listing_come_back(driver, commands):
    sh("""mkdir -p data build app/.git app/node_modules app/__pycache__; echo a | tee data/a build/a > app/.git/HEAD
        truncate -s 2K big; truncate -s 3K huge""")
    before = tree()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, "FILE_BYTES", 1000)
        driver.task(*commands)
    assert not driver.undo().skipped and tree() == before


def test_undo_goes_back_task_by_task_and_a_new_task_ends_redo(driver):
    for command in ("echo 1 > f", "ls", "echo 2 > f", "touch g; rm g"):
        driver.task(command)
    states = []
    for step in (driver.undo, driver.undo, driver.redo, driver.redo, driver.undo):
        assert step().exit_code == 0
        states.append(Path("f").exists() and Path("f").read_text())
    assert states == ["1\n", False, "1\n", "2\n", "1\n"]

    driver.task("echo 3 > f")
    assert driver.redo().exit_code == 1
    driver.undo(), driver.redo()
    assert Path("f").read_text() == "3\n"


@pytest.mark.parametrize("repository", [False, True])
def test_ignored_files_are_covered_without_a_notice(driver, repository):
    sh("""printf '.env\n*.db\n*.o\nuploads/\n' > .gitignore; mkdir -p uploads/build
        echo key > .env; echo rows > dev.db; echo photo > uploads/build/a; touch {1..9}.o""")
    if repository:
        make_repository()
    before = tree()
    driver.task("git clean -qfdX" if repository else "rm -r .env dev.db uploads *.o")
    assert not Path(".env").exists() and not driver.warnings
    assert not driver.undo().skipped and tree() == before


def test_only_what_can_be_rebuilt_is_left_out(driver):
    sh("""mkdir -p build dist .venv/bin app node_modules; echo source > build/tracked.py; echo mine > app/main.py
        touch .venv/pyvenv.cfg app/pyvenv.cfg node_modules/a; git init -q; git add build
        printf 'build/\ndist/\n' > .gitignore; touch dist/a""")
    fields = driver.task("rm -r build dist .venv app node_modules")
    assert fields["not_undoable"] == [".venv/", "dist/", "node_modules/"] and not driver.warnings
    assert set(driver.undo().skipped) == {".venv", "dist", "node_modules"}
    assert sh("cat build/tracked.py app/main.py") == "source\nmine\n"


def test_a_folder_named_build_is_covered_inside_an_ignored_one(driver):
    sh("mkdir -p uploads/build; echo precious > uploads/build/a; echo uploads > .gitignore")
    driver.task("rm uploads/build/a")
    assert driver.undo().restored == ["uploads/build/a"]


def test_an_edit_is_covered_whatever_the_size_of_its_file(driver, monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", 3)
    Path("a").write_text("precious")
    driver.begin()
    driver.write("a", "replaced")
    driver.undo()
    assert Path("a").read_text() == "precious"


def test_a_path_does_not_stand_for_longer_names_that_begin_with_it(driver):
    driver.task("echo a > app; echo b > app.py")
    assert driver.undo("app").restored == ["app"]


def test_an_edit_is_covered_even_in_a_folder_that_is_left_out(driver):
    sh("mkdir node_modules; echo a > node_modules/a")
    before = tree()
    driver.task("true")
    driver.write("node_modules/a", "b")
    driver.run("touch f")
    driver.undo()
    assert tree() == before


def test_a_change_to_gitignore_makes_undo_delete_nothing(driver):
    sh("echo build > .gitignore; mkdir build; echo precious > build/a; echo b > b")
    before = tree()
    assert driver.task("echo b > .gitignore")["changed_files"] == [".gitignore"]
    driver.undo()
    assert tree() == before


def test_what_is_over_budget_is_named_once_with_the_most_important_first(driver, monkeypatch):
    monkeypatch.setattr(scan, "MOST_FILES_IN_IGNORED_FOLDER", 3)
    monkeypatch.setattr(snapshots, "TOTAL_BYTES", 1500)
    sh("""printf 'uploads\n*.o\n' > .gitignore; mkdir -p uploads .git lib/.git; touch uploads/{1..4} {1..9}.o
        truncate -s 1000 a; truncate -s 1100 b; truncate -s 21M film""")
    cover = driver.recording.prepare(command_request("ls"))
    assert cover.complete and cover.at_risk == ["uploads", "film", "b", "lib/.git"] and len(cover.warnings) == 1
    assert not driver.recording.prepare(command_request("ls")).warnings


def test_undo_by_path_takes_back_just_those_files(driver):
    sh("echo a > a.txt; echo b > b.txt; echo m > m; mkdir -m 700 d; echo x > d/x; echo y > d/y")
    before = tree()
    driver.task("echo more | tee -a a.txt b.txt; mv m n; rm -r d")
    after = tree()

    assert driver.undo("./a.txt").restored == ["a.txt"] and tree() == after | {"a.txt": before["a.txt"]}
    assert driver.redo().restored == ["a.txt"] and tree() == after
    assert driver.undo("n", Path.cwd() / "d/x").restored == ["d/x", "m", "n"] and tree()["d"] == before["d"]
    assert driver.undo("typo").exit_code == 1
    assert "typo" in driver.undo("b.txt", "typo").skipped
    with pytest.raises(UsageError, match="outside"):
        driver.undo("../x")

    assert driver.undo().restored == ["a.txt", "d/y"] and tree() == before
    assert driver.undo().status == "nothing"


def test_each_path_goes_back_from_the_last_task_that_changed_it(driver):
    sh("echo a > a; echo b > b; echo c > c")
    driver.task("echo 1 | tee a b c", title="first")
    driver.task("echo 2 > b", title="second")
    assert [diff.text.split()[-2:] for diff in driver.session.diff("a", "b")] == [["-a", "+1"], ["-1", "+2"]]

    assert said(driver.undo("a", "b")) == 'Undid "second; first": a, b' and sh("cat *") == "a\n1\n1\n"
    assert driver.redo().restored == ["a", "b"] and sh("cat *") == "1\n2\n1\n"


def test_several_tasks_go_back_and_forth_together(driver):
    ids = []
    for command in ("echo 1 > f", "echo 2 > f", "true", "echo 3 > f; touch g"):
        ids.append(driver.begin())
        driver.run(command)
    after = tree()

    assert [diff.summary() for diff in fresh().diff(task_ids=ids[1:])] == ["edited f +1 -1", "created g +0 -0"]
    assert len(fresh().history.undo_tasks(ids[1:], agrees=bool)) == 2 and sh("cat *") == "1\n"
    assert len(fresh().history.redo_tasks(ids[1:], 0, agrees=bool)) == 2 and tree() == after


def test_a_diff_begins_with_a_summary_and_shows_a_move_as_a_move(driver):
    sh("echo a > a; echo b > b; echo c > c; printf '\\0' > binary")
    driver.task("mv a z; rm b; echo more >> c; chmod 755 c; echo >> binary")
    lines = [line for line, _ in diff_lines(fresh().diff())]
    assert lines[:5] == [
        "1 deleted, 1 moved, 2 edited",
        "deleted b +0 -1",
        "moved a → z",
        "edited binary",
        "edited c +1 -0 (mode 644 to 755)",
    ]
    assert "+more" in lines and "-a" not in lines and "(binary or large)" in lines
    assert [diff.path for diff in fresh().diff(["a"])] == ["z"]


def test_a_moved_head_needs_a_yes(driver):
    make_repository()
    driver.task("touch f")
    make_repository()
    assert fresh().undo(agrees=lambda question: False).exit_code == 4 and Path("f").exists()
    assert fresh().undo(agrees=lambda question: "HEAD has moved" in question).restored == ["f"]


@pytest.mark.parametrize("place", ["home", "too large"])
def test_where_commands_cannot_be_watched_edits_are_still_covered(place, home, monkeypatch):
    if place == "home":
        monkeypatch.chdir(home)
    else:
        monkeypatch.setattr(scan, "MOST_FILES", 2)
        sh("touch 1 2 3")
    driver = Driver()
    with pytest.raises(UsageError, match="but not commands"):
        driver.recording.check()
    assert not driver.recording.prepare(command_request("ls")).complete
    assert driver.recording.prepare(edit_request("f")).complete

    driver.run("touch by-command")
    driver.write("d/by-edit", "")
    assert "not known" in driver.receipt_lines()[1]
    assert "may have changed more" in said(driver.undo())
    assert Path("by-command").exists() and not Path("d").exists()


def test_a_command_that_makes_the_workspace_too_large_can_still_be_undone(driver, monkeypatch):
    monkeypatch.setattr(scan, "MOST_FILES", 3)
    sh("echo a > a")
    assert not driver.task("rm a; touch {1..4}")["changes_known"]
    assert driver.undo().restored == ["a"]


def test_git_is_not_needed(driver, home, monkeypatch):
    os.symlink(shutil.which("bash"), home / "bash")
    monkeypatch.setenv("PATH", str(home))
    driver.task("echo > f")
    assert driver.undo().restored == ["f"] and not driver.warnings


def test_a_task_that_only_reads_touches_no_disk(driver, home):
    assert driver.task()["changed_files"] == [] and driver.undo().status == "nothing"
    assert not os.listdir(home)


def test_the_store_is_private(driver):
    sh("echo key > .env")
    driver.task("rm .env")
    assert not any(path.stat().st_mode & 0o077 for path in [store_folder(), *store_folder().rglob("*")])


def test_calls_may_overlap_on_several_threads(driver):
    sh("for n in 0 1 2 3; do echo old > $n; done")
    before = tree()
    driver.begin()
    threads = [threading.Thread(target=driver.run, args=[f"echo {n} >> {n}; mv {n} new{n}"]) for n in range(4)]
    with driver.call(command_request("a tool that starts sub-agents")):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert "still running" in said(driver.undo())

    assert len(driver.fields()["changed_files"]) == 8
    driver.undo()
    assert tree() == before


def amid_the_next_look(monkeypatch, command):
    """Run a command after the files have been listed, and before they are read."""
    undisturbed = scan.Scanner.scan
    commands = [command]

    def disturbed(scanner):
        listed = undisturbed(scanner)
        if commands:
            sh(commands.pop())
        return listed

    monkeypatch.setattr(scan.Scanner, "scan", disturbed)


def test_a_file_that_is_written_during_a_look_does_not_pass_for_an_only_copy(driver, monkeypatch):
    sh("echo old > file; touch -t 202001010000 file")
    before = tree()
    driver.begin()
    with driver.call(command_request("a slow command")):
        with driver.call(command_request("a quick one")):
            sh("touch -t 202101010000 file")
            amid_the_next_look(monkeypatch, "echo new >> file")
        sh("mv file moved")

    driver.undo()
    assert tree() == before


def test_a_file_that_goes_during_a_look_does_not_pass_for_unreadable(driver, monkeypatch):
    sh("echo brief > scratch")
    driver.begin()
    amid_the_next_look(monkeypatch, "rm scratch")
    driver.run("touch made")
    assert not driver.warnings


def test_the_draft_of_another_threads_edit_is_no_file_of_the_users(driver):
    sh("echo new > .gemloop-0123456789ab.tmp")
    assert driver.task("mv .gemloop-*.tmp f")["changed_files"] == ["f"]


def test_old_tasks_are_pruned_and_no_session_relies_on_what_went(driver, monkeypatch):
    monkeypatch.setattr(pruning, "TASKS_KEPT", 2)
    monkeypatch.setattr(snapshots.Capture, "has_settled", lambda self, status: True)
    other = Driver()
    other.task("echo precious > a")
    abandoned = store_folder().with_name("abandoned")
    abandoned.mkdir()
    os.utime(abandoned, (0, time.time() - 100 * 86400))

    for n in range(12):
        driver.begin()
        driver.write("f", f"version {n}")
        driver.fields()
    stored = {file.read_text() for file in store_folder().glob("contents/*")}
    assert "version 3" not in stored and not abandoned.exists()

    other.task("rm a")
    assert [driver.undo().status for _ in range(4)] == ["done", "done", "done", "nothing"]
    assert sh("cat a f") == "precious\nversion 9"


def test_a_store_that_is_used_again_does_not_count_as_abandoned(driver):
    driver.task(call("write_file", path="a", content="a"))
    os.utime(store_folder(), (0, time.time() - 100 * 86400))
    driver.task(call("write_file", path="b", content="b"))
    assert [driver.undo().restored for _ in range(2)] == [["b"], ["a"]]


def test_others_learn_of_a_pruning_although_the_index_cannot_be_saved(monkeypatch):
    monkeypatch.setattr(snapshots.Capture, "has_settled", lambda self, status: True)
    ours, theirs = fresh().ledger, fresh().ledger
    ours.look()
    Path("a").write_text("precious")
    theirs.look()

    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "write_whole", lambda file, data: no_room())
        pruning.drop_unused_contents(ours)
    assert theirs.store.read(theirs.look().states["a"].content) == b"precious"


@pytest.mark.slow
def test_a_long_reply_writes_in_proportion_to_its_calls(monkeypatch):
    written = []
    write = os.write
    monkeypatch.setattr(os, "write", lambda file, data: written.append(len(data)) or write(file, data))

    def bytes_for(count):
        written.clear()
        session = open_session()
        do(session, "go", calls(*(call("write_file", path=f"{count}/{n:03}", content="") for n in range(count))))
        return sum(written) + session.conversation.journal.file.stat().st_size

    assert bytes_for(160) < 5 * bytes_for(40)
