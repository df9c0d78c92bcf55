"""dnaclass train"""

import contextlib
import os
from typing import TYPE_CHECKING, Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, choice, flag, option, section
from dnaclass.errors import DnaclassError, counted, some
from dnaclass.settings import MAX_K, TrainOptions, fraction

if TYPE_CHECKING:
    from dnaclass.api import Model

_POOR_ACCURACY = 0.9
_MOSTLY_MISSED = 0.5


@click.command(cls=shared.Command, short_help="Learn classes from labelled records.")
@shared.inputs
@section(
    "Common",
    option("-o", "--output", type=FILE, help="The model to write. Default: model.dnaclass."),
    flag("--auto", help="Choose features, strand and method by cross-validation."),
    choice("task", "What the classes are; implies --auto. Default: from the sequences."),
    shared.methods("Repeatable. Default: euclid, mahalanobis and fisher."),
    option("--subset", type=FILE, help="Train only on the IDs listed in this file."),
    option("--prior", metavar="PRIOR", help="proportional, equal, A=1/3,B=2/3, or 1/3,2/3."),
)
@shared.labelling
@section(
    shared.TEXTBOOK,
    flag("--contest", help="Use the contest's A1-A20, even if input is piped in."),
    option("--columns", metavar="A,B,...", help="The features; text gives a factor."),
    shared.id_column,
    choice("missing", "omit: drop rows with a missing value or label. Default: error."),
    option("--select", type=int, metavar="N", help="Keep the N best features, by Wilks' lambda."),
    choice("covariance", "For mahalanobis. Default: each class's own."),
    choice("estimator", "t and mve resist outlying records. Default: moment."),
    option("--nu", type=float, help="Degrees of freedom of t. Default: 5."),
    option("--shrinkage", type=float, metavar="0..1", help="Default: chosen from the data."),
    option("--tol", type=float, help="Below this, a direction has no spread. Default: 1e-4."),
)
@section(
    shared.PATTERNS,
    option("-k", multiple=True, metavar="K", help=f"Add k-mers, 1-{MAX_K}: 3, 2-4. Repeatable."),
    shared.strand,
    option("--fragment", type=int, metavar="N", help="Cut records into pieces of N bases."),
    option(
        "--gapped", multiple=True, metavar="PATTERN", help="Add gapped k-mers, such as 1101011."
    ),
    option(
        "--positional",
        multiple=True,
        metavar="K[:BIN]",
        help="Add k-mers at each position, or in bins of BIN positions.",
    ),
    shared.positive,
)
@section(shared.LINEAGES, shared.taxonomy, shared.rank)
@section(
    "Validation",
    option(
        "--outlier-rate",
        type=float,
        metavar="RATE",
        help="Refuse records that fit worse than all but RATE. Default: 0.01 with --auto, else 0.",
    ),
    option("--seed", type=int, help="For folds, samples and mve. Default: 0."),
    option("--folds", metavar="N|loo", help="Default: leave-one-out on small sets, else 5."),
    option("--holdout", type=fraction, help="Validate on this share instead, such as 1/3."),
    option("--groups", type=FILE, metavar="TABLE", help="IDs and groups; a group shares a fold."),
    option("--cv-output", type=FILE, help="Write each record's held-out row."),
)
@shared.general
def train(
    inputs: tuple[str, ...], output: str | None, contest: bool, cv_output: str | None, **given: Any
) -> None:
    """Fit a model to labelled sequences or table rows, cross-validate it, and save it.

    An INPUT is a path or NAME=PATH. With none, the contest's A1-A20 are used.

    \b
    Examples:
      dnaclass train data/iris.csv --label-column Species --method lda   textbook
      dnaclass train --auto bound.fa unbound.fa                          patterns
      dnaclass train --task genomes ecoli.fa saureus.fa                  genomes
      dnaclass train 16S.fasta --labels taxonomy.tsv                     amplicons
    """
    from dnaclass import api
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.jobs.compare import training_source

    given = shared.given(given)
    TrainOptions(**given)  # bad usage comes before any waiting for input
    sources, path = choose.sources_or_contest(inputs, contest, True), output or choose.DEFAULT_MODEL
    tables = [given.get(name) for name in ("labels", "groups", "subset")]
    refuse_overlap([path, cv_output], [*tables, *choose.paths_of(sources)])
    format = results.format_name(None, cv_output)
    if not sources:
        terminal.inform("Training on the contest's A1-A20. For your own: dnaclass train FILE")
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(results.open_model_file(path))
        with terminal.progress_bar():
            model = api.train(sources or training_source(), keep_held_out=bool(cv_output), **given)
        replaced = _replaced(path)
        is_contest = not sources or model.provenance.has_contest_numbers
        if replaced and is_contest and not output and not replaced[1]:
            raise DnaclassError(
                f"the contest's model would replace {path} ({replaced[0]}). "
                f"Name the file to write with -o, such as -o contest.dnaclass."
            )
        model.write(file)
        file.flush()
        if cv_output:
            results.write_rows(cv_output, model.held_out_columns(), format, [model.held_out])
    _summarise(model)
    terminal.inform(f"Wrote {path}" + (f", replacing {replaced[0]}." if replaced else "."))


def _replaced(path: str) -> tuple[str, bool] | None:
    """What is at `path` now, and whether it is a contest model."""
    from dnaclass.model.fitted import load_model

    if not os.path.isfile(path) or not os.path.getsize(path):
        return None
    try:
        old = load_model(path)
    except DnaclassError:
        return "a file that was no readable model", False
    inputs = "the contest's A1-A20" if old.provenance.is_contest else some(old.provenance.inputs)
    return f"a model of {some(old.classes)} from {inputs}", old.provenance.is_contest


def _summarise(model: "Model") -> None:
    from dnaclass.jobs.inspect import class_sizes, validation_paragraphs

    terminal.inform(f"Labels from {model.provenance.labels}.")
    terminal.inform(class_sizes(model))
    for note in model.notes:
        if not note.is_warning:  # training has logged those
            terminal.inform(note.text)
    terminal.inform_paragraphs(validation_paragraphs(model))
    held_out = model.validation.scored[model.primary]
    kind = model.validation.kind.replace(" ", "-")
    recalls = zip(model.classes, held_out.recall, strict=True)
    if not model.ranks and (
        missed := [
            f"{name} ({share:.0%} found)" for name, share in recalls if share < _MOSTLY_MISSED
        ]
    ):
        terminal.warn(
            f"{model.primary} mostly misses {counted(len(missed), 'class')} in {kind} records: "
            f"{some(missed)}."
        )
    can_do_better = model.takes_sequences and model.is_forced_choice
    if can_do_better and held_out.balanced_accuracy < _POOR_ACCURACY:
        terminal.inform("Held-out accuracy is poor; `dnaclass train --auto` tries richer features.")
