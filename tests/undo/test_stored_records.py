"""What earlier releases stored can be undone and redone."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support.drive import ROOT, needs, sh, tree
from support.undoing import Driver, store_folder

from agent import UsageError


def install_record(name):
    (store_folder() / "tasks").mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(ROOT / "tests/stored" / name, store_folder() / "tasks/1.json"))


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_a_store_of_format_1_can_be_undone_and_redone(hash_name):
    needs("git")
    install_record("undo-1.json")
    git = ["git", f"--git-dir={store_folder() / 'git'}"]
    subprocess.run([*git, "init", "-q", "--bare", f"--object-format={hash_name}"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input=b"blob\ndata 2\na\n\n", check=True)

    driver = Driver()
    driver.task("touch newer")
    assert [driver.undo().task for _ in range(2)] == ["tidy", "old task"]
    assert tree() == {"a": (0o100755, b"a\n")}
    assert driver.redo().task == "old task" and not os.listdir()


@pytest.mark.parametrize("sample", ["undo-2.json", "undo-3.json"])
def test_a_record_of_format_2_or_3_can_be_undone_and_redone(sample):
    driver = Driver()
    sh("echo a > a; echo b > b")
    driver.task("rm a b")  # which puts the contents into the store
    shutil.rmtree(store_folder() / "tasks")
    sh("echo older > a; echo b > c")
    found = tree()
    install_record(sample)

    assert driver.undo().kept == {"a": "a.kept"} and sh("ls; cat *") == "a\na.kept\nb\na\nolder\nb\n"
    assert driver.redo().task == "old task" and tree() == found


def test_a_trash_of_format_3_can_be_recovered_from(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_798_285_991)
    driver = Driver()
    driver.recording.ledger.store.add("78981922613b2afb6025042ff6bd878ac1994e85", b"a\n")
    shutil.copy(ROOT / "tests/stored/undo-3-trash.jsonl", store_folder() / "trash.jsonl")

    driver.session.recover("a")
    assert Path("a").read_bytes() == b"a\n"


def test_a_call_of_format_2_that_was_killed_can_be_undone():
    driver = Driver()
    driver.recording.ledger.store.add("78981922613b2afb6025042ff6bd878ac1994e85", b"a\n")
    (store_folder() / "running").mkdir()
    (store_folder() / "running/1-0badcafe").write_bytes(
        b'{"title": "killed", "head": "", "paths": null}\n'
        b'{"a": [33188, "78981922613b2afb6025042ff6bd878ac1994e85", null]}'
    )
    assert driver.undo().restored == ["a"]


def test_a_list_of_added_folders_leads_to_their_records(monkeypatch):
    sh("mkdir app lib; echo a > lib/a; echo b > lib/b")
    monkeypatch.chdir("lib")
    Driver().task("rm a b")  # which puts the contents into the store
    install_record("undo-2.json")
    sample = (ROOT / "tests/stored/added-1.jsonl").read_text().replace('"/project/lib"', json.dumps(os.getcwd()))

    monkeypatch.chdir("../app")
    store_folder().mkdir()
    (store_folder() / "added.jsonl").write_text(sample + '\n{"version": 1, "ta')
    assert Driver().undo().task == "old task"

    (store_folder() / "added.jsonl").write_text('{"version": 2}')
    with pytest.raises(UsageError, match="newer gemloop"):
        Driver().undo()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"version": 2, "title": "x", "paths": {"a": [[1], null]}}', "damaged"),
        ('{"version": 2, "title": "x", "paths": {"../a": [[16877, "", null], null]}}', "damaged"),
        ('{"version": 4}', "newer gemloop"),
    ],
)
def test_a_record_that_cannot_be_read_is_named_and_later_tasks_still_go_back(text, cause):
    install_record("undo-2.json").write_text(text)
    driver = Driver()
    driver.task("touch f")
    assert driver.undo().restored == ["f"] and driver.redo().restored == ["f"]

    driver.undo()
    with pytest.raises(UsageError, match=cause):
        driver.undo()
