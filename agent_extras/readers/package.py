"""The zip archive of XML parts that an Office or OpenDocument file is, with a record of what nobody has shown.

Names of tags and attributes lose their namespace here, so a Strict file reads like any other. Only an attribute
that refers to another part keeps a prefix, as in `r:id`.
"""

import posixpath
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from agent_extras.readers.source import USE_A_SCRIPT, not_shown
from tools import ToolError

SECONDS = 30
CHUNK_BYTES = 65_536

# Parts that hold only formatting, bookkeeping, or a second copy. Any other part is shown or counted.
NO_CONTENT = re.compile(
    r"""(?x) \.rels$ | ^(docprops|customxml|meta-inf|thumbnails|configurations2|objectreplacements|\[trash\])/
    | /(theme|fonts|printersettings|glossary|slidelayouts|slidemasters|notesmasters|handoutmasters|tags)/
    | /diagrams/(layout|quickstyle|drawing) | ^xl/tables/
    | (^|/)(\[content_types\]|mimetype|manifest|meta|metadata|layout-cache|styles?|styleswitheffects|colors|settings
      |websettings|fonttable|people|commentsids|commentsextensible|calcchain|presprops|viewprops|tablestyles
      |revisioninfo|changesinfo|vmldrawing|labelinfo|intelligence)\d*(\.\w+)?$"""
)


class Relation(NamedTuple):
    kind: str
    target: str  # a part's name, or an address outside the file


class Package:
    def __init__(self, archive: ZipFile, most_bytes: int) -> None:
        self.archive = archive
        self.parts = {part.filename.lower().replace("\\", "/"): part for part in archive.infolist() if part.file_size}
        self.unread = set(self.parts)
        self.left_out: Counter[str] = Counter()
        self.most_bytes = most_bytes
        self.unpacked_bytes = 0
        self.started = time.monotonic()

    def open(self, part: str) -> IO[bytes]:
        member = self.parts[part]
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError("it is packed in a way that Office does not use")
        self.unread.discard(part)
        return self.archive.open(member)

    def start_of(self, part: str, size: int) -> bytes:
        if part not in self.parts:
            return b""
        with self.open(part) as stream:
            return stream.read(size)

    def xml(self, part: str) -> Element:
        """A whole part. Most parts are optional, so a missing one is an empty element."""
        [root] = self.stream(part) if part in self.parts else [Element("missing")]
        return root

    def stream(self, part: str, containers: Collection[str] = ()) -> Iterator[Element]:
        """A part in little memory: each container, empty, as it opens, and each of its other children whole."""
        self.unpacked_bytes += self.parts[part].file_size
        if self.unpacked_bytes > self.most_bytes:
            raise ToolError(f"The file's XML is over the limit of {self.most_bytes // 10**6} MB. {USE_A_SCRIPT}")

        parser = PieceParser(containers)
        with self.open(part) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                check_time(self.started)
                yield from parser.feed(chunk)
            yield from parser.feed(b"")

    def relations(self, part: str) -> dict[str, Relation]:
        folder, name = posixpath.split(part)
        relations = {}
        for entry in self.xml(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = entry.get("Target", "")
            if entry.get("TargetMode") != "External" and not target.startswith("#"):
                target = posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/").lower()
                target = target if target in self.parts else unquote(target)
                if target not in self.parts:
                    self.unread.add(f"missing /{target}")
            relations[entry.get("Id", "")] = Relation(entry.get("Type", "").rpartition("/")[2], target)
        return relations

    def closing_lines(self) -> Iterator[str]:
        """Counts what the reader passed over, and each part that it never came to. Ask only after the last line."""
        unread = (part for part in sorted(self.unread) if not NO_CONTENT.search(part))
        yield from not_shown(self.left_out + Counter(re.sub(r"[\da-f]{8,}|\d+", "*", part) for part in unread))


class PieceParser:
    def __init__(self, containers: Collection[str]) -> None:
        self.containers = containers
        self.builder = TreeBuilder()
        self.depth = 0
        self.pieces: list[Element] = []

        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = self.end
        self.parser.CharacterDataHandler = self.text
        self.parser.EntityDeclHandler = refuse_entity

    def feed(self, chunk: bytes) -> list[Element]:
        """The pieces that this chunk completes. An empty chunk ends the part."""
        self.pieces = []
        self.parser.Parse(chunk, not chunk)
        return self.pieces

    def start(self, name: str, attributes: dict[str, str]) -> None:
        tag, attributes = short_name(name), {short_name(key): value for key, value in attributes.items()}
        if not self.depth and tag in self.containers:
            self.pieces.append(Element(tag, attributes))
        else:
            self.depth += 1
            self.builder.start(tag, attributes)

    def text(self, text: str) -> None:
        if self.depth:
            self.builder.data(text)

    def end(self, name: str) -> None:
        if self.depth:
            self.depth -= 1
            element = self.builder.end(short_name(name))
            if not self.depth:
                self.pieces.append(element)
                self.builder = TreeBuilder()


def check_time(started: float) -> None:
    if time.monotonic() - started > SECONDS:  # formatting alone can fill millions of cells that show nothing
        raise ToolError(f"The file takes over {SECONDS} s to read. {USE_A_SCRIPT}")


def refuse_entity(*_: object) -> None:
    raise ValueError("its XML defines an entity, which could expand without limit")


@lru_cache(maxsize=2000)
def short_name(name: str) -> str:
    namespace, _, local = name.rpartition(" ")
    return f"r:{local}" if namespace.endswith("/relationships") and local.islower() else local


def value_at(element: Element, path: str, default: str = "", attribute: str = "val") -> str:
    found = element.find(path)
    return default if found is None else found.get(attribute, default)


def is_on(setting: Element | None) -> bool:
    """A setting such as <strike/> is on unless it says otherwise."""
    return setting is not None and setting.get("val") not in ("0", "false", "off", "none")


def is_set(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")
