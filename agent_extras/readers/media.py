"""Keeps the images and documents in a history from making a request too large, or one that is always rejected.

Each function changes the history in place. A step gets a new list of blocks; a block itself is never changed.
"""

import gc
from dataclasses import dataclass

from tools import Json

MEDIA_BYTES = 14_000_000  # as base64. With a full window of text, a request is still under 20 MB.
KEPT_BYTES = MEDIA_BYTES // 3  # changing an old step ends the API's cache there, so make room for a good while
LARGE_REQUEST_BYTES = 2_000_000

INPUT_BLOCKS = {"user_input": "content", "function_result": "result"}

SEEN = "[{} was shown here, and is now left out to keep requests small. Read it again if you need it.]"
NO_ROOM = (
    "[{} was NOT shown to you: the request had no room for it. Write down what you need from those that you can "
    "see, as they will give way. Then read it again.]"
)
TOO_LARGE = "[{} was NOT shown to you: it is too large for a request. Make a smaller copy.]"
REJECTED = "[{} is left out: the API rejected a request that held it. Read it alone, or convert it, or do without.]"
LEFT_OUT = "Images and documents left out to keep requests small: {}. The model is told which."


@dataclass
class MediaPosition:
    """Where an image or a document is in the history."""

    step: Json
    index: int
    size: int
    name: str
    seen: bool  # the model has replied since


def limit_media(history: list[Json]) -> int:
    """Call this before each request. Returns how many images and documents it left out."""
    places = find_media(history)
    if total_size(places) <= MEDIA_BYTES:
        return 0

    # What the model has not seen comes first: the user's latest attachments, then results in the order asked for.
    unseen = [place for place in places if not place.seen]
    attached = [place for place in reversed(unseen) if place.step["type"] == "user_input"]
    results = [place for place in unseen if place.step["type"] != "user_input"]

    kept = left_out = 0
    for place in attached + results:
        if kept + place.size <= MEDIA_BYTES:
            kept += place.size
        else:
            leave_out(place, TOO_LARGE if place.size > MEDIA_BYTES else NO_ROOM)
            left_out += 1

    for place in reversed(places):
        if place.seen:
            kept += place.size
            if kept > KEPT_BYTES:
                leave_out(place, SEEN)
                left_out += 1

    return left_out


def free_large_request(history: list[Json]) -> None:
    """Call this after each request. The SDK leaves it in a reference cycle, where dozens would pile up uncollected."""
    if total_size(find_media(history)) > LARGE_REQUEST_BYTES:
        gc.collect()


def drop_older_media(history: list[Json]) -> bool:
    """After a request was too large. Each call leaves out more, and returns False once there is nothing left."""
    places = find_media(history)
    seen = [place for place in places if place.seen]

    if seen:
        for place in seen:
            leave_out(place, SEEN)
    else:
        for place in places[len(places) // 2 :]:
            leave_out(place, NO_ROOM if places[1:] else TOO_LARGE)
    return bool(places)


def drop_newest_media(history: list[Json]) -> bool:
    """After a request was rejected for what it held. If nothing is new, as after a change of model, all media go."""
    places = find_media(history)
    unseen = [place for place in places if not place.seen]

    for place in unseen or places:
        leave_out(place, REJECTED)
    return bool(places)


def find_media(history: list[Json]) -> list[MediaPosition]:
    places: list[MediaPosition] = []
    calls: dict[str, Json] = {}
    last_reply = len(history) - 1
    while last_reply >= 0 and history[last_reply]["type"] in INPUT_BLOCKS:
        last_reply -= 1

    for position, step in enumerate(history):
        kind = step["type"]
        if kind == "function_call":
            calls[step["id"]] = step
        elif kind in INPUT_BLOCKS:
            for index, block in enumerate(step[INPUT_BLOCKS[kind]]):
                if "data" in block:
                    name = name_of(block, step, calls)
                    places.append(MediaPosition(step, index, len(block["data"]), name, seen=position < last_reply))
    return places


def name_of(block: Json, step: Json, calls: dict[str, Json]) -> str:
    if step["type"] == "user_input":
        introduction = step["content"][0].get("text", "").partition("\n")[0]  # it names the file
        return f"The {block['type']} that came with {introduction[:200]!r}"

    arguments = calls.get(step["call_id"], {}).get("arguments", {})
    origin = arguments.get("path") or arguments.get("url") or step["name"]
    return f"The {block['type']} from {str(origin)[:200]}"


def total_size(places: list[MediaPosition]) -> int:
    return sum(place.size for place in places)


def leave_out(place: MediaPosition, note: str) -> None:
    key = INPUT_BLOCKS[place.step["type"]]
    blocks = list(place.step[key])
    blocks[place.index] = {"type": "text", "text": note.format(place.name)}
    place.step[key] = blocks
