"""Time dnaclass beside its peers: whole process, two threads, warm file cache."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import amplicons, genomes, inputs, peers
from benchmarks.accuracy import GUE_TASKS
from benchmarks.inputs import Data
from benchmarks.peers import Peer
from benchmarks.processes import THREADS, Command, measure, one_after_another, run
from benchmarks.product import FISHER, dnaclass, python_api, threaded, trained
from benchmarks.report import (
    Report,
    add_entry,
    add_timing_options,
    goal_cells,
    option_parser,
    verdict,
)
from benchmarks.sources import published

COLUMNS = ("Work", "dnaclass", "Peak memory", "Peer", "Ratio", "Target", "Aim", "Times a scan")
LEGEND = """
Ratio is the peer's time over that of dnaclass; of two peers, the faster counts. "10 x" marks a
peer that ran on a tenth of the input, so that its start-up counts ten times; `--full-peers` gives
it the whole. "Times a scan" is the time of dnaclass over that of `seqkit stats` on the same input.
"""


@dataclass(frozen=True)
class Work:
    name: str
    data: Data | None
    command: Callable[..., Command]
    peers: Sequence[Peer] = ()
    target: float | None = None  # The least ratio.
    aim: float | None = None
    slow_peer: bool = False
    copies: int = 1
    scan: bool = True
    most_seconds: float | None = None

    def paths(self, scale: float) -> list[Path]:
        return [self.data.path(scale)] * self.copies if self.data else []


def classify(
    options: str = "", training: Callable[[], Path] = inputs.bacteria_training
) -> Callable[..., Command]:
    return lambda *paths: threaded("classify", "-m", trained(training(), options).path, *paths)


def classify_from_python(options: str = "") -> Callable[[Path], Command]:
    def command(path: Path) -> Command:
        model = trained(inputs.bacteria_training(), options).path
        return python_api(
            f"dnaclass.load({str(model)!r}).classify({str(path)!r}, threads={THREADS})"
        )

    return command


def train_and_classify_table(path: Path) -> Command:
    return one_after_another(
        threaded("train", "--method", "lda", path, "-o", "table.dnaclass"),
        threaded("classify", "-m", "table.dnaclass", path),
    )


def gue_work(name: str) -> Work:
    def splits() -> list[Path]:
        return [published(f"gue_{name}", split) for split in ("train", "test")]

    def command() -> Command:
        training, test = splits()
        return one_after_another(threaded("train", "--auto", training), threaded("classify", test))

    peer = Peer(peers.KMER_SVM.name, lambda: peers.KMER_SVM.command(*splits()))
    return Work(f"train --auto and classify, gue_{name}", None, command, [peer], target=2)


def scan_for_motifs(path: Path) -> Command:
    model = classify("--method motifs", lambda: published("gue_mouse_tf_0", "train"))
    return model("--window", 100, path)


def first_run(path: Path) -> Command:
    # Every run starts in an empty folder, so no compiled kernel is found there.
    return ("sh", "-c", 'DNACLASS_CACHE="$PWD" exec "$@"', "sh", *classify()(path))


READS = Data(inputs.reads, 4_000_000)
GZIPPED_READS = Data(inputs.compressed_fastq, READS.size, (".gz",))
CONTIGS = Data(inputs.contigs, 200_000)
TRAINING = Data(inputs.bacteria_training, 10_000)

WORK = [
    Work("classify 4M reads, composition", READS, classify(), [peers.SEQKIT], 3, 5),
    Work("classify 1 Gb of contigs, composition", CONTIGS, classify(), [peers.SEQKIT], 1),
    Work(
        "classify 10 Gb of contigs, composition",
        CONTIGS,
        classify(),
        [peers.SEQKIT],
        copies=10,
        target=1,
        aim=2,
    ),
    Work(
        "classify 1 Gb of contigs, -k 4 fisher", CONTIGS, classify(FISHER), [peers.KMERTOOLS], 3, 4
    ),
    Work(
        "classify 4M reads, -k 4 fisher",
        READS,
        classify(FISHER),
        [peers.KMERTOOLS],
        target=12,
        aim=25,
        slow_peer=True,
    ),
    Work(
        "features -k 4, 1 Gb of contigs",
        CONTIGS,
        lambda path: threaded("features", "-k", 4, path),
        [peers.KMERTOOLS],
        target=2,
        aim=3,
    ),
    Work("classify 4M reads, --auto model of pieces", READS, classify("--auto")),
    Work(
        "classify 240,000 16S reads, --auto model",
        Data(inputs.amplicons, 240_000),
        classify("--auto", inputs.genes_training),
        [peers.RDP, peers.SINTAX],
        target=8,
        aim=20,
        slow_peer=True,
    ),
    Work(
        "train -k 4, 10 Mb",
        TRAINING,
        lambda path: threaded("train", "-k", 4, path),
        [peers.SKLEARN_TRAIN],
        target=2,
        aim=4,
    ),
    Work(
        "classify 100 Mb, -k 4",
        Data(inputs.contigs, 20_000),
        classify("-k 4"),
        [peers.SKLEARN],
        target=20,
        aim=40,
        slow_peer=True,
    ),
    Work("classify 4M reads, .fastq.gz", GZIPPED_READS, classify(), [peers.SEQKIT], 1.5),
    Work(
        "classify 4M reads, .fastq.gz, against decompression",
        GZIPPED_READS,
        classify(),
        [peers.DECOMPRESSION],
        aim=1,
    ),
    Work(
        "train and classify a 1M x 20 table, lda",
        Data(inputs.table, 1_000_000),
        train_and_classify_table,
        [peers.R_MASS],
        scan=False,
        target=2,
    ),
    *map(gue_work, GUE_TASKS),
    Work(
        "scan 10 Mb in windows of 100, --method motifs",
        Data(inputs.contigs, 2_000),
        scan_for_motifs,
    ),
    Work("bare compare", None, lambda: dnaclass("compare"), [peers.IMPORT_NUMPY], 1 / 3),
    Work("--help", None, lambda: dnaclass("--help"), [peers.IMPORT_NUMPY], 1 / 1.5),
    Work(
        "Python API: classify 4M reads, composition",
        READS,
        classify_from_python(),
        [peers.SEQKIT],
        target=3,
        aim=5,
    ),
    Work(
        "Python API: classify 1 Gb of contigs, -k 4 fisher",
        CONTIGS,
        classify_from_python(FISHER),
        [peers.KMERTOOLS],
        target=3,
        aim=4,
    ),
    Work(
        "Python API: train -k 4, 10 Mb",
        TRAINING,
        lambda path: python_api(f"dnaclass.train({str(path)!r}, k=4)"),
        [peers.SKLEARN_TRAIN],
        target=2,
        aim=4,
    ),
    Work("first run after install: 4M reads, composition", READS, first_run, most_seconds=5),
]


def warmed(command: Command) -> Command:
    """One run fills the file cache and that of compiled kernels, and shows that it works."""
    run(command)
    return command


def time_work(
    work: Work, options: argparse.Namespace, report: Report, cells: dict[str, str]
) -> None:
    paths = work.paths(options.scale)
    factor = 10 if work.slow_peer and not options.full_peers else 1
    commands = {"dnaclass": warmed(work.command(*paths))}
    for peer in () if options.no_peers else work.peers:
        with report.attempt(cells, "Peer"):
            commands[peer.name] = warmed(peer.command(*work.paths(options.scale / factor)))
    if paths and work.scan and not options.no_peers:
        with report.attempt(cells, "Times a scan"):
            commands["scan"] = warmed(peers.SCAN.command(*paths))
    costs = dict(zip(commands, measure([*commands.values()], options.repeats), strict=True))
    seconds, megabytes, _ = costs.pop("dnaclass")
    cells.update({"dnaclass": f"{seconds:.2f} s", "Peak memory": f"{megabytes:.0f} MB"})
    if work.most_seconds:
        cells["Target"] = f"{work.most_seconds} s{verdict(seconds <= work.most_seconds)}"
    if scan := costs.pop("scan", None):
        cells["Times a scan"] = f"{seconds / scan.seconds:.1f}"
    for name, cost in costs.items():
        add_entry(cells, "Peer", name)
        mark = f"{factor} x " if factor > 1 else ""
        cells["Peer"] += f" {mark}{cost.seconds:.2f} s, {cost.megabytes:.0f} MB"
    if costs:
        ratio = factor * min(cost.seconds for cost in costs.values()) / seconds
        cells.update(goal_cells(ratio, work.target, work.aim, "{:.2g}x"), Ratio=f"{ratio:.2f}x")


def main() -> None:
    parser = option_parser(__doc__)
    add_timing_options(parser, repeats=5)
    parser.add_argument("--full-peers", action="store_true", help="no tenths for slow peers")
    options = parser.parse_args()
    report = Report(options.only)
    print(f"\nMedian of {options.repeats}, inputs at {options.scale:g} times the size named.")
    report.table(*COLUMNS)
    for work in WORK:
        if report.wants(work.name):
            with report.row(work.name) as cells:
                time_work(work, options, report, cells)
    print(LEGEND, end="")
    if not options.no_peers:
        genomes.report_speed(report, options)
    amplicons.report_speed(report, options)
    report.finish()


if __name__ == "__main__":
    main()
