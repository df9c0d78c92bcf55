"""The options that commands share, and their headings in --help."""

from collections.abc import Callable
from typing import Any, TypeAlias

import click

from dnaclass.cli import terminal
from dnaclass.errors import UsageError
from dnaclass.settings import CHOICES, METHODS

PANELS = {
    "classify": ("classes", "confidence", "ranks", "data"),
    "compare": ("data", "close-up", "margins", "disputes"),
    "evaluate": ("confusion", "roc", "precision-recall", "calibration", "coverage", "ranks"),
}
ALL = "all"
_KEY = "dnaclass.panels"


def _remember_panels(context: click.Context, _: click.Parameter, value: str | None) -> None:
    """The option's callback. It is checked here, so that a slip does not cost a whole run."""
    names = [name.strip().casefold() for name in (value or "").split(",") if name.strip()]
    known = (*PANELS.get(context.command.name or "", ()), ALL)
    if not set(names) <= set(known):
        raise UsageError(f"--panel takes {', '.join(known)}, not {value}.")
    context.meta[_KEY] = list(known[:-1] if ALL in names else dict.fromkeys(names))


def chosen_panels(plot: str | None) -> list[str]:
    names: list[str] = click.get_current_context().meta.get(_KEY, [])
    if names and not plot:
        raise UsageError("--panel needs --plot.")
    return names


Decorator: TypeAlias = Callable[[Any], Any]

FILE = click.Path(allow_dash=True, readable=False)  # the readers word their own errors
TEXTBOOK = "Textbook (discriminant analysis)"
PATTERNS = "Patterns (words and motifs)"
LINEAGES = "Genomes and amplicons"
_READING = "Reading tables and intervals"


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
        for heading in sorted(sections, key=lambda name: (name == "General", name == _READING)):
            with formatter.section(heading):
                formatter.write_dl(sections[heading], col_max=26)


def option(*names: str, **settings: Any) -> Callable[[str], Decorator]:
    """An option that has yet to be put under a heading."""
    return lambda heading: click.option(*names, cls=_HeadedOption, heading=heading, **settings)


def flag(*names: str, help: str) -> Callable[[str], Decorator]:
    return option(*names, is_flag=True, help=help)


def choice(name: str, help: str) -> Callable[[str], Decorator]:
    return option(f"--{name}", type=click.Choice(CHOICES[name]), help=help)


def methods(help: str) -> Callable[[str], Decorator]:
    """Plain text: the library folds its case, splits it at commas, and checks names and number."""

    def completed(_: click.Context, __: click.Parameter, incomplete: str) -> list[str]:
        before, comma, last = incomplete.rpartition(",")
        return [before + comma + name for name in METHODS if name.startswith(last.lower())]

    return option(
        "--method", multiple=True, metavar=f"[{'|'.join(METHODS)}]", shell_complete=completed,
        callback=lambda _, __, names: ",".join(names) or None, help=help,
    )  # fmt: skip


def section(heading: str, *options: Callable[[str], Decorator]) -> Decorator:
    def decorate(function: Any) -> Any:
        for each in reversed(options):
            function = each(heading)(function)
        return function

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that the library's defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def _reading_option(name: str, help: str, metavar: str = "NAME") -> Callable[[str], Decorator]:
    """Its value goes to the sources, past the command."""

    def keep(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
        context.meta.setdefault(_READING, {})[parameter.name] = value

    return option(name, metavar=metavar, expose_value=False, callback=keep, help=help)


def reading_options() -> dict[str, Any]:
    """The running command's options that are fields of a source."""
    return dict(click.get_current_context().meta.get(_READING, {}))


def inputs(command: Any) -> Any:
    with_options = section(
        _READING,
        _reading_option("--sequence-column", "Default: the one column that holds DNA."),
        _reading_option("--sheet", "Of a workbook. Default: the one with data."),
        _reading_option("--encoding", "Such as gbk or cp1252. Default: by the content."),
        _reading_option("--genome", "Whose intervals a BED or narrowPeak input names.", "FASTA"),
    )(command)
    return click.argument("inputs", nargs=-1, type=FILE, metavar="[INPUT]...")(with_options)


def formats(
    *more: str, default: str = "table on a terminal, else tsv"
) -> Callable[[str], Decorator]:
    names = ["table", "tsv", "csv", "jsonl", "json", "xlsx", "markdown", "latex", *more]
    return option(
        "--format",
        type=click.Choice(names, case_sensitive=False),
        metavar="FORMAT",
        help=f"{', '.join(names)}. Default: by the name of -o, else {default}.",
    )


model = option(
    "-m", "--model", type=FILE, help="The model. Default: model.dnaclass, else the contest model."
)
output = option("-o", "--output", type=FILE, help="Write here; .gz, .bz2, .xz and .zst compress.")
row_format = formats()
summary_format = formats(default="table")
with_filename = flag("--with-filename", help="Add the column `file`.")
rank = option("--rank", metavar="N|NAME", help="Cut lineages at this rank, such as 6 or genus.")
no_header = flag("--no-header", help="Leave out the header row.")
method = methods("Default: the model's primary method.")
positive = option("--positive", metavar="CLASS", help="Of two. Default: the rarer in training.")
strand = choice("strand", "both: a sequence and its reverse complement get one answer.")
id_column = option("--id-column", metavar="NAME", help="Default: id, else the rows' numbers.")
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
    callback=lambda _, __, quiet: terminal.start_messages(quiet),
    help="Print only warnings and errors on stderr.",
)
taxonomy = option(
    "--taxonomy", type=FILE, metavar="DIR", help="NCBI's taxdump, for labels that are taxids."
)
labelling = section(
    "Labels (default: NAME=PATH, class=A in headers, file names, or the field after the ID)",
    option("--labels", type=FILE, metavar="TABLE", help="A table of IDs and their classes."),
    option("--label-regex", metavar="REGEX", help="Its first group in the header is the class."),
    option("--label-column", metavar="NAME", help="A table's column of classes. Default: class."),
)
pictures = section(
    "Pictures",
    option("--plot", type=FILE, help="Draw a figure: .png, .svg or .pdf."),
    option(
        "--panel",
        metavar="NAME,...",
        expose_value=False,
        callback=_remember_panels,
        help="What --plot draws, such as roc, or all.",
    ),
    option("--report", type=FILE, help="Write one offline HTML page of figures and tables."),
)
general = section("General", threads, quiet)
