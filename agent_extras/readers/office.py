"""Word, Excel and PowerPoint files, which are zip archives of XML: which one it is, and unpacking it within limits."""

import io
from typing import Any

from agent_extras.readers.excel import excel_lines
from agent_extras.readers.powerpoint import powerpoint_lines
from agent_extras.readers.source import Source, page_of
from agent_extras.readers.word import word_lines
from tools import ToolError

FILE_BYTES = 500_000_000  # mostly pictures and video, which are never unpacked
UNPACKED_BYTES = 15_000_000
UNPACKED_SHEET_BYTES = 50_000_000  # sheets are parsed row by row, and so take less memory

XML_SUFFIXES = (".xml", ".rels")
USE_A_SCRIPT = "Take the part that you need with a script, or convert it with a command."
CONVERT_IT = "Convert it with a command such as `soffice --headless --convert-to pdf FILE` (or docx, or xlsx)."


def read_office(source: Source) -> str | None:
    """None for an archive of any other kind."""
    import zipfile

    source.refuse_over(FILE_BYTES, USE_A_SCRIPT)
    with zipfile.ZipFile(source.stream) as archive:
        names = archive.namelist()
        folders = {name.partition("/")[0] for name in names} if "[Content_Types].xml" in names else set()

        if "word" in folders:
            lines = word_lines(unpack_xml(archive, source, UNPACKED_BYTES))
        elif "xl" in folders:
            lines = excel_lines(unpack_xml(archive, source, UNPACKED_SHEET_BYTES))
        elif "ppt" in folders:
            lines = powerpoint_lines(unpack_xml(archive, source, UNPACKED_BYTES))
        elif "mimetype" in names and "content.xml" in names:
            raise ToolError(f"{source.name} is not text, but an OpenDocument file. {CONVERT_IT}")
        else:
            return None

    return page_of(lines, source.offset, source.limit)


def refuse_old_office(source: Source) -> None:
    raise ToolError(f"{source.name} is not text. It is in an old Office format, or has a password. {CONVERT_IT}")


def unpack_xml(archive: Any, source: Source, most_bytes: int) -> io.BytesIO:
    """A copy with everything but the XML emptied. The libraries unpack all that they are given, with no limit."""
    import zipfile

    members = archive.infolist()
    unpacked = sum(member.file_size for member in members if member.filename.endswith(XML_SUFFIXES))
    if unpacked > most_bytes:
        limit = f"the limit of {most_bytes // 10**6} MB"
        raise ToolError(f"{source.name} unpacks to {unpacked:,} bytes of XML, over {limit}. {USE_A_SCRIPT}")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is packed in a way that Office does not use")

    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for member in {member.filename: member for member in members}.values():
            # Without a size, read() would unpack everything before it noticed that the stated size was false.
            wanted = member.file_size if member.filename.endswith(XML_SUFFIXES) else 0
            with archive.open(member) as stream:
                target.writestr(member.filename, stream.read(wanted))
    return copy
