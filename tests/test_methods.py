"""A method is one module and a few names. Also what every method's calls offer."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import call
from conftest import DATA, labelled_fasta, rows, write
from sklearn.metrics import average_precision_score, roc_auc_score

import dnaclass
from dnaclass import methods as registry
from dnaclass import settings
from dnaclass.jobs import evaluate
from dnaclass.learning.scorer import Candidate, Learner, Scorer


@dataclass
class GcScorer(Scorer, tag="gc", keys="centres"):
    centres: np.ndarray
    width = 4

    def __str__(self):
        return "GC content"

    def tally(self, records):
        return records.values

    def costs_of(self, tally):
        return (
            tally[:, 1:3].sum(axis=1, keepdims=True) / tally.sum(axis=1, keepdims=True)
            - self.centres
        ) ** 2


class GcLearner(Learner):
    def __init__(self, data):
        self.methods, self.data = ["gc"], data

    def fit(self, without):
        sums = np.zeros((len(self.data.classes), 4))
        for batch in self.data:
            used = batch[batch.folds != without]
            np.add.at(sums, used.labels, used.records.values)
        return {"gc": GcScorer(sums[:, 1:3].sum(axis=1) / sums.sum(axis=1))}


def check_size(method, data):
    pass


def named(methods, data):
    return candidates(data)


def candidates(data):
    return [Candidate("gc", "GC content", lambda data: [GcLearner(data)])]


def test_a_new_method_trains_saves_loads_compares_and_plots(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "dnaclass.methods.gc", sys.modules[__name__])
    monkeypatch.setitem(registry._TRAINERS, "gc", "gc")
    monkeypatch.setattr(registry, "_SEARCHED", (*registry._SEARCHED, "gc"))
    settings.METHODS.append("gc")
    request.addfinalizer(settings.METHODS.pop)
    write("train.fa", labelled_fasta({"poor": 0.3, "rich": 0.7}, 30))
    write("q.fa", ">one\nGGCCGCGCAG\n>two\nATATTTACGA\n")
    assert "gc   " in call("train", "train.fa", "--method", "gc,fisher").stderr
    found = rows(call("classify", "q.fa", "--method", "gc", "--scores").stdout)
    assert [row["class"] for row in found] == ["rich", "poor"]
    assert float(found[0]["score_rich"]) == pytest.approx(0.9 - 0.7, abs=0.02)
    compared = call(
        "compare",
        "q.fa",
        "--all",
        "--plot",
        "plot.svg",
        "--panel",
        "all",
        "--report",
        "report.html",
    )
    assert [row["gc"] for row in rows(compared.stdout)] == ["rich", "poor"]
    assert ">gc<" in Path("plot.svg").read_text()
    assert "gc" in [
        trial["method"] for trial in dnaclass.train("train.fa", auto=True).inspect()["tried"]
    ]


@pytest.mark.parametrize("method", ["euclid", "mahalanobis", "fisher", "lda", "qda", "bayes"])
@pytest.mark.parametrize("gc", [(0.47, 0.53), (0.42, 0.5, 0.58)], ids=["two", "three"])
def test_probabilities_and_curves_agree_with_scikit_learn(method, gc):
    classes = dict(zip("abc", gc, strict=False))
    model = dnaclass.train(
        labelled_fasta(classes, 40), method=method, k=4 if method == "bayes" else ()
    )
    test = labelled_fasta(classes, 50, seed=1)
    found = pd.DataFrame(model.classify(test, probabilities=True))
    chances, truth = found.filter(like="p_").to_numpy(), np.eye(len(gc)).repeat(50, axis=0)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances.max(axis=1), found.confidence, rtol=1e-6)
    if len(gc) == 2:
        chances, truth = chances[:, 1], truth[:, 1]
    measures = model.evaluate(test)
    assert measures["auroc"] == pytest.approx(roc_auc_score(truth, chances))
    assert measures["auprc"] == pytest.approx(average_precision_score(truth, chances))


def test_curves_of_many_records_come_from_the_same_sample_on_any_threads(monkeypatch):
    model = dnaclass.train(labelled_fasta({"a": 0.45, "b": 0.55}))
    test = labelled_fasta({"a": 0.45, "b": 0.55}, 2000, 60, seed=1)
    exact = model.evaluate(test)["auroc"]
    monkeypatch.setattr(evaluate, "_RANKED_CELLS", 3000)
    one, two = (model.evaluate(test, threads=threads)["auroc"] for threads in (1, 2))
    assert exact != one == two == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(
    "inputs", [[DATA / "training.fasta"], [DATA / "iris.csv", "--label-column", "Species"]]
)
def test_evaluate_says_when_records_were_trained_on(inputs):
    call("train", *inputs)
    done = call("evaluate", *inputs, "--format", "json")
    found = json.loads(done.stdout)
    assert found["trained_on"] == found["records"]
    assert "was trained on at least" in done.stderr


def test_new_records_are_not_said_to_be_trained_on():
    model = dnaclass.train(labelled_fasta({"a": 0.4, "b": 0.6}))
    assert model.evaluate(labelled_fasta({"a": 0.4, "b": 0.6}, seed=1))["trained_on"] == 0
