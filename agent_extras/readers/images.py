"""Images, made small and upright. A model sees no more in a large one, and every later request would carry it."""

from __future__ import annotations

import io
import math
import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agent_extras.optional import require
from agent_extras.readers import heic
from agent_extras.readers.source import Source
from tools import Image, ToolError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

FILE_BYTES = 100_000_000
PIXELS = 50_000_000
JPEG_PIXELS = 120_000_000  # a JPEG can be unpacked at a fraction of its size, unless it is progressive
WEB_PIXELS = 16_000_000  # WebP and AVIF take four times the memory

UNCHANGED_BYTES = 1_000_000
UNCHANGED_PIXELS = 2048 * 2048
BYTES_WITHOUT_PILLOW = 10_000_000

SHOWN_BYTES = 300_000  # aimed for; a very grainy picture takes more
SHOWN_PIXELS = 1920 * 1080  # an area, so that a long screenshot stays legible
SHOWN_SIDE = 8000

SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
AVIF_BRANDS = (b"ftypavif", b"ftypavis")
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")  # not all of Pillow's: some start other programs
JPEG_FORMATS = ("JPEG", "MPO")  # phones write MPO, a JPEG with a depth map or the like after it

SHRINK_IT = "Make a smaller copy with a command, such as ImageMagick's `magick IN -resize 2000x2000 OUT.jpg`."


def is_image(head: bytes) -> bool:
    is_webp = head.startswith(b"RIFF") and head[8:12] == b"WEBP"
    is_bmp = head.startswith(b"BM") and head[15:18] == b"\0\0\0"
    is_heif = head.startswith(b"\0") and head[4:12] in heic.BRANDS + AVIF_BRANDS
    return head.startswith(SIGNATURES) or is_webp or is_bmp or is_heif


def as_image(data: bytes, size: int) -> Image | None:
    """A PNG, JPEG or WebP as it is, if both of its ends are there. The API rejects a request with a broken image."""
    whole = {
        "image/png": data.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR") and b"IEND" in data[-64:],
        "image/jpeg": data.startswith(b"\xff\xd8\xff") and data.rfind(b"\xff\xd9") > data.find(b"\xff\xda") > 0,
        "image/webp": data[8:12] == b"WEBP" and int.from_bytes(data[4:8], "little") + 8 == size,
    }
    return next((Image(kind, data) for kind in whole if whole[kind] and size <= BYTES_WITHOUT_PILLOW), None)


def read_image(source: Source) -> Image | tuple[str, Image]:
    source.refuse_over(FILE_BYTES, SHRINK_IT)
    if not find_spec("PIL"):
        return read_without_pillow(source)

    with open_picture(source) as picture:
        note = f"[{source.name}: {picture.format}, {picture.width}x{picture.height}"
        note += turn_to_page(picture, source)
        refuse_too_many_pixels(picture, source)

        ordinary = is_ordinary(picture, source)
        decoded = decode(picture, source)  # the only sure test that it is whole
        if ordinary and (image := as_image(source.read_all(), source.size)):
            return image

        note += date_taken(picture)
        shown = scale_and_turn(decoded)
        image = encode(shown, is_photo=picture.format in (*JPEG_FORMATS, "HEIF", "AVIF"))
        return f"{note}. Shown at {shown.width}x{shown.height}.]", image


def read_without_pillow(source: Source) -> Image:
    image = as_image(source.stream.read(BYTES_WITHOUT_PILLOW), source.size)
    if not image:
        require("PIL", f"{source.name} is not text, or a whole PNG, JPEG or WebP under 10 MB. Reading it", "pillow")
    assert image
    return image


def open_picture(source: Source) -> Picture:
    import PIL.Image

    # We have our own limit on pixels, and a complaint about a camera's metadata would land in the terminal.
    warnings.filterwarnings("ignore", module=r"PIL\.")

    formats = list(FORMATS)
    head = source.stream.read(32)
    if head[4:12] in heic.BRANDS and b"avif" not in head:
        heic.load_library()
        formats = ["HEIF"]

    try:
        return PIL.Image.open(source.stream, formats=formats)
    except PIL.Image.DecompressionBombError:
        raise ToolError(f"{source.name} has far more pixels than the limit. {SHRINK_IT}") from None
    except PIL.UnidentifiedImageError:
        raise ValueError("its header is not that of an image") from None


def turn_to_page(picture: Picture, source: Source) -> str:
    """Scanners put many pages in one TIFF. Returns what the model should know of the other pages or frames."""
    if picture.format in JPEG_FORMATS or not getattr(picture, "is_animated", False):
        return ""
    if picture.format != "TIFF":
        return ", the first of several frames"

    pages = getattr(picture, "n_frames", 1)
    if source.offset > pages:
        raise ToolError(f"offset {source.offset} is past the end: there are {pages} pages.")
    picture.seek(source.offset - 1)
    return f", page {source.offset} of {pages} (offset picks the page)"


def refuse_too_many_pixels(picture: Picture, source: Source) -> None:
    most = PIXELS
    if picture.format in JPEG_FORMATS and not picture.info.get("progressive"):
        most = JPEG_PIXELS
    elif picture.format in ("WEBP", "AVIF"):
        most = WEB_PIXELS

    if picture.width * picture.height > most:
        size = f"{picture.width}x{picture.height}"
        raise ToolError(f"{source.name} has {size} pixels, over the limit of {most // 10**6} million. {SHRINK_IT}")


def decode(picture: Picture, source: Source) -> Picture:
    """At no more than the size that is needed, where the format allows that."""
    if picture.format == "HEIF":
        return heic.decode_smaller(source.stream, factor=picture.width // shown_size(picture)[0])

    picture.draft(None, shown_size(picture))
    picture.load()
    return picture


def is_ordinary(picture: Picture, source: Source) -> bool:
    """Whether any provider would take it as it is, and see it the right way up."""
    from PIL.ExifTags import Base

    if source.size > UNCHANGED_BYTES or picture.width * picture.height > UNCHANGED_PIXELS:
        return False
    if max(picture.size) > SHOWN_SIDE or picture.mode == "CMYK" or getattr(picture, "is_animated", False):
        return False
    return picture.getexif().get(Base.Orientation) not in range(2, 9)


def date_taken(picture: Picture) -> str:
    """People sort photos by date, and the copy that is sent has no metadata."""
    from PIL.ExifTags import IFD, Base

    date = picture.getexif().get_ifd(IFD.Exif).get(Base.DateTimeOriginal)
    return f", taken {date[:19]}" if isinstance(date, str) else ""


def shown_size(picture: Picture) -> tuple[int, int]:
    width, height = picture.size
    scale = min(1, math.sqrt(SHOWN_PIXELS / (width * height)), SHOWN_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def scale_and_turn(picture: Picture) -> Picture:
    from PIL import ImageOps
    from PIL.Image import Resampling

    width, height = shown_size(picture)
    if picture.width > 2 * width:  # each step below makes a copy, which should not be a huge one
        picture = picture.resize((2 * width, 2 * height), Resampling.NEAREST)

    if picture.mode.startswith(("I", "F")):
        picture = to_eight_bits(picture)
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    if picture.mode != mode:
        picture = picture.convert(mode)
    picture = picture.resize((width, height), Resampling.BICUBIC)

    ImageOps.exif_transpose(picture, in_place=True)
    picture.info.clear()
    return picture


def to_eight_bits(picture: Picture) -> Picture:
    """Pillow would cut off every level above 255, which leaves a 16-bit scan white."""
    levels = picture.convert("F")
    brightest = levels.getextrema()[1]
    factor = 255 / brightest if isinstance(brightest, float) and brightest > 0 else 1
    return levels.point(lambda level: level * factor).convert("L")


def encode(picture: Picture, is_photo: bool) -> Image:
    """Drawings and screenshots stay sharp and transparent as PNG, where that is small enough."""
    import PIL.Image

    if not is_photo:
        data = saved(picture, "PNG")
        if len(data) <= SHOWN_BYTES:
            return Image("image/png", data)

    if picture.mode == "RGBA":
        paper = PIL.Image.new("RGB", picture.size, "white")
        paper.paste(picture, mask=picture)
        picture = paper

    for quality in (85, 70, 50):
        data = saved(picture, "JPEG", quality=quality)
        if len(data) <= SHOWN_BYTES:
            break
    return Image("image/jpeg", data)


def saved(picture: Picture, kind: str, **options: int) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()
