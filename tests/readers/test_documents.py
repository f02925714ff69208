import datetime
import io
import random
import struct
import sys
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import docx
import openpyxl
import pptx
import pypdf
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image as Pillow
from support.documents import HEIC, halves, office_file, opened, pdf
from support.drive import PNG

from agent_extras.readers import heic, images, office, pdfs, read_bytes, text_of_pdf
from tools import Failure, Image, read_file


def read(name, data, **options):
    Path(name).write_bytes(data)
    return read_file(name, **options)


def assert_fails(result, words):
    assert isinstance(result, Failure) and words in result, result


def is_red(pixel):
    return pixel[0] > 200 and pixel[2] < 60


@pytest.mark.parametrize("text", ["BMW parts\nare listed below\n", "RIFF is a format", "the ftypheic box", "PK\n"])
def test_text_that_begins_like_something_else_is_still_text(text):
    assert read_bytes(text.encode(), "a.png") is None


# Images


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp"])
def test_a_small_image_is_sent_as_it_is(kind):
    file = halves(f"a.{kind}")
    assert read_file(file.name) == Image(f"image/{kind}", file.read_bytes())


@pytest.mark.parametrize(
    ("name", "mode"), [("a.gif", "P"), ("a.bmp", "RGB"), ("a.tiff", "RGBA"), ("a.avif", "RGB"), ("a.jpg", "CMYK")]
)
def test_other_formats_become_one_that_every_provider_takes(name, mode):
    note, image = read_file(halves(name, mode=mode).name)
    assert name in note and image.mime_type in ("image/png", "image/jpeg")
    assert is_red(opened(image).getpixel((5, 5)))


def test_a_photo_is_made_small_and_upright_and_keeps_only_its_date():
    exif = Pillow.Exif()
    exif[0x0112] = 6
    exif.get_ifd(0x8769)[0x9003] = "2026:07:04 10:00:00"
    exif.get_ifd(0x8825)[1] = "N"
    note, image = read_file(halves("a.jpg", (4032, 3024), exif=exif).name)

    shown = opened(image)
    assert shown.size == (1247, 1663) and is_red(shown.getpixel((1200, 5))) and not shown.getexif()
    assert "4032x3024" in note and "2026:07:04" in note


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff", "a.heic"])
def test_a_small_image_is_turned_too(name):
    exif = Pillow.Exif()
    exif[0x0112] = 6
    data = HEIC if name == "a.heic" else halves(name, exif=exif).read_bytes()
    shown = opened(read(name, data)[1])
    assert shown.size == (32, 64) and is_red(shown.getpixel((28, 5)))


def test_a_large_heic_is_shrunk_in_bands_that_join_up(monkeypatch):
    monkeypatch.setattr(images, "SHOWN_PIXELS", 200)
    monkeypatch.setattr(heic, "BAND_ROWS", 4)
    shown = opened(read("a.heic", HEIC)[1])
    assert shown.size == (10, 20)
    assert all(is_red(shown.getpixel((5, y))) for y in range(7)) and shown.getpixel((5, 19))[2] > 200


def test_a_screenshot_over_ten_megabytes_is_shown():
    Pillow.frombytes("RGB", (2400, 1440), random.Random(1).randbytes(2400 * 1440 * 3)).save("a.png", compress_level=0)
    assert Path("a.png").stat().st_size > 10_200_000
    assert len(read_file("a.png")[1].data) < 1_000_000


def test_a_scan_keeps_its_pages_and_its_greys():
    second = Pillow.new("I;16", (8, 8), 60_000)
    second.putpixel((0, 0), 30_000)
    Pillow.new("L", (8, 8)).save("scan.tiff", save_all=True, append_images=[second])

    note, image = read_file("scan.tiff", offset=2)
    assert "page 2 of 2" in note and opened(image).getpixel((0, 0)) == (127, 127, 127)
    assert_fails(read_file("scan.tiff", offset=3), "2 pages")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.gif", "a.bmp", "a.tiff"])
def test_a_cut_image_is_never_sent(name):
    data = halves(name, (300, 300)).read_bytes()
    assert_fails(read(name, data[: len(data) * 2 // 3]), "damaged")


def test_an_image_with_both_ends_but_a_broken_middle_is_never_sent():
    data = halves("a.png", (300, 300)).read_bytes()
    assert_fails(read("a.png", data[:60] + bytes(100) + data[160:]), "damaged")


@pytest.mark.parametrize("side", [8000, 10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header_alone(side):
    header = b"IHDR" + struct.pack(">II", side, side) + PNG[24:29]
    assert_fails(read("a.png", PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]), "pixels")


def test_a_missing_library_is_named_and_a_plain_image_needs_none(monkeypatch):
    halves("a.gif")
    for module in ("PIL", "pypdf"):
        monkeypatch.setitem(sys.modules, module, None)

    assert read("a.png", PNG) == Image("image/png", PNG)
    assert_fails(read("cut.png", PNG[:40]), "install pillow")
    assert_fails(read_file("a.gif"), "install pillow")
    assert_fails(read("a.pdf", pdf("one")), "install pypdf")


# PDFs


def test_a_short_pdf_is_sent_whole_and_has_text_for_other_providers():
    data = pdf("Total: 41.20", "")
    note, document = read("invoice", data)
    assert document == Image("application/pdf", data) and "1-2 of 2" in note
    assert text_of_pdf(data).startswith("[Page 1]\nTotal: 41.20\n\n[Page 2]\n[No text.")


def test_a_long_pdf_comes_by_pages():
    note, document = read("a.pdf", pdf(*(f"leaf {n}." for n in range(1, 61))))
    assert "1-50 of 60" in note and "offset=51" in note and "leaf 51." not in text_of_pdf(document.data)

    note, document = read_file("a.pdf", offset=59, limit=1)
    assert text_of_pdf(document.data) == "[Page 59]\nleaf 59."
    assert_fails(read_file("a.pdf", offset=61), "60 pages")


def test_heavy_pages_come_fewer_at_a_time(monkeypatch):
    monkeypatch.setattr(pdfs, "SENT_BYTES", 50_000)
    note, document = read("a.pdf", pdf(*"abcde", padding=20_000))
    assert "1-2 of 5" in note and len(document.data) <= 50_000
    assert read("a.pdf", pdf("poster", padding=60_000)).endswith("pictures of pages.]\n[Page 1]\nposter")


def test_a_page_that_unpacks_too_far_costs_only_itself(monkeypatch):
    monkeypatch.setattr(pdfs, "UNPACKED_BYTES", 1000)
    text = text_of_pdf(pdf("long " * 300, "short"))
    assert "cannot be read" in text and "long" not in text and text.endswith("[Page 2]\nshort")


def test_the_text_of_a_pdf_is_bounded_and_says_where_to_go_on():
    text = text_of_pdf(pdf(*["word " * 4000] * 4))
    assert len(text) < 50_000 and text.endswith("offset=3.]")
    assert "cannot be read" in text_of_pdf(b"%PDF-1.4 nothing")


def test_only_a_pdf_that_needs_a_password_is_refused():
    for password in ("", "secret"):
        writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Balance 7")))
        writer.encrypt(password, "owner", algorithm="AES-128")
        writer.write(f"a{password}.pdf")

    sent = read_file("a.pdf")[1].data
    assert b"/Encrypt" not in sent and "Balance 7" in text_of_pdf(sent)
    assert_fails(read_file("asecret.pdf"), "password")


def test_a_cut_pdf_is_never_sent_and_one_with_stray_bytes_is_mended():
    assert_fails(read("a.pdf", pdf("one")[:300]), "damaged")
    sent = read("a.pdf", b"\xef\xbb\xbf\r\n" + pdf("one"))[1].data
    assert sent.startswith(b"%PDF-") and "one" in text_of_pdf(sent)


# Office


def test_word_keeps_order_tables_and_what_is_tracked_or_at_the_edge():
    document = docx.Document()
    document.add_heading("Terms", 2)
    document.add_paragraph("first", style="List Bullet")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "a|b", "Größe\n2"
    paragraph = document.add_paragraph("Pay in ")
    for tag, text in (("del", "<w:delText>30</w:delText>"), ("ins", "<w:t>14</w:t>")):
        paragraph._p.append(parse_xml(f"<w:{tag} {nsdecls('w')}><w:r>{text}</w:r></w:{tag}>"))
    document.add_picture(io.BytesIO(PNG))
    document.add_comment(paragraph.runs, "Too soon?")
    document.sections[0].footer.paragraphs[0].text = "IBAN 123"
    document.save("a.docx")

    text = read_file("a.docx")
    assert text.startswith("## Terms\n- first\n| a\\|b | Größe / 2 |\n")
    assert 'Pay in [Comment on "Pay in": Too soon?][Proposed deletion: 30][Proposed insertion: 14]\n[Picture' in text
    assert "[Footer]\nIBAN 123" in text
    assert read_file("a.docx", offset=2, limit=1) == "- first\n[Lines 2-2 only. For more, use offset=3.]"


def test_word_keeps_columns_and_the_formats_that_carry_meaning():
    document = docx.Document()
    table = document.add_table(1, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Total"
    table.cell(0, 2).text = "9"

    paragraph = document.add_paragraph()
    paragraph.add_run("100").font.strike = True
    paragraph.add_run(" 10").font.strike = False
    paragraph.add_run("2").font.superscript = True
    paragraph.add_run("draft").font.hidden = True
    document.save("a.docx")

    assert read_file("a.docx") == "| Total |  | 9 |\n~~100~~ 10^(2)[Hidden: draft]\n"


def test_an_equation_keeps_its_fractions_and_powers():
    one, two = (f"<m:r><m:t>{n}</m:t></m:r>" for n in (1, 2))
    power = f"<m:sSup><m:e>{two}</m:e><m:sup>{two}</m:sup></m:sSup>"
    document = docx.Document()
    fraction = f"<m:oMath {nsdecls('m')}><m:f><m:num>{one}</m:num><m:den>{power}</m:den></m:f></m:oMath>"
    document.add_paragraph("x=")._p.append(parse_xml(fraction))
    document.save("a.docx")
    assert read_file("a.docx") == "x=(1)/(2^(2))\n"


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("a.dotx", "wordprocessingml.document.main", "wordprocessingml.template.main"),
        ("a.docm", "openxmlformats-officedocument.wordprocessingml.document.", "ms-word.document.macroEnabled."),
        ("a.xlsm", "openxmlformats-officedocument.spreadsheetml.sheet.", "ms-excel.sheet.macroEnabled."),
        ("a.ppsx", "presentationml.presentation.main", "presentationml.slideshow.main"),
    ],
)
def test_templates_slide_shows_and_files_with_macros_are_read_too(name, usual, other):
    made = office_file({"d": "made.docx", "x": "made.xlsx", "p": "made.pptx"}[name[2]], "Total 41")
    with zipfile.ZipFile(made) as original, zipfile.ZipFile(name, "w") as changed:
        assert usual.encode() in original.read("[Content_Types].xml")
        for member in original.namelist():
            changed.writestr(member, original.read(member).replace(usual.encode(), other.encode()))
    assert "Total 41" in read_file(name)


def test_excel_shows_every_sheet_with_row_numbers():
    book = openpyxl.Workbook()
    book.active.title = "Sales"
    book.active.append([datetime.date(2026, 3, 1), None, 0.1 + 0.2, 0, "=SUM(C1:D1)"])
    book.active["B900"] = "far"
    book.create_sheet("Empty")
    book.create_sheet("Notes")["A1"] = "注"
    book.save("a.xlsx")

    assert read_file("a.xlsx") == (
        "Sheets: Sales (900 rows), Empty, Notes\n\n## Sales\n1 | 2026-03-01 |  | 0.3 | 0 | =SUM(C1:D1) |\n"
        "900 |  | far |\n\n## Empty\n\n## Notes\n1 | 注 |\n"
    )


def test_a_sheet_that_states_no_size_is_read_no_further_than_the_page():
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Log")
    for number in range(5000):
        sheet.append([number])
    book.save("made.xlsx")

    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("a.xlsx", "w") as changed:
        for name in made.namelist():
            assert b"<dimension" not in made.read(name)
            changed.writestr(name, made.read(name).replace(b"</sheetData>", b"<<"))  # to get here is an error
    assert "1 | 0 |" in read_file("a.xlsx", limit=5)


def test_excel_shows_a_formulas_result_and_rows_beyond_a_wrongly_stated_size():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["B2"] = 4, "=A1*2"
    book.save("made.xlsx")
    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("a.xlsx", "w") as changed:
        for name in made.namelist():
            xml = made.read(name).replace(b"A1:B2", b"A1:A1")
            changed.writestr(name, xml.replace(b"<v></v>", b"<v>8</v>").replace(b"<v/>", b"<v>8</v>"))
    assert read_file("a.xlsx").endswith("1 | 4 |\n2 |  | 8 |\n[Not shown: formulas behind results (1)]\n")


def test_a_formula_that_was_never_calculated_is_not_shown_as_zero():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_row(0, 0, [0, 5, "=A1+B1"])
    assert "1 | 0 | 5 | =A1+B1 |" in read_file("a.xlsx")


def test_powerpoint_shows_groups_tables_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "grouped"
    slide.shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "cell"
    slide.shapes.add_picture(io.BytesIO(PNG), 0, 0).name = "Logo"
    slide.notes_slide.notes_text_frame.text = "Speak slowly"
    deck.save("a.pptx")
    assert read_file("a.pptx") == "## Slide 1\nPlan\ngrouped\n|  | cell |\n[Picture: Logo]\nNotes: Speak slowly\n\n"


@pytest.mark.parametrize(("states_its_size", "words"), [(True, "limit of 15 MB"), (False, "damaged")])
def test_an_office_file_that_unpacks_too_far_is_refused_in_little_memory(states_its_size, words):
    with zipfile.ZipFile("a.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        with zipfile.ZipFile(office_file("made.docx", "")) as made:
            for name in ("[Content_Types].xml", "_rels/.rels"):
                archive.writestr(name, made.read(name))
        archive.writestr("word/document.xml", b" " * (office.UNPACKED_BYTES + 1))
        if not states_its_size:
            archive.getinfo("word/document.xml").file_size = 100

    tracemalloc.start()
    result = read_file("a.docx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_fails(result, words)
    assert peak < 5_000_000


def test_old_cut_and_oversized_files_say_what_to_try():
    docx.Document().save("a.docx")
    assert_fails(read("cut.docx", Path("a.docx").read_bytes()[:5000]), "another copy")
    assert_fails(read("old.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)), "another copy")

    for start in (PNG, pdf("one")):
        with open("huge", "wb") as stream:
            stream.write(start)
            stream.truncate(2**31)
        assert_fails(read_file("huge"), "limit of 100 MB")
