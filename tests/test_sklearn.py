"""DnaClassifier, by scikit-learn's own checks and beside its discriminants."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
from Bio import SeqIO
from conftest import DATA, random_dna
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from dnaclass.sklearn import DnaClassifier

with open(DATA / "training.fasta") as _file:
    RECORDS = list(SeqIO.parse(_file, "fasta"))
SEQUENCES, LABELS = [str(r.seq) for r in RECORDS], np.repeat(["A", "B"], 10)
IRIS = pd.read_csv(DATA / "iris.csv")
NUMBERS, SPECIES = IRIS.select_dtypes("number"), IRIS["Species"]


def test_check_estimator():
    results = check_estimator(DnaClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_probabilities_agree_with_scikit_learn():
    ours = make_pipeline(StandardScaler(), DnaClassifier(method="qda", estimator="mle"))
    theirs = QuadraticDiscriminantAnalysis(solver="eigen").fit(NUMBERS, SPECIES)
    found = ours.fit(NUMBERS, SPECIES).predict_proba(NUMBERS)
    assert found == pytest.approx(theirs.predict_proba(NUMBERS), abs=1e-9)


def test_leave_one_out_on_the_contest():
    calls = cross_val_predict(DnaClassifier(method="fisher"), SEQUENCES, LABELS, cv=LeaveOneOut())
    assert [RECORDS[i].id for i in np.flatnonzero(calls != LABELS)] == ["A4", "A17"]


def test_a_grid_search_over_a_pipeline():
    steps = make_pipeline(FunctionTransformer(lambda rows: rows[["dna"]]), DnaClassifier())
    grid = {"dnaclassifier__k": np.arange(1, 3), "dnaclassifier__method": ["euclid", "bayes"]}
    search = GridSearchCV(steps, grid, cv=2, scoring="roc_auc", error_score="raise")
    assert search.fit(pd.DataFrame({"dna": SEQUENCES, "x": 1}), LABELS).best_score_ > 0.9


@pytest.mark.parametrize(
    "classes",
    [[10, 9], [True, False], [2.0, -1.0], ["a", "A"], ["unclassified", "x;y;z"], ["a b", "a_b"]],
)
def test_labels_come_back_as_they_were_given(classes):
    labels = np.repeat(classes, 10)
    fitted = DnaClassifier(method="mahalanobis").fit(RECORDS, labels)
    calls = pickle.loads(pickle.dumps(fitted)).predict(pd.Series(SEQUENCES))
    assert calls.dtype == labels.dtype and calls.tolist() == labels.tolist()
    assert (
        fitted.classes_[fitted.predict_proba(SEQUENCES).argmax(axis=1)].tolist() == calls.tolist()
    )


def test_a_record_with_no_data_gets_the_priors():
    fitted = DnaClassifier(method="lda", prior={1: 0.25, 2: 0.75}).fit(
        SEQUENCES, [1] * 10 + [2] * 10
    )
    assert fitted.predict_proba(["NNN", None]).tolist() == [[0.25, 0.75]] * 2
    assert fitted.predict(["NNN"]).tolist() == [2]


def test_every_column_is_a_feature():
    table = pd.DataFrame({"id": range(20), "length": np.arange(20) % 3})
    assert len(DnaClassifier().fit(table, LABELS).model_.space.names) == 2


def test_priors_in_order_and_no_warning_of_options_left_alone(caplog):
    DnaClassifier().fit(NUMBERS, SPECIES)
    assert not caplog.records
    fitted = DnaClassifier(method="lda", prior=[0.5, 0.3, 0.2]).fit(NUMBERS, SPECIES)
    assert list(fitted.model_.priors) == pytest.approx([0.5, 0.3, 0.2])


def test_decisions_are_the_log_odds_of_scikit_learn():
    ours, theirs = DnaClassifier(method="qda", estimator="mle"), QuadraticDiscriminantAnalysis()
    pair = NUMBERS[:100], SPECIES[:100]
    expected = theirs.fit(*pair).decision_function(NUMBERS)
    assert ours.fit(*pair).decision_function(NUMBERS) == pytest.approx(expected)
    logs = theirs.fit(NUMBERS, SPECIES).predict_log_proba(NUMBERS)
    found = ours.fit(NUMBERS, SPECIES).decision_function(NUMBERS)
    assert found[:, 0] == pytest.approx(logs[:, 0] - np.logaddexp(logs[:, 1], logs[:, 2]))


@pytest.mark.parametrize("each", [1, 2, 10])
def test_sequences_are_fitted_as_by_auto_however_few(each):
    few = SEQUENCES[10 - each : 10 + each], LABELS[10 - each : 10 + each]
    fitted = DnaClassifier().fit(*few)
    assert fitted.model_.is_forced_choice == (each < 3)
    odds = fitted.decision_function([*SEQUENCES, "NNN"])
    assert odds[-1] == 0
    assert (odds > 0).tolist() == (fitted.predict([*SEQUENCES, "NNN"]) == "B").tolist()


def test_named_models_and_numbers_are_not_searched():
    for named in {"k": 2}, {"method": "lda"}, {"auto": False}:
        assert DnaClassifier(**named).fit(SEQUENCES, LABELS).model_.is_forced_choice
    assert DnaClassifier().fit(NUMBERS, SPECIES).model_.is_forced_choice


def test_groups_share_a_fold():
    rng, donors = random.Random(0), np.repeat(np.arange(40), 5)
    words = [random_dna(8, rng=rng) for _ in range(40)]
    reads = ["".join(random_dna(15, rng=rng) + words[d] for _ in range(3)) for d in donors]
    for X, model in (
        (reads, DnaClassifier(k=8)),
        (np.eye(40)[donors], DnaClassifier(method="euclid")),
    ):
        scores = [
            model.fit(X, donors % 2, groups).model_.validation.scored[model.model_.primary].accuracy
            for groups in (None, donors)
        ]
        assert scores[0] > 0.9 and scores[1] < 0.7
