"""Calls, and the steps that lead from a method's verdicts to what can be claimed."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias, cast

import numpy as np

from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.interchange import kraken_taxids
from dnaclass.io.records import Records
from dnaclass.io.rows import Column, Values
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.learning.predictor import Aligner, Predictions
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Array, Flags, Floats, Ints
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions, require
from dnaclass.stats.calibration import NO_CLASS
from dnaclass.taxonomy.lineages import RANKS
from dnaclass.taxonomy.tree import NO_TAXON, Taxonomy

NOTES = ("tie", "no-data", "too-short", "low-confidence", "outlier", "mixed")
TIE, NO_DATA, TOO_SHORT, LOW_CONFIDENCE, OUTLIER, MIXED = range(len(NOTES))
NO_NOTE = -1
_MAJORITY = 0.5 + 1e-6


@bundle
class Calls:
    """The answers for some rows."""

    ids: Texts
    lengths: Ints
    predictions: Predictions
    taxa: Ints  # the claims, as numbers of the taxonomy, unless a note refuses them
    confidence: Floats  # that of `taxa`
    notes: Ints
    unclassified: int  # the number after the last taxon
    source: int = 0  # the index of the input
    batches: Sequence[Batch] = ()  # the rows' records, in each file of a pair
    spans: list[Ints] = field(default_factory=list)  # the starts and ends of windows
    records: Records | None = None  # kept only for --discriminants

    @property
    def nearest(self) -> Ints:
        return self.predictions.nearest

    @property
    def classes(self) -> Ints:
        return np.where(self.notes == NO_NOTE, self.taxa, self.unclassified)

    @lazy
    def first_lengths(self) -> Ints:
        """Of the first mates."""
        return Records.of_batch(cast(SequenceBatch, self.batches[0])).lengths

    @lazy
    def copies(self) -> Ints:
        """How many records each row stands for: N where its header says `;size=N`."""
        return self.batches[0].copies() if self.batches else np.ones(len(self.ids), np.int64)


# Changes calls in place. A later step's note replaces an earlier one's.
Step: TypeAlias = Callable[[Calls], None]


def steps_for(
    taxonomy: Taxonomy, depth: int, min_confidence: float, min_length: int, keep_outliers: bool
) -> list[Step]:
    steps: list[Step] = [partial(_doubt, min_confidence)] * (min_confidence > 0)
    steps.append(_note_ties)
    if taxonomy.ranks:
        steps = [partial(_fall, taxonomy, depth, min_confidence)]
    steps += [_note_outliers] * (not keep_outliers)
    steps += [partial(_note_short, min_length)] * (min_length > 0)
    return [*steps, _note_no_data]


def _doubt(min_confidence: float, calls: Calls) -> None:
    calls.notes[calls.confidence < min_confidence] = LOW_CONFIDENCE


def _note_ties(calls: Calls) -> None:
    calls.notes[calls.predictions.tied] = TIE


def _note_outliers(calls: Calls) -> None:
    if calls.predictions.is_outlier is not None:
        calls.notes[calls.predictions.is_outlier] = OUTLIER


def _note_short(min_length: int, calls: Calls) -> None:
    calls.notes[(calls.lengths >= 0) & (calls.lengths < min_length)] = TOO_SHORT


def _note_no_data(calls: Calls) -> None:
    calls.notes[calls.nearest == NO_CLASS] = NO_DATA


def _fall(taxonomy: Taxonomy, depth: int, min_confidence: float, calls: Calls) -> None:
    """Claim the deepest rank that is sure enough. A tie can claim only what most of it shares."""
    predictions = calls.predictions
    lineages = taxonomy.ancestors[predictions.nearest]
    if predictions.by_rank is None:
        predictions.by_rank = _summed_by_rank(taxonomy, lineages, predictions)
    by_rank = predictions.by_rank[:, :depth]
    least = np.maximum(min_confidence, predictions.tied * _MAJORITY)
    is_sure: Flags = (by_rank >= least[:, None]) & (lineages[:, :depth] != NO_TAXON)
    is_claimed, rows = is_sure.any(axis=1), np.arange(len(least))
    deepest = np.where(is_claimed, depth - 1 - is_sure[:, ::-1].argmax(axis=1), 0)
    calls.taxa, calls.confidence = lineages[rows, deepest], by_rank[rows, deepest]
    calls.notes[~is_claimed] = np.where(predictions.tied, TIE, LOW_CONFIDENCE)[~is_claimed]


def _summed_by_rank(taxonomy: Taxonomy, lineages: Ints, predictions: Predictions) -> Floats:
    probabilities = predictions.probabilities(slice(None))
    sums = [
        np.einsum("ij,ij->i", probabilities, own[:, None] == taxa)
        for own, taxa in zip(lineages.T, taxonomy.ancestors.T, strict=True)
    ]
    return np.where(lineages == NO_TAXON, np.nan, np.minimum(np.column_stack(sums), 1))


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
    if format not in ("qiime", "ranks", "kraken"):
        return RowLayout(_usual_fields(model, options, sources))
    extras = options.window or options.scores or options.probabilities or options.with_filename
    extras = extras or options.evidence or options.log_odds or options.discriminants
    require(not extras, f"--format {format} has no room for more columns")
    if format == "kraken":
        require(not options.per_file, "--format kraken has a row for each read, not --per-file")
        return RowLayout(_kraken_fields(model, options.paired))
    return RowLayout(_qiime_fields(model) if format == "qiime" else _rank_fields(model))


def _usual_fields(
    model: FittedModel, options: ClassifyOptions, sources: Sequence[Source]
) -> list[_Field]:
    taxonomy, positive = model.taxonomy, model.positive(options.positive)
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
        fields.append(_numbers("score", model.ranks, lambda found: found.by_rank))
    elif options.scores:
        fields.append(_numbers("score", model.classes, Predictions.scores))
    if options.probabilities:
        fields.append(_numbers("p", model.classes, lambda found: found.probabilities(slice(None))))
    require(options.log_odds or options.positive is None, "--positive needs --log-odds here")
    if options.log_odds:
        require(len(model.classes) == 2, "--log-odds needs two classes; try --probabilities")
        column = Column.reals(["log_odds"], SCORE_DIGITS)
        fields.append((column, lambda calls: calls.predictions.log_odds()[:, positive].copy()))
    if options.discriminants:
        fields.append(_discriminants(model))
    if options.evidence:
        fields += _evidence_fields(model, model.predictor(options.method))
    if options.with_filename:
        files = Column.choice("file", [source.path for source in sources])
        fields.append((files, lambda calls: np.full(len(calls.ids), calls.source)))
    if model.ranks:
        depths = np.append(taxonomy.depths, -1)
        fields.append((Column.choice("rank", model.ranks), lambda calls: depths[calls.classes]))
    return fields


def _discriminants(model: FittedModel) -> _Field:
    """R's predict(fit)$x, whose origin is the mean of the classes' means, weighted by priors."""
    summary, space = model.summary, model.space
    require(
        summary.coefficients.size and summary.features == space.names,
        f"--discriminants does not apply to this model ({', '.join(model.predictors)}), which has "
        "no linear discriminants. Train one with --method lda",
    )
    origin, axes = np.array(model.priors) @ summary.means, summary.coefficients
    column = Column.reals([f"LD{n + 1}" for n in range(axes.shape[1])], SCORE_DIGITS)
    return column, lambda calls: (space.measure(cast(Records, calls.records)) - origin) @ axes


def _evidence_fields(model: FittedModel, predictor: Any) -> list[_Field]:
    require(isinstance(predictor, Aligner), "--evidence needs a model of amplicons")

    def candidates(found: Any) -> Texts:
        lists = (sorted({*row} - {NO_CLASS}) for row in found.candidates(slice(None)).tolist())
        return Texts.of("|".join(model.classes[label] for label in each) for each in lists)

    return [
        (Column.reals(["identity"], 4), lambda calls: np.asarray(calls.predictions.identity)),
        (Column.text("reference"), lambda c: predictor.reference_names(c.predictions.reference)),
        (Column.text("candidates"), lambda calls: candidates(calls.predictions)),
    ]


def _numbers(prefix: str, names: list[str], numbers: Callable[[Predictions], Any]) -> _Field:
    column = Column.reals([f"{prefix}_{name}" for name in names], SCORE_DIGITS)
    return column, lambda calls: numbers(calls.predictions)


def _qiime_fields(model: FittedModel) -> list[_Field]:
    prefixes, taxa = model.prefixes or [""] * len(model.ranks), model.taxonomy.names
    if model.ranks:  # without the gaps that other lineages' clades leave
        spelt = (zip(model.ranks, prefixes, name.split(";"), strict=False) for name in taxa)
        taxa = [";".join(p + n for rank, p, n in each if n or rank in RANKS) for each in spelt]
    return [
        (Column.text("Feature ID"), lambda calls: calls.ids),
        (Column.choice("Taxon", [*taxa, "Unassigned"]), lambda calls: calls.classes),
        (Column.reals(["Confidence"], _CONFIDENCE_DIGITS), lambda calls: calls.confidence),
    ]


def _kraken_fields(model: FittedModel, paired: bool) -> list[_Field]:
    """Where Kraken lists runs of k-mers, each mate is one run of its bases, with the call."""
    taxids = np.array([*kraken_taxids(model.taxonomy.names, model.taxids), 0])

    def number(value: Callable[[Calls], Ints], joint: str = "") -> _Field:
        return replace(Column.integer(""), joint=joint), value

    def taxid(calls: Calls) -> Ints:
        return taxids[calls.classes]

    def last(calls: Calls) -> Ints:
        return (calls.lengths - first(calls) if paired else calls.lengths).clip(0)

    first = attrgetter("first_lengths")
    return [
        (Column.choice("", "UC"), lambda calls: calls.notes == NO_NOTE),
        (Column.text("id"), lambda calls: calls.ids),
        number(taxid),
        *[number(first, "|")] * paired,
        number(last),
        *[number(taxid, ":"), number(first, " |:| ")] * paired,
        number(taxid, ":"),
        number(last),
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
