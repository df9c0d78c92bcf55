"""The sweep's cases for profiles, and for the outputs that are not plain rows."""

from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.inputs import Data
from benchmarks.product import FISHER
from benchmarks.sweep import CONTIGS, READS, SIZES, Case

MATES = [Data(inputs.mates, READS.size, (mate,)) for mate in (1, 2)]


def cases() -> Iterator[Case]:
    for name in ("json", "markdown", "latex"):
        yield Case(f"--format {name}", f"classify --format {name}", [READS])
    yield Case("-o rows.xlsx", "classify -o rows.xlsx", [Data(inputs.reads, 20_000)])
    yield Case("-o runs.bed.gz", "classify --window 100 -o runs.bed.gz", [CONTIGS])
    for size, data in SIZES.items():
        yield Case(f"profile, {size}", "profile", [data], FISHER)
    for option in ("--wide", "--format kraken", "--plot shares.png"):
        yield Case(f"profile {option}", f"profile {option}", [READS], FISHER)
    yield Case("profile --paired", "profile --paired", MATES, FISHER)
    yield Case("profile, exact matches", "profile", [READS], "--method matches")
