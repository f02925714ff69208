"""Small documents and pictures, made for the tests."""

import base64
import io
import json
import random
import zlib
from pathlib import Path

# 64x32, the left half red and the right half blue, stored with "turn a quarter clockwise".
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAAB7AABAAAAAAAAACUAAgAAAAACEQABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29s"
    "cm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBpeGkAAAAA"
    "AwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAFFtZGF0AAAAISgBrxmA70ml"
    "v//ihh/5rWv+v7IX//LxJ34ken/W5ENtbwAAAAZFeGlmAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)


def pdf(*pages, padding=0):
    """A PDF with this text on each page, and `padding` bytes more in each. It is packed, so grep finds no text."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>".encode(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for n, text in enumerate(pages):
        lines = " ".join(f"({line}) '" for line in text.splitlines())
        comment = random.Random(n).randbytes(padding).hex()
        stream = zlib.compress(f"BT /F1 12 Tf 16 TL 72 740 Td {lines} ET\n%{comment}\n".encode(), 1)
        page = "/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << /F1 3 0 R >> >>"
        objects.append(f"<< {page} /Contents {5 + 2 * n} 0 R >>".encode())
        objects.append(b"<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream))

    data = b"%PDF-1.4\n"
    table = b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return (
        data + table + b"trailer << /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(data))
    )


def office_file(name, text):
    """Save a .docx, .xlsx or .pptx that holds this text."""
    import docx
    import openpyxl
    import pptx

    if name.endswith(".docx"):
        document = docx.Document()
        document.add_paragraph(text)
    elif name.endswith(".xlsx"):
        document = openpyxl.Workbook()
        document.active["A1"] = text
    else:
        document = pptx.Presentation()
        document.slides.add_slide(document.slide_layouts[0]).shapes.title.text = text
    document.save(name)
    return Path(name)


def code_cell(source, *outputs):
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": list(outputs), "source": lines}


def plot(size=50_000):
    picture = base64.b64encode(random.Random(1).randbytes(size)).decode()
    return {"output_type": "display_data", "metadata": {}, "data": {"image/png": picture, "text/plain": ["<Figure>"]}}


def notebook(*cells, **layout):
    """As Jupyter writes it, unless `layout` has other options for json.dumps."""
    content = {"cells": list(cells), "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, **{"indent": 1, "ensure_ascii": False} | layout) + "\n"


def halves(name, size=(64, 32), mode="RGB", **options):
    """Save a picture whose left half is red and whose right half is blue."""
    from PIL import Image

    picture = Image.new("RGB", size, "red")
    picture.paste("blue", (size[0] // 2, 0, *size))
    picture.convert(mode).save(name, **options)
    return Path(name)


def opened(image):
    from PIL import Image

    return Image.open(io.BytesIO(image.data))
