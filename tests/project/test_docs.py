import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.drive import GEMLOOP, ROOT, cli, make_repository, needs, result_of, write_setting
from support.standin import call, calls, say, shell

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FAILING_TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self): assert False\n"


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def recipe(heading):
    return re.search(rf"(?s){heading}\n.*?```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text())[1]


def install_recipe(heading):
    write_setting(f"extras/{heading.split()[2]}.py", recipe(heading))
    return recipe(heading)


def run(*argv, typed=""):
    return subprocess.run(argv, input=typed, capture_output=True, text=True, start_new_session=True, timeout=120)


@pytest.fixture
def installed(home, monkeypatch):
    """`gemloop` on the PATH, and the modules importable."""
    (home / "bin").mkdir()
    (home / "bin/gemloop").write_text(f'#!/bin/sh\nexec "{GEMLOOP[0]}" "{GEMLOOP[1]}" "$@"\n')
    (home / "bin/gemloop").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.mark.slow
def test_the_recipes_for_a_tool_and_an_approver(api, installed):
    tool, approver, *_ = examples("docs/recipes.md", "python")
    api.play(call("weekday", date="2027-01-01"), say("A Friday."))
    assert run(sys.executable, "-c", tool).stdout == "A Friday.\n" and api.told() == ["Friday"]
    api.play(*(call("write_file", path=name, content="x") for name in ("NOTES.md", "a.py")), say("ok"))
    assert "only edit Markdown" in run(sys.executable, "-c", approver).stdout and os.listdir() == ["NOTES.md"]


@pytest.mark.slow
def test_the_recipe_for_a_session(api, installed):
    Path("test_a.py").write_text(FAILING_TEST)
    api.play(call("edit_file", path="test_a.py", old="False", new="None"), say("Fixed!"))
    done = run(sys.executable, "-c", recipe("## Use every capability from Python"))
    assert done.stdout.startswith("check_failed") and Path("test_a.py").read_text() == FAILING_TEST


def test_the_recipes_for_a_tool_and_a_command_of_the_installed_agent(api, terminal):
    for heading in ("### A tool", "### A slash command"):
        assert len(install_recipe(heading).splitlines()) < 10
    api.play(call("count_words", text="a b c"), say("Three."))
    terminal().enter("/help").see("review the changes").enter("/review HEAD~1").see("Three.")
    assert "git diff HEAD~1" in api.requests[0].text and api.told() == ["3"]


def test_the_recipe_for_a_sub_agent(api):
    install_recipe("### A sub-agent")
    edit = calls(call("write_file", path="f", content="x"), input_tokens=1_000_000)
    api.play(call("delegate", task="make f"), edit, say("I made f."), say("Done."))

    result = result_of("-y", "go")

    assert api.told() == ["I made f."] and "delegate" not in api.requests[1].text
    assert result["changed_files"] == ["f"] and result["cost_usd"] > 1.5
    assert cli("--undo").returncode == 0 and not os.listdir()


def test_the_recipe_for_a_formatter(api, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")
    needs("ruff")
    install_recipe("### A formatter after each edit")
    Path("it's a.py").write_text("x=1\n")
    api.play(call("edit_file", path="it's a.py", old="1", new="2"), say("ok"))

    assert result_of("-y", "go")["changed_files"] == ["it's a.py"]
    assert Path("it's a.py").read_text() == "x = 2\n" and "1 file reformatted" in api.told()[0]
    assert cli("--undo").returncode == 0 and Path("it's a.py").read_text() == "x=1\n"


def test_the_recipe_for_a_flag(api):
    install_recipe("### A flag, and a field of the result")
    api.play(calls(shell("ls"), shell("pwd")), say("ok"))
    assert result_of("--tally", "go")["tally"] == {"run_command": 2}


@pytest.mark.parametrize(("program", "language", "interpreter"), [("jq", "sh", "bash"), ("nu", "nu", "nu")])
def test_the_recipes_for_filtering_show_a_call_before_the_task_ends(api, installed, program, language, interpreter):
    needs(program)
    api.play(shell("until [ -e seen ]; do sleep 0.1; done", timeout=30), say("ok"))
    write_setting("config.toml", "yes = true")
    argv = [interpreter, "-c", examples("docs/recipes.md", language)[0]]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "run_command\n"
        Path("seen").touch()
    assert process.returncode == 0 and api.told()[0].startswith("Exit code 0")


@pytest.mark.slow
def test_the_recipe_for_ci(api, installed):
    needs("bwrap", "git")
    Path("test_a.py").write_text(FAILING_TEST)
    api.play(say("Fixed!"), call("edit_file", path="test_a.py", old="False", new="True"), say("Now fixed."))
    assert run("bash", "-c", examples("docs/recipes.md", "sh")[1]).returncode == 0
    assert json.loads(Path("trace.jsonl").read_text().splitlines()[-1])["changed_files"] == ["test_a.py"]


@pytest.mark.slow
def test_the_readmes_examples_run(api, installed):
    make_repository()
    os.symlink(ROOT / "docs", "docs")
    [program] = examples("README.md", "python")
    assert "Done." in run(sys.executable, "-c", program).stdout
    api.play(call("write_file", path="f", content="x"), say("ok"))
    cli("-y", "something to undo")
    lines = [line for block in examples("README.md", "sh") for line in block.splitlines() if "gemloop " in line]
    assert len(lines) >= 5
    for line in lines:
        done = run("bash", "-c", line.replace("http://localhost:11434", api.url))
        assert done.returncode == 0, (line, done.stderr)


def test_ci_runs_the_readmes_test_command():
    [command] = [line for line in (ROOT / "README.md").read_text().splitlines() if line.endswith("/pytest")]
    assert command in (ROOT / ".ci/run").read_text()


def test_the_settings_examples_are_accepted(api):
    write_setting("config.toml", examples("docs/settings.md", "toml")[0])
    write_setting("prices.toml", examples("docs/receipt.md", "toml")[0])
    assert cli("go").returncode == 0 and api.requests[0].body["model"] == "gemini-3.5-flash-lite"


def test_help_and_the_manual_agree(terminal, monkeypatch):
    manual = (ROOT / "docs/reference.md").read_text() + (ROOT / "docs/terminal.md").read_text()
    in_repl = re.findall(r"(?m)^ *(/[a-z-]+) ", terminal(rows=50).enter("/help").see("Alt+Enter").text)
    monkeypatch.setenv("COLUMNS", "300")
    shown = cli("--help").stdout
    rows = re.findall(r"(?m)^\| (`[-/].*?) \| (.*)", manual)

    flags, defaults = r"(?<![\w-])--?[a-z][a-z-]*", r"default: ([\w-]+)"
    assert set(re.findall(flags, shown)) == {flag for row, _ in rows for flag in re.findall(flags, row)}
    assert sorted(re.findall(defaults, shown)) == sorted(re.findall(defaults, str(rows)))
    assert set(in_repl) == {name for row, _ in rows for name in re.findall(r"/[a-z-]+", row)}


def test_the_script_and_the_package_need_the_same_libraries():
    header = re.search(r"(?m)^# (dependencies = .*)", (ROOT / "agent.py").read_text())[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert tomllib.loads(header)["dependencies"] == project["dependencies"][:3]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), anchor
