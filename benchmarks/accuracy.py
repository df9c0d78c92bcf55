"""Score `dnaclass train --auto` on every benchmark set, beside its peers."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import amplicons, genomes, inputs, mixtures, peers
from benchmarks.metrics import Calls, accuracy, calibration_error, mcc
from benchmarks.outliers import report_outliers
from benchmarks.peers import Peer
from benchmarks.processes import CommandError, Cost, output_lines
from benchmarks.product import classified, trained
from benchmarks.report import Report, add_entry, goal_cells, option_parser, verdict
from benchmarks.sequences import deal, read_labelled, write_fasta
from benchmarks.sources import published

COLUMNS = ("Set", "Accuracy", "MCC", "ECE", "Records", "Training", "Peers", "Target", "Aim")
LEGEND = """
Accuracy and MCC are those of `nearest`, times 100. Targets and peers' scores are accuracy, but MCC
for the GUE tasks, which are 5 of that benchmark's 28, all on short sequences. ECE is the expected
calibration error in ten bins. Training gives the time and peak memory of the costliest fit.
"""
GUE_TASKS = ["prom_core_all", "prom_core_tata", "prom_300_tata", "human_tf_0", "mouse_tf_0"]
GUE_TARGET, GUE_AIM = 74.3, 76

Split = tuple[Path, Path]  # Training file, test file.


@dataclass(frozen=True)
class Task:
    name: str
    splits: Callable[[], Iterable[Split]]
    target: float | None = None  # With none, the peers set it.
    aim: float | None = None
    peers: Sequence[Peer] = ()
    measure: Callable[[Calls], float] = accuracy  # For the target, and the peers' scores.


def cross_validation(path: Path, folds: int) -> Iterator[Split]:
    """Stratified folds, outside the repository since the set may not be copied into it."""
    dealt = list(deal(read_labelled(path), folds))
    with tempfile.TemporaryDirectory() as folder:
        for held_out in range(folds):
            training, test = (Path(folder, f"{part}{held_out}.fasta") for part in ("train", "test"))
            write_fasta(training, (record for fold, record in dealt if fold != held_out))
            write_fasta(test, (record for fold, record in dealt if fold == held_out))
            yield training, test


def published_task(name: str, dev: bool, *goals: float) -> Task:
    return Task(
        name, lambda: [(published(name, "train"), published(name, "test", dev=dev))], *goals
    )


def other_tasks(dev: bool) -> list[Task]:
    return [
        published_task("splice_statlog", dev, 96, 97),
        published_task("coi_cypraeidae", dev, 96, 97.5),
        Task(
            "hiv1_pol_subtypes, five folds",
            lambda: cross_validation(published("hiv1_pol_subtypes", "all"), 5),
            target=97.5,
            aim=99,
        ),
        Task(
            "16S genus, whole genes",
            lambda: [(inputs.genes_training(), inputs.genes_test())],
            aim=95,
            peers=[peers.RDP, peers.SINTAX],
        ),
        Task(
            "16S genus, bases 500-750",
            lambda: [(inputs.genes_training(), inputs.gene_regions(500, 750))],
            aim=89,
            peers=[peers.RDP, peers.SINTAX],
        ),
        Task(
            "pieces of five bacteria, 150-base reads",
            lambda: [(inputs.bacteria_training(), inputs.reads(50_000))],
            target=85.5,
            aim=92,
        ),
    ]


def dnaclass_calls(task: Task) -> tuple[Calls, list[Cost]]:
    records, rows, costs = [], [], []
    for training, test in task.splits():
        model = trained(training, "--auto")
        costs.append(model.cost)
        records += read_labelled(test)
        rows += classified(model, test)
    if [row["id"] for row in rows] != [record.id for record in records]:
        raise CommandError(f"{task.name}: classify did not give each record one row, in order")
    calls = Calls(
        np.array([record.label for record in records]),
        np.array([row["nearest"] for row in rows]),
        np.array([float(row["confidence"] or 0) for row in rows]),
    )
    return calls, costs


def peer_calls(peer: Peer, task: Task) -> Calls:
    [(training, test)] = task.splits()
    command = peer.command(training, test) if peer.trains else peer.command(test)
    called = dict(peer.call(line.split("\t")) for line in output_lines(command))
    records = list(read_labelled(test))
    if missing := sum(record.id not in called for record in records):
        raise CommandError(f"{task.name}: {peer.name} gave no row for {missing} records")
    return Calls(
        np.array([record.label for record in records]),
        np.array([called[record.id] for record in records]),
    )


def score_peers(task: Task, report: Report, cells: dict[str, str]) -> list[float]:
    scores = []
    for peer in task.peers:
        add_entry(cells, "Peers", peer.name)
        with report.attempt(cells, "Peers"):
            calls = peer_calls(peer, task)
            scores.append(100 * task.measure(calls))
            cells["Peers"] += f" {scores[-1]:.1f}"
            if unanswered := np.mean(calls.called == ""):
                cells["Peers"] += f" ({100 * unanswered:.1f} unclassified)"
    return scores


def score_task(task: Task, options: argparse.Namespace, report: Report) -> Calls | None:
    """Print the task's row, and return its calls unless it was skipped or failed."""
    calls = None
    with report.row(task.name) as cells:
        peer_scores = [] if options.no_peers else score_peers(task, report, cells)
        calls, costs = dnaclass_calls(task)
        score = 100 * task.measure(calls)
        seconds, megabytes, _ = np.max(costs, axis=0)
        cells.update(
            goal_cells(score, task.target, task.aim),
            Accuracy=f"{100 * accuracy(calls):.1f}",
            MCC=f"{100 * mcc(calls):.1f}",
            ECE=f"{calibration_error(calls):.3f}",
            Records=f"{len(calls.truth):,}",
            Training=f"{seconds:.0f} s, {megabytes:.0f} MB",
        )
        if task.target is None and task.peers and len(peer_scores) == len(task.peers):
            cells["Target"] = f"ahead of the peers{verdict(score > max(peer_scores))}"
    return calls


def score_tasks(tasks: list[Task], options: argparse.Namespace, report: Report) -> list[Calls]:
    results = [score_task(task, options, report) for task in tasks if report.wants(task.name)]
    return [calls for calls in results if calls is not None]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--dev", action="store_true", help="score on development splits, if any")
    options = parser.parse_args()
    report = Report(options.only)
    if options.dev:
        print("\nThe GUE tasks are scored on their development splits. No other set has one.")
    report.table(*COLUMNS)
    gue = [
        replace(published_task(f"gue_{name}", options.dev), peers=[peers.KMER_SVM], measure=mcc)
        for name in GUE_TASKS
    ]
    results = score_tasks(gue, options, report)
    if len(results) == len(gue):
        with report.row("mean of the five GUE tasks") as cells:
            mean = 100 * statistics.fmean(map(mcc, results))
            cells.update(goal_cells(mean, GUE_TARGET, GUE_AIM), MCC=f"{mean:.1f}")
    if score_tasks(other_tasks(options.dev), options, report) or results:
        print(LEGEND, end="")
    report_outliers(report)
    if not options.no_peers:
        genomes.report_accuracy(report)
        amplicons.report_accuracy(report)
    mixtures.report_accuracy(report, has_peers=not options.no_peers)
    report.finish()


if __name__ == "__main__":
    main()
