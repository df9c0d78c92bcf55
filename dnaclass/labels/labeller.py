"""Give each record its class, from the first label source that applies."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.io.batch import Batch
from dnaclass.io.folders import refuse_test_split
from dnaclass.io.outputs import file_stem
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.labels import given
from dnaclass.labels.classes import DROPPED, UNLABELLED, Classes
from dnaclass.labels.given import Basis, Found, LabelSource, Unlabelled
from dnaclass.labels.guesses import Advice, FieldAfterId, FileNames, RepeatedField, names_tell_apart
from dnaclass.labels.headers import KrakenTaxids, ReferenceHeaders, Tags
from dnaclass.runtime.arrays import Flags, Ints
from dnaclass.settings import LabelOptions
from dnaclass.taxonomy.lineages import name_key
from dnaclass.taxonomy.ncbi import Taxdump
from dnaclass.taxonomy.tree import Taxonomy


def stated_sources(
    options: LabelOptions, usual_column: str = "class", inputs: Sequence[Source] = ()
) -> list[LabelSource]:
    """The label sources that involve no guess, in the order in which they are tried."""
    return [
        *given.given_labels(options.labels, options.label_column, inputs),
        *([given.Pattern(options.label_regex)] if options.label_regex else []),
        given.Column(options.label_column, usual_column),
        given.NamedInput(),
        *[KrakenTaxids()] * bool(options.taxonomy),
        given.ContestNumbers(),
        Tags(),
        ReferenceHeaders(),
        given.Folders(bool(options.taxonomy)),
    ]


class Labeller:
    """Labels batch after batch with codes into `names`. Call `finish` before trusting them:
    a reading of the headers that fitted the first records may fail on the rest.

    With the taxonomy of a `model`, labels are spelt as its classes are, and cut at its last rank.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        options: LabelOptions,
        command: str,
        usual_column: str = "class",
        model: Taxonomy | None = None,
    ) -> None:
        if command == "train":
            refuse_test_split(sources)
        self._options, self._advice = options, Advice(sources, command)
        self._label_sources = [
            *stated_sources(options, usual_column, sources),
            FileNames(self._advice),
            FieldAfterId(self._advice),
        ]
        taxdump = Taxdump(options.taxonomy) if options.taxonomy else None
        self._taxids, self._raised = (taxdump.taxids, taxdump.raised) if taxdump else ({}, [])
        self._classes = Classes(options.rank, model, taxdump)
        self._classes.expect(self._label_sources[0].known_labels())
        self.names = self._classes.names  # grows as batches come
        self.notes: list[str] = []  # warnings, after `finish`
        self.remarks: list[str] = []  # for the summary, after `finish`
        self._used: dict[LabelSource, Source] = {}  # and the last input that each labelled
        self._wheres: dict[str, None] = {}
        self._unlabelled = self._nameless = 0
        self._unlabelled_examples: list[str] = []

    @property
    def reading(self) -> str:
        return " and ".join(self._wheres)

    @property
    def is_contest(self) -> bool:
        return [type(each) for each in self._used] == [given.ContestNumbers]

    def taxids(self, lineages: list[str]) -> list[int]:
        """Empty unless the labels were taxids."""
        keys = (tuple(name_key(name) for name in each.split(";") if name) for each in lineages)
        return [self._taxids[key] for key in keys] if self._taxids else []

    def label(self, source: Source, batch: Batch, ids: Texts, wanted: Flags) -> Ints:
        """Codes for the batch: DROPPED or UNLABELLED for records with no class."""
        label_source, found = self._read(Unlabelled(source, batch, ids))
        self._classes.expect(found.texts)
        is_used = np.bincount(found.places[wanted], minlength=len(found.texts)) > 0
        known = np.full(len(found.texts), DROPPED)
        known[is_used] = [self._classes.code(text) for text in compress(found.texts, is_used)]
        codes = known[found.places]
        codes[~wanted] = DROPPED
        self._nameless += int(np.count_nonzero(wanted & (codes == DROPPED)))
        if label_source.leaves_out:
            codes[codes == UNLABELLED] = DROPPED
        return codes

    def _read(self, records: Unlabelled) -> tuple[LabelSource, Found]:
        label_source, found = next(
            (each, found) for each in self._label_sources if (found := each.read(records))
        )
        for other, source in self._used.items():
            if source is records.source and other is not label_source:
                raise self._advice.unclear(f"only some of the records have {found.where}")
            if Basis.USER not in (other.basis, label_source.basis):
                if label_source.basis.value < other.basis.value:
                    raise self._mixed(records.source, found.where, source)
                if label_source.basis is other.basis:
                    continue
                if getattr(self._options, "missing", None) != "omit":
                    raise self._mixed(source, self.reading, records.source)
                return other, Found.for_all(found.where, "", records)
        self._used[label_source] = records.source
        self._wheres[found.where] = None
        return label_source, found

    def _mixed(self, labelled: Source, where: str, bare: Source) -> DnaclassError:
        return DnaclassError(
            f"{labelled.name} has labels, from {where}, but {bare.name} has none. Leave it out if "
            f"it is to be classified, or give its records a class, as in NAME={bare.path}."
        )

    def refuse_unlabelled(self, batch: Batch, ids: Texts, codes: Ints) -> None:
        """Have `finish` refuse the input if any of these records lacks a label."""
        rows = np.flatnonzero(codes == UNLABELLED)
        self._unlabelled += len(rows)
        self._unlabelled_examples += map(batch.place, rows[: 3 - len(self._unlabelled_examples)])

    def finish(self) -> None:
        column = self._options.label_column
        if column and not {given.Column, given.LabelsById} & set(map(type, self._used)):
            raise DnaclassError(
                f"--label-column names {column}, but the labels are from {self.reading}. Leave "
                "it out, or give the table that has that column with --labels."
            )
        self.remarks = [remark for each in self._used for remark in each.finish()]
        if self._unlabelled:
            raise DnaclassError(
                f"{counted(self._unlabelled, 'record')} got no label from {self.reading}: "
                f"{'; '.join(self._unlabelled_examples)}. Label them, or leave them out "
                "(in training, with --subset or --missing omit)."
                + "".join({each.advice for each in self._used})
            )
        self._classes.finish()
        self.ranks, self.prefixes = self._classes.ranks, self._classes.prefixes  # of lineages
        self.remarks += self._classes.remarks()
        self.notes = self._classes.warnings()
        if self._raised:
            raised = some(self._raised)
            self.notes.append(f"Taxids between the usual ranks count as the rank above: {raised}.")
        if self._nameless:
            where = f"rank {self._options.rank}" if self._options.rank else "any rank"
            dropped = counted(self._nameless, "record")
            self.notes.append(f"Dropped {dropped} with no name at {where}.")


class LabelFinder:
    """Give it the batches in order, from one thread."""

    def __init__(self, options: LabelOptions, by_file: bool = False) -> None:
        self._sources, self._by_file = [*stated_sources(options), RepeatedField()], by_file

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        starts: Iterable[tuple[Source, Batch]],
        options: LabelOptions,
    ) -> "LabelFinder | None":
        """None if there are no labels. Plain files may be shards, so their names count only in a
        folder or beside NAME=PATH."""
        if any(source.folder_class or source.organism for source in sources) or any(
            cls(options).labels(source, batch) for source, batch in starts if not source.label
        ):
            return cls(options)
        bare = [source for source in sources if not source.label]
        if len(bare) < len(sources) or (len(bare) > 1 and all(s.folder for s in bare)):
            return cls(options, by_file=names_tell_apart(bare))
        return None

    def labels(self, source: Source, batch: Batch) -> Texts | None:
        """Each record's label as it is written, empty where it has none. None if none has any."""
        records = Unlabelled(source, batch, batch.identifiers(None))
        for each in self._sources:
            if found := each.read(records):
                return Texts.of(found.texts).stripped()[found.places]
        return Texts.of([file_stem(source.path)])[0 * batch.numbers] if self._by_file else None
