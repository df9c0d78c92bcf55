"""From verdicts to claims: the fall to a higher rank, its formats, bands, mixed files, sizes."""

import functools
import json
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import call, refusal
from conftest import labelled_fasta, random_dna, reverse_complement, rows, write
from sklearn.metrics import average_precision_score

import dnaclass
from dnaclass.io.batch import SequenceBatch

# The first two differ only by chance, so a record can be placed no deeper than their phylum.
GC = {"Bacteria;Low;One": 0.25, "Bacteria;Low;Two": 0.25, "Bacteria;High;Three": 0.75}


def lineages(count, seed):
    rng = random.Random(seed)
    return "".join(
        f">r{n}{name[-3:]} {'d__{};p__{};g__{}'.format(*name.split(';'))}\n"
        f"{random_dna(120, gc, rng)}\n"
        for name, gc in GC.items()
        for n in range(count)
    )


@functools.cache
def lineage_model():
    return dnaclass.train(lineages(60, 0))


@pytest.fixture
def queries():
    lineage_model().save("model.dnaclass")
    return write("q.fa", lineages(1, 1) + ">empty\nNN\n")


def test_lineages_imply_auto_and_fall_to_the_deepest_safe_rank(queries):
    found = rows(call("classify", queries, "--scores").stdout)
    assert list(found[0])[-4:] == ["score_domain", "score_phylum", "score_genus", "rank"]
    assert [(row["class"], row["rank"]) for row in found] == [
        *[("Bacteria;Low", "phylum")] * 2, ("Bacteria;High;Three", "genus"), ("unclassified", "")
    ]  # fmt: skip
    assert float(found[0]["confidence"]) == pytest.approx(float(found[0]["score_phylum"]))
    assert float(found[0]["score_genus"]) < 0.8 < float(found[0]["confidence"])
    assert rows(call("classify", queries, "--min-confidence", 0).stdout)[0]["rank"] == "genus"
    for rank in ("Phylum", 2):
        assert rows(call("classify", queries, "--rank", rank).stdout)[2]["class"] == "Bacteria;High"
    assert "its ranks are domain" in refusal("classify", queries, "--rank", "order", status=2)
    assert list(lineage_model().inspect()["ranks"]) == ["domain", "phylum", "genus"]


def test_a_named_rule_stays_a_forced_choice_among_lineages():
    found = dnaclass.train(lineages(20, 0), method="lda").classify(lineages(1, 1))
    assert found["class"].tolist() == found["nearest"].tolist()
    assert "rank" not in found


def test_qiime_format(queries):
    header, *lines = (
        line.split("\t")
        for line in call("classify", queries, "--format", "qiime").stdout.splitlines()
    )
    assert header == ["Feature ID", "Taxon", "Confidence"]
    assert [line[1] for line in lines] == [
        *["d__Bacteria;p__Low"] * 2,
        "d__Bacteria;p__High;g__Three",
        "Unassigned",
    ]
    assert {len(line) for line in lines} == {3}


def test_ranks_format(queries):
    assert call("classify", queries, "--format", "ranks").stdout.splitlines() == [
        "id\tdomain\tphylum\tgenus", "r0One\tBacteria\tLow\tNA", "r0Two\tBacteria\tLow\tNA",
        "r0ree\tBacteria\tHigh\tThree", "empty\tNA\tNA\tNA",
    ]  # fmt: skip


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs Rscript on PATH")
def test_r_reads_the_ranks_as_a_taxonomy_matrix(queries):
    call("classify", queries, "--format", "ranks", "-o", "ranks.tsv")
    script = 'm <- as.matrix(read.delim("ranks.tsv", row.names=1)); cat(mode(m), colSums(is.na(m)))'
    assert subprocess.check_output(["Rscript", "-e", script], text=True) == "character 1 1 3"


def test_evaluate_reports_by_rank():
    novel = f">new d__Bacteria;p__High;g__Four\n{random_dna(120, 0.75, random.Random(0))}\n"
    found = lineage_model().evaluate(lineages(10, 1) + novel)["ranks"]
    assert (found["phylum"]["known"], found["phylum"]["found"], found["phylum"]["wrong"]) == (
        31,
        1,
        0,
    )
    genus = found["genus"]
    assert (genus["records"], genus["known"], genus["novel_called"]) == (31, 30, 1)
    assert (genus["found"], genus["acc"], genus["wrong"]) == (10 / 30, 10 / 31, 1 / 11)


def test_sizes_in_headers(both_ways):
    headers = [
        "a;size=12",
        "a;size=3;x",
        "a;size=7 b",
        "a size=9",
        "a;size=",
        "a;size=2x",
        "",
        ";size=0",
    ]
    assert SequenceBatch.of("", [(h, "", b"A") for h in headers]).copies().tolist() == [
        12,
        3,
        7,
        1,
        1,
        1,
        1,
        0,
    ]
    call("classify", write("q.fa", ">a;size=10\nGGCG\n>b\nGGCGA\n"), "--summary", "s.json")
    summary = json.loads(Path("s.json").read_text())
    assert (summary["records"], summary["bases"]) == (11, 45)


@functools.cache
def broad_model():
    return dnaclass.train(labelled_fasta({"poor": 0.3, "rich": 0.7}, 150, 100), auto=True)


@pytest.mark.parametrize(
    "foreign, answer", [(0, ("poor", None)), (1, ("poor", None)), (8, ("unclassified", "mixed"))]
)
def test_a_file_of_two_classes_is_mixed(foreign, answer):
    write(
        "q.fa",
        labelled_fasta({"a": 0.3}, 20 - foreign, 100, 1)
        + labelled_fasta({"b": 0.7}, foreign, 100, 2),
    )
    found = broad_model().classify("q.fa", per_file=True)
    assert (found["class"][0], found["note"][0]) == answer


@pytest.mark.parametrize("per_file", [False, True])
def test_a_forward_model_reads_the_second_mate_backward(per_file, both_ways):
    model = dnaclass.train(
        {"a": ["AAAAGAAC", "AGAAAACA"], "t": ["TTTTCTTG", "TCTTTTGT"]}, k=2, method="euclid"
    )
    write("R1.fa", ">r\nAAGA\n")
    write("R2.fa", f">r\n{reverse_complement('AAAAAGAAAACAAA')}\n")
    assert model.classify(["R1.fa", "R2.fa"], paired=True, per_file=per_file)["class"].tolist() == [
        "a"
    ]


def test_rows_in_a_weaker_band_are_counted_and_pairs_get_their_own_calibration():
    rng = random.Random(0)

    def record(has_motif):
        text = random_dna(60, rng=rng)
        at = 10 if has_motif else rng.randrange(25, 50)
        return text[:at] + "TATAAA" + text[at + 6 :]

    dnaclass.train(
        {"yes": [record(True) for _ in range(200)], "no": [record(False) for _ in range(200)]},
        auto=True,
    ).save("model.dnaclass")
    texts = [record(True) for _ in range(30)]
    write("q.fa", "".join(f">r\n{text[: 60 - n % 3 // 2]}\n" for n, text in enumerate(texts)))
    assert (
        "Warning: 10 of 30 rows fell to the rule for under 60 bases. Held out"
        in call("classify", "-q", "q.fa").stderr
    )
    for mate, half in (("R1", slice(30)), ("R2", slice(30, 60))):
        write(mate, "".join(f">r\n{text[half]}\n" for text in texts))
    pairs = rows(call("classify", "--paired", "R1", "R2").stdout)
    assert np.mean([float(row["confidence"]) for row in pairs]) < 0.65


def test_log_odds_and_auprc_speak_of_the_positive_class():
    write("a.fa", labelled_fasta({"a": 0.55}, 20) + labelled_fasta({"b": 0.5}, 60, seed=1))
    write("far.fa", f">x\n{'GC' * 90 + 'AT' * 10}\n>y\n{'GC' * 100}\n>z\nNN\n")
    model = dnaclass.train("a.fa", method="lda")
    found = model.classify("a.fa", log_odds=True, probabilities=True)
    assert found["log_odds"] == pytest.approx(np.log(found["p_a"] / found["p_b"]))
    for name, positive in ("a", None), ("b", "b"):
        expected = average_precision_score(
            np.repeat(["a", "b"], [20, 60]) == name, found[f"p_{name}"]
        )
        measures = model.evaluate("a.fa", positive=positive)
        assert (measures["positive"], measures["auprc"]) == (name, pytest.approx(expected))
    call("train", "a.fa", "--positive", "b", "--method", "lda")
    x, y, z = (row["log_odds"] for row in rows(call("classify", "far.fa", "--log-odds").stdout))
    assert float(y) < float(x) < 0 and not z
    assert "one of a, b" in refusal("train", "a.fa", "--positive", "c", status=2)


def test_log_odds_need_two_classes(queries):
    assert "two classes" in refusal("classify", queries, "--log-odds", status=2)
