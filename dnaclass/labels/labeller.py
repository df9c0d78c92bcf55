"""Give each record its class, from the first label source that applies."""

import os
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.formats import bundled
from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.id_tables import LABEL_NAMES, read_id_table
from dnaclass.formats.outputs import COMPRESSIONS
from dnaclass.formats.stream import Source
from dnaclass.formats.table import TableBatch
from dnaclass.formats.texts import Texts, byte_set
from dnaclass.runtime.arrays import Flags, Ints
from dnaclass.settings import MAX_CLASSES, UNCLASSIFIED, LabelOptions

UNLABELLED, DROPPED = -1, -2
CONTEST_NUMBERS = "the contest's numbering (1-10 are A, 11-20 are B; the rest are left out)"
_FILE_NAMES, _FIELD = "the file names", "the field after the ID"
_TAG = re.compile(
    r'\[(?:class|label)=([^\]"]*)\]|'
    r'(?:^|[\s|;\[])(?:class|label)=(?:"([^"]*)"|((?:(?![;,](?:\w+=|\s|$))[^\s|\]])+))'
)
_SINGLE_FIELD = re.compile(r"^[^\s|]+[\s|]+([^\s|]+)\s*$")
_NAMELESS_RANK = re.compile(r"(\w{1,3}__)?")
_READINGS = {
    r"^\S+\s+(\S+)": "the word after the ID",
    r"^(\S+)": "the ID",
    r"^([A-Za-z]+)[_.-]?\d": "the letters that start the ID",
    r"^\S*[_|:-]([^\s_|:-]+)(?:\s|$)": "the end of the ID",
    r"\t([^\t]+)$": "the text after the last tab",
}
_EXAMPLES = 2000
_MAY_HOLD_LABELS = byte_set(b"=| \t")

# The name of a label source, some labels, and the place of each record's among them.
_Reading = tuple[str, list[str], Ints]


class Labeller:
    """Labels batch after batch with codes into `names`. Call `finish` before trusting them:
    a reading of the headers that fitted the first records may fail on the rest.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        options: LabelOptions,
        command: str,
        usual_column: str = "class",
    ) -> None:
        self._usual_column = usual_column
        self._sources, self._options, self._command = sources, options, command
        self._table: dict[str, str] | None = None
        if isinstance(options.labels, str | os.PathLike):
            columns = (options.label_column,) if options.label_column else LABEL_NAMES
            self._table = read_id_table(os.fspath(options.labels), columns)
        self.names: list[str] = []
        self.ranks: list[str] = []  # their names, after `finish`, if the labels are lineages
        self.notes: list[str] = []
        self._codes: dict[str, int] = {}  # by the text as found
        self._code_of_name: dict[str, int] = {}
        self._merged: set[str] = set()
        self._readings: dict[str, str] = {}  # by the name of the source
        self._records = self._unlabelled = self._rankless = 0
        self._unlabelled_examples: list[str] = []
        self._unlabelled_ids: list[str] = []
        self._header_examples: list[str] = []
        self._fields: Counter[str] | None = Counter()  # None once they cannot be labels

    @property
    def reading(self) -> str:
        return " and ".join(dict.fromkeys(self._readings.values()))

    def label(self, source: Source, batch: Batch, ids: Texts, wanted: Flags) -> Ints:
        """Codes for the batch: DROPPED or UNLABELLED for records with no class."""
        reading, texts, places = self._read(source, batch, ids)
        self._readings[source.name] = reading
        self._records += len(batch)
        is_used = np.bincount(places[wanted], minlength=len(texts)) > 0
        known = np.full(len(texts), DROPPED)
        known[is_used] = [self._code(text) for text in compress(texts, is_used)]
        codes = known[places]
        codes[~wanted] = DROPPED
        if reading == CONTEST_NUMBERS:
            codes[codes == UNLABELLED] = DROPPED
        elif self._options.rank:
            self._rankless += int(np.count_nonzero(wanted & (codes == DROPPED)))
        return codes

    def refuse_unlabelled(self, batch: Batch, ids: Texts, codes: Ints) -> None:
        """Have `finish` refuse the input if any of these records lacks a label."""
        rows = np.flatnonzero(codes == UNLABELLED)
        self._unlabelled += len(rows)
        if len(self._unlabelled_ids) < 3:
            self._unlabelled_examples += [batch.place(row) for row in rows[:3]]
            self._unlabelled_ids += ids[rows[:4]].strings()

    def _read(self, source: Source, batch: Batch, ids: Texts) -> _Reading:
        options, each, same = self._options, np.arange(len(batch)), np.zeros(len(batch), np.int64)
        if self._table is not None:
            found = [self._table.get(name, "") for name in ids.strings()]
            return f"the table {options.labels}", found, each
        if options.labels is not None and not isinstance(options.labels, os.PathLike):
            given = [str(label) for label in options.labels[self._records :][: len(batch)]]
            return "the list of labels", given + [""] * (len(batch) - len(given)), each
        headers = batch.headers if isinstance(batch, SequenceBatch) else ids
        if options.label_regex:
            pattern = re.compile(options.label_regex)
            return "--label-regex", _matches(pattern, headers.strings()), each
        if (
            isinstance(batch, TableBatch)
            and (column := self._label_column(source, batch)) is not None
        ):
            return f"the column {batch.layout.names[column]}", *batch.labels(column)
        if source.label:
            return "NAME=PATH", [source.label], same
        if isinstance(batch, SequenceBatch) and bundled.is_numbered_contest_set(batch):
            return CONTEST_NUMBERS, [bundled.contest_label(name) for name in ids.strings()], each
        return self._read_headers(source, ids, headers)

    def _label_column(self, source: Source, batch: TableBatch) -> int | None:
        layout, chosen = batch.layout, self._options.label_column
        if chosen:
            return layout.require([chosen], "Name the column of classes with --label-column.")[0]
        column = layout.find(self._usual_column, "class")
        if column is None and not source.label and len(self._sources) == 1:
            likely = [name for name in layout.text_columns() if name.casefold() != "id"]
            commands = [f"--label-column {shlex.quote(name)}" for name in likely[:3] or ["NAME"]]
            raise self._choice(f"{source.name} has no column `class`", dict.fromkeys(commands, ""))
        return column

    def _read_headers(self, source: Source, ids: Texts, every: Texts) -> _Reading:
        tagged = "class= in the header"
        if len(self._header_examples) < _EXAMPLES:
            self._header_examples += every[:: max(1, len(every) * 4 // _EXAMPLES)].strings()
        # Headers that differ only in a plain ID say the same, so one of them is read for all.
        starts, telling = ids.ends.copy(), ids.holding(_MAY_HOLD_LABELS)
        starts[telling] = every.starts[telling]
        firsts, places = Texts(every.data, starts, every.ends).distinct()
        headers = every[firsts].strings()
        joined = "\n".join(headers)
        has_tags = ("class=" in joined or "label=" in joined) and any(map(_TAG.search, headers))
        if has_tags and {_FILE_NAMES, _FIELD} & set(self._readings.values()):
            raise self._guess_failed("only some of the records have class= in the header")
        if has_tags or tagged in self._readings.values():
            return tagged, _matches(_TAG, headers), places
        if self._fields is not None:
            fields = _matches(_SINGLE_FIELD, headers)
            for field, count in zip(fields, np.bincount(places).tolist(), strict=True):
                self._fields[field] += count
            if "" in self._fields or len(self._fields) > MAX_CLASSES:
                self._fields = None
        if len(self._sources) > 1:
            return _FILE_NAMES, [_file_label(source)], np.zeros_like(places)
        if self._fields is None:
            raise self._guess_failed(f"cannot tell the classes of the records in {source.name}")
        return _FIELD, fields, places

    def _code(self, text: str) -> int:
        if text not in self._codes:
            self._codes[text] = self._new_code(text)
        return self._codes[text]

    def _new_code(self, text: str) -> int:
        name, rank = unicodedata.normalize("NFC", text.strip()), self._options.rank
        if not name:
            return UNLABELLED
        if rank:
            fields = name.split(";")[:rank]
            if len(fields) < rank or _NAMELESS_RANK.fullmatch(fields[-1].strip()):
                return DROPPED
            name = ";".join(fields).strip()
        key = ";".join(field.strip() for field in name.split(";"))
        if key not in self._code_of_name:
            if len(self.names) == MAX_CLASSES:
                raise DnaclassError(
                    f"the labels name more than the limit of {MAX_CLASSES:,} classes."
                )
            self._code_of_name[key] = len(self.names)
            self.names.append(name)
        elif not rank:
            self._merged.add(name)
        return self._code_of_name[key]

    def finish(self) -> None:
        self._check_guess()
        self._check_complete()
        spellings: dict[str, str] = {}
        for name in self.names:
            if name.casefold() == UNCLASSIFIED:
                raise DnaclassError(
                    f"a class is named {name!r}, which is the answer for records with no class. "
                    "Rename it, or leave its records out."
                )
            plain = unicodedata.normalize("NFKC", name).casefold()
            if (other := spellings.setdefault(plain, name)) != name:
                raise DnaclassError(
                    f"the labels {other!r} and {name!r} differ only in case or width. Spell them "
                    "alike, or rename one if they are two classes."
                )
        if self._merged:
            self.notes.append(
                "Labels that differ only in outer spaces, or in how accents are stored, were "
                f"merged: {some(sorted(self._merged))}."
            )
        if self._rankless:
            dropped = counted(self._rankless, "record")
            self.notes.append(f"Dropped {dropped} with no name at rank {self._options.rank}.")

    def _check_guess(self) -> None:
        readings = set(self._readings.values())
        fields_repeat = self._fields is not None and _repeat(self._fields)
        if _FIELD in readings:
            ids = Counter(re.split(r"[\s|]", header)[0] for header in self._header_examples)
            if not fields_repeat or _repeat(ids):
                name = self._sources[0].name
                raise self._guess_failed(f"cannot tell the classes of the records in {name}")
        if _FILE_NAMES in readings:
            if fields_repeat and len(self._fields or ()) > 1:
                raise self._guess_failed("both the file names and the headers could be the classes")
            places = {(os.path.dirname(s.path), _file_label(s)) for s in self._sources}
            is_nameless = (
                re.match(r"-$|/dev/|/proc/", s.path) and not s.label for s in self._sources
            )
            if any(is_nameless) or len(places) > len({label for _, label in places}):
                raise self._guess_failed("the file names do not tell the classes apart")

    def _check_complete(self) -> None:
        given = self._options.labels
        if self._table is not None and self._unlabelled and not any(self._codes):
            raise DnaclassError(
                f"none of the {len(self._table):,} IDs in {given} ({some(self._table, 3)}) is "
                f"among those of the {counted(self._unlabelled, 'record')} "
                f"({some(self._unlabelled_ids, 3)}). An ID is the header up to the first space."
            )
        if self._unlabelled:
            from_table = self.reading.startswith(("the table", "the column"))
            raise DnaclassError(
                f"{counted(self._unlabelled, 'record')} got no label from {self.reading}: "
                f"{'; '.join(self._unlabelled_examples[:3])}. Label them, or leave them out "
                "(in training, with --subset or --missing omit)."
                + " An NA without quotes is no label."
                * from_table
            )
        if self._table is None and isinstance(given, Sequence) and len(given) != self._records:
            raise DnaclassError(f"there are {len(given)} labels for {self._records} records.")

    def _guess_failed(self, problem: str) -> DnaclassError:
        choices = {}
        for pattern, meaning in _READINGS.items():
            labels = Counter(_matches(re.compile(pattern), self._header_examples))
            if "" not in labels and len(labels) > 1 and _repeat(labels):
                choices[f"--label-regex {shlex.quote(pattern)}"] = f"{meaning}: {some(labels, 3)}"
        choices["--labels TABLE"] = "a table with an ID and its class on each line"
        return self._choice(problem, choices)

    def _choice(self, problem: str, choices: dict[str, str]) -> DnaclassError:
        start = f"dnaclass {self._command}"
        paths = shlex.join(f"{s.label}={s.path}" if s.label else s.path for s in self._sources)
        lines = [
            f"{start} {paths} {option}" + (why and f"  # {why}") for option, why in choices.items()
        ]
        if len(self._sources) > 1 or self._command == "evaluate":
            names = [source.label or _file_label(source) for source in self._sources]
            if len(set(names)) < len(names):
                names = [f"NAME{number}" for number in range(1, len(names) + 1)]
            named = (f"{name}={s.path}" for name, s in zip(names, self._sources, strict=True))
            lines.insert(0, f"{start} {shlex.join(named)}  # one class for each file")
        return DnaclassError(f"{problem}. Say which with one of:\n  " + "\n  ".join(lines))


def _matches(pattern: re.Pattern[str], headers: list[str]) -> list[str]:
    """The first group that took part in the match, else the whole match; "" where none."""
    if pattern.groups > 1:
        found = map(pattern.search, headers)
        return [next(filter(None, match.groups()), "") if match else "" for match in found]
    return [(m[pattern.groups] or "") if m else "" for m in map(pattern.search, headers)]


def _repeat(values: Counter[str]) -> bool:
    """Whether most records share their value with another, as labels do."""
    return 2 * sum(count for count in values.values() if count > 1) > values.total()


def _file_label(source: Source) -> str:
    stem, extension = os.path.splitext(os.path.basename(source.path))
    return os.path.splitext(stem)[0] if extension.lower() in {*COMPRESSIONS, ".bgz"} else stem
