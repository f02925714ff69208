"""What changes a document's meaning is kept, what is hidden or proposed is marked, and the rest is named or counted."""

import datetime
import io
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pypdf
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf.annotations import Link, Text
from support.documents import office_file, pdf
from support.drive import PNG

from agent_extras.readers import office, package, text_of_pdf
from agent_extras.readers.cells import value_text
from agent_extras.web.markdown import markdown_of
from tools import Failure, read_file

SAMPLES = Path(__file__).with_name("samples")  # saved by LibreOffice 7.4 from files like those that are made here
NAMESPACES = nsdecls("w", "m", "r", "a") + ' xmlns:x="urn:new" xmlns:mc="urn:compatibility"'


def rewritten(name, *replacements, **new_parts):
    """Replaces text in every part of a saved file, and reads it."""
    with zipfile.ZipFile(name) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    with zipfile.ZipFile(name, "w") as archive:
        for part, data in (parts | new_parts).items():
            for old, new in replacements if isinstance(data, bytes) else ():
                data = data.replace(old.encode(), new.encode())
            archive.writestr(part, data)
    return read_file(str(name))


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t xml:space='preserve'>{text}</w:t></w:r>"


def word(*paragraphs, numbering=""):
    document = docx.Document()
    for xml in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {NAMESPACES}>{xml}</w:p>"))
    document.part.numbering_part.element.extend(parse_xml(f"<w:all {NAMESPACES}>{numbering}</w:all>"))
    document.save("a.docx")
    return read_file("a.docx")


def field(data, code=""):
    begin = f"<w:r><w:fldChar w:fldCharType='begin'><w:ffData>{data}</w:ffData></w:fldChar></w:r>"
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r><w:r><w:fldChar w:fldCharType='end'/></w:r>"


def math(tag, **parts):
    inner = "".join(
        f"<m:{name}>{xml if '<' in xml else f'<m:r><m:t>{xml}</m:t></m:r>'}</m:{name}>" for name, xml in parts.items()
    )
    return f"<m:{tag}>{inner}</m:{tag}>"


# Word


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        (
            f"<w:del w:author='Ann'><w:r><w:delText>30</w:delText></w:r></w:del><w:ins w:author='Ann'>{run(7)}</w:ins>",
            "[Proposed deletion by Ann: 30][Proposed insertion by Ann: 7]",
        ),
        (run("a") + f"<w:del>{run(' b ')}</w:del>" + run("c"), "a [Proposed deletion: b] c"),
        (run(10) + "".join(run(sign, "<w:vertAlign w:val='superscript'/>") for sign in "-12"), "10^(-12)"),
        (run("a", "<w:vanish/>") + run(" b", "<w:vanish/>"), "[Hidden: a b]"),
        (run("a", "<w:color w:val='FFFFFF'/>") + run("b", "<w:highlight w:val='none'/>"), "[White text: a]b"),
        (run("a", "<w:highlight w:val='yellow'/>"), "[Highlighted: a]"),
        (
            run(9, "<w:strike/><w:rPrChange w:author='Bo'><w:rPr/></w:rPrChange>"),
            "[Proposed change of format by Bo: ~~9~~]\n[Not shown: proposed changes of format (1)]",
        ),
        (run(10) + run(6, "<w:position w:val='8'/>"), "10^(6)"),
        (run("co\N{SOFT HYPHEN}operate"), "cooperate"),
        (run("CO") + run(2, "<w:vertAlign w:val='subscript'/>"), "CO_(2)"),
        ("<w:r><w:sym w:font='Wingdings' w:char='F0FC'/></w:r>", "✓"),
        (run("ý!", "<w:rFonts w:ascii='Wingdings'/>"), "☒[Wingdings sign 33]"),
        (field("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>", "FORMCHECKBOX"), "☒"),
        (field("<w:checkBox><w:default w:val='0'/></w:checkBox>", "FORMCHECKBOX"), "☐"),
        (
            field("<w:ddList><w:result w:val='1'/><w:listEntry w:val='No'/><w:listEntry w:val='Yes'/></w:ddList>"),
            "[Drop-down: Yes (choices: No, Yes)]",
        ),
        (field("", ' HYPERLINK "https://example.com/a" '), "[Link: https://example.com/a]"),
        (
            f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Name')}</w:sdtContent></w:sdt>",
            "[Not filled in: Name]",
        ),
        (math("oMath", sSup=math("e", d=math("e", r="<m:t>x+a</m:t>")) + math("sup", r="<m:t>2</m:t>")), "(x+a)^(2)"),
        (
            f"<m:oMath>{math('nary', naryPr='''<m:chr m:val='∑'/>''', sub='k=0', sup='n', e='k')}</m:oMath>",
            "∑_(k=0)^(n) k",
        ),
        (f"<m:oMath>{math('rad', deg='3', e='x')}{math('novel', e='1', lim='2')}</m:oMath>", "(x)^(1/(3))novel(1, 2)"),
        (
            run("a") + "<w:r><x:hologram x:of='b'/></w:r><x:aside>c</x:aside>",
            "a\n[Not shown: <hologram> (1), <aside> (1)]",
        ),
    ],
    ids=lambda value: value[-25:],
)
def test_word(xml, text):
    assert word(xml) == f"{text}\n"


def test_clauses_have_the_numbers_that_word_shows():
    levels = "".join(
        f"<w:lvl w:ilvl='{depth}'><w:start w:val='1'/><w:numFmt w:val='{style}'/><w:lvlText w:val='{text}'/></w:lvl>"
        for depth, (style, text) in enumerate([("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "(%3)")])
    )
    restart = "<w:lvlOverride w:ilvl='0'><w:startOverride w:val='7'/></w:lvlOverride>"
    numbering = f"<w:abstractNum w:abstractNumId='90'>{levels}</w:abstractNum>" + "".join(
        f"<w:num w:numId='{key}'><w:abstractNumId w:val='90'/>{extra}</w:num>"
        for key, extra in [(91, ""), (92, restart)]
    )
    items = [(91, 0), (91, 1), (91, 0), (91, 1), (91, 2), (91, 2), (92, 0), (92, 0)]
    marks = (f"<w:pPr><w:numPr><w:ilvl w:val='{at}'/><w:numId w:val='{key}'/></w:numPr></w:pPr>" for key, at in items)
    text = word(*(mark + run("x") for mark in marks), numbering=numbering)
    assert text.split()[::2] == ["1.", "1.1", "2.", "2.1", "(i)", "(ii)", "7.", "8."]


def test_a_style_can_hide_text():
    document = docx.Document()
    document.styles.add_style("Aside", 1).font.hidden = True
    document.add_paragraph("secret", "Aside")
    document.save("a.docx")
    assert read_file("a.docx") == "[Hidden: secret]\n"


@pytest.mark.parametrize(("is_used", "label"), [(True, "Header"), (False, "Header (hidden)")])
def test_a_header_that_is_turned_off_is_marked(is_used, label):
    document = docx.Document()
    document.sections[0].first_page_header.paragraphs[0].text = "Draft"
    document.sections[0].different_first_page_header_footer = is_used
    document.save("a.docx")
    assert read_file("a.docx") == f"\n[{label}]\nDraft\n"


def test_smartart_is_an_outline():
    word("<w:r><w:drawing><x:relIds r:dm='art'/></w:drawing></w:r>")
    points = "".join(f"<pt modelId='{name}'><t><p><r><t>{name}</t></r></p></t></pt>" for name in ("Boss", "Clerk"))
    art = f"<dataModel><ptLst>{points}</ptLst><cxnLst><cxn srcId='Boss' destId='Clerk'/></cxnLst></dataModel>"
    relation = ("</Relationships>", "<Relationship Id='art' Type='diagramData' Target='/art.xml'/></Relationships>")
    assert rewritten("a.docx", relation, **{"art.xml": art}) == "[SmartArt]\n- Boss\n  - Clerk\n"


# Excel


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.075, "0.0%", "7.5%"),
        (0.07512, "0.0%", "7.5% (=0.07512)"),
        (900, "#,##0.00 [$€-407]", "900.00 €"),
        (-1900, '"CHF" #,##0;("CHF" #,##0)', "(CHF 1,900)"),
        (-5, "0;[Red]0", "5 (=-5)"),
        (5000, "#,##0,", "5 (=5000)"),
        (1234.5, "[$-407]#,##0.00", "1,234.50"),
        (1234.5, "[$-1010409]General", "1234.5"),
        (5, "[$$-409]0", "$5"),
        (42, "00000", "00042"),
        (42, ";;;", "[Hidden: 42]"),
        (46054, "dd/mm/yyyy", "2026-02-01"),
        (46054, "mmm-yy", "Feb-26 (=2026-02-01)"),
        (1.5, "[h]:mm", "36:00 (=1.5)"),
        (1e30, "dd/mm/yyyy", "1e+30 [Format: dd/mm/yyyy]"),
    ],
)
def test_a_number_is_as_shown_and_exact_too_where_that_differs(value, code, text):
    assert value_text(value, code) == text


def make_workbook(name):
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet("Prices")
        sheet.write("A1", 0.075, book.add_format({"num_format": "0.0%"}))
        sheet.write("B1", 900.456, book.add_format({"num_format": '0.00 "CHF"'}))
        sheet.write("C1", "cost")
        sheet.set_column("C:C", None, None, {"hidden": True})
        sheet.write("A2", "old", book.add_format({"font_strikeout": True}))
        sheet.set_row(1, None, None, {"hidden": True})
        sheet.write_rich_string("A3", "10", book.add_format({"font_script": 1}), "6")
        sheet.write_comment("A3", "Sure?", {"author": "Ann"})
        sheet.write_url("A4", "https://example.com/a", string="shop")
        sheet.write("A5", datetime.date(2026, 2, 1), book.add_format({"num_format": "yyyy-mm-dd"}))
        chart = book.add_chart({"type": "pie"})
        chart.add_series({"name": "Share", "values": "=Prices!$B$1:$B$1"})
        sheet.insert_chart("E7", chart)
        sheet.insert_image("E30", "logo.png", {"image_data": io.BytesIO(PNG)})
        book.add_worksheet("Draft").hide()


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_workbook_reads_alike_in_each_format(suffix):
    make_workbook("prices.xlsx")
    text = read_file(str(Path("." if suffix == "xlsx" else SAMPLES, f"prices.{suffix}").resolve()))

    assert "\n1 | 7.5% | 900.46 CHF (=900.456) | [Hidden: cost] |\n2 (hidden) | ~~old~~ |\n3 | " in text
    for words in ("10^(6)", "Sure?]", "https://example.com/a", "5 | 2026-02-01 |", "## Draft (hidden)"):
        assert words in text
    assert "chart" in text.lower()
    assert "picture" in text.lower()


def test_a_workbooks_comment_and_chart_have_their_places():
    make_workbook("a.xlsx")
    text = read_file("a.xlsx")
    assert "3 | 10^(6)[Comment by Ann: Sure?] |" in text
    assert "At row 7: [Chart: pie]\n| Share | 900.456 |" in text


def test_white_text_a_flat_row_and_a_footer():
    book = openpyxl.Workbook()
    book.active["A1"] = "key"
    book.active["A1"].font = openpyxl.styles.Font(color="FFFFFF")
    book.active.row_dimensions[1].height = 77
    book.active.oddFooter.center.text = "R&&D"
    book.save("a.xlsx")
    text = rewritten("a.xlsx", ('ht="77"', 'ht="0"'))
    assert text.endswith("1 (hidden) | [White text: key] |\n[Printed header or footer: R&D]\n")


def test_an_opendocument_cell_whose_format_shows_nothing_is_marked():
    Path("a.ods").write_bytes((SAMPLES / "prices.ods").read_bytes())
    assert "1 | [Hidden: 0.075] |" in rewritten("a.ods", ("<text:p>7.5%</text:p>", "<text:p/>"))


def test_an_unknown_feature_of_a_sheet_is_counted():
    office_file("a.xlsx", "Total")
    assert rewritten("a.xlsx", ("</sheetData>", "</sheetData><novelty/>")).endswith("[Not shown: <novelty> (1)]\n")


def test_dates_of_a_workbook_that_counts_from_1904():
    book = openpyxl.Workbook()
    book.epoch = datetime.datetime(1904, 1, 1)
    book.active["A1"] = datetime.date(2026, 2, 1)
    book.save("a.xlsx")
    assert "| 2026-02-01 |" in read_file("a.xlsx")


# PowerPoint


def test_a_slide_keeps_powers_equations_and_a_charts_figures():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.element.set("show", "0")
    slide.shapes.title.text = "10"
    power = slide.shapes.title.text_frame.paragraphs[0].add_run()
    power.text = "6"
    power.font._element.set("baseline", "30000")

    half = f"<a:p><x:m><m:oMath>{math('f', num='1', den='2')}</m:oMath></x:m></a:p>"
    choice = f"<mc:Choice><x:sp><x:txBody>{half}</x:txBody></x:sp></mc:Choice><mc:Fallback><x:pic/></mc:Fallback>"
    slide.shapes.element.append(parse_xml(f"<mc:AlternateContent {NAMESPACES}>{choice}</mc:AlternateContent>"))

    data = CategoryChartData(number_format="0%")
    data.categories = ["Q1", "Q2", "Q3"]
    data.add_series("Growth", [0.1, None, 0.25])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    deck.save("a.pptx")

    chart = "[Chart: line]\n|  | Q1 | Q2 | Q3 |\n| Growth | 10% |  | 25% |\n[End of chart]"
    assert read_file("a.pptx") == f"## Slide 1 (hidden)\n10^(6)\n(1)/(2)\n{chart}\n\n"


def test_a_slide_has_the_numbers_that_its_layout_gives():
    deck = pptx.Presentation()
    layout = deck.slide_layouts[1]
    level = parse_xml(f"<a:lvl1pPr {NAMESPACES}><a:buAutoNum type='alphaLcParenR'/></a:lvl1pPr>")
    layout.placeholders[1].element.txBody.find("{*}lstStyle").append(level)
    title, body = deck.slides.add_slide(layout).placeholders
    title.text, body.text = "Steps", "Mix\nwell\nBake"
    body.text_frame.paragraphs[1].level = 1
    deck.save("a.pptx")
    assert read_file("a.pptx") == "## Slide 1\nSteps\na) Mix\n  - well\nb) Bake\n\n"


# Every format


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.pptx"])
def test_a_strict_file_reads_as_any_other(name):
    usual = read_file(office_file(name, "Total 41").name)
    kinds = ("wordprocessingml", "spreadsheetml", "presentationml", "drawingml", "officeDocument")
    strict = [(f"schemas.openxmlformats.org/{kind}/2006", f"purl.oclc.org/ooxml/{kind}") for kind in kinds]
    assert rewritten(name, *strict) == usual


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.pptx"])
def test_a_part_that_nobody_thought_of_is_counted(name):
    office_file(name, "Total")
    assert rewritten(name, **{"new/ink1.xml": "a", "new/ink2.xml": "b"}).endswith("[Not shown: new/ink*.xml (2)]\n")


def test_a_part_that_is_missing_is_counted():
    office_file("a.pptx", "Total")
    assert "missing /ppt/slides/gone.xml (1)" in rewritten("a.pptx", ("slides/slide1.xml", "slides/gone.xml"))


def test_an_old_kind_of_control_is_counted():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().insert_button("A1", {"caption": "Send"})
    assert read_file("a.xlsx").endswith("[Not shown: Button (1)]\n")


def test_an_opendocument_text():
    text = read_file(str(SAMPLES / "terms.odt"))
    assert text.splitlines() == [
        "1. Scope",
        "2. Notice",
        "  2.1 It is [Proposed deletion by Ann: 30][Proposed insertion by Ann: 7] days",
        "10^(6)~~old~~[Hidden: aside]✓☒[Drop-down: Yes (choices: No, Yes)]",
        "(1)/(2)",
        "[Comment by Bo: When?]Pay[End of the commented text]",
        "",
        "[Header, footer or background]",
        "IBAN 1",
    ]


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"mimetype": "application/epub+zip"}, "EPUB book. Unpack it"),
        ({"xl/workbook.bin": "x"}, "binary Excel workbook"),
        (
            {"mimetype": "application/vnd.oasis.opendocument.text", "META-INF/manifest.xml": "encryption-data"},
            "password",
        ),
    ],
)
def test_what_is_refused_is_named(parts, words):
    zipfile.ZipFile("a", "w").close()
    assert words in rewritten("a", **parts)


@pytest.mark.parametrize(
    ("stream", "words"),
    [("WordDocument", "Word 97-2003"), ("__substg1.0_0037", "Outlook message"), ("EncryptedPackage", "password")],
)
def test_a_compound_file_is_named_by_its_content(stream, words):
    data = (SAMPLES / "prices.xls").read_bytes()
    start = data.index("Workbook".encode("utf-16-le"))
    entry = stream.encode("utf-16-le").ljust(64, b"\0") + (2 * len(stream) + 2).to_bytes(2, "little")
    Path("a.xls").write_bytes(data[:start] + entry + data[start + 66 :])
    assert words in read_file("a.xls")


def test_xml_cannot_define_entities():
    office_file("a.docx", "Total")
    result = rewritten("a.docx", ("<w:document ", '<!DOCTYPE a [<!ENTITY b "c">]><w:document '))
    assert isinstance(result, Failure)
    assert "entity" in result


@pytest.mark.parametrize(
    ("module", "limit", "name", "words"),
    [
        (office, "UNPACKED_SHEET_BYTES", "prices.ods", "over the limit"),
        (office, "UNPACKED_BYTES", "terms.odt", "over the limit"),
        (office, "OLD_FILE_BYTES", "prices.xls", "over the limit"),
        (package, "SECONDS", "prices.ods", "takes over"),
        (package, "SECONDS", "prices.xls", "takes over"),
    ],
)
def test_the_limits_hold_for_each_format(monkeypatch, module, limit, name, words):
    monkeypatch.setattr(module, limit, -1)
    assert words in read_file(str(SAMPLES / name))


def test_repeated_rows_and_columns_are_not_spelt_out():
    Path("a.ods").write_bytes((SAMPLES / "prices.ods").read_bytes())
    row = (
        "<table-row number-rows-repeated='1000000'><c><p>x</p></c><c number-columns-repeated='999999999'/></table-row>"
    )
    content = (
        f"<document-content><body><spreadsheet><table name='S'>{row}</table></spreadsheet></body></document-content>"
    )
    assert "## S\n1-1000000 (each) | x |\n" in rewritten("a.ods", **{"content.xml": content})


# PDFs as text


def test_a_pdfs_text_has_its_comments_and_links_with_their_lines():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Pay 30\nSee the shop")))
    writer.add_annotation(0, Text(rect=(70, 720, 90, 735), text="Too much", title_bar="Ann"))
    writer.add_annotation(0, Link(rect=(70, 704, 90, 718), url="https://example.com/a"))
    writer.write("a.pdf")

    assert text_of_pdf(Path("a.pdf").read_bytes()).splitlines()[3:] == [
        '[Comment by Ann on "Pay 30": Too much]',
        '[Link in the line "See the shop": https://example.com/a]',
    ]


def test_a_pdfs_text_keeps_a_power_and_counts_a_drawing():
    page = pdf("10) Tj /F1 8 Tf 14 5 Td (6) Tj ET 0 0 9 9 re f BT (")
    assert text_of_pdf(page) == "[Page 1]\n10^(6)\n[Not shown: drawn lines and shapes (1)]"


@pytest.mark.parametrize(
    ("line", "is_struck"),
    [
        ("72 {} m 115 {} l S", True),
        ("72 {} 43 0.5 re f", True),
        ("72 {} m 600 {} l S", False),
        ("72 {} 43 9 re f", False),
    ],
)
def test_a_pdfs_text_tells_of_a_line_through_words(line, is_struck):
    page = pdf(f") Tj ET BT /F1 12 Tf 72 500 Td (Pay 307) Tj ET {line.format(504, 504)} BT (")
    assert ("[Struck out, all or most: Pay 307]" in text_of_pdf(page)) == is_struck


# Web pages


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<table><tr><th>a|b</th></tr><tr><td><code>int | None</code></td></tr></table>",
            "| a\\|b |\n| --- |\n| `int \\| None` |",
        ),
        (
            "<math><semantics><mfrac><mn>1</mn><mn>2</mn></mfrac><annotation>x</annotation></semantics></math>",
            "(1)/(2)",
        ),
        ("H<sub>2</sub>O <del>30</del><ins>7</ins>", "H_(2)O ~~30~~[Inserted: 7]"),
        ("<p hidden>a</p><p style='text-decoration: line-through'>b</p>", "[Hidden: a]\n\n~~b~~"),
        ("<input type=checkbox checked>Tea<input type=hidden value=x>", "☒ Tea"),
        ("<select><option>S</option><option selected>M</option></select>", "[Drop-down: M (choices: S, M)]"),
        ("<details><summary>Fee</summary>5</details><dialog>Sent</dialog>", "Fee\n\n5\n\n[Hidden: Sent]"),
        ("<ol type=a start=2><li>x</li></ol>", "* b. x"),
        ("<iframe src=map></iframe>", "[iframe, not shown: https://example.com/map]"),
        ("a<svg></svg><price-tag></price-tag>", "a\n[Not shown: <price-tag> (1), drawings or icons (1)]"),
        (
            "<title>App</title><script src=a></script>",
            "App\n[The page has little text. It may need JavaScript, which is not run.]",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_page(html, text):
    assert markdown_of(html.encode(), "utf-8", "https://example.com/") == text
