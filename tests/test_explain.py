"""`explain`: contributions add up to the margin, and point at what was planted."""

import functools
import io
import random

import numpy as np
import pandas as pd
import pytest
from command import call, refusal
from conftest import DATA, EXPECTED, labelled_fasta, random_dna, write
from matplotlib.image import imread

import dnaclass
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.learning.classifier import Blend

QUERY = DATA / "artificial.fasta"
MOTIF = "GATTACCAG"


def table(*arguments, **reading):
    text = call("explain", *arguments).stdout
    return pd.read_csv(io.StringIO(text), sep="\t", **reading)


def per_base(*arguments):
    return table("--per-base", *arguments, names=["id", "start", "end", "share"])


def margins(*arguments):
    """The difference of the two least squared distances."""
    found = pd.read_csv(io.StringIO(call("classify", "--scores", *arguments).stdout), sep="\t")
    squares = np.sort(found.filter(like="score_").to_numpy() ** 2)
    return squares[:, 1] - squares[:, 0]


@pytest.mark.parametrize("method", ["euclid", "mahalanobis", "fisher"])
def test_contributions_add_up_to_the_distances_of_r(method, both_ways):
    found = table(QUERY, "--method", method)
    assert list(found) == ["id", "feature", "value", "contribution"]
    expected = pd.read_csv(EXPECTED / "contest.tsv", sep="\t", index_col="id")[20:40]
    gaps = (expected[f"{method}_A"] ** 2 - expected[f"{method}_B"] ** 2).abs()
    sums = found.groupby("id", sort=False).contribution.sum()
    np.testing.assert_allclose(sums, gaps, rtol=1e-4, atol=1e-8)
    a30 = found[found.id == "A30"].set_index("feature")
    assert list(a30.index[3:]) == ["(constant)", "(others)"]
    assert a30.value["ng"] == pytest.approx(expected.ng["A30"], abs=1e-6)


def test_euclid_gives_each_feature_its_squared_gaps():
    training = pd.DataFrame(dnaclass.features_of(DATA / "training.fasta"))[["na", "nt", "ng"]]
    found = table(QUERY, "--method", "euclid").query("id == 'A22'")[:3].set_index("feature")
    gaps = (found.value - training[10:].mean()) ** 2 - (found.value - training[:10].mean()) ** 2
    np.testing.assert_allclose(found.contribution, gaps[found.index], rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    ["-k 3 --method fisher", "-k 3 --method mahalanobis", "-k 2 --strand both --method euclid",
     "--gapped 1101", "--positional 2:5", "--auto"],
)  # fmt: skip
def test_any_rule_adds_up_to_its_margin(options):
    classes = {"low": 0.35, "mid": 0.5, "high": 0.65}
    call("train", write("train.fa", labelled_fasta(classes, 15, 60)), *options.split())
    write("q.fa", labelled_fasta(classes, 2, 60, 1) + labelled_fasta({"long": 0.5}, 2, 110, 2))
    found = table("q.fa", "--top", 3)
    by_record = found.groupby("id", sort=False).contribution
    assert (by_record.size() == 5).all()
    if "auto" not in options:
        np.testing.assert_allclose(by_record.sum(), margins("q.fa"), rtol=1e-4)
    assert all(np.diff(each.abs()[:3]).max() <= 0 for _, each in by_record)
    if "mahalanobis" in options:
        assert "no sum over words" in refusal("explain", "q.fa", "--per-base")
        return
    moved = by_record.sum() - found[found.feature == "(constant)"].contribution.to_numpy()
    shares = per_base("q.fa").groupby("id", sort=False).share
    assert shares.size().tolist() == [60] * 6 + [110] * 2
    if options.startswith("--"):  # dense features are measured from their means, and words from 0
        np.testing.assert_allclose(shares.sum(), moved, rtol=1e-4, atol=1e-5)


@functools.cache
def planted(seed):
    rng = random.Random(seed)
    texts = [random_dna(80, rng=rng) for _ in range(400)]
    places = [rng.randrange(70) for _ in texts]
    return "".join(
        f">{at} class=yes\n{text[:at]}{MOTIF}{text[at + 9 :]}\n"
        if n % 2
        else f">n class=no\n{text}\n"
        for n, (text, at) in enumerate(zip(texts, places, strict=True))
    )


@pytest.mark.parametrize(
    "options", ["-k 7 --method fisher", "-k 8 --method bayes", "-k 4 --method lda", "--auto"]
)
def test_a_planted_motif_stands_out(options):
    call("train", write("train.fa", planted(0)), *options.split())
    positives = [f">{record}" for record in planted(1).split(">") if "yes" in record][:20]
    found = per_base(write("q.fa", "".join(positives)), "--plot", "shares.png")
    assert (found.end - found.start == 1).all()
    peaks = found.share.to_numpy().reshape(20, 80).argmax(axis=1) - found.id[::80].to_numpy()
    assert np.mean((peaks >= 0) & (peaks < len(MOTIF))) >= 0.9
    assert imread("shares.png").std() > 0


def test_gaps_count_in_the_coordinates_and_no_data_has_no_numbers():
    call("train", "-k", 2, "--method", "fisher")
    write("q.fa", ">gapped\n-AC--GT\n>empty\nNN\n")
    assert per_base("q.fa").query("id == 'gapped'").start.tolist() == [1, 2, 5, 6]
    assert table("q.fa", "--plot", "bars.svg").query("id == 'empty'").contribution.isna().all()


def test_a_table_is_explained_by_its_columns():
    call("train", DATA / "iris.csv", "--label-column", "Species", "--method", "fisher")
    found = table(DATA / "iris.csv")
    np.testing.assert_allclose(
        found.groupby("id").contribution.sum(), margins(DATA / "iris.csv"), rtol=1e-5
    )
    assert found.feature[0] == "Petal.Length"


def test_a_blend_lists_the_largest_words_of_all_its_parts():
    path = write("train.fa", planted(0))
    models = [dnaclass.train(path, k=k, method="bayes") for k in (7, 8)]
    scorers = [model.predictor(None).scorer for model in models]
    blend = Blend(scorers, np.array([1.0, 0.5]), np.zeros(2))
    letters = Texts.of(planted(1).split("\n")[1:12:2])
    records = Records.of_sequences(letters, letters)
    every, largest = blend.explain(records, 200), blend.explain(records, 3)
    assert np.bincount(every.rows, every.contributions) + every.constants == pytest.approx(
        every.margins
    )
    assert {len(name.split(":")[-1]) for name in every.features.strings()} == {7, 8}
    for row in range(len(records)):
        sizes = np.sort(np.abs(every.contributions[every.rows == row]))[::-1]
        assert np.abs(largest.contributions[largest.rows == row]) == pytest.approx(sizes[:3])
