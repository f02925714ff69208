"""Undo at the edges: things in its way, only copies, kills, a full disk, and what it cannot help."""

import errno
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.drive import make_repository, needs, sh, tree, wait_until
from support.standin import call, calls
from support.undoing import (
    Driver,
    command_request,
    contents,
    die,
    edit_request,
    failing_after,
    full_disk,
    in_a_child,
    no_room,
    said,
    store_folder,
)

from agent import UsageError
from agent_extras.receipt import receipt_lines
from agent_extras.undo import disk, restoring, snapshots


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(snapshots, "FILE_BYTES", 50_000)
    return Driver()


def test_the_original_comes_back_and_the_newcomer_is_kept(driver, home):
    sh(f"cd {home}; echo older > config.yml; touch -d 2020-01-01 config.yml; tar cf old.tar config.yml")
    sh("echo mine > config.yml; echo taken > config.kept.yml")
    driver.task("tar xf ~/old.tar")
    after = tree()

    assert "config.kept-2.yml" in said(driver.undo())
    assert sh("cat config.yml config.kept.yml config.kept-2.yml") == "mine\ntaken\nolder\n"
    driver.redo()
    assert tree() == after


def test_the_users_own_changes_are_kept(driver):
    sh("echo a > a; echo b > b; echo c > c; echo d > d")
    driver.task("sed -i 's/$/ agent/' a b c; echo agent > new")
    sh("echo mine >> a; echo mine >> d")
    driver.run("echo replaced > a")
    sh("echo mine >> b; echo mine >> new")
    found = tree()

    outcome = driver.undo()
    assert sh("cat a b c d new") == "a\nb\nc\nd\nmine\nagent\nmine\n"
    assert sh("cat a.kept b.kept") == "a agent\nmine\nb agent\nmine\n"
    assert all(text in said(outcome) for text in ("a.kept", "b.kept", "Skipped new: someone else"))
    driver.redo()
    assert tree() == found


def test_what_is_saved_while_the_question_waits_is_the_original(driver):
    sh("echo old > a")
    driver.recording.prepare(command_request("rm a"))
    sh("echo new > a; echo mine > b")
    with driver.recording.watch(command_request("rm a")):
        sh("rm a")
    driver.undo()
    assert sh("cat a b") == "new\nmine\n"


def test_the_only_copy_of_a_file_is_never_deleted(driver, home):
    sh(f"echo only > {home}/download; truncate -s 60K film big")
    driver.task("mv ~/download .; mkdir videos; mv film videos; rm big")
    assert set(driver.undo().skipped) == {"download", "big", str(home / "download")}
    assert sorted(os.listdir()) == ["download", "film"]


@pytest.mark.parametrize(
    "commands",
    [
        ["mv ~/large a"],
        ["mv ~/small a"],
        ["mv ~/small .", "mv small b", "echo more >> b"],
        ["mv ~/small .", "sort small > b && rm small"],
        ["sort ~/small > b && rm ~/small"],
        ["head -n 1 big > b", "rm big"],
        ["mv data/x.csv .", "sort x.csv > y.csv && rm x.csv"],
    ],
)
def test_the_last_trace_of_data_is_never_removed(driver, home, commands):
    sh(f"""echo a > a; echo data > .gitignore; mkdir data; echo only csv > data/x.csv
        echo only big > big; truncate -s 60K big
        cd {home}; echo only | tee small > large; truncate -s 60K large; touch -d 2020-01-01 small large""")

    def traces():
        return sum(file.read_bytes().startswith(b"only") for file in Path().rglob("*") if file.is_file())

    driver.task(*commands)
    count = traces()
    driver.undo()
    assert traces() == count and Path("a").read_text() == "a\n"


def test_undo_never_writes_through_a_link_and_keeps_what_it_could_not_put_back(driver, home):
    sh("mkdir d; echo a > d/a")
    driver.task("mv d/a b")
    sh(f"rmdir d; ln -s {home} d")
    assert "now a link" in said(driver.undo()) and not (home / "a").exists() and Path("b").exists()


@pytest.mark.parametrize("damage", ["rm *", "for f in *; do echo x > $f; done"])
def test_nothing_is_removed_before_its_replacement_is_at_hand(driver, damage):
    sh("echo a > a; echo b > b; echo e > e")
    driver.task("rm a; mv b c; echo new > e")
    sh(f"cd {store_folder()}/contents; {damage}")
    after = tree()
    outcome = driver.undo()
    assert "not in the store" in said(outcome) and outcome.exit_code == 1 and tree() == after


@pytest.mark.parametrize(
    "command",
    ["rm -rf .git", "git branch new", "rm big", "echo >> node_modules/p/index.js", "rm ~/notes", "echo > ../beside"],
)
def test_undo_concerns_the_last_task_even_if_it_cannot_help(driver, command, home):
    sh(f"mkdir -p node_modules/p; touch node_modules/p/index.js {home}/notes; truncate -s 60K big")
    make_repository()
    driver.task("echo good > good.py", title="first")
    driver.task(command, title="second")
    assert "undo does not" in driver.receipt_lines()[0]

    outcome = driver.undo()
    assert outcome.task == "second" and outcome.skipped and Path("good.py").exists()
    assert driver.undo().task == "first" and not Path("good.py").exists()


def test_an_edit_outside_the_workspace_is_announced_and_counts_as_a_change(driver, home):
    driver.task("echo good > good.py")
    driver.begin()
    driver.write(home / "notes", "x")
    assert driver.warnings == [f"Undo does not cover {home / 'notes'}."]
    assert driver.undo().status == "nothing" and Path("good.py").exists()


def test_what_a_background_process_deletes_is_reported_and_comes_back(driver, home):
    sh("mkdir src; echo a > src/a")
    driver.begin()
    driver.run("(until test -e $HOME/go; do sleep 0.01; done; rm -r src) &")
    assert "still running" in driver.receipt_lines(background_running=True)[0]

    (home / "go").touch()
    wait_until(lambda: not Path("src").exists())
    assert driver.receipt_lines()[0] == "deleted src/a +0 -1"
    assert driver.undo().restored == ["src/a"]


def test_what_is_saved_between_calls_is_not_put_down_to_the_tasks_server(driver):
    driver.begin()
    driver.run("touch started; true &")
    Path("notes").write_text("the user's")
    driver.run("true")
    assert driver.undo().restored == ["started"]


def after_the_deletion(home):
    """A reply that the model gives only once the process in the background has done its work."""

    def reply():
        (home / "go").touch()
        wait_until(lambda: not Path("src").exists())

    return reply


@pytest.mark.parametrize("starter", ["", "setsid -f"], ids=["in a script", "as a daemon"])
def test_a_process_that_the_command_does_not_show_is_noticed_too(driver, home, starter):
    needs("setsid")
    sh("mkdir src; echo a > src/a")
    work = "until test -e $HOME/go; do sleep 0.01; done; rm -r src"
    Path("start.sh").write_text(f"{starter} sh -c '{work}' > /dev/null 2>&1 &")
    driver.task("echo good > good.py")

    fields = driver.task("sh start.sh", after_the_deletion(home))
    assert "src/a" in receipt_lines(fields)[0]
    if not starter:
        assert driver.undo().restored == ["src/a"] and Path("good.py").exists()


def test_what_the_user_deletes_during_a_task_is_not_brought_back(driver, home):
    sh("mkdir src; echo a > src/a")
    fields = driver.task("touch made", lambda: sh("rm -r src") or None, title="tidy")
    assert fields["changes_known"] and driver.undo().restored == ["made"] and not os.listdir()


@pytest.mark.parametrize("command", ["echo more >> link", "rm shared/notes", "rm ~/shared/*", "cd .. && touch beside"])
def test_a_change_outside_the_workspace_is_noticed_however_it_is_named(driver, home, command):
    sh(f"mkdir {home}/shared; touch {home}/shared/notes {home}/x; ln -s {home}/x link; ln -s {home}/shared shared")
    driver.task("touch good.py")
    assert driver.task(command)["changed_outside"]
    assert driver.undo().status == "nothing" and Path("good.py").exists()


def test_a_kill_among_many_edits_loses_none_of_them(driver):
    sh("echo old > a")
    before = tree()
    edits = [call("write_file", path=f"new/{number}", content="x") for number in range(5)]
    assert in_a_child(lambda: driver.task(calls(*edits, call("edit_file", path="a", old="old", new="new")), die))

    [record] = store_folder().glob("tasks/*.json")
    with record.open("a") as stream:
        stream.write('\n{"half a li')
    assert not driver.undo().skipped and tree() == before


def test_a_call_that_is_killed_can_be_undone_and_later_work_stays(driver):
    sh("mkdir src; echo a > src/a; echo b > b")
    driver.task("echo good > good.py")
    before = tree()
    assert in_a_child(lambda: driver.task("rm -r src; mv b c; kill -9 $PPID"))
    sh("echo mine > notes")

    assert "notes" in driver.undo().skipped
    assert tree() == before | {"notes": tree()["notes"]}


def test_ctrl_c_while_a_call_is_being_recorded_loses_nothing(driver):
    sh("echo a > a")
    interrupts = [signal.SIGINT]

    def interrupt():
        if interrupts:
            signal.default_int_handler(interrupts.pop(), None)

    watch = driver.recording.watch(command_request("script"))
    watch.__enter__()
    sh("rm a; echo b > b")
    with pytest.raises(KeyboardInterrupt), failing_after(1, interrupt, ["write"]):
        watch.__exit__(None, None, None)
    driver.undo()
    assert os.listdir() == ["a"]


def test_a_full_disk_is_known_before_the_question_and_leaves_nothing_behind(driver):
    sh("echo a > a; echo bb > b; echo ccc > c")
    with failing_after(3, no_room, ["write"]):
        cover = driver.recording.prepare(command_request("rm a"))
    assert not cover.complete and "No space left" in cover.warnings[0]
    assert not list(store_folder().glob("contents/*"))

    driver.task("rm a b c")
    assert driver.undo().restored == ["a", "b", "c"]


def test_it_is_known_even_if_there_is_no_content_to_store(driver):
    driver.begin()
    with full_disk():
        coverage = driver.recording.prepare(edit_request("new"))
    assert not coverage.complete


def test_a_kept_file_is_not_replaced_when_an_undo_is_tried_again(driver, monkeypatch):
    sh("echo original > a")
    driver.task("echo changed > a")
    sh("echo first > a")
    with monkeypatch.context() as patch:
        patch.setattr(disk, "replace", lambda draft, file: no_room())
        assert driver.undo().status == "failed"

    sh("echo second > a")
    driver.undo()
    assert contents() == {b"original\n", b"first\n", b"second\n"}


def test_a_store_that_cannot_be_written_is_named_before_each_tasks_question(driver, home):
    (home / ".local").write_text("a file in the way")
    driver.task("touch a", "touch b")
    driver.task(call("write_file", path="c", content=""))

    shown = [line for line in driver.session.front_end.shown if "Make it writable" not in line]
    assert ["cannot be undone" in line for line in shown] == [True, False, False, True, False]


def test_a_command_that_fills_the_disk_can_be_undone_once_it_is_freed(driver):
    sh("echo a > a.txt")

    def fill_the_disk():
        with driver.call(command_request("script")):
            sh("rm a.txt; echo y > out.log")
            disk = full_disk()
            disk.__enter__()
        assert "Make room" in driver.warnings[0] and driver.fields()["deleted"] == ["a.txt"]

    in_a_child(fill_the_disk)
    sh("rm out.log")
    assert driver.undo().restored == ["a.txt"]


def test_another_terminal_can_undo_what_this_one_could_not_save(driver):
    driver.task("touch good.py")
    sh("echo a > a.txt")
    with ExitStack() as disk:
        driver.begin()
        with driver.call(command_request("script")):
            sh("rm a.txt")
            disk.enter_context(failing_after(0, no_room, ["write"]))

    assert driver.undo().restored == ["a.txt"]
    assert driver.session.undo().restored == ["good.py"]


def test_a_task_that_could_not_be_recorded_is_not_mistaken_for_the_one_before(driver):
    driver.task("echo good > good.py")

    def work_on_a_full_disk():
        with full_disk():
            driver.task("touch other")

    in_a_child(work_on_a_full_disk)
    assert "could not be written" in said(driver.undo()) and Path("good.py").exists()


@pytest.mark.slow
def test_an_undo_that_is_killed_at_any_point_finishes_exactly(driver):
    sh("mkdir -m 700 private; echo p > private/p; echo z > z")
    before = tree()
    for point in range(12):
        driver.task("rm -r private z; mkdir z")

        def doomed(point=point):
            with failing_after(point, die, ["replace", "mkdir", "rmdir", "chmod"]):
                driver.undo()

        in_a_child(doomed)
        assert not driver.undo().skipped and tree() == before


def test_gits_default_hash_does_not_matter(driver, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    sh("echo a > a; echo b > b")
    make_repository()
    before = tree()
    driver.task("rm a; mv b c")
    assert not driver.undo().skipped and tree() == before


def test_a_path_that_can_never_be_restored_blocks_nothing_else(driver, monkeypatch):
    sh("echo a > a; echo s > stuck")
    driver.task("echo first > first")
    driver.task("rm a stuck")
    replace = os.replace

    def refuse(source, target):
        if Path(target).name == "stuck":
            raise PermissionError(errno.EPERM, "Operation not permitted")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse)
    outcome = driver.undo()
    assert (outcome.exit_code, outcome.restored, list(outcome.skipped)) == (1, ["a"], ["stuck"])
    outcome = driver.undo()
    assert (outcome.restored, list(outcome.skipped), os.listdir()) == (["first"], ["stuck"], ["a"])

    monkeypatch.setattr(os, "replace", replace)
    assert driver.undo().status == "nothing"
    assert driver.undo("stuck").restored == ["stuck"] and Path("stuck").read_text() == "s\n"
    assert driver.undo("stuck").status == "nothing"


@pytest.mark.parametrize(
    "command",
    [
        "cat ~/in/*.csv > all; rm ~/in/*.csv",
        "cd ~/in; cat a.csv b.csv > $OLDPWD/all; rm a.csv b.csv",
        "cat ~/in/a.csv ~/in/b.csv > all; mv ~/in/a.csv .; rm ~/in/b.csv",
    ],
)
def test_what_was_made_of_files_from_outside_that_are_now_gone_stays(driver, home, command):
    sh(f"mkdir {home}/in; cd {home}/in; echo a > a.csv; echo bb > b.csv; touch -d 2020-01-01 *")
    driver.task(command)

    assert "all" in driver.undo().skipped
    assert Path("all").read_text() == "a\nbb\n"


def test_a_repository_that_was_moved_and_then_used_goes_back_with_its_files(driver):
    needs("git")
    sh("git init -q lib; echo a > lib/a")
    fields = driver.task("mv lib vendor; git -C vendor add a")
    assert fields["moved"] == {"vendor/.git/": "lib/.git/", "vendor/a": "lib/a"}

    sh("git -C vendor config user.name t")
    assert not driver.undo().skipped
    assert os.listdir() == ["lib"] and sh("git -C lib status --short") == "A  a\n"


def test_the_last_task_is_the_one_that_changed_something_last(driver):
    sh("echo first > a")
    driver.begin("waited at a question")
    Driver().task("echo second > a", title="of another session")
    driver.run("echo third > a")

    assert (driver.undo().task, Path("a").read_text()) == ("waited at a question", "second\n")
    assert (driver.undo().task, tree().keys(), Path("a").read_text()) == ("of another session", {"a"}, "first\n")
    assert driver.redo().task == "of another session"


def test_a_link_stands_for_its_target_unless_the_link_was_changed(driver):
    sh("echo old > AGENTS.md; ln -s AGENTS.md CLAUDE.md")
    driver.task("echo new > CLAUDE.md; ln -s AGENTS.md GEMINI.md")

    assert driver.undo("GEMINI.md").restored == ["GEMINI.md"]
    assert driver.undo("CLAUDE.md").restored == ["AGENTS.md"]


def test_an_empty_path_does_not_stand_for_everything(driver):
    driver.task("echo a > a")
    with pytest.raises(UsageError, match="empty"):
        driver.undo("")


def test_files_in_a_folder_that_was_made_unreadable_do_not_count_as_deleted(driver, monkeypatch):
    sh("mkdir src; echo a > src/a; echo b > src/b")
    before = tree()
    listdir = os.listdir

    def as_for_anyone_but_root(folder):
        if not os.stat(folder).st_mode & 0o100:
            raise PermissionError(errno.EACCES, "Permission denied")
        return listdir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", as_for_anyone_but_root)
        fields = driver.task("rm src/b; chmod 644 src")
    assert (fields["deleted"], fields["edited"], fields["changes_known"]) == ([], ["src/"], False)

    driver.undo()
    assert tree() == before
    driver.redo()
    assert Path("src/a").exists()


def test_the_receipt_knows_what_a_full_disk_kept_out_of_the_store(driver):
    sh("echo a > a")
    driver.begin()
    with full_disk():
        driver.run("rm a")
    assert driver.fields()["not_undoable"] == ["a"]


def test_a_change_of_case_is_renamed_back_on_a_disk_that_ignores_case(driver, monkeypatch):
    sh("echo text > Readme.md")
    before = tree()
    driver.task("mv Readme.md README.md")

    def ignoring_case(function):
        def call(path, *arguments, **options):
            names = [name for name in os.listdir() if name.lower() == os.path.basename(path).lower()]
            return function(names[0] if names else path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("lstat", "stat", "unlink", "chmod"):
            patch.setattr(os, name, ignoring_case(getattr(os, name)))
        assert restoring.status_of("readme.MD")
        assert not driver.undo().skipped
    assert tree() == before
