import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.drive import PNG, ROOT, cli, is_alive, wait_until, write_setting, written_pid
from support.old_mcp_server import WebServer
from support.providers import Visit
from support.proxies import closed_port
from support.standin import call, calls, say, shell

from agent_extras.mcp_servers import Servers
from agent_extras.mcp_servers.schemas import simplify
from tools import ToolError, Workspace

NEW = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
OLD = {"command": sys.executable, "args": [str(ROOT / "tests/support/old_mcp_server.py")]}


def configure(**servers):
    write_setting("mcp.json", json.dumps({"mcpServers": servers}), "utf-8-sig")


def test_tools_of_both_revisions_work_and_servers_get_no_key_and_end_with_the_agent(api, monkeypatch):
    monkeypatch.setenv("MINE", "passed-on")
    configure(s=NEW | {"env": {"A": "${MINE}", "B": "${GEMINI_API_KEY}"}}, old=OLD)
    Path("a.png").write_bytes(PNG)
    count = call("s__count", tree={"name": "a", "children": [{"name": "b"}]})
    odd, others = (
        call("s__9_odd_name", workspace="own"),
        [call("s__misbehave", how=how) for how in ("big", "image", "raise")],
    )
    api.play(calls(count, odd, call("old__hello"), *others), say("ok"))
    assert "unusable is left out" in cli("-y", "go").stderr
    counted, described, hello, big, *_ = api.told()
    assert (counted, hello) == ("2", "hello from 2025") and len(big) <= 50_000 and "$ref" not in api.requests[0].text
    assert "2026-07-28 own" in described and "passed-on" in described and "dummy-key" not in described
    assert api.results()[4]["result"][1]["type"] == "image" and api.results()[5]["is_error"]
    assert not is_alive(int(described.split()[0]))


def test_their_tools_pass_the_same_guards(api):
    configure(old=OLD)
    api.play(call("old__hello"), say("ok"))
    assert cli("go").returncode == 4
    api.play(call("old__hello"))
    assert cli("-y", "go").returncode == 3


def test_streamable_http(api):
    port = closed_port()
    with subprocess.Popen([NEW["command"], *NEW["args"], str(port)], stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if "running on" in line)
            Path("servers.json").write_text(
                json.dumps({"mcpServers": {"web": {"url": f"http://127.0.0.1:{port}/mcp"}}})
            )
            api.play(call("web__count", tree={"name": "a"}), say("ok"))
            cli("-y", "--mcp-config", "servers.json", "go")
        finally:
            server.kill()
    assert api.told() == ["1"]


@pytest.mark.slow
def test_servers_that_are_silent_missing_slow_or_dying_cost_only_themselves(api):
    silent = {"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 300"]}
    configure(s=NEW, old=OLD, silent=silent, missing={"command": "no-such-program"}, empty={})
    trouble = [call("s__misbehave", how=how) for how in ("hang", "die")] + [call("old__die")]
    api.play(calls(*trouble, call("old__hello"), shell("echo fine")), say("ok"))
    done = cli("-y", "--mcp-timeout", 2, "go")
    assert done.returncode == 0 and all(f"MCP server {name}:" in done.stderr for name in ("silent", "missing", "empty"))
    assert [result["is_error"] for result in api.results()] == [True, True, True, False, False]
    assert "no answer in 2 s" in api.told()[0]
    wait_until(lambda: not is_alive(written_pid("pid")))


def test_a_workspaces_servers_start_only_after_a_persons_yes(api, terminal):
    marked = {"command": "sh", "args": ["-c", 'touch started; exec "$@"', "-", OLD["command"], *OLD["args"]]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"old": marked}}))
    assert "not started" in cli("--yes", "go").stderr and not Path("started").exists()
    terminal("--yes").see("touch started").answer("y", "[y/N]").enter("/mcp").see("old: ready\n  old__hello")


def test_a_broken_file_is_named_with_its_line_and_costs_only_its_servers(api):
    write_setting("mcp.json", '{\n"mcpServers": {oops}}')
    Path("more.json").write_text(json.dumps({"old": OLD}))
    done = cli("--mcp-config", "more.json", "go")
    assert done.returncode == 0 and "mcp.json, line 2" in done.stderr and "old__hello" in api.requests[0].text


def test_an_excluded_tool_cannot_be_called_even_by_name(api):
    configure(old=OLD | {"excludeTools": ["where"]})
    api.play(calls(call("old__where"), call("old__hello")), say("ok"))
    Visit(settings=True, yes=True, direct=True).do("go")
    assert "There is no tool" in api.told()[0] and api.told()[1] == "hello from 2025"


@contextmanager
def started(root, **entries):
    """The agent's tools, as a function that calls one, and the notices."""
    tools, workspace = {}, Workspace(root)
    with Servers(entries, 30, workspace.root) as servers:
        notices = servers.update_tools(tools, threading.Event())
        assert servers.update_tools(tools, threading.Event()) == []

        def use(name, /, **arguments):
            return tools[name].run(arguments, workspace)

        yield SimpleNamespace(use=use, tools=tools, notices=notices, workspace=workspace)


def test_only_the_chosen_tools_are_offered_and_a_misspelt_choice_is_named(work):
    some = OLD | {"includeTools": ["hello", "echo", "where"], "excludeTools": ["e*", "delete_al"]}
    with started(work, some=some, none=OLD | {"includeTools": []}) as mcp:
        assert list(mcp.tools) == ["some__hello", "some__where"]
        assert mcp.notices == ["MCP server some: its entry names the tool delete_al, which it does not have."]


def test_a_server_starts_in_the_workspace_and_again_after_it_dies(home):
    (home / "sub").mkdir()
    with started(home, a=OLD, b=OLD | {"cwd": "sub"}) as mcp:
        assert mcp.use("b__where") == (str(home / "sub"),)
        with pytest.raises(ToolError, match="may have acted"):
            mcp.use("a__die")
        assert mcp.use("a__where") == (str(home),)


def test_a_silent_call_ends_at_its_servers_timeout_or_when_cancelled(work):
    with started(work, quick=OLD | {"timeout": 0.1}, slow=OLD) as mcp:
        with pytest.raises(ToolError, match="no answer in 0.1 s"):
            mcp.use("quick__silence")

        threading.Timer(0.05, mcp.workspace.cancelled.set).start()
        with pytest.raises(KeyboardInterrupt):
            mcp.use("slow__silence")
        mcp.workspace.cancelled.clear()
        assert mcp.use("slow__hello") == ("hello from 2025",)


def test_structured_content_is_kept_unless_the_text_says_the_same(work):
    cases = [
        (["Found one."], {"rows": [7]}, ("Found one.", '{"rows": [7]}')),
        ([], {"rows": [7]}, ('{"rows": [7]}',)),
        (['{ "rows":[7] }'], {"rows": [7]}, ('{ "rows":[7] }',)),
        (["1", "2"], {"result": [1, 2]}, ("1", "2")),
    ]
    with started(work, old=OLD) as mcp:
        for texts, structured, expected in cases:
            content = [{"type": "text", "text": text} for text in texts]
            assert mcp.use("old__echo", content=content, structuredContent=structured) == expected


def test_a_web_server_survives_a_drop_a_restart_and_a_401(work, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://127.0.0.1:{closed_port()}")
    with WebServer() as web:
        entry = {"url": web.url, "headers": {"Authorization": "Bearer right"}}
        with started(work, web=entry | {"excludeTools": ["unusable"]}, locked={"url": web.url}) as mcp:
            assert len(mcp.notices) == 1 and "locked" in mcp.notices[0] and "HTTP 401" in mcp.notices[0]

            with pytest.raises(ToolError, match="may have acted"):
                mcp.use("web__die")
            assert mcp.use("web__hello") == ("hello from 2025",)

            web.session = "after a restart"
            assert mcp.use("web__hello") == ("hello from 2025",)
            assert web.calls == ["die", "hello", "hello"]

            web.token = "renewed"
            with pytest.raises(ToolError, match="HTTP 401"):
                mcp.use("web__hello")


def test_a_web_servers_proxy_is_named(work, monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{closed_port()}")
    with started(work, web={"url": "http://mcp.test/"}) as mcp:
        assert "http_proxy" in mcp.notices[0].lower()  # Windows has its variables in capitals


def test_leaving_at_once_leaves_nothing_running(work):
    with Servers({"old": OLD}, 30, work) as servers:
        pass
    assert not servers.thread.is_alive()


def test_schemas_keep_their_meaning():
    names = {"type": ["array", "null"], "items": {"type": "string"}}
    first = {"properties": {"names": names, "n": {"type": "integer"}}, "required": ["names"]}
    second = {"properties": {"n": {"minimum": 1}}, "required": ["n"]}
    assert simplify({"allOf": [{"$ref": "#/$defs/first"}, second], "$defs": {"first": first}}) == {
        "type": "object",
        "properties": {"names": names, "n": {"type": "integer", "minimum": 1}},
        "required": ["names", "n"],
    }


def test_a_schema_that_unfolds_into_millions_of_parts_is_refused():
    levels = [{"properties": {f"p{k}": {"$ref": f"#/levels/{n + 1}"} for k in range(40)}} for n in range(7)]
    with pytest.raises(ValueError, match="too large"):
        simplify({"$ref": "#/levels/0", "levels": levels})
