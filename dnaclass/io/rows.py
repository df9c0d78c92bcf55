"""Columns of results, and how each text format spells their rows."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from dnaclass.errors import printable
from dnaclass.io.numbers import MAX_NUMBER_BYTES, write_integer, write_real
from dnaclass.io.texts import Texts, byte_set, copy_bytes, encode
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints
from dnaclass.runtime.kernel import heavy_kernel
from dnaclass.runtime.lazy import bundle, regex

_FORMULA = regex(r"\s*(?:[=@]|[-+](?![\d.]*$))")
# Between letters or digits, an underscore is no emphasis.
_MARKDOWN = regex(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which would be arguments of the \\ before them
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)
# pdfLaTeX stops at these. It has no commands for the Greek letters that look Latin.
_SYMBOL = regex("[ΆΈ-ΊΌΎ-ΡΣ-ώϑϕϵ∆≤≥≈−′₀-₉]")  # noqa: RUF001
_MATHS = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο−′", "ABEZHIKMNOPTXo-'", strict=True))  # noqa: RUF001
_MATHS |= {"∆": r"\Delta", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx"}


def _csv_cell(text: str) -> str:
    text = printable(text)
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"]', text) else text


def _json_content(text: str) -> str:
    valid = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return json.dumps(valid)[1:-1]


def _markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _latex_symbol(match: re.Match[str]) -> str:
    letter = unicodedata.normalize("NFKD", match[0])[0]
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    command = "\\" + (name.title() if letter.isupper() else name.lower())
    return f"$_{letter}$" if letter.isdigit() else f"${_MATHS.get(letter, command)}$"


def _latex_text(text: str) -> str:
    return _SYMBOL.sub(_latex_symbol, re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX)))


@bundle
class Dialect:
    separator: str
    escape: Callable[[str], str]
    special: bytes = b""  # the printable ASCII that `escape` may change
    special_initials: bytes = b""
    start: str = ""
    end: str = "\n"
    closing: str = ""  # after the last row
    fixed_opening: str | None = None  # in place of a header
    page_rows = sys.maxsize

    def line(self, cells: Sequence[object]) -> str:
        """Cells that are not text are numbers, or None."""
        spelled = (self.escape(c) if isinstance(c, str) else "" if c is None else c for c in cells)
        return self.start + self.separator.join(map(str, spelled)) + self.end

    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        """What precedes the rows. With no names, there is no header."""
        header = self.line(names) if names else ""
        return header if self.fixed_opening is None else self.fixed_opening

    def paged(self, lines: Iterable[str], opening: str, before: int = 0) -> str:
        """The rows that follow `before` others, with the table opened anew where a page is full."""
        anew, numbered = f"{self.closing}\n{opening}", enumerate(lines, before)
        return "".join(anew * (n > 0 and not n % self.page_rows) + line for n, line in numbered)


class _Markdown(Dialect):
    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        rule = self.line(["---:" if each else "---" for each in is_number])
        return self.line(names) + rule if names else ""


class _Latex(Dialect):
    page_rows = 35  # a tabular cannot break, and a page at 12 points takes this many

    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        sides = "".join("r" if each else "l" for each in is_number)
        header = self.line(names) + "\\hline\n" if names else ""
        return f"\\begin{{tabular}}{{{sides}}}\n\\hline\n{header}"


_JSON = partial(Dialect, ",", _json_content, b'"\\')
_TABLE_END = "\\hline\n\\end{tabular}\n"
DIALECTS = {
    "tsv": Dialect("\t", printable),
    "csv": Dialect(",", _csv_cell, b',;"', b"=+-@ "),
    "jsonl": _JSON(start="{", end="}\n", fixed_opening=""),
    # The writer drops the comma before the first row.
    "json": _JSON(start=",\n{", end="}", fixed_opening="[", closing="\n]\n"),
    "markdown": _Markdown(" | ", _markdown_text, b"\\`*[]<>|&~$_", start="| ", end=" |\n"),
    "latex": _Latex(" & ", _latex_text, bytes(_LATEX) + b"-", end=" \\\\\n", closing=_TABLE_END),
}


_TEXT, _CHOICE, _INTEGER, _REAL = range(4)
_UNPRINTABLE = [*range(32), *range(127, 256)]


@bundle
class Column:
    """What a column holds. Its values are Texts for `text`, else an array."""

    names: Sequence[str]  # several for a block of reals, whose values are (rows, names)
    kind: int
    choices: Sequence[str] = ()  # values index these; -1 is empty
    digits: int = 0
    joint: str = ""  # in place of the separator after it, to make one cell of two

    @classmethod
    def text(cls, name: str) -> "Column":
        return cls([name], _TEXT)

    @classmethod
    def choice(cls, name: str, choices: Sequence[str]) -> "Column":
        return cls([name], _CHOICE, choices)

    @classmethod
    def integer(cls, name: str) -> "Column":
        """Negative values are empty."""
        return cls([name], _INTEGER)

    @classmethod
    def reals(cls, names: Sequence[str], digits: int) -> "Column":
        """Values that are not finite are empty."""
        return cls(names, _REAL, digits=digits)


Values: TypeAlias = Sequence[Texts | Array]  # one entry for each Column


class RowFormat:
    """Turns values into rows. One instance serves all threads."""

    def __init__(self, columns: Sequence[Column], dialect: str, has_header: bool = True) -> None:
        self._dialect = spelling = DIALECTS[dialect]
        self._special = byte_set([*_UNPRINTABLE, *spelling.special])
        self.names = [name for column in columns for name in column.names]
        is_number = [column.kind >= _INTEGER for column in columns for _ in column.names]
        self.header = encode(spelling.opening(self.names if has_header else None, is_number))
        self.footer = encode(spelling.closing)
        is_json = dialect in ("json", "jsonl")
        # All fixed text lies in one pool: the row's end, an empty value, then each cell's parts.
        pool = ["", "null" if is_json else ""]
        quote = '"' if is_json else ""
        plan: list[tuple[int, int, int]] = []
        self._row_bytes = len(spelling.end)
        before, text_quote = spelling.start, ""
        for column in columns:
            choices = [quote + spelling.escape(choice) + quote for choice in column.choices]
            widest = max([MAX_NUMBER_BYTES, *(len(encode(choice)) for choice in choices)])
            for name in column.names:
                key = f'"{spelling.escape(name)}":' if is_json else ""
                plan.append((column.kind, len(pool), column.digits))
                text_quote = quote if column.kind == _TEXT else ""
                pool += [before + key + text_quote, *choices]
                self._row_bytes += len(encode(before + key)) + 2 + widest
                before = text_quote + (column.joint or spelling.separator)
        pool[0] = text_quote + spelling.end
        self._pool, self._plan = Texts.of(pool), np.array(plan)

    def rows(self, values: Values) -> memoryview:
        count = len(values[0])
        texts = [self._escaped(value) for value in values if isinstance(value, Texts)]
        text = texts[0] if len(texts) == 1 else Texts.concatenate(texts or [Texts.of([])])
        arrays = [value for value in values if not isinstance(value, Texts)]
        numbers = np.ascontiguousarray(np.column_stack(arrays or [np.zeros(count)]), np.float64)
        out = np.empty(count * self._row_bytes + text.sizes.sum(), np.uint8)
        pool = self._pool
        size = _write_rows(
            numbers, text.data, text.starts, text.ends, self._plan,
            pool.data, pool.starts, pool.ends, out,
        )  # fmt: skip
        return out.data[:size]

    def _escaped(self, texts: Texts) -> Texts:
        rows = texts.holding(self._special)
        if marks := self._dialect.special_initials:
            initials = Texts(texts.data, texts.starts, np.minimum(texts.ends, texts.starts + 1))
            rows = np.union1d(rows, initials.holding(byte_set(marks)))
        if not len(rows):
            return texts
        return texts.replaced(rows, map(self._dialect.escape, texts[rows].strings()))


def as_arrays(columns: Sequence[Column], parts: Iterable[Values]) -> dict[str, Array]:
    """One array for each column name: objects for text (None if empty), NaN for empty numbers.

    Each part is taken in as it comes, so this overlaps the work that makes the next.
    """
    dtypes = {_INTEGER: np.int64, _REAL: np.float64}
    blocks = [np.empty((0, len(c.names)), dtypes.get(c.kind, object)) for c in columns]
    choices = [np.array([*column.choices, None], object) for column in columns]
    size = 0
    for part in parts:
        rows = slice(size, size + len(part[0]))
        size = rows.stop
        for block, names, value in zip(blocks, choices, part, strict=True):
            if size > len(block):  # in place, so that no second copy is ever held
                block.resize((size + size // 8, block.shape[1]), refcheck=False)
            if isinstance(value, Texts):
                block[rows, 0] = value.strings()
            else:
                value = names.take(value) if block.dtype == object else value
                block[rows] = value.reshape(-1, block.shape[1])
    arrays: dict[str, Array] = {}
    for column, block in zip(columns, blocks, strict=True):
        block = block[:size]
        if column.kind == _INTEGER and (block < 0).any():
            block = np.where(block < 0, np.nan, block)
        arrays.update(zip(column.names, block.T, strict=True))
    return arrays


@heavy_kernel
def _write_rows(
    numbers: Floats, text: Bytes, text_starts: Ints, text_ends: Ints, plan: Ints,
    pool: Bytes, pool_starts: Ints, pool_ends: Ints, out: Bytes,
) -> int:  # fmt: skip
    """Each row of `plan` is a cell's kind, the pool entry before it, and its digits.

    The texts of one column follow those of the column before.
    """
    at = 0
    for row in range(len(numbers)):
        column, place = 0, row
        for cell in range(len(plan)):
            kind, entry = plan[cell, 0], plan[cell, 1]
            at = copy_bytes(out, at, pool, pool_starts[entry], pool_ends[entry])
            if kind == _TEXT:
                at = copy_bytes(out, at, text, text_starts[place], text_ends[place])
                place += len(numbers)
                continue
            value = numbers[row, column]
            column += 1
            if kind == _REAL and math.isfinite(value):
                at = write_real(out, at, value, plan[cell, 2])
            elif kind == _INTEGER and value >= 0:
                at = write_integer(out, at, int(value))
            else:
                entry = entry + 1 + int(value) if kind == _CHOICE and value >= 0 else 1
                at = copy_bytes(out, at, pool, pool_starts[entry], pool_ends[entry])
        at = copy_bytes(out, at, pool, pool_starts[0], pool_ends[0])
    return at
