"""dnaclass profile"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, flag, option, section
from dnaclass.settings import require

if TYPE_CHECKING:
    from dnaclass.jobs.profile import Profile, Profiling


@click.command(cls=shared.Command, short_help="Say what each sample consists of.")
@shared.inputs
@section(
    "Common",
    shared.model,
    shared.output,
    flag("--paired", help="The inputs are pairs of reads: R1 R2 for each sample."),
    option("--counts", type=FILE, help="A table of the ASVs' counts: TSV, BIOM, .qza or DADA2's."),
    shared.rank,
    shared.method,
)
@section("When not to answer", shared.min_confidence, shared.min_length, shared.keep_outliers)
@section(
    "Output",
    shared.formats("kraken"),
    flag("--wide", help="A row for each class, and a column for each sample."),
    shared.choice("value", "What the cells of --wide hold. Default: share."),
    shared.no_header,
)
@section(
    "Pictures",
    option("--plot", type=FILE, help="Draw a stacked bar for each sample: .png, .svg or .pdf."),
    option("--report", type=FILE, help="Write one offline HTML page of the figure and tables."),
)
@shared.general
def profile(
    inputs: tuple[str, ...], model: str | None, output: str | None, format: str | None,
    no_header: bool, plot: str | None, report: str | None, counts: str | None, **given: Any,
) -> None:  # fmt: skip
    """Count each sample's records and bases by class, and estimate each class's share.

    An INPUT is one sample, as a path or as NAME=PATH. With --counts, it holds the ASVs.

    \b
    Examples:
      dnaclass profile gut.fq.gz soil.fq.gz --plot shares.png
      dnaclass profile --paired gut_R1.fq.gz gut_R2.fq.gz -o gut.kreport
      dnaclass profile asvs.fasta --counts table.biom --rank genus --wide -o genera.csv
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.io.stream import Source
    from dnaclass.jobs.profile import ProfileOptions, Profiling

    given["counts"] = counts and Source(counts, **shared.reading_options())
    options = ProfileOptions(**shared.given(given))
    options.classifying()  # bad usage comes before any waiting for input
    sources = (choose.named_sources if counts else choose.sources_or_stdin)(inputs, labelled=True)
    path = choose.model_path(model)
    refuse_overlap([output or "-", plot, report], [path, counts, *choose.paths_of(sources)])
    format = results.format_name(format, output, more=["kraken"])
    require(format != "kraken" or not options.wide, "--wide cannot go with the kraken format")
    fitted, name = choose.open_model(path)
    job = Profiling(fitted, options, sources)
    terminal.inform(f"Profiling with {name}, method {options.method or fitted.primary}.")
    with contextlib.ExitStack() as stack:
        draw = stack.enter_context(results.open_pictures(plot, report))
        write = stack.enter_context(
            _open_reports(job, output)
            if format == "kraken"
            else _open_table(job, output, format, no_header)
        )
        profiles = list(job.profiles)
        if plot or report:
            from dnaclass.report.profiles import ProfileView

            draw(ProfileView(job, profiles))
        write(profiles)


@contextlib.contextmanager
def _open_table(
    job: "Profiling", output: str | None, format: str, no_header: bool
) -> Iterator[Callable[[Sequence["Profile"]], None]]:
    from dnaclass.cli.results import open_rows
    from dnaclass.io.outputs import reader_may_leave

    with open_rows(output, job.columns(), format, no_header) as writer:

        def write(profiles: Sequence["Profile"]) -> None:
            with reader_may_leave():
                for values in job.values(profiles):
                    writer.write(writer.render(values))

        yield write


@contextlib.contextmanager
def _open_reports(
    job: "Profiling", output: str | None
) -> Iterator[Callable[[Sequence["Profile"]], None]]:
    """Kraken 2's report holds one sample, so several go into a folder."""
    from dnaclass.io.outputs import named_format, open_output, reader_may_leave, writing
    from dnaclass.io.split import file_names

    def write_each(profiles: Sequence["Profile"]) -> None:
        for profile, name in zip(profiles, file_names(job.samples), strict=True):
            with open_output(os.path.join(folder, f"{name}.kreport")) as file:
                file.write(job.kraken_report(profile))

    folder = output or ""
    if len(job.samples) == 1 and not (os.path.isdir(folder) or folder.endswith(os.sep)):
        with open_output(output) as file, reader_may_leave(), terminal.progress_bar():
            yield lambda profiles: file.writelines(map(job.kraken_report, profiles))
        return
    require(
        folder not in ("", "-") and not named_format(folder),
        "Kraken 2's report holds one sample. For several, name a folder: --format kraken -o DIR",
    )
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
    with terminal.progress_bar():
        yield write_each
