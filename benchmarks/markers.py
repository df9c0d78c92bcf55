"""The inputs of the amplicon benchmarks: 16S genes with lineages, and reads made of them."""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from Bio.Data.IUPACData import ambiguous_dna_values

from benchmarks.sequences import Record, read_fasta, read_labelled
from benchmarks.sources import PUBLISHED, published
from benchmarks.workspace import generated, require

RANKS = ("domain", "phylum", "class", "order", "family", "genus")
V4_PRIMERS = ("GTGYCAGCMGCCGCGGTAA", "ATTAGAWACCCBNGTAGTCC")
READ_ERRORS = 0.005
NEXTERA = b"CTGTCTCTTATACACATCTCCGAGCCCACGAGACTAAGGCGAATCTCGTATGCCGTCTTCTGCTTG"
COWRIES = "Animalia;Mollusca;Gastropoda;Littorinimorpha;Cypraeidae"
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


def random_bases(count: int, rng: np.random.Generator) -> bytes:
    return rng.choice(_BASES, count).tobytes()


# What a laboratory makes of a match of V4: [0] with its primers, and [1] without.
V4_READS = {
    "V4": lambda v4, _: v4[1],
    "V4-errors-2": lambda v4, rng: mutated(v4[1], 0.02, rng),
    "V4-errors-5": lambda v4, rng: mutated(v4[1], 0.05, rng),
    "V4-adapter": lambda v4, _: v4[1] + NEXTERA,
    "V4-first-200": lambda v4, _: v4[1][:200],
    "V4-poly-G": lambda v4, _: v4[1][:200] + b"G" * 50,
    "V4-N-joined": lambda v4, _: v4[1][:200] + b"N" * 10 + v4[1][-150:],
    "V4-primers-and-tags": lambda v4, rng: random_bases(12, rng) + v4[0] + random_bases(12, rng),
}


def v4_regions(genes: Iterable[Record], kind: str) -> Iterator[Record]:
    """A read of each gene that holds both primers."""
    first, second = ("".join(f"[{ambiguous_dna_values[c]}]" for c in p) for p in V4_PRIMERS)
    pattern = re.compile(f"{first}(.+?){second}".encode())
    rng, read = np.random.default_rng(0), V4_READS[kind]
    return (g._replace(bases=read(m, rng)) for g in genes if (m := pattern.search(g.bases)))


@generated("rdp-queries-{}-every{}.fasta")
def queries(path: Path, region: str, step: int) -> None:
    """Every `step`th gene added after the reference, `whole` or as one of `V4_READS`."""
    genes = read_lineages(rdp_file("queries"))
    write_lineages(path, (genes if region == "whole" else list(v4_regions(genes, region)))[::step])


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


@generated("rdp-study-{}x{}")
def study(folder: Path, samples: int, asvs: int) -> None:
    """`asvs.fasta`, and `table.biom` in which each sample holds a fiftieth of them."""
    folder.mkdir()
    (folder / "asvs.fasta").write_bytes(v4_reads(asvs).read_bytes())
    rng = np.random.default_rng(0)
    cells = [
        [int(asv), sample, int(rng.geometric(0.02))]
        for sample in range(samples)
        for asv in rng.choice(asvs, asvs // 50, replace=False)
    ]
    table = {
        "id": None,
        "matrix_type": "sparse",
        "rows": [{"id": f"r{number}"} for number in range(asvs)],
        "columns": [{"id": f"s{number}"} for number in range(samples)],
        "data": cells,
    }
    (folder / "table.biom").write_text(json.dumps(table))


@generated("cowries-{}.fasta")
def cowries(path: Path, part: str) -> None:
    """A `library` with one barcode each of four fifths of the species, or queries for it.

    Those are its `copies` 1% away, other `specimens` of its species, and those of `absent` ones.
    """
    rng, specimens = np.random.default_rng(0), []
    for record in read_labelled(published("coi_cypraeidae", "train")):
        if name := re.match(r"([A-Za-z]+)_[a-z]{4,}", record.label):  # subspecies are pooled
            lineage, bases = f"{COWRIES};{name[1]};{name[0]}", record.bases.replace(b"-", b"")
            specimens.append(Record(f"c{len(specimens)}", lineage, bases))
    one_each = {specimens[i].label: specimens[i] for i in rng.permutation(len(specimens))}
    library = {name: one_each[name] for n, name in enumerate(sorted(one_each)) if n % 5}
    parts = {
        "library": library.values(),
        "copies": (r._replace(bases=mutated(r.bases, 0.01, rng)) for r in library.values()),
        "specimens": (r for r in specimens if library.get(r.label, r) != r),
        "absent": (r for r in specimens if r.label not in library),
    }
    write_lineages(path, parts[part])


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
