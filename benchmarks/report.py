"""What the benchmark scripts share: their options, and Markdown printed a row at a time."""

import argparse
import os
import platform
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.processes import CommandError
from benchmarks.workspace import MissingError


def option_parser(description: str | None, *, peers: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name holds TEXT")
    if peers:
        parser.add_argument("--no-peers", action="store_true", help="run dnaclass alone")
    return parser


def add_timing_options(parser: argparse.ArgumentParser, repeats: int) -> None:
    parser.add_argument("--repeats", type=int, default=repeats, help="runs behind each median")
    parser.add_argument("--scale", type=float, default=1, help="factor on the inputs' sizes")


def verdict(met: bool) -> str:
    return ", met" if met else ", MISSED"


def goal_cells(
    score: float, target: float | None, aim: float | None, style: str = "{}"
) -> dict[str, str]:
    goals = {"Target": target, "Aim": aim}
    return {
        column: style.format(goal) + verdict(score >= goal)
        for column, goal in goals.items()
        if goal
    }


def add_entry(cells: dict[str, str], column: str, name: str) -> None:
    """Begin another `name: ...` in a cell that may list several."""
    cells[column] = f"{cells[column]}; {name}:" if column in cells else f"{name}:"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = name[1] if name else platform.machine()
    return f"{processor}, {os.cpu_count()} CPUs, Python {platform.python_version()}"


class Report:
    """Tables on stdout, followed by the reason for each thing skipped or failed."""

    def __init__(self, only: str) -> None:
        self.only = only.casefold()
        self.matched = False
        self.problems: list[str] = []
        self.failed = False
        self.columns: tuple[str, ...] = ()
        self.heading_due = False
        print(hardware())

    def wants(self, name: str) -> bool:
        wanted = self.only in name.casefold()
        self.matched |= wanted
        return wanted

    def table(self, *columns: str) -> None:
        """Begin a table. It is printed only if it gets a row."""
        self.columns, self.heading_due = columns, True

    @contextmanager
    def row(self, name: str) -> Iterator[dict[str, str]]:
        """Yield the cells to fill, by column, and print them whatever happens meanwhile."""
        cells = {self.columns[0]: name}
        with self.attempt(cells, self.columns[1]):
            yield cells
        if self.heading_due:
            print(f"\n| {' | '.join(self.columns)} |\n{'|---' * len(self.columns)}|")
            self.heading_due = False
        print(f"| {' | '.join(cells.get(column, '') for column in self.columns)} |", flush=True)

    @contextmanager
    def attempt(self, cells: dict[str, str], column: str) -> Iterator[None]:
        """Turn a missing prerequisite or a failed command into a note in `column`."""
        try:
            yield
        except (MissingError, CommandError) as error:
            failed = isinstance(error, CommandError)
            self.failed |= failed
            if str(error) not in self.problems:
                self.problems.append(str(error))
            note = f"{'FAILED' if failed else 'skipped'} [{self.problems.index(str(error)) + 1}]"
            cells[column] = f"{cells.get(column, '')} {note}".strip()

    def finish(self) -> None:
        for number, problem in enumerate(self.problems, 1):
            print(f"\n[{number}]\n\n{textwrap.indent(problem.strip(), '    ')}")
        if not self.matched:
            sys.exit(f"No row's name holds {self.only!r}.")
        sys.exit(int(self.failed))
