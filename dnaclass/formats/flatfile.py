"""Find the name and the sequence of each record in GenBank and EMBL files."""

import re
from collections.abc import Iterator

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.formats import bases
from dnaclass.formats.batch import SequenceBatch
from dnaclass.formats.stream import Stream
from dnaclass.formats.texts import Texts, decode
from dnaclass.runtime.arrays import Bytes

# Every pattern starts with a literal, which lets the search skip ahead; the look-behind after it
# then checks for the start of a line.
_OPENING = re.compile(rb"\s*((LOCUS|ID) [^\r\n]*)")
_TERMINATOR = re.compile(rb"//(?<=[\r\n]//)[ \t]*(?:\r?\n|\r|\Z)")
_GENBANK_BASES = re.compile(rb"ORIGIN(?<=[\r\n]ORIGIN)[^\r\n]*")
_EMBL_BASES = re.compile(rb"SQ(?<=[\r\n]SQ) [^\r\n]*")
_FIELD = re.compile(r"^(VERSION|ACCESSION|DEFINITION|SV|AC|DE) +(.*(?:\n {12}.*)*)", re.MULTILINE)
# Some annotators run a long name into the length, which then cannot be checked.
_STATED_LENGTH = re.compile(r"^\S+ +\S.* (\d+) (?:bp|aa)\b", re.IGNORECASE)
_GAP = ord("-")
_NAMING_BYTES = 2000


def read_flatfile(stream: Stream, start: int) -> Iterator[SequenceBatch]:
    keyword, extension, bases_line = ("ID", ".embl", _EMBL_BASES)
    if stream.head.startswith(b"LOCUS", start):
        keyword, extension, bases_line = ("LOCUS", ".gb", _GENBANK_BASES)
    records_before = 0

    def parse(data: Bytes, is_last: bool) -> tuple[SequenceBatch, int]:
        nonlocal records_before
        text, at = data.data, 0
        spans: list[tuple[int, ...]] = []
        headers, stated = [], []
        for terminator in _TERMINATOR.finditer(text):
            if terminator.end() == len(data) and not is_last:
                break
            opening = _OPENING.match(text, at)
            if not opening or decode(opening[2]) != keyword:
                raise refusal(len(spans), f"it does not start with {keyword}, as the first does")
            stop = terminator.start()
            origin = bases_line.search(text, at, stop)
            length = _STATED_LENGTH.search(decode(opening[1]))
            stated.append(int(length[1]) if length and origin else -1)
            headers.append(_header(decode(text[opening.start(1) : min(stop, at + _NAMING_BYTES)])))
            spans.append(
                (opening.start(1), origin.end() if origin else stop, stop, terminator.end())
            )
            at = terminator.end()
        if is_last and bytes(text[at:]).strip():
            raise refusal(len(spans), "the file ends before its closing '//'")
        starts, bases_starts, bases_ends, ends = np.array(spans, np.int64).reshape(-1, 4).T.copy()
        sequences = Texts(data, bases_starts, bases_ends)
        lengths = bases.count_kinds(sequences).sum(axis=0)
        for row in np.flatnonzero(np.greater_equal(stated, 0) & (lengths != stated)).tolist():
            gaps = np.count_nonzero(data[bases_starts[row] : bases_ends[row]] == _GAP)
            if lengths[row] + gaps != stated[row]:
                raise refusal(row, f"it states {stated[row]} bases and holds {lengths[row]}")
        batch = SequenceBatch(
            source=stream.name,
            extension=extension,
            numbers=records_before + 1 + np.arange(len(spans)),
            raw=Texts(data, starts, ends),
            ids=Texts.of(header.partition(" ")[0] for header in headers),
            headers=Texts.of(headers),
            sequences=sequences,
        )
        records_before += len(spans)
        return batch, len(data) if is_last else at

    def refusal(row: int, cause: str) -> DnaclassError:
        place = f"{stream.name}, record {records_before + row + 1}"
        return DnaclassError(f"{place}: {cause}. Mend the record, or fetch the file again.")

    return stream.parsed(start, parse)


def _header(record: str) -> str:
    """The versioned accession, else the accession, else the name; then the description."""
    lines = record.splitlines()
    fields: dict[str, list[str]] = {}
    for key, value in _FIELD.findall("\n".join(lines)):
        if value.strip() != ".":  # what editors write where they have no value
            fields.setdefault(key, []).extend(value.split())
    name = [*lines[0].replace(";", " ").split()[1:], ""]
    if name[1:2] == ["SV"] and name[2].isdigit():
        fields["SV"] = [f"{name[0]}.{name[2]}"]
    names = [word for key in ("VERSION", "SV", "ACCESSION", "AC") for word in fields.get(key, [])]
    description = fields.get("DEFINITION") or fields.get("DE") or []
    return " ".join([[*names, *name][0].rstrip(";"), *description])
