"""Read the rows of CSV and TSV tables, and the text and numbers in their cells."""

from collections.abc import Iterator

import numpy as np

from dnaclass.errors import DnaclassError, clipped
from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.cells import MISSING, in_ascii
from dnaclass.io.numbers import integer_texts, parse_numbers
from dnaclass.io.stream import Stream
from dnaclass.io.table_layout import Layout
from dnaclass.io.texts import CR, LF, SPACE, Texts, byte_set, is_blank
from dnaclass.runtime.arrays import Bytes, Floats, Ints, find, inlined, unsigned
from dnaclass.runtime.kernel import heavy_kernel, kernel
from dnaclass.runtime.lazy import bundle, lazy

MAX_QUOTED_BYTES = 1_000_000  # of a row after its first line break
LARGEST_VALUE = 1e100  # beyond it, sums of squares could overflow
_QUOTE, _TAB = b'"\t'
_QUOTES = byte_set([_QUOTE])
_MAX_BATCH_ROWS = 1 << 15


@bundle
class TableBatch(Batch):
    layout: Layout
    lines: Ints

    @property
    def table(self) -> "TableBatch":
        return self

    @property
    def preamble(self) -> bytes:
        return self.layout.header_bytes

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.numbers[row]} (line {self.lines[row]})"

    @lazy
    def _cells(self) -> tuple[Ints, Ints]:
        """Where each cell starts and ends, without its quotes. Shapes are (rows, columns)."""
        names, raw = self.layout.names, self.raw
        starts, ends = np.empty((2, len(self), len(names)), np.int64)
        named = max(i for i, name in enumerate(names) if name) + 1
        delimiter = ord(self.layout.delimiter)
        row = _split_rows(starts, ends, raw.data, raw.starts, raw.ends, delimiter, named)
        if row < len(self):
            remedy = f"Mend the row, and quote any cell that holds {self.layout.delimiter!r}."
            if len(raw.string(row).strip().splitlines()) > 1:
                remedy = "A quote, such as a ditto mark, joins it to the lines below. Remove that."
            raise DnaclassError(
                f"{self.place(row)}: it does not have the table's {named} columns. {remedy}"
            )
        return starts, ends

    def _texts(self, columns: list[int]) -> Texts:
        starts, ends = (edges.take(columns, axis=1) for edges in self._cells)
        return Texts(self.raw.data, starts.ravel(), ends.ravel())

    def text(self, column: int) -> Texts:
        texts = self._texts([column])
        quoted = texts.holding(_QUOTES)
        return texts.replaced(quoted, (text.replace('""', '"') for text in texts[quoted].strings()))

    def identifiers(self, id_column: str | None) -> Texts:
        """The chosen column, else the one that names or numbers the rows, else their places."""
        column = self.layout.id_column(id_column)
        return integer_texts(self.numbers) if column is None else self.text(column).stripped()

    def labels(self, column: int) -> tuple[list[str], Ints]:
        """The column's distinct texts, and each row's. R's missing value, a bare NA, is ""."""
        texts = self.text(column)
        firsts, places = texts.distinct()
        labels = texts[firsts].strings()
        is_na = np.array([label.strip() == "NA" for label in labels])
        is_bare = self.raw.data.take(self._cells[1][:, column], mode="clip") != _QUOTE
        return [*labels, ""], np.where(is_na[places] & is_bare, len(labels), places)

    def values(self, columns: list[int], decimal_mark: str) -> Floats:
        """Shape (rows, len(columns)), with NaN for missing values."""
        texts = self._texts(columns)
        values = parse_numbers(texts, decimal_mark)
        odd = np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE))
        strings = texts[odd].strings()
        if not "".join(strings).isascii():
            values[odd] = parse_numbers(Texts.of(map(in_ascii, strings)), decimal_mark)
        for cell, text in zip(odd, strings, strict=True):
            if text.strip().casefold() not in MISSING and not abs(values[cell]) <= LARGEST_VALUE:
                row, column = divmod(int(cell), len(columns))
                raise DnaclassError(
                    f"{self.place(row)}: {clipped(text)!r} in column "
                    f"{self.layout.names[columns[column]]} is not a number like "
                    f"-1234{decimal_mark}5 of size up to {LARGEST_VALUE:g}. Mend the cell or, in "
                    "training, choose the features with --columns or name the IDs with --id-column."
                )
        return values.reshape(-1, len(columns))


@bundle
class SequenceRows(SequenceBatch):
    """The rows of a table with a column of sequences."""

    rows: TableBatch

    @classmethod
    def in_column(cls, rows: TableBatch, column: int) -> "SequenceRows":
        ids, cells = rows.identifiers(None), rows.text(column).stripped()
        short = np.flatnonzero(cells.sizes <= max(map(len, MISSING)))
        missing = short[[text.casefold() in MISSING for text in cells[short].strings()]]
        cells.ends[missing] = cells.starts[missing]
        return cls(rows.source, rows.extension, rows.numbers, rows.raw, ids, ids, cells, rows)

    @property
    def table(self) -> TableBatch:
        return self.rows

    @property
    def preamble(self) -> bytes:
        return self.rows.preamble

    def place(self, row: int) -> str:
        return self.rows.place(row)

    def identifiers(self, id_column: str | None) -> Texts:
        return self.rows.identifiers(id_column) if id_column else self.ids


def read_table(stream: Stream, layout: Layout, with_header: bool = False) -> Iterator[TableBatch]:
    """Read the rows under the header or, for a table that may have none, from the header on."""
    line = np.array([layout.header_line - (with_header and layout.has_header)])
    newline = LF if LF in stream.head else CR
    rows_before = 0

    def parse(data: Bytes, is_last: bool) -> tuple[TableBatch, int]:
        nonlocal rows_before
        index = np.empty((3, min(_MAX_BATCH_ROWS, len(data)) + 1), np.int64)
        count = _scan_rows(data, is_last, ord(layout.delimiter), newline, index, line)
        if not count and len(data) - find(data, newline, index[0, 0], len(data)) > MAX_QUOTED_BYTES:
            raise DnaclassError(
                f"{stream.name}, row {rows_before + 1} (line {line[0] + 1}): a quote is not closed "
                f"within the limit of {MAX_QUOTED_BYTES:,} bytes. Remove it, or close it."
            )
        starts, ends, lines = index[:, :count]
        batch = TableBatch(
            source=stream.name,
            extension=".tsv" if layout.delimiter == "\t" else ".csv",
            numbers=np.arange(rows_before + 1, rows_before + count + 1),
            raw=Texts(data, starts, ends),
            layout=layout,
            lines=lines,
        )
        rows_before += count
        return batch, index[0, count]

    return stream.parsed(layout.header_start if with_header else layout.body_start, parse)


@inlined
def _skip_spaces(data: Bytes, at: int, stop: int) -> int:
    while at < stop and data[at] == SPACE:
        at += 1
    return at


@inlined
def _closing_quote(data: Bytes, opening: int, stop: int) -> int:
    at = find(data, _QUOTE, opening + 1, stop)
    while at + 1 < stop and data[at + 1] == _QUOTE:
        at = find(data, _QUOTE, at + 2, stop)
    return at


@inlined
def _cell_end(data: Bytes, at: int, stop: int, delimiter: int) -> int:
    while at < stop:
        byte = data[unsigned(at)]
        if byte == delimiter or byte == LF or byte == CR:
            break
        at += 1
    return at


@inlined
def _holds_rows(data: Bytes, first: int, last: int, stop: int, mark: int) -> bool:
    """Whether stray quotes hold cells and ends of rows. Where rows end in CRLF, LF ends none."""
    is_ditto = data[first] == mark or (data[last - 1] == mark and is_blank(data[first]))
    end = find(data, CR, first, last) if data[stop - 2] == CR else _cell_end(data, first, last, LF)
    return (is_ditto or mark == _TAB) and end < last and find(data, mark, first, last) < last


@kernel
def _scan_rows(
    data: Bytes, is_last: int, delimiter: int, newline: int, index: Ints, line: Ints
) -> int:
    """Index each row's start, end and line, skipping empty ones. One more start ends the scan."""
    size, start, count = len(data), 0, 0
    while start < size and count < index.shape[1] - 1:
        end, lines = find(data, newline, start, size), 1
        if find(data, _QUOTE, start, end) < end:
            end = _quoted_row_end(data, start, delimiter, newline)
            for position in range(start, end):
                lines += data[position] == newline
        if end == size and not is_last:
            break
        first = start
        while first < end and (
            data[first] == delimiter or data[first] == _QUOTE or is_blank(data[first])
        ):
            first += 1
        following = min(end + 1, size)
        if first < end:
            index[0, count], index[1, count], index[2, count] = start, following, line[0] + 1
            count += 1
        line[0] += lines
        start = following
    index[0, count] = start
    return count


@inlined
def _quoted_row_end(data: Bytes, at: int, delimiter: int, newline: int) -> int:
    while at < len(data):
        at = _skip_spaces(data, at, len(data))
        if at < len(data) and data[at] == _QUOTE:
            at = _closing_quote(data, at, len(data))
        at = _cell_end(data, at, len(data), delimiter)
        if at == len(data) or data[at] == newline:
            break
        at += 1
    return at


@heavy_kernel
def _split_rows(
    starts: Ints, ends: Ints, data: Bytes, row_starts: Ints, row_ends: Ints, mark: int, least: int
) -> int:
    """Fill in the cells. Return the first row with too few or too many, else the row count."""
    for row in range(len(row_starts)):
        at, stop, column = row_starts[row], row_ends[row], 0
        while True:
            first = start = _skip_spaces(data, at, stop)
            if start < stop and data[start] == _QUOTE:
                first, last = start + 1, _closing_quote(data, start, stop)
                if last == stop or _holds_rows(data, first, last, stop, mark):
                    return row
                at = _cell_end(data, last, stop, mark)
                if _skip_spaces(data, last + 1, at) < at:
                    first, last = start, at  # the quotes were part of the text
                    if _cell_end(data, first, last, LF) < last:
                        return row  # a stray quote has joined two rows
            else:
                first = start if mark == SPACE else at
                last = at = _cell_end(data, start, stop, mark)
            if column < starts.shape[1]:
                starts[row, column], ends[row, column] = first, last
            elif last > max(first, start):
                return row
            column += 1
            if at == stop or data[at] != mark:
                break
            at += 1
        while at < stop and is_blank(data[at]):
            at += 1
        if column < least or at < stop:
            return row
        for absent in range(column, starts.shape[1]):
            starts[row, absent] = ends[row, absent] = 0
    return len(row_starts)
