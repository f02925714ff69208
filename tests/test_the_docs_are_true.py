import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.drive import GEMLOOP, ROOT, cli, events_of, make_repository, needs, write_setting
from support.standin import call, calls, say, shell

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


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


def test_the_recipes_for_a_tool_and_an_approver(api, installed):
    tool, approver, _ = examples("docs/recipes.md", "python")
    api.play(call("weekday", date="2027-01-01"), say("A Friday."))
    assert run(sys.executable, "-c", tool).stdout == "A Friday.\n" and api.told() == ["Friday"]
    api.play(*(call("write_file", path=name, content="x") for name in ("NOTES.md", "a.py")), say("ok"))
    assert "only edit Markdown" in run(sys.executable, "-c", approver).stdout and os.listdir() == ["NOTES.md"]


def test_the_recipe_for_an_extra(api, home):
    shutil.copytree(ROOT / "agent_extras", extras := home / "agent_extras")
    for name in ("agent.py", "tools.py"):
        shutil.copy(ROOT / name, home)
    (extras / "tally.py").write_text(examples("docs/recipes.md", "python")[2])
    (extras / "__init__.py").write_text((extras / "__init__.py").read_text() + 'EXTRAS.append("tally")\n')
    api.play(calls(shell("ls"), shell("pwd")), say("ok"))
    done = cli("--tally", "--json", "go", program=[sys.executable, str(home / "agent.py")])
    assert events_of(done)[-1]["tally"] == {"run_command": 2}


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


def test_the_recipe_for_ci(api, installed):
    needs("bwrap", "git")
    Path("test_a.py").write_text("import unittest\nclass T(unittest.TestCase):\n    def test(self): assert False\n")
    api.play(say("Fixed!"), call("edit_file", path="test_a.py", old="False", new="True"), say("Now fixed."))
    assert run("bash", "-c", examples("docs/recipes.md", "sh")[1]).returncode == 0
    assert json.loads(Path("trace.jsonl").read_text().splitlines()[-1])["changed_files"] == ["test_a.py"]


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


def test_help_and_the_reference_agree(terminal, monkeypatch):
    reference = (ROOT / "docs/reference.md").read_text()
    in_repl = re.findall(r"(?m)^(/[a-z]+) ", terminal().enter("/help").see("Alt+Enter").text)
    monkeypatch.setenv("COLUMNS", "300")
    shown = cli("--help").stdout.split("options:")[1]
    rows = re.findall(r"(?m)^\| (`[-/][^|]*)\|(.*)", reference)
    flags, defaults = r"(?<![\w-])--?[a-z][a-z-]*", r"default: ([\w-]+)"
    assert set(re.findall(flags, shown)) == {flag for row, _ in rows for flag in re.findall(flags, row)}
    assert re.findall(defaults, shown) == re.findall(defaults, str(rows))
    assert set(in_repl) == {name for row, _ in rows for name in re.findall(r"/[a-z]+", row)}


def test_the_script_and_the_package_need_the_same_libraries():
    header = re.search(r"(?m)^# (dependencies = .*)", (ROOT / "agent.py").read_text())[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert tomllib.loads(header)["dependencies"] == project["dependencies"]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), anchor
