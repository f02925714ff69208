"""Word, Excel and PowerPoint files, which are zip archives of XML: which one it is, and unpacking it within limits."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent_extras.readers.excel import excel_lines, with_stated_size
from agent_extras.readers.powerpoint import powerpoint_lines
from agent_extras.readers.source import Source, page_of
from agent_extras.readers.word import word_lines
from tools import ToolError

if TYPE_CHECKING:
    from zipfile import ZipFile

FILE_BYTES = 500_000_000  # mostly pictures and video, which are never unpacked
UNPACKED_BYTES = 15_000_000
UNPACKED_SHEET_BYTES = 50_000_000  # sheets are parsed row by row, and so take less memory

INDEX = "[Content_Types].xml"
XML_SUFFIXES = (".xml", ".rels")
USE_A_SCRIPT = "Take the part that you need with a script, or convert it with a command."
CONVERT_IT = "Convert it with a command such as `soffice --headless --convert-to pdf FILE` (or docx, or xlsx)."

# Such as application/vnd.ms-word.document.macroEnabled.main+xml
MAIN_TYPE = re.compile(rb"application/vnd\.(?:ms-|openxmlformats-officedocument\.)(\w+)\.[\w.]+\.main\+xml")


@dataclass
class Program:
    usual_type: bytes  # the libraries take no template, slide show or file with macros, though the XML is the same
    lines_of: Callable[[io.BytesIO], Iterator[str]]
    unpacked_bytes: int


WORD = Program(b"wordprocessingml.document", word_lines, UNPACKED_BYTES)
EXCEL = Program(b"spreadsheetml.sheet", excel_lines, UNPACKED_SHEET_BYTES)
POWERPOINT = Program(b"presentationml.presentation", powerpoint_lines, UNPACKED_BYTES)
PROGRAMS = {
    b"word": WORD,
    b"wordprocessingml": WORD,
    b"excel": EXCEL,
    b"spreadsheetml": EXCEL,
    b"powerpoint": POWERPOINT,
    b"presentationml": POWERPOINT,
}


def read_office(source: Source) -> str | None:
    """None for an archive of any other kind."""
    import zipfile

    source.refuse_over(FILE_BYTES, USE_A_SCRIPT)
    with zipfile.ZipFile(source.stream) as archive:
        names = archive.namelist()
        if "mimetype" in names and "content.xml" in names:
            raise ToolError(f"{source.name} is not text, but an OpenDocument file. {CONVERT_IT}")

        index = unpack(archive, INDEX, UNPACKED_BYTES) if INDEX in names else b""
        main_type = MAIN_TYPE.search(index)
        if not main_type or not (program := PROGRAMS.get(main_type[1])):
            return None

        usual_type = b"application/vnd.openxmlformats-officedocument.%s.main+xml" % program.usual_type
        package = unpack_xml(archive, source, program.unpacked_bytes, index.replace(main_type[0], usual_type))

    return page_of(program.lines_of(package), source.offset, source.limit)


def refuse_old_office(source: Source) -> None:
    raise ToolError(f"{source.name} is not text. It is in an old Office format, or has a password. {CONVERT_IT}")


def unpack_xml(archive: ZipFile, source: Source, most_bytes: int, index: bytes) -> io.BytesIO:
    """A copy with everything but the XML emptied. The libraries unpack all that they are given, with no limit."""
    import zipfile

    names = dict.fromkeys(archive.namelist())
    sizes = {name: archive.getinfo(name).file_size for name in names if name.endswith(XML_SUFFIXES)}
    if (total := sum(sizes.values())) > most_bytes:
        limit = f"the limit of {most_bytes // 10**6} MB"
        raise ToolError(f"{source.name} unpacks to {total:,} bytes of XML, over {limit}. {USE_A_SCRIPT}")

    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for name in names:
            xml = index if name == INDEX else unpack(archive, name, sizes.get(name, 0))
            target.writestr(name, with_stated_size(xml))
    return copy


def unpack(archive: ZipFile, name: str, most_bytes: int) -> bytes:
    import zipfile

    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is packed in a way that Office does not use")

    # Without a size, read() would unpack everything before it noticed that the stated size was false.
    with archive.open(name) as stream:
        return stream.read(most_bytes)
