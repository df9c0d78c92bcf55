"""The training set: spooled records, cut and dealt into folds as they are read again."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.families.interface import HeldOut, Learner, TrainingSet, View
from dnaclass.families.registry import family_of, methods_of
from dnaclass.features.examples import Examples
from dnaclass.labels.taxonomy import Taxonomy
from dnaclass.model.facts import Note
from dnaclass.runtime.arrays import Ints, scrambled
from dnaclass.training import cutting, search
from dnaclass.training.folds import DEFAULT_FOLDS, FoldPlan
from dnaclass.training.held_out import hold_out
from dnaclass.training.intake import Intake
from dnaclass.training.priors import class_priors

_SAMPLE_RECORDS = 30_000
_SAMPLE_BASES = 12_000_000
_SAMPLE_CELLS = 10_000_000
_LEAST_SAMPLE = 1_000
_LEAST_SAMPLED_PER_CLASS = 20
_LONG_VIEW_BASES = 4_000_000


class SpooledSet(TrainingSet):
    def __init__(self, intake: Intake, may_cut: bool = True) -> None:
        self._spool, self._only = intake.spool, list[Examples]()
        self.notes, self.space = [*intake.notes], intake.space
        self.has_sequences = intake.has_sequences
        self.options = options = intake.options
        if intake.ranks and self.has_sequences and not options.names_a_model:
            self.options = options = replace(options, auto=True)
        self.classes, self._class_order = intake.classes, intake.class_order
        self.taxonomy = Taxonomy(self.classes, intake.ranks)
        self.piece_length = None
        if self.has_sequences and may_cut:
            self.piece_length = cutting.piece_length(intake.longest, intake.records, options)
        self.sizes, self.bases = intake.records, intake.bases * self.has_sequences
        self.common_length = intake.longest if intake.longest == intake.shortest else None
        largest = np.ones_like(self.sizes)
        if self.piece_length:
            largest = self._count_pieces(self.piece_length)
        folds = DEFAULT_FOLDS if options.folds in (None, "loo") else int(options.folds or 0)
        in_blocks = (largest > 1) & ((intake.records < folds) | (2 * largest > self.sizes))
        if options.folds == "loo":
            in_blocks &= intake.records < 2
        has_words = len(self.space.names) > 20 or not all(
            family_of(method, options).is_quick_to_refit for method in methods_of(options)
        )
        self.plan = FoldPlan.make(intake.census, self._class_order, in_blocks, options, has_words)
        self.fold_count, self.leaves_one_out = self.plan.count, self.plan.leaves_one_out
        # The number of pieces that a genome yields says nothing of how often it will be met.
        usual = "equal" if self.piece_length else "proportional"
        self.priors = class_priors(options.prior or usual, self.classes, self.sizes)
        self.sample = self._draw(self._sample_size())

    def _count_pieces(self, length: int) -> Ints:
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
            cut += int(cutting.is_cut(whole.records.lengths, length, self.options).sum())
        self.common_length = min(lengths) if len(lengths) == 1 else None
        if cut:
            self.note(f"Cut {counted(cut, 'record')} into pieces of {length:,} bases.")
        if not self.sizes.all():
            empty = some(self.classes[label] for label in np.flatnonzero(self.sizes == 0))
            raise DnaclassError(f"no piece of {empty} holds any data. Leave those records out.")
        return largest

    def _cut(self, whole: Examples) -> Iterator[tuple[Ints, Examples]]:
        if self.piece_length:
            return cutting.pieces(whole, self.piece_length, self.options)
        return iter([(np.arange(len(whole)), whole)])

    def _sample_size(self) -> int:
        if self.options.keep_held_out or self.leaves_one_out:
            return self.count
        width = max(len(self.space.names), 2 * len(self.classes))
        by_bases = _SAMPLE_BASES * self.count // max(1, self.bases)
        return max(_LEAST_SAMPLE, min(_SAMPLE_RECORDS, _SAMPLE_CELLS // width, by_bases))

    def wholes(self) -> Iterator[tuple[int, Examples]]:
        for source, whole in self._spool:
            whole.labels = self._class_order[whole.labels]
            whole.folds = self.plan.assign(whole)
            yield source, whole

    def __iter__(self) -> Iterator[Examples]:
        if self._only:
            yield from self._only
            return
        for _, whole in self.wholes():
            for _, examples in self._cut(whole):
                if examples is not whole:
                    examples.folds = self.plan.assign(examples)
                yield examples

    def drawn(self, most: int) -> Examples:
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

    def narrowed(self, examples: Examples) -> "SpooledSet":
        other = copy.copy(self)
        other._only, other.sample, other.notes = [examples], examples, []
        other.sizes = np.bincount(examples.labels, minlength=len(self.classes))
        other.bases, other.leaves_one_out = int(examples.records.lengths.sum()), False
        other.fold_count = int(examples.folds.max()) + 1
        return other

    def stretches(self, length: int) -> Examples:
        """Long pieces that lie within one fold, about equally many of each class."""
        wanted = max(_LEAST_SAMPLED_PER_CLASS, _LONG_VIEW_BASES // length // len(self.classes))
        shares = wanted * length / (self.sizes * (self.piece_length or 1))
        parts, options = [self.sample[:0]], replace(self.options, fragment=length)
        for _, whole in self.wholes():
            whole = whole[whole.records.lengths > length]
            for rows, found in cutting.pieces(whole, length, options) if len(whole) else ():
                found.folds = self.plan.assign(found)
                ends = found.places + (length - 1) / whole.records.lengths[rows]
                is_inside = self.plan.assign(replace(found, places=ends)) == found.folds
                chances = scrambled(found.keys + (found.places * 2**40).astype(np.int64)) / 2**63
                parts.append(
                    Examples.concatenate([found[is_inside & (chances < shares[found.labels])]])
                )
        return Examples.concatenate(parts)

    def note(self, text: str, is_warning: bool = False) -> None:
        if Note(text, is_warning) not in self.notes:
            self.notes.append(Note(text, is_warning))

    def hold_out(self, learner: Learner, views: Sequence[View]) -> dict[str, list[HeldOut]]:
        return hold_out(learner, views, self.sample, self.options.threads)[0]

    def general(self) -> Learner:
        return search.choose_one(self)
