"""Where a command's results go. Each output gets the format that its name says, or is refused.

Commands open their outputs before the work, so that a bad name costs none.
"""

import contextlib
import json
import math
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from dnaclass.cli import terminal
from dnaclass.cli.options import chosen_panels
from dnaclass.errors import UsageError
from dnaclass.io.outputs import (
    compression,
    named_format,
    open_output,
    output_name,
    plain_extension,
    reader_may_leave,
    usual_extension,
    writing,
)
from dnaclass.io.paragraphs import (
    Paragraph,
    Table,
    aligned,
    column_widths,
    page,
    screen_width,
    wrapped,
)
from dnaclass.io.rows import DIALECTS, Column, RowFormat, Values
from dnaclass.io.texts import decode, encode
from dnaclass.settings import require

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


class LatexWriter(RowWriter):
    _rows = 0

    def write(self, rows: bytes | memoryview) -> None:
        lines, opening = [*map(decode, bytes(rows).splitlines(True))], decode(self._format.header)
        super().write(encode(DIALECTS["latex"].paged(lines, opening, self._rows)))
        self._rows += len(lines)


class WorkbookWriter(RowWriter):
    """Holds the rows as JSON, so that too many are refused before the slow part begins."""

    dialect = "jsonl"

    def _take(self, text: bytes | memoryview) -> None:
        from dnaclass.io.workbooks import check_sheet_size

        self._held.append(bytes(text))
        self._held_rows += self._held[-1].count(b"\n")
        check_sheet_size(self._held_rows, len(self._format.names))

    def _ending(self) -> bytes:
        from dnaclass.io.workbooks import workbook

        cells = json.JSONDecoder(object_pairs_hook=lambda pairs: [cell for _, cell in pairs]).decode
        rows = (cells(line) for part in self._held for line in part.decode().split("\n")[:-1])
        return workbook(self._format.names if self._has_header else None, rows)


if TYPE_CHECKING:
    from dnaclass.report.output import View

# Takes the facts, and the paragraphs that show them to a reader. Those may be a lazy generator.
WriteSummary: TypeAlias = Callable[[dict[str, Any], Iterable[Paragraph] | None], None]

_TABLES = ("tsv", "csv", "xlsx", "jsonl", "json", "markdown", "latex")
_INTERVALS = ("bed", "bedgraph")
_TSV_KINDS = (*_INTERVALS, "kraken")
_LAYOUTS = ("qiime", "ranks")  # they choose the columns, and the name chooses the format
_PLOTS = ("png", "svg", "pdf")
_WRITERS = {"table": AlignedWriter, "xlsx": WorkbookWriter, "latex": LatexWriter}
_FACT_COLUMNS = ("key", "row", "column", "value")


def goes_to_terminal(output: str | None) -> bool:
    return output in (None, "-") and sys.stdout.isatty()


def format_name(
    chosen: str | None, output: str | None, has_windows: bool = False, more: Sequence[str] = ()
) -> str:
    """The format of some rows. `more` are the command's own, which a name may ask for."""
    require(
        has_windows or "bed" not in (chosen, named_format(output)) or bool(more),
        "the bed format needs classify --window",
    )
    usual = "table" if goes_to_terminal(output) else "tsv"
    return _format(chosen, output, usual, [*_TABLES, *["bed"] * has_windows, *more])


def _format(chosen: str | None, path: str | None, usual: str, known: Sequence[str]) -> str:
    named = named_format(path)
    if named and named not in known:
        raise _misnamed(path, known)
    format = chosen or named or usual
    require(format != "xlsx" or not goes_to_terminal(path), "a workbook needs a file: -o NAME.xlsx")
    if named and format not in (named, *_LAYOUTS, *_TSV_KINDS * (named == "tsv")):
        conflict = f"--format {format} is not what the name {path} says"
        require("xlsx" not in (named, format), f"{conflict}. Change one of them")
        terminal.warn(f"{conflict}.")
    return format


def _misnamed(path: str | None, known: Sequence[str]) -> UsageError:
    *others, last = filter(None, map(usual_extension, known))
    endings = f"{', '.join(others)} or {last}" if others else last
    remedy = " For each class's sequences, use classify --split."
    return UsageError(
        f"cannot write {path} in the format that its name says. End the name in {endings}."
        + remedy * (named_format(path) == "sequences")
    )


@contextlib.contextmanager
def open_rows(
    output: str | None, columns: Sequence[Column], format: str, no_header: bool = False
) -> Iterator[RowWriter]:
    """If the reader of the rows leaves before their end, the run ends with BrokenPipeError."""
    if format in _LAYOUTS:
        format = named_format(output) or "tsv"
    with (
        open_output(output, in_blocks=format in _INTERVALS) as file,
        terminal.progress_bar(not goes_to_terminal(output)),
    ):
        has_header = not no_header and format not in (*_INTERVALS, "kraken")
        writer = _WRITERS.get(format, RowWriter)(
            file, output_name(output), columns, format, has_header
        )
        yield writer
        with reader_may_leave():
            writer.finish()


def write_rows(
    output: str | None, columns: Sequence[Column], format: str, parts: Iterable[Values],
    no_header: bool = False,
) -> None:  # fmt: skip
    """For rows that come after the work. If their reader leaves, the other outputs go on."""
    with reader_may_leave(), open_rows(output, columns, format, no_header) as writer:
        for values in parts:
            writer.write(writer.render(values))


def open_model_file(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if named_format(path) not in (None, "model", "zip") or compression(path):
        raise UsageError(
            f"{path} would hold a model, which is not what its name says. End the name in "
            ".dnaclass. For tables, use --cv-output or `dnaclass inspect -o`."
        )
    require(not goes_to_terminal(path), "a model needs a file: -o NAME.dnaclass")
    return open_output(path)


@contextlib.contextmanager
def open_summary(
    output: str | None, chosen: str | None = None, usual: str = "table"
) -> Iterator[WriteSummary]:
    format = _format(chosen, output, usual, _TABLES)
    with open_output(output) as file:

        def write(facts: dict[str, Any], paragraphs: Iterable[Paragraph] | None) -> None:
            with reader_may_leave(), writing(output_name(output)):
                file.write(_summary(facts, paragraphs, format, screen_width(file)))
                file.flush()  # a full disk must show before another output takes its place

        yield write


def _summary(
    facts: dict[str, Any], paragraphs: Iterable[Paragraph] | None, format: str, screen: int | None
) -> bytes:
    is_page = format in ("table", "markdown", "latex")
    if is_page and paragraphs:
        return encode(page(paragraphs, format, screen))
    facts = _finite(facts)
    if format in ("json", "jsonl"):
        return json.dumps(facts, indent=2 if format == "json" else None).encode() + b"\n"
    rows = list(_fact_rows(facts))
    if is_page:
        cells = [["" if cell is None else cell for cell in row] for row in rows]
        return encode(page([Table(_FACT_COLUMNS, cells)], format, screen))
    if format == "xlsx":
        from dnaclass.io.workbooks import check_sheet_size, workbook

        check_sheet_size(len(rows) + 1, len(_FACT_COLUMNS))
        return workbook(_FACT_COLUMNS, rows)
    return encode("".join(map(DIALECTS[format].line, [_FACT_COLUMNS, *rows])))


def _fact_rows(node: Any, keys: tuple[str, ...] = ()) -> Iterator[list[object]]:
    """JSON as one tidy table: a row for each value, after the keys that lead to it."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, 1):
            yield from _fact_rows(child, (*keys, str(key)))
    else:
        yield [keys[0], "".join(keys[1:2]) or None, "/".join(keys[2:]) or None, node]


def _finite(node: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(node, dict):
        return {key: _finite(child) for key, child in node.items()}
    if isinstance(node, list | tuple):
        return list(map(_finite, node))
    return None if isinstance(node, float) and not math.isfinite(node) else node


@contextlib.contextmanager
def open_pictures(plot: str | None, report: str | None) -> Iterator[Callable[["View"], None]]:
    """Yields how to fill the files."""
    chosen = chosen_panels(plot)
    if plot and named_format(plot) not in _PLOTS:
        raise UsageError("--plot takes a name that ends in .png, .svg, .pdf.")
    if named_format(report) not in (None, "html"):
        raise _misnamed(report, ["html"])
    with contextlib.ExitStack() as stack:
        plot_file, report_file = (p and stack.enter_context(open_output(p)) for p in (plot, report))

        def draw(view: "View") -> None:
            from dnaclass.report.output import write_plot, write_report

            if plot_file:
                with reader_may_leave():
                    write_plot(view, plot_file, plain_extension(plot)[1:], chosen)
            if report_file:
                with reader_may_leave():
                    write_report(view, report_file, shlex.join(["dnaclass", *sys.argv[1:]]))

        yield draw
