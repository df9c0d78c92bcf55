"""Does an `--auto` model refuse what it has never seen, and keep what it knows?"""

import statistics
from collections.abc import Callable
from pathlib import Path

from benchmarks import inputs
from benchmarks.product import classified, trained
from benchmarks.report import Report, verdict
from benchmarks.sequences import read_labelled
from benchmarks.sources import SPECIES

RECORDS = 10_000
LEFT_OUT_AIM = 60

# Name, input, and the least and most that may be refused, in per cent.
AT_DEFAULT_RATE: list[tuple[str, Callable[[], Path], int, int]] = [
    ("known species, 150 bases", lambda: inputs.reads(RECORDS), 0, 3),
    ("known species, 5,000 bases", lambda: inputs.contigs(RECORDS), 0, 3),
    ("random bases, 1 kb", lambda: inputs.random_letters("ACGT", 1_000, 1_000), 100, 100),
    ("poly-A, 1 kb", lambda: inputs.random_letters("A", 1, 1_000), 100, 100),
]


def refused(rows: list[dict[str, str]]) -> float:
    return 100 * statistics.fmean(row["note"] == "outlier" for row in rows)


def refused_when_left_out(species: str) -> tuple[float, float]:
    """The share refused of the species' 1 kb pieces, and of the other species' pieces."""
    model = trained(inputs.bacteria_training_without(species), "--auto --outlier-rate 0.05")
    path = inputs.fragments(RECORDS, 1_000, 0)
    unknown, known = [], []
    for record, row in zip(read_labelled(path), classified(model, path), strict=True):
        (unknown if record.label == species else known).append(row)
    return refused(unknown), refused(known)


def report_outliers(report: Report) -> None:
    report.table("Default outlier rate", "Refused, %", "Target")
    for case, make, least, most in AT_DEFAULT_RATE:
        if report.wants(name := f"outliers: {case}"):
            with report.row(name) as cells:
                share = refused(classified(trained(inputs.bacteria_training(), "--auto"), make()))
                limit = f"at least {least}" if least else f"at most {most}"
                cells["Refused, %"] = f"{share:.1f}"
                cells["Target"] = limit + verdict(least <= share <= most)

    report.table("Outlier rate 0.05", "Refused, %", "Known species refused, %", "Aim")
    shares = []
    for species in SPECIES:
        if report.wants(name := f"outliers: left out, {species}"):
            with report.row(name) as cells:
                unknown, known = refused_when_left_out(species)
                cells["Refused, %"] = f"{unknown:.1f}"
                cells["Known species refused, %"] = f"{known:.1f}"
                shares.append(unknown)
    if len(shares) == len(SPECIES):
        with report.row("outliers: left out, mean") as cells:
            mean = statistics.fmean(shares)
            cells["Refused, %"] = f"{mean:.1f}"
            cells["Aim"] = f"{LEFT_OUT_AIM}{verdict(mean >= LEFT_OUT_AIM)}"
