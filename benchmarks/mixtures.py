"""How close `profile` comes to the make-up of 90 : 9 : 1 mixtures, half diluted with unknowns."""

import csv
import itertools
from pathlib import Path

import numpy as np

from benchmarks import genome_inputs as inputs
from benchmarks.genomes import trained
from benchmarks.processes import output_lines
from benchmarks.product import threaded
from benchmarks.report import Report, option_parser, verdict
from benchmarks.sequences import Record, reverse_half, write_fasta
from benchmarks.workspace import generated

READS = 200_000
SHARES = (0.45, 0.045, 0.005)
# The reference, where its classes' reads come from, and a species that it lacks.
SETTINGS = {
    "the trained strains": ("five", "five", ""),
    "other strains": ("five", "others", ""),
    "other strains, draft references": ("drafts", "others", ""),
    "other strains, with an untrained relative": ("five-K_pneumoniae", "others", "K_pneumoniae"),
}


def members(kind: str, relative: str, turn: int) -> list[str]:
    """Each species takes each place in turn."""
    species = [name for name, _ in inputs.origins(kind) if name != relative]
    return list(itertools.islice(itertools.cycle(species), turn, turn + len(SHARES)))


@generated("mixture-{}-{}-{}.fasta")
def mixture(path: Path, kind: str, relative: str, turn: int) -> None:
    rng, sources = np.random.default_rng(turn), dict(inputs.origins(kind))
    unknown = [source for _, source in inputs.origins("unrelated")]
    unknown += [sources[relative]] if relative else []
    parts = [*zip(map(sources.get, members(kind, relative, turn)), SHARES, strict=True)]
    parts += [(source, (1 - sum(SHARES)) / len(unknown)) for source in unknown]
    fragments = np.vstack([source.cut(rng, round(READS * share), 150) for source, share in parts])
    reverse_half(rng, fragments)
    fragments = rng.permutation(inputs.substituted(rng, fragments, 0.005))
    write_fasta(path, (Record(f"r{n}", "", piece.tobytes()) for n, piece in enumerate(fragments)))


def measured(reference: str, kind: str, relative: str) -> dict[str, str]:
    errors, counted_errors, absent = [], [], [0.0]
    for turn in range(5 - bool(relative)):
        truth = dict(zip(members(kind, relative, turn), SHARES, strict=True))
        command = threaded("profile", "-m", trained(reference).path, mixture(kind, relative, turn))
        rows = {row["class"]: row for row in csv.DictReader(output_lines(command), delimiter="\t")}
        for name, share in truth.items():
            row = rows.pop(name, {"share": 0, "records": 0})
            errors.append(abs(float(row["share"]) / share - 1))
            counted_errors.append(abs(int(row["records"]) / READS / share - 1))
        absent += [float(row["share"]) for name, row in rows.items() if name != "unclassified"]
    within = sum(error <= 0.05 for error in errors)
    return {
        "Within 5%": f"{within} of {len(errors)}",
        "Mean error": f"{np.mean(errors):.1%}",
        "Worst": f"{max(errors):.1%}",
        "Worst by counting": f"{max(counted_errors):.1%}",
        "Largest absent class": f"{max(absent):.3%}",
        "Target": "all, and 0.1%" + verdict(within == len(errors) and max(absent) < 0.001),
    }


def report_accuracy(report: Report) -> None:
    columns = ["Within 5%", "Mean error", "Worst", "Worst by counting", "Largest absent class"]
    report.table("Shares of", *columns, "Target")
    for title, setting in SETTINGS.items():
        if report.wants(name := f"profile: {title}"):
            with report.row(name) as cells:
                cells.update(measured(*setting))


def main() -> None:
    report = Report(option_parser(__doc__, peers=False).parse_args().only)
    report_accuracy(report)
    report.finish()


if __name__ == "__main__":
    main()
