"""Time every path through dnaclass once, to find the one that is slower than it should be."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import Data
from benchmarks.processes import THREADS, Command, measure, piped_from, run
from benchmarks.product import FISHER, dnaclass, python_api, threaded, trained
from benchmarks.report import Report, add_timing_options, option_parser
from benchmarks.workspace import generated

METHODS = ["euclid", "fisher", "lda", "mahalanobis", "qda", "bayes"]
FAMILIES = ["-k 2-4", "-k 6", "-k 8", "--gapped 1101011", "--positional 3", "-k 4 --strand both"]
# Bytes in a record of `inputs.reads`, with its title.
READ_BYTES = 175


SMALL = Data(inputs.reads, 100, fixed=True)
READS = Data(inputs.reads, 400_000)
CONTIGS = Data(inputs.contigs, 20_000)
MANY_READS = Data(inputs.reads, 4_000_000)
MANY_CONTIGS = Data(inputs.contigs, 200_000)
TRAINING = Data(inputs.bacteria_training, 10_000)
# Position-specific features need training records as long as the reads.
SHORT_TRAINING = Data(inputs.training_pieces, 10_000, (inputs.READ_LENGTH,))
GENES = Data(lambda _: inputs.genes_training(), 0)
TABLE = Data(inputs.table, 200_000)
SIZES = {"small": SMALL, "large": READS}


@dataclass(frozen=True)
class Case:
    """`dnaclass JOB [-m MODEL] DATA`, where the model is trained with the options `model`."""

    name: str
    job: str
    data: list[Data] = field(default_factory=list)
    model: str | None = ""
    training: Data = TRAINING
    threads: int = THREADS
    piped: bool = False
    in_python: bool = False  # then `job` is a method's call, with {} for the input

    def command(self, paths: list[Path], scale: float) -> Command:
        if self.in_python:
            model = trained(self.training.path(scale), self.model).path
            call = self.job.format(repr(str(paths[0])))
            return python_api(f"dnaclass.load({str(model)!r}).{call}")
        job, *arguments = self.job.split()
        if self.model is not None:
            arguments = ["-m", trained(self.training.path(scale), self.model).path, *arguments]
        if not paths:
            return dnaclass(job, *arguments)
        if self.piped:
            return piped_from(paths[0], threaded(job, *arguments, threads=self.threads))
        return threaded(job, *arguments, *paths, threads=self.threads)


def without_model(name: str, job: str, data: Data) -> Case:
    return Case(name, job, [data], model=None)


@generated("features-{}.tsv")
def feature_table(path: Path, count: int) -> None:
    run(dnaclass("features", inputs.reads(count)), path)


def commands() -> Iterator[Case]:
    yield Case("inspect", "inspect", model="-k 4")
    for size, data in SIZES.items():
        for job in ("train", "features", "features -k 4"):
            yield without_model(f"{job}, {size}", job, data)
        for job in ("classify", "compare", "compare --all", "evaluate", "explain"):
            yield Case(f"{job}, {size}", job, [data])


def methods() -> Iterator[Case]:
    for method in METHODS:
        options = f"-k {8 if method == 'bayes' else 4} --method {method}"
        yield without_model(f"train {options}, small", f"train {options}", SMALL)
        yield without_model(f"train {options}, large", f"train {options}", TRAINING)
        for size, data in SIZES.items():
            yield Case(f"classify {options}, {size}", "classify", [data], options)


def explanations() -> Iterator[Case]:
    for options in (FISHER, "-k 4 --method mahalanobis", "-k 8 --method bayes", "--auto"):
        for job in ("classify", "explain"):
            yield Case(f"{job}, model {options}", job, [READS], options)
    yield Case("--per-base", "explain --per-base", [Data(inputs.reads, 40_000)], FISHER)
    yield Case("--per-base --plot", "explain --per-base --plot shares.png", [SMALL], FISHER)


def python_calls() -> Iterator[Case]:
    for size, data in SIZES.items():
        for call in (
            "classify({})",
            "classify({}, probabilities=True)",
            "explain({})",
            "profile({})",
            "evaluate({})",
        ):
            yield Case(f"{call.format('...')}, {size}", call, [data], FISHER, in_python=True)


def feature_families() -> Iterator[Case]:
    for family in FAMILIES:
        options = f"{family} --method fisher"
        yield without_model(f"train {family}", f"train {options}", SHORT_TRAINING)
        yield Case(f"classify {family}", "classify", [READS], options, SHORT_TRAINING)


def input_formats() -> Iterator[Case]:
    formats = {
        "FASTA, wrapped": CONTIGS,
        "FASTA, one line": Data(inputs.fragments, CONTIGS.size, (inputs.CONTIG_LENGTH, 0)),
        "FASTA, CRLF": Data(inputs.crlf_contigs, CONTIGS.size),
        "FASTQ": Data(inputs.fastq, READS.size, (0,)),
        "FASTQ, wrapped": Data(inputs.fastq, READS.size, (inputs.LINE_WIDTH,)),
        "GenBank": Data(inputs.flat_file, 4_000, ("genbank",)),
        "EMBL": Data(inputs.flat_file, 4_000, ("embl",)),
        "feature table": Data(feature_table, READS.size),
    }
    for suffix in (".gz", ".bgz", ".bz2", ".xz", ".zst"):
        formats[f"FASTQ{suffix}"] = Data(inputs.compressed_fastq, READS.size, (suffix,))
    for name, data in formats.items():
        yield Case(name, "classify", [data])
    yield Case("stdin", "classify", [READS], piped=True)
    yield Case("stdin, FASTQ.gz", "classify", [formats["FASTQ.gz"]], piped=True)
    yield without_model("CSV table, train", "train", TABLE)
    yield Case("CSV table, classify", "classify", [TABLE], training=TABLE)


def outputs() -> Iterator[Case]:
    formats = [f"--format {name}" for name in ("tsv", "csv", "jsonl", "table")]
    for option in [*formats, "-o rows.tsv", "-o rows.tsv.gz"]:
        yield Case(option, f"classify {option}", [READS])


def record_options() -> Iterator[Case]:
    for option in (
        "--scores",
        "--probabilities",
        "--split classes",
        "--summary summary.json",
        "--with-filename",
    ):
        yield Case(option, f"classify {option}", [READS])
    pair = [Data(inputs.mates, READS.size // 2, (mate,)) for mate in (1, 2)]
    yield Case("--paired", "classify --paired", pair)
    windows = ["--window 1000", "--window 1000 --step 100", "--window 1000 --format bed"]
    for option in ["--per-file", *windows]:
        yield Case(option, f"classify {option}", [CONTIGS], FISHER)


def shapes() -> Iterator[Case]:
    amplicons = Data(inputs.amplicons, 24_000)
    for options in (FISHER, "-k 8 --method bayes"):
        yield without_model(f"1,196 classes, train {options}", f"train {options}", GENES)
        yield Case(f"1,196 classes, classify {options}", "classify", [amplicons], options, GENES)
    records = {
        "50-base records": Data(inputs.fragments, 1_200_000, (50, 0)),
        "chromosome, wrapped": Data(inputs.chromosome, 250_000_000, (inputs.LINE_WIDTH,)),
        "chromosome, one line": Data(inputs.chromosome, 250_000_000, (0,)),
    }
    for name, data in records.items():
        yield Case(f"{name}, composition", "classify", [data])
        yield Case(f"{name}, -k 4", "classify", [data], FISHER)


def rank_scheme() -> Iterator[Case]:
    """The time should rise smoothly through the size at which compiled kernels take over."""
    for features, options in (("composition", ""), ("-k 4", FISHER)):
        for kilobytes in (1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000):
            data = Data(inputs.reads, kilobytes * 1_000 // READ_BYTES, fixed=True)
            yield Case(f"{features}, {kilobytes:,} kB", "classify", [data], options)


def threads() -> Iterator[Case]:
    for name, data, options in (("reads", MANY_READS, ""), ("contigs -k 4", MANY_CONTIGS, FISHER)):
        for count in (1, 2):
            yield Case(f"{name}, --threads {count}", "classify", [data], options, threads=count)


def memory() -> Iterator[Case]:
    for factor in (1, 10):
        data = Data(inputs.reads, factor * READS.size)
        yield Case(f"classify -k 4, {factor}x", "classify", [data], FISHER)
    for factor in (1, 10):
        data = Data(inputs.bacteria_training, factor * TRAINING.size)
        yield without_model(f"train -k 4, {factor}x", "train -k 4", data)


GROUPS = {
    "command": commands,
    "method": methods,
    "explain": explanations,
    "python": python_calls,
    "family": feature_families,
    "input": input_formats,
    "output": outputs,
    "option": record_options,
    "shape": shapes,
    "ladder": rank_scheme,
    "threads": threads,
    "memory": memory,
}


def time_case(case: Case, scale: float, repeats: int) -> dict[str, str]:
    paths = [data.path(scale) for data in case.data]
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    size = sum(len(file.read_bytes()) for file in files)  # Fills the file cache too.
    [cost] = measure([case.command(paths, scale)], repeats)
    megabytes = size / 1e6
    return {
        "Seconds": f"{cost.seconds:.2f}",
        "Peak MB": f"{cost.megabytes:.0f}",
        "Input MB": f"{megabytes:,.3f}",
        "MB/s": f"{megabytes / cost.seconds:,.1f}",
    }


def main() -> None:
    parser = option_parser(__doc__, peers=False)
    add_timing_options(parser, repeats=1)
    options = parser.parse_args()
    report = Report(options.only)
    report.table("Case", "Seconds", "Peak MB", "Input MB", "MB/s")
    from benchmarks import sweep_costs, sweep_readers, sweep_writers  # They import Case from here.

    more = {"reader": sweep_readers, "writer": sweep_writers, "cost": sweep_costs}
    for group, cases in (GROUPS | {name: module.cases for name, module in more.items()}).items():
        for case in cases():
            if report.wants(name := f"{group}: {case.name}"):
                with report.row(name) as cells:
                    cells.update(time_case(case, options.scale, options.repeats))
    report.finish()


if __name__ == "__main__":
    main()
