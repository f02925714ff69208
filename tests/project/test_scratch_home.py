"""The tests keep out of the home, or the Windows profile, of whoever runs them."""

from pathlib import Path

import pytest

from agent_extras.folders import settings_folder, state_folder


def users_folders():
    return [Path.home(), settings_folder(), state_folder()]


@pytest.fixture(scope="module")
def folders_of_a_shared_fixture():
    return users_folders()


def test_a_test_has_a_scratch_home(home):
    assert all(folder.is_relative_to(home) for folder in users_folders())


def test_so_has_a_fixture_that_tests_share(folders_of_a_shared_fixture, tmp_path_factory):
    assert all(folder.is_relative_to(tmp_path_factory.getbasetemp()) for folder in folders_of_a_shared_fixture)
