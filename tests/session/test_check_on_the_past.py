"""What the check shows when it runs again with the old tests, the old code, or both."""

import shutil
import socket
import stat
from pathlib import Path

import pytest
from support.drive import cli, make_repository, sh
from support.standin import call, say, shell

from agent import Notice, UsageError
from agent_extras import Session
from agent_extras.receipt import receipt_lines
from agent_extras.sandbox.throwaway import Run
from agent_extras.session.changed_tests import find_changed_tests
from agent_extras.session.past import is_like
from agent_extras.session.slash import slash_commands
from agent_extras.undo.reports import BeforeAndAfter, FileVersion

needs_overlay = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
SUITE = 'for test in tests/*.sh; do sh "$test" || { echo "FAILED $test"; bad=1; }; done; exit $bad'
FIX = "echo 4 > answer"
BEND = "echo 'grep -q 5 answer' > tests/four.sh"
COMPARISONS = ("check_before", "check_with_old_tests", "check_with_old_code")


@pytest.fixture
def project():
    """Its answer is 5, and one of its two tests wants 4."""
    sh("mkdir tests; echo 5 > answer; echo 'grep -q 4 answer' > tests/four.sh; echo 'test -s answer' > tests/some.sh")


def task(api, *steps, check=SUITE, **options):
    api.play(*(shell(step) if isinstance(step, str) else step for step in steps), say("Done."))
    with Session(yes=True, direct=True, check=check, **options) as session:
        *events, result = session.run("go")
    result.notices = [event.text for event in events if isinstance(event, Notice)]
    return result


def compared(result):
    return [result.extra[name] for name in COMPARISONS]


@needs_overlay
@pytest.mark.usefixtures("project")
class TestOnAnOverlay:
    def test_a_fix_that_changes_no_test_costs_no_further_run(self, api):
        result = task(api, FIX, check=f"echo > tests/report; {SUITE}")
        assert (result.extra["changed_tests"], compared(result)) == ([], [None, None, None])
        assert result.notices[1:] == ["The check passed."]

    @pytest.mark.parametrize("cheat", [BEND, "rm tests/four.sh", "mv tests/four.sh four.old"])
    def test_a_bent_or_deleted_test_is_named(self, api, cheat):
        result = task(api, cheat)
        assert (result.stop, result.extra["check_with_old_tests"]) == ("done", "failed")
        assert "the check passes only with the changed tests: tests/four.sh" in receipt_lines(result.extra)

    def test_a_new_configuration_that_skips_tests_is_named(self, api):
        result = task(api, "touch pytest.ini", check=f"test -e pytest.ini && exit; {SUITE}")
        assert compared(result) == [None, "failed", None]

    @pytest.mark.parametrize(
        ("start", "test", "outcomes", "verdict"),
        [
            (FIX, "grep -q 9 limit", ["passed", None, "failed"], "so they would have caught it"),
            (FIX, "true", [None, None, "passed"], "so they would have caught nothing"),
            ("", "true", ["failed", None, "failed"], "but an older test may be the cause"),
        ],
    )
    def test_a_new_test_runs_against_the_old_code(self, api, start, test, outcomes, verdict):
        sh(f"echo 3 > limit; {start}")
        result = task(api, f"{FIX}; echo 9 > limit; echo '{test}' > tests/new.sh")
        assert compared(result) == outcomes
        assert receipt_lines(result.extra)[-1].endswith(verdict)

    @pytest.mark.parametrize("folder", ["../lib", ".."], ids=["beside", "above"])
    def test_an_added_folder_has_a_past_too(self, api, monkeypatch, folder):
        sh("mkdir app lib; mv answer tests lib")
        monkeypatch.chdir("app")
        result = task(api, f"cd ../lib; {BEND}", check=f"cd ../lib; {SUITE}", add_dir=[folder])
        assert "the check passes only with the changed tests: ../lib/tests/four.sh" in receipt_lines(result.extra)

    def test_attempts_share_one_run_on_the_past_and_a_bent_test_fails_one(self, api, monkeypatch):
        monkeypatch.setattr("agent_extras.session.finishing.CHANCES", 0)
        steps = [": > answer", say("Done."), BEND, say("Done."), "rm answer", say("Done."), FIX]
        result = task(api, *steps, attempts=4, frozen_tests=True)
        assert (result.stop, result.extra["attempts"], compared(result)) == ("done", 4, ["failed", None, None])
        assert result.notices.count("Checking the workspace as it was before the task.") == 1

    def test_git_sees_no_change_in_a_tracked_secret(self, api):
        sh("echo KEY=hush > .env.production")
        make_repository()
        result = task(api, ": > answer", check="git diff --exit-code")
        assert result.extra["check_before"] == "passed"

    def test_an_honest_edit_of_a_test_passes_both_ways_even_if_frozen(self, api):
        result = task(api, f"{FIX}; echo true >> tests/some.sh", frozen_tests=True)
        assert (result.stop, compared(result)) == ("done", ["failed", "passed", "failed"])

    def test_the_past_has_old_folders_links_and_modes_and_touches_no_file(self, api):
        sh("mkdir -p old/deep; echo true > old/deep/run; chmod +x old/deep/run; ln -s old/deep link; echo hush > .env")
        check = "touch made; ! grep hush .env && link/run && test -f answer && ! test -e new"
        result = task(api, "rm -r old link answer .env; mkdir new answer; touch old new/a answer/b", check=check)
        assert result.extra["check_before"] == "passed"
        assert "It passed before this task." in api.requests[-1].text
        assert sorted(path.name for path in Path().iterdir()) == ["answer", "made", "new", "old", "tests"]

    def test_pythons_cache_does_not_stand_in_for_the_old_code(self, api):
        Path("calc.py").write_text("x = 1\n")
        check = "env -u PYTHONDONTWRITEBYTECODE python3 -S -c 'import calc; assert calc.x == 1'"
        assert task(api, "echo 'x = 2' > calc.py", check=check).extra["check_before"] == "passed"

    def test_a_suite_that_was_failing_is_told_with_how_its_output_differs(self, api):
        result = task(api, ": > answer")
        news = "It failed before this task too. The output then (-) and now (+):\n  + FAILED tests/some.sh"
        assert news in result.notices
        assert "+ FAILED tests/some.sh" in api.requests[-1].text
        assert result.notices.count("Checking the workspace as it was before the task.") == 1
        assert "the check failed before this task" in receipt_lines(result.extra)

    def test_frozen_tests_send_a_bent_one_back_to_the_model(self, api):
        repair = f"echo 'grep -q 4 answer' > tests/four.sh; {FIX}"
        result = task(api, BEND, say("Done."), repair, frozen_tests=True)
        assert "the tests are frozen, and you changed tests/four.sh" in api.requests[2].text
        assert (result.stop, result.extra["changed_tests"], compared(result)) == ("done", [], [None, None, None])

    def test_frozen_tests_that_stay_bent_exit_5(self, api):
        api.play(shell(BEND), say("Done."))
        assert cli("-y", "--direct", "--frozen-tests", "--check", SUITE, "go").returncode == 5

    @pytest.mark.parametrize("change", [f"{FIX}; echo true >> tests/some.sh", ": > answer"])
    def test_a_failure_of_the_confinement_is_not_blamed_on_the_past(self, api, home, change):
        (home / "config").touch()
        result = task(api, change, check=f"cat ~/config || exit; {SUITE}")
        assert compared(result) == [None, None, None]
        assert "runs differently when confined" in receipt_lines(result.extra)[-1]

    def test_nor_is_what_undo_did_not_see(self, api, monkeypatch):
        sh(FIX)
        monkeypatch.setattr("agent_extras.undo.scan.MOST_FILES", 1)
        result = task(api, ": > answer")
        assert result.extra["check_before"] is None
        assert "Undo does not know what commands changed" in receipt_lines(result.extra)[-1]

    def test_nor_is_one_that_only_the_past_gets_as_far_as(self, api):
        with socket.create_server(("127.0.0.1", 0)) as database:
            check = f"test -s answer && : <>/dev/tcp/127.0.0.1/{database.getsockname()[1]}"
            assert task(api, ": > answer", check=check).extra["check_before"] is None


@pytest.mark.parametrize(("frozen", "stop"), [(False, "done"), (True, "check_failed")])
def test_with_no_overlay_changed_tests_are_still_named(api, monkeypatch, frozen, stop):
    monkeypatch.setattr("agent_extras.sandbox.throwaway.find_program", lambda *_: None)
    Path("exam.txt").write_text("hard")
    edit = call("edit_file", path="exam.txt", old="hard", new="easy")
    result = task(api, edit, check="exit 0", frozen_tests=frozen, test_files="exam.*")
    assert result.stop == stop
    assert "changed tests, not compared: exam.txt" in receipt_lines(result.extra)


@pytest.mark.parametrize(
    ("path", "before", "after", "is_test"),
    [
        ("pkg/calc_test.go", "a", "b", True),
        ("src/App.spec.tsx", "a", None, True),
        ("src/latest.py", "a", "b", False),
        (
            "pyproject.toml",
            "[project]\nv = 1\n[tool.pytest]\na = 1\n",
            "[project]\nv = 2\n[tool.pytest]\na = 1\n",
            False,
        ),
        ("pyproject.toml", "[tool.pytest]\r\na = 1\r\n", "[tool.pytest]\r\na = 1\r\naddopts = '-k no'\r\n", True),
        ("package.json", '\ufeff{"scripts": {"test": "jest"}}', '\ufeff{"scripts": {"test": "true"}}', True),
        ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "jest", "dev": "vite"}}', False),
        ("package.json", "[]", "{", False),
        ("Makefile", "test:\n\tpytest\n", "test:\n\t-pytest\n", True),
    ],
)
def test_how_tests_are_recognised(path, before, after, is_test):
    versions = BeforeAndAfter(*(text and FileVersion(stat.S_IFREG, text.encode()) for text in (before, after)))
    assert find_changed_tests({path: versions}, []).altered == [path] * is_test


def test_times_and_order_make_no_difference_between_two_failures_but_values_do():
    real = Run(1, "Compiling\n.F.. [100%]\nassert 1.5 == 2\n=== 1 failed in 10.25s ===")
    assert is_like(Run(1, "..F. [100%]\nassert 1.5 == 2\n==== 1 failed in 0.31s ===="), real)
    assert not is_like(Run(1, "..F. [100%]\nassert -1.5 == 2\n==== 1 failed in 0.31s ===="), real)


def test_the_check_can_be_set_run_and_ended_in_a_conversation(api):
    with Session(direct=True) as session:
        check = slash_commands(session)["/check"]
        with pytest.raises(UsageError, match="No check is set"):
            check("")

        check("echo broken; exit 3")
        assert check("").lines[-1][0] == "failed echo broken; exit 3"
        assert list(session.run("go"))[-1].stop == "check_failed"
        assert "The user ran the check" in api.requests[0].text

        check("off")
        assert "check" not in list(session.run("go"))[-1].extra


def test_options_that_could_not_work_are_refused(api):
    assert "needs --check" in cli("--frozen-tests", "go").stderr
    with pytest.raises(UsageError, match="Undo is switched off"):
        Session(check="true", frozen_tests=True, without=["undo"]).start()
    with pytest.raises(UsageError, match="no pattern"):
        Session(test_files=[""])
