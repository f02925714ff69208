import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from support.drive import make_repository, sh, tree
from support.undoing import command_request, open_session

from agent_extras.sandbox import CannotPreview, bubblewrap, run_preview

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture(autouse=True)
def scratch(work, monkeypatch):
    """No preview may leave anything in the temporary folder."""
    folder = work.parent / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert os.listdir(folder) == []


def preview(command, timeout=30, cancelled=None):
    before = tree()
    try:
        return run_preview(command, Path.cwd(), cancelled or threading.Event(), timeout)
    finally:
        assert tree() == before


def shown(result):
    return [text for text, _ in result.lines()]


def listed(result):
    return [line for line in shown(result) if line.startswith("would")]


def running(marker):
    return marker in subprocess.run("cat /proc/[0-9]*/cmdline", shell=True, capture_output=True).stdout.decode()


def test_it_tells_created_edited_moved_and_deleted_apart():
    sh("mkdir old photos; for f in a b c same script old/x photos/p; do echo $f > $f; done; ln -s a link")
    Path("tidy.sh").write_text("""
        echo tidying; mkdir docs empty; mv a docs/; mv photos pictures; rm -r b old; echo more >> c; echo n > new
        touch same; chmod +x script; ln -sfn c link; echo t > passing; rm passing; exit 3""")
    result = preview("sh tidy.sh")

    assert (result.output, result.exit_code) == ("tidying", 3)
    assert result.created == ["empty/", "new"] and result.edited == ["c", "link", "script"]
    assert result.moved == [("a", "docs/a"), ("photos/p", "pictures/p")] and result.deleted == ["b", "old/x"]
    assert listed(result)[:3] == ["would delete b", "would delete old/x", "would move a → docs/a"]
    assert "can differ" in shown(result)[-1]


def test_a_path_that_is_deleted_and_made_again_is_compared_with_what_was_there():
    sh("mkdir -p d/e folder; for f in d/e/kept d/e/lost d/lost folder/x file; do echo $f > $f; done")
    result = preview("rm -r d folder file; mkdir -p d/e file; echo d/e/kept > d/e/kept; touch folder file/y")
    assert result.deleted == ["d/e/lost", "d/lost", "file", "folder/x"]
    assert (result.created, result.edited, result.moved) == (["file/y", "folder"], [], [])


def test_equal_files_are_paired_by_their_names():
    sh("mkdir x y; touch -d 2001-01-01 a b c")
    result = preview("mv a y; mv b x; rm c")
    assert result.moved == [("a", "y/a"), ("b", "x/b")] and result.deleted == ["c"]


def test_secrets_look_empty_and_yet_their_loss_is_shown():
    sh("mkdir .ssh; echo .env > .gitignore; for f in .env .ssh/config tls.key; do echo hush > $f; done")
    make_repository()
    result = preview("cat .env .ssh/config tls.key; git clean -qfdX; mv tls.key moved; rm -rf .git")
    assert result.output == "" and ".env" in result.deleted and result.moved == [("tls.key", "moved")]
    assert shown(result)[1].startswith("would delete .git/ (") and shown(result)[2] == "would delete .env"


def test_a_secret_that_is_a_named_pipe_looks_empty_too():
    os.mkfifo(".env")
    assert preview("cat .env", timeout=5).exit_code == 0


def test_it_has_no_network_and_can_write_nowhere_else(work, home, monkeypatch):
    sh(f"echo hush > {home}/notes; ln -s {home} link")
    monkeypatch.setenv("SERVICE_TOKEN", "hush")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        knock = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && echo reached"
        result = preview(f"touch ~/x link/y ../z; cat ~/notes; echo $SERVICE_TOKEN; {knock}")
    assert "hush" not in result.output and "reached" not in result.output and "refused" in result.output
    assert os.listdir(home) == ["notes"] and not (work.parent / "z").exists()
    assert "changed no file" in shown(result)[-3]


def test_a_command_that_aims_at_a_hidden_folder_does_not_look_harmless(home):
    sh(f"mkdir {home}/photos")
    result = preview("/bin/rm -rf ~/photos 2>/dev/null")
    assert result.exit_code == 0 and result.unseen == [str(home / "photos")] and (home / "photos").exists()
    assert shown(result)[-2].endswith(f"is not shown: {home}/photos")


def test_no_process_outlives_it():
    marker = f"99.{os.getpid()}"
    assert preview(f"setsid sleep {marker} & echo started").output == "started"
    assert not running(marker)

    result = preview(f"touch begun; setsid sleep {marker} & sleep {marker}", timeout=1)
    assert result.exit_code is None and result.created == ["begun"] and not running(marker)

    cancelled = threading.Event()
    threading.Timer(0.2, cancelled.set).start()
    with pytest.raises(KeyboardInterrupt):
        preview(f"sleep {marker}", cancelled=cancelled)
    assert not running(marker)


def test_locked_folders_are_read_and_removed_without_following_links(work):
    sh("echo a > a; chmod 644 a")
    assert preview(f"mkdir d; ln -s {work}/a d/link; chmod 0 d").created == ["d/link"]


def test_a_link_to_a_real_folder_leaves_its_mode_alone(home):
    home.chmod(0o755)
    preview(f"ln -s {home} link")
    assert home.stat().st_mode & 0o777 == 0o755


def test_what_is_shown_is_bounded_and_stays_text():
    result = preview("seq 600000; mkdir many; touch many/{1..300} {1..300}.txt $'0\\nwould delete all'")
    assert len(result.output) < 2_100_000 and result.output.endswith("600000") and len(result.created) == 601
    assert len(shown(result)) < 70 and "would create many/ (300 inside)" in shown(result)
    assert not any("\n" in line for line in shown(result))


def test_a_command_that_fills_the_disk_is_stopped(monkeypatch):
    monkeypatch.setattr("agent_extras.sandbox.throwaway.DISK_BYTES", 5_000_000)
    result = preview("while head -c 1000000 /dev/zero; do sleep 0.01; done > big; echo finished")
    assert result.exit_code is None and result.created == ["big"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("! echo mount: merged: wrong fs type.", "Linux 5.11"),
        ("! echo bwrap: Permission denied", "sysctl kernel.apparmor"),
        (None, "the package bubblewrap"),
    ],
)
def test_where_it_cannot_work_it_says_why_and_runs_nothing(script, expected, home, monkeypatch):
    if script:
        (home / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (home / "bwrap").chmod(0o755)
    (home / "mount").symlink_to(shutil.which("mount"))
    (home / "kernel").mkdir()
    (home / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    monkeypatch.setattr(bubblewrap, "KERNEL_SETTINGS", home)
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(CannotPreview, match=expected):
        preview("echo x > x")


def test_a_workspace_that_holds_the_temporary_folder_is_refused(work):
    with pytest.raises(CannotPreview, match="TMPDIR"):
        run_preview("true", work.parent, threading.Event())


def test_a_folders_new_mode_is_a_change():
    sh("mkdir -m 700 private keys; echo K=1 > keys/.env")
    assert preview("chmod 777 private; touch keys/new").edited == ["private/"]


def test_work_in_the_background_does_not_pass_for_harmless():
    sh("echo a > a")
    assert any("background" in line for line in shown(preview("(sleep 5; rm a) &")))
    assert not any("background" in line for line in shown(preview("true && rm a 2>&1")))


def test_it_shows_the_diffs_of_text_but_no_secret():
    sh("echo old > a; echo hush > .env; ln -s .env link")
    result = preview("sed -i s/old/new/ a; echo K=1 >> .env; seq 500 > long; printf '\\0\\1' > binary; ln -sf a link")
    assert list(result.diffs) == [".env", "a", "long"]
    assert "diff of a\n  @@ -1,1 +1,1 @@\n  -old\n  +new" in "\n".join(shown(result))
    assert "  [... 475 more lines]" in shown(result)
    assert "hush" not in str(shown(result))


def test_a_list_that_is_not_long_names_every_path():
    sh("mkdir -p photos .git/hooks; touch photos/{1..30}")
    lines = listed(preview("rm photos/*; touch .git/hooks/pre-commit"))
    assert len(lines) == 31
    assert lines[-1] == "would create .git/hooks/pre-commit"


def test_the_workspaces_path_may_hold_what_separates_mount_options(monkeypatch):
    os.mkdir("a,b:c d")
    monkeypatch.chdir("a,b:c d")
    assert preview("touch x").created == ["x"]


def test_an_added_folder_is_previewed_too():
    sh("mkdir app lib; echo old > lib/a")
    with open_session(workspace="app", add_dir=["../lib"]) as session:
        result = session.preview(command_request("echo new | tee b ../lib/a"))
    assert listed(result) == ["would edit ../lib/a", "would create b"]
    assert not result.unseen
    assert Path("lib/a").read_text() == "old\n"


def test_a_failure_that_is_the_overlays_own_is_named():
    sh("mkdir folder")
    lines = preview('python3 -c \'import os; os.rename("folder", "other")\'; true').lines()
    assert any("cannot rename a folder" in text for text, _ in lines)
