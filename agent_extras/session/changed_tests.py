"""Which of a task's changes are to tests, or to their configuration."""

import json
import posixpath
import re
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import gitmatch

from agent_extras.files.text import decode
from agent_extras.undo.reports import BeforeAndAfter, FileVersion

# As in .gitignore
TESTS = """test/ tests/ Tests/ *.Tests/ __tests__/ spec/ e2e/ testdata/ __snapshots__/ __mocks__/
    test.* tests.* test_* test-* *_test.* *_tests.* *-test.* *.test.* *.spec.* *_spec.* *Test.* *Tests.*
    *.snap *.bats *.feature runtests.* run[-_]tests.* check.sh"""
CONFIGURATION = """conftest.py pytest.ini .pytest.ini pytest.toml tox.ini noxfile.py .coveragerc .rspec .mocharc.*
    jest.config.* jest.setup.* vitest.config.* playwright.config.* cypress.config.* karma.conf.* phpunit.xml*"""

# These files hold other settings too, so only a change to their part on tests counts.
SECTION = r"(?m)^\[.*(?:test|coverage).*\].*(?:\n(?!\[).*)*"  # such as [tool.pytest.ini_options], up to the next
TARGET = r"(?m)^(?:test|check).*:.*(?:\n\t.*)*"  # such as test:, with its recipe
MIXED_FILES = {"pyproject.toml": SECTION, "setup.cfg": SECTION, "Makefile": TARGET}
PACKAGE_KEY = re.compile("test|jest|mocha|^ava$")  # of package.json or its scripts

TO_ADDED_FOLDER = re.compile(r"^(\.\./|\w:/|/)+")  # patterns take no path that begins with ../ or a drive


@dataclass
class ChangedTests:
    paths: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # tests that were added or edited
    altered: list[str] = field(default_factory=list)  # what can weaken a suite: all but an added test


def find_changed_tests(versions: Mapping[str, BeforeAndAfter], own_patterns: Sequence[str]) -> ChangedTests:
    changed = ChangedTests()
    tests, configuration = gitmatch.compile([*TESTS.split(), *own_patterns]), gitmatch.compile(CONFIGURATION.split())
    for path, (before, after) in versions.items():
        if not (is_file(before) or is_file(after)):
            continue

        name = TO_ADDED_FOLDER.sub("", path)
        configures = bool(configuration.match(name)) or part_on_tests(path, before) != part_on_tests(path, after)
        if configures or tests.match(name):
            changed.paths.append(path)
            if configures or before:
                changed.altered.append(path)
            if after and not configures:
                changed.written.append(path)
    return changed


def is_file(version: FileVersion | None) -> bool:
    return version is not None and not stat.S_ISDIR(version.mode)


def part_on_tests(path: str, version: FileVersion | None) -> list[object]:
    name = posixpath.basename(path)
    if name not in (*MIXED_FILES, "package.json") or not (version and (document := decode(version.data or b""))):
        return []
    if name in MIXED_FILES:
        return [part.strip() for part in re.findall(MIXED_FILES[name], document.plain)]

    try:
        package = json.loads(document.plain)
        return [item for item in [*package.items(), *package.get("scripts", {}).items()] if PACKAGE_KEY.search(item[0])]
    except (ValueError, AttributeError, RecursionError):  # then npm runs no test at all
        return []
