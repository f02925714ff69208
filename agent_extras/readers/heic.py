"""HEIC, in which iPhones save photos."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, BinaryIO

from agent_extras.optional import require

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
BAND_ROWS = 64  # of the smaller picture


def load_library() -> Any:
    """This also teaches Pillow to read a HEIC file's header."""
    require("pillow_heif", "Reading a HEIC image", "pillow-heif")
    import pillow_heif  # type: ignore[import-untyped, unused-ignore]

    pillow_heif.register_heif_opener(decode_threads=0)  # each thread would keep tens of megabytes for good
    return pillow_heif


def decode_smaller(stream: BinaryIO, factor: int) -> Picture:
    """Upright, and smaller by this factor. It is shrunk band by band, since a whole copy would double the memory."""
    import PIL.Image

    stream.seek(0)
    decoded = load_library().open_heif(stream, remove_stride=False)
    pixels = decoded.data
    mode, stride, (width, height) = decoded.mode, decoded.stride, decoded.size

    smaller = PIL.Image.new(mode, (width // factor, height // factor))
    for top in range(0, height, BAND_ROWS * factor):
        rows = min(BAND_ROWS * factor, height - top)
        band = PIL.Image.frombytes(mode, (width, rows), pixels[top * stride :], "raw", mode, stride)
        smaller.paste(band.reduce(factor), (0, top // factor))
    return smaller
