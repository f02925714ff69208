"""What permissions do to a user who is not root. Root takes these tests without its capabilities."""

import os
from pathlib import Path

import pytest
from support.drive import GEMLOOP, cli, needs
from support.standin import call, say
from support.systems import ROOT_USER, posix_only

pytestmark = posix_only
FOREIGN_ID = 54321


def unprivileged(*arguments):
    if ROOT_USER:
        needs("setpriv")
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if ROOT_USER else []
    return cli("--direct", *arguments, program=[*prefix, *GEMLOOP])


def edit(api):
    api.play(call("edit_file", path="f", old="old", new="a new"), say("Done."))
    return unprivileged("-y", "go")


@pytest.mark.skipif(not ROOT_USER, reason="only root can give a file away")
@pytest.mark.parametrize("ids", [(0, FOREIGN_ID), (FOREIGN_ID, 0)], ids=["group", "owner"])
def test_a_file_of_another_group_or_owner_is_edited_and_undone_and_stays_theirs(api, ids):
    file = Path("f")
    file.write_text("old text")
    file.chmod(0o660)
    os.chown(file, *ids)

    edit(api)
    assert file.read_text() == "a new text"
    assert (file.stat().st_uid, file.stat().st_gid) == ids
    assert os.listdir() == ["f"]

    unprivileged("--undo")
    assert file.read_text() == "old text"
    assert (file.stat().st_uid, file.stat().st_gid) == ids


def test_a_read_only_home_is_named_as_the_cause(api, home):
    Path("f").write_text("old text")
    home.chmod(0o500)
    said = edit(api).stderr
    assert "Permission denied" in said
    assert "XDG_STATE_HOME" in said
    assert "room" not in said
