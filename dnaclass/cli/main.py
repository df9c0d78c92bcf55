"""The `dnaclass` command: its subcommands, and how a run ends.

Command modules import the library only when they run, so that --help does not wait for NumPy.
"""

import contextlib
import gc
import io
import os
import sys
from signal import SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU
from typing import Any, NoReturn

import click

from dnaclass import __version__
from dnaclass.cli import terminal
from dnaclass.cli.classify import classify
from dnaclass.cli.compare import compare
from dnaclass.cli.evaluate import evaluate
from dnaclass.cli.explain import explain
from dnaclass.cli.features import features, shard
from dnaclass.cli.filter import filter
from dnaclass.cli.inspect import inspect
from dnaclass.cli.profile import profile
from dnaclass.cli.train import train
from dnaclass.errors import DnaclassError, UsageError, printable
from dnaclass.runtime.process import end_on

_BLAS_THREADS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Schedulers warn of a time limit with the last three.
_STOPS = (SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU)
_COMMANDS = [train, classify, profile, filter, compare, evaluate, explain, features, inspect, shard]
# What other tools call the same jobs.
_SYNONYMS = {
    "train": "fit learn build index cv lda qda",
    "classify": "predict assign call run query search identify split sort sintax",
    "compare": "diff contest demo",
    "evaluate": "test score validate accuracy assess benchmark",
    "features": "count kmers composition extract tabulate",
    "inspect": "show info describe summary view",
    "profile": "abundance abundances report quantify",
    "filter": "remove deplete decontaminate clean",
    "explain": "why interpret",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        word = args[0]
        if word in self.commands or word.startswith("-") or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        if word == "help" and args[1:2] not in ([], ["help"], ["-h"], ["--help"]):
            return self.resolve_command(ctx, [args[1], "--help"])
        if word == "help":
            click.echo(ctx.get_help())
            ctx.exit()
        ctx.fail(f"there is no command {word!r}. {self._suggestion(word)}")

    def _suggestion(self, word: str) -> str:
        import difflib
        import shlex

        shown = [name for name, command in self.commands.items() if not command.hidden]
        meanings = {each: name for name in shown for each in [name, *_SYNONYMS[name].split()]}
        if os.path.isfile(word):
            return f"For a file: dnaclass classify {shlex.quote(printable(word))}"
        if close := difflib.get_close_matches(word.lower(), meanings, 1, 0.7):
            return f"Did you mean `dnaclass {meanings[close[0]]}`?"
        return f"The commands are {', '.join(shown)}."


class _Messages(io.FileIO):
    """Standard error. The work goes on even if nobody can be told about it."""

    def write(self, data: Any) -> int:
        with contextlib.suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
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
    if drafts := sys.modules.get("dnaclass.io.outputs"):
        with contextlib.suppress(AttributeError):  # if it is still being imported
            drafts.discard_unfinished()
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
    except BrokenPipeError:  # the reader of the rows has had enough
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
            setattr(sys, name, open(os.open(os.devnull, os.O_WRONLY), "w", closefd=False))  # noqa: SIM115
    messages = io.BufferedWriter(_Messages(sys.stderr.fileno(), "w", closefd=False))
    sys.stderr = io.TextIOWrapper(messages, sys.stderr.encoding, "backslashreplace", None, True)
    # --threads is the only parallelism; BLAS reads these when NumPy loads.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    end_on(_STOPS, _interrupt)
    _exit_now(_status())
