"""The last resorts, file names or the field after each ID, and advice where they are unclear.

A guess that fitted the first records may fail on the rest, so `finish` checks it again.
"""

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dnaclass.errors import DnaclassError, some
from dnaclass.io.outputs import file_stem
from dnaclass.io.stream import Source
from dnaclass.io.table_layout import Layout
from dnaclass.io.texts import Texts
from dnaclass.labels.given import Basis, Found, LabelSource, Unlabelled, matches
from dnaclass.runtime.lazy import regex
from dnaclass.settings import MAX_CLASSES
from dnaclass.taxonomy.lineages import is_placeholder

_READINGS = {
    r"^\S+\s+(\S+)": "the word after the ID",
    r"^\S+\s+(\S+ \S+)": "the two words after the ID",
    r"^\S+\s+(\S.*)": "all that follows the ID",
    r"^(\S+)": "the ID",
    r"^([A-Za-z]+)[_.-]?\d": "the letters that start the ID",
    r"^\S*[_|:-]([^\s_|:-]+)(?:\s|$)": "the end of the ID",
    r"\t([^\t]+)$": "the text after the last tab",
}
_EXAMPLES = 2000
_MOST_INPUTS = 20


class Advice:
    def __init__(self, sources: Sequence[Source], command: str) -> None:
        self.sources, self._command = sources, command
        self.headers: list[str] = []  # a sample

    def note(self, headers: Texts) -> None:
        if len(self.headers) < _EXAMPLES:
            self.headers += headers[:: max(1, len(headers) * 4 // _EXAMPLES)].strings()

    def unclear(self, problem: str) -> DnaclassError:
        """An error that offers each reading of the headers that would give classes."""
        choices, readings = {}, []
        for pattern, meaning in _READINGS.items():
            found = matches(re.compile(pattern), self.headers)
            if found not in readings and _could_be_classes(labels := Counter(found)):
                choices[f"--label-regex {shlex.quote(pattern)}"] = f"{meaning}: {some(labels, 3)}"
                readings.append(found)
        choices["--labels TABLE"] = "a table with an ID and its class on each line"
        return self._choice(problem, choices)

    def no_column(self, layout: Layout) -> DnaclassError:
        likely = [name for name in layout.text_columns() if name.casefold() != "id"]
        options = [f"--label-column {shlex.quote(name)}" for name in likely[:3] or ["NAME"]]
        return self._choice(f"{layout.source} has no column `class`", dict.fromkeys(options, ""))

    def _choice(self, problem: str, choices: dict[str, str]) -> DnaclassError:
        start, sources = f"dnaclass {self._command}", self.sources[:_MOST_INPUTS]
        more = " ..." * (len(self.sources) > _MOST_INPUTS)
        paths = shlex.join(f"{s.label}={s.path}" if s.label else s.path for s in sources) + more
        lines = [
            f"{start} {paths} {option}" + (why and f"  # {why}") for option, why in choices.items()
        ]
        if len(sources) > 1 or self._command == "evaluate":
            names = [source.label or file_stem(source.path) for source in sources]
            if len(set(names)) < len(names):
                names = [f"NAME{number}" for number in range(1, len(names) + 1)]
            named = (f"{name}={s.path}" for name, s in zip(names, sources, strict=True))
            lines.insert(0, f"{start} {shlex.join(named)}{more}  # one class for each file")
        return DnaclassError(f"{problem}. Say which with one of:\n  " + "\n  ".join(lines))


def _could_be_classes(labels: Counter[str]) -> bool:
    """A reading that gives `sp`, `uncultured` or `Candidatus` has merged taxa."""
    merges = any(is_placeholder(label) or label.endswith("Candidatus") for label in labels)
    return len(labels) > 1 and repeat(labels) and not merges


def repeat(values: Counter[str]) -> bool:
    """Whether most records share their value with another, as labels do."""
    return 2 * sum(count for count in values.values() if count > 1) > values.total()


_SINGLE_FIELD = regex(r"^[^\s|]+[\s|]+([^\s|]+)\s*$")
_FIELD = "the field after the ID"
_NOT_A_FILE = regex(r"-$|/dev/|/proc/")
_TECHNICAL = regex(r"[=:]")  # `len=500`, or Illumina's `1:N:0:ACGT`


class _Fields:
    """Counts the values of the field after the ID, while every header has just one."""

    def __init__(self) -> None:
        self.counts: Counter[str] | None = Counter()

    def add(self, records: Unlabelled) -> list[str]:
        if self.counts is None:
            return []
        headers, places = records.distinct_headers
        fields = matches(_SINGLE_FIELD, headers)
        for field, count in zip(fields, np.bincount(places).tolist(), strict=True):
            self.counts[field] += count
        if "" in self.counts or len(self.counts) > MAX_CLASSES:
            self.counts = None
        return fields


class FileNames(LabelSource):
    basis = Basis.FILE_NAME

    def __init__(self, advice: Advice) -> None:
        self._advice = advice
        self._fields: dict[str, _Fields] = {}  # by input

    def read(self, records: Unlabelled) -> Found | None:
        if len(self._advice.sources) < 2:
            return None
        self._advice.note(records.headers)
        self._fields.setdefault(records.source.name, _Fields()).add(records)
        return Found.for_all("the file names", file_stem(records.source.path), records)

    def finish(self) -> list[str]:
        self._refuse_labelled_headers()
        sources = [source for source in self._advice.sources if source.name in self._fields]
        if not names_tell_apart(sources):
            raise self._advice.unclear("the file names do not tell the classes apart")
        return []

    def _refuse_labelled_headers(self) -> None:
        counts = {name: fields.counts for name, fields in self._fields.items() if fields.counts}
        if len(counts) == len(self._fields):
            joined: Counter[str] = Counter()
            for each in counts.values():
                joined.update(each)
            if len(joined) > 1 and repeat(joined):
                raise self._advice.unclear(
                    "both the file names and the headers could be the classes"
                )
        for name, each in counts.items():
            if _look_like_labels(each):
                raise self._advice.unclear(
                    f"the headers of {name} seem to hold labels, but those of other files do not"
                )


def names_tell_apart(sources: list[Source]) -> bool:
    places = {(os.path.dirname(source.path), file_stem(source.path)) for source in sources}
    is_nameless = any(_NOT_A_FILE.match(source.path) for source in sources)
    return not is_nameless and len(places) == len({label for _, label in places})


def _look_like_labels(fields: Counter[str]) -> bool:
    repeated = [text for text, count in fields.items() if count > 1 and not _TECHNICAL.search(text)]
    return len(repeated) > 1 and repeat(fields)


class RepeatedField(LabelSource):
    """The field after the ID, in the inputs whose first batch shows it to be a label."""

    def __init__(self) -> None:
        self._applies: dict[str, bool] = {}  # by input

    def read(self, records: Unlabelled) -> Found | None:
        name = records.source.name
        if name not in self._applies:
            (fields := _Fields()).add(records)
            self._applies[name] = _look_like_labels(fields.counts or Counter())
        if not self._applies[name]:
            return None
        headers, places = records.distinct_headers
        return Found(_FIELD, matches(_SINGLE_FIELD, headers), places)


class FieldAfterId(LabelSource):
    """Applies to whatever is left, or refuses it."""

    basis = Basis.RECORDS

    def __init__(self, advice: Advice) -> None:
        self._advice, self._fields = advice, _Fields()
        self._problem = ""

    def read(self, records: Unlabelled) -> Found:
        if records.batch.table is not None:
            raise self._advice.no_column(records.batch.table.layout)
        self._advice.note(records.headers)
        self._problem = f"cannot tell the classes of the records in {records.source.name}"
        fields = self._fields.add(records)
        if self._fields.counts is None:
            raise self._advice.unclear(self._problem)
        return Found(_FIELD, fields, records.distinct_headers[1])

    def finish(self) -> list[str]:
        ids = Counter(re.split(r"[\s|]", header)[0] for header in self._advice.headers)
        if not repeat(self._fields.counts or Counter()) or repeat(ids):
            raise self._advice.unclear(self._problem)
        return []
