"""The columns in which calls are written: our own, QIIME 2's, or one for each rank."""

from collections.abc import Callable, Sequence

import numpy as np

from dnaclass.formats.rows import Column, Values
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts
from dnaclass.jobs.calls import NO_NOTE, NOTES, Calls
from dnaclass.labels.taxonomy import NO_TAXON
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Array, Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions, require

SCORE_DIGITS = 8
_CONFIDENCE_DIGITS = 7

_Field = tuple[Column, Callable[[Calls], Texts | Array]]


@bundle
class RowLayout:
    fields: list[_Field]

    @property
    def columns(self) -> list[Column]:
        return [column for column, _ in self.fields]

    def values(self, calls: Calls) -> Values:
        return [value(calls) for _, value in self.fields]


def row_layout(
    model: FittedModel, options: ClassifyOptions, sources: Sequence[Source] = (), format: str = ""
) -> RowLayout:
    if format not in ("qiime", "ranks"):
        return RowLayout(_usual_fields(model, options, sources))
    extras = options.window or options.scores or options.probabilities or options.with_filename
    require(
        not extras,
        f"--format {format} cannot show --window, --scores, --probabilities or --with-filename",
    )
    return RowLayout(_qiime_fields(model) if format == "qiime" else _rank_fields(model))


def _usual_fields(
    model: FittedModel, options: ClassifyOptions, sources: Sequence[Source]
) -> list[_Field]:
    taxonomy = model.taxonomy
    fields: list[_Field] = [(Column.text("id"), lambda calls: calls.ids)]
    if options.window:
        fields.append((Column.integer("start"), lambda calls: calls.spans[0]))
        fields.append((Column.integer("end"), lambda calls: calls.spans[1]))
    fields += [
        (Column.integer("length"), lambda calls: calls.lengths),
        (Column.choice("class", [*taxonomy.names, UNCLASSIFIED]), lambda calls: calls.classes),
        (Column.reals(["confidence"], _CONFIDENCE_DIGITS), lambda calls: calls.confidence),
        (Column.choice("nearest", model.classes), lambda calls: calls.nearest),
        (Column.choice("note", NOTES), lambda calls: calls.notes),
    ]
    if options.scores and model.ranks:
        fields.append(_numbers("score", model.ranks, "by_rank"))
    elif options.scores:
        fields.append(_numbers("score", model.classes, "scores"))
    if options.probabilities:
        fields.append(_numbers("p", model.classes, "probabilities"))
    if options.with_filename:
        files = Column.choice("file", [source.path for source in sources])
        fields.append((files, lambda calls: np.full(len(calls.ids), calls.source)))
    if model.ranks:
        depths = np.append(taxonomy.depths, -1)
        fields.append((Column.choice("rank", model.ranks), lambda calls: depths[calls.classes]))
    return fields


def _numbers(prefix: str, names: list[str], verdict: str) -> _Field:
    column = Column.reals([f"{prefix}_{name}" for name in names], SCORE_DIGITS)
    return column, lambda calls: getattr(calls.verdicts, verdict)


def _qiime_fields(model: FittedModel) -> list[_Field]:
    return [
        (Column.text("Feature ID"), lambda calls: calls.ids),
        (
            Column.choice("Taxon", [*model.taxonomy.names, "Unassigned"]),
            lambda calls: calls.classes,
        ),
        (Column.reals(["Confidence"], _CONFIDENCE_DIGITS), lambda calls: calls.confidence),
    ]


def _rank_fields(model: FittedModel) -> list[_Field]:
    """A rank that is not claimed is R's NA."""
    taxonomy = model.taxonomy

    def field(depth: int, rank: str) -> _Field:
        taxa, places = np.unique(taxonomy.ancestors[:, depth], return_inverse=True)
        names = [taxonomy.own_name(taxon) if taxon != NO_TAXON else "NA" for taxon in taxa]

        def value(calls: Calls) -> Ints:
            is_claimed = (calls.notes == NO_NOTE) & (taxonomy.depths[calls.taxa] >= depth)
            return np.where(is_claimed, places[calls.nearest], len(names))

        return Column.choice(rank, [*names, "NA"]), value

    ranks = enumerate(model.ranks or ["class"])
    return [(Column.text("id"), lambda calls: calls.ids), *(field(*each) for each in ranks)]
