"""Genomes and reads through the command line: what is claimed, and when --auto turns to matches."""

import contextlib
import random
from pathlib import Path

import numpy as np
import pytest
from Bio import SeqIO
from command import call, refusal
from conftest import DATA, reverse_complement, rows, write
from xopen import xopen

from dnaclass.io.sources import as_sources
from dnaclass.io.stream import Source
from dnaclass.jobs.intake import Intake
from dnaclass.learning.dataset import Spool, TrainingSet
from dnaclass.methods.genomes.survey import survey
from dnaclass.runtime import process as resources
from dnaclass.settings import TrainOptions

RAGOUT = Path("/usr/share/doc/ragout/examples")
KLEBORATE = Path("/usr/share/doc/kleborate/examples/data")
needs_genomes = pytest.mark.skipif(
    not (RAGOUT.is_dir() and KLEBORATE.is_dir()), reason="needs ragout-examples, kleborate-examples"
)
ADAPTER = "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACTTAGGCATCTCGTATGCCGTCTTCTGCTTG"


def genome(length, gc, seed):
    shares = np.array([1 - gc, gc, gc, 1 - gc]) / 2
    return bytes(
        np.random.default_rng(seed).choice(list(b"ACGT"), length, p=shares).tolist()
    ).decode()


def mutated(sequence, rate, seed=0):
    rng = random.Random(seed)
    return "".join(
        rng.choice("ACGT".replace(b, "")) if rng.random() < rate else b for b in sequence
    )


def fasta(sequences, name="r"):
    return "".join(f">{name}{number}\n{bases}\n" for number, bases in enumerate(sequences))


def reads_of(sequence, count=100, length=150):
    step = (len(sequence) - length) // count
    reads = [sequence[at : at + length] for at in range(0, count * step, step)]
    return [reverse_complement(read) if n % 2 else read for n, read in enumerate(reads)]


RICH, POOR = genome(40_000, 0.62, 1), genome(30_000, 0.35, 2)
TWIN = RICH[:20_000] + mutated(RICH[20_000:], 0.02)


def trained(folder, **genomes):
    files = [write(folder / f"{name}.fa", fasta([bases], name)) for name, bases in genomes.items()]
    call("train", "--auto", *files, "-o", folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    junk = ADAPTER + "CAG" * 40 + "G" * 60  # as draft assemblies hold
    return trained(tmp_path_factory.mktemp("two"), rich=RICH + junk, poor=POOR)


def classified(model, sequences, *options):
    return rows(call("classify", "-m", model, write("q.fa", fasta(sequences)), *options).stdout)


def column(found, name):
    return [row[name] for row in found]


def test_strains_are_claimed_and_strangers_are_not(model):
    strain = classified(model, reads_of(mutated(RICH, 0.02)))
    assert column(strain, "class").count("rich") >= 97
    assert min(float(row["confidence"]) for row in strain if row["class"] == "rich") > 0.99
    strangers = classified(model, reads_of(genome(20_000, 0.62, 3)))
    assert {(r["class"], r["nearest"], r["note"]) for r in strangers} == {
        ("unclassified", "rich", "outlier")
    }
    relatives = classified(model, reads_of(mutated(RICH, 0.2)))
    assert column(relatives, "class").count("unclassified") >= 90
    kept = classified(model, reads_of(genome(20_000, 0.35, 4)), "--keep-outliers")
    assert set(column(kept, "class")) == {"poor"}


def test_noisy_long_reads_are_claimed(model):
    noisy = classified(model, reads_of(mutated(POOR, 0.1), 20, 2_000))
    assert set(column(noisy, "class")) == {"poor"}


def test_tails_adapters_and_repeats_are_no_evidence(model):
    reads = reads_of(mutated(POOR, 0.05), length=70) + reads_of(genome(9_000, 0.6, 5), length=70)
    plain = classified(model, reads)
    assert 30 < column(plain, "class").count("poor") < 100
    tailed = classified(model, [read + "G" * 50 for read in reads])
    assert [row | {"length": "70"} for row in tailed] == plain
    inserts = [read + junk for read in reads_of(POOR, length=50) for junk in (ADAPTER, "AT" * 50)]
    assert set(column(classified(model, inserts), "class")) == {"poor"}
    junk = classified(model, [ADAPTER, "CAG" * 50, "G" * 150, "N" * 150, "ACGTTGCA", ""])
    assert set(column(junk, "class")) == {"unclassified"}


def test_a_hosts_satellites_are_its_own(tmp_path):
    units = ("TTAGGG", "GGAAT", "CA", "GAAA")
    host = RICH + "".join(mutated(unit * 300, 0.01) for unit in units)
    reads = [(unit * 75)[:150] for unit in units] + [POOR[:110] + "CA" * 20]
    found = classified(trained(tmp_path, host=host, other=genome(9_000, 0.5, 7)), reads)
    assert column(found, "class") == ["host"] * 4 + ["unclassified"]


def test_a_lone_repeat_that_is_half_covered_but_too_short_is_no_match(tmp_path):
    model = trained(tmp_path, host=RICH + "GGAAT" * 300, other=genome(9_000, 0.5, 7))
    reads = [("GGAAT" * 12)[:length] + "TA" * 3 for length in range(20, 51, 2)]
    found = [classified(model, [read])[0]["class"] for read in reads]
    assert found == column(classified(model, reads), "class")
    assert set(found) == {"unclassified", "host"}


def test_a_chance_match_in_a_tandem_repeat_counts_once(model):
    satellites = [(POOR[at : at + 26] + genome(40, 0.5, at)) * 30 for at in range(0, 2_000, 100)]
    assert set(column(classified(model, satellites), "class")) == {"unclassified"}


def test_explain_names_the_stretches_covered(model):
    read = RICH[:100] + "N" * 50 + RICH[5_000:5_060] + POOR[:40]
    found = rows(call("explain", "-m", model, write("q.fa", fasta([read, "", POOR[:99]]))).stdout)
    matches = [row for row in found if row["feature"].startswith("match:")]
    assert column(matches, "id") == ["r0", "r0", "r2"]
    for row, (start, end) in zip(matches, [(1, 100), (151, 210), (1, 99)], strict=True):
        first, last = map(int, row["feature"][6:].split("-"))
        assert start <= first < start + 12
        assert end - 12 < last <= end + 2
        assert float(row["value"]) == last - first + 1
        assert float(row["contribution"]) > 0
    [others] = [row for row in found if (row["id"], row["feature"]) == ("r0", "(others)")]
    assert float(others["contribution"]) < 0  # the runner-up's stretch


def test_mates_add_up_and_a_dark_mate_changes_nothing(model):
    def paired(first, second):
        files = write("1.fa", fasta(first)), write("2.fa", fasta(second))
        return rows(call("classify", "-m", model, "--paired", *files).stdout)

    reads = reads_of(mutated(POOR, 0.08))
    alone, dark = classified(model, reads), paired(reads, ["G" * 150] * 100)
    assert [row | {"length": "150"} for row in dark] == alone
    both = paired(reads, reads[::-1])
    assert column(both, "class").count("poor") > column(alone, "class").count("poor") + 10


def test_files_and_windows(model):
    files = {"strain": mutated(RICH, 0.03), "relative": mutated(RICH, 0.2)}
    names = [write(name, fasta(reads_of(bases))) for name, bases in files.items()]
    found = rows(call("classify", "-m", model, "--per-file", *names).stdout)
    assert column(found, "class") == ["rich", "unclassified"]
    chimera = RICH[:1_000] + genome(1_000, 0.5, 6) + POOR[:1_000]
    found = classified(model, [chimera], "--window", 1_000)
    assert column(found, "class") == ["rich", "unclassified", "poor"]


def test_probabilities_add_up_and_agree_with_confidence(model):
    for row in classified(model, [RICH[:150], genome(150, 0.5, 7)], "--probabilities"):
        assert float(row["p_rich"]) + float(row["p_poor"]) == pytest.approx(1)
        assert float(row[f"p_{row['nearest']}"]) == pytest.approx(float(row["confidence"]))


def test_the_words_that_differ_decide_between_close_genomes(tmp_path):
    close = trained(tmp_path, rich=RICH, twin=TWIN, poor=POOR)
    shared = classified(close, reads_of(RICH[:20_000]))
    assert set(column(shared, "note")) == {"tie"}
    assert float(shared[0]["confidence"]) == pytest.approx(0.5, abs=0.01)
    own = column(classified(close, reads_of(TWIN[20_000:])), "class")
    assert own.count("twin") >= 90
    assert "rich" not in own


def test_a_shared_read_gets_the_common_ancestor():
    lineages = {"p__P;g__G;s__rich": RICH, "p__P;g__G;s__twin": TWIN, "p__Q;g__H;s__poor": POOR}
    write("genomes.fa", fasta(lineages.values(), "g"))
    write("taxa.tsv", "".join(f"g{n}\t{lineage}\n" for n, lineage in enumerate(lineages)))
    assert "exact matches" in call("train", "genomes.fa", "--labels", "taxa.tsv", "-o", "m").stderr
    found = classified("m", [RICH[:150], TWIN[-400:], genome(150, 0.6, 8)])
    assert column(found, "rank") == ["genus", "species", ""]
    assert [row["class"][-4:] for row in found[1:]] == ["twin", "fied"]
    assert float(found[0]["confidence"]) > 0.99


def test_by_hand_and_with_folds_really_held_out():
    files = write("rich.fa", fasta([RICH])), write("twin.fa", fasta([genome(40_000, 0.62, 9)]))
    call("train", "--method", "matches", "--folds", 2, *files, "--cv-output", "cv.tsv", "-o", "m")
    held = rows(Path("cv.tsv").read_text())
    assert len(held) == 80
    assert 20 < column(held, "nearest").count("rich") < 60
    assert set(column(held, "note")) == {"outlier"}
    assert set(column(classified("m", reads_of(RICH)), "class")) == {"rich"}
    assert "-k has no effect" in call("train", "--method", "matches", "-k", 4, *files).stderr
    table = DATA / "iris.csv", "--label-column", "Species"
    assert "Give the sequences" in refusal("train", "--method", "matches", *table)


def test_a_reference_too_large_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(resources, "spare_memory", lambda: (100_000, "this machine"))
    files = write("rich.fa", fasta([RICH])), write("poor.fa", fasta([POOR]))
    assert "an index of 70,000 bases needs about" in refusal("train", "--auto", *files)


def decision(*files):
    """Whether they are taken for genomes, and why."""
    with contextlib.closing(Spool()) as spool:
        options = TrainOptions(auto=True)
        return survey(TrainingSet(Intake(as_sources(files), options, spool).labelled, options))


def records_of(path):
    with xopen(path, threads=0) as lines:
        return list(SeqIO.parse(lines, "fasta"))


@needs_genomes
def test_real_plasmids_are_broad_and_real_drafts_and_strains_are_not():
    chromosome, *plasmids = records_of(KLEBORATE / "Klebs_HS11286.fna.xz")
    plasmids += records_of(KLEBORATE / "NTUH-K2044.fna.xz")[1:]
    SeqIO.write(chromosome, "chromosome.fa", "fasta")
    SeqIO.write(plasmids, "plasmid.fa", "fasta")
    assert not decision("chromosome.fa", "plasmid.fa")[0]
    strains = [
        Source(f"{RAGOUT}/H.Pylori/references/{name}.fasta.gz", "pylori")
        for name in ("G27", "Puno120")
    ]
    assert decision(RAGOUT / "E.Coli/mg1655_contigs.fasta.gz", *strains)[0]
