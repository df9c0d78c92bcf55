"""Classify 16S genes against the RDP reference, beside SINTAX, RDP Classifier and DADA2."""

import argparse
import csv
import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import markers, product, taxonomy_peers
from benchmarks.markers import RANKS
from benchmarks.metrics import Calls, calibration_error
from benchmarks.processes import measure, output_lines, run
from benchmarks.product import Model, threaded, trained
from benchmarks.report import Report, add_timing_options, goal_cells, option_parser, verdict
from benchmarks.taxonomy_peers import Answer

COLUMNS = ("Genus", "Queries", "Acc", "Found", "Wrong", "New given a genus", "New given its family")
LEGEND = """
In per cent, after Edgar 2018. Found is right calls over the queries of known genera. Acc adds
the new ones that got a genus. Wrong is wrong calls over all calls. A new genus is given its family
if the call ends there and is right. The number after a tool is its least confidence; `best` marks
the tenth with the highest Acc. Names with `incertae sedis` are no taxa, as truth or as calls. The
answers of RDP Classifier and DADA2 are kept from their first run.
"""
GENUS, FAMILY, SPECIES = RANKS.index("genus"), RANKS.index("family"), len(RANKS)
SLOW_STEP = 4  # the slow peers get every fourth query
MOST_ECE = 0.03
TIMED_READS, PEER_SHARE = 200_000, 20
STUDY_SAMPLES, STUDY_ASVS = 1_000, 50_000
NOISY = {0: "V4", 2: "V4-errors-2", 5: "V4-errors-5"}
TRIMMED = {"adapter": "V4", "poly-G": "V4-first-200", "N-joined": "V4", "primers-and-tags": "V4"}
# The least per cent that get their species, with its aim, and the most that get another.
BARCODES = {
    "copies": ("copies 1% away", 80, 95, 3),
    "specimens": ("other specimens", None, None, None),
    "absent": ("absent species", None, None, 35),
}

Answers = dict[str, Answer]


class Score(NamedTuple):
    queries: int
    acc: float
    found: float
    wrong: float
    new_given_genus: float
    new_given_family: float


def model() -> Model:
    return trained(markers.rdp_file("reference"))


def taxon(names: list[str], rank: int) -> str:
    name = names[rank] if rank < len(names) else ""
    return "" if re.search("(?i)incertae.sedis", name) else name


def classified(region: str, *options: str | float, step: int = 1) -> list[dict[str, str]]:
    arguments = ("-m", model().path, "--format", "tsv", *map(str, options))
    lines = output_lines(threaded("classify", *arguments, markers.queries(region, step)))
    return list(csv.DictReader(lines, delimiter="\t"))


def claimed(region: str, *options: str | float, step: int = 1) -> Answers:
    """What dnaclass gives as `class`, which needs no further cut."""
    rows = classified(region, *options, step=step)
    lineages = ((row["id"], row["class"].split(";")) for row in rows)
    return {name: Answer(names, [1.0] * len(names)) for name, names in lineages}


def peer_answers(peer: str, region: str, step: int) -> Answers:
    if step == 1:
        lines = output_lines(taxonomy_peers.PEERS[peer][0](markers.queries(region, 1)))
    else:
        lines = taxonomy_peers.kept_output(peer, region, step).read_text().splitlines()
    return taxonomy_peers.answers(peer, lines)


def score(answers: Answers, least: float, region: str, step: int = 1) -> Score:
    known = {taxon(gene.label.split(";"), GENUS) for gene in markers.reference()}
    rows = []
    for query in markers.read_lineages(markers.queries(region, step)):
        truth, (names, confidence) = query.label.split(";"), answers[query.id]
        names = [
            name if sure >= least else "" for name, sure in zip(names, confidence, strict=True)
        ]
        if genus := taxon(truth, GENUS):
            call, has_family = taxon(names, GENUS), taxon(names, FAMILY) == truth[FAMILY]
            rows.append((genus in known, bool(call), call == genus, has_family and not call))
    is_known, is_called, is_right, has_family = np.array(rows).T
    shares = (
        is_right.sum() / (is_known | is_called).sum(),
        is_right[is_known].mean(),
        (is_called & ~is_right).sum() / max(1, is_called.sum()),
        is_called[~is_known].mean(),
        has_family[~is_known].mean(),
    )
    return Score(len(rows), *(100 * share for share in shares))


def report_scores(report: Report, region: str) -> dict[str, Score]:
    """Prints the table, and returns its rows by the names of their tools."""
    scores: dict[str, Score] = {}
    peer = functools.cache(lambda name, step: peer_answers(name, region, step))
    default = functools.cache(lambda: claimed(region))

    def best_of_sintax() -> Score:
        each = (score(peer("SINTAX", 1), tenth / 10, region) for tenth in range(11))
        return max(each, key=lambda found: found.acc)

    def of_peer(name: str, least: float, step: int) -> Score:
        return score(peer(name, step), least, region, step)

    rows = {
        "dnaclass, default": lambda: score(default(), 0, region),
        "dnaclass, 0.5": lambda: score(claimed(region, "--min-confidence", 0.5), 0, region),
        "SINTAX, 0.8": lambda: of_peer("SINTAX", 0.8, 1),
        "SINTAX, best": best_of_sintax,
        "dnaclass, default, every fourth": lambda: score(default(), 0, region, SLOW_STEP),
    }
    for name in ("RDP", "DADA2"):
        for least in (0.8, 0.5):
            scored = functools.partial(of_peer, name, least, SLOW_STEP)
            rows[f"{name}, {least}, every fourth"] = scored
    report.table(*COLUMNS)
    for name, scored in rows.items():
        if report.wants(title := f"amplicons: {region}, {name}"):
            with report.row(title) as cells:
                count, *shares = scores[name] = scored()
                texts = [f"{count:,}", *(f"{share:.1f}" for share in shares)]
                cells.update(zip(COLUMNS[1:], texts, strict=True))
    return scores


def limit_cells(value: float, target: float, aim: float | None, unit: str = "") -> dict[str, str]:
    limits = {"Target": target, "Aim": aim}
    return {
        column: f"{limit:g}{unit} at most{verdict(value <= limit)}"
        for column, limit in limits.items()
        if limit
    }


def report_goals(report: Report, region: str, scores: dict[str, Score]) -> None:
    names = ("dnaclass, default", "dnaclass, 0.5", "SINTAX, 0.8", "SINTAX, best")
    if not all(name in scores for name in names):
        return
    ours, bold, theirs, best = (scores[name] for name in names)
    ratio, lead, gain = ours.wrong / theirs.wrong, bold.acc - best.acc, ours.found - theirs.found
    goals = [
        ("wrong calls over those at 0.8", ratio, limit_cells(ratio, 1, None)),
        ("Acc at 0.5, less its best", lead, goal_cells(lead, 1, 4)),
    ]
    if region == "V4":
        family = ours.new_given_family
        goals = [
            ("wrong calls over those at 0.8", ratio, limit_cells(ratio, 0.65, 0.5)),
            ("found, less that at 0.8", gain, goal_cells(gain, -1.5, None)),
            ("Acc at 0.5, less its best", lead, goal_cells(lead, 2, 5)),
            ("new genera given their family", family, goal_cells(family, 35, 55)),
        ]
    report.table("Beside SINTAX", "dnaclass", "Target", "Aim")
    for name, value, predictions in goals:
        with report.row(f"amplicons: {region}, {name}") as cells:
            cells.update(predictions, dnaclass=f"{value:.2f}")


@functools.cache
def beside_sintax(region: str) -> tuple[Score, Score]:
    """By default and at 0.8, on every fourth query."""
    ours, theirs = claimed(region, step=SLOW_STEP), peer_answers("SINTAX", region, SLOW_STEP)
    return score(ours, 0, region, SLOW_STEP), score(theirs, 0.8, region, SLOW_STEP)


def report_raw_reads(report: Report) -> None:
    report.table("Genus found / wrong", "dnaclass", "SINTAX, 0.8", "Target", "Aim")
    for percent, region in NOISY.items():
        if report.wants(title := f"amplicons: raw V4, {percent}% read errors"):
            with report.row(title) as cells:
                ours, theirs = both = beside_sintax(region)
                cells["dnaclass"], cells["SINTAX, 0.8"] = (
                    f"{each.found:.1f} / {each.wrong:.1f}" for each in both
                )
                cells.update(goal_cells(ours.found, theirs.found - 4, theirs.found, "{:.1f}"))
                most_wrong = limit_cells(ours.wrong, round(0.65 * theirs.wrong, 2), None)
                cells["Target"] += " / " + most_wrong.get("Target", "")
    report.table("Genus found, in per cent of trimmed", "dnaclass", "SINTAX, 0.8", "Target")
    for kind, trimmed in TRIMMED.items():
        if report.wants(title := f"amplicons: raw V4, {kind}"):
            with report.row(title) as cells:
                pairs = zip(beside_sintax(f"V4-{kind}"), beside_sintax(trimmed), strict=True)
                shares = [100 * raw.found / clean.found for raw, clean in pairs]
                cells["dnaclass"], cells["SINTAX, 0.8"] = (f"{share:.1f}" for share in shares)
                cells.update(goal_cells(shares[0], 90, None))


def species_calls(part: str) -> list[tuple[float, float]]:
    """The per cent of the queries that get their species and another: ours, then SINTAX's."""
    truths = {q.id: q.label.split(";")[-1] for q in markers.read_lineages(markers.cowries(part))}
    rows = product.classified(trained(markers.cowries("library")), markers.cowries(part))
    ours = {row["id"]: taxon(row["class"].split(";"), SPECIES) for row in rows}
    lines = taxonomy_peers.kept_barcodes(part).read_text().splitlines()
    theirs = {
        name: taxon(names, SPECIES)
        for name, (names, confidence) in taxonomy_peers.answers("SINTAX", lines).items()
        if min(confidence, default=0) >= 0.8
    }
    shares = []
    for calls in (ours, theirs):
        right = [call == truths[name] for name, call in calls.items() if call]
        shares.append(
            (100 * right.count(True) / len(truths), 100 * right.count(False) / len(truths))
        )
    return shares


def report_barcodes(report: Report) -> None:
    report.table("Species right / wrong", "dnaclass", "SINTAX, 0.8", "Target", "Aim")
    for part, (name, least, aim, most) in BARCODES.items():
        if report.wants(title := f"amplicons: one barcode for each cowrie, {name}"):
            with report.row(title) as cells:
                (right, wrong), _ = both = species_calls(part)
                cells["dnaclass"], cells["SINTAX, 0.8"] = (f"{r:.1f} / {w:.1f}" for r, w in both)
                cells.update(goal_cells(right, least, aim))
                if most:
                    limit = limit_cells(wrong, most, None)["Target"]
                    cells["Target"] = f"{cells.get('Target', '')} / {limit}".strip()


def calibration_errors(region: str) -> list[float]:
    """At each rank, of the queries for which both the truth and `nearest` name a taxon there."""
    rows, errors = classified(region, "--scores"), []
    truths = [query.label.split(";") for query in markers.read_lineages(markers.queries(region, 1))]
    for rank, name in enumerate(RANKS):
        truth = np.array([taxon(names, rank) for names in truths])
        called = np.array([taxon(row["nearest"].split(";"), rank) for row in rows])
        confidence = np.array([float(row[f"score_{name}"] or 0) for row in rows])
        named = (truth != "") & (called != "")
        errors.append(calibration_error(Calls(truth[named], called[named], confidence[named])))
    return errors


def report_accuracy(report: Report) -> None:
    has_rows = False
    for region in ("V4", "whole"):
        scores = report_scores(report, region)
        report_goals(report, region, scores)
        has_rows |= bool(scores)
    if has_rows:
        print(LEGEND, end="")
    report_raw_reads(report)
    report_barcodes(report)
    report.table("ECE", *RANKS, "Target")
    for region in ("V4", "whole"):
        if report.wants(title := f"amplicons: {region}, calibration"):
            with report.row(title) as cells:
                errors = calibration_errors(region)
                cells.update(zip(RANKS, (f"{error:.3f}" for error in errors), strict=True))
                cells.update(limit_cells(max(errors), MOST_ECE, None))


def race_sintax(options: argparse.Namespace, cells: dict[str, str]) -> None:
    count = max(PEER_SHARE, round(TIMED_READS * options.scale))
    commands = [threaded("classify", "-m", model().path, markers.v4_reads(count))]
    if not options.no_peers:
        commands.append(taxonomy_peers.sintax(markers.v4_reads(count // PEER_SHARE)))
    run(commands[0])  # to compile the kernels
    ours, *peers = measure(commands, min(3, options.repeats))
    cells["dnaclass"] = f"{ours.seconds:.1f} s, {ours.megabytes:.0f} MB"
    for theirs in peers:
        ratio = PEER_SHARE * theirs.seconds / ours.seconds
        cells["SINTAX"] = f"{PEER_SHARE} x {theirs.seconds:.1f} s, {theirs.megabytes:.0f} MB"
        cells.update(goal_cells(ratio, 15, 40, "{}x"), Ratio=f"{ratio:.0f}x")


def profile_study(options: argparse.Namespace, cells: dict[str, str]) -> None:
    folder = markers.study(STUDY_SAMPLES, max(50, round(STUDY_ASVS * options.scale)))
    inputs = (folder / "asvs.fasta", "--counts", folder / "table.biom")
    command = threaded("profile", "-m", model().path, *inputs, "--rank", "genus", "--wide")
    run(command)  # to compile the kernels
    (cost,) = measure([command], min(3, options.repeats))
    cells["dnaclass"] = f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB"


def train_grown(
    genes: int, genera: int, scale: float, cells: dict[str, str]
) -> tuple[float, float]:
    """Returns the minutes and the gigabytes."""
    path = markers.grown_reference(*(max(20, round(n * min(1, scale))) for n in (genes, genera)))
    seconds, megabytes, _ = run(threaded("train", path, "-o", Path("model")))
    cells["dnaclass"] = f"{seconds:.0f} s, {megabytes:.0f} MB"
    return seconds / 60, megabytes / 1000


def report_speed(report: Report, options: argparse.Namespace) -> None:
    """`options` has `repeats`, `scale` and `no_peers`."""
    report.table("Work", "dnaclass", "SINTAX", "Ratio", "Target", "Aim")
    if report.wants(title := f"amplicons: classify {TIMED_READS:,} V4 reads"):
        with report.row(title) as cells:
            race_sintax(options, cells)
    if report.wants(
        title := f"amplicons: profile {STUDY_SAMPLES:,} samples of {STUDY_ASVS:,} ASVs"
    ):
        with report.row(title) as cells:
            profile_study(options, cells)
    if report.wants(title := "amplicons: size of the RDP reference's model"):
        with report.row(title) as cells:
            size, cost = model().path.stat().st_size / 1e6, model().cost
            cells["dnaclass"] = f"{size:.1f} MB, in {cost.seconds:.0f} s"
            cells.update(limit_cells(size, 60, 20, " MB"))
    if report.wants(title := "amplicons: train on 100,000 genes in 8,000 genera"):
        with report.row(title) as cells:
            _, gigabytes = train_grown(100_000, 8_000, options.scale, cells)
            cells.update(limit_cells(gigabytes, 2.5, None, " GB"))
    if report.wants(title := "amplicons: train on 400,000 genes in 10,000 genera"):
        with report.row(title) as cells:
            minutes, gigabytes = train_grown(400_000, 10_000, options.scale, cells)
            cells.update(limit_cells(minutes, 10, 3, " minutes"))
            cells["Target"] += "; " + limit_cells(gigabytes, 4, None, " GB")["Target"]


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
