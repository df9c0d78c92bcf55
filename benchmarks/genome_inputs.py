"""Reference genomes, reads of known origin, and Kraken 2's databases of the same genomes."""

import functools
import tarfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from Bio import SeqIO
from xopen import xopen

from benchmarks.processes import THREADS, Command, one_after_another, run, system_program
from benchmarks.sequences import (
    COMPLEMENT,
    Record,
    Source,
    read_fasta,
    reverse_half,
    wrap,
    write_fasta,
)
from benchmarks.sources import RAGOUT, SPECIES, TRAINING_STRAINS, genomes
from benchmarks.workspace import generated, require

SMALT = Path("/usr/share/doc/smalt/test/data")
CCT = Path("/usr/share/doc/cct/examples/sample_projects")
PACBIO = Path("/usr/share/doc/wtdbg2-examples/selfSampleData.tar.gz")
UNRELATED = {
    "human": SMALT / "hs37chrXtrunc.fa.gz",
    "Plasmodium": SMALT / "genome_1.fa.gz",
    "Methanosarcina": CCT / "sample_project_2/comparison_genomes/Methanosarcina_acetivorans.gbk.gz",
    "Thermococcus": CCT / "sample_project_2/comparison_genomes/Thermococcus_kodakaraensis.gbk.gz",
    "Bradyrhizobium": CCT / "sample_project_3/reference_genome/NC_004463.gbk.gz",
}
DRAFTS = {
    "E_coli": RAGOUT / "E.Coli/mg1655_contigs.fasta.gz",
    "H_pylori": RAGOUT / "H.Pylori/SJM180_contigs.fasta.gz",
    "S_aureus": RAGOUT / "S.Aureus/usa300_contigs.fasta.gz",
    "V_cholerae": RAGOUT / "V.Cholerae/h1_contigs.fasta.gz",
}
STRAINS = {n: RAGOUT / f"S.Aureus/references/{n}.fasta.gz" for n in ("COL", "N315", "RF122")}
LETTERS = np.frombuffer(b"ACGT", np.uint8)
CODES = np.searchsorted(LETTERS, np.arange(256))
LARGE_GENOME = 5_000_000
BASES_PER_CHUNK = 15_000_000
HOST_SHARE, INSERT, MATE = 0.6, 400, 150

Genomes = Iterator[tuple[str, list[tuple[str, bytes]]]]  # each class with its titled records


def substituted(rng: np.random.Generator, bases: np.ndarray, rate: float) -> np.ndarray:
    changed = bases.flatten()
    places = rng.choice(bases.size, rng.binomial(bases.size, rate), replace=False, shuffle=False)
    changed[places] = LETTERS[(CODES[changed[places]] + rng.integers(1, 4, len(places))) % 4]
    return changed.reshape(bases.shape)


def with_indels(rng: np.random.Generator, bases: np.ndarray, rate: float) -> np.ndarray:
    """A third each of substitutions, deletions and insertions."""
    copies = rng.choice(3, len(bases), p=[rate / 3, 1 - 2 * rate / 3, rate / 3])
    changed = np.repeat(substituted(rng, bases, rate / 3), copies)
    inserted = np.cumsum(copies)[copies == 2] - 1
    changed[inserted] = rng.choice(LETTERS, len(inserted))
    return changed


def from_files(paths: dict[str, Path]) -> Genomes:
    for name, path in paths.items():
        yield name, [*read_fasta(require(path, "apt install ragout-examples kleborate-examples"))]


def related(count: int = 50) -> Genomes:
    """Each differs in 2% of its bases from one megabase of S. aureus."""
    rng, ancestor = np.random.default_rng(0), genomes("S_aureus", training=True).bases[:1_000_000]
    for number in range(count):
        yield f"g{number}", [("genome", substituted(rng, ancestor, 0.02).tobytes())]


def large(count: int) -> Genomes:
    """Real genomes with a third of their bases changed, which leaves almost no word shared."""
    rng = np.random.default_rng(0)
    for number in range(count):
        source = genomes(SPECIES[number % len(SPECIES)], training=True).bases
        bases = substituted(rng, np.resize(source, LARGE_GENOME), 1 / 3)
        yield f"g{number}", [("genome", bases.tobytes())]


def host(scale: str) -> Genomes:
    """That share of what there is of human chromosome X."""
    bases = unrelated("human").bases
    yield "host", [("chrX", bases[: round(len(bases) * float(scale))].tobytes())]


def small(count: int) -> Genomes:
    """Random genomes of a virus's size, each with a composition of its own."""
    rng = np.random.default_rng(0)
    for number in range(count):
        bases = rng.choice(LETTERS, 25_000, p=rng.dirichlet([20] * 4))
        yield f"g{number}", [("genome", bases.tobytes())]


def repetitive(megabases: int) -> Genomes:
    """24 chromosomes. 300 in 1,000 bases copy one of 50 repeats, with 10% changed."""
    rng, chromosomes = np.random.default_rng(0), []
    repeats = rng.choice(LETTERS, (50, 300))
    for number in range(24):
        bases = LETTERS[rng.integers(0, 4, (megabases * 1_000 // 24, 1_000), np.uint8)]
        bases[:, :300] = substituted(rng, repeats[rng.integers(0, 50, len(bases))], 0.1)
        chromosomes.append((f"chr{number}", bases.tobytes()))
    yield "host", chromosomes


def five_without(species: str = "") -> Genomes:
    return from_files({name: path for name, path in TRAINING_STRAINS.items() if name != species})


REFERENCES: dict[str, Callable[..., Genomes]] = {
    "five": five_without,
    "drafts": lambda: from_files(TRAINING_STRAINS | DRAFTS),
    "strains": lambda: from_files(STRAINS),
    "related": related,
    "small": lambda count: small(int(count)),
    "repetitive": lambda megabases: repetitive(int(megabases)),
    "host": host,
    "large": lambda count: large(int(count)),
}


@generated("genomes-{}")
def reference(folder: Path, name: str) -> None:
    """A FASTA file named after each class. `name` is a key of REFERENCES, then any argument."""
    folder.mkdir()
    kind, *arguments = name.split("-")
    for label, records in REFERENCES[kind](*arguments):
        with (folder / f"{label}.fa").open("wb") as out:
            for title, bases in records:
                out.write(b">%b\n%b" % (title.encode(), wrap(bases, 80)))


def reference_files(name: str) -> list[Path]:
    return sorted(reference(name).glob("*.fa"))


@functools.cache
def unrelated(name: str) -> Source:
    path = require(UNRELATED[name], "apt install smalt-examples cct-examples")
    if ".gbk" not in path.suffixes:
        return Source([bases.replace(b"N", b"") for _, bases in read_fasta(path)])
    with xopen(path, encoding="utf-8") as lines:
        return Source([bytes(entry.seq) for entry in SeqIO.parse(lines, "genbank")])


def origins(kind: str) -> list[tuple[str, Source]]:
    """What reads come from: other strains, unrelated species, both, or a reference's genomes."""
    if kind == "others":
        return [(name, genomes(name, training=False)) for name in SPECIES]
    if kind == "unrelated":
        return [(name, unrelated(name)) for name in UNRELATED]
    if kind == "sample":
        return 3 * origins("others") + 2 * origins("unrelated")
    return [(p.stem, Source([bases for _, bases in read_fasta(p)])) for p in reference_files(kind)]


@generated("genome-reads-{}-{}x{}-{}.fasta")
def reads(path: Path, kind: str, count: int, length: int, error_rate: float) -> None:
    """From each origin in turn, on either strand. Errors above 1% include indels."""
    rng, sources = np.random.default_rng([count, length]), origins(kind)
    names, each = (
        [name for name, _ in sources],
        max(1, min(count, BASES_PER_CHUNK // length) // len(sources)),
    )

    def records() -> Iterator[Record]:
        for first in range(0, count, each * len(names)):
            cuts = [source.cut(rng, each, length) for _, source in sources]
            fragments = np.stack(cuts, axis=1).reshape(-1, length)
            reverse_half(rng, fragments)
            misread = (
                [with_indels(rng, piece, error_rate) for piece in fragments]
                if error_rate > 0.01
                else substituted(rng, fragments, error_rate)
            )
            # In no order, as in a real sample.
            for number, row in enumerate(rng.permutation(len(fragments))[: count - first], first):
                yield Record(f"r{number}", names[row % len(names)], misread[row].tobytes())

    write_fasta(path, records())


@generated("genome-pairs-with-{}-{}")
def host_pairs(folder: Path, name: str, count: int) -> None:
    """`1.fq` and `2.fq`, with 0.5% errors. An ID starts with `host` or with `other`."""
    folder.mkdir()
    rng, others = np.random.default_rng(count), [source for _, source in origins("others")]
    sources, shares = [origins(name)[0][1], *others], [(1 - HOST_SHARE) / len(others)] * len(others)
    each, qualities = BASES_PER_CHUNK // INSERT, np.frombuffer(b"F:,", np.uint8)
    with (folder / "1.fq").open("wb") as one, (folder / "2.fq").open("wb") as two:
        for first in range(0, count, each):
            sizes = rng.multinomial(min(each, count - first), [HOST_SHARE, *shares])
            cuts = [source.cut(rng, n, INSERT) for source, n in zip(sources, sizes, strict=True)]
            inserts = np.vstack(cuts)[order := rng.permutation(sizes.sum())]
            reverse_half(rng, inserts)
            kinds = [b"host" if row < sizes[0] else b"other" for row in order]
            for out, strand in (one, inserts), (two, COMPLEMENT[inserts[:, ::-1]]):
                bases = substituted(rng, strand[:, :MATE], 0.005)
                scores = rng.choice(qualities, bases.shape, p=[0.9, 0.07, 0.03])
                out.writelines(
                    b"@%b%d\n%b\n+\n%b\n" % (kind, first + row, bases[row].data, scores[row].data)
                    for row, kind in enumerate(kinds)
                )


@generated("genome-reads-pacbio-{}.fasta")
def pacbio_reads(path: Path, count: int) -> None:
    """Real reads of E. coli. The file's first ones are skipped: they served to choose constants."""
    with tarfile.open(require(PACBIO, "apt install wtdbg2-examples"), "r|gz") as archive:
        lines = archive.extractfile(next(m for m in archive if m.name.endswith(".fastq")))
        sequences = islice(lines, 8 * count + 1, 12 * count, 4)
        write_fasta(path, (Record(f"r{n}", "E_coli", s.strip()) for n, s in enumerate(sequences)))


@generated("genomes-{}-for-kraken2")
def kraken_inputs(folder: Path, name: str) -> None:
    """A taxonomy with each class under the root, which is 1, and the genomes with their taxa."""
    files, taxonomy = reference_files(name), folder / "taxonomy"
    taxonomy.mkdir(parents=True)
    with (taxonomy / "nodes.dmp").open("w") as nodes, (taxonomy / "names.dmp").open("w") as names:
        for taxon, label in enumerate(["root", *(path.stem for path in files)], 1):
            nodes.write(f"{taxon}\t|\t1\t|\t{'no rank' if taxon == 1 else 'species'}\t|\n")
            names.write(f"{taxon}\t|\t{label}\t|\t\t|\tscientific name\t|\n")
    with (folder / "genomes.fa").open("wb") as out:
        for taxon, path in enumerate(files, 2):
            for number, (_, bases) in enumerate(read_fasta(path)):
                out.write(b">s%d|kraken:taxid|%d\n%b" % (number, taxon, wrap(bases, 80)))


def kraken_build(name: str, database: Path) -> Command:
    """As its manual says for a custom database, with the default masking."""
    build = (system_program("kraken2-build", "kraken2"), "--db", database)
    system_program("dustmasker", "ncbi-blast+")
    return one_after_another(
        ("mkdir", database),
        ("cp", "-r", kraken_inputs(name) / "taxonomy", database),
        (*build, "--add-to-library", kraken_inputs(name) / "genomes.fa"),
        (*build, "--build", "--threads", THREADS),
    )


@generated("genomes-{}-kraken2")
def kraken_database(folder: Path, name: str) -> None:
    run(kraken_build(name, folder))


def kraken(name: str, *arguments: str | Path) -> Command:
    program = system_program("kraken2", "kraken2")
    return (program, "--db", kraken_database(name), "--threads", THREADS, *arguments)
