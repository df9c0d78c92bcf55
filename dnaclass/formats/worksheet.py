"""Write rows as an Excel workbook of one sheet."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

from dnaclass.errors import DnaclassError, clipped, printable
from dnaclass.formats.drafts import abandoned_drafts, new_draft, remove

# Excel's own limits, and one on the time and memory that writing takes.
_MAX_ROWS, _MAX_COLUMNS, _MAX_LETTERS = 1_048_576, 16_384, 32_767
_MAX_CELLS = 10_000_000
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_EXCEL_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def check_sheet_size(rows: int, columns: int) -> None:
    if rows > _MAX_ROWS or columns > _MAX_COLUMNS or rows * columns > _MAX_CELLS:
        raise DnaclassError(
            f"a workbook holds at most {_MAX_ROWS:,} rows, {_MAX_COLUMNS:,} columns and "
            f"{_MAX_CELLS:,} cells, and this table has more. Write a .csv or .tsv file."
        )


def workbook(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> bytes:
    """Text stays text: Excel takes none of it for a formula, a number or a date."""
    from openpyxl import Workbook

    # openpyxl spools the sheet through a temporary file, which a stopped run must not leave.
    usual, file = tempfile.gettempdir(), io.BytesIO()
    for debris in abandoned_drafts(usual, "workbook"):
        remove(debris)
    with new_draft(usual, "workbook", is_folder=True) as tempfile.tempdir:
        try:
            book = Workbook(write_only=True)
            _fill(book.create_sheet("dnaclass"), header, rows)
            book.save(file)
            os.rmdir(tempfile.gettempdir())
        finally:
            tempfile.tempdir = usual
    return file.getvalue()


def _fill(sheet: Any, header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, _sheet_text(value))
        text.data_type, text.number_format = "s", "@"
        return text

    try:
        if header:
            sheet.freeze_panes = "A2"
            sheet.append(list(map(cell, header)))
        for row in rows:
            sheet.append(list(map(cell, row)))
    finally:
        sheet.close()


def _sheet_text(text: str) -> str:
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], printable(text))
    text = _EXCEL_ESCAPE.sub("_x005F_", text)
    if len(text) > _MAX_LETTERS:
        raise DnaclassError(
            f"a workbook's cell holds at most {_MAX_LETTERS:,} letters, and {clipped(text)} "
            "has more. Write a .csv or .tsv file."
        )
    return text
