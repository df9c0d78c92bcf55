"""Summaries made of prose, tables and formulas, laid out for a screen, Markdown or LaTeX."""

import io
import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from dnaclass.errors import printable
from dnaclass.runtime.lazy import bundle, regex

if TYPE_CHECKING:
    from dnaclass.io.rows import Dialect

_GAP = "  "
_NUMBER = regex(r"-?[\d,.]+(e[-+]\d+)?%?|")


@bundle
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    # These are for the HTML page.
    title: str = ""
    total: int = 0  # the rows of the whole table, if these are only some
    most_letters: int = 120  # in a cell

    def drawn(self, screen: int | None) -> str:
        """Columns that do not fit the screen follow below, each time beside the first."""
        cells = [[printable(str(cell)) for cell in row] for row in [self.header, *self.rows]]
        widths = column_widths(cells)
        if not screen:
            return "\n".join(aligned(row, widths) for row in cells)
        groups = _column_groups(widths[1:], screen - widths[0] - len(_GAP))
        blocks = ([[row[0], *row[1:][columns]] for row in cells] for columns in groups)
        return "\n\n".join(_drawn_by_rich(block, screen) for block in blocks)

    def marked_up(self, format: str) -> str:
        dialect, rows = _dialect(format), [[str(cell) for cell in row] for row in self.rows]
        is_number = [
            place > 0 and all(_NUMBER.fullmatch(row[place]) for row in rows)
            for place in range(len(self.header))
        ]
        opening, lines = dialect.opening(self.header, is_number), map(dialect.line, rows)
        return (opening + dialect.paged(lines, opening) + dialect.closing).rstrip("\n")


@bundle
class Formula:
    """Lines whose spacing matters, and the same in LaTeX's maths, which is trusted."""

    text: str
    maths: str

    def marked_up(self, format: str) -> str:
        return f"\\[\n{self.maths}\n\\]" if format == "latex" else f"$$\n{self.maths}\n$$"


Paragraph: TypeAlias = str | Table | Formula  # prose may have several lines


def percent(share: float | None) -> str:
    return "" if share is None or share != share else f"{share:.1%}"


def page(paragraphs: Iterable[Paragraph], format: str, screen: int | None) -> str:
    """Users' text is never taken as markup. Any format but Markdown and LaTeX gives plain text."""
    is_markup = format in ("markdown", "latex")
    laid_out = (_marked_up(p, format) if is_markup else _plain(p, screen) for p in paragraphs)
    return "\n".join(f"{text}\n" for text in laid_out if text)


def _plain(paragraph: Paragraph, screen: int | None) -> str:
    if isinstance(paragraph, Table):
        return paragraph.drawn(screen)
    lines = (paragraph if isinstance(paragraph, str) else paragraph.text).split("\n")
    return "\n".join(
        wrapped(printable(line), screen, _GAP * 2 * (line[:1] == " ")) for line in lines
    )


def _marked_up(paragraph: Paragraph, format: str) -> str:
    if not isinstance(paragraph, str):
        return paragraph.marked_up(format)
    lines = [_dialect(format).escape(line.strip()) for line in paragraph.split("\n") if line]
    if format == "latex":
        return " \\\\\n".join(lines)
    # A line that starts with a user's text must not become a heading or a list.
    return "  \n".join(re.sub(r"^(\d+(?=[.)] )|(?=[-+#=]))", r"\1\\", line) for line in lines)


def _dialect(format: str) -> "Dialect":
    from dnaclass.io.rows import DIALECTS  # which --help should not wait for

    return DIALECTS[format]


def screen_width(stream: IO[Any]) -> int | None:
    """None for a file or a pipe, whose lines may be of any length."""
    try:
        return os.get_terminal_size(stream.fileno()).columns or int(os.environ.get("COLUMNS", 80))
    except (OSError, ValueError, AttributeError):
        return None


def wrapped(line: str, screen: int | None, indent: str = "") -> str:
    """Break between words, where the terminal would break within one."""
    if not screen or _width(line) <= screen:
        return line
    lines = [""]
    for word in re.findall(" *[^ ]+", line):
        if lines[-1] and _width(lines[-1] + word) > screen:
            lines.append(indent + word.lstrip(" "))
        else:
            lines[-1] += word
    return "\n".join(lines)


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)
    )
    return _GAP.join(padded).rstrip(" ")


def _drawn_by_rich(cells: list[list[str]], screen: int) -> str:
    from rich import box, console, table, text

    is_unicode = (sys.stderr.encoding or "").lower().startswith("utf")
    drawn = table.Table(
        box=box.SIMPLE_HEAD if is_unicode else None, show_edge=False, pad_edge=False
    )
    drawn.padding = (0, 1 if is_unicode else len(_GAP), 0, 0)
    for name, *column in zip(*cells, strict=True):
        is_number = all(map(_NUMBER.fullmatch, column))
        drawn.add_column(text.Text(name), overflow="fold", no_wrap=is_number)
    for row in cells[1:]:
        drawn.add_row(*map(text.Text, row))  # as Text, so that no cell is taken for markup
    console.Console(file=(page := io.StringIO()), width=screen, force_terminal=True).print(drawn)
    return page.getvalue().rstrip("\n")


def _column_groups(widths: Sequence[int], room: int) -> Iterator[slice]:
    start, used = 0, 0
    for column, width in enumerate(widths):
        if column > start and used + width > room:
            yield slice(start, column)
            start, used = column, 0
        used += width + len(_GAP)
    yield slice(start, None)


def _width(text: str) -> int:
    """Chinese characters take two places, and combining accents none."""
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)
