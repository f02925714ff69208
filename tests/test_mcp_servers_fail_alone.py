import json
import socket
import subprocess
import sys
from pathlib import Path

from support.drive import PNG, ROOT, cli, is_alive, wait_until, write_setting, written_pid
from support.standin import call, calls, say, shell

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
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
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


def test_servers_that_are_silent_missing_slow_or_dying_cost_only_themselves(api):
    silent = {"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 300"]}
    configure(s=NEW, old=OLD, silent=silent, missing={"command": "no-such-program"}, empty={})
    trouble = [call("s__misbehave", how=how) for how in ("hang", "die", "big")]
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


def test_a_broken_file_is_named_with_its_line(api):
    write_setting("mcp.json", '{\n"mcpServers": {oops}}')
    done = cli("go")
    assert done.returncode == 2 and "mcp.json, line 2" in done.stderr
