"""Tell an input's format from its content, and read it as batches."""

import contextlib
import io
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from dnaclass.errors import DnaclassError, some
from dnaclass.io import stream as streams
from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.biopython import (
    SAM_START,
    bed_to_fasta,
    biopython_format,
    is_bed,
    read_flatfile,
    read_whole,
    sam_to_fastq,
)
from dnaclass.io.cells import is_number
from dnaclass.io.contest import numbered_to_fasta
from dnaclass.io.fastx import read_fastx
from dnaclass.io.folders import bare_record, is_bare
from dnaclass.io.stream import Source, Stream, decoded, open_stream, reading
from dnaclass.io.table import SequenceRows, read_table
from dnaclass.io.table_layout import Layout, find_layout
from dnaclass.runtime.lazy import regex

_LINE_START = rb"(?:\A|(?<=[\r\n]))"
_CODE = rb"(?i:[ACGTUNRYSWKMBDHV])"
_FIRST_RECORD = regex(
    _LINE_START + rb"(?:[ \t]*(?P<fastx>[>@])|(?P<flat>LOCUS  +\S|ID   \S)"
    rb"|[ \t]*(?P<numbered>\d+(?::>|\.) ?(?:%b{10}|(?i:[ACGTN]{4})[A-Za-z]*\s*?[\r\n])))" % _CODE
)
_BARE_BASES = regex(_LINE_START + rb"(?:%b[- \t]*){8,}(?:[\r\n]|\Z)" % _CODE)
HDF5 = b"\x89HDF"
_OTHER_FORMATS = {
    (HDF5, b'{"id":'): "HDF5 or JSON. Give a BIOM table to `profile` with --counts",
    (b"CRAM",): "CRAM. Convert it with `samtools fastq`",
    (b"\xd0\xcf\x11\xe0",): "an old or locked spreadsheet or document. Save it as .xlsx or CSV",
    (b"%PDF", b"{\\rtf"): "a formatted document. Save it as plain text",
}
_ZIP = b"PK\x03\x04"
_ARTIFACT = regex(_ZIP + rb"(?s:.{26})[-0-9a-f]{36}/")  # QIIME 2 names the one folder by a UUID
_MOST_ARTIFACT_BYTES = 2_000_000_000
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff")

log = logging.getLogger("dnaclass")


def read_all(sources: Iterable[Source]) -> Iterator[Batch]:
    return chain.from_iterable(map(read, sources))


def read(source: Source, needed: bool = False) -> Iterator[Batch]:
    """If records are `needed`, an input with none is an error."""
    if source.batches is not None:
        yield from source.batches
        return
    if source.members:
        yield from _gathered(source)
        return
    with open_stream(source) as stream:
        batches, lack = _batches(source, _unwrapped(stream))
        for batch in filter(len, batches):
            lack = ""
            yield batch
            del batch  # a chromosome must be free to go before the next is read
    if lack and needed:
        raise DnaclassError(f"{source.name} holds no records: {lack}.")


@contextlib.contextmanager
def open_text(source: Source, unless: tuple[bytes, ...] = ()) -> Iterator[Stream]:
    """A table or list as UTF-8 text, even from a workbook, `unless` it has such a signature."""
    with open_stream(source) as stream:
        is_kept = (stream := _unwrapped(stream)).head.startswith(unless)
        text = stream if is_kept else _as_text(source, stream)
        yield decoded(text, source.encoding) if text is stream and not is_kept else text


def _unwrapped(stream: Stream) -> Stream:
    """The one file of data in a QIIME 2 artifact. Any other stream stays as it is."""
    if not _ARTIFACT.match(stream.head):
        return stream
    import zipfile

    remedy = "Unpack it with `qiime tools export`."
    with reading(stream.name):
        archive = zipfile.ZipFile(io.BytesIO(stream.whole(_MOST_ARTIFACT_BYTES, ".qza", remedy)))
        data = [name for name in archive.namelist() if re.fullmatch("[^/]+/data/.+", name)]
        if len(data) != 1:
            raise DnaclassError(f"{stream.name} holds {len(data)} data files, not one. {remedy}")
        return Stream(stream.name, archive.open(data[0]))


def _as_text(source: Source, stream: Stream) -> Stream:
    """The same stream if its bytes can be searched for ASCII as they are."""
    for signatures, description in _OTHER_FORMATS.items():
        if stream.head.startswith(signatures):
            raise DnaclassError(f"{stream.name} is {description}.")
    if stream.head.startswith(_ZIP):
        from dnaclass.io.workbooks import sheet_text

        return sheet_text(stream, source.sheet)
    if source.encoding or stream.head.startswith(_WIDE_MARKS) or b"\0" in stream.head[:1024]:
        stream = decoded(stream, source.encoding)
    if b"\0" in stream.head[:1024]:
        raise DnaclassError(f"{stream.name} is binary data, not text. Check the file name.")
    return stream


def _batches(source: Source, given: Stream) -> tuple[Iterator[Batch], str]:
    """The batches, and what to say if there are none."""
    if SAM_START.match(given.head):
        given = Stream.of_chunks(given.name, sam_to_fastq(given))
    stream = given if biopython_format(given.head) == "abi" else _as_text(source, given)
    empty = "it is empty. Check the step that made it"
    if not stream.head.strip() and stream.head_is_all:
        return iter(()), empty
    if format := biopython_format(stream.head):
        return read_whole(stream, format), empty
    if is_bed(source, stream.head):
        return _fasta_batches(stream.name, bed_to_fasta(stream, source.genome)), empty
    if source.folder is not None and is_bare(stream.head):
        record = bare_record(source, source.path, b"".join(stream.chunks()))
        return _bare_batch(source, [record]), empty
    first = _FIRST_RECORD.search(stream.head)
    above = stream.head[: first.start()] if first else stream.head
    # A table's cell may start like a record, but then the lines around it have columns too.
    layout = find_layout(stream) if not first or above.strip() else None
    if not (layout and _is_table(layout, first.start() if first else None)):
        if source.sequence_column:
            log.warning(f"--sequence-column has no effect on {source.name}, which is no table.")
        return _sequence_batches(stream, first, above), empty
    if source.genome and not layout.sequence_columns:  # its error names the line at fault
        return _fasta_batches(stream.name, bed_to_fasta(stream, source.genome)), empty
    if source.sheet and not given.head.startswith(_ZIP):
        log.warning(f"--sheet has no effect on {source.name}, which is no workbook.")
    if stream is given and not (stream.head_is_all and stream.head.isascii()):
        head, stream = stream.head, decoded(stream, None)
        while len(stream.head) < len(head) and not stream.head_is_all:
            stream.extend_head()
        layout = layout if stream.head.startswith(head) else find_layout(stream) or layout
    lack = f"it has a header ({some(layout.names)}) but no rows. Add them under it"
    return _table_batches(source, stream, layout), lack


def _table_batches(source: Source, stream: Stream, layout: Layout) -> Iterator[Batch]:
    if chosen := source.sequence_column:
        layout.sequence_columns[:] = layout.require([str(chosen)], "Check --sequence-column.")
    batches, columns = read_table(stream, layout), layout.sequence_columns
    if len(columns) == 1:
        return (SequenceRows.in_column(batch, columns[0]) for batch in batches if len(batch))
    return batches


def _sequence_batches(
    stream: Stream, first: re.Match[bytes] | None, above: bytes
) -> Iterator[Batch]:
    if _BARE_BASES.search(above):
        raise DnaclassError(
            f"{stream.name} has bases with no header above them. Put a line such as `>name` "
            "before each sequence."
        )
    if not first:
        raise DnaclassError(
            f"{stream.name} holds neither sequences (FASTA, FASTQ, GenBank, EMBL, BAM, an "
            "alignment) nor a table of numbers or sequences (CSV, TSV, Excel). Check the file name."
        )
    if first["flat"]:
        return read_flatfile(stream, first.start("flat"))
    if first["fastx"]:
        return read_fastx(stream, first.start("fastx"))
    return _fasta_batches(stream.name, numbered_to_fasta(stream.chunks(first.start("numbered"))))


def _fasta_batches(name: str, fasta: Iterator[bytes]) -> Iterator[Batch]:
    stream = Stream.of_chunks(name, fasta)
    return read_fastx(stream, stream.head.index(b">")) if b">" in stream.head else iter(())


def _is_table(layout: Layout, first_record: int | None) -> bool:
    """Prose and titled sequence files split into columns too."""
    if first_record is not None and (
        layout.delimiter == " " or first_record <= layout.header_start
    ):
        return False
    if layout.delimiter != " " and "id" in map(str.casefold, layout.names):
        return True
    if layout.sample and layout.sequence_columns:  # but bases in blocks are no table
        return layout.delimiter != " " or layout.has_header
    if layout.sample:
        return any(is_number(cell) for row in layout.sample for cell in row)
    is_sentence = layout.delimiter == " " or re.search(rb"[,;] ", layout.header_bytes)
    return first_record is None and not is_sentence


def _gathered(source: Source) -> Iterator[Batch]:
    """Bare sequences share batches; any other file among them is read as usual."""
    records: list[tuple[str, str, bytes]] = []
    size = 0
    for path in source.members:
        with reading(path), open(path, "rb", buffering=0) as file:
            text = file.read(streams.HEAD_BYTES)
        is_usual = len(text) == streams.HEAD_BYTES or not is_bare(text)
        if not is_usual:
            records.append(bare_record(source, path, text))
            size += len(text)
        if is_usual or size >= streams.BUFFER_BYTES:
            yield from _bare_batch(source, records)
            records, size = [], 0
        if is_usual:
            yield from read(replace(source, path=path, members=()))
    yield from _bare_batch(source, records)


def _bare_batch(source: Source, records: list[tuple[str, str, bytes]]) -> Iterator[Batch]:
    if records:
        yield SequenceBatch.of(source.name, records)
