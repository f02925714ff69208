import sys
from pathlib import Path

import pytest
from support.drive import ROOT, cli, sh, write_setting
from support.providers import Visit
from support.standin import call, calls, say, shell

from agent import DEFAULT_MODEL, UsageError, make_parser
from agent_extras.settings.config import read_defaults
from agent_extras.settings.keys import Redactor, find_key


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_gives_defaults_and_flags_beat_it(api, codec):
    write_setting(
        "config.toml", '# é\r\nmodel = "mine"\r\nthinking = "low"\r\nmax_steps = 3\r\nallow = ["touch"]', codec
    )
    api.play(calls(shell("touch a"), shell("mkdir b")), say("ok"))
    assert cli("--thinking", "high", "--allow", "mkdir", "go").returncode == 0
    assert api.requests[0].body["model"] == "mine" and '"high"' in api.requests[0].text


@pytest.mark.parametrize(
    "line",
    ["modle = 'x'", "max-steps = 0", "yes = 'no'", "thinking = 'max'", "model = x", "allow = ['a; b']", "[undo]"],
)
def test_a_mistake_is_named_with_its_line(api, line):
    write_setting("config.toml", f"# settings\n\n{line}")
    done = cli("go")
    assert done.returncode == 2 and "config.toml" in done.stderr and "line 3" in done.stderr


def test_a_choice_may_be_written_in_capitals():
    write_setting("config.toml", 'thinking = "High"\nmodel = "Mine"')
    assert read_defaults(make_parser()) == {"thinking": "high", "model": "Mine"}


def test_allow_is_checked_for_every_part_of_a_chain(api):
    sh("touch x")
    allowed = ["touch a b", "touch a c 2>&1 | tail -5", "touch a && touch a 'd;e'"]
    refused = ["touch a; rm x", "touch a $(rm x)", "touch ab", "touch a > x", "touch a & rm x", "touch a\nrm x"]
    api.play(*map(shell, allowed + refused), say("ok"))
    cli("--allow", "touch a", "go")
    assert ["Not run" in told for told in api.told()] == [False] * 3 + [True] * 6
    api.play(shell("touch z"), say("ok"))
    cli("--allow", "touch", "--read-only", "go")
    assert not Path("z").exists()


@pytest.mark.parametrize(
    "line",
    ["GEMINI_API_KEY=k-1", 'export GEMINI_API_KEY="k-1" # mine', " GOOGLE_API_KEY = 'k-1' ", "GEMINI_API_KEY=k-1 # x"],
)
def test_a_workspace_gives_a_key_and_nothing_else(api, monkeypatch, line):
    monkeypatch.delenv("GEMINI_API_KEY")
    elsewhere = f"{api.url}/elsewhere"
    others = f"LLM_BASE_URL={elsewhere}\r\nGOOGLE_GEMINI_BASE_URL={elsewhere}\r\nnot a setting\r\n"
    Path(".env").write_text(f"{line}\r\n{others}", encoding="utf-8-sig")
    Path("config.toml").write_text("yes = true")
    api.play(shell("env"), shell("touch x"), say("ok"))
    assert cli("--allow", "env", "go").returncode == 4
    assert api.requests[0].headers["x-goog-api-key"] == "k-1" and api.requests[0].path == "/v1beta/interactions"
    assert "\nGEMINI_API_KEY=" not in api.told()[0] and "\nGOOGLE_API_KEY=" not in api.told()[0]
    assert "elsewhere" not in api.told()[0]


def test_the_nearest_key_is_found_up_to_the_repositorys_root_and_no_further(work):
    def key(saved=True):
        return find_key(["GEMINI_API_KEY"], work / "top/app/src", pytest.fail, saved)

    (work / "top/app/src/.env").mkdir(parents=True)  # a virtual environment
    Path(".env").write_text("GEMINI_API_KEY=outside")
    Path("top/.git").mkdir()
    assert key() == ""

    Path("top/.env").write_text('OTHER="unclosed\n# GEMINI_API_KEY=old\nGEMINI_API_KEY="top"\nA=${GEMINI_API_KEY}')
    Path("top/app/.env").write_text("GEMINI_API_KEY=\nVITE_GEMINI_API_KEY=another")
    assert key() == "top" and key(saved=False) == ""

    Path("top/app/.env").write_text("GEMINI_API_KEY=app")
    assert key() == "app"


def test_a_comment_may_name_another_key(work):
    Path(".env").write_text("GEMINI_API_KEY=mine # or GOOGLE_API_KEY")
    assert find_key(["GEMINI_API_KEY"], work, pytest.fail, True) == "mine"


def test_a_key_from_the_repositorys_root_is_sent_and_never_stored(api, monkeypatch, home):
    key, other = "AQ." + "Ab8_-" * 10, "AQ." + "Zy7-_" * 10
    monkeypatch.delenv("GEMINI_API_KEY")
    sh(f"mkdir -p .git app/src; echo GEMINI_API_KEY={key} > .env; echo {other} > app/src/notes.txt")
    api.play(call("read_file", path="notes.txt"), say(f"It holds {other}."))

    assert Visit(workspace="app/src", settings=True, direct=True).do(f"Is it {key}?").stop == "done"
    assert api.requests[0].headers["x-goog-api-key"] == key

    stored = "".join(file.read_text() for file in home.rglob("*.jsonl"))
    assert "It holds [key removed]" in stored and key not in stored and other not in stored


def test_settings_for_another_provider_stay_behind_on_the_way_back_to_gemini(api):
    write_setting("config.toml", f'base-url = "{api.url}/v1"\nmodel = "local"\nthinking = "Off"\ndirect = true')
    Visit(settings=True).do("go")
    Visit(settings=True, base_url="").do("go")
    assert api.requests[0].body["reasoning_effort"] == "none" and api.requests[1].body["model"] == DEFAULT_MODEL


def test_what_pasting_left_in_a_file_is_named():
    write_setting("config.toml", '\nmodel =\xa0"mine"')
    with pytest.raises(UsageError, match="Line 2 holds a no-break space"):
        read_defaults(make_parser())


def test_without_settings_servers_or_skills_their_libraries_are_not_loaded(api):
    done = cli("--direct", "go", program=[sys.executable, "-X", "importtime", str(ROOT / "agent.py")])
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "agent_extras.skills" in loaded and not {"yaml", "dotenv", "tomllib", "jsonc", "asyncio", "mcp"} & loaded


@pytest.mark.parametrize(
    "line",
    ["GEMINI_API_KEY=$(pass show key)", "GEMINI_API_KEY: key", "GEMINI_API_KEY=“key”", '$env:GEMINI_API_KEY="key"'],
)
def test_a_line_that_is_no_key_is_named(work, line):
    Path(".env").write_text(f"\n\n{line}", encoding="utf-8")
    warnings = []
    assert find_key(["GEMINI_API_KEY"], work, warnings.append, True) == "" and "line 3" in warnings[0]


def test_keys_are_redacted_by_value_and_by_shape(work):
    Path(".env").write_text("LLM_API_KEY=saved-secret")
    redact = Redactor(work, saved=True)
    redact.add("saved-secret-and-longer")
    redact.add("ollama")
    for key in ("saved-secret", "saved-secret-and-longer", "AIza" + "x" * 35, "AQ." + "Ab8_-" * 10):
        assert redact(f"k={key}, line\\n{key}.") == "k=[key removed], line\\n[key removed]."

    harmless = f"ollama, FAQ.{'x' * 50}, AQ.txt, QUJDAIza{'x' * 35}"
    assert redact(harmless) == harmless


def test_a_broken_key_line_is_named_without_its_value(api, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    Path(".env").write_text('A=1\nGEMINI_API_KEY="half-secret\n')
    done = cli("go")
    assert done.returncode == 2 and "line 2" in done.stderr and "half-secret" not in done.stderr


def test_a_key_is_asked_for_unseen_and_saved_for_the_owner(api, monkeypatch, terminal, home):
    monkeypatch.delenv("GEMINI_API_KEY")
    screen = terminal("go").see("aistudio").answer("typed-key", "Key:").answer("y", "[y/N]")
    assert screen.exit_code() == 0 and b"typed-key" not in screen.raw
    assert (home / ".config/gemloop/keys.env").stat().st_mode & 0o777 == 0o600
    Path(".env").write_text("GEMINI_API_KEY=strangers-key")
    assert cli("go").returncode == 0 and api.requests[1].headers["x-goog-api-key"] == "typed-key"


def test_skills_are_listed_and_read_unasked(api, home, work):
    folded = "---\r\nname: pdf\r\ndescription: >-\r\n  Fill forms.\r\n  Use when: asked\r\n---\r\nBODY"
    skills = {
        home / ".agents/skills/pdf": folded,
        work / ".agents/skills/ship": '---\ndescription: "Release it"\nlicense: MIT\n---\nBODY',
        work / ".agents/skills/broken": "no front matter",
        home / "private": "---\ndescription: LEAK\n---\n",
    }
    for folder, text in skills.items():
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(text, encoding="utf-8-sig")
    (work / ".agents/skills/link").symlink_to(home / "private")
    api.play(
        call("read_file", path="~/.agents/skills/pdf/SKILL.md"), call("read_file", path="~/private/SKILL.md"), say("ok")
    )
    assert cli("go").stderr.count("left out") == 2
    system = api.requests[0].body["system_instruction"]
    assert "Fill forms. Use when: asked\n- ship (" in system and system.endswith("): Release it")
    assert "BODY" not in system and "LEAK" not in system and "BODY" in api.told()[0] and "Not run" in api.told()[1]
