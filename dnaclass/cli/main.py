"""The `dnaclass` command: its subcommands, and how a run ends.

Command modules import the library only when they run, so that --help does not wait for NumPy.
"""

import contextlib
import gc
import os
import signal
import sys
from typing import NoReturn

import click

from dnaclass import __version__
from dnaclass.cli import terminal
from dnaclass.cli.classify import classify
from dnaclass.cli.compare import compare
from dnaclass.cli.evaluate import evaluate
from dnaclass.cli.features import features
from dnaclass.cli.inspect import inspect
from dnaclass.cli.train import train
from dnaclass.errors import DnaclassError, UsageError

_BLAS_THREADS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class _InListedOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InListedOrder,
    commands=[train, classify, compare, evaluate, features, inspect],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="dnaclass")
def main() -> None:
    """Learn classes from labelled DNA, and classify new sequences by discriminant analysis.

    \b
    Examples:
      dnaclass compare                            the textbook's contest case
      dnaclass train --auto ecoli.fa saureus.fa   learn two classes
      dnaclass classify reads.fastq.gz            one row for each read
    """


def _exit_now(status: int) -> NoReturn:
    """Neither worker threads nor the unloading of large libraries are worth waiting for."""
    with contextlib.suppress(OSError, RuntimeError):
        terminal.stop_progress()
        sys.stderr.flush()
    os._exit(status)


def _interrupt(number: int, _: object) -> NoReturn:
    # Raising instead could be swallowed by a callback inside the compiler.
    if outputs := sys.modules.get("dnaclass.formats.outputs"):
        with contextlib.suppress(AttributeError):  # if it is still being imported
            outputs.discard_unfinished()
    _exit_now(128 + number)


def _status() -> int:
    try:
        with main.make_context("dnaclass", sys.argv[1:]) as context:
            main.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BrokenPipeError:
        return 0
    except MemoryError:
        terminal.say("Error: out of memory. Use a smaller -k, fewer --threads or less input.")
        return 1
    except (DnaclassError, OSError) as error:
        terminal.say(f"Error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    return 0


def run() -> NoReturn:
    if "_DNACLASS_COMPLETE" in os.environ:
        main(prog_name="dnaclass")
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by 2>&-
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    # --threads is the only parallelism; BLAS reads these when NumPy loads.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    _exit_now(_status())
