from pathlib import Path

import pytest
from support.drive import make_repository, sh

from agent_extras.shell import RememberedPrefixes


@pytest.fixture
def tree(work):
    make_repository()
    sh("git worktree add -q -b other ../tree")
    return work.parent / "tree"


def test_worktrees_share_their_prefixes(work, tree):
    RememberedPrefixes(work).add(["make"])
    RememberedPrefixes(tree).add(["pytest"])
    assert RememberedPrefixes(tree).list() == RememberedPrefixes(work).list() == [["make"], ["pytest"]]


def test_a_folder_that_only_claims_to_be_a_worktree_gets_none(work, tree, home):
    RememberedPrefixes(work).add(["make"])
    Path(home, ".git").write_text(Path(tree, ".git").read_text())
    assert RememberedPrefixes(home).list() == []


def test_what_was_remembered_for_a_worktree_alone_holds_until_it_is_revoked(work):
    tree = work.parent / "tree"
    RememberedPrefixes(tree).add(["make"])
    make_repository()
    sh("git worktree add -q -b other ../tree")

    assert RememberedPrefixes(tree).remove(["make"])
    assert RememberedPrefixes(tree).list() == []
