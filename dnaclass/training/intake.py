"""Read the training input once: label it, check it, cut long records and plan the folds."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.features.choice import choose_features
from dnaclass.features.columns import Space, read_records
from dnaclass.features.examples import Examples
from dnaclass.features.records import Records, windows
from dnaclass.features.words import hold_a_word
from dnaclass.formats import bases
from dnaclass.formats.batch import Batch
from dnaclass.formats.id_tables import GROUP_NAMES, read_id_list, read_id_table
from dnaclass.formats.reader import read
from dnaclass.formats.stream import Source
from dnaclass.formats.table import TableBatch
from dnaclass.formats.texts import Texts
from dnaclass.labels.labeller import DROPPED, UNLABELLED, Labeller
from dnaclass.runtime.arrays import Flags, Ints, scrambled
from dnaclass.settings import TrainOptions
from dnaclass.training.folds import DEFAULT_FOLDS, Census, FoldPlan
from dnaclass.training.spool import Spool

LONG_RECORD = 100_000
DEFAULT_FRAGMENT = 1_000
_PIECES_AT_ONCE = 4_000
_LEAST_SAMPLED_PER_CLASS = 20


@dataclass
class TrainingSet:
    """Iterating gives batches of examples, with classes in sorted order and folds assigned."""

    classes: list[str]
    sizes: Ints
    space: Space
    has_sequences: bool
    bases: int
    common_length: int | None  # the one length of all the records
    plan: FoldPlan
    label_source: str
    warnings: list[str]
    remarks: list[str]
    _spool: Spool
    _class_order: Ints

    def __iter__(self) -> Iterator[Examples]:
        for examples in self._spool:
            examples.labels = self._class_order[examples.labels]
            examples.folds = self.plan.assign(examples)
            yield examples

    @property
    def count(self) -> int:
        return int(self.sizes.sum())

    def sample(self, most: int) -> Examples:
        """All the examples, or about `most` of them at random, with some from every class."""
        shares = np.maximum(most / self.count, _LEAST_SAMPLED_PER_CLASS / self.sizes)
        parts, before = [], 0
        for examples in self:
            chances = scrambled(before + np.arange(len(examples)), self.plan.seed + 1) / 2**63
            before += len(examples)
            parts.append(Examples.concatenate([examples[chances < shares[examples.labels]]]))
        return Examples.concatenate(parts)


@contextlib.contextmanager
def read_training_set(sources: Sequence[Source], options: TrainOptions) -> Iterator[TrainingSet]:
    with contextlib.closing(Spool()) as spool:
        intake = _Intake(sources, options, spool)
        for source in sources:
            empty = True
            for batch in read(source):
                intake.add(source, batch)
                empty = False
                del batch
            if empty:
                raise DnaclassError(f"{source.name} holds no records. Check the file name.")
        yield intake.finish()


class _Intake:
    def __init__(self, sources: Sequence[Source], options: TrainOptions, spool: Spool) -> None:
        self._options, self._spool = options, spool
        self._labeller = Labeller(sources, options, "train")
        self._subset = read_id_list(os.fspath(options.subset)) if options.subset else None
        self._unmet = set(self._subset or ())
        self._groups: dict[str, int] = {}
        if options.groups:
            codes = {"": -1}
            for name, group in read_id_table(os.fspath(options.groups), GROUP_NAMES).items():
                self._groups[name] = codes.setdefault(group.strip(), len(codes))
        self._census = Census(is_bounded=not (options.groups or options.folds == "loo"))
        self._space: Space | None = None
        self._has_sequences = False
        self._ungrouped = self._dropped = 0
        self._dropped_ids: list[str] = []
        self._remarks: list[str] = []
        self._longest_whole = options.fragment or LONG_RECORD
        self._start_tallies()

    def _start_tallies(self) -> None:
        self._count = self._bases = self._cut = 0
        self._lengths: set[int] = set()  # at most the least and the greatest
        # For each class: its examples, the records that gave them, and the most from one record.
        self._tallies = np.zeros((3, 0), np.int64)

    def add(self, source: Source, batch: Batch) -> None:
        layout = batch.layout if isinstance(batch, TableBatch) else None
        if self._space is None:
            self._has_sequences = layout is None
            self._space, self._remarks = choose_features(batch, self._options)
        elif self._has_sequences != (layout is None):
            raise DnaclassError(f"{batch.source}: train on sequences or on tables, not on both.")
        ids = batch.identifiers(self._options.id_column)
        labels = self._labeller.label(source, batch, ids, self._wanted(batch, ids))
        records = read_records(batch, self._space, self._options.id_column)
        if records.sequences is not None:
            records.sequences = bases.squeezed(records.sequences)
        unusable = (labels != DROPPED) & ~self._usable(batch, records, labels != DROPPED)
        if self._options.missing == "omit":
            unusable |= labels == UNLABELLED
        else:
            self._labeller.refuse_unlabelled(batch, ids, labels)
        self._dropped += int(unusable.sum())
        self._dropped_ids = [*self._dropped_ids, *ids[unusable][:6].strings()][:6]
        if (kept := (labels >= 0) & ~unusable).any():
            self._keep(records[kept], labels[kept])

    def _wanted(self, batch: Batch, ids: Texts) -> Flags:
        if self._subset is None:
            return np.ones(len(batch), np.bool_)
        names = ids.strings()
        self._unmet.difference_update(names)
        return np.array([name in self._subset for name in names])

    def _usable(self, batch: Batch, records: Records, wanted: Flags) -> Flags:
        if records.sequences is not None:
            return hold_a_word(records.sequences, max(self._options.ks, default=1))
        missing = np.isnan(records.values) & wanted[:, None]
        if missing.any() and self._options.missing != "omit":
            assert self._space
            row, column = np.argwhere(missing)[0]
            raise DnaclassError(
                f"{batch.place(row)}: {records.ids.string(row) or 'it'} has no value in column "
                f"{self._space.names[column]}. Fill it in, or drop such rows with --missing omit."
            )
        return np.asarray(~missing.any(axis=1))

    def _keep(self, records: Records, labels: Ints) -> None:
        if records.sequences is None:
            keys = scrambled(self._count + np.arange(len(records)))
        else:
            keys = scrambled(bases.fingerprints(records.sequences))
        groups = np.full(len(records), -1)
        if self._groups:
            groups[:] = [self._groups.get(name, -1) for name in records.ids.strings()]
            self._ungrouped += int(np.count_nonzero(groups < 0))
        self._census.add(keys, labels, groups)
        if self._has_sequences and not (self._cut or self._options.fragment):
            self._look_for_genomes(records.lengths)
        self._store(
            Examples(records, labels, keys, np.full(len(keys), np.nan), np.zeros_like(keys))
        )

    def _look_for_genomes(self, lengths: Ints) -> None:
        """With the first, shorter records are cut too, even those already stored.

        Left whole, a phage would be one odd example among thousands of pieces, and never be called.
        """
        if lengths.max() > LONG_RECORD:
            self._longest_whole = 2 * DEFAULT_FRAGMENT - 1
            self._start_tallies()
            for whole in self._spool.emptied():
                self._store(whole)

    def _store(self, whole: Examples) -> None:
        labels, pieces = whole.labels, np.zeros(len(whole), np.int64)
        for rows, examples in self._fragments(whole):
            self._spool.append(examples)
            pieces += np.bincount(rows, minlength=len(pieces))
            lengths = examples.records.lengths
            ends = {*self._lengths, int(lengths.min()), int(lengths.max())}
            self._lengths = {min(ends), max(ends)}
            self._count += len(examples)
            self._bases += int(lengths.sum()) * self._has_sequences
        grown = len(self._labeller.names) - self._tallies.shape[1]
        self._tallies = np.pad(self._tallies, [(0, 0), (0, grown)])
        np.add.at(self._tallies[0], labels, pieces)
        np.add.at(self._tallies[1], labels, 1)
        np.maximum.at(self._tallies[2], labels, pieces)

    def _fragments(self, whole: Examples) -> Iterator[tuple[Ints, Examples]]:
        """The examples with long records in pieces, and the row that each came from."""
        lengths, fragment = whole.records.lengths, self._options.fragment
        is_long = (lengths > self._longest_whole) & self._has_sequences
        if not is_long.any():
            yield np.arange(len(whole)), whole
            return
        self._cut += int(is_long.sum())
        sizes = np.where(is_long, fragment or DEFAULT_FRAGMENT, lengths)
        for rows, starts, ends in windows(lengths, sizes, sizes, _PIECES_AT_ONCE):
            examples = whole[rows]
            examples.records = whole.records.pieces(rows, starts, ends)
            examples.places = np.where(is_long[rows], starts / lengths[rows], np.nan)
            # A short last piece would keep the pieces from having one length.
            kept = hold_a_word(examples.records.letters, max(self._options.ks, default=1))
            if (kept := kept & (ends - starts == sizes[rows])).any():
                yield rows[kept], examples[kept]

    def finish(self) -> TrainingSet:
        options, names = self._options, self._labeller.names
        if self._subset is not None and self._unmet == self._subset:
            raise DnaclassError(
                f"no record has an ID from {options.subset} ({some(sorted(self._unmet), 3)}). "
                "List one ID on each line."
            )
        self._labeller.finish()
        sizes, records, largest = np.pad(
            self._tallies, [(0, 0), (0, len(names) - self._tallies.shape[1])]
        )
        present = sorted(np.flatnonzero(sizes).tolist(), key=names.__getitem__)
        classes = [names[code] for code in present]
        if len(classes) < 2:
            raise DnaclassError(
                f"training needs two classes or more, but {self._labeller.reading} gave "
                f"{'only ' + classes[0] if classes else 'none'} with usable records. Add labelled "
                "records of another class, or name the labels with --labels or --label-regex."
            )
        if self._groups and self._ungrouped == records.sum():
            raise DnaclassError(
                f"no record has an ID from {options.groups} ({some(self._groups, 3)})."
            )
        class_order = np.zeros(len(names), np.int64)
        class_order[present] = np.arange(len(present))
        folds = DEFAULT_FOLDS if options.folds in (None, "loo") else int(options.folds or 0)
        in_blocks = ((largest > 1) & ((records < folds) | (2 * largest > sizes)))[present]
        if options.folds == "loo":
            in_blocks &= records[present] < 2
        assert self._space
        has_words = options.is_sparse or len(self._space.names) > 20 or "bayes" in options.methods
        if self._cut:
            cut, piece = counted(self._cut, "record"), options.fragment or DEFAULT_FRAGMENT
            self._remarks.append(f"Cut {cut} into pieces of {piece:,} bases.")
        return TrainingSet(
            classes=classes,
            sizes=sizes[present],
            space=self._space,
            has_sequences=self._has_sequences,
            bases=self._bases,
            common_length=min(self._lengths) if len(self._lengths) == 1 else None,
            plan=FoldPlan.make(self._census, class_order, in_blocks, options, has_words),
            label_source=self._labeller.reading,
            remarks=self._remarks,
            warnings=self._warnings(
                [name for name, size in zip(names, sizes, strict=True) if not size]
            ),
            _spool=self._spool,
            _class_order=class_order,
        )

    def _warnings(self, emptied: list[str]) -> list[str]:
        options, notes = self._options, list(self._labeller.notes)
        if self._dropped:
            causes = ["no data (empty, all N, or shorter than k)"] * self._has_sequences
            causes += ["a missing value"] * (options.missing == "omit")
            dropped, names = counted(self._dropped, "record"), some(self._dropped_ids)
            notes.append(f"Dropped {dropped} with {' or '.join(causes)}: {names}.")
        if emptied:
            notes.append(f"No usable record is left of {some(emptied)}, which the model lacks.")
        if self._unmet:
            unmet = counted(len(self._unmet), "ID")
            notes.append(
                f"{unmet} in {options.subset} matched no record: {some(sorted(self._unmet))}."
            )
        if self._ungrouped:
            notes.append(
                f"{counted(self._ungrouped, 'record')} had no group, and each stands alone."
            )
        return notes
