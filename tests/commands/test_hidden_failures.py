"""A failure does not hide behind a pipe or a later command, and watching for one changes nothing."""

import subprocess

import pytest
from support.drive import needs
from support.standin import say, shell
from support.systems import posix_only

from agent_extras import Session
from agent_extras.commands import last_finding, last_output
from agent_extras.receipt import receipt_lines
from tools import Workspace, run_command

pytestmark = posix_only

CASES = {
    "failed": [
        "false 2>&1 | tail -3",
        "false; echo $?",
        "false | true; echo ${PIPESTATUS[@]}",
        "cd . && false | cat && echo fine",
        "false || true",
        "false; exit 0",
        "false\necho $LINENO $BASH_ENV",
        "for name in a b; do false | cat; echo $name; done",
        "# it's a test\nfalse | cat # isn't it",
        "sh <<END | cat\nexit 3\nEND",
    ],
    "passed": [
        "echo 'a | b; (c)' && true",
        "set -eux; true; echo a",
        "cat <<'END'\nprint(1); x = (2)\nEND",
        "for try in 1 2; do ls made > /dev/null 2>&1; touch made; done; rm made",
    ],
    "unknown": [
        "yes | head -1",
        "sh -c \"trap '' PIPE; exec yes\" | head -0",
        "echo a | grep b | wc -l",
        "(false; true)",
        "(false) | cat",
        'echo "$(false)"',
        "bash -c 'false | cat'",
        "true last; echo $_",
        "trap 'echo bye' EXIT; false | cat",
        "for n in $(seq 500); do true; done",
    ],
}


@pytest.mark.parametrize(("verdict", "command"), [(verdict, one) for verdict in CASES for one in CASES[verdict]])
def test_what_is_known_of_a_command_that_ends_with_0(verdict, command):
    workspace = Workspace()
    assert run_command(command, workspace=workspace).startswith("Exit code 0\n")

    finding = last_finding(command, workspace)
    assert ("passed" if finding.passed else "failed" if finding.is_failure else "unknown") == verdict
    unwatched = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert last_output(workspace) == unwatched.stdout.rstrip()


def test_the_users_own_start_up_file_is_still_read(monkeypatch, home):
    (home / "start.sh").write_text("MINE=kept")
    monkeypatch.setenv("BASH_ENV", str(home / "start.sh"))
    assert run_command("echo $MINE | cat", workspace=Workspace()) == "Exit code 0\nkept"


@pytest.mark.parametrize("sandbox", [False, True])
def test_the_model_and_the_receipt_learn_of_it(api, sandbox):
    needs(*["bwrap"] * sandbox)
    api.play(shell("sh -e missing.sh | tail -3"), shell("yes | head -1"), shell("true | cat"), say("All tests pass!"))
    with Session(yes=True, direct=True, sandbox=sandbox) as session:
        *_, result = session.run("go")

    assert "`sh -e missing.sh` exited with" in api.told()[0]
    assert api.told()[1] == "Exit code 0\ny"
    assert [line.split()[0] for line in receipt_lines(result.extra)[-3:]] == ["failed", "ran", "passed"]
    assert [run["exit_code"] for run in result.extra["commands"]] == [0, 0, 0]
