"""`references`: for homologous markers, such as 16S, ITS and COI, the nearest references decide.

Training keeps the references, and classifies pieces of them to learn what nearness is worth.
"""

from collections.abc import Sequence

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.families.assurance import Assurance, fit_rank, is_related
from dnaclass.families.catalogue import catalogued, homologous_share
from dnaclass.families.interface import (
    Calibration,
    Candidate,
    Family,
    HeldOut,
    Learner,
    Scorer,
    TrainingSet,
    View,
)
from dnaclass.families.neighbours import Neighbours
from dnaclass.families.probes import Probes, left_out, probes_of
from dnaclass.families.standing import CLASS_PRIOR, Standing, class_terms, ranked
from dnaclass.features.kinship import Kinship
from dnaclass.numerics.logistic import fit_choice
from dnaclass.runtime.arrays import Flags, Floats
from dnaclass.runtime.progress import progress
from dnaclass.runtime.resources import require_memory
from dnaclass.runtime.threads import ordered_map

METHOD = "references"
_LONGEST_MARKER = 6_000  # a whole operon of ribosomal RNA
_LEAST_HOMOLOGOUS = 0.35
_PULL = np.repeat([5.0, 20.0, 20.0], CLASS_PRIOR.shape[1])
_MOST_CHOICES = 20_000
_BASES_AT_ONCE = 500_000
_FARTHEST, _SLACK = 0.998, 0.03  # a quantile of the probes, and a share of the bases
_BYTES_PER_BASE, _BYTES_TO_LEARN = 1.3, 300 << 20
_LEAST_TRUST = 0.85  # so that by default a copy of one class's references always gets it
# A general model is tried only on few classes, where the references leave it room to be better.
_FEW_CLASSES, _GOOD_ENOUGH = 50, 0.97
_LEAST_TO_COMPARE, _MOST_TO_COMPARE = 50, 1_000
_LEAD = 2.0  # in standard errors, by McNemar's test


class ReferenceLearner(Learner):
    can_fit_in_parallel = False
    gives_posteriors = True
    tests_membership = True
    options_used = frozenset[str]()

    def __init__(self, data: TrainingSet) -> None:
        self.methods, self._data = [METHOD], data
        self._catalogue, self._scorer = catalogued(data)
        options = data.options
        asked = options.groups or options.holdout or options.folds not in (None, "loo")
        self._by_folds = bool(asked or data.piece_length)
        if not self._by_folds:
            self.scheme = "leave-one-out (identical sequences together)"
        self._probes = probes_of(data, self._catalogue, self._scorer.tree)
        self._kin = self._kin_of(self._probes, "Classifying pieces of the references")
        self._scorer.weights = self._class_weights()

    def _kin_of(self, probes: Probes, task: str) -> Kinship:
        def of_rows(rows: slice) -> Kinship:
            return self._scorer.kin(probes.sequences[rows], None, probes.bars[rows])

        edges = np.flatnonzero(np.diff(np.cumsum(probes.sequences.sizes) // _BASES_AT_ONCE)) + 1
        progress.begin(task, len(edges) + 1)
        parts = []
        slices = map(slice, [0, *edges], [*edges, None])
        for part in ordered_map(of_rows, slices, self._data.options.threads):
            parts.append(part)
            progress.done += 1
        return Kinship.concatenate(parts)

    def _class_weights(self) -> Floats:
        kin, probes, tree = self._kin, self._probes, self._scorer.tree
        offered = (kin.labels >= 0) & ~tree.is_inner[kin.labels]
        chosen = offered & (kin.labels == probes.absent.labels[:, None])
        rows = np.flatnonzero(chosen.any(axis=1) & ~probes.is_present)[:_MOST_CHOICES]
        settings, terms = class_terms(kin, tree, probes.absent)
        products = np.einsum("sq,tqc->qcst", settings[:, rows], terms[:, rows], order="C")
        products = products.reshape(*offered[rows].shape, CLASS_PRIOR.size)
        cases = offered[rows], chosen[rows], probes.weights[rows]
        return fit_choice(products, *cases, CLASS_PRIOR.ravel(), _PULL).reshape(CLASS_PRIOR.shape)

    def _standing(self, kin: Kinship, probes: Probes) -> Standing:
        return ranked(kin, self._scorer.tree, self._scorer.weights, probes.absent)[0]

    def fit(self, without: int | None) -> dict[str, Scorer]:
        assert without is None, "the shortcut scores every held-out example"
        return {METHOD: self._scorer}

    def shortcut(self, method: str, view: View) -> Floats:
        probes = left_out(view.examples, self._catalogue, self._by_folds)
        return self._standing(self._kin_of(probes, "Leaving each reference out"), probes).costs()

    def calibration(self, method: str, held_out: Sequence[HeldOut]) -> Calibration:
        """From the probes, since held-out examples show too few new taxa."""
        probes, ancestors = self._probes, self._scorer.ancestors
        standing, bases = self._standing(self._kin, probes), int(self._scorer.library.lengths.sum())
        is_fit = is_related(standing, probes.sequences.sizes, bases) & ~standing.is_copy

        def of_rank(rank: int) -> tuple[Floats, Floats]:
            called, true = ancestors[[standing.labels[:, 0], probes.absent.labels], rank]
            rows = is_fit & (called >= 0) & (true >= 0)
            progress.done += 1
            is_right = (called == true)[rows]
            return fit_rank(standing.measures[rows, rank], is_right, probes.weights[rows])

        progress.begin("Calibrating", ancestors.shape[1])
        ranks = ordered_map(of_rank, range(ancestors.shape[1]), self._data.options.threads)
        weights, bounds = zip(*ranks, strict=True)
        trust = np.maximum(self._catalogue.agreement(ancestors), _LEAST_TRUST)
        most = self._most_excess(standing.excess, is_fit)
        return Assurance(np.array(weights), np.stack(bounds, 1), ancestors >= 0, trust, bases, most)

    def _most_excess(self, excess: Floats, is_fit: Flags) -> float:
        """Somewhat beyond the farthest new taxon, unless a rate of outliers was asked for."""
        rate, probes = self._data.options.outlier_rate, self._probes
        if rate == 0 or not is_fit.any():
            return 1.0
        is_known = probes.absent.records < self._scorer.tree.sizes[probes.absent.labels]
        if rate and (rows := is_fit & is_known & ~probes.is_present).any():
            return float(np.quantile(excess[rows], 1 - rate))
        return float(np.quantile(excess[is_fit], _FARTHEST)) + _SLACK


class References(Family):
    keeps_genes_whole = True

    def named(self, methods: list[str], data: TrainingSet) -> list[Candidate]:
        return [Candidate(METHOD, "the nearest references", lambda each: [ReferenceLearner(each)])]

    def check_size(self, method: str, data: TrainingSet) -> None:
        if not data.has_sequences:
            raise DnaclassError(f"--method {METHOD} needs sequences, not a table of features.")
        needed = int(_BYTES_PER_BASE * data.bases) + _BYTES_TO_LEARN * (data.bases > 1e7)
        require_memory(needed, f"an index of {data.count:,} references", "Use fewer of them.")

    def leader(self, data: TrainingSet) -> Learner | None:
        if not data.has_sequences or data.piece_length:
            return None
        if np.median(data.sample.records.lengths) > _LONGEST_MARKER:
            return None
        if homologous_share(data) < _LEAST_HOMOLOGOUS:
            return None
        self.check_size(METHOD, data)
        learner = ReferenceLearner(data)
        return None if _is_outdone(learner, data) else learner


def _is_outdone(learner: Learner, data: TrainingSet) -> bool:
    """Classes of one marker need not follow its descent: a few sites may decide them."""
    if data.taxonomy.ranks or len(data.classes) > _FEW_CLASSES:
        return False
    examples = data.sample[np.argsort(data.sample.folds, kind="stable")[:_MOST_TO_COMPARE]]
    view = View(examples, int(np.median(data.sample.records.lengths)))

    def scored(each: Learner) -> HeldOut:
        return data.hold_out(each, [view])[each.methods[0]][0]

    ours = scored(learner)
    is_right = (Neighbours.nearest(ours.costs) == examples.labels)[ours.judgeable]
    if len(is_right) < _LEAST_TO_COMPARE or is_right.mean() >= _GOOD_ENOUGH:
        return False
    gains = (scored(data.general()).calls == examples.labels)[ours.judgeable] * 1 - is_right
    if gains.sum() <= _LEAD * np.sqrt(np.count_nonzero(gains)):
        return False
    data.note(
        f"The records are homologous, but their nearest references get only {is_right.mean():.0%} "
        f"right and other methods do better. To use them all the same, give --method {METHOD}."
    )
    return True


FAMILY = References()
