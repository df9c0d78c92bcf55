"""dnaclass profile"""

import os
from collections.abc import Iterator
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
    shared.method,
)
@section(
    shared.LINEAGES,
    shared.rank,
    option("--counts", type=FILE, help="A table of the ASVs' counts: TSV, BIOM, .qza or DADA2's."),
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

    def profiles() -> Iterator["Profile"]:
        """The work starts once the outputs are open."""
        found = list(job.profiles)
        if plot or report:
            from dnaclass.report.bars import ProfileView

            draw(ProfileView(job, found))
        yield from found

    with results.open_pictures(plot, report) as draw:
        if format == "kraken":
            _write_reports(job, output or "", profiles())
        else:
            results.write_rows(output, job.columns(), format, job.values(profiles()), no_header)


def _write_reports(job: "Profiling", output: str, profiles: Iterator["Profile"]) -> None:
    """Kraken 2's report holds one sample, so several go into a folder."""
    from dnaclass.io.outputs import named_format, open_output, reader_may_leave, writing
    from dnaclass.io.split import file_names

    paths = [output or "-"]
    if len(job.samples) != 1 or os.path.isdir(output) or output.endswith(os.sep):
        require(
            output not in ("", "-") and not named_format(output),
            "Kraken 2's report holds one sample. For several, name a folder: "
            "--format kraken -o DIR",
        )
        with writing(output):
            os.makedirs(output, exist_ok=True)
        paths = [os.path.join(output, f"{name}.kreport") for name in file_names(job.samples)]
    for path in paths:
        with open_output(path) as file, reader_may_leave(), terminal.progress_bar():
            file.write(job.kraken_report(next(profiles)))
