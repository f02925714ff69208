"""Bytes as text in any encoding, and the lines of a file of any size."""

import codecs
import hashlib
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tools
from tools import EDIT_BYTES, ToolError, scrub

WIDE_CODECS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # the first one's BOM begins like the third one's
CJK_CODECS = ("gb18030", "gbk", "gb2312", "cp932", "shift_jis", "euc_jp", "cp949", "euc_kr", "cp950", "big5")
# Never guessed, since short Polish and Czech is taken for them. Windows-1253 has all but one letter of the Greek one.
RARE_CODECS = ("iso8859-3", "iso8859-7")
ENOUGH_CJK_CHARACTERS = 20  # a few bytes are valid in nearly any encoding
DECLARED = 0.9  # chardet is this sure only of an encoding that the file itself names, or UTF-16
CONTROL_BYTE = re.compile(rb"[\1-\6]")


class DecodedText(tools.Document):
    def check_encodable(self, new: str, replaced: str) -> None:
        if "\ufffd" in new and scrub(replaced) != replaced:
            raise ToolError("The file has stray bytes, shown as \ufffd, which this would destroy. Edit around them.")
        super().check_encodable(new, replaced)

        added = "".join(sorted(set(new) - set(replaced)))
        if added.encode(self.codec, "replace").decode(self.codec) != added:
            raise ToolError(f"The file's encoding, {self.codec}, cannot hold all of the new text.")

        if '"cell_type"' in replaced:  # of the parts, only this one sees a write_file before anyone is asked
            from agent_extras.readers.notebook_edits import check_rewrite

            check_rewrite(replaced, new)


def decode(data: bytes) -> DecodedText | None:
    """Bytes as text, or None if they are binary. The BOM stays in the text, so the byte order is never lost."""
    for codec in WIDE_CODECS:
        if data.startswith("\ufeff".encode(codec)):
            return DecodedText(data.decode(codec, "replace"), codec)

    as_utf8 = tools.Parts.decode(data.replace(b"\0", b" ") if nuls_are_stray(data) else data)
    if as_utf8 and (as_utf8.certain or is_mostly_utf8(as_utf8.text)):
        return DecodedText(data.decode("utf-8", "surrogateescape"), "utf-8")
    return detect(data)


def nuls_are_stray(data: bytes) -> bool:
    """A NUL is found in text too, but not in numbers, or together with other control bytes."""
    start = data[:8000]
    return 0 not in start or (5 * start.count(0) <= len(start) and not CONTROL_BYTE.search(start))


def is_mostly_utf8(text: str) -> bool:
    """As when a line in another encoding was pasted into a UTF-8 file."""
    whole = text.encode("utf-8", "ignore").decode()
    stray_bytes = len(text) - len(whole)
    return 0 < stray_bytes <= len(whole) - len(whole.encode("ascii", "ignore"))


def detect(data: bytes) -> DecodedText | None:
    import chardet

    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    size = len(data)  # the first accent may come late
    guess = chardet.detect(data, encoding_era=eras, exclude_encodings=RARE_CODECS, max_bytes=size)
    with suppress(LookupError):
        codec = codecs.lookup(guess["encoding"] or "none").name
        text = data.decode(codec, "replace" if codec in WIDE_CODECS else "surrogateescape")
        if codec in WIDE_CODECS and "\0" in text:  # as when a small archive is taken for UTF-16
            return None

        is_long_cjk = codec in CJK_CODECS and len(data) - len(text) >= ENOUGH_CJK_CHARACTERS
        return DecodedText(text, codec, certain=is_long_cjk or guess["confidence"] >= DECLARED)
    return None


def read_start(file: Path) -> tuple[bytes, int]:
    """A file's bytes (only the first megabyte, if it is too large to edit) and its size."""
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):  # opening a named pipe would block
        raise ToolError(f"{file} is not a regular file.")
    with file.open("rb") as stream:
        return stream.read(status.st_size if 0 < status.st_size <= EDIT_BYTES else 2**20), status.st_size


def numbered_lines(file: Path, document: tools.Document) -> Iterator[tuple[int, str]]:
    """A file's lines in bounded memory: a huge line comes in pieces that share its number."""
    number, newline = 1, document.newline[-1]
    with file.open(encoding=document.codec, errors="replace", newline=newline) as stream:
        piece = stream.readline(2**20).removeprefix("\ufeff")
        while piece:
            ended = piece.endswith(newline)
            yield number, piece[:-1].removesuffix("\r") + "\n" if ended else piece
            number += ended
            piece = stream.readline(2**20)


def digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()
