"""Train on a marker: keep its references, calibrate on pieces of them, and leave each one out."""

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.bases import fingerprints
from dnaclass.io.texts import Texts
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import View
from dnaclass.learning.held_out import Fit, HeldOut, held_examples, views_of
from dnaclass.learning.predictor import Predictions
from dnaclass.methods.amplicons.calibration import References, calibrated
from dnaclass.methods.amplicons.neighbours import EVIDENCE, neighbours_of
from dnaclass.methods.amplicons.predictor import AmpliconPredictor
from dnaclass.methods.amplicons.reference import Library, encoded
from dnaclass.methods.amplicons.search import NOBODY, PLACES, Bars, Shortlist
from dnaclass.runtime.arrays import Ints, scrambled
from dnaclass.runtime.process import progress, require_memory
from dnaclass.runtime.threads import ordered_map
from dnaclass.settings import LINEAGE_CONFIDENCE

_PAIRS = 300
_LEAST_EVIDENCE, _LEAST_EVIDENT_SHARE = 30, 0.1
_BYTES_PER_BASE, _BYTES_TO_LEARN = 1.3, 300 << 20


def check_size(method: str, data: TrainingSet) -> None:
    if not data.has_sequences:
        raise DnaclassError(f"--method {method} needs sequences, not a table of features.")
    needed = int(_BYTES_PER_BASE * data.bases) + _BYTES_TO_LEARN * (data.bases > 1e7)
    require_memory(needed, f"an index of {data.count:,} references", "Use fewer of them.")


def fit(data: TrainingSet) -> Fit:
    options, held = data.options, []
    known, names, keys, folds = _references(data)
    is_grouped = bool(options.groups or data.fragment_length)
    model = calibrated(
        known, "species" in data.taxonomy.ranks, folds if is_grouped else None,
        options.outlier_rate, options.seed, options.threads,
    )  # fmt: skip
    predictor = AmpliconPredictor(
        known.library, known.labels, known.copies, known.ancestors, names.joined(),
        names.sizes.astype(np.int32), model,
    )  # fmt: skip
    by_folds = is_grouped or options.holdout or options.folds not in (None, "loo")

    def left_out(view: View) -> Predictions:
        own = view.examples.folds if by_folds else view.examples.keys
        rules = np.column_stack([own, np.full((len(own), 3), NOBODY)])
        return predictor.predict([view.examples.records], Bars(folds if by_folds else keys, rules))

    progress.begin("Leaving each reference out")
    views = views_of(held_examples(data), options.seed)
    for view, found in zip(views, ordered_map(left_out, views, options.threads), strict=True):
        held.append(HeldOut.of(view, found, data.sample))
    scheme = "" if by_folds else "leave-one-out (identical sequences together)"
    by_length = [each.measure() for each in held]
    return Fit(
        predictor, held, found, scheme, min_confidence=LINEAGE_CONFIDENCE, by_length=by_length
    )


def _lineage_order(data: TrainingSet) -> Ints:
    """Each class's place."""
    return np.argsort(np.lexsort(data.taxonomy.ancestors.T[::-1]))


def _references(data: TrainingSet) -> tuple[References, Texts, Ints, Ints]:
    """Also their IDs, keys and folds. Two passes, so that only packed bases are ever held."""
    parts, ids = [], []
    for batch in data:
        prints = fingerprints(batch.records.letters)
        parts.append([batch.labels, prints, batch.keys, batch.folds, batch.records.lengths])
        ids.append(Texts.concatenate([batch.records.ids]))
    labels, prints, keys, folds, lengths = np.hstack(parts)
    order = np.lexsort([prints, _lineage_order(data)[labels]])
    firsts = np.flatnonzero(
        np.r_[True, (np.diff(labels[order]) != 0) | (np.diff(prints[order]) != 0)]
    )
    kept, copies = order[firsts], np.diff(firsts, append=len(order))
    library, numbers = Library.with_room_for(lengths[kept]), np.full(len(lengths), -1)
    numbers[kept] = np.arange(len(kept))
    progress.begin("Packing the references", len(numbers))
    for batch in data:
        own, numbers = np.split(numbers, [len(batch)])
        library.put(own[own >= 0], batch.records.letters[own >= 0])
        progress.done += len(batch)
    # Of a sequence that very many classes share, a fair sample of the records is searched.
    twins = np.unique(prints[kept], return_inverse=True)[1]
    is_drawn = scrambled(kept) / 2**63 * np.bincount(twins, copies)[twins] < PLACES * copies
    library.index(is_drawn | (np.bincount(twins)[twins] <= PLACES))
    wide = labels[kept], copies, data.taxonomy.ancestors
    known = References(library, *(each.astype(np.int32) for each in wide))
    return known, Texts.concatenate(ids)[kept], keys[kept], folds[kept]


def homologous_share(data: TrainingSet) -> float:
    """How often a record aligns with another, taken at random from its class or the next one.

    Markers nearly always do. Pieces of a genome seldom do, however often they overlap some other.
    """
    rng, sample = np.random.default_rng(0), data.sample
    order = np.lexsort([rng.random(len(sample)), _lineage_order(data)[sample.labels]])
    places = rng.permutation(len(order) - 1)[:_PAIRS]
    ours, theirs = (sample.records.letters[order[places + step]] for step in (0, 1))
    library, numbers = Library.with_room_for(theirs.sizes), np.arange(len(places))
    library.put(numbers, theirs)
    entries = np.arange(2 * len(places)).reshape(-1, 2)
    near = neighbours_of(library, numbers, encoded(ours), Shortlist(entries, np.ones_like(entries)))
    least = np.maximum(_LEAST_EVIDENCE, _LEAST_EVIDENT_SHARE * np.minimum(ours.sizes, theirs.sizes))
    return float(np.mean(near.by_query[:, EVIDENCE] >= least)) if len(places) else 0.0
