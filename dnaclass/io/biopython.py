"""Formats that Biopython parses (alignments, traces, GenBank, EMBL), and pysam (BAM, SAM, BED)."""

import contextlib
import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, clipped, some
from dnaclass.io.batch import SequenceBatch
from dnaclass.io.outputs import file_stem
from dnaclass.io.stream import ChunkFile, Source, Stream, compression_of, is_bgzf, reading
from dnaclass.io.texts import Texts, decode, encode
from dnaclass.runtime.arrays import Bytes
from dnaclass.runtime.lazy import regex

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


# BAM, a line of SAM's header, or the eleven fields of its first record.
SAM_START = regex(
    rb"BAM\x01|@(?:(?:HD|SQ|RG|PG)\t\w\w:|CO\t)(?!.*\n.*\n\+)"
    rb"|\S+\t\d+\t\S+\t\d+\t\d+\t(?:\*|(?:\d+[MIDNSHP=X])+)\t\S+\t\d+\t-?\d+\t[*=A-Za-z]"
)
_ANY_REFERENCE = b"@SQ\tSN:dnaclass\tLN:1\n"  # without one, htslib refuses SAM


def sam_to_fastq(stream: Stream) -> Iterator[bytes]:
    """Each read once, as it was sequenced, like `samtools fastq`."""
    import pysam

    def feed() -> None:
        """htslib reads only from a descriptor."""
        try:
            pipe.writelines(chain([b"" if is_bam else _ANY_REFERENCE], stream.chunks()))
        except Exception as error:
            faults.append(error)
        with contextlib.suppress(BrokenPipeError):
            pipe.close()

    pysam.set_verbosity(0)
    is_bam, faults, done = stream.head.startswith(b"BAM\x01"), list[Exception](), 0
    source, pipe = map(open, os.pipe(), ("rb", "wb"))
    threading.Thread(target=feed, daemon=True).start()
    try:
        with source, pysam.AlignmentFile(source, check_sq=False) as reads:
            for read in reads:
                done += 1
                if not (read.is_secondary or read.is_supplementary):
                    name = f"{read.query_name}{('/1', '/2')[read.is_read2] * read.is_paired}"
                    letters = read.get_forward_sequence() or ""
                    scores = (read.query_qualities_str or "")[:: -1 if read.is_reverse else 1]
                    yield encode(f"@{name}\n{letters}\n+\n{scores or '!' * len(letters)}\n")
    except (OSError, ValueError):
        cause = f"it is cut short, or no valid {'BAM' if is_bam else 'SAM'}"
        faults.insert(0, _refusal(f"{stream.name}, record {done + 1}", cause))
    if faults:
        raise faults[0]


_NO_INTERVAL = rb"(?:#|(?:track|browser)\s|[ \t]*[\r\n])"
_INTERVAL = rb"([^\s>@]\S*)[ \t]+(\d{1,18})[ \t]+(\d{1,18})(?!\S)"
_BED_START = regex(rb"(?:(?=%b)[^\r\n]*[\r\n])*+%b" % (_NO_INTERVAL, _INTERVAL))
# A table of counts may start alike, so it takes a track line, a chromosome's name or a strand.
_BED_SIGNS = regex(rb"(?m)^(?:track |browser |chr[\dIVXYM]|N[CTWZ]_|(?:\S+\t){5}[-+]\s)")
_BED_NAME = regex(r"(?i)\.(bed|(narrow|broad)peak)(\.\w+)?$")
_COMPLEMENT = bytes.maketrans(b"ACGTURYKMBDHVacgturykmbdhv", b"TGCAAYRMKVHDBtgcaayrmkvhdb")


def is_bed(source: Source, head: bytes) -> bool:
    first, is_said = _BED_START.match(head), source.genome or _BED_NAME.search(source.path)
    return bool(first and (is_said or (int(first[2]) <= int(first[3]) and _BED_SIGNS.search(head))))


def bed_to_fasta(stream: Stream, genome: str | None) -> Iterator[bytes]:
    """With the IDs of `bedtools getfasta -s`, and after each the interval's own name."""
    if not genome:
        raise DnaclassError(
            f"{stream.name} holds BED intervals. Name their genome with --genome FASTA, or, if "
            "these are measurements, add a header row."
        )
    lines = io.TextIOWrapper(io.BufferedReader(ChunkFile(stream.chunks())), "latin-1")
    with _indexed(genome) as fasta:
        sizes = dict(zip(fasta.references, fasta.lengths, strict=True))
        for number, line in enumerate((each.encode("latin-1") for each in lines), 1):
            if re.match(_NO_INTERVAL, line + b"\n"):
                continue
            place, found = f"{stream.name}, line {number}", re.match(_INTERVAL, line)
            if not found or (start := int(found[2])) > (end := int(found[3])):
                raise DnaclassError(f"{place}: BED needs a chromosome, a start and a later end.")
            span = f"{(chromosome := decode(found[1]))}:{start}-{end}"
            if end > sizes.get(chromosome, -1):
                has = f"{sizes[chromosome]:,} bases of it" if chromosome in sizes else some(sizes)
                raise DnaclassError(f"{place}: no {clipped(span)} in {genome}, which has {has}.")
            fields = line.rstrip().split(b"\t" if b"\t" in line else None)
            name, _, strand = [*fields, b"", b"", b""][3:6]
            letters = encode(fasta.fetch(chromosome, start, end))
            letters = letters.translate(_COMPLEMENT)[::-1] if strand == b"-" else letters
            mark = b"(%b)" % strand * (strand in (b"+", b"-")) + b" %b" % name * (name != b".")
            yield b">%b%b\n%b\n" % (encode(span), mark.rstrip(), letters)


@contextlib.contextmanager
def _indexed(genome: str) -> Iterator[Any]:
    """htslib keeps its index beside the name that it opens, and trusts a stale one."""
    import tempfile

    import pysam

    with reading(genome), open(path := Path(genome).absolute(), "rb") as file:
        head = file.read(64)
    indexes = [Path(f"{path}.{ending}") for ending in ("fai", "gzi")[: 1 + is_bgzf(head)]]
    fresh = [each.stat().st_mtime >= path.stat().st_mtime for each in indexes if each.exists()]
    in_place = sum(fresh) == len(indexes) or (not fresh and os.access(path.parent, os.W_OK))
    if compression_of(head) and not is_bgzf(head):
        raise DnaclassError(f"{genome} cannot be indexed. Unpack it, or recompress it with bgzip.")
    pysam.set_verbosity(0)
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "genome")).symlink_to(path)
        try:
            with pysam.FastaFile(str(path if in_place else link)) as fasta:
                yield fasta
        except (OSError, ValueError):
            raise _refusal(genome, "it is no FASTA with even lines, or its index is bad") from None
