"""Work out from its first lines how a table was saved: delimiter, header row and decimal mark."""

import csv
import re
from collections import Counter

from dnaclass.errors import DnaclassError, some
from dnaclass.io import cells as kinds
from dnaclass.io.cells import is_number
from dnaclass.io.stream import Stream
from dnaclass.io.texts import decode, encode
from dnaclass.runtime.lazy import bundle, lazy, regex

_LEAST_LINES, _SAMPLE_LINES = 10, 200
_MAX_HEAD_BYTES = 8 << 20
_LONGEST_TAG = 20
_LINE = regex(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LONG_RUN = regex(r"([-A-Za-z]{1000})[-A-Za-z]+")
_THOUSANDS = regex(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LINEAGE = regex(r"(?i)(taxonomy|consensus ?lineage)$")
_ROW_NAMES = ("", "Unnamed: 0", "...1")  # as R, pandas and readr call the column
_LABEL_NAMES = ("class", "label")


@bundle
class Layout:
    source: str
    delimiter: str
    names: list[str]  # of the columns; "" for one without a name
    sample: list[list[str]]  # the first rows under the header
    header_line: int
    header_start: int  # offsets into the stream's head
    body_start: int
    header_bytes: bytes

    @property
    def has_header(self) -> bool:
        """Without one, the columns are called V1, V2 and so on, as in R."""
        return self.body_start > self.header_start

    @lazy
    def columns(self) -> list[list[str]]:
        """The sample's values in each column, without the missing ones."""
        return kinds.by_column(self.sample, len(self.names))

    def find(self, *wanted: str) -> int | None:
        """The column with the first of these names that occurs, in any case if need be."""
        for name in wanted:
            matches = [i for i, own in enumerate(self.names) if own == name] or [
                i for i, own in enumerate(self.names) if own.casefold() == name.casefold()
            ]
            if len(matches) > 1:
                raise DnaclassError(f"{self.source}: two columns are named {name}. Rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, names: list[str], remedy: str, by_number: bool = True) -> list[int]:
        """The columns with these names or, as options may give them, numbers from 1."""
        counts = Counter(self.names)
        unique = {name: i for i, name in enumerate(self.names) if counts[name] == 1}
        columns: list[int] = []
        for name in map(decode, map(encode, names)):  # an ASCII locale leaves arguments as bytes
            column = unique[name] if name in unique else self.find(name)
            if (
                column is None
                and by_number
                and name.isdecimal()
                and 0 < int(name) <= len(self.names)
            ):
                column = int(name) - 1
            if column is None:
                raise DnaclassError(
                    f"{self.source} has no column {some(n for n in names if n not in counts)}; "
                    f"its columns are {some(filter(None, self.names), 12)}. {remedy}"
                )
            columns.append(column)
        return columns

    def id_column(self, chosen: str | None) -> int | None:
        if chosen:
            return self.require([chosen], "Name another with --id-column.")[0]
        named = self.find("id")
        if named is not None or self.has_row_names:
            return named or 0
        return next(iter(self.numbering_columns), None)

    def label_column(self, chosen: str | None, usual: str | None = None) -> int | None:
        """The chosen column, else a usual name, else the one text of a table with no header."""
        if chosen:
            return self.require([chosen], "Name the column of classes with --label-column.")[0]
        named = self.find(*filter(None, [usual, *_LABEL_NAMES]))
        if named is not None or self.has_header:
            return named
        sequences = self.sequence_columns
        others = [i for i in range(len(self.names)) if i not in sequences + self.numbering_columns]
        likely = [i for i in others if sequences or kinds.is_text(self.columns[i])]
        likely = [i for i in likely if kinds.repeats(self.columns[i])]
        return likely[0] if len(likely) == 1 else None

    @lazy
    def numbering_columns(self) -> list[int]:
        """The columns that only count the rows."""
        return [
            i
            for i, (name, cells) in enumerate(zip(self.names, self.columns, strict=True))
            if name.casefold() not in _LABEL_NAMES and kinds.numbers_rows(name, cells, i == 0)
        ]

    @lazy
    def sequence_columns(self) -> list[int]:
        """The columns of DNA; if one of them is called so, only that."""
        found = [
            i
            for i, (name, cells) in enumerate(zip(self.names, self.columns, strict=True))
            if name.casefold() not in ("id", *_LABEL_NAMES) and kinds.holds_dna(name, cells)
        ]
        if named := [i for i in found if kinds.names_sequences(self.names[i])]:
            return named
        # Beside measurements, a barcode or a sequence that names the row is only a tag.
        tags = [i for i in found if max(map(len, self.columns[i])) < _LONGEST_TAG]
        tags += [0] * self.has_row_names
        numeric = (bool(cells) and is_number(cells[0]) for cells in self.columns)
        is_measured = found and sum(numeric) - len(self.numbering_columns) > 1
        return [i for i in found if not (is_measured and i in tags)]

    @property
    def has_row_names(self) -> bool:
        """A sheet's empty first column is only a margin."""
        return self.names[0] in _ROW_NAMES and (self.is_used(0) or not self.sample)

    def is_used(self, column: int) -> bool:
        """Spreadsheets add columns with neither a name nor values."""
        return bool(self.names[column]) or any(any(row[column : column + 1]) for row in self.sample)

    def text_columns(self) -> list[str]:
        """The names of the columns whose first rows hold text, other than DNA."""
        return [
            name
            for i, name in enumerate(self.names)
            if name and kinds.is_text(self.columns[i]) and i not in self.sequence_columns
        ]

    @lazy
    def count_columns(self) -> list[int]:
        """In a table of counts: all but the first, the ASVs' sequences and biom's lineages."""
        return [
            i
            for i, name in enumerate(self.names)
            if i and self.is_used(i) and not (kinds.names_sequences(name) or _LINEAGE.match(name))
        ]

    @lazy
    def holds_counts(self) -> bool:
        others = self.label_column(None), self.find("id"), self.find("length")
        columns = [i for i in self.count_columns if i not in others]
        cells = [cell for i in columns for cell in self.columns[i][-3:] if is_number(cell)]
        return bool(cells) and all(cell.removesuffix(".0").isdigit() for cell in cells)

    def decimal_mark(self, columns: list[int]) -> str:
        cells = [row[i] for row in self.sample for i in columns if i < len(row)]
        usual, other = ",." if self.delimiter == ";" else ".,"
        unusual = [cell for cell in cells if other in cell and is_number(cell)]
        if unusual and all(map(_THOUSANDS.fullmatch, unusual)):
            raise DnaclassError(
                f"{self.source}: the {other!r} in {unusual[0]} may mark decimals or thousands. "
                f"Save the table with {usual!r} before decimals and no thousands separators."
            )
        return other if unusual else usual


def find_layout(stream: Stream) -> Layout | None:
    """None if the lines do not split into columns."""
    while True:
        lines = _LINE.findall(decode(stream.head))
        wanted = 3 if len(stream.head) > 1 << 20 else _LEAST_LINES
        is_huge = len(stream.head) > _MAX_HEAD_BYTES and (len(lines) > 2 or not _names_dna(lines))
        if stream.head_is_all or len(lines) > wanted or is_huge:
            break
        stream.extend_head()
    lines = lines[: min(_SAMPLE_LINES, len(lines) - (not stream.head_is_all))]
    readings = {delimiter: _split(lines, delimiter) for delimiter in "\t;,"}
    delimiter = max(readings, key=lambda mark: _fit(mark, readings[mark]))
    rows = readings[delimiter]
    width, support = _commonest_width(rows)
    if not support:
        delimiter, rows = " ", _split(lines, " ")
        width, support = _commonest_width(rows)
        if support < max(1, len(rows) - 1):
            width = 1
            cells = [row[2][0] for row in rows[:2]]
            if not (cells and (is_number(cells[-1]) or kinds.names_sequences(cells[0]))):
                return None
            delimiter = "\t" if kinds.names_sequences(cells[0]) else " "
    header = _header_row(rows, width)
    if header is None:
        return None
    first, last, names = rows[header]
    sample = [cells for _, _, cells in rows[header + 1 :]]
    if len(names) == width and not kinds.is_header(names, sample):
        sample, last = [names, *sample], first
        used = [any(row[i] for row in sample if i < len(row)) for i in range(width)]
        names = [f"V{i + 1}" * is_used for i, is_used in enumerate(used)]
    elif len(names) < width:
        if not any(any(row[len(names) :]) for row in sample):
            names = [*names, ""]  # the rows end in a delimiter
        elif delimiter != "," or '"' in lines[first]:  # else decimal commas have split the rows
            names = ["", *names]
    header_start, body_start = (len(encode("".join(lines[:line]))) for line in (first, last))
    return Layout(
        source=stream.name,
        delimiter=delimiter,
        names=names,
        sample=sample,
        header_line=last,
        header_start=header_start,
        body_start=body_start,
        header_bytes=stream.head[header_start:body_start],
    )


def _names_dna(lines: list[str]) -> bool:
    """Under such a header, the first row may hold a chromosome."""
    return len(lines) > 1 and any(map(kinds.names_sequences, re.findall(r"\w+", lines[0])))


_Row = tuple[int, int, list[str]]  # the lines that it spans, and its cells


def _split(lines: list[str], delimiter: str) -> list[_Row]:
    # A cell may be a whole genome, which is more than the csv module takes.
    lines = [_LONG_RUN.sub(r"\1", line) if len(line) > 10_000 else line for line in lines]
    trimmed = [line.strip(" \r\n") + "\n" for line in lines]
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True)
    rows, first = [], 0
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append((first, reader.line_num, cells))
            first = reader.line_num
    except csv.Error:
        return []
    return rows


def _fit(delimiter: str, rows: list[_Row]) -> tuple[int, bool, bool]:
    """`1,5;2,5` splits as evenly at commas as at semicolons, but not into numbers."""
    all_numbers = all(is_number(cell) for _, _, cells in rows[-1:] for cell in cells)
    support = _commonest_width(rows)[1]
    if delimiter == "\t" and all(cells[0].endswith(",") for _, _, cells in rows):
        support = 0  # the tabs only line up the cells
    return support, delimiter == "\t" or all_numbers, delimiter != ";"


def _commonest_width(rows: list[_Row]) -> tuple[int, int]:
    """The usual number of cells in a row, above one, and how many rows have it."""
    widths = Counter(len(cells) for _, _, cells in reversed(rows))
    width, support = max(widths.items(), key=lambda item: item[1], default=(1, 0))
    return (width, support) if width > 1 else (1, 0)


def _header_row(rows: list[_Row], width: int) -> int | None:
    """The first full row. Titles fill few cells; R leaves out the name above its row names."""
    used = max((sum(map(bool, cells)) for _, _, cells in rows), default=0)
    full = [
        index
        for index, (_, _, cells) in enumerate(rows)
        if len(cells) >= width - 1 and sum(map(bool, cells)) >= min(used, max(2, used // 2))
    ]
    for index, following in zip(full, [*full[1:], None], strict=False):
        cells = rows[index][2]
        is_title = following is not None and not any(map(is_number, rows[following][2]))
        if len(cells) == width or not is_title:
            return index
    return None
