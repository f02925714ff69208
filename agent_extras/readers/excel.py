"""An Excel file as text: each sheet in turn, a line for each row."""

import datetime
import io
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from agent_extras.optional import require
from agent_extras.readers.source import table_row
from tools import ToolError

SECONDS = 30
MOST_ROWS = 1_048_576  # as in Excel
WORKBOOK = "xl/workbook.xml"
START_OF_ROWS = re.compile(rb"<(\w+:)?sheetData>")
NOT_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')  # left by a library that cannot calculate


def with_stated_size(xml: bytes) -> bytes:
    """Unless a sheet states some size, openpyxl parses all of it before the first row. Other XML is left as it is."""
    return START_OF_ROWS.sub(rb'<\1dimension ref="A1"/>\g<0>', xml, count=1)


def excel_lines(package: io.BytesIO) -> Iterator[str]:
    require("openpyxl", "Reading an Excel file")
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module=r"openpyxl\.")  # of features that it would lose, were it to save

    deadline = time.monotonic() + SECONDS
    calculated = is_calculated(package)

    # openpyxl gives a formula or its last result, never both. A file that a script wrote has no results.
    with (
        closing(load_workbook(package, read_only=True, data_only=True, keep_links=False)) as results,
        closing(load_workbook(io.BytesIO(package.getvalue()), read_only=True, keep_links=False)) as formulas,
    ):
        yield "Sheets: " + ", ".join(map(describe_sheet, results.worksheets))

        for sheet in results.worksheets:
            yield f"\n## {sheet.title}"
            rows = zip(rows_of(sheet), rows_of(formulas[sheet.title]), strict=True)
            for number, (result_row, formula_row) in enumerate(rows, 1):
                if time.monotonic() > deadline:  # formatting alone can fill millions of cells that show nothing
                    raise ToolError(f"The workbook takes over {SECONDS} s to read. Use a script.")

                pairs = zip(result_row, formula_row, strict=False)
                cells = [cell_text(result, formula, calculated) for result, formula in pairs]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield f"{number} {table_row(cells)}"


def is_calculated(package: io.BytesIO) -> bool:
    """XlsxWriter, and so often pandas, stores 0 as the result of every formula."""
    import zipfile

    with zipfile.ZipFile(package) as archive:
        return WORKBOOK not in archive.namelist() or not NOT_CALCULATED.search(archive.read(WORKBOOK))


def describe_sheet(sheet: Any) -> str:
    """With the counts of rows, the model can guess the offset of a later sheet."""
    hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
    rows = f" ({sheet.max_row:,} rows)" if (sheet.max_row or 0) > 1 else ""
    return f"{sheet.title}{hidden}{rows}"


def rows_of(sheet: Any) -> Iterator[tuple[object, ...]]:
    sheet.reset_dimensions()  # some programs state a wrong size, and openpyxl would stop there
    for _, row in zip(range(MOST_ROWS), sheet.iter_rows(values_only=True), strict=False):
        yield row


def cell_text(result: object, formula: object, calculated: bool) -> str:
    if result is None or (result == 0 and result != formula and not calculated):
        return "" if formula is None else str(getattr(formula, "text", formula))
    if isinstance(result, datetime.datetime) and result.time() == datetime.time():
        return result.date().isoformat()
    if isinstance(result, float):
        return f"{result:.15g}"  # as precise as Excel is, so 0.1 + 0.2 shows as 0.3
    return str(result)
