"""Seeded input files. Each function returns a path, and writes the file only if it is absent."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from Bio import SeqIO, bgzf
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from xopen import xopen

from benchmarks.sequences import Record, read_labelled, write_fasta, write_fastq
from benchmarks.sources import SPECIES, bacterial_pieces, genes_16s, genomes
from benchmarks.workspace import generated

READ_LENGTH = 150
CONTIG_LENGTH = 5_000
AMPLICON_LENGTH = 250
LINE_WIDTH = 60
TABLE_COLUMNS = 20
COMPRESSION_LEVELS = {".gz": 6, ".bz2": 9, ".xz": 1, ".zst": 3}


@dataclass(frozen=True)
class Data:
    """An input that is not made until it is needed: `make(size, *options)`."""

    make: Callable[..., Path]
    size: int
    options: tuple[object, ...] = ()
    fixed: bool = False

    def path(self, scale: float) -> Path:
        # Scaling stops at 100 records, so that a model can still be fitted.
        size = self.size if self.fixed else max(100, round(self.size * scale))
        return self.make(size, *self.options)


@generated("training-{}x{}.fasta")
def training_pieces(path: Path, count: int, length: int) -> None:
    write_fasta(path, bacterial_pieces(count, length, training=True))


def bacteria_training(count: int = 10_000) -> Path:
    return training_pieces(count, 1_000)


@generated("training-without-{}.fasta")
def bacteria_training_without(path: Path, species: str) -> None:
    records = read_labelled(bacteria_training())
    write_fasta(path, (record for record in records if record.label != species))


@generated("pieces-{}x{}-width{}.fasta")
def fragments(path: Path, count: int, length: int, width: int) -> None:
    write_fasta(path, bacterial_pieces(count, length), width)


def reads(count: int) -> Path:
    return fragments(count, READ_LENGTH, 0)


def contigs(count: int) -> Path:
    return fragments(count, CONTIG_LENGTH, LINE_WIDTH)


@generated("reads-{}-width{}.fastq")
def fastq(path: Path, count: int, width: int) -> None:
    write_fastq(path, bacterial_pieces(count, READ_LENGTH), READ_LENGTH, width)


@generated("reads-{}.fastq{}")
def compressed_fastq(path: Path, count: int, suffix: str) -> None:
    with (
        fastq(count, 0).open("rb") as plain,
        bgzf.BgzfWriter(path)
        if suffix == ".bgz"
        else xopen(path, "wb", COMPRESSION_LEVELS[suffix]) as packed,
    ):
        shutil.copyfileobj(plain, packed)


@generated("mates-{}-R{}.fastq")
def mates(path: Path, count: int, mate: int) -> None:
    """Mate 1 or 2 of pairs read inward from the ends of 400-base fragments."""

    def read(fragment: Record) -> Record:
        strand = fragment.bases if mate == 1 else bytes(Seq(fragment.bases).reverse_complement())
        return fragment._replace(bases=strand[:READ_LENGTH])

    write_fastq(path, map(read, bacterial_pieces(count, 400)), READ_LENGTH)


@generated("contigs-{}-crlf.fasta")
def crlf_contigs(path: Path, count: int) -> None:
    path.write_bytes(contigs(count).read_bytes().replace(b"\n", b"\r\n"))


@generated("contigs-{}.{}")
def flat_file(path: Path, count: int, format_name: str) -> None:
    """Contigs as `genbank` or `embl`."""
    entries = (
        SeqRecord(Seq(piece.bases), piece.id, piece.id, annotations={"molecule_type": "DNA"})
        for piece in bacterial_pieces(count, CONTIG_LENGTH)
    )
    SeqIO.write(entries, path, format_name)


@generated("chromosome-{}-width{}.fasta")
def chromosome(path: Path, length: int, width: int) -> None:
    bases = np.resize(genomes(SPECIES[0], training=False).bases, length)
    write_fasta(path, [Record("chromosome", SPECIES[0], bases.tobytes())], width)


@generated("made-of-{}-{}x{}.fasta")
def random_letters(path: Path, alphabet: str, count: int, length: int) -> None:
    rows = np.random.default_rng(0).choice(list(alphabet.encode()), (count, length))
    records = (Record(f"r{n}", "none", row.tobytes()) for n, row in enumerate(rows.astype("u1")))
    write_fasta(path, records)


@generated("table-{}.csv")
def table(path: Path, rows: int) -> None:
    """Three overlapping normal classes that share one covariance."""
    rng = np.random.default_rng(0)
    means = rng.normal(scale=0.3, size=(3, TABLE_COLUMNS))
    mixing = rng.normal(size=(TABLE_COLUMNS, TABLE_COLUMNS))
    classes = np.arange(rows) % len(means)
    values = (means[classes] + rng.normal(size=(rows, TABLE_COLUMNS))) @ mixing
    np.savetxt(
        path,
        np.column_stack([values, classes]),
        fmt="%.5f," * TABLE_COLUMNS + "c%d",
        header=",".join([*(f"x{n + 1}" for n in range(TABLE_COLUMNS)), "class"]),
        comments="",
    )


@generated("16s-training.fasta")
def genes_training(path: Path) -> None:
    write_fasta(path, genes_16s(training=True))


@generated("16s-test.fasta")
def genes_test(path: Path) -> None:
    write_fasta(path, genes_16s(training=False))


@generated("16s-test-{}-{}.fasta")
def gene_regions(path: Path, start: int, end: int) -> None:
    genes = genes_16s(training=False)
    write_fasta(path, (gene._replace(bases=gene.bases[start:end]) for gene in genes))


@generated("16s-reads-{}.fasta")
def amplicons(path: Path, count: int) -> None:
    """Reads from anywhere in the test genes."""
    rng = np.random.default_rng(0)
    genes = genes_16s(training=False)

    def read(number: int) -> Record:
        gene = genes[rng.integers(len(genes))]
        start = rng.integers(len(gene.bases) - AMPLICON_LENGTH + 1)
        return Record(f"r{number}", gene.label, gene.bases[start : start + AMPLICON_LENGTH])

    write_fasta(path, map(read, range(count)))
