"""How close `profile` and sylph come to the make-up of simulated communities of real genomes."""

import argparse
import csv
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import genome_inputs as inputs
from benchmarks.genomes import shown, trained
from benchmarks.processes import Command, measure, output_lines, run
from benchmarks.product import threaded
from benchmarks.report import Report, add_timing_options, goal_cells, option_parser, verdict
from benchmarks.sequences import Record, Source, read_labelled, reverse_half, write_fasta
from benchmarks.workspace import generated

BASES = 45_000_000
COMMUNITIES = 15  # of each kind
FRESH = 500  # the first seed
TOOLS = "dnaclass", "sylph", "sylph, guessing errors"
SYLPH = (sys.executable, Path(__file__).with_name("peer_scripts") / "sylph.py")
# The reference, the reads' length and error rate, and what else the sample holds.
SETTINGS = {
    "other strains": ("five", 150, 0.005, ""),
    "draft references": ("drafts", 150, 0.005, ""),
    "an untrained Klebsiella": ("five-K_pneumoniae", 150, 0.005, "K_pneumoniae"),
    "a 92% relative of an absent species": ("five", 150, 0.005, "relative"),
    "a rare 92% relative": ("five", 150, 0.005, "rare relative"),
    "a gene of an absent species": ("five", 150, 0.005, "gene"),
    "reads with 3% errors": ("five", 150, 0.03, ""),
    "long reads with 5% errors": ("five", 5_000, 0.05, "relative"),
}


def strain_of(species: str, rng: np.random.Generator) -> Source:
    """One of the genomes that no reference holds."""
    trained_on = inputs.TRAINING_STRAINS[species]
    others = sorted(set(trained_on.parent.glob(f"*{trained_on.suffix}")) - {trained_on})
    return Source([bases for _, bases in inputs.read_fasta(others[rng.integers(len(others))])])


def members(setting: str, seed: int) -> Iterator[tuple[str, Source, int]]:
    """Each one's class, genome and reads: three common or scarce, one of 30 to 300 reads."""
    (_, length, _, other), rng = SETTINGS[setting], np.random.default_rng(seed)
    *present, absent = rng.permutation([name for name in inputs.SPECIES if name != other])
    counts = BASES / length * 0.6 * rng.dirichlet(np.ones(len(present) - 1))
    for species, count in zip(present, [*counts + 30, 30 * 10 ** rng.random()], strict=True):
        yield str(species), strain_of(species, rng), round(count)
    genome, count = strain_of(absent, rng).bases, BASES // length // 5
    if other == "rare relative":
        count = round(30 * 100 ** rng.random())
    if other.endswith("relative"):  # genes differ at rates of their own
        genes = np.array_split(genome, len(genome) // 1_000)
        genes = [inputs.substituted(rng, each, min(0.5, rng.gamma(4, 0.02))) for each in genes]
        yield "", Source([np.concatenate(genes).tobytes()]), count
    elif other == "gene":
        start = rng.integers(len(genome) - 10_000)
        yield "", Source([genome[start : start + 10_000].tobytes()]), count // 20
    elif other:
        yield "", strain_of(other, rng), count
    yield "", inputs.unrelated(rng.choice(list(inputs.UNRELATED))), count


@generated("community-{}-{}.fasta")
def community(path: Path, number: int, seed: int) -> None:
    setting, rng, reads = list(SETTINGS)[number], np.random.default_rng(seed), []
    _, length, errors, _ = SETTINGS[setting]
    for label, source, count in members(setting, seed):
        reverse_half(rng, pieces := source.cut(rng, count, length))
        if length > 150:
            reads += [(label, inputs.with_indels(rng, piece, errors)) for piece in pieces]
        else:
            reads += [(label, piece) for piece in inputs.substituted(rng, pieces, errors)]
    order = rng.permutation(len(reads))
    write_fasta(path, (Record(f"r{n}", reads[n][0], reads[n][1].tobytes()) for n in order))


@generated("genomes-{}.syldb")
def sylph_database(path: Path, reference: str) -> None:
    run((*SYLPH, "sketch", path, *inputs.reference_files(reference)))


def profiling(tool: str, reference: str, reads: Path, errors: float = 0.005) -> Command:
    if tool != "dnaclass":
        identity = [str(1 - errors)] * (tool == "sylph")
        return (*SYLPH, "profile", sylph_database(reference), reads, *identity)
    return threaded("profile", "-m", trained(reference).path, reads)


def faults(tool: str, setting: str, seeds: range) -> np.ndarray:
    """Absent species reported, present ones missed, and the shares' errors in points, summed."""
    total, number = np.zeros(3), list(SETTINGS).index(setting)
    for seed in seeds:
        reads = community(number, len(SETTINGS) * seed + number)
        truth = Counter(record.label for record in read_labelled(reads))
        lines = output_lines(profiling(tool, SETTINGS[setting][0], reads, SETTINGS[setting][2]))
        found = {row["class"]: float(row["share"]) for row in csv.DictReader(lines, delimiter="\t")}
        reported, present = found.keys() - {"unclassified"}, truth.keys() - {""}
        errors = [abs(found.get(n, 0) - truth[n] / truth.total()) for n in reported | present]
        total += len(reported - present), len(present - reported), 100 * sum(errors)
    return total


def report_accuracy(report: Report, first_seed: int = FRESH, has_peers: bool = True) -> None:
    report.table("Profile: absent / missed / error", *TOOLS, "Target")
    totals = {tool: np.zeros(3) for tool in (TOOLS if has_peers else TOOLS[:1])}
    for setting in SETTINGS:
        if report.wants(name := f"profile: {setting}"):
            with report.row(name) as cells:
                for tool, total in totals.items():
                    total += (
                        own := faults(tool, setting, range(first_seed, first_seed + COMMUNITIES))
                    )
                    cells[tool] = "{:.0f} / {:.0f} / {:.1f}".format(*own)
    if has_peers and totals["sylph"].any():
        with report.row("profile: all") as cells:
            cells |= {tool: "{:.0f} / {:.0f} / {:.1f}".format(*own) for tool, own in totals.items()}
            absent, missed, error = totals["dnaclass"]
            is_met = not absent + missed and 2 * error <= totals["sylph"][2]
            cells["Target"] = f"0 / 0 / half of sylph's{verdict(is_met)}"


def report_speed(report: Report, options: argparse.Namespace) -> None:
    report.table("Speed", "dnaclass", "sylph", "Ratio", "Target", "Aim")
    count = int(4_000_000 * options.scale)
    if report.wants(name := f"profile {count:,} reads"):
        with report.row(name) as cells:
            reads = inputs.reads("sample", count, 150, 0.005)
            commands = [profiling(tool, "five", reads) for tool in ("dnaclass", "sylph")]
            ours, theirs = measure(commands, options.repeats)
            ratio = theirs.seconds / ours.seconds
            cells.update(goal_cells(ratio, 1, 2), Ratio=f"{ratio:.1f}")
            cells.update(dnaclass=shown(ours), sylph=shown(theirs))


def main() -> None:
    parser = option_parser(__doc__)
    add_timing_options(parser, 3)
    parser.add_argument("--seed", type=int, default=FRESH, help="lower ones served the design")
    options = parser.parse_args()
    report = Report(options.only)
    report_accuracy(report, options.seed, not options.no_peers)
    if not options.no_peers:
        report_speed(report, options)
    report.finish()


if __name__ == "__main__":
    main()
