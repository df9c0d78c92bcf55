"""Where a command's results go: rows, summaries and pictures."""

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

from dnaclass.cli import terminal
from dnaclass.errors import UsageError
from dnaclass.formats.outputs import open_output, plain_extension, writing
from dnaclass.formats.rows import Column, RowFormat, Values
from dnaclass.formats.texts import decode, encode
from dnaclass.settings import require

if TYPE_CHECKING:
    from dnaclass.report.views import View

_BY_EXTENSION = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".bed": "bed"}
_PLOT_FORMATS = (".png", ".svg", ".pdf")
_DRAWN_ROWS = 300  # longer tables stream as plain aligned lines


def goes_to_terminal(output: str | None) -> bool:
    return output in (None, "-") and sys.stdout.isatty()


def format_name(chosen: str | None, output: str | None, has_windows: bool = False) -> str:
    usual = "table" if goes_to_terminal(output) else "tsv"
    format = chosen or _BY_EXTENSION.get(plain_extension(output or ""), usual)
    require(format != "bed" or has_windows, "the bed format needs classify --window")
    return format


class RowWriter:
    """`render` may run on any thread; `write` takes its results in order."""

    def __init__(
        self, file: IO[bytes], name: str, columns: Sequence[Column], format: str, header: bool
    ) -> None:
        self._file, self._name, self._is_table = file, name, format == "table"
        self._format = RowFormat(columns, "tsv" if self._is_table or format == "bed" else format)
        self._has_header = header
        # The header waits for the first rows, so that a bad input writes nothing at all.
        self._waiting = self._format.header if header else b""
        self._held: list[list[str]] = []
        self._widths: list[int] = []

    def render(self, values: Values) -> memoryview:
        return self._format.rows(values)

    def write(self, rows: bytes | memoryview) -> None:
        if self._is_table:
            rows = self._aligned(decode(self._waiting) + decode(rows))
        elif self._waiting:
            self._put(self._waiting)
        self._waiting = b""
        self._put(rows)

    def _put(self, data: bytes | memoryview) -> None:
        with writing(self._name):
            self._file.write(data)

    def _aligned(self, text: str) -> bytes:
        self._held += [line.split("\t") for line in text.split("\n")[:-1]]
        if not self._widths and len(self._held) <= _DRAWN_ROWS:
            return b""
        return self._release()

    def _release(self) -> bytes:
        self._widths = self._widths or terminal.column_widths(self._held[: _DRAWN_ROWS + 1])
        lines, self._held = [terminal.aligned(row, self._widths) for row in self._held], []
        return encode("\n".join([*lines, ""]))

    def finish(self) -> None:
        self.write(b"")
        if self._held and self._has_header:
            self._put(encode(terminal.table(self._held[0], self._held[1:], self._file) + "\n"))
        elif self._held:
            self._put(self._release())


@contextlib.contextmanager
def open_rows(
    output: str | None, columns: Sequence[Column], format: str, no_header: bool = False
) -> Iterator[RowWriter]:
    with open_output(output) as file, terminal.progress_bar(not goes_to_terminal(output)):
        name = "standard output" if output in (None, "-") else str(output)
        writer = RowWriter(file, name, columns, format, not no_header and format != "bed")
        yield writer
        writer.finish()


def write_json(file: IO[bytes], data: object) -> None:
    def finite(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: finite(child) for key, child in node.items()}
        return None if isinstance(node, float) and node != node else node

    file.write(json.dumps(finite(data), indent=2).encode() + b"\n")


def write_summary(
    output: str | None,
    format: str | None,
    data: dict[str, Any],
    paragraphs: Callable[[dict[str, Any], IO[bytes]], Iterator[str]],
) -> None:
    with open_output(output) as file:
        if format == "json" or (not format and plain_extension(output or "") == ".json"):
            write_json(file, data)
        else:
            file.write(encode("\n\n".join(paragraphs(data, file)) + "\n"))


@contextlib.contextmanager
def open_pictures(plot: str | None, report: str | None) -> Iterator[Callable[["View"], None]]:
    """Open the files first, so that a bad name fails before the work. Yields how to fill them."""
    extension = os.path.splitext(plot or "")[1].lower()
    if plot and extension not in _PLOT_FORMATS:
        raise UsageError(f"--plot takes a name that ends in {', '.join(_PLOT_FORMATS)}.")
    with contextlib.ExitStack() as stack:
        plot_file, report_file = (p and stack.enter_context(open_output(p)) for p in (plot, report))

        def draw(view: "View") -> None:
            from dnaclass.report.output import write_plot, write_report

            if plot_file:
                write_plot(view, plot_file, extension[1:])
            if report_file:
                write_report(view, report_file, shlex.join(["dnaclass", *sys.argv[1:]]))

        yield draw
