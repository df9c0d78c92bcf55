"""dnaclass evaluate"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import section
from dnaclass.io.paragraphs import Paragraph, Table, percent
from dnaclass.settings import EvaluateOptions

_FULL_MATRIX = 12  # more classes than this are shown by their worst cases
_WORST = 15


@click.command(cls=shared.Command, short_help="Score a model on labelled records.")
@shared.inputs
@section(
    "Common", shared.model, shared.method, shared.output, shared.summary_format, shared.id_column
)
@shared.labelling
@section(shared.PATTERNS, shared.positive)
@section(shared.LINEAGES, shared.taxonomy, shared.rank)
@section("When not to answer", shared.min_confidence, shared.min_length, shared.keep_outliers)
@shared.pictures
@shared.general
def evaluate(
    inputs: tuple[str, ...], model: str | None, output: str | None, format: str | None,
    plot: str | None, report: str | None, **given: Any,
) -> None:  # fmt: skip
    """Score a model on labelled records: accuracy, MCC, precision, recall and confusions.

    \b
    Examples:
      dnaclass evaluate test.fasta
      dnaclass evaluate ecoli=other_ecoli.fq saureus=other_saureus.fq --report check.html
      dnaclass evaluate test.csv --format json
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.jobs import evaluate as evaluation

    options = EvaluateOptions(**shared.given(given))
    sources, path = choose.sources_or_stdin(inputs, labelled=True), choose.model_path(model)
    refuse_overlap(
        [output or "-", plot, report], [path, given["labels"], *choose.paths_of(sources)]
    )
    fitted, name = choose.open_model(path)
    terminal.inform(f"Evaluating {name}, method {options.method or fitted.primary}.")
    with results.open_summary(output, format) as write, results.open_pictures(plot, report) as draw:
        with terminal.progress_bar():
            found = evaluation.evaluate(fitted, sources, options)
        if plot or report:
            from dnaclass.report.views import EvaluateView

            draw(EvaluateView(found))
        write(facts := found.as_json(), [*evaluation.measure_tables(facts), *_by_class(facts)])


def _by_class(found: dict[str, Any]) -> Iterator[Paragraph]:
    classes, confusion = found["classes"], found["confusion"]
    names = list(classes)

    def shown(name: str) -> str:
        """A lineage by its last two ranks."""
        return ";".join(name.split(";")[-2:]) if found["ranks"] else name

    if len(names) > _FULL_MATRIX:
        missed = {n: sum(row.values()) - row.get(n, 0) for n, row in confusion.items()}
        names = [name for name, count in Counter(missed).most_common(_WORST) if count]
        yield f"Of {len(classes):,} classes, those with the most misses (--format json has all):"
    rows = [
        [
            shown(n),
            classes[n]["records"],
            *(percent(classes[n][m]) for m in ("precision", "recall")),
        ]
        for n in names
    ]
    yield Table(["class", "records", "precision", "recall"], rows)
    if len(classes) > _FULL_MATRIX:
        pairs = {(a, b): n for a, row in confusion.items() for b, n in row.items() if a != b}
        rows = [[*map(shown, pair), count] for pair, count in Counter(pairs).most_common(_WORST)]
        yield Table(["label", "most often taken for", "records"], rows)
    else:
        calls = list(dict.fromkeys([*names, *(call for row in confusion.values() for call in row)]))
        rows = [
            [shown(name), *(row.get(call, 0) for call in calls)] for name, row in confusion.items()
        ]
        yield Table(["label \\ nearest", *map(shown, calls)], rows)
