"""Read alignments and Sanger traces, through Biopython. Each file is held in memory."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from dnaclass.errors import DnaclassError, clipped
from dnaclass.formats.batch import SequenceBatch
from dnaclass.formats.extensions import file_stem
from dnaclass.formats.stream import Stream
from dnaclass.runtime.patterns import regex

_SIGNATURES = regex(
    rb"(?P<abi>ABIF\0)|\s*(?:(?P<stockholm># STOCKHOLM)|(?P<nexus>(?i:#NEXUS))"
    rb"|(?P<clustal>CLUSTAL|(?:MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython) .*alignment))"
)
# Biopython's name for each format: ours, and the most bytes.
FORMATS = {
    "abi": ("a Sanger trace", 20_000_000),
    "clustal": ("a Clustal alignment", 250_000_000),
    "stockholm": ("a Stockholm alignment", 250_000_000),
    "nexus": ("a NEXUS alignment", 50_000_000),
}
# The time to parse these grows with their square.
MAX_NEXUS_TAXA, MAX_CLUSTAL_BLOCKS = 30_000, 10_000
_BLOCK = regex(rb"\n[ \t\r]*\n(?=\S)")
_TAXA = regex(rb"ntax\s*=\s*(\d{1,18})", re.IGNORECASE)


def biopython_format(head: bytes) -> str | None:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


def read_whole(stream: Stream, format: str) -> Iterator[SequenceBatch]:
    from Bio import SeqIO

    kind, most = FORMATS[format]
    content = stream.whole(most, kind, "Convert it to FASTA.")
    _check_shape(stream.name, format, content)
    file = io.BytesIO(content) if format == "abi" else _EndingFile(content.lstrip())
    parse: Any = SeqIO.parse
    with biopython_errors(stream.name, kind):
        records = [(*_names(each, stream.name), bytes(each.seq)) for each in parse(file, format)]
    if not records:
        raise DnaclassError(f"{stream.name} is {kind} with no sequences. Check the file name.")
    yield SequenceBatch.of(stream.name, records)


def _check_shape(name: str, format: str, content: bytes) -> None:
    if format == "nexus" and any(int(taxa) > MAX_NEXUS_TAXA for taxa in _TAXA.findall(content)):
        limit = f"{MAX_NEXUS_TAXA:,} taxa"
    elif format == "clustal" and len(_BLOCK.findall(content)) > MAX_CLUSTAL_BLOCKS:
        limit = f"{MAX_CLUSTAL_BLOCKS:,} blocks"
    else:
        return
    raise DnaclassError(
        f"{name} has more than the limit of {limit} for {FORMATS[format][0]}. Convert it to FASTA."
    )


def _names(record: Any, path: str) -> tuple[str, str]:
    """The ID and the description. A trace with no sample name takes its file's."""
    name = record.id
    if name in ("", "<unknown id>"):
        name = file_stem(path)
    said = record.description not in ("", record.id, "<unknown description>")
    return name, record.description if said else ""


class _EndingFile(io.TextIOWrapper):
    """The Clustal parser would read on for ever at the end of a file that is cut short."""

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content), "utf-8", "surrogateescape")
        self._tries_left = 10

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        self._tries_left -= not line
        if not self._tries_left:
            raise EOFError
        return line


@contextlib.contextmanager
def biopython_errors(place: str, kind: str) -> Iterator[None]:
    """Its parsers raise errors of many types, and warn of fields that are not used here."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (DnaclassError, MemoryError):
        raise
    except Exception as error:
        cause = clipped(" ".join(str(error).split()), 150) or "it is cut short or out of shape"
        raise DnaclassError(
            f"{place}: cannot read it as {kind} ({cause}). Mend it, or export it as FASTA."
        ) from error
