"""The real data behind every input: Debian's genomes and 16S genes, and the published sets."""

import functools
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.sequences import Record, Source, read_fasta, reverse_half
from benchmarks.workspace import REPOSITORY, require

RAGOUT = Path("/usr/share/doc/ragout/examples")
KLEBORATE = Path("/usr/share/doc/kleborate/examples/data")
GOLD_16S = Path("/usr/share/microbiomeutil-data/RESOURCES/rRNA16S.gold.fasta")
PUBLISHED = REPOSITORY.parent / "shared" / "external" / "benchmarks"

# The other genomes in each training strain's folder are the test strains.
TRAINING_STRAINS = {
    "E_coli": RAGOUT / "E.Coli/references/DH1.fasta.gz",
    "H_pylori": RAGOUT / "H.Pylori/references/ELS37.fasta.gz",
    "K_pneumoniae": KLEBORATE / "Klebs_HS11286.fna.xz",
    "S_aureus": RAGOUT / "S.Aureus/references/COL.fasta.gz",
    "V_cholerae": RAGOUT / "V.Cholerae/references/H1.fasta.gz",
}
SPECIES = list(TRAINING_STRAINS)
BASES_PER_CHUNK = 20_000_000


@functools.cache
def genomes(species: str, *, training: bool) -> Source:
    strain = require(TRAINING_STRAINS[species], "apt install ragout-examples kleborate-examples")
    others = sorted(set(strain.parent.glob(f"*{strain.suffix}")) - {strain})
    paths = [strain] if training else others
    return Source([bases for path in paths for _, bases in read_fasta(path)])


def bacterial_pieces(count: int, length: int, *, training: bool = False) -> Iterator[Record]:
    """Pieces of each species in turn: of the training strain, or both strands of the others."""
    rng = np.random.default_rng([length, training])
    each = max(1, min(count, BASES_PER_CHUNK // length) // len(SPECIES))
    for first in range(0, count, each * len(SPECIES)):
        cuts = [genomes(name, training=training).cut(rng, each, length) for name in SPECIES]
        fragments = np.stack(cuts, axis=1).reshape(-1, length)[: count - first]
        if not training:
            reverse_half(rng, fragments)
        for number, piece in enumerate(fragments, first):
            yield Record(f"r{number}", SPECIES[number % len(SPECIES)], piece.tobytes())


def genes_16s(*, training: bool) -> list[Record]:
    """Genes labelled by genus. A random quarter of each genus, or one of two or three, is test."""
    genera: dict[str, list[Record]] = {}
    for title, bases in read_fasta(require(GOLD_16S, "apt install microbiomeutil-data")):
        genus = "_".join(title.rpartition(";")[2].split())
        genera.setdefault(genus, []).append(Record(title.split()[0], genus, bases))
    rng, chosen = random.Random(0), []
    for genes in genera.values():
        rng.shuffle(genes)
        held_out = max(len(genes) // 4, int(len(genes) > 1))
        chosen += genes[held_out:] if training else genes[:held_out]
    return chosen


def published(name: str, split: str, *, dev: bool = False) -> Path:
    """One split of a published set, read in place. `dev` prefers its development split."""
    folder = require(PUBLISHED / name, "the published sets are not part of this repository")
    development = folder / "dev.fa.gz"
    return development if dev and development.exists() else folder / f"{split}.fa.gz"
