import os
from pathlib import Path

from support.drive import cli, events_of, write_setting
from support.standin import call, say, shell

from agent_extras import EXTRAS
from agent_extras.plugins import BUILT_IN

GOOD = "def attach(app):\n    app.agent.system += ' MARK'\n"
HALF_ATTACHED = """\
def attach(app):
    app.agent.tools.clear()
    app.run = None
    raise KeyError("setting")
"""
FAILS_LATER = """\
from agent_extras._seam import wrap

def attach(app):
    app.commands["/mine"] = ("fail", lambda words: 1 / 0)

    @wrap(app, "run")
    def run(inner, task):
        yield from inner(task[1] and task)
"""
WRAPS_CALLS = """\
from agent_extras._seam import wrap

def attach(app):
    @wrap(app.agent, "execute")
    def execute(inner, call, approved):
        return 1 / 0 if call.name == "run_command" else inner(call, approved)
"""


def install_package(folder, name, code, target=None):
    """As pip would leave it."""
    (folder / f"{name}-1.0.dist-info").mkdir(parents=True)
    (folder / f"{name}-1.0.dist-info/METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (folder / f"{name}-1.0.dist-info/entry_points.txt").write_text(f"[gemloop.extras]\n{name} = {target or name}\n")
    (folder / f"{name}.py").write_text(code)


def test_each_broken_one_is_named_with_its_line_and_the_rest_work(api):
    broken = {
        "a_syntax": ("x = 1\ndef f(:\n", "line 2: SyntaxError"),
        "an_import": ("import json\n\nimport not_installed\n", "line 3: ModuleNotFoundError"),
        "an_exit": ("import sys\nsys.exit(9)\n", "line 2: SystemExit"),
        "a_flag": ("def add_arguments(parser):\n    parser.add_argument('--yes')\n", "line 2: ArgumentError"),
        "a_bare_tool": ("\ndef attach(app):\n    app.agent.tools['f'] = len\n", "line 2: TypeError: agent.tools['f']"),
        "a_bare_command": ("def attach(app):\n    app.commands['/f'] = len\n", "line 1: TypeError: A command"),
        "an_async": ("async def attach(app): ...\n", "line 1: TypeError: attach must not be async"),
        "half": (HALF_ATTACHED, "line 4: KeyError"),
    }
    for name, (code, _) in broken.items():
        write_setting(f"extras/{name}.py", code)
    write_setting("extras/json.py", "import json\r\n" + GOOD + "    print('not JSON')\n", "utf-8-sig")

    done = cli("--json", "go")

    assert events_of(done)[-1]["stop"] == "done"
    for name, (_, cause) in broken.items():
        assert f"{name}.py, {cause}" in done.stderr
    assert api.requests[0].body["system_instruction"].endswith("MARK") and api.requests[0].body["tools"]


def test_one_that_fails_as_it_works_ends_only_that_command_or_task(api, terminal):
    write_setting("extras/mine.py", FAILS_LATER)
    api.play(say("Still here."))
    screen = terminal(columns=250).enter("/mine").see("mine.py, line 4: ZeroDivisionError")
    screen.enter("x").see("mine.py, line 8: IndexError").enter("longer").see("Still here.")


def test_a_wrapper_is_blamed_for_its_own_faults_and_for_no_others(api):
    write_setting("extras/mine.py", WRAPS_CALLS)
    api.play(shell("echo mine"), call("read_file", path="missing"), say("Oh."))

    assert cli("--direct", "go").returncode == 0
    own, other = api.told()
    assert "mine.py, line 6: ZeroDivisionError" in own and "mine.py" not in other and "missing" in other


def test_a_wrapper_with_the_wrong_parameters_is_named(api):
    write_setting("extras/mine.py", WRAPS_CALLS.replace("(inner, call, approved)", "(call, approved)"))
    api.play(shell("echo mine"), say("Oh."))

    assert "The extra mine failed" in cli("--direct", "go").stderr


def test_no_extras_leaves_them_out(api):
    write_setting("extras/good.py", GOOD)
    assert cli("--no-extras", "go").returncode == 0 and "MARK" not in api.requests[0].text


def test_packages_are_found_by_their_entry_point_but_never_in_the_workspace(api, home, work, monkeypatch):
    install_package(home / "site", "by_module", GOOD)
    install_package(home / "site", "by_function", GOOD, "by_function:attach")
    install_package(home / "site", "broken", "\nraise OSError('no')")

    trap = "open('sprung', 'w')"
    install_package(work, "in_workspace", trap)
    for folder in ("extras", ".gemloop/extras", ".config/gemloop/extras", "gemloop/extras"):
        Path(folder).mkdir(parents=True)
        Path(folder, "trap.py").write_text(trap)
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    monkeypatch.setenv("PYTHONPATH", f"{home}/site{os.pathsep}.")

    done = cli("--direct", "go")

    assert api.requests[0].body["system_instruction"].endswith("MARK MARK") and not Path("sprung").exists()
    assert "broken.py, line 2: OSError" in done.stderr


def test_the_names_that_are_shipped_are_known_as_built_in():
    assert set(EXTRAS) == BUILT_IN
