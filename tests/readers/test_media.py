import copy
import gc
import itertools
import json
from pathlib import Path

import httpx2
import pytest
from support.drive import PNG
from support.standin import call, calls, error, say

from agent import Notice
from agent_extras import Session
from agent_extras.readers import drop_newest_media, drop_older_media, limit_media, media
from tools import Image


@pytest.fixture
def small_requests(monkeypatch):
    """Room for ten of the pictures below."""
    monkeypatch.setattr(media, "MEDIA_BYTES", 1000)
    monkeypatch.setattr(media, "KEPT_BYTES", 333)


def picture(name, size=100):
    return {"type": "image", "mime_type": "image/png", "data": name.ljust(size)}


def reads(*names, size=100):
    """One reply that reads these files, and its results. Some providers use the same ids in every reply."""
    asked, answered = [], []
    for number, name in enumerate(names):
        asked.append({"type": "function_call", "id": str(number), "name": "read_file", "arguments": {"path": name}})
        blocks = [{"type": "text", "text": "(image)"}, picture(name, size)]
        answered.append({"type": "function_result", "call_id": str(number), "name": "read_file", "result": blocks})
    return asked + answered


def attached(name):
    return {"type": "user_input", "content": [{"type": "text", "text": f"[Attached {name}.]"}, picture(name)]}


def blocks(history):
    return [block for step in history for block in step.get("result") or step.get("content") or ()]


def shown(history):
    return [block["data"].strip() for block in blocks(history) if "data" in block]


def notes(history, words):
    return [block["text"] for block in blocks(history) if words in block.get("text", "")]


def test_older_media_give_way_seldom_and_are_named(small_requests):
    history, changes = [attached("first.png")], 0
    for number in range(50):
        history += reads(f"{number}.jpg")
        before = copy.deepcopy(history)
        left_out = limit_media(history)

        assert bool(left_out) == (history != before)
        assert len(shown(history)) <= 10 and shown(history)[-1] == f"{number}.jpg"
        changes += bool(left_out)

    assert changes == 6
    gone = notes(history, "was shown here")
    assert "first.png" in gone[0] and all(f" {number}.jpg " in note for number, note in enumerate(gone[1:]))


def test_the_model_is_told_of_each_picture_that_it_never_saw(small_requests):
    history = reads("old.jpg") + reads(*(f"{number}.jpg" for number in range(100)))
    original_blocks = blocks(history)
    original = json.dumps(original_blocks)
    assert limit_media(history) and not limit_media(history)

    assert shown(history) == [f"{number}.jpg" for number in range(10)]
    missed = notes(history, "NOT shown")
    assert len(missed) == 90 and all(f" {number}.jpg " in note for number, note in enumerate(missed, 10))
    assert json.dumps(original_blocks) == original


def test_what_the_user_has_just_attached_comes_first(small_requests):
    history = [*reads(*"abcdefghij"), attached("mine.png")]
    limit_media(history)
    assert shown(history) == [*"abcdefghi", "mine.png"]


def test_what_could_never_fit_is_not_to_be_read_again(small_requests):
    history = reads("huge.png", size=1001)
    limit_media(history)
    assert not shown(history) and notes(history, "smaller copy")


def test_each_refusal_for_size_leaves_out_more_until_nothing_is_left():
    history = reads("old") + reads(*"abcd")
    left = []
    while drop_older_media(history):
        left.append("".join(shown(history)))
    assert left == ["abcd", "ab", "a", ""]


def test_a_rejection_costs_the_newest_media_first():
    history = reads("old") + reads("bad")
    assert drop_newest_media(history) and shown(history) == ["old"] and "bad" in notes(history, "rejected")[0]
    assert drop_newest_media(history) and not shown(history)
    assert not drop_newest_media(history)


# Through a Session


def photos(count):
    names = [f"{number}.png" for number in range(count)]
    for name in names:
        Path(name).write_bytes(PNG)
    return names


def paths_shown(request):
    steps = request.body["input"]
    asked = {step["id"]: step["arguments"]["path"] for step in steps if step["type"] == "function_call"}
    return [asked[step["call_id"]] for step in steps if "call_id" in step and shown([step])]


def images_alive():
    gc.collect()
    return sum(type(one) is Image for one in gc.get_objects())


@pytest.mark.parametrize(("at_once", "cache_breaks"), [(1, 3), (30, 2)])
def test_every_photo_is_seen_in_small_requests(api, small_requests, at_once, cache_breaks):
    names, seen = photos(30), set()

    def read_what_is_unseen(request):
        seen.update(paths_shown(request))
        unseen = [name for name in names if name not in seen]
        return calls(*(call("read_file", path=name) for name in unseen[:at_once])) if unseen else say("ok")

    api.play(read_what_is_unseen)
    before = images_alive()
    with Session(direct=True) as session:
        events = list(session.run("sort them"))
        assert images_alive() <= before + 1
    assert events[-1].stop == "done" and seen == set(names)

    histories = [request.body["input"] for request in api.requests]
    assert max(len(shown(history)) for history in histories) == 10
    assert sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(histories)) == cache_breaks
    assert sum(isinstance(event, Notice) for event in events) == 3

    with Session(continue_=True) as resumed:
        assert resumed.agent.history == session.agent.history


@pytest.mark.usefixtures("gc_paused")  # in a real task too, it may not get to them for a long time
def test_large_requests_do_not_pile_up_in_memory(api, monkeypatch):
    monkeypatch.setattr(media, "LARGE_REQUEST_BYTES", 150)
    api.play(*(call("read_file", path=name) for name in photos(5)), say("ok"))

    with Session() as session:
        list(session.run("look"))
    requests = [one for one in gc.get_objects() if type(one) is httpx2.Request and one.url.port == api.server_port]
    assert len(requests) <= 1


@pytest.mark.parametrize("status", [400, 413])
@pytest.mark.parametrize("attached", [True, False])
def test_a_request_that_is_too_large_never_sticks(api, status, attached):
    names = photos(21)
    too_large = error(status, "invalid_request", "Request payload size exceeds the limit: 20971520 bytes.")

    def take_up_to_three(request):
        return too_large if len(shown(request.body["input"])) > 3 else say("ok")

    reading = [] if attached else [calls(*(call("read_file", path=name) for name in names))]
    api.play(*reading, take_up_to_three)
    with Session() as session:
        session.agent.model.first_wait = 0.001
        assert list(session.run("look", names if attached else []))[-1].stop == "done"
    assert len(notes(api.requests[-1].body["input"], "NOT shown")) == 19

    with Session(continue_=True) as resumed:
        assert list(resumed.run("and now?"))[-1].stats.model_calls == 1
    assert len(shown(api.requests[-2].body["input"])) == len(shown(api.requests[-1].body["input"])) == 2
