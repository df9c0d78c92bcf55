"""Tell an input's format from its content, and read it as batches."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from dnaclass.errors import DnaclassError
from dnaclass.formats.batch import Batch
from dnaclass.formats.fastx import read_fastx
from dnaclass.formats.flatfile import read_flatfile
from dnaclass.formats.stream import Source, Stream, open_stream
from dnaclass.formats.table import read_table
from dnaclass.formats.table_layout import Layout, find_layout, is_number

_LINE_START = rb"(?:\A|(?<=[\r\n]))"
_CODE = rb"(?i:[ACGTUNRYSWKMBDHV])"
_FIRST_RECORD = re.compile(
    _LINE_START + rb"(?:[ \t]*(?P<fastx>[>@])|(?P<flat>LOCUS  +\S|ID   \S)"
    rb"|[ \t]*(?P<numbered>\d+(?::>|\.) ?(?:%b{10}|(?i:[ACGTN]{4})[A-Za-z]*\s*?[\r\n])))" % _CODE
)
_NUMBERED_RECORD = re.compile(_LINE_START + rb"[ \t]*(\d+)(?::>|\.)")
_BARE_BASES = re.compile(_LINE_START + rb"(?:%b[- \t]*){8,}(?:[\r\n]|\Z)" % _CODE)
_OTHER_FORMATS = {
    (b"BAM\x01", b"CRAM", b"@HD\tVN:", b"@SQ\tSN:"): (
        "an alignment (BAM, SAM or CRAM). Convert it with `samtools fastq`"
    ),
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): (
        "a spreadsheet, document or zip archive. Save or unpack it as FASTA or CSV"
    ),
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text. Save it as UTF-8",
    (b"%PDF", b"{\\rtf"): "a formatted document. Save it as plain text",
}


def read_all(sources: Iterable[Source]) -> Iterator[Batch]:
    return chain.from_iterable(map(read, sources))


def read(source: Source) -> Iterator[Batch]:
    with open_stream(source) as stream:
        yield from filter(len, _batches(stream))


def refuse_binary(stream: Stream) -> None:
    for signatures, description in _OTHER_FORMATS.items():
        if stream.head.startswith(signatures):
            raise DnaclassError(f"{stream.name} is {description}.")
    if b"\0" in stream.head[:1024]:
        raise DnaclassError(f"{stream.name} is binary data, not UTF-8 text. Check the file name.")


def _batches(stream: Stream) -> Iterator[Batch]:
    refuse_binary(stream)
    if not stream.head.strip() and stream.head_is_all:
        return iter(())
    first = _FIRST_RECORD.search(stream.head)
    above = stream.head[: first.start()] if first else stream.head
    # A table's cell may start like a record, but then the lines around it have columns too.
    layout = find_layout(stream) if not first or above.strip() else None
    if layout and _is_table(layout, first.start() if first else None):
        return read_table(stream, layout)
    if _BARE_BASES.search(above):
        raise DnaclassError(
            f"{stream.name} has bases with no header above them. Put a line such as `>name` "
            "before each sequence."
        )
    if not first:
        raise DnaclassError(
            f"{stream.name} holds neither sequences (FASTA, FASTQ, GenBank, EMBL) nor a table "
            "of numbers (CSV, TSV). Check the file name."
        )
    if first["flat"]:
        return read_flatfile(stream, first.start("flat"))
    if first["fastx"]:
        return read_fastx(stream, first.start("fastx"))
    while not stream.head_is_all:
        stream.extend_head()
    fasta = numbered_to_fasta(stream.head[first.start("numbered") :])
    return read_fastx(Stream(stream.name, io.BytesIO(fasta)), 0)


def _is_table(layout: Layout, first_record: int | None) -> bool:
    """Prose and titled sequence files split into columns too."""
    if first_record is not None and (
        layout.delimiter == " " or first_record <= layout.header_start
    ):
        return False
    if layout.delimiter != " " and "id" in map(str.casefold, layout.names):
        return True
    if layout.sample:
        return any(is_number(cell) for row in layout.sample for cell in row)
    is_sentence = layout.delimiter == " " or re.search(rb"[,;] ", layout.header_bytes)
    return first_record is None and not is_sentence


def numbered_to_fasta(text: bytes, prefix: bytes = b"") -> bytes:
    """Rewrite the contest's `1.aggc...` and `1:>tgac...` layouts, less a last bare number."""
    fasta = _NUMBERED_RECORD.sub(b">" + prefix + rb"\1\n", text)
    rest, _, last = fasta.rpartition(b">")
    return fasta if len(last.split()) > 1 else rest
