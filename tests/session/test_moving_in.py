"""Another agent's setup, as a Session and the terminal use it."""

import json
import sys
from pathlib import Path

import pytest
from support.drive import ROOT, cli, write_setting
from support.standin import error, say

from agent_extras import Session
from agent_extras.session.slash import slash_commands

SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/old_mcp_server.py"), "changing"]}


def write_command(name, text):
    Path(".claude/commands").mkdir(parents=True, exist_ok=True)
    Path(f".claude/commands/{name}.md").write_text(text)


def run(session, line):
    name, _, words = line.partition(" ")
    return list(session.run(slash_commands(session)[name](words).task))[-1]


def test_personal_instructions_need_the_settings_and_are_read_anew_after_clear():
    write_setting("AGENTS.md", "Old rule.")
    assert "Old rule." not in Session().agent.system

    agent = Session(settings=True).agent
    write_setting("AGENTS.md", "New rule.")
    agent.clear()
    assert (agent.system.count("Old rule."), agent.system.count("New rule.")) == (0, 1)


def test_a_commands_snippets_and_files_reach_the_model_and_undo_covers_them(api):
    Path("style.md").write_text("Use tabs.")
    write_command("go", "See @style.md and @types/node. !`echo $1 > made; expr 6 '*' 7`")
    with Session(yes=True, direct=True) as session:
        run(session, "/go word")
        assert "Use tabs." in api.requests[0].text
        assert "Exit code 0\\n42" in api.requests[0].text
        assert Path("made").read_text() == "word\n"
        session.undo()
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("options", "stop"),
    [({}, "needs_approval"), ({"approve": lambda request: False}, "done"), ({"yes": True, "read_only": True}, "done")],
)
def test_a_snippet_never_runs_without_the_usual_yes(api, options, stop):
    write_command("go", "---\nallowed-tools: Bash(touch:*)\n---\n!`touch made`")
    with Session(direct=True, **options) as session:
        assert run(session, "/go").stop == stop
    assert not Path("made").exists()


def test_a_one_shot_says_what_is_loaded_and_runs_the_snippets_of_a_command_without_words(api):
    write_command("go", "!`touch made` for $ARGUMENTS")
    assert "Loaded: 1 command" in cli("--yes", "--direct", "/go").stderr
    assert Path("made").exists()


def test_a_command_cannot_hide_one_of_ours():
    write_command("undo", "Mine.")
    commands = slash_commands(Session())
    assert commands["/custom:undo"]("").task == "Mine."
    assert commands["/undo"].description != "Mine."


def test_a_servers_instructions_are_given_once_as_its_own(api):
    with Session(direct=True, mcp_servers={"greeter": SERVER}) as session:
        for task in ("one", "two"):
            list(session.run(task))
    system = api.requests[-1].body["system_instruction"]
    assert system.count("Say hello first.") == 1
    assert "MCP server greeter says" in system


def test_a_result_names_its_conversation_if_that_is_saved(api):
    with Session(direct=True) as session:
        assert list(session.run("go"))[-1].to_json()["conversation_id"] == session.conversation.id
    with Session(direct=True, no_save=True) as session:
        assert list(session.run("go"))[-1].to_json()["conversation_id"] is None


def test_compact_takes_what_to_keep_and_shows_the_summary(api):
    api.play(say("word " * 500), say("ok"), say("The port is 81."))
    with Session(direct=True) as session:
        for task in ("one", "two"):
            list(session.run(task))
        assert slash_commands(session)["/compact"]("the port").lines[-1][0] == "The port is 81."
    assert api.requests[-1].body["system_instruction"].endswith("the port")


def test_the_opening_line_and_a_remembered_yes_to_mcp_json(terminal):
    Path("CLAUDE.md").write_text("Use yarn.")
    write_command("go", "Go.")
    Path(".mcp.json").write_text(json.dumps({"s": SERVER}))
    terminal(columns=250).answer("r", "[y/N]").see("· CLAUDE.md · 1 command · /help")
    terminal().enter("/mcp").see("s: ready")


def test_a_refused_key_is_named_by_its_file_and_can_be_replaced(api, terminal, monkeypatch, home):
    monkeypatch.delenv("GEMINI_API_KEY")
    write_setting("keys.env", "GOOGLE_API_KEY=stale-key\nLLM_API_KEY=other-key")
    api.play(error(400, "invalid_request", "API key not valid."), say("Hello."))

    screen = terminal("--direct", columns=300).enter("hi").see(f"GOOGLE_API_KEY from {home}/.config/gemloop/keys.env")
    screen.answer("y", "[y/N]").see("Key:").keys("fresh-key\r").see('"go on"').enter("go on").see("Hello.")
    assert api.requests[-1].headers["x-goog-api-key"] == "fresh-key"
    assert (home / ".config/gemloop/keys.env").read_text() == "LLM_API_KEY=other-key\nGEMINI_API_KEY=fresh-key\n"
    assert "fresh-key" not in screen.text
