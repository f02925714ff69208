"""A spreadsheet's cells as a person sees them, with the exact value wherever the format hides some of it."""

import datetime
import math
import re
from collections.abc import Collection

from agent_extras.optional import require
from agent_extras.readers.marks import marked
from agent_extras.readers.source import USE_A_SCRIPT, table_row
from tools import ToolError

MOST_COLUMNS = 16_384  # as in Excel
ROW_CHARACTERS = 10_000_000  # a small file can repeat one long text in every column

WHOLE_DATE = re.compile(r"(?i)(?=.*d)(?=.*y)([dmyhs\W]|AM/PM)*")  # a format such as dd/mm/yyyy
ONLY_A_LANGUAGE = re.compile(r"\[\$-[^]]*\]")  # such as [$-407], for which xlfmt would write a dollar sign


def require_number_formats() -> None:
    for module in ("openpyxl", "xlfmt"):
        require(module, "Reading a spreadsheet or a chart")


def value_text(value: float | str, code: str, from_1904: bool = False) -> str:
    """A value under a number format, such as `7.5%` or `€3.33 (=3.333)`."""
    exact = value if isinstance(value, str) else f"{value:.15g}"  # as precise as Excel is, so 0.1 + 0.2 is 0.3
    code = ONLY_A_LANGUAGE.sub("", code)
    if code.lower() in ("general", "@", ""):
        return exact

    from openpyxl.styles.numbers import is_date_format, is_timedelta_format
    from xlfmt import format_value  # type: ignore[import-untyped, unused-ignore]

    try:
        shown = format_value(value, code, from_1904).strip()
        if isinstance(value, str) or not shown:
            return shown or marked(exact, ["hidden"])
        if not is_date_format(code) or is_timedelta_format(code):
            return with_exact(shown, value)
        moment = iso_moment(value, from_1904)
    except (ValueError, ArithmeticError, LookupError):
        return f"{exact} [Format: {code}]"

    # 01/02/2026 could be either month, so a whole date is given only in ISO's order.
    return moment if WHOLE_DATE.fullmatch(code) or moment in (shown, f"{shown}:00") else f"{shown} (={moment})"


def iso_moment(serial: float, from_1904: bool) -> str:
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

    moment: datetime.datetime | datetime.time = from_excel(serial, MAC_EPOCH if from_1904 else WINDOWS_EPOCH)
    return str(moment).removesuffix(" 00:00:00")


def with_exact(shown: str, value: float) -> str:
    number = re.fullmatch(r"\D*?(\d[\d,]*\.?\d*|\.\d+)\D*", shown)
    seen = float(number[1].replace(",", "")) / (100 if "%" in shown else 1) if number else math.nan
    if value < 0 and re.search(r"[-−(]", shown):
        seen = -seen
    return shown if math.isclose(seen, value, rel_tol=1e-14) or math.isnan(value) else f"{shown} (={value:.15g})"


def sheet_row(number: int | str, cells: dict[int, str], is_hidden: bool, hidden_columns: Collection[int]) -> list[str]:
    """The line for a row, if it shows anything. Columns count from 1."""
    cells = {column: text for column, text in cells.items() if text and column <= MOST_COLUMNS}
    if not cells:
        return []
    if sum(map(len, cells.values())) > ROW_CHARACTERS:
        raise ToolError(f"Row {number} has over {ROW_CHARACTERS:,} characters. {USE_A_SCRIPT}")

    columns = range(1, max(cells) + 1)
    texts = (marked(cells.get(column, ""), ["hidden"] if column in hidden_columns else []) for column in columns)
    return [f"{number}{' (hidden)' if is_hidden else ''} {table_row(texts)}"]
