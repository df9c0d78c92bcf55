"""Turn what Python callers pass (paths, strings, Biopython records) into sources."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import count, groupby
from typing import Any, Protocol, TypeAlias

from dnaclass.errors import UsageError
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import encode

IN_MEMORY = "the given sequences"
_FILE_NAME = re.compile(r"[^\n]*(/|\.[A-Za-z]\w{0,7}$)")
_NUCLEOTIDES = re.compile(r"[-\sACGTUNRYSWKMBDHV]*", re.IGNORECASE)
_SHORT = 40


class Record(Protocol):
    """What is used of Biopython's SeqRecord."""

    id: Any
    description: str

    @property
    def seq(self) -> Any: ...


Input: TypeAlias = str | os.PathLike[str] | Record | Source
Inputs: TypeAlias = Input | Iterable[Input] | Mapping[str, Input | Iterable[Input]]


def as_sources(inputs: Inputs, label: str | None = None) -> list[Source]:
    """A mapping gives each class its inputs. Sequences with no ID are numbered from 1."""
    if isinstance(inputs, Mapping):
        return [s for name, each in inputs.items() for s in as_sources(each, str(name))]
    is_single = isinstance(inputs, str) or hasattr(inputs, "seq") or hasattr(inputs, "transcribe")
    items: Any = inputs if isinstance(inputs, Iterable) and not is_single else [inputs]
    sources, numbers = [], count(1)
    for is_file, run in groupby(items, _is_file):
        if is_file:
            sources += [i if isinstance(i, Source) else Source(os.fspath(i), label) for i in run]
        else:
            fasta = "".join(map(_as_fasta, run, numbers))
            sources.append(Source(IN_MEMORY, label, encode(fasta)))
    return sources


def _is_file(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike | Source)
    if len(item) < _SHORT and item[:1] != ">":
        return item == "-" or os.path.exists(item) or not _NUCLEOTIDES.fullmatch(item)
    return not item.isalpha() and item[0] != ">" and bool(_FILE_NAME.match(item))


def _as_fasta(item: Any, number: int) -> str:
    if isinstance(item, str):
        return f"{item}\n" if item[:1] == ">" else f">{number}\n{item}\n"
    if hasattr(item, "seq"):
        words = item.description.split()
        header = " ".join(words if words[:1] == [item.id] else [str(item.id), *words])
        return f">{header.removesuffix(' <unknown description>')}\n{item.seq}\n"
    if hasattr(item, "transcribe"):  # a Bio.Seq.Seq
        return f">{number}\n{item}\n"
    raise UsageError(f"expected a path, a sequence or a SeqRecord, not {type(item).__name__}.")
