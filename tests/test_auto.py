"""Sparse Fisher, the Bayes rule on words, --auto, calibration and the outlier test."""

import functools
import io
import math
import random

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, labelled_fasta, random_dna, reverse_complement
from scipy.sparse import csr_array
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import dnaclass
from dnaclass.learning import search
from dnaclass.learning.scorer import Candidate
from dnaclass.methods.words.ridge import OptimalScoring, SparseMatrix
from dnaclass.runtime import kernel
from dnaclass.stats.logistic import blending


def sparse(dense, rows):
    return SparseMatrix(csr_array(dense.astype(np.float32)), rows)


@pytest.mark.parametrize("columns", [1, 3, 20])
def test_sparse_products(both_ways, columns):
    random = np.random.default_rng(0)
    dense, rows = random.random((9, 15)) * (random.random((9, 15)) < 0.4), np.array([0, 3, 4, 8])
    matrix, right, left = (
        sparse(dense, rows),
        random.random((15, columns)),
        random.random((4, columns)),
    )
    np.testing.assert_allclose(matrix.times(right), dense[rows] @ right, rtol=1e-5)
    np.testing.assert_allclose(matrix.transposed_times(left), dense[rows].T @ left, rtol=1e-5)
    np.testing.assert_allclose(
        matrix.gram(right[:, 0]), dense[rows] * right[:, 0] @ dense[rows].T, rtol=1e-5
    )
    sums, squares = matrix.class_sums(np.array([0, 1, 1, 0]), 2)
    np.testing.assert_allclose(sums[:, 1], dense[3] + dense[4], rtol=1e-5)
    np.testing.assert_allclose(squares, (dense[rows] ** 2).sum(axis=0), rtol=1e-5)


def test_optimal_scoring_is_fishers_rule_on_iris(monkeypatch):
    monkeypatch.setattr("dnaclass.methods.words.ridge.TOLERANCE", 1e-4)
    iris = pd.read_csv(DATA / "iris.csv")
    features, labels = iris.iloc[:, :4].to_numpy(), np.repeat([0, 1, 2], 50)
    scoring = OptimalScoring(sparse(features, np.arange(150)), labels, 3, np.zeros(4, int))
    weights, rule = scoring.solve(1e-3, np.full(3, 1 / 3))
    calls = rule.costs(features @ weights).argmin(axis=1)
    assert (calls == LinearDiscriminantAnalysis().fit(features, labels).predict(features)).all()
    assert (calls == labels).mean() == 0.98


def test_bayes_follows_its_formula(both_ways):
    training = {"x": ["AACGT", "AACAA", "CCGTA"], "y": ["GGTAC", "AACGG"]}
    model = dnaclass.train(training, k=3, method="bayes", strand="forward")
    query, costs = "AACGTTT", []
    for sequences in training.values():
        total = 2 * 3 * math.log(len(sequences) / 5)
        for word in (query[at : at + 3] for at in range(5)):
            if holders := sum(word in s for each in training.values() for s in each):
                share = sum(word in s for s in sequences) / len(sequences)
                total += math.log(4 / len(sequences) ** 0.5 + share / (0.01 * (holders + 0.5) / 6))
        costs.append(-total / 5)
    found, calibration = (
        model.classify([query, "AC"], scores=True),
        model.predictor(None).bins[0].softmax,
    )
    odds = math.exp((costs[1] - costs[0]) * calibration.at(np.array([7]))[0])
    expected = odds / (1 + odds) * (1 - calibration.smoothing) + calibration.smoothing / 2
    assert found["score_x"][0] == pytest.approx(expected, abs=2e-3)
    assert found["note"].tolist() == [None, "no-data"]


def planted(motif, count, seed, anywhere=False):
    """Half hold the motif at base 10 and the others further on; or half `anywhere`, others not."""
    rng, sequences = random.Random(seed), []
    for number in range(count):
        text = random_dna(60, rng=rng)
        at = rng.randrange(25, 50) if anywhere or number % 2 else 10
        word = "".join(rng.choice("ACGT") if letter == "." else letter for letter in motif)
        sequences.append(
            text if anywhere and number % 2 else text[:at] + word + text[at + len(word) :]
        )
    return sequences, ["yes", "no"] * (count // 2)


def accuracy(model, sequences, labels):
    return np.mean(model.classify(sequences)["nearest"] == labels)


@pytest.mark.parametrize(
    "options, motif, anywhere",
    [
        ({"positional": "1-2"}, "TATAAA", False),
        ({"positional": "3:4"}, "TATAAA", False),
        ({"gapped": "111000111"}, "GAT...CCA", True),
        ({"k": 9, "method": "fisher"}, "GATTACCAG", True),
        ({"k": 12, "method": "bayes", "strand": "both"}, "GATTACCAGGTC", True),
    ],
)
def test_each_feature_family_finds_what_composition_cannot(options, motif, anywhere):
    sequences, labels = planted(motif, 600, 0, anywhere)
    test = planted(motif, 200, 1, anywhere)
    assert accuracy(dnaclass.train(sequences, labels=labels), *test) < 0.7
    assert accuracy(dnaclass.train(sequences, labels=labels, **options), *test) > 0.9


def test_auto_uses_positions_where_they_win_and_still_takes_other_lengths():
    sequences, labels = planted("TATAAA", 400, 0)
    model = dnaclass.train(sequences, labels=labels, auto=True)
    outcomes = {trial.outcome: trial.features for trial in model.validation.tried}
    assert "by position" in outcomes["chosen: usual"]
    assert [band.scorer.strand for band in model.predictor(None).bins] == [
        "both",
        "forward",
        "both",
    ]
    assert accuracy(model, *planted("TATAAA", 200, 1)) > 0.95
    mixed = model.classify([sequences[0], sequences[0] + "A", sequences[0][:30]], scores=True)
    assert np.isfinite(mixed["score_yes"]).all()
    assert mixed["confidence"][0] > 0.9 > mixed["confidence"][1:].max()
    assert mixed["score_yes"][0] == model.classify(sequences[0], scores=True)["score_yes"][0]


def test_the_reported_records_take_no_part_in_the_choice(monkeypatch):
    seen, make = set(), search.Search.__init__

    def watching(self, data, examples, *rest):
        seen.update(examples.records.ids.strings())
        make(self, data, examples, *rest)

    monkeypatch.setattr(search.Search, "__init__", watching)
    model = dnaclass.train(labelled_fasta({"a": 0.4, "b": 0.6}, 50), auto=True, keep_held_out=True)
    assert (len(seen), len(set(model.held_out_table()["id"]))) == (80, 100)
    assert not seen & set(model.validation.scored[model.primary].wrong_ids)
    assert model.validation.scored[model.primary].records == 20
    assert model.sizes == [50, 50]
    assert model.outlier_rate == 0  # fewer than 200 records


def species(seed, evenness=12):
    """A source of sequences from a random second-order Markov chain."""
    chances = np.random.default_rng(seed).dirichlet([evenness] * 4, 16).cumsum(axis=1)

    def draw(count, length, seed):
        random, state = np.random.default_rng(seed), np.zeros(count, int)
        columns = []
        for _ in range(length):
            base = (random.random(count)[:, None] > chances[state, :3]).sum(axis=1)
            state = (state * 4 + base) % 16
            columns.append(base)
        return ["".join(row) for row in np.array(list("ACGT"))[np.array(columns).T]]

    return draw


KNOWN = {"p": species(1), "q": species(2), "r": species(3)}


@functools.cache
def species_model(threads=2):
    training = {name: draw(500, 400, 0) for name, draw in KNOWN.items()}
    return dnaclass.train(training, auto=True, threads=threads)


def test_auto_prefers_the_quicker_rule_only_when_it_is_nearly_as_good():
    def entry(price, wrong):
        losses = {search.SHORT: (np.arange(10_000) < wrong) / 10_000}
        return search.Entry(Candidate("", "", None, price), losses=losses)

    slow, quick, poor = entry(0.08, 1000), entry(0, 1050), entry(0, 1150)
    assert search.best_for([slow, quick], search.SHORT) is quick
    assert search.best_for([poor, slow], search.SHORT) is slow


def test_backing_off_works_with_little_training_data():
    def records(count, length, seed):
        rng = random.Random(seed)
        return [random_dna(length, gc, rng) for gc in (0.4, 0.6) for _ in range(count)]

    model = dnaclass.train(records(10, 400, 0), labels=[*"a" * 10, *"b" * 10], auto=True)
    (trial,) = (each for each in model.validation.tried if "backing off" in each.features)
    assert trial.accuracy_on_reads > 0.9


def test_auto_is_deterministic_for_any_threads():
    files = io.BytesIO(), io.BytesIO()
    species_model().write(files[0])
    species_model(threads=1).write(files[1])
    assert files[0].getvalue() == files[1].getvalue()


@pytest.mark.parametrize("length", [40, 100, 400, 2000])
def test_confidence_and_the_outlier_test_allow_for_length(length):
    queries = [sequence for draw in KNOWN.values() for sequence in draw(700, length, 1)]
    found = pd.DataFrame(species_model().classify(queries))
    right = found.nearest == np.repeat(list(KNOWN), 700)
    gaps = (right - found.confidence).groupby((found.confidence * 10).astype(int)).sum()
    assert gaps.abs().sum() / len(found) < 0.05
    assert (found.note == "outlier").mean() < 0.03


def test_auto_gives_both_strands_one_answer():
    queries = KNOWN["p"](50, 90, 2) + KNOWN["q"](50, 400, 2)
    one, two = (
        pd.DataFrame(species_model().classify(each, scores=True))
        for each in (queries, [reverse_complement(query) for query in queries])
    )
    pd.testing.assert_frame_equal(one, two, rtol=1e-9)


def test_strangers_are_outliers_unless_kept():
    strangers = [
        "A" * 1000,
        "AC" * 500,
        random_dna(1000, rng=random.Random(0)),
        *species(9, evenness=1)(5, 1000, 0),
    ]
    found = species_model().classify(strangers)
    assert set(zip(found["class"], found["note"], strict=True)) == {("unclassified", "outlier")}
    kept = species_model().classify(strangers, keep_outliers=True)
    assert kept["class"].tolist() == found["nearest"].tolist()
    assert species_model().classify(strangers[3:], per_file=True)["note"].tolist() == ["outlier"]
    assert species_model().classify(KNOWN["q"](5, 1000, 3), per_file=True)["class"].tolist() == [
        "q"
    ]


def test_textbook_rules_answer_always_unless_asked_not_to():
    far = pd.read_csv(DATA / "iris.csv").iloc[[0, 0], :4].mul([1, 9], axis=0)
    far.to_csv("far.csv", index=False)
    for rate, notes in [(None, [None, None]), (0.05, [None, "outlier"])]:
        model = dnaclass.train(DATA / "iris.csv", label_column="Species", outlier_rate=rate)
        assert model.classify("far.csv")["note"].tolist() == notes
    asked = dnaclass.train(
        {name: draw(100, 400, 0) for name, draw in KNOWN.items()}, outlier_rate=0.02
    )
    assert asked.classify("A" * 400)["note"].tolist() == ["outlier"]


def test_named_word_methods_take_both_strands_unless_the_strand_is_the_signal():
    rng = random.Random(0)
    genes = {name: random_dna(200, rng=rng) for name in "abc"}
    reads = {name: [gene[at : at + 80] for at in range(0, 120, 4)] for name, gene in genes.items()}
    model = dnaclass.train(reads, k=6, method="bayes")
    assert "both strands" in str(model.predictor(None))
    assert model.classify(map(reverse_complement, genes.values()))["class"].tolist() == list("abc")
    sense = {
        "plus": reads["a"] + reads["b"],
        "minus": [reverse_complement(r[1:]) for r in reads["a"] + reads["b"]],
    }
    for method in ("bayes", "fisher"):
        assert "forward strand" in str(dnaclass.train(sense, k=7, method=method).predictor(None))


@pytest.mark.parametrize("method", ["fisher", "bayes"])
def test_long_words_on_the_contest_call_both_classes(method):
    found = dnaclass.train(DATA / "training.fasta", k=8).classify(
        DATA / "artificial.fasta", method=method
    )
    assert {"A21", "A24", "A26", "A28", "A38", "A40"} <= set(found["id"][found["nearest"] == "B"])
    assert {"A22", "A23", "A27", "A29", "A34", "A37"} <= set(found["id"][found["nearest"] == "A"])


def test_sparse_fisher_gives_the_same_digits_interpreted_and_compiled(monkeypatch):
    model, found = (
        dnaclass.train(labelled_fasta({"a": 0.4, "b": 0.5, "c": 0.6}), k=7, method="fisher"),
        [],
    )
    for threshold in (math.inf, 0):
        monkeypatch.setattr(kernel, "compile_after", threshold)
        found.append(model.classify(labelled_fasta({"q": 0.5}, 5, seed=1), scores=True)["score_a"])
    assert found[0].tolist() == found[1].tolist()


def test_a_small_class_beside_a_large_one_is_found():
    training = {"large": species(1, 25)(900, 300, 0), "small": species(2, 25)(40, 300, 0)}
    model = dnaclass.train(training, auto=True, prior="equal")
    assert np.mean(model.classify(species(2, 25)(200, 300, 1))["nearest"] == "small") > 0.8


def test_every_band_is_reported_with_an_interval():
    bands = dnaclass.train(DATA / "training.fasta", auto=True).inspect()["bands"]
    assert [band["records"] for band in bands] == [4] * 3
    assert all(band["interval"][0] < 0.52 for band in bands)


def test_blending_finds_the_weights_and_offsets_of_logistic_regression():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=4000)
    leads = random.normal(size=(4000, 2)) * [1, 5] + labels[:, None] * [1, 3] + [2, 0]
    costs = [np.column_stack([lead, 0 * lead]) for lead in leads.T]
    found = blending(costs, labels, np.full(4000, 1 / 4000), with_offsets=True)
    oracle = LogisticRegression(C=1e6).fit(leads, labels)
    np.testing.assert_allclose(found.weights, oracle.coef_[0], rtol=0.02)
    assert found.offsets[0] - found.offsets[1] == pytest.approx(oracle.intercept_[0], rel=0.02)
