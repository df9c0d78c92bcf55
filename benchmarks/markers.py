"""The inputs of the amplicon benchmarks: 16S genes with lineages, and reads made of them."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from Bio.Data.IUPACData import ambiguous_dna_values

from benchmarks.sequences import Record, read_fasta
from benchmarks.sources import PUBLISHED
from benchmarks.workspace import generated, require

RANKS = ("domain", "phylum", "class", "order", "family", "genus")
V4_PRIMERS = ("GTGYCAGCMGCCGCGGTAA", "ATTAGAWACCCBNGTAGTCC")
READ_ERRORS = 0.005
_BASES = np.frombuffer(b"ACGT", np.uint8)


def rdp_file(part: str) -> Path:
    path = PUBLISHED.parent / "taxonomy" / f"rdp-{part}.fasta.xz"
    return require(path, "RDP's training sets are not part of this repository")


def read_lineages(path: Path) -> list[Record]:
    return [Record(*title.split(maxsplit=1), bases) for title, bases in read_fasta(path)]


def write_lineages(path: Path, records: Iterable[Record]) -> None:
    with path.open("wb") as out:
        out.writelines(
            b">%b %b\n%b\n" % (r.id.encode(), r.label.encode(), r.bases) for r in records
        )


@functools.cache
def reference() -> list[Record]:
    return read_lineages(rdp_file("reference"))


def v4_regions(genes: Iterable[Record]) -> Iterator[Record]:
    """What lies between the primers, in the genes that hold both."""
    first, second = ("".join(f"[{ambiguous_dna_values[c]}]" for c in p) for p in V4_PRIMERS)
    pattern = re.compile(f"{first}(.+?){second}".encode())
    return (gene._replace(bases=m[1]) for gene in genes if (m := pattern.search(gene.bases)))


@generated("rdp-queries-{}-every{}.fasta")
def queries(path: Path, region: str, step: int) -> None:
    """Every `step`th gene added after the reference, `whole` or as its `V4`."""
    genes = read_lineages(rdp_file("queries"))
    write_lineages(path, (list(v4_regions(genes)) if region == "V4" else genes)[::step])


def mutated(bases: bytes, rate: float, rng: np.random.Generator) -> bytes:
    letters = np.frombuffer(bases, np.uint8).copy()
    # A quarter of the letters drawn are the ones that they replace.
    places = rng.integers(len(letters), size=rng.binomial(len(letters), rate * 4 / 3))
    letters[places] = rng.choice(_BASES, len(places))
    return letters.tobytes()


@generated("rdp-v4-reads-{}.fasta")
def v4_reads(path: Path, count: int) -> None:
    rng, regions = np.random.default_rng(0), read_lineages(queries("V4", 1))
    drawn = (regions[row] for row in rng.integers(len(regions), size=count))
    reads = (
        Record(f"r{number}", region.label, mutated(region.bases, READ_ERRORS, rng))
        for number, region in enumerate(drawn)
    )
    write_lineages(path, reads)


@generated("rdp-grown-{}x{}.fasta")
def grown_reference(path: Path, count: int, genera: int) -> None:
    """Each genus is a gene of the reference with 3% changed. Its members differ by 1% more."""
    rng = np.random.default_rng(0)
    founders = [
        Record("", f"{gene.label.rpartition(';')[0]};Genus{n}", mutated(gene.bases, 0.03, rng))
        for n, gene in enumerate(
            reference()[row] for row in rng.permutation(len(reference()))[:genera]
        )
    ]
    # Every genus has a gene, and the rest go mostly to a few, as in real references.
    shares = 1 / np.arange(10, genera + 10)
    owners = np.r_[np.arange(genera), rng.choice(genera, count - genera, p=shares / shares.sum())]
    genes = (
        Record(f"g{number}", founders[owner].label, mutated(founders[owner].bases, 0.01, rng))
        for number, owner in enumerate(rng.permutation(owners))
    )
    write_lineages(path, genes)
