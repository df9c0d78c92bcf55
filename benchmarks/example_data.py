"""Simulate the manual's example data: python -m benchmarks.example_data [FOLDER]."""

import gzip
import random
import sys
from collections.abc import Iterable
from pathlib import Path

from Bio.Seq import reverse_complement

GENOME_LENGTH = 120_000
READ_LENGTH = 100
INSERT_LENGTH = 300
READ_ERRORS = 0.005
MOTIF = "TGACGTCATC"

Records = Iterable[tuple[str, str]]


def random_dna(rng: random.Random, length: int, gc: float = 0.5) -> str:
    return "".join(rng.choices("ACGT", [1 - gc, gc, gc, 1 - gc], k=length))


def mutate(rng: random.Random, bases: str, rate: float) -> str:
    return "".join(
        rng.choice("ACGT".replace(base, "")) if rng.random() < rate else base for base in bases
    )


def either_strand(rng: random.Random, bases: str) -> str:
    return bases if rng.random() < 0.5 else reverse_complement(bases)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = text.encode()
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_fasta(path: Path, records: Records) -> None:
    write(path, "".join(f">{title}\n{bases}\n" for title, bases in records))


def write_fastq(path: Path, records: Records) -> None:
    write(path, "".join(f"@{title}\n{read}\n+\n{'I' * len(read)}\n" for title, read in records))


def site(rng: random.Random, label: str) -> str:
    """100 bases. An unbound site holds the motif's letters shuffled, so that GC tells nothing."""
    core = mutate(rng, MOTIF, 0.03)
    if label == "unbound":
        core = "".join(rng.sample(core, len(core)))
    flanks = random_dna(rng, 100 - len(core))
    start = rng.randrange(len(flanks))
    return either_strand(rng, flanks[:start] + core + flanks[start:])


def write_patterns(folder: Path, rng: random.Random) -> None:
    for name, repeats in ("train", 80), ("test", 50):
        labels = enumerate(["bound", "unbound", "unbound"] * repeats, 1)
        records = ((f"{name}{n} class={label}", site(rng, label)) for n, label in labels)
        write_fasta(folder / f"{name}.fa.gz", records)


def read_pair(rng: random.Random, genome: str) -> list[str]:
    start = rng.randrange(len(genome) - INSERT_LENGTH)
    insert = either_strand(rng, genome[start : start + INSERT_LENGTH])
    strands = insert, reverse_complement(insert)
    return [mutate(rng, strand[:READ_LENGTH], READ_ERRORS) for strand in strands]


def write_genomes(folder: Path, rng: random.Random) -> None:
    gc = {"alpha": 0.55, "beta": 0.35, "host": 0.42, "unknown": 0.62}
    genomes = {name: random_dna(rng, GENOME_LENGTH, share) for name, share in gc.items()}
    for name in "alpha", "beta", "host":
        write_fasta(folder / f"{name}.fa.gz", [(name, genomes[name])])

    # The sample holds another strain of alpha than the reference.
    genomes["alpha"] = mutate(rng, genomes["alpha"], 0.02)
    origins = ["alpha"] * 2400 + ["beta"] * 800 + ["host"] * 400 + ["unknown"] * 400
    rng.shuffle(origins)
    pairs = [read_pair(rng, genomes[name]) for name in origins]
    for mate in 0, 1:
        reads = ((f"read{n}", pair[mate]) for n, pair in enumerate(pairs, 1))
        write_fastq(folder / f"sample_R{mate + 1}.fq.gz", reads)

    known = enumerate(["alpha", "beta", "host"] * 100, 1)
    reads = ((f"known{n} class={name}", read_pair(rng, genomes[name])[0]) for n, name in known)
    write_fastq(folder / "known.fq.gz", reads)

    alpha, beta = genomes["alpha"], genomes["beta"]
    contig = alpha[:20_000] + beta[:5_000] + alpha[20_000:60_000]
    write_fasta(folder / "contig.fa.gz", [("contig", contig)])


def write_amplicons(folder: Path, rng: random.Random) -> None:
    """Genes that descend along a tree, and ASVs of three known genera, a new one and no marker."""
    genes = {"d__Bacteria": random_dna(rng, 600)}
    for rank, children, rate in ("p", 2, 0.06), ("c", 1, 0), ("o", 2, 0.05), ("f", 2, 0.04):
        genes = descend(rng, genes, rank, children, rate)
    genera = descend(rng, genes, "g", 3, 0.03)
    members = enumerate([*genera] * 5, 1)
    references = ((f"ref{n} {taxon}", mutate(rng, genera[taxon], 0.008)) for n, taxon in members)
    write_fasta(folder / "reference.fa.gz", references)

    known = [*genera.values()][::10]
    new_genus = mutate(rng, [*genes.values()][1], 0.03)
    sources = enumerate([*known, new_genus, random_dna(rng, 600)], 1)
    asvs = [(f"asv{n}", mutate(rng, gene[200:450], 0.004)) for n, gene in sources]
    write_fasta(folder / "asvs.fa", asvs)
    rows = (f"{id}\t{rng.randrange(500)}\t{rng.randrange(500)}\n" for id, _ in asvs)
    write(folder / "counts.tsv", "#OTU ID\tgut\tsoil\n" + "".join(rows))


def descend(
    rng: random.Random, genes: dict[str, str], rank: str, children: int, rate: float
) -> dict[str, str]:
    """The genes of the next rank, by lineage. Its taxa are numbered, as in G1, G2."""
    parents = enumerate((taxon for taxon in genes for _ in range(children)), 1)
    return {
        f"{taxon};{rank}__{rank.upper()}{n}": mutate(rng, genes[taxon], rate)
        for n, taxon in parents
    }


def write_all(folder: Path) -> None:
    write_patterns(folder / "patterns", random.Random(1))
    write_genomes(folder / "genomes", random.Random(2))
    write_amplicons(folder / "amplicons", random.Random(3))


if __name__ == "__main__":
    write_all(Path(sys.argv[1] if len(sys.argv) > 1 else "data"))
