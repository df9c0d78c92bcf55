"""Decide which inputs and which model a command means."""

import glob
import os
import select
import stat
import sys
from collections.abc import Sequence

import click

from dnaclass import api
from dnaclass.cli import terminal
from dnaclass.cli.options import reading_options
from dnaclass.errors import DnaclassError, UsageError, some
from dnaclass.io.folders import expand_folders
from dnaclass.io.stream import Source
from dnaclass.jobs.compare import training_source

DEFAULT_MODEL = "model.dnaclass"
_PATIENCE = 1.0  # seconds of silence on standard input before saying that we wait


def named_sources(inputs: Sequence[str], labelled: bool = False) -> list[Source]:
    """With `labelled`, NAME=PATH gives a file's class, unless a file has that very name."""
    sources = []
    for argument in inputs:
        name, equals, path = argument.partition("=")
        if labelled and equals and name and path and not os.path.exists(argument):
            sources.append(Source(os.path.expanduser(path), name, **reading_options()))
        else:
            sources.append(Source(argument, **reading_options()))
    paths = [source.path for source in sources]
    if paths.count("-") > 1:
        raise UsageError("standard input (-) can be read only once.")
    for path in paths:  # a slip in the last name must not cost the work on the others
        if path != "-" and not os.path.exists(path):
            raise DnaclassError(f"cannot read {path}: there is no such file.")
    return expand_folders(sources)


def paths_of(sources: Sequence[Source]) -> list[str | None]:
    return [path for source in sources for path in (source.path, source.genome)]


def sources_or_stdin(inputs: Sequence[str], labelled: bool = False) -> list[Source]:
    """On a terminal with no input, show the usage."""
    if inputs:
        return named_sources(inputs, labelled)
    if sys.stdin is None or sys.stdin.isatty():
        raise click.exceptions.NoArgsIsHelpError(click.get_current_context())
    _await_stdin()
    return named_sources(["-"])


def sources_or_contest(inputs: Sequence[str], contest: bool, labelled: bool) -> list[Source]:
    """No sources mean the contest's. An empty pipe does not: a filter may have matched nothing."""
    if contest and inputs:
        raise UsageError("give --contest or inputs of your own, not both.")
    if inputs or contest or sys.stdin is None:
        return named_sources(inputs, labelled)
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)):
        return []
    _await_stdin(", or --contest for the contest's sequences")
    if not sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        remedy = "Name a file, or give --contest for the contest's sequences."
        if labelled:
            raise DnaclassError(f"standard input is empty, so there is nothing to learn. {remedy}")
        terminal.warn(f"standard input is empty, so there are no rows. {remedy}")
    return named_sources(["-"])


def _await_stdin(alternative: str = "") -> None:
    if not select.select([sys.stdin], [], [], _PATIENCE)[0]:
        terminal.inform(f"Waiting for standard input (or name a file{alternative})...")


def model_path(named: str | None) -> str | None:
    """None means the contest model."""
    if named or os.path.exists(DEFAULT_MODEL):
        return named or DEFAULT_MODEL
    if others := sorted(glob.glob("*.dnaclass")):
        raise DnaclassError(
            f"there is no {DEFAULT_MODEL} here, but there is {some(others, 20)}. "
            "Name the model with -m."
        )
    return None


def open_model(path: str | None) -> tuple[api.Model, str]:
    """The model, and how to name it."""
    if path:
        return api.load(path), path
    model = api.train(training_source(), threads=1)
    return model, "the contest model (A1-A20; `dnaclass train` makes your own)"
