"""Office and OpenDocument files: which kind each is, and what to do about those that cannot be read."""

import io
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from itertools import chain
from zipfile import ZipFile

from agent_extras.optional import require
from agent_extras.readers.excel import excel_lines
from agent_extras.readers.old_excel import old_excel_lines
from agent_extras.readers.opendocument import opendocument_lines
from agent_extras.readers.package import Package
from agent_extras.readers.powerpoint import powerpoint_lines
from agent_extras.readers.source import USE_A_SCRIPT, Source
from agent_extras.readers.word import word_lines
from tools import ToolError

FILE_BYTES = 500_000_000  # mostly pictures and video, which are never unpacked
OLD_FILE_BYTES = 30_000_000
UNPACKED_BYTES = 15_000_000
UNPACKED_SHEET_BYTES = 50_000_000  # sheets are parsed row by row, and so take less memory

# Such as application/vnd.ms-word.document.macroEnabled.main+xml
MAIN_TYPE = re.compile(r"application/vnd\.(?:ms-|openxmlformats-officedocument\.)(\w+)\.[\w.]+\.main\+xml")
PROGRAMS = {
    **dict.fromkeys(("word", "wordprocessingml"), word_lines),
    **dict.fromkeys(("excel", "spreadsheetml"), excel_lines),
    **dict.fromkeys(("powerpoint", "presentationml"), powerpoint_lines),
}
OPENDOCUMENT = re.compile(rb"application/vnd\.oasis\.opendocument\.(text|spreadsheet|presentation|graphics)")

# By a part that only this kind has: what it is, and a format that LibreOffice or its own program can save it in.
CONVERTIBLE = {
    "worddocument": ("a Word 97-2003 document", "docx"),
    "powerpoint document": ("a PowerPoint 97-2003 presentation", "pptx"),
    "visiodocument": ("a Visio drawing", "pdf"),
    "visio/document.xml": ("a Visio drawing", "pdf"),
    "xl/workbook.bin": ("a binary Excel workbook", "xlsx"),
    "index/document.iwa": ("a file of Apple's Pages, Numbers or Keynote", "pdf"),
}


def archive_lines(source: Source) -> Iterator[str] | None:
    """None for a zip archive that is no document."""
    source.refuse_over(FILE_BYTES, USE_A_SCRIPT)
    package = Package(ZipFile(source.stream), UNPACKED_BYTES)

    media_type = package.start_of("mimetype", 100)
    if kind := OPENDOCUMENT.match(media_type):
        if b"encryption-data" in package.start_of("meta-inf/manifest.xml", 1_000_000):
            raise has_password(source)
        is_spreadsheet = kind[1] == b"spreadsheet"
        lines = opendocument_lines(package, is_spreadsheet)
    elif media_type.startswith(b"application/epub"):
        unpack = f"{shlex.quote(sys.executable)} -m zipfile -e FILE FOLDER"
        raise ToolError(f"{source.name} is an EPUB book. Unpack it with `{unpack}`, and read its HTML files.")
    else:
        refuse_convertible(source, set(package.parts))
        types = (MAIN_TYPE.fullmatch(entry.get("ContentType", "")) for entry in package.xml("[content_types].xml"))
        main_type = next(filter(None, types), None)
        if not main_type or not (lines_of := PROGRAMS.get(main_type[1])):
            return None
        main_parts = [target for kind, target in package.relations("").values() if kind == "officeDocument"]
        if not main_parts or main_parts[0] not in package.parts:
            raise ValueError("its main part is missing")
        is_spreadsheet = lines_of is excel_lines
        lines = lines_of(package, main_parts[0])

    if is_spreadsheet:
        package.most_bytes = UNPACKED_SHEET_BYTES
    return chain(lines, package.closing_lines())


def compound_file_lines(source: Source) -> Iterator[str] | None:
    """The container of Office until 2007, of Outlook's messages, and of any Office file with a password."""
    source.refuse_over(OLD_FILE_BYTES, USE_A_SCRIPT)
    require("xlrd", "Reading an old Office file")
    from xlrd.compdoc import SIGNATURE, CompDoc  # type: ignore[import-untyped, unused-ignore]

    data = source.read_all()
    if not data.startswith(SIGNATURE):
        return old_excel_lines(data)

    entries = CompDoc(data, logfile=io.StringIO()).dirlist
    names = {entries[index].name.lower() for index in entries[0].children}
    if names & {"workbook", "book"}:
        return old_excel_lines(data)
    if "encryptedpackage" in names:
        raise has_password(source)
    if any(name.startswith("__substg") for name in names):
        advice = "Ask the user to save it as .eml, text or PDF, or use a script with the package extract-msg."
        raise ToolError(f"{source.name} is an Outlook message, which cannot be read here. {advice}")
    refuse_convertible(source, names)
    return None


def has_password(source: Source) -> ToolError:
    return ToolError(f"{source.name} has a password. Ask the user for a copy without one.")


def refuse_convertible(source: Source, parts: set[str]) -> None:
    for part in parts & CONVERTIBLE.keys():
        kind, suffix = CONVERTIBLE[part]
        advice = f"Ask the user to open it and save a copy as .{suffix}."
        if shutil.which("soffice"):
            advice = f"Convert it with `soffice --headless --convert-to {suffix} FILE`."
        raise ToolError(f"{source.name} is {kind}, which cannot be read here. {advice}")
