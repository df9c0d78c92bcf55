"""Options that several commands share, and help that lists options under headings."""

from collections.abc import Callable
from typing import Any, TypeAlias

import click

from dnaclass.families.registry import methods
from dnaclass.settings import CHOICES

Decorator: TypeAlias = Callable[[Any], Any]

FILE = click.Path(allow_dash=True, readable=False)  # the readers word their own errors
METHOD = click.Choice(methods())


class _HeadedOption(click.Option):
    def __init__(self, *names: Any, heading: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "General"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def option(*names: str, **settings: Any) -> Callable[[str], Decorator]:
    """An option that has yet to be put under a heading."""
    return lambda heading: click.option(*names, cls=_HeadedOption, heading=heading, **settings)


def flag(*names: str, help: str) -> Callable[[str], Decorator]:
    return option(*names, is_flag=True, help=help)


def choice(name: str, help: str) -> Callable[[str], Decorator]:
    return option(f"--{name}", type=click.Choice(CHOICES[name]), help=help)


def section(heading: str, *options: Callable[[str], Decorator]) -> Decorator:
    def decorate(function: Any) -> Any:
        for each in reversed(options):
            function = each(heading)(function)
        return function

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that the library's defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def _start_messages(_: click.Context, __: click.Parameter, quiet: bool) -> None:
    from dnaclass.cli import terminal

    terminal.start_messages(quiet)


inputs = click.argument("inputs", nargs=-1, type=FILE, metavar="[INPUT]...")
model = option(
    "-m", "--model", type=FILE, help="The model. Default: model.dnaclass, else the contest model."
)
output = option("-o", "--output", type=FILE, help="Write here; .gz, .bz2, .xz and .zst compress.")
row_format = option(
    "--format",
    type=click.Choice(["table", "tsv", "csv", "jsonl"]),
    help="Default: table on a terminal, else by the extension of -o, else tsv.",
)
summary_format = option(
    "--format", type=click.Choice(["table", "json"]), help="Default: table, or json for -o X.json."
)
no_header = flag("--no-header", help="Leave out the header row.")
method = option("--method", type=METHOD, help="Default: the model's primary method.")
strand = choice("strand", "both: a sequence and its reverse complement get one answer.")
id_column = option("--id-column", metavar="NAME", help="Default: id, else the row number.")
min_confidence = option(
    "--min-confidence", type=float, metavar="P", help="Below this: unclassified, low-confidence."
)
min_length = option(
    "--min-length", type=int, metavar="N", help="Below this: unclassified, too-short."
)
keep_outliers = flag("--keep-outliers", help="Give a class even to records that fit none.")
threads = option(
    "-t",
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Default: the available CPUs.",
)
quiet = option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_start_messages,
    help="Print only warnings and errors on stderr.",
)
labelling = section(
    "Labels (default: NAME=PATH, class=A in headers, file names, or the field after the ID)",
    option("--labels", type=FILE, metavar="TABLE", help="A table of IDs and their classes."),
    option("--label-regex", metavar="REGEX", help="Its first group in the header is the class."),
    option("--label-column", metavar="NAME", help="A table's column of classes. Default: class."),
    option("--rank", type=int, metavar="N", help="Cut lineages (a; b; c) after the Nth field."),
)
pictures = section(
    "Pictures",
    option("--plot", type=FILE, help="Draw a figure: .png, .svg or .pdf."),
    option("--report", type=FILE, help="Write one offline HTML page of figures and tables."),
)
general = section("General", threads, quiet)
