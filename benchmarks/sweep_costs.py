"""Pairs of cases for the sweep: how cost grows with words, classes, covariances and threads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.inputs import Data
from benchmarks.sequences import Record, write_fasta
from benchmarks.sweep import MANY_READS, READS, Case, without_model
from benchmarks.workspace import generated

_RECORDS_IN_A_SMALL_CLASS = 15


@generated("classes-{}-in-{}x{}.fasta")
def composition_classes(path: Path, count: int, classes: int, length: int) -> None:
    """Random bases, with a composition for each class."""
    rng = np.random.default_rng(0)
    shares, letters = rng.dirichlet([60] * 4, classes), np.frombuffer(b"ACGT", np.uint8)
    records = (
        Record(
            f"r{n}", f"c{n % classes}", rng.choice(letters, length, p=shares[n % classes]).tobytes()
        )
        for n in range(count)
    )
    write_fasta(path, records)


def cases() -> Iterator[Case]:
    few = Data(inputs.bacteria_training, 1_700)
    for k in (4, 6):
        yield without_model(f"train -k {k}, 1,700 records", f"train -k {k}", few)
    for classes in (2, 100):
        data = Data(composition_classes, 20_000, (classes, 1_000))
        yield without_model(f"train -k 4, {classes} classes", "train -k 4", data)
    for classes in (3_000, 6_000):
        data = Data(composition_classes, classes * _RECORDS_IN_A_SMALL_CLASS, (classes, 100))
        yield without_model(f"train, {classes:,} classes", "train", data)
    for method in ("fisher", "mahalanobis"):
        yield Case(f"classify -k 4 {method}", "classify", [READS], f"-k 4 --method {method}")
    for count in (2, 64):
        yield Case(f"classify --threads {count}", "classify", [MANY_READS], "-k 4", threads=count)
