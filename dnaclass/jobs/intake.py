"""Read the training input once: label it, check it and spool its whole records."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import isfile

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.io import bases
from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.outputs import file_stem
from dnaclass.io.reader import read
from dnaclass.io.records import Records, fingerprints_of
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import hold_a_kmer
from dnaclass.labels.classes import DROPPED, UNLABELLED
from dnaclass.labels.labeller import LabelFinder, Labeller
from dnaclass.labels.tables import GROUP_NAMES, beside, read_id_list, read_id_table
from dnaclass.learning.dataset import Labelled, Spool
from dnaclass.learning.examples import Examples, GroupIndex
from dnaclass.learning.facts import Note
from dnaclass.learning.features import Columns, Space, choose_features, read_records, with_factors
from dnaclass.runtime.arrays import Flags, Ints, scrambled
from dnaclass.settings import TrainOptions, check_positive
from dnaclass.taxonomy.tree import Taxonomy

MOST_FINGERPRINTS = 100_000


class Intake:
    """Reads all the sources into the spool."""

    def __init__(self, sources: Sequence[Source], options: TrainOptions, spool: Spool) -> None:
        self.sources, self.options, self.spool = sources, options, spool
        self._labeller = Labeller(sources, options, "train")
        self._is_index = options.methods == ["matches"] or options.task == "genomes"
        self._subset = read_id_list(beside(sources, options.subset)) if options.subset else None
        self._unmet = set(self._subset or ())
        self._groups: dict[str, int] = {}
        if options.groups:
            codes = {"": -1}
            if not isinstance(table := options.groups, Mapping):
                table = read_id_table(beside(sources, table), GROUP_NAMES).values
            for name, group in table.items():
                self._groups[str(name)] = codes.setdefault(str(group).strip(), len(codes))
        self.group_index = GroupIndex(is_bounded=not (options.groups or options.folds == "loo"))
        self.notes: list[Note] = []
        self.fingerprints = self._counts = np.empty(0, np.int64)
        self._space: Space | None = None
        self.has_sequences = False
        self.longest = self.bases = self._ungrouped = self._dropped = 0
        self.shortest = sys.maxsize
        self._dropped_ids: list[str] = []
        self._unread = [read(source, needed=True) for source in sources]
        for index in range(len(sources)):
            while (batch := next(self._unread[index], None)) is not None:
                self._add(index, batch)
                del batch
        self.labelled = self._finish()

    def _add(self, index: int, batch: Batch) -> None:
        is_first = self._space is None
        if self._space is None:
            self._space, remarks = choose_features(batch, self.options)
            self.notes += map(Note, remarks)
            self._name_lone_genome(batch)
            self._find_levels(batch)
        ids = batch.identifiers(self.options.id_column)
        labels = self._labeller.label(self.sources[index], batch, ids, self._wanted(batch, ids))
        if (
            not is_first
            and self.has_sequences != isinstance(batch, SequenceBatch)
            and not self.options.columns
        ):
            raise DnaclassError(f"{batch.source}: train on sequences or on tables, not on both.")
        records = read_records(batch, self._space, self.options.id_column)
        self.has_sequences = records.sequences is not None
        if records.sequences is not None:
            records.sequences = bases.ungapped(records.sequences)
        unusable = (labels != DROPPED) & ~self._usable(batch, records, labels != DROPPED)
        if self.options.missing == "omit":
            unusable |= labels == UNLABELLED
        else:
            self._labeller.refuse_unlabelled(batch, ids, labels)
        self._dropped += int(unusable.sum())
        self._dropped_ids = [*self._dropped_ids, *ids[unusable][:6].strings()][:6]
        if (kept := (labels >= 0) & ~unusable).any():
            self._keep(index, records[kept], labels[kept])

    def _find_levels(self, first: Batch) -> None:
        """A factor's last level may come in the last row, so such tables are held in memory."""
        if not (isinstance(space := self._space, Columns) and first.table is not None):
            return
        if factors := [name for name in first.table.layout.text_columns() if name in space.names]:
            held = [list(batches) for batches in self._unread]
            self._unread = [iter(batches) for batches in held]
            tables = [b.table for each in [[first], *held] for b in each if b.table is not None]
            self._space = space = with_factors(space.names, factors, tables)
            for name in factors:
                self.notes.append(Note(f"{name} is a factor of {some(space.levels[name], 12)}."))

    def _name_lone_genome(self, batch: Batch) -> None:
        """After its file, unless it has labels, which may be the one field after each ID."""
        source, *others = self.sources
        if others or not (
            self._is_index and isinstance(batch, SequenceBatch) and isfile(source.path)
        ):
            return
        has_field = len(batch.headers.string(0).replace("|", " ").split()) == 2
        if not has_field and LabelFinder(self.options).labels(source, batch) is None:
            self.sources = [replace(source, label=file_stem(source.path))]
            self._labeller = Labeller(self.sources, self.options, "train")

    def _wanted(self, batch: Batch, ids: Texts) -> Flags:
        if self._subset is None:
            return np.ones(len(batch), np.bool_)
        names = ids.strings()
        self._unmet.difference_update(names)
        return np.array([name in self._subset for name in names])

    def _usable(self, batch: Batch, records: Records, wanted: Flags) -> Flags:
        if records.sequences is not None:
            return hold_a_kmer(records.sequences, max(self.options.ks, default=1))
        missing = np.isnan(records.values) & wanted[:, None]
        if missing.any() and self.options.missing != "omit":
            assert self._space
            row, column = np.argwhere(missing)[0]
            raise DnaclassError(
                f"{batch.place(row)}: {records.ids.string(row) or 'it'} has no value in column "
                f"{self._space.names[column]}. Fill it in, or drop such rows with --missing omit."
            )
        return np.asarray(~missing.any(axis=1))

    def _keep(self, source: int, records: Records, labels: Ints) -> None:
        keys = found = fingerprints_of(records)
        if records.sequences is None:  # equal rows of a table are separate observations
            keys = scrambled(self._counts.sum() + np.arange(len(records)))
        if len(self.fingerprints) == MOST_FINGERPRINTS:
            found = found[found < self.fingerprints[-1]]
        found = np.sort(np.concatenate([self.fingerprints, found]))
        self.fingerprints = found[np.diff(found, prepend=-1) > 0][:MOST_FINGERPRINTS]
        groups = np.full(len(records), -1)
        if self._groups:
            groups[:] = [self._groups.get(name, -1) for name in records.ids.strings()]
            self._ungrouped += int(np.count_nonzero(groups < 0))
        self.group_index.add(keys, labels, groups)
        self.longest = max(self.longest, int(records.lengths.max()))
        self.shortest = min(self.shortest, int(records.lengths.min()))
        self.bases += int(records.lengths.sum())
        counts = np.bincount(labels, minlength=len(self._counts))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        whole = Examples(records, labels, keys, np.full(len(keys), np.nan), np.zeros_like(keys))
        self.spool.append(source, whole)

    def _finish(self) -> Labelled:
        options = self.options
        if self._subset is not None and self._unmet == self._subset:
            raise DnaclassError(
                f"no record has an ID from {options.subset} ({some(sorted(self._unmet), 3)}). "
                "List one ID on each line."
            )
        self._labeller.finish()
        names = self._labeller.names
        counts = np.pad(self._counts, (0, len(names) - len(self._counts)))
        present = sorted(np.flatnonzero(counts).tolist(), key=names.__getitem__)
        classes = [names[code] for code in present]
        may_be_one = self._is_index or (options.auto and not options.task)
        if len(classes) < (1 if may_be_one and self.has_sequences else 2):
            raise DnaclassError(
                f"training needs two classes or more, but {self._labeller.reading} gave "
                f"{'only ' + classes[0] if classes else 'none'} with usable records. Add labelled "
                "records of another class, or name the labels with --labels or --label-regex."
                + " To index one genome, give --task genomes."
                * self.has_sequences
            )
        check_positive(options.positive, classes)
        if self._groups and self._ungrouped == counts.sum():
            raise DnaclassError(f"no record has an ID from --groups ({some(self._groups, 3)}).")
        class_order = np.zeros(len(names), np.int64)
        class_order[present] = np.arange(len(present))
        assert self._space
        self.reading, self.prefixes = self._labeller.reading, self._labeller.prefixes
        emptied = [name for name, count in zip(names, counts, strict=True) if not count]
        self.is_contest, self.taxids = self._labeller.is_contest, self._labeller.taxids
        self.notes[:0] = map(Note, self._labeller.remarks)
        self.notes[:0] = [Note(text, is_warning=True) for text in self._warnings(emptied)]
        return Labelled(
            self.spool, class_order, Taxonomy(classes, self._labeller.ranks), self._space,
            self.has_sequences, counts[present], self.bases, self.shortest, self.longest,
            self.group_index, self.notes,
        )  # fmt: skip

    def _warnings(self, emptied: list[str]) -> list[str]:
        options, notes = self.options, list(self._labeller.notes)
        if self._dropped:
            causes = ["no data (empty, all N, or shorter than k)"] * self.has_sequences
            causes += ["a missing value"] * (options.missing == "omit")
            dropped, names = counted(self._dropped, "record"), some(self._dropped_ids)
            notes.append(f"Dropped {dropped} with {' or '.join(causes)}: {names}.")
        if self.has_sequences and (conflicts := self.group_index.conflicts()):
            notes.append(
                f"Conflicting labels: {counted(conflicts, 'sequence')} with more than one class."
            )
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
