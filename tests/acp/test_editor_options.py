"""What real editors need: options, a way to enter the key, and patience with their habits."""

import json
import nturl2path
import sys
from pathlib import Path

import pytest
from acp import RequestError, schema
from support.drive import ROOT
from support.editor import Editor
from support.standin import StandIn, call, say, shell

from agent_extras import Session
from agent_extras.acp import prompts


@pytest.fixture
def editor(api):
    one = Editor(settings=True, direct=True, model="gemini-4-neon")
    one.new()
    yield one
    one.close()


def link(name):
    return schema.ResourceContentBlock(name=name, uri=Path(name).absolute().as_uri())


def values(options):
    return {option["id"]: option["currentValue"] for option in options}


def choose(editor, option, value):
    return editor.request("set_config_option", session_id=editor.id, config_id=option, value=value)


def test_the_mode_the_model_and_the_thinking_level_are_options(api, editor):
    offered = editor.messages[1]["result"]["configOptions"]
    assert values(offered) == {"mode": "ask", "model": "gemini-4-neon", "thinking": "default"}

    for option, value in {"mode": "edits", "model": "gemini-4-carbon", "thinking": "low"}.items():
        choose(editor, option, value)
    api.play(call("write_file", path="a.txt", content="one"), say("Done."))
    editor.prompt("go")
    body = api.requests[0].body
    assert (body["model"], body["generation_config"]["thinking_level"]) == ("gemini-4-carbon", "low")
    assert Path("a.txt").exists()

    editor.prompt("/model gemini-next")
    assert values(editor.updates("config_option_update")[-1]["configOptions"])["model"] == "gemini-next"


@pytest.mark.parametrize(("option", "value"), [("thinking", "off"), ("colour", "red"), ("mode", True)])
def test_a_value_that_is_not_offered_is_refused(editor, option, value):
    with pytest.raises(RequestError, match="must be one of|no option"):
        choose(editor, option, value)


@pytest.mark.parametrize("able", [{"auth": {"terminal": True}}, {"_meta": {"terminal-auth": True}}])
def test_a_terminal_method_is_offered_to_an_editor_that_can_run_it(editor, able):
    assert editor.greeting.auth_methods == []
    editor.request("initialize", protocol_version=1, client_capabilities=schema.ClientCapabilities.model_validate(able))
    [method] = [one for one in editor.messages if "authMethods" in one.get("result", {})][-1]["result"]["authMethods"]
    assert (method["type"], method["args"]) == ("terminal", ["--login"])


def test_the_terminal_method_saves_the_key(terminal, home):
    assert terminal("--acp", "--login").see("Key:").keys("typed-key\r").exit_code() == 0
    assert (home / ".config/gemloop/keys.env").read_text() == "GEMINI_API_KEY=typed-key\n"


def test_a_linked_file_is_no_argument_of_a_command(api, editor):
    Path("open.py").write_text("pass")
    api.play(call("write_file", path="a.txt", content="one"), say("Done."))
    editor.answers = ["yes"]
    editor.prompt("go")
    editor.prompt("/undo", link("open.py"))
    assert not Path("a.txt").exists()


@pytest.mark.parametrize("is_embedded", [False, True])
def test_a_file_is_attached_again_only_once_it_has_changed(api, editor, is_embedded):
    for text in ("apricot", "apricot", "plum", "apricot"):
        Path("a.py").write_text(text)
        content = schema.TextResourceContents(uri=link("a.py").uri, text=text)
        editor.prompt("look", schema.EmbeddedResourceContentBlock(resource=content) if is_embedded else link("a.py"))
    assert [request.text.count("apricot") for request in api.requests] == [1, 1, 1, 2]


def test_the_last_lasting_choice_is_the_narrow_one(api, editor):
    api.play(shell("make test"), say("Done."))
    editor.prompt("go")
    assert [name for name, one in editor.questions[0][1].items() if one.kind == "allow_always"] == [
        "remember",
        "always",
    ]


def test_a_yes_to_mcp_json_can_be_remembered(editor):
    server = {"command": sys.executable, "args": [str(ROOT / "tests/support/old_mcp_server.py")]}
    Path(".mcp.json").write_text(json.dumps({"s": server}))
    editor.answers = ["remember"]
    editor.prompt("/mcp")
    editor.new()
    editor.prompt("/mcp")
    assert "s: ready" in editor.text()


def test_a_loaded_conversation_stays_with_its_local_model(api, editor):
    with StandIn(say("Local.")) as local:
        with Session(base_url=f"{local.url}/v1", model="qwen") as session:
            list(session.run("Private."))
        editor.load(session.conversation.id)
        editor.prompt("go on")
    assert (api.requests, local.requests[-1].body["model"]) == ([], "qwen")


def test_an_escaped_drive_letter_is_a_drive(monkeypatch):
    monkeypatch.setattr(prompts, "url2pathname", nturl2path.url2pathname)
    assert str(prompts.path_of("file:///c%3A/my%20app/a.py", Path("/elsewhere"))).lower() == r"c:\my app\a.py"
