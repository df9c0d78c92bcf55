"""BED intervals give the sequences that slicing their genome does."""

import gzip
import os
import random
from pathlib import Path

import pysam
import pytest
from Bio.Seq import Seq
from command import refusal
from conftest import random_dna, write

import dnaclass
from dnaclass.io.reader import read
from dnaclass.io.stream import Source

BASES = random_dna(100, rng=random.Random(0)) + "nRYacgtt"
GENOME = f">chr1 one\n{BASES[:60]}\n{BASES[60:]}\n>2\nACGT\n"
BED = "track name=x\n# peaks\rchr1\t5\t70\r\rchr1\t90\t108\tp\t0\t-\r\n2 0 4"
EXPECTED = [
    ("chr1:5-70", BASES[5:70]),
    ("chr1:90-108(-) p", str(Seq(BASES[90:]).reverse_complement())),
    ("2:0-4", "ACGT"),
]


def fetched(genome):
    [batch] = read(Source(str(write("peaks", BED)), genome=genome))
    return list(
        zip(batch.headers.strings(), map(str.strip, batch.sequences.strings()), strict=True)
    )


@pytest.mark.parametrize("name", ["g.fa", "g.fa.gz"])
@pytest.mark.parametrize("is_writable", [True, False])
def test_intervals_are_slices(name, is_writable, monkeypatch):
    pysam.tabix_compress(str(write("g.fa", GENOME)), "g.fa.gz")
    monkeypatch.setattr(os, "access", lambda *_: is_writable)  # root may write anywhere
    assert fetched(name) == fetched(name) == EXPECTED
    assert Path(f"{name}.fai").exists() == is_writable


def test_a_stale_index_is_not_trusted():
    write("g.fa", GENOME)
    os.utime(write("g.fa.fai", "chr1\t108\t3\t60\t61\n"), (0, 0))
    assert fetched("g.fa") == EXPECTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [("chr9\t1\t5", "chr1, 2"), ("chr1\t1\t109", "108 bases"), ("chr1\t9\t5", "later end")],
)
def test_a_bad_line_is_named(line, cause):
    write("p.bed", f"chr1\t0\t50\n{line}\n")
    message = refusal("classify", "p.bed", "--genome", write("g.fa", GENOME))
    assert "p.bed, line 2" in message and cause in message


def test_bad_genomes_and_outputs_are_refused():
    write("p.bed", BED)
    Path("g.gz").write_bytes(gzip.compress(GENOME.encode()))
    assert "bgzip" in refusal("features", "p.bed", "--genome", "g.gz")
    assert "no FASTA" in refusal("features", "p.bed", "--genome", write("g.txt", "words\n"))
    write("g.fa", GENOME)
    assert "also an input" in refusal("classify", "p.bed", "--genome", "g.fa", "-o", "g.fa")
    assert dnaclass.features_of("p.bed", genome=Path("g.fa"))["length"].tolist() == [65, 18, 4]


def test_bed_needs_a_genome_and_tables_do_not():
    for name, text in ("a", "chr1\t0\t9\n"), ("b.bed", "1\t0\t9\n"), ("c", "x\t0\t9\t.\t0\t+\n"):
        assert "--genome" in refusal("train", write(name, text))
    counts = "".join(f"{'ab'[n % 2]}\t{n * 7 % 11}\t{20 + n * 5 % 13}\n" for n in range(20))
    assert dnaclass.train(write("counts.tsv", counts)).classes == ["a", "b"]
