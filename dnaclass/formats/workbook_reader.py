"""Read a sheet of an Excel workbook as the text of a table."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dnaclass.errors import DnaclassError, some
from dnaclass.formats.cells import is_value
from dnaclass.formats.stream import Stream
from dnaclass.formats.texts import encode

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
