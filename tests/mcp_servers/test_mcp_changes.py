import base64
import json
import sys
import threading
from pathlib import Path

import pytest
from mcp_types import CallToolResult
from support.drive import PNG, ROOT

from agent_extras.mcp_servers import Servers, configured_servers
from agent_extras.mcp_servers.server import parts_of
from agent_extras.mcp_servers.trust import trust_file
from tools import Workspace

OLD = {"command": sys.executable, "args": [str(ROOT / "tests/support/old_mcp_server.py"), "changing"]}
TEXT = {"type": "text", "text": "[FILE] a.txt"}
IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}


def offered(work, answer, own=True):
    return list(configured_servers(work, [], own, lambda warning: None, lambda *question: answer))


@pytest.mark.parametrize(("block", "repeated"), [(TEXT, TEXT["text"]), (TEXT, [TEXT]), (IMAGE, [IMAGE])])
def test_a_result_that_is_repeated_as_content_is_sent_once(block, repeated):
    result = CallToolResult.model_validate({"content": [block], "structuredContent": {"content": repeated}})
    assert len(parts_of(result)) == 1


def test_an_image_within_other_structured_content_is_not_sent_as_text():
    result = CallToolResult.model_validate({"content": [IMAGE], "structuredContent": {"png": IMAGE["data"], "n": 1}})
    assert parts_of(result)[1] == '{"png": "(given above)", "n": 1}'


def test_a_changed_list_of_tools_holds_from_the_next_task(work):
    tools = {}
    with Servers({"s": OLD}, 30, work) as servers:
        servers.update_tools(tools, threading.Event())
        tools["s__hello"].run({}, Workspace())
        assert servers.update_tools(tools, threading.Event()) == []
    assert "s__later" in tools
    assert "s__hello" not in tools


def test_what_is_not_one_of_our_forms_is_left_for_the_shell(work):
    arguments = ["-c", "exec serve ${p%.txt} ${1} ${#p} ${p:0:3} ${@}"]
    Path(".mcp.json").write_text(json.dumps({"s": {"command": "sh", "args": arguments}}))
    assert configured_servers(work, [], True, pytest.fail, lambda *question: True)["s"]["args"] == arguments


def test_a_yes_is_remembered_on_request_until_the_file_changes(work):
    Path(".mcp.json").write_text('{"s": {"command": "x"}}')
    assert offered(work, True) == ["s"]
    assert offered(work, False) == []

    assert offered(work, "remember") == ["s"]
    assert offered(work, False) == ["s"]
    assert offered(work, False, own=False) == []

    Path(".mcp.json").write_text('{"s": {"command": "y"}}')
    assert offered(work, False) == []


def test_a_stored_yes_still_holds(work):
    Path(".mcp.json").write_text('{"s": {"command": "x"}}')
    trust_file(work).parent.mkdir(parents=True)
    trust_file(work).write_bytes((ROOT / "tests/stored/servers-1.json").read_bytes())
    assert offered(work, False) == ["s"]
