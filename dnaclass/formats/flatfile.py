"""Cut GenBank and EMBL files into records, and have Biopython read each."""

import io
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.formats.alignments import biopython_errors
from dnaclass.formats.batch import SequenceBatch
from dnaclass.formats.stream import Stream
from dnaclass.formats.texts import Texts, decode, encode
from dnaclass.runtime.arrays import Bytes
from dnaclass.runtime.patterns import regex

# It starts with a literal, which lets the search skip ahead.
_TERMINATOR = regex(rb"//(?<=[\r\n]//)[ \t]*(?:\r?\n|\r|\Z)")
_LINE_END = regex(rb"[\r\n]")
_BLANKS = regex(rb"(?:\s|\xef\xbb\xbf)*")
_STATED_LENGTH = regex(r"\S+ +\S.* (\d+) (?:bp|aa)\b", re.IGNORECASE)
_NO_VALUE = ("", ".", "<unknown id>")
_NO_BREAK_SPACE = b"\xc2\xa0"  # in text copied from a web page
MAX_RECORD_BYTES = 1_000_000_000


def read_flatfile(stream: Stream, start: int) -> Iterator[SequenceBatch]:
    is_genbank = stream.head.startswith(b"LOCUS", start)
    records_before = 0

    def parse(data: Bytes, is_last: bool) -> tuple[SequenceBatch, int]:
        nonlocal records_before
        ends = [match.end() for match in _TERMINATOR.finditer(data.data)]
        if ends[-1:] == [len(data)] and not is_last:
            ends.pop()  # its line may go on
        *starts, rest = (_after_blanks(data, at) for at in [0, *ends])
        places = (f"{stream.name}, record {n}" for n in count(records_before + 1))
        records = [
            _record(data.data[first:last], is_genbank, next(places))
            for first, last in zip(starts, ends, strict=True)
        ]
        if len(data) - rest > MAX_RECORD_BYTES:
            raise _refusal(next(places), f"it passes the limit of {MAX_RECORD_BYTES:,} bytes")
        if is_last and rest < len(data):
            raise _refusal(next(places), "the file ends before its closing '//'")
        batch = SequenceBatch.of(stream.name, records)
        batch.extension = ".gb" if is_genbank else ".embl"
        batch.numbers += records_before
        batch.raw = Texts(data, np.array(starts, np.int64), np.array(ends, np.int64))
        records_before += len(records)
        return batch, len(data) if is_last else max(ends, default=0)

    return stream.parsed(start, parse)


def _after_blanks(data: Bytes, at: int) -> int:
    blanks = _BLANKS.match(data.data, at)
    return blanks.end() if blanks else at


def _record(content: memoryview, is_genbank: bool, place: str) -> tuple[str, str, bytes]:
    """The ID, the description and the letters."""
    from Bio.GenBank import Scanner

    line_end = next(_LINE_END.finditer(content)).start()
    opening, keyword = decode(content[:line_end]), "LOCUS" if is_genbank else "ID"
    if not opening.startswith(keyword + " "):
        raise _refusal(place, f"it does not start with {keyword}, as the first does")
    stated = _STATED_LENGTH.match(opening)
    if is_genbank:
        # Biopython refuses a long name that runs into the length, as Prokka writes it.
        opening = f"LOCUS       {''.join(opening.split()[1:2])}"
    text = io.BytesIO((encode(opening) + content[line_end:]).replace(_NO_BREAK_SPACE, b" "))
    file = io.TextIOWrapper(text, "utf-8", "surrogateescape")
    scanner: Any = Scanner.GenBankScanner if is_genbank else Scanner.EmblScanner
    with biopython_errors(place, "GenBank" if is_genbank else "EMBL"):
        record = scanner().parse(file, do_features=False)
        letters = bytes(record.seq) if record.seq.defined else b""
    if stated and letters and int(stated[1]) != len(letters):
        raise _refusal(place, f"it states {stated[1]} bases and holds {len(letters)}")
    name = record.name if record.id in _NO_VALUE else record.id
    return name, record.description, letters


def _refusal(place: str, cause: str) -> DnaclassError:
    return DnaclassError(f"{place}: {cause}. Mend the record, or fetch the file again.")
