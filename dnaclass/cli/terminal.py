"""Messages on standard error, and the progress bar."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from dnaclass.errors import printable
from dnaclass.io.paragraphs import Paragraph, page, screen_width, wrapped

_PATIENCE = 1.0  # seconds of work before a progress bar appears

_is_quiet = False
_bar: Any = None


def start_messages(quiet: bool) -> None:
    """Send the library's log to stderr."""
    import logging

    global _is_quiet
    _is_quiet = quiet

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            (warn if record.levelno >= logging.WARNING else inform)(record.getMessage())

    logger = logging.getLogger("dnaclass")
    logger.handlers, logger.propagate = [Handler()], False
    logger.setLevel(logging.INFO)


def say(message: str) -> None:
    """Indented lines are commands to copy, so they are never broken."""
    first, *rest = map(printable, message.split("\n  "))
    print("\n  ".join([wrapped(first, screen_width(sys.stderr)), *rest]), file=sys.stderr)


def inform(message: str) -> None:
    if not _is_quiet:
        say(message)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def inform_paragraphs(paragraphs: Iterable[Paragraph], format: str = "table") -> None:
    """A summary, after a blank line. It follows the rows into Markdown or LaTeX."""
    if not _is_quiet and (text := page(paragraphs, format, screen_width(sys.stderr))):
        print(f"\n{text}", end="", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(is_wanted: bool = True) -> Iterator[None]:
    """Show the library's progress on stderr once the block has taken a second."""
    if _is_quiet or not is_wanted or not sys.stderr.isatty():
        yield
        return
    import threading

    timer = threading.Timer(_PATIENCE, _start_bar, [time.monotonic()])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        stop_progress()


def _start_bar(started: float) -> None:
    global _bar
    from rich import columns, console, live, progress_bar, text

    from dnaclass.runtime.process import progress

    def drawn() -> columns.Columns:
        task = text.Text(f"{printable(progress.task)} ({time.monotonic() - started:.0f} s)")
        share = f"{min(1, progress.done / total):.0%}" if (total := progress.total or None) else ""
        return columns.Columns([task, progress_bar.ProgressBar(total, progress.done, 30), share])

    screen = console.Console(stderr=True)
    _bar = live.Live(console=screen, transient=True, redirect_stdout=False, get_renderable=drawn)
    _bar.start()


def stop_progress() -> None:
    """Give the terminal its cursor back."""
    if _bar is not None:
        _bar.stop()
