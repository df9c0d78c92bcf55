"""The sweep's cases for workbooks, encodings, folders, alignments, traces and other inputs."""

import csv
import struct
from collections.abc import Iterator
from pathlib import Path

import openpyxl
from Bio import AlignIO
from Bio.Align import MultipleSeqAlignment
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

from benchmarks import inputs
from benchmarks.inputs import CONTIG_LENGTH, READ_LENGTH, Data
from benchmarks.sources import bacterial_pieces
from benchmarks.sweep import READS, TABLE, Case, without_model
from benchmarks.workspace import generated

GENE_LENGTH = 650


@generated("sequence-column-{}.csv")
def sequence_column(path: Path, count: int) -> None:
    rows = (
        f"{piece.bases.decode()},{piece.label}\n" for piece in bacterial_pieces(count, READ_LENGTH)
    )
    path.write_text("sequence,label\n" + "".join(rows))


@generated("table-{}-{}.csv")
def encoded_table(path: Path, count: int, encoding: str) -> None:
    """With a column of Chinese remarks."""
    header, *rows = inputs.table(count).read_text().splitlines()
    path.write_text("".join([f"{header},备注\n", *(f"{row},没有异常\n" for row in rows)]), encoding)


@generated("table-{}.xlsx")
def workbook(path: Path, count: int) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in csv.reader(inputs.table(count).read_text().splitlines()):
        sheet.append([float(cell) if "." in cell else cell for cell in row])
    book.save(path)


@generated("folder-{}")
def bare_files(path: Path, count: int) -> None:
    for number, piece in enumerate(bacterial_pieces(count, READ_LENGTH)):
        (path / piece.label).mkdir(parents=True, exist_ok=True)
        (path / piece.label / f"{number}.txt").write_bytes(piece.bases)


@generated("traces-{}")
def traces(path: Path, count: int) -> None:
    """ABIF files of base calls and four channels of signal."""
    path.mkdir()
    for number, piece in enumerate(bacterial_pieces(count, GENE_LENGTH)):
        tags = [(b"PBAS", 2, 2, 1, piece.bases)]
        tags += [(b"DATA", channel, 4, 2, bytes(20_000)) for channel in range(9, 13)]
        data = directory = b""
        for *entry, width, value in tags:
            sizes = (width, len(value) // width, len(value), 30 + len(data), 0)
            directory += struct.pack(">4sI2H4I", *entry, *sizes)
            data += value
        header = (101, b"tdir", 1, 1023, 28, len(tags), len(directory), 30 + len(data))
        opening = b"ABIF" + struct.pack(">H4sI2H3I", *header)
        (path / f"{number}.ab1").write_bytes(opening + data + directory)


@generated("alignment-{}.{}")
def alignment(path: Path, count: int, format_name: str) -> None:
    records = (
        SeqRecord(Seq(piece.bases), f"s{number}", annotations={"molecule_type": "DNA"})
        for number, piece in enumerate(bacterial_pieces(count, GENE_LENGTH))
    )
    AlignIO.write(MultipleSeqAlignment(records), path, format_name)


@generated("numbered-{}.txt")
def numbered(path: Path, count: int) -> None:
    fragments = enumerate(bacterial_pieces(count, CONTIG_LENGTH), 1)
    path.write_text("".join(f"{number}.{piece.bases.decode()}\n" for number, piece in fragments))


@generated("interleaved-{}.fasta")
def interleaved(path: Path, count: int) -> None:
    fragments = enumerate(bacterial_pieces(count // 2 * 2, READ_LENGTH))
    path.write_text(
        "".join(f">r{n // 2}/{n % 2 + 1}\n{piece.bases.decode()}\n" for n, piece in fragments)
    )


def cases() -> Iterator[Case]:
    labelled = {
        "sequence column": Data(sequence_column, READS.size),
        "folder of bare sequences": Data(bare_files, 50_000),
    }
    for name, data in labelled.items():
        yield without_model(f"{name}, train", "train", data)
        yield Case(f"{name}, classify", "classify", [data])
    for encoding in ("utf-8", "gbk", "utf-16"):
        data = Data(encoded_table, TABLE.size, (encoding,))
        yield Case(f"table in {encoding}", "classify", [data], training=TABLE)
    yield Case("workbook", "classify", [Data(workbook, 10_000)], training=TABLE)
    for format_name in ("clustal", "stockholm", "nexus"):
        yield Case(format_name, "classify", [Data(alignment, 3_000, (format_name,))])
    yield Case("folder of traces", "classify", [Data(traces, 384)])
    yield Case("numbered layout", "classify", [Data(numbered, 20_000)])
    yield Case("interleaved pairs", "classify --paired", [Data(interleaved, READS.size)])
