"""dnaclass, driven from outside as a user would drive it."""

import csv
import functools
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import THREADS, Command, Cost, output_lines, python_program, run
from benchmarks.workspace import scratch_folder

FISHER = "-k 4 --method fisher"


class Model(NamedTuple):
    path: Path
    cost: Cost


def dnaclass(*arguments: str | int | Path) -> Command:
    return (python_program("dnaclass", "-e ."), *arguments)


def threaded(job: str, *arguments: str | int | Path, threads: int = THREADS) -> Command:
    return dnaclass(job, "--threads", threads, *arguments)


def python_api(statement: str) -> Command:
    return (sys.executable, "-c", f"import dnaclass; {statement}")


# Models last for one run only: one left by an earlier version of the code would mislead.
_model_folder = functools.cache(scratch_folder)


@functools.cache
def trained(training: Path, options: str = "") -> Model:
    path = Path(_model_folder().name, f"{trained.cache_info().misses}.dnaclass")
    return Model(path, run(dnaclass("train", *options.split(), training, "-o", path)))


def classified(model: Model, path: Path) -> list[dict[str, str]]:
    """The rows that `dnaclass classify` prints."""
    lines = output_lines(dnaclass("classify", "-m", model.path, "--format", "tsv", path))
    return list(csv.DictReader(lines, delimiter="\t"))
