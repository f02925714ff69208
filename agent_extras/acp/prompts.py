"""From the blocks of an editor's message to a task and its attachments."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from agent import UsageError, text_of
from agent_extras import readers
from agent_extras.files.text import decode
from agent_extras.session.control import Attachment
from tools import Failure, Image, Json, scrub

MOST_ATTACHED_TEXT = 2_000_000  # characters
ESCAPED_DRIVE = re.compile(r"(?i)^(/[a-z])%3A")  # VS Code writes c: as c%3A, which url2pathname takes for a folder
ATTACHED = "\n\n[The user attached "

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


@dataclass
class Message:
    typed: str = ""  # with the name of each mentioned file in its place
    words: str = ""  # without those names
    texts: list[tuple[str, str]] = field(default_factory=list)  # each with its name: a selection, or an unsaved buffer
    attachments: list[Attachment] = field(default_factory=list)

    def add_name(self, name: str) -> None:
        self.typed += f" {name}" if self.typed[-1:].strip() else name

    def add_text(self, name: str, text: str) -> None:
        self.texts.append((name, scrub(text)))
        if sum(len(text) for _, text in self.texts) > MOST_ATTACHED_TEXT:
            raise UsageError(
                f"With {name}, over {MOST_ATTACHED_TEXT:,} characters are attached. Name the file instead."
            )

    def attached_text(self, history: list[Json]) -> str:
        """Less what the model has been given already."""
        parts = [(f"{ATTACHED}{name}:]\n", text) for name, text in self.texts]
        told = ATTACHED.join(text_of([step]) for step in history if step["type"] == "user_input")

        def is_known(heading: str, text: str) -> bool:
            _, found, latest = told.rpartition(heading)
            return bool(found) and latest.partition(ATTACHED)[0] == text

        return "".join(heading + text for heading, text in parts if not is_known(heading, text))

    def add_data(self, name: str, encoded: str) -> None:
        """It is read as a file would be, so a large photo is scaled, and a broken one never enters the history."""
        try:
            data = base64.b64decode(encoded)
        except ValueError:
            raise UsageError(f"{name} is not valid base64.") from None

        content = readers.read_bytes(data, name)
        if content is None:
            document = decode(data)
            content = document.plain if document else Failure(f"{name} is not text, an image or a document.")
        if isinstance(content, Failure):
            raise UsageError(content)

        for part in content if isinstance(content, tuple) else (content,):
            if isinstance(part, Image):
                self.attachments.append(part)
            else:
                self.add_text(name, str(part))


def read_message(blocks: Sequence[Block], root: Path) -> Message:
    """Raises UsageError."""
    message = Message()
    after_text = False

    for block in blocks:
        match block:
            case schema.TextContentBlock():
                message.typed += ("\n" if after_text else "") + scrub(block.text)
                message.words += ("\n" if after_text else "") + scrub(block.text)
            case schema.ResourceContentBlock():
                message.add_name(name_of(block.uri, root))
                if path := path_of(block.uri, root):
                    message.attachments.append(path)
            case schema.EmbeddedResourceContentBlock(resource=resource):
                name = name_of(resource.uri, root)
                message.add_name(name)
                if isinstance(resource, schema.TextResourceContents):
                    message.add_text(name, resource.text)
                else:
                    message.add_data(name, resource.blob)
            case schema.ImageContentBlock():
                message.add_data("The image", block.data)
            case _:
                raise UsageError("gemloop takes text, files and images, but no audio.")
        after_text = isinstance(block, schema.TextContentBlock)

    message.typed, message.words = message.typed.strip(), message.words.strip()
    if not message.typed and not (message.attachments or message.texts):
        raise UsageError("The message is empty.")
    message.typed = message.typed or "Look at what is attached."
    return message


def path_of(uri: str, root: Path) -> Path | None:
    """Relative, if it is in the workspace. None for what is no file on this machine."""
    parts = urlsplit(uri)
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        return None
    path = Path(url2pathname(ESCAPED_DRIVE.sub(r"\1:", parts.path)))
    return path.relative_to(root) if path.is_relative_to(root) else path


def name_of(uri: str, root: Path) -> str:
    """Such as src/a.py#L10:20, for some selected lines."""
    path, lines = path_of(uri, root), urlsplit(uri).fragment
    if not path:
        return uri
    return f"{path}#{lines}" if lines else str(path)
