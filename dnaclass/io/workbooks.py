"""Excel workbooks: read a sheet as the text of a table, and write rows as a sheet."""

import csv
import datetime
import io
import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from dnaclass.errors import DnaclassError, clipped, printable, some
from dnaclass.io.cells import is_value
from dnaclass.io.outputs import abandoned_drafts, new_draft, remove
from dnaclass.io.stream import Stream
from dnaclass.io.texts import encode

MAX_UNPACKED_BYTES = 250_000_000
MAX_CELLS = 50_000_000  # empty ones too: one far cell is a few bytes in the file
_REMEDY = "Save the sheet as CSV."


def sheet_text(stream: Stream, sheet: str | None) -> Stream:
    """TSV whose line numbers are the sheet's row numbers."""
    content = io.BytesIO(stream.whole(MAX_UNPACKED_BYTES, "a workbook", _REMEDY))
    try:
        _check_archive(stream.name, content)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            rows = _rows(stream.name, _chosen_sheet(stream.name, content, sheet))
    except (DnaclassError, MemoryError):
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own
        raise DnaclassError(
            f"{stream.name} is no readable spreadsheet ({error}). Save it again as .xlsx or CSV."
        ) from error
    return Stream.of_chunks(stream.name, _lines(rows))


def _check_archive(name: str, content: io.BytesIO) -> None:
    with zipfile.ZipFile(content) as archive:
        members = archive.infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise DnaclassError(
            f"{name} is a zip archive or document, not an Excel workbook. Unpack it, or save it "
            "as .xlsx, CSV or FASTA."
        )
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise DnaclassError(
            f"{name} unpacks to more than a workbook's limit of {MAX_UNPACKED_BYTES:,} bytes. "
            + _REMEDY
        )


def _chosen_sheet(name: str, content: io.BytesIO, wanted: str | None) -> Any:
    import openpyxl

    book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
    sheets = book.worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state a wrong size
    if wanted is not None:
        named = [sheet for sheet in sheets if sheet.title.casefold() == str(wanted).casefold()]
        named += [sheet for number, sheet in enumerate(sheets, 1) if str(number) == str(wanted)]
        if not named:
            raise DnaclassError(
                f"{name} has no sheet {wanted}; its sheets are {some(book.sheetnames, 12)}. "
                "Check --sheet."
            )
        return named[0]
    filled = [s for s in sheets if s.sheet_state == "visible" and any(map(_cells, s.values))]
    if len(filled) > 1:
        filled = list(filter(_holds_table, filled)) or filled
    if len(filled) > 1:
        raise DnaclassError(
            f"{name} has several sheets with data: {some((s.title for s in filled), 12)}. "
            "Choose one with --sheet."
        )
    return (filled or sheets)[0]


def _holds_table(sheet: Any) -> bool:
    """Notes are a column of text."""
    rows = [list(filter(None, _cells(row))) for row in islice(sheet.values, 50)]
    return sum(len(row) > 1 or any(map(is_value, row)) for row in rows) > 1


def _cells(row: tuple[Any, ...]) -> list[str]:
    """Up to the last that has a value."""
    cells = ["" if value is None else _text(value) for value in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _rows(name: str, sheet: Any) -> list[list[str]]:
    rows, width = [], 1
    for row in sheet.values:
        rows.append(_cells(row))
        width = max(width, len(row))
        if len(rows) * width > MAX_CELLS:
            raise DnaclassError(
                f"{name}: the sheet spans more than the limit of {MAX_CELLS:,} cells. Clear what "
                "lies outside the table, or save it as CSV."
            )
    return rows


def _lines(rows: list[list[str]]) -> Iterator[bytes]:
    width = max(map(len, rows), default=0)
    for start in range(0, len(rows), 1000):
        writer = csv.writer(text := io.StringIO(), delimiter="\t")
        part = rows[start : start + 1000]
        writer.writerows(row and row + [""] * (width - len(row)) for row in part)
        yield encode(text.getvalue())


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
