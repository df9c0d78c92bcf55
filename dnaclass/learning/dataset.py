"""The training set: spooled records, cut and dealt into folds as they are read again."""

import copy
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from dnaclass.errors import DnaclassError, UsageError, counted, some
from dnaclass.io.outputs import writing
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.learning.examples import (
    DEFAULT_FOLDS,
    SMALL_SET_WITH_WORDS,
    Examples,
    FoldPlan,
    GroupIndex,
    fragment_length,
    fragments,
    is_cut,
)
from dnaclass.learning.facts import Note
from dnaclass.learning.features import Space
from dnaclass.learning.near_copies import MOST_COMPARED, sketches, telling_words, units_of
from dnaclass.runtime.arrays import Array, Floats, Ints, groups_of, scrambled
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.settings import TrainOptions, fraction, listed
from dnaclass.taxonomy.tree import Taxonomy

_BYTES_IN_MEMORY = 16 << 20


class Spool:
    """The first batches stay in memory, and the rest go to disk. Threads may each iterate."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._bytes = 0
        # Each batch's input, and its arrays or else their types, shapes and places in the file.
        self._batches: list[tuple[int, list[Array | tuple[str, tuple[int, ...], int]]]] = []

    def close(self) -> None:
        if self._file:
            self._file.close()

    def append(self, source: int, examples: Examples) -> None:
        records = examples.records
        arrays = [*examples.arrays(), records.lengths, records.values]
        for texts in (records.ids, records.sequences):
            arrays += [] if texts is None else [texts.joined(), texts.sizes]
        self._bytes += sum(array.nbytes for array in arrays)
        is_held = self._bytes <= _BYTES_IN_MEMORY
        self._batches.append((source, [a if is_held else self._written(a) for a in arrays]))

    def _written(self, array: Array) -> tuple[str, tuple[int, ...], int]:
        import tempfile  # only large inputs pay for it

        folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
        with writing(f"a temporary file in {folder} (TMPDIR names another folder)"):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            start, rest = self._file.tell(), np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        return array.dtype.str, array.shape, start

    def _read(self, part: Array | tuple[str, tuple[int, ...], int]) -> Array:
        if not isinstance(part, tuple):
            return part
        assert self._file
        dtype, shape, start = part
        array = np.empty(shape, dtype)
        rest = array.reshape(-1).view(np.uint8)
        while len(rest):
            size = os.preadv(self._file.fileno(), [rest.data], start)
            rest, start = rest[size:], start + size
        return array

    def lengths(self) -> Iterator[tuple[int, Ints, Ints]]:
        """Each batch's input, labels and lengths, without reading its bases."""
        return ((source, self._read(p[0]), self._read(p[4])) for source, p in self._batches)

    def __iter__(self) -> Iterator[tuple[int, Examples]]:
        for source, parts in self._batches:
            labels, keys, places, folds, lengths, values, *texts = map(self._read, parts)
            ids, *sequences = map(Texts.back_to_back, texts[::2], texts[1::2])
            records = Records(ids, lengths, values, *sequences)
            yield source, Examples(records, labels, keys, places, folds)


def class_priors(prior: Any, classes: list[str], sizes: Ints) -> Floats:
    """Numbers without names go to the classes in sorted order, as in R."""
    if str(prior) in ("proportional", "equal"):
        weights = np.ones(len(sizes)) if prior == "equal" else sizes
        return weights / weights.sum()  # type: ignore[no-any-return]
    try:
        if hasattr(prior, "items"):
            pairs = prior.items()
        elif "=" in str(prior):
            pairs = (pair.rsplit("=", 1) for pair in listed(prior))
        else:
            pairs = zip(classes, listed(prior), strict=True)
        named = {str(name).strip(): fraction(str(value)) for name, value in pairs}
    except (ValueError, TypeError):
        raise UsageError(
            f"--prior takes proportional, equal, A=1/3,B=2/3, or a number for each of "
            f"{some(classes, 10)} in that order, not {prior}."
        ) from None
    if set(named) != set(classes):
        raise DnaclassError(
            f"--prior must name each class once: it has {some(named)}; the classes are "
            f"{some(classes, 10)}."
        )
    priors = np.array([named[name] for name in classes], np.float64)
    if not (priors >= 0).all() or not math.isclose(priors.sum(), 1, abs_tol=0.011):
        raise UsageError("--prior needs numbers of 0 or more that add up to 1.")
    return priors / priors.sum()  # type: ignore[no-any-return]


_SAMPLE_RECORDS = 30_000
_SAMPLE_BASES = 12_000_000
_SAMPLE_CELLS = 10_000_000
_LEAST_SAMPLE = 1_000
_LEAST_SAMPLED_PER_CLASS = 20


@bundle
class Labelled:
    """The training input, once it has been read."""

    spool: Spool  # whose labels are places in `class_order`
    class_order: Ints
    taxonomy: Taxonomy
    space: Space
    has_sequences: bool
    records: Ints  # of each class
    bases: int
    shortest: int
    longest: int
    group_index: GroupIndex
    notes: list[Note]


class TrainingSet:
    """The labelled input, which can be read again and again, cut and joined as a task needs."""

    def __init__(self, intake: Labelled, options: TrainOptions, task: str = "") -> None:
        self._spool, self._only, self.options = intake.spool, list[Examples](), options
        self.notes, self.space, self.taxonomy = [*intake.notes], intake.space, intake.taxonomy
        self.has_sequences, self._class_order = intake.has_sequences, intake.class_order
        self.classes = self.taxonomy.names[: len(intake.records)]
        self.fragment_length: int | None = None  # if any record is cut
        if self.has_sequences and task != "amplicons":
            self.fragment_length = fragment_length(intake.longest, intake.records, options)
        self.sizes, self.bases = intake.records, intake.bases * self.has_sequences
        self.longest = intake.longest  # of the examples
        self.common_length = intake.longest if intake.longest == intake.shortest else None
        largest = np.ones_like(self.sizes)
        if self.fragment_length:
            largest = self._count_fragments(self.fragment_length)
        folds = DEFAULT_FOLDS if options.folds in (None, "loo") else int(options.folds or 0)
        in_blocks = (largest > 1) & ((intake.records < folds) | (2 * largest > self.sizes))
        if options.folds == "loo":
            in_blocks &= intake.records < 2
        words = len(self.space.names) > 20 or not options.is_textbook
        # The textbook's rules on composition, and its leave-one-out, stay as it gives them.
        is_loo = options.folds == "loo" or self.count <= SMALL_SET_WITH_WORDS
        self.is_plain = options.is_textbook and not options.auto and (is_loo or not words)
        self.words, self._copies = np.empty(0, np.uint32), np.array([[-1], [-1]])
        if task == "patterns" and self.has_sequences and not self.is_plain:
            self._join_near_copies()
            intake.group_index.rename(self._unit_keys)
        self.plan = FoldPlan.make(intake.group_index, self._class_order, in_blocks, options, words)
        self.fold_count, self.leaves_one_out = self.plan.count, self.plan.leaves_one_out
        # The number of fragments that a genome yields says nothing of how often it will be met.
        usual = "equal" if self.fragment_length else "proportional"
        prior = usual if options.prior is None else options.prior
        self.priors = class_priors(prior, self.classes, self.sizes)
        if not (hasattr(prior, "items") or "=" in str(prior) or str(prior).isalpha()):
            pairs = zip(self.classes, self.priors, strict=True)  # 10 sorts before 2, and Z before a
            self.note(f"Priors, in sorted order: {some((f'{c}={p:.4g}' for c, p in pairs), 20)}.")
        self.sample = self._draw(self._sample_size())

    @property
    def count(self) -> int:
        return int(self.sizes.sum())

    def _join_near_copies(self) -> None:
        parts, room = [], MOST_COMPARED
        for _, whole in self._spool:
            parts.append((whole.keys, whole.labels, sketches(whole.records.letters)))
            if (room := room - len(whole)) <= 0:
                break
        keys, labels, words = map(np.concatenate, zip(*parts, strict=True))
        keys, rows = np.unique(keys, return_index=True)
        units = units_of(words := words[rows], labels[rows])
        self.words, self._copies = telling_words(words, units), np.array([keys, keys[units]])
        if len(sizes := (sizes := np.bincount(units))[sizes > 1]):
            self.note(f"{sizes.sum():,} near copies share folds, in sets of up to {sizes.max():,}.")

    def _unit_keys(self, keys: Ints) -> Ints:
        old, new = self._copies.take(self._copies[0].searchsorted(keys), axis=1, mode="clip")
        return np.where(old == keys, new, keys)

    def _count_fragments(self, length: int) -> Ints:
        """Set the sizes. Returns, for each class, the most examples that one record gave."""
        self.sizes, largest = np.zeros((2, len(self.classes)), np.int64)
        self.bases, cut, lengths = 0, 0, set[int]()
        for _, whole in self._spool:
            labels, counts = self._class_order[whole.labels], np.zeros(len(whole), np.int64)
            for rows, examples in self._cut(whole):
                counts += np.bincount(rows, minlength=len(whole))
                own = examples.records.lengths
                lengths |= {int(own.min()), int(own.max())}
                self.bases += int(own.sum())
            np.add.at(self.sizes, labels, counts)
            np.maximum.at(largest, labels, counts)
            cut += int(is_cut(whole.records.lengths, length, self.options).sum())
        self.longest = max(lengths, default=0)
        self.common_length = self.longest if len(lengths) == 1 else None
        if cut:
            self.note(f"Cut {counted(cut, 'record')} into pieces of {length:,} bases.")
        if not self.sizes.all():
            empty = some(self.classes[label] for label in np.flatnonzero(self.sizes == 0))
            raise DnaclassError(f"no piece of {empty} holds any data. Leave those records out.")
        return largest

    def _cut(self, whole: Examples) -> Iterator[tuple[Ints, Examples]]:
        if self.fragment_length:
            return fragments(whole, self.fragment_length, self.options)
        return iter([(np.arange(len(whole)), whole)])

    def _sample_size(self) -> int:
        if self.options.keep_held_out or self.leaves_one_out:
            return self.count
        width = max(len(self.space.names), 2 * len(self.classes))
        by_bases = _SAMPLE_BASES * self.count // max(1, self.bases)
        return max(_LEAST_SAMPLE, min(_SAMPLE_RECORDS, _SAMPLE_CELLS // width, by_bases))

    def wholes(self) -> Iterator[tuple[int, Examples]]:
        """Batches of the uncut records, each with the index of its input."""
        for source, whole in self._spool:
            whole.labels, whole.keys = self._class_order[whole.labels], self._unit_keys(whole.keys)
            whole.folds = self.plan.assign(whole)
            yield source, whole

    @lazy
    def record_lengths(self) -> dict[tuple[int, int], Ints]:
        """Of the uncut records, by input and class."""
        parts = defaultdict(list)
        for source, labels, lengths in self._spool.lengths():
            for label, rows in groups_of(self._class_order[labels]):
                parts[source, label].append(lengths[rows])
        return {key: np.concatenate(each) for key, each in parts.items()}

    def __iter__(self) -> Iterator[Examples]:
        """Batches of examples: the records, long ones in fragments. Threads may each iterate."""
        if self._only:
            yield from self._only
            return
        for _, whole in self.wholes():
            for _, examples in self._cut(whole):
                if examples is not whole:
                    examples.folds = self.plan.assign(examples)
                yield examples

    def drawn(self, most: int) -> Examples:
        """All the examples, or about `most` of them at random, with some from every class."""
        is_at_hand = most >= self.count == len(self.sample)
        return self.sample if is_at_hand else self._draw(most)

    def _draw(self, most: int) -> Examples:
        least = _LEAST_SAMPLED_PER_CLASS
        shares = np.maximum(most / self.count, least / np.maximum(self.sizes, 1))
        parts, before = [], 0
        for examples in self:
            chances = scrambled(before + np.arange(len(examples)), self.plan.seed + 1) / 2**63
            before += len(examples)
            parts.append(Examples.concatenate([examples[chances < shares[examples.labels]]]))
        return parts[0] if len(parts) == 1 else Examples.concatenate(parts)

    def narrowed(self, examples: Examples) -> "TrainingSet":
        """The same classes and options, with only these examples."""
        other = copy.copy(self)
        other._only, other.sample, other.notes = [examples], examples, []
        other.sizes = np.bincount(examples.labels, minlength=len(self.classes))
        other.bases, other.leaves_one_out = int(examples.records.lengths.sum()), False
        other.fold_count = int(examples.folds.max()) + 1
        return other

    def note(self, text: str, is_warning: bool = False) -> None:
        """Something that training did or found, for its summary and for `inspect`."""
        if Note(text, is_warning) not in self.notes:
            self.notes.append(Note(text, is_warning))
