"""Put rendered rows into a file: as they come, aligned for reading, or as a workbook."""

import json
from collections.abc import Sequence
from typing import IO

from dnaclass.cli.paragraphs import Table, aligned, column_widths, screen_width, wrapped
from dnaclass.formats.dialects import DIALECTS
from dnaclass.formats.outputs import writing
from dnaclass.formats.rows import Column, RowFormat, Values
from dnaclass.formats.texts import decode, encode

_DRAWN_ROWS = 300  # longer tables stream as plain aligned lines


class RowWriter:
    """`render` may run on any thread; `write` takes its results in order."""

    dialect = "tsv"  # for the formats that are none themselves

    def __init__(
        self, file: IO[bytes], name: str, columns: Sequence[Column], format: str, header: bool
    ) -> None:
        self._file, self._name, self._has_header = file, name, header
        self._format = RowFormat(columns, format if format in DIALECTS else self.dialect, header)
        self._has_begun = False
        self._unwanted = int(format == "json")  # the comma before the first row
        self._held: list[bytes] = []
        self._held_rows = int(header)
        self._widths: list[int] = []

    def render(self, values: Values) -> memoryview:
        return self._format.rows(values)

    def write(self, rows: bytes | memoryview) -> None:
        # The header waits for the first rows, so that a bad input writes nothing at all.
        if not self._has_begun:
            self._has_begun = True
            self._take(self._format.header)
        if len(rows):
            self._take(rows[self._unwanted :])
            self._unwanted = 0

    def finish(self) -> None:
        self.write(b"")
        self._put(self._ending())

    def _take(self, text: bytes | memoryview) -> None:
        self._put(text)

    def _ending(self) -> bytes:
        return self._format.footer

    def _put(self, data: bytes | memoryview) -> None:
        with writing(self._name):
            self._file.write(data)


class AlignedWriter(RowWriter):
    def _take(self, text: bytes | memoryview) -> None:
        self._held += bytes(text).split(b"\n")[:-1]
        if self._widths or len(self._held) > _DRAWN_ROWS:
            self._put(self._lines())

    def _cells(self) -> list[list[str]]:
        held, self._held = self._held, []
        return [decode(line).split("\t") for line in held]

    def _lines(self) -> bytes:
        rows, screen = self._cells(), screen_width(self._file)
        self._widths = self._widths or column_widths(rows[: _DRAWN_ROWS + 1])
        return encode("".join(wrapped(aligned(r, self._widths), screen, "  ") + "\n" for r in rows))

    def _ending(self) -> bytes:
        if not (self._held and self._has_header):
            return self._lines()
        header, *rows = self._cells()
        return encode(Table(header, rows).drawn(screen_width(self._file)) + "\n")


class WorkbookWriter(RowWriter):
    """Holds the rows as JSON, so that too many are refused before the slow part begins."""

    dialect = "jsonl"

    def _take(self, text: bytes | memoryview) -> None:
        from dnaclass.formats.worksheet import check_sheet_size

        self._held.append(bytes(text))
        self._held_rows += self._held[-1].count(b"\n")
        check_sheet_size(self._held_rows, len(self._format.names))

    def _ending(self) -> bytes:
        from dnaclass.formats.worksheet import workbook

        cells = json.JSONDecoder(object_pairs_hook=lambda pairs: [cell for _, cell in pairs]).decode
        rows = (cells(line) for part in self._held for line in part.decode().split("\n")[:-1])
        return workbook(self._format.names if self._has_header else None, rows)
