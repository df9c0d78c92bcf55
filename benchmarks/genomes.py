"""Whole genomes and their reads: dnaclass beside Kraken 2, both built on the same genomes."""

import argparse
import functools
import sys
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xopen import xopen

from benchmarks import genome_inputs as inputs
from benchmarks.processes import (
    Command,
    Cost,
    measure,
    one_after_another,
    output_lines,
    run,
    shell_text,
)
from benchmarks.product import Model, classified, threaded
from benchmarks.report import Report, add_timing_options, goal_cells, option_parser, verdict
from benchmarks.sequences import read_labelled
from benchmarks.workspace import scratch_folder

READS = 100_000
TIMED_READS = 4_000_000
LARGE_CLASSES = 200
HOST_PAIRS = 1_000_000
RELATIVES = ("E_coli", "K_pneumoniae")
NO_CLASS = "unclassified"


class Calls(NamedTuple):
    truth: np.ndarray
    called: np.ndarray
    nearest: np.ndarray


class Goal(NamedTuple):
    words: str
    is_met: Callable[[float, float], bool]  # given our share and Kraken's


def short_reads(kind: str, count: int = READS) -> Callable[[], Path]:
    return lambda: inputs.reads(kind, count, 150, 0.005)


def noisy_reads(kind: str, length: int) -> Callable[[], Path]:
    return lambda: inputs.reads(kind, 10_000_000 // length, length, 0.1)


def training(name: str, model: Path) -> Command:
    return threaded("train", "--auto", *inputs.reference_files(name), "-o", model)


_model_folder = functools.cache(scratch_folder)


@functools.cache
def trained(name: str) -> Model:
    path = Path(_model_folder().name, f"{name}.dnaclass")
    return Model(path, run(training(name, path)))


@functools.cache
def true_classes(path: Path) -> np.ndarray:
    return np.array([record.label for record in read_labelled(path)])


@functools.cache
def our_calls(name: str, path: Path) -> Calls:
    rows = classified(trained(name), path)
    return Calls(
        true_classes(path), *(np.array([r[key] for r in rows]) for key in ("class", "nearest"))
    )


@functools.cache
def kraken_calls(name: str, path: Path) -> Calls:
    """The root is no class, just as a tie is none."""
    classes = np.array([NO_CLASS, NO_CLASS, *(file.stem for file in inputs.reference_files(name))])
    called = classes[[int(line.split("\t")[2]) for line in output_lines(inputs.kraken(name, path))]]
    return Calls(true_classes(path), called, called)


Caller = Callable[[str, Path], Calls]
Share = Callable[[Caller], float]
OUTCOMES: dict[str, Callable[[Calls], np.ndarray]] = {
    "right": lambda calls: calls.called == calls.truth,
    "wrong": lambda calls: (calls.called != calls.truth) & (calls.called != NO_CLASS),
    "nearest": lambda calls: calls.nearest == calls.truth,
}


def share(outcome: str, name: str, reads: Callable[[], Path]) -> Share:
    return lambda caller: 100 * OUTCOMES[outcome](caller(name, reads())).mean()


def relatives_called(reads: Callable[[], Path]) -> Share:
    """The mean over the two relatives, each left out of the reference in turn."""

    def called(caller: Caller, species: str) -> float:
        calls = caller(f"five-{species}", reads())
        return 100 * (calls.called != NO_CLASS)[calls.truth == species].mean()

    return lambda caller: np.mean([called(caller, species) for species in RELATIVES])


WITHIN_ONE = Goal("within 1", lambda ours, theirs: ours >= theirs - 1)
WITHIN_A_TENTH = Goal("within 0.1", lambda ours, theirs: ours <= theirs + 0.1)
NO_MORE = Goal("no more", lambda ours, theirs: ours <= theirs)
NO_FEWER = Goal("no fewer", lambda ours, theirs: ours >= theirs)
HALF = Goal("half", lambda ours, theirs: ours <= theirs / 2)
NEAREST = Goal("97.5", lambda ours, _: ours >= 97.5)
OTHERS, UNRELATED = short_reads("others"), short_reads("unrelated", 3 * READS)


def right_and_wrong(title: str, name: str, reads: Callable[[], Path], *aim: Goal) -> list[tuple]:
    return [
        (f"{title}: right", share("right", name, reads), WITHIN_ONE, *aim),
        (f"{title}: wrong", share("wrong", name, reads), WITHIN_A_TENTH),
    ]


# The row's name, how to measure it, its target and any aim.
ACCURACY = [
    *right_and_wrong("other strains", "five", OTHERS, NO_FEWER),
    ("other strains: nearest right", share("nearest", "five", OTHERS), NEAREST),
    ("relatives left out: given a class", relatives_called(OTHERS), NO_MORE, HALF),
    ("unrelated species and human: given a class", share("wrong", "five", UNRELATED), NO_MORE),
    *right_and_wrong("draft references", "drafts", OTHERS),
    ("draft references, unrelated: given a class", share("wrong", "drafts", UNRELATED), NO_MORE),
    *right_and_wrong("5 kb with 10% errors", "five", noisy_reads("others", 5_000), NO_FEWER),
    (
        "5 kb with 10% errors, relatives: given a class",
        relatives_called(noisy_reads("others", 5_000)),
        NO_MORE,
    ),
    (
        "5 kb with 10% errors, unrelated: given a class",
        share("wrong", "five", noisy_reads("unrelated", 5_000)),
        NO_MORE,
    ),
    (
        "real PacBio reads: right",
        share("right", "five", lambda: inputs.pacbio_reads(2_000)),
        NO_FEWER,
    ),
    *right_and_wrong("three strains of S. aureus", "strains", short_reads("strains", READS // 2)),
    *right_and_wrong("50 related genomes", "related", short_reads("related", READS // 2)),
]


def report_accuracy(report: Report) -> None:
    report.table("Per cent of reads", "dnaclass", "Kraken 2", "Target", "Aim")
    for title, measured, *goals in ACCURACY:
        if report.wants(name := f"genomes, {title}"):
            with report.row(name) as cells:
                cells["dnaclass"] = f"{(ours := measured(our_calls)):.4g}"
                with report.attempt(cells, "Kraken 2"):
                    cells["Kraken 2"] = f"{(theirs := measured(kraken_calls)):.4g}"
                    for column, goal in zip(("Target", "Aim"), goals, strict=False):
                        cells[column] = goal.words + verdict(goal.is_met(ours, theirs))


def shown(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB"


def race(
    ours: Command, theirs: Callable[[], Command], goals: tuple[float | None, float | None],
    report: Report, options: argparse.Namespace, cells: dict[str, str],
) -> None:  # fmt: skip
    """The peer is slow and steady, so it runs three times at most."""
    run(ours)  # fills the file cache and that of compiled kernels
    commands = [ours]
    with report.attempt(cells, "Kraken 2"):
        commands += [] if options.no_peers else [theirs()]
    own, *peer = measure(commands, min(options.repeats, 3))
    cells["dnaclass"] = shown(own)
    for cost in peer:
        ratio = cost.seconds / own.seconds
        cells.update(goal_cells(ratio, *goals, "{}x"), Ratio=f"{ratio:.1f}x")
        cells["Kraken 2"] = shown(cost)


def report_large(report: Report, options: argparse.Namespace) -> None:
    """Kraken 2 takes minutes to build this, so its index is of a tenth of the genomes."""
    classes = max(20, round(LARGE_CLASSES * options.scale))
    name, tenth = f"large-{classes}", f"large-{classes // 10}"
    if report.wants(title := "genomes, 1 Gb in 200 classes: train"):
        with report.row(title) as cells:
            cost = trained(name).cost
            cells["dnaclass"] = shown(cost)
            cells["Target"] = "300 s, 4 GB" + verdict(cost.seconds <= 300 and cost.megabytes <= 4e3)
    if report.wants(title := "genomes, 1 Gb in 200 classes: index"):
        with report.row(title) as cells:
            cells["dnaclass"] = f"{(size := trained(name).path.stat().st_size) / 1e6:.0f} MB"
            if not options.no_peers:
                with report.attempt(cells, "Kraken 2"):
                    theirs = (inputs.kraken_database(tenth) / "hash.k2d").stat().st_size
                    cells["Kraken 2"] = f"10 x {theirs / 1e6:.0f} MB"
                    cells["Aim"] = "no larger" + verdict(size <= 10 * theirs)
    for words, count in (("100 reads", 100), ("1M reads", round(1_000_000 * options.scale))):
        if report.wants(title := f"genomes, 1 Gb in 200 classes: classify {words}"):
            with report.row(title) as cells:
                command = threaded(
                    "classify", "-m", trained(name).path, short_reads(tenth, count)()
                )
                run(command)
                cells["dnaclass"] = shown(*measure([command], options.repeats))


def report_many_classes(report: Report, options: argparse.Namespace) -> None:
    count = round(1_000_000 * options.scale)
    for job in ("classify", "profile"):
        if report.wants(title := f"genomes: {job} 1M reads, 4,000 small genomes over 10"):
            with report.row(title) as cells:
                names = "small-4000", "small-10"
                commands = [
                    threaded(job, "-m", trained(n).path, short_reads(n, count)()) for n in names
                ]
                many, few = measure(commands, options.repeats)
                ratio = many.seconds / few.seconds
                cells.update(dnaclass=f"{shown(many)}; {shown(few)}", Ratio=f"{ratio:.1f}x")
                cells["Target"] = "3x at most" + verdict(ratio <= 3)


def report_human_size(report: Report, options: argparse.Namespace) -> None:
    if report.wants(title := "genomes: train on 3.1 Gb with repeats"):
        with report.row(title) as cells:
            files = inputs.reference_files(f"repetitive-{round(3_100 * options.scale)}")
            cost = run(threaded("train", "--task", "genomes", *files, "-o", Path("model")))
            cells.update(dnaclass=shown(cost), Target="12 GB" + verdict(cost.megabytes <= 12e3))


def pairs_in(path: Path) -> Counter[bool]:
    """By whether they are the host's."""
    with xopen(path, "rb") as lines:
        return Counter(line.startswith(b"@host") for line in islice(lines, 0, None, 4))


def host_removers(
    name: str, mates: list[Path], out: list[Path]
) -> dict[str, Callable[[], Command]]:
    """Both write `out` with `.gz` added. Kraken 2 cannot, so our compressor follows it."""

    def ours() -> Command:
        model = out[0].with_name("host.dnaclass")
        run(threaded("train", "--task", "genomes", *inputs.reference_files(name), "-o", model))
        outputs = ("-o", f"{out[0]}.gz", "-o", f"{out[1]}.gz")
        return threaded("filter", "-m", model, "--drop", "host", "--paired", *mates, *outputs)

    def kraken() -> Command:
        outputs = ("--output", "-", "--unclassified-out", out[0].with_name("out#.fq"))
        one, two = (shell_text((sys.executable, "-m", "isal.igzip", "-1f", path)) for path in out)
        pack = ("sh", "-c", f"{one} & {two} && wait $!")
        return one_after_another(inputs.kraken(name, *outputs, "--paired", *mates), pack)

    return {"dnaclass": ours, "Kraken 2": kraken}


def report_host_removal(report: Report, options: argparse.Namespace) -> None:
    if not report.wants(title := "genomes: remove the host from 1M pairs, 60% human, to gzip"):
        return
    with report.row(title) as cells, scratch_folder() as scratch:
        name = f"host-{options.scale:f}"
        mates = sorted(inputs.host_pairs(name, round(HOST_PAIRS * options.scale)).glob("*.fq"))
        given, out = pairs_in(mates[0]), [Path(scratch, f"out_{mate}.fq") for mate in (1, 2)]
        tools, commands, mistakes = host_removers(name, mates, out), {}, {}
        for tool in list(tools)[: 1 if options.no_peers else None]:
            with report.attempt(cells, tool):
                run(command := tools[tool]())  # this also fills the caches
                kept = pairs_in(Path(f"{out[0]}.gz"))
                commands[tool], mistakes[tool] = command, (kept[True], given[False] - kept[False])
        costs = measure([*commands.values()], min(options.repeats, 3))
        for (tool, (left, lost)), cost in zip(mistakes.items(), costs, strict=True):
            cells[tool] = (
                f"{shown(cost)}, {cost.cpu_seconds:.1f} CPU s; {left:,} of {given[True]:,} host "
                f"pairs left, {lost:,} of {given[False]:,} others lost"
            )
        if len(costs) == 2:
            ratio, (left, lost) = costs[1].seconds / costs[0].seconds, mistakes["dnaclass"]
            cells.update(goal_cells(ratio, 5, 10, "{}x"), Ratio=f"{ratio:.1f}x")
            is_met = max(left / given[True], lost / given[False]) <= 1e-4
            cells["Target"] += "; 1 in 10,000 of each" + verdict(is_met)


def report_speed(report: Report, options: argparse.Namespace) -> None:
    """`options` has `repeats`, `scale` and `no_peers`."""
    report.table("Work", "dnaclass", "Kraken 2", "Ratio", "Target", "Aim")
    if report.wants(title := "genomes: classify 4M reads, 40% foreign"):
        with report.row(title) as cells:
            reads = short_reads("sample", round(TIMED_READS * options.scale))()
            ours = threaded("classify", "-m", trained("five").path, reads)
            race(ours, lambda: inputs.kraken("five", reads), (10, None), report, options, cells)
    if report.wants(title := "genomes: train on five bacteria"):
        with report.row(title) as cells:
            theirs = functools.partial(inputs.kraken_build, "five", Path("database"))
            race(training("five", Path("model")), theirs, (1, 3), report, options, cells)
    report_large(report, options)
    report_many_classes(report, options)
    report_human_size(report, options)
    report_host_removal(report, options)


def main() -> None:
    parser = option_parser(__doc__)
    add_timing_options(parser, repeats=3)
    options = parser.parse_args()
    report = Report(options.only)
    report_accuracy(report)
    report_speed(report, options)
    report.finish()


if __name__ == "__main__":
    main()
