import json
from pathlib import Path

import pytest
from support.drive import write_setting

from agent import UsageError
from agent_extras.mcp_servers import configured_servers, given_servers

ENTRY = '{"command": "npx", "args": ["http://a//b", "/* kept */"]}'


def load(text, codec="utf-8"):
    """The servers of an mcp.json, and all the warnings as one text."""
    write_setting("mcp.json", text if isinstance(text, str) else json.dumps(text), codec)
    warnings = []
    servers = configured_servers(Path.cwd(), [], True, warnings.append, lambda *question: False)
    return servers, "\n".join(warnings)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "form",
    [
        '// mine\r\n{"mcpServers": { /* one */ "s": ENTRY, },}',
        '{"inputs": [], "servers": {"s": ENTRY}}',
        '{"editor.tabSize": 2, "mcp": {"servers": {"s": ENTRY}}}',
        '{"mcpServers": {}, "servers": {"s": ENTRY}}',
        '{"s": ENTRY}',
        '{"mcpServers": [{"name": "s", ' + ENTRY[1:] + "]}",
        '{"context_servers": {"s": {"command": ' + ENTRY.replace("command", "path") + "}}}",
        '"mcpServers": {"s": ENTRY}, // pasted',
    ],
)
def test_each_form_gives_the_same_server(form, codec):
    assert load(form.replace("ENTRY", ENTRY), codec) == ({"s": json.loads(ENTRY)}, "")


def test_a_server_may_have_the_name_of_a_field_or_wrapper_or_none():
    entry = json.loads(ENTRY)
    assert load({"mcp": entry, "url": entry}) == ({"mcp": entry, "url": entry}, "")
    assert load(entry) == ({"mcp": entry}, "")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('/* two\nlines */ {"a": {"args": ["x",\n],\n"command" "x"}}', "mcp.json, line 4"),
        ('{"s": {"command": "C:\\Users\\new.exe"}}', "Invalid \\escape"),
        ("```json\n{}\n```", "Markdown fence"),
        ("[1]", "mcp.json: expected"),
        ('{"mcpServers": []}', "mcp.json: expected"),
        ("[" * 100_000, "nested too deeply"),
        ("\0\1\2\xff", "mcp.json"),
    ],
    ids=["line", "backslash", "fence", "list", "wrapped list", "deep", "binary"],
)
@pytest.mark.usefixtures("gc_paused")
def test_a_bad_file_is_named(text, named):
    servers, warnings = load(text)
    assert not servers and named in warnings


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ("npx", "is not a server"),
        ({"args": []}, 'neither "command" nor "url"'),
        ({"command": "x", "excludeTools": {"delete_all": True}}, '"excludeTools" must be a list'),
        ({"command": "x", "timeout": "soon"}, '"timeout" must be a number'),
        ({"command": "x", "args": ["${NOWHERE}/data"]}, "NOWHERE is not set"),
        ({"command": "x", "env": {"TOKEN": "${input:token}"}}, "${input:token} is not understood"),
    ],
)
def test_a_bad_entry_costs_only_itself(entry, named):
    servers, warnings = load({"bad": entry, "good": {"command": "x"}})
    assert list(servers) == ["good"] and named in warnings


def test_variables_are_filled_in_once_and_missing_ones_are_named(monkeypatch, home, work):
    monkeypatch.setenv("MINE", 'a"$HOME')
    monkeypatch.setenv("LLM_API_KEY", "secret")
    arguments = ["$MINE", "${MINE}", "${env:MINE}", "${UNSET:-8000}", "~/notes", "${workspaceFolder}", "$1 $$"]
    environment = {"A": "${UNSET}", "B": "pa$word", "C": "${LLM_API_KEY}"}
    servers, warnings = load({"s": {"command": "x", "args": arguments, "env": environment}})
    assert servers["s"]["args"] == ['a"$HOME'] * 3 + ["8000", f"{home}/notes", str(work), "$1 $$"]
    assert servers["s"]["env"] == {"A": "", "B": "pa$word", "C": ""}
    assert all(name in warnings for name in ("UNSET is not set", "$word stays", "LLM_API_KEY is never given"))


def test_arguments_see_the_entrys_own_variables_and_defaults_may_hold_variables(monkeypatch, home):
    monkeypatch.setenv("EDITOR", "vi")
    arguments = ["Bearer ${TOKEN}", "${UNSET:-${HOME}/data}", "${UNSET:-~/data}"]
    servers, warnings = load({"s": {"command": "x", "args": arguments, "env": {"TOKEN": "of-${EDITOR}"}}})
    assert (servers["s"]["args"], warnings) == (["Bearer of-vi", f"{home}/data", f"{home}/data"], "")
    assert load({"s": {"command": "x", "args": ["${A}/data"], "env": {"A": "${A}"}}})[0] == {}


def test_a_timeout_that_could_be_seconds_is_named():
    servers, warnings = load({"s": {"command": "x", "timeout": 1800}})
    assert servers["s"]["timeout"] == 1.8 and "write 1800000" in warnings


def test_a_programs_entries_are_read_alike_but_keep_their_dollars():
    entries = {"off": {"command": "x", "enabled": False}, "s": {"command": "$HOME", "exclude_tools": ["y"]}}
    assert given_servers(entries, pytest.fail) == {"s": {"command": "$HOME", "excludeTools": ["y"]}}


def test_other_programs_fields_are_honoured_or_named():
    servers, warnings = load(
        {
            "off": {"command": "x", "enabled": False},
            "also off": {"command": "x", "disabled": True},
            "a": {"command": ["npx", "-y"], "environment": {"PORT": 80, "DEBUG": True}, "timeout": 30000},
            "b": {"httpUrl": "http://b.test", "timeout": 60, "excludeTools": "x", "disabledTools": ["y"]},
            "c": {"command": "x", "enabled": True, "autoApprove": [], "trust": True, "excludeTool": ["x"]},
        }
    )
    assert servers == {
        "a": {"command": "npx", "args": ["-y"], "env": {"PORT": "80", "DEBUG": "true"}, "timeout": 30},
        "b": {"url": "http://b.test", "timeout": 60, "excludeTools": ["x", "y"]},
        "c": {"command": "x"},
    }
    assert warnings == 'MCP server c: gemloop does not use "trust", "excludeTool".'


def test_the_users_file_is_read_only_if_wanted_and_a_named_file_must_exist(work):
    write_setting("mcp.json", ENTRY)
    assert configured_servers(work, [], False, pytest.fail, pytest.fail) == {}
    with pytest.raises(UsageError, match="missing.json"):
        configured_servers(work, [Path("missing.json")], False, pytest.fail, pytest.fail)
