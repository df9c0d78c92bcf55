"""A small convolutional network: filters, their best places in a few stretches, a hidden layer.

Only a filter's best places take a gradient, so training costs little more than scanning.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io import bases
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import add_occurrences, reverse_complements
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples
from dnaclass.learning.predictor import letters_of
from dnaclass.learning.scorer import Candidate, Learner, Scorer, strands_of
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints, places_within, product, unsigned
from dnaclass.runtime.kernel import heavy_kernel
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.stats.attribution import Rivals

WIDTH, _FILTERS, _HIDDEN = 20, 32, 48
_MANY = 20_000  # records, which get twice the filters
_STRETCH, _MOST_STRETCHES, _UNALIGNED_STRETCHES = 4, 20, 3  # the first in bases
_BATCH, _RATE, _DECAY, _DROPOUT, _SPARSITY = 64, 0.004, 0.3, 0.35, 0.02
_SHOWINGS, _LEAST_EPOCHS, _MOST_EPOCHS = 30_000, 4, 30  # records that one fit is shown
_SEED, _SEED_WEIGHT, _SIGNIFICANT = 7, 0.4, 4.0  # bases; and standard errors, for so many words
_PRICE = 0.15
_MOST_BASES, _LONGEST = 20_000_000, 60_000
_LEAST_TO_TRY, _LONGEST_TO_TRY, _MOST_CLASSES_TO_TRY = 300, 2_000, 20
_PADDING, _NO_BASE, _NO_WORD = WIDTH // 2, 4, 256
# A filter's best place is one integer: its score in these units, a bit for the strand, and where.
_UNIT, _HEAVIEST, _PLACE_BITS = 2.0**-9, 1.5, 16
_PLACE = (1 << _PLACE_BITS) - 1
_ONE_HOT = np.eye(5, 4, dtype=np.float32)


@bundle
class _Coded:
    """Sequences between Ns, so that a filter can hang over their ends."""

    codes: Texts
    words: Array  # the 4-mer at each place

    @classmethod
    def of(cls, letters: Texts) -> "_Coded":
        sizes = letters.sizes + 2 * _PADDING
        codes = Texts.back_to_back(np.full(sizes.sum() + 3, _NO_BASE, np.uint8), sizes)
        places = np.repeat(codes.starts + _PADDING, letters.sizes) + places_within(letters.sizes)
        codes.data[places] = np.minimum(bases.KIND[letters.joined()], _NO_BASE)
        a, b, c, d = (codes.data[at : sizes.sum() + at].astype(np.uint16) for at in range(4))
        return cls(
            codes, np.where((a | b | c | d) < _NO_BASE, a << 6 | b << 4 | c << 2 | d, _NO_WORD)
        )


@dataclass
class Network(
    Scorer, tag="network", keys="filters biases hidden hidden_biases output offsets strand"
):
    """`forward` tells the strands apart within the stretches. The whole record never does."""

    filters: Floats  # (WIDTH, 4, filters)
    biases: Floats
    hidden: Floats  # ((stretches + 1) x filters, units)
    hidden_biases: Floats
    output: Floats  # (units, classes)
    offsets: Floats
    strand: str = "both"

    def __post_init__(self) -> None:
        self.width, self._stretches = len(self.hidden), len(self.hidden) // len(self.biases) - 1
        if self.filters.shape != (WIDTH, 4, len(self.biases)) or self._stretches < 1:
            raise ValueError("its filters are inconsistent")

    def __str__(self) -> str:
        strand = "both strands" if self.strand == "both" else "forward strand"
        return f"a network of {len(self.biases)} motifs, {strand}"

    def tables(self) -> Ints:
        """For each quarter of a filter and each 4-mer, its score on one strand and on the other."""
        units = np.rint(self.filters / _UNIT).astype(np.int32) << _PLACE_BITS + 1
        both = np.concatenate([units, units[::-1, ::-1]], axis=2)
        pairs = (both[::2, :, None] + both[1::2, None]).reshape(WIDTH // 2, 16, -1)
        tables = np.zeros((WIDTH // 4, _NO_WORD + 1, both.shape[2]), np.int32)
        tables[:, :-1] = (pairs[::2, :, None] + pairs[1::2, None]).reshape(WIDTH // 4, _NO_WORD, -1)
        return tables

    _tables = lazy(tables)

    def scanned(self, coded: _Coded, rows: Ints, tables: Ints) -> tuple[Ints, Floats]:
        """Each filter's best places, shape (records, stretches + 1, filters), and its activity."""
        best = np.empty((len(rows), self._stretches + 1, len(self.biases)), np.int32)
        scratch = np.empty((self._stretches, tables.shape[2]), np.int32)
        codes, is_shared = coded.codes[rows], self.strand == "both"
        _scan(best, coded.words, codes.starts, codes.ends, tables, is_shared, scratch)
        scores = np.multiply(
            best.reshape(len(rows), self.width) >> _PLACE_BITS + 1, _UNIT, dtype="f4"
        )
        scores += np.tile(self.biases, self._stretches + 1)
        return best, scores.clip(0, out=scores)

    def _layers(self, records: Records) -> tuple[_Coded, Ints, Floats, Floats]:
        coded = _Coded.of(bases.ungapped(letters_of(records, self)))
        best, active = self.scanned(coded, np.arange(len(records)), self._tables)
        return coded, best, active, np.maximum(product(active, self.hidden) + self.hidden_biases, 0)

    def tally(self, records: Records) -> Floats:
        scores = product(self._layers(records)[3], self.output) + self.offsets
        has_data = records.values.sum(axis=1, keepdims=True) > 0
        return np.hstack([scores * has_data, has_data], dtype=np.float64)

    def costs_of(self, tally: Floats) -> Floats:
        scores = tally[:, :-1] / np.where(tally[:, -1:] > 0, 1, np.nan)
        return np.asarray(2 * (scores.max(axis=1, keepdims=True) - scores))

    def by_base(self, records: Records, rivals: Rivals) -> Floats:
        """Activity times its slope, shared among the bases as they add to the filter's score."""
        coded, best, active, units = self._layers(records)
        lead = self.output.T[rivals.winners] - self.output.T[rivals.runners_up]
        gains = 2 * active * product(lead * (units > 0), self.hidden.T.copy())
        both = np.stack([self.filters, self.filters[::-1, ::-1]])
        shares = np.zeros(len(coded.words))
        merits = np.pad(both - both.mean(axis=2, keepdims=True), [(0, 0), (0, 0), (0, 1), (0, 0)])
        merits, gains = merits.clip(0).transpose(0, 3, 1, 2).copy(), gains.reshape(best.shape)
        _spread(best, gains, coded.codes.data, coded.codes.starts, merits, shares)
        starts = coded.codes.starts + _PADDING
        return shares.take(starts.repeat(records.lengths) + places_within(records.lengths))


class NetworkLearner(Learner):
    depends_on_length = gives_posteriors = True

    def __init__(self, data: TrainingSet, strand: str) -> None:
        self.methods, self._data, self._strand = ["motifs"], data, strand
        self._examples = data.drawn(data.count * _MOST_BASES // max(data.bases, 1))
        self._coded = _Coded.of(self._examples.records.letters)
        aligned = min(_MOST_STRETCHES, (data.common_length or 0) // _STRETCH) * (strand != "both")
        self._filters = _FILTERS * (1 + (data.count >= _MANY))
        self._stretches = max(aligned, _UNALIGNED_STRETCHES)

    def fit(self, without: int | None) -> dict[str, Scorer]:
        """By AdamW, at a rate that falls to 0."""
        rng, labels = np.random.default_rng(self._data.options.seed), self._examples.labels
        rows, priors = np.flatnonzero(self._examples.folds != without), self._data.priors
        # Classes weigh the same, so that a rare one shapes the filters. Priors come in at the end.
        sizes = np.bincount(labels[rows], minlength=len(priors))
        weights = (len(rows) / np.count_nonzero(sizes) / sizes.clip(1)).astype(np.float32)
        values, network = self._untrained(rng)
        slopes, gradient = self._untrained(rng)
        _seed_filters(network.filters, self._examples[rows])
        # Each filter starts active in half of the stretches, and the next layer sees it centred.
        scan = partial(network.scanned, self._coded, rng.choice(rows, 4 * _BATCH), network.tables())
        network.biases -= np.median(scan()[0][:, :-1] >> _PLACE_BITS + 1, axis=(0, 1)) * _UNIT
        centre, moments = scan()[1].mean(axis=0), np.zeros((2, len(values)), np.float32)
        epochs = np.clip(_SHOWINGS // len(rows), _LEAST_EPOCHS, _MOST_EPOCHS)
        order = np.concatenate([rng.permutation(rows) for _ in range(epochs)])
        masks = (rng.random((4 * _BATCH, network.width)) > _DROPOUT) / np.float32(1 - _DROPOUT)
        # A filter widens only where that pays.
        shrinking = _SPARSITY * (1 + 5 * np.linspace(-1, 1, WIDTH, dtype="f4") ** 2)[:, None, None]
        for step, batch in enumerate(np.array_split(order, steps := len(order) // _BATCH + 1), 1):
            mask = masks[rng.integers(3 * _BATCH) :][: len(batch)]
            _backward(network, gradient, self._coded, batch, labels[batch], weights, mask, centre)
            rate = np.float32(_RATE * min(1, 20 * step / steps) * (1 - (step - 1) / steps))
            _adam(values, slopes, moments, rate, np.float32(1 - 0.99**step))
            network.filters -= network.filters.clip(-rate * shrinking, rate * shrinking)
        network.hidden_biases -= centre @ network.hidden
        network.offsets += np.log(np.where(sizes, priors, 0).clip(1e-30))
        return {"motifs": network}

    def _untrained(self, rng: np.random.Generator) -> tuple[Floats, Network]:
        """All the weights in one array, and a network of views into it."""
        inputs, classes = (self._stretches + 1) * self._filters, len(self._data.priors)
        parts = [
            rng.normal(0, 0.15, (WIDTH, 4, self._filters))
            * np.hanning(WIDTH + 4)[2:-2, None, None],
            np.zeros(self._filters),
            rng.normal(0, inputs**-0.5, (inputs, _HIDDEN)),
            np.zeros(_HIDDEN),
            rng.normal(0, _HIDDEN**-0.5, (_HIDDEN, classes)),
            np.zeros(classes),
        ]
        values = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
        views = np.split(values, np.cumsum([part.size for part in parts[:-1]]))
        shaped: list[Any] = [*map(np.reshape, views, map(np.shape, parts)), self._strand]
        return values, Network(*shaped)


def _seed_filters(filters: Floats, examples: Examples) -> None:
    """Half may start as the words that differ most between the classes, or are commonest."""
    numbers = np.arange(4**_SEED)
    counts = np.zeros((len(numbers) + 1, examples.labels.max() + 1), np.int64)
    add_occurrences(examples.records.letters, examples.labels, _SEED, counts)
    counts = counts[:-1] + counts[reverse_complements(numbers, _SEED)]
    total, words = counts.sum(axis=1), numbers[:, None] >> 2 * np.arange(_SEED)[::-1] & 3
    shares = total / max(1, total.sum())
    due = np.outer(shares, counts.sum(axis=0))
    usual = total.sum() * shares.reshape(4, -1).sum(axis=1)[words].prod(axis=1)
    differing = ((counts - due) / np.sqrt(due + 5)).max(axis=1)
    merits, hot = np.array([differing, (total - usual) / np.sqrt(usual + 5)]), _ONE_HOT[words]
    for column in range(filters.shape[2] // 2):
        if merits[kind := int(column % 4 == 3)].max() > _SIGNIFICANT:
            word = hot[merits[kind].argmax()]
            filters[(WIDTH - _SEED) // 2 :][:_SEED, :, column] = _SEED_WEIGHT * (word - 0.25)
            padded = np.pad([word, word[::-1, ::-1]], [(0, 0), (2, 2), (0, 0)])
            shifted = np.vstack([padded[:, at : at + _SEED].reshape(2, -1) for at in range(5)])
            merits[:, (shifted @ hot.reshape(len(hot), -1).T).max(axis=0) >= _SEED - 2] = 0


def _backward(
    network: Network, gradient: Network, coded: _Coded, rows: Ints, labels: Ints, weights: Floats,
    mask: Floats, centre: Floats,
) -> None:  # fmt: skip
    """Fill in the gradient of the weighted log loss. `centre` follows the mean activity."""
    best, active = network.scanned(coded, rows, network.tables())
    is_active = active > 0
    centre += 0.1 * (active.mean(axis=0) - centre)
    active = (active - centre) * mask
    units = np.maximum(active @ network.hidden + network.hidden_biases, 0)
    scores = units @ network.output + network.offsets
    errors = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(rows)), labels] -= 1
    errors *= weights[labels, None]
    gradient.output[:], gradient.offsets[:] = units.T @ errors, errors.sum(axis=0)
    errors = errors @ network.output.T * (units > 0)
    gradient.hidden[:], gradient.hidden_biases[:] = active.T @ errors, errors.sum(axis=0)
    errors = (errors @ network.hidden.T * mask * is_active).reshape(best.shape)
    gradient.biases[:], codes = errors.sum(axis=(0, 1)), coded.codes[rows]
    sums = np.zeros((2, len(network.biases), 4 * WIDTH), "f4")
    one_hot = np.empty(4 * codes.sizes.max(), "f4")
    _add_windows(best, errors, codes.data, codes.starts, codes.ends, one_hot, sums)
    gradient.filters[:] = (sums[0] + sums[1, :, ::-1]).T.reshape(WIDTH, 4, -1)


@heavy_kernel
def _scan(
    best: Ints, words: Array, starts: Ints, ends: Ints, tables: Ints, is_shared: int, scratch: Ints
) -> int:
    """The stretches may overlap by a place, so that the other strand has the same ones."""
    stretches, filters = len(scratch), best.shape[2]
    for row in range(len(best)):
        own, places = words[starts[row] :], ends[row] - starts[row] - WIDTH + 1
        for stretch in range(stretches):
            most = scratch[stretch]
            for column in range(2 * filters):
                most[column] = -(2**31)
            for place in range(
                stretch * places // stretches, -(-(stretch + 1) * places // stretches)
            ):
                a = tables[0, own[place]]
                b = tables[1, own[place + 4]]
                c = tables[2, own[place + 8]]
                d, e, mark = tables[3, own[place + 12]], tables[4, own[place + 16]], place & _PLACE
                for at in range(2 * filters):
                    most[at] = max(most[at], np.int32(a[at] + b[at] + c[at] + d[at] + e[at] + mark))
        whole = best[row, stretches]
        for at in range(filters):
            whole[at] = -(2**31)
        for stretch in range(stretches):
            ours = scratch[stretch]
            theirs = scratch[stretches - 1 - stretch, filters:]
            out = best[row, stretch]
            for at in range(filters):
                either = max(ours[at], np.int32(theirs[at] | 1 << _PLACE_BITS))
                out[at], whole[at] = either if is_shared else ours[at], max(whole[at], either)
    return 0


@heavy_kernel
def _add_windows(
    best: Ints, errors: Floats, codes: Bytes, starts: Ints, ends: Ints, one_hot: Floats,
    sums: Floats,
) -> int:  # fmt: skip
    for row in range(len(best)):
        for at in range(ends[row] - starts[row]):
            for base in range(4):
                one_hot[4 * at + base] = _ONE_HOT[codes[unsigned(starts[row] + at)], base]
        for stretch in range(best.shape[1]):
            for column in range(best.shape[2]):
                found, error = np.int64(best[row, stretch, column]), errors[row, stretch, column]
                own = sums[found >> _PLACE_BITS & 1, column]
                window = one_hot[4 * (found & _PLACE) :]
                for at in range(len(own) * (error != 0)):
                    own[at] += window[at] * error
    return 0


@heavy_kernel
def _spread(
    best: Ints, gains: Floats, codes: Bytes, starts: Ints, merits: Floats, out: Floats
) -> int:
    for row in range(len(best)):
        for stretch in range(best.shape[1]):
            for column in range(best.shape[2]):
                found, gain = np.int64(best[row, stretch, column]), gains[row, stretch, column]
                own = merits[found >> _PLACE_BITS & 1, column]
                first = starts[row] + (found & _PLACE)
                total = 1e-9
                for at in range(WIDTH * (gain != 0)):
                    total += own[at, codes[first + at]]
                for at in range(WIDTH * (gain != 0)):
                    out[first + at] += own[at, codes[first + at]] * gain / total
    return 0


@heavy_kernel
def _adam(
    values: Floats, slopes: Floats, moments: Floats, rate: np.float32, seen: np.float32
) -> int:
    means, squares, f = moments[0], moments[1], np.float32
    for at in range(len(values)):
        means[at] += f(0.1) * (slopes[at] - means[at])
        squares[at] += f(0.01) * (slopes[at] * slopes[at] + f(1e-12) - squares[at])
        step = means[at] / np.sqrt(squares[at] / seen) + f(_DECAY) * values[at]
        values[at] = min(max(values[at] - rate * step, -f(_HEAVIEST)), f(_HEAVIEST))
    return 0


def check_size(method: str, data: TrainingSet) -> None:
    if not data.has_sequences:
        raise DnaclassError(f"--method {method} needs sequences, not a table of features.")
    if data.longest > _LONGEST:
        raise TooLargeError(f"motifs takes records of up to {_LONGEST:,} bases. Use --fragment.")


def _candidate(data: TrainingSet, strand: str, length: int | None = None) -> Candidate:
    features = f"a network, {'both strands' if strand == 'both' else 'forward strand'}"
    return Candidate("motifs", features, partial(_learners, strand), _PRICE, length, is_slow=True)


def _learners(strand: str, data: TrainingSet) -> list[Learner]:
    return [NetworkLearner(data, strand)]


def named(methods: list[str], data: TrainingSet) -> list[Candidate]:
    return [replace(_candidate(data, s), price=price) for s, price in strands_of(data.options)]


def candidates(data: TrainingSet) -> list[Candidate]:
    """Fragments of genomes differ in composition, and not by motifs."""
    is_apt = data.count >= _LEAST_TO_TRY and data.longest <= _LONGEST_TO_TRY
    if not is_apt or data.fragment_length or len(data.classes) > _MOST_CLASSES_TO_TRY:
        return []
    found = [_candidate(data, data.options.strand or "both")]
    if data.common_length and data.options.strand != "both":
        found.append(_candidate(data, "forward", data.common_length))
    return found
