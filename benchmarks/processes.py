"""Run a command as a whole process, and measure it."""

import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.workspace import MissingError, require, scratch_folder

THREADS = 2

Command = tuple[str | int | Path, ...]


class CommandError(Exception):
    """A command failed, or its output is not what was asked for."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float = 0.0


def system_program(name: str, package: str) -> str:
    if path := shutil.which(name):
        return path
    raise MissingError(f"{name} is absent (apt install {package})")


def python_program(name: str, package: str) -> Path:
    return require(Path(sys.executable).parent / name, f"pip install {package}")


def shell_text(command: Command) -> str:
    return shlex.join(map(str, command))


def one_after_another(*commands: Command) -> Command:
    return ("sh", "-c", " && ".join(map(shell_text, commands)))


def piped_from(path: Path, command: Command) -> Command:
    return ("sh", "-c", f"{shell_text(('cat', path))} | {shell_text(command)}")


def run(command: Command, output: Path = Path(os.devnull)) -> Cost:
    """Run once in an empty folder, which is then deleted with whatever was written there."""
    # GNU time, because a direct child of this process would inherit its peak memory.
    timer = system_program("time", "time")
    with scratch_folder() as scratch, output.open("wb") as stdout:
        peak, folder = Path(scratch, "peak"), Path(scratch, "run")
        folder.mkdir()
        start = time.perf_counter()
        result = subprocess.run(
            [timer, "--format=%M %U %S", f"--output={peak}", *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            cwd=folder,
            check=False,
        )
        seconds = time.perf_counter() - start
        stderr = result.stderr.decode(errors="replace")
        # kmertools reports its failures with status 0.
        if result.returncode or re.search("^Error:", stderr, re.MULTILINE):
            raise CommandError(f"{shell_text(command)}\nstatus {result.returncode}\n{stderr}")
        kibibytes, user, system = map(float, peak.read_text().split())
        return Cost(seconds, kibibytes * 1024 / 1e6, user + system)


def measure(commands: list[Command], repeats: int) -> list[Cost]:
    """Each one's median time and highest peak. They take turns, so a slow spell hits all alike."""
    rounds = [[run(command) for command in commands] for _ in range(repeats)]
    return [
        Cost(
            statistics.median(c.seconds for c in costs),
            max(c.megabytes for c in costs),
            statistics.median(c.cpu_seconds for c in costs),
        )
        for costs in zip(*rounds, strict=True)
    ]


def output_lines(command: Command) -> list[str]:
    with scratch_folder() as folder:
        output = Path(folder, "output")
        run(command, output)
        return output.read_text(encoding="utf-8").splitlines()
