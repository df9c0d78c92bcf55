"""LDA and QDA against R's MASS, and the other estimators against their definitions."""

import json

import numpy as np
import pandas as pd
import pytest
from command import buffers, call, refusal
from conftest import DATA, EXPECTED, rows, run

import dnaclass

LINES = [json.loads(line) for line in (EXPECTED / "mass.jsonl").read_text().splitlines()]
SETS = {
    "drought": (["drought.csv", "drought-new.csv"], {}),
    "iris": (["iris.csv"], {"label_column": "Species"}),
    "contest": (["training.fasta", "artificial.fasta"], {}),
}
IRIS = pd.read_csv(DATA / "iris.csv")


def scores(table, classes):
    return np.column_stack([table[f"score_{name}"] for name in classes])


def trained(table, **options):
    table.to_csv("table.csv", index=False)
    return dnaclass.train("table.csv", label_column="Species", **options)


@pytest.mark.parametrize("line", LINES, ids=lambda x: f"{x['data']}-{x['method']}-{x['estimator']}")
def test_every_line_of_mass(line):
    files, options = SETS[line["data"]]
    paths, classes = [DATA / name for name in files], line["classes"]
    model = dnaclass.train(
        paths[0],
        method=line["method"],
        estimator=line["estimator"],
        prior=dict(zip(classes, line["prior"], strict=True)),
        folds=2 if line["estimator"] == "t" else "loo",
        keep_held_out=True,
        **options,
    )
    margin = 1e-6
    if line["estimator"] == "t":  # R stops its iteration early
        margin = 0.09 if (line["data"], line["method"]) == ("contest", "qda") else 0.02
    found = scores(model.classify(paths, scores=True), classes)
    np.testing.assert_allclose(found, line["posterior"], rtol=0, atol=margin)
    if line["estimator"] == "t":
        return
    held_out = scores(model.held_out_table(), classes)
    np.testing.assert_allclose(held_out, line["leave_one_out_posterior"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(model.summary.means, line["means"], rtol=1e-8)
    if "scaling" in line:
        scaling = np.array(list(model.inspect()["coefficients"].values()))
        signs = np.sign(scaling[0] * line["scaling"][0])
        np.testing.assert_allclose(scaling * signs, line["scaling"], rtol=1e-6)
        assert model.inspect()["proportion_of_trace"] == pytest.approx(line["proportion_of_trace"])


def test_the_drought_forecast():
    run("train", DATA / "drought.csv", "--method", "lda", "--method", "qda")
    for method, label, confidence, found in [("lda", "No", 0.7883, 5), ("qda", "Have", 0.8203, 6)]:
        (row,) = rows(run("classify", DATA / "drought-new.csv", "--method", method).stdout)
        assert (row["id"], row["class"], row["length"]) == ("this-year", label, "")
        assert float(row["confidence"]) == pytest.approx(confidence, abs=5e-5)
        done = run("evaluate", DATA / "drought.csv", "--method", method, "--format", "json")
        confusion = json.loads(done.stdout)["confusion"]
        assert (confusion["Have"]["Have"], confusion["No"]["No"]) == (found, 8)


def test_iris_rows_that_lda_gets_wrong():
    assert trained(IRIS, method="lda").validation.fitted["lda"].wrong_ids == ["71", "84", "134"]


def test_stepwise_order_on_iris():
    selected = trained(IRIS, select=4).inspect()["selected"]
    assert list(selected) == ["Petal.Length", "Sepal.Width", "Petal.Width", "Sepal.Length"]
    assert list(selected.values()) == pytest.approx([0.05863, 0.03688, 0.02498, 0.02344], abs=5e-6)


@pytest.mark.parametrize("method", ["euclid", "mahalanobis", "fisher", "qda"])
def test_selecting_equals_training_on_those_columns(method):
    selected = trained(IRIS, select=2, method=method)
    named = trained(IRIS, columns="Sepal.Width,Petal.Length", method=method)
    one, two = (scores(m.classify("table.csv", scores=True), m.classes) for m in (selected, named))
    np.testing.assert_allclose(one, two, atol=1e-7)


def test_selection_is_redone_in_each_fold():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1000))).add_prefix("x")
    model = trained(noise.assign(Species=["a", "b"] * 20), select=8, method="lda", folds=10)
    assert model.validation.fitted["lda"].accuracy == 1
    assert model.validation.scored["lda"].accuracy < 0.75


def test_mve_resists_gross_errors():
    accuracy = {"mve": [], "moment": []}
    for seed in range(10):
        random, table = np.random.default_rng(seed), IRIS.copy()
        spoiled = random.choice(150, 15, replace=False)
        table.iloc[spoiled, :4] += random.normal(0, 20, (15, 4))
        for estimator, found in accuracy.items():
            model = trained(table, method="lda", estimator=estimator, seed=seed, folds=2)
            right = model.classify("table.csv")["nearest"] == table["Species"]
            found.append(right.drop(spoiled).mean())
    assert np.mean(accuracy["mve"]) >= 0.95
    assert np.mean(accuracy["moment"]) < 0.9


@pytest.mark.parametrize("method", ["lda", "qda", "mahalanobis", "fisher"])
def test_units_offsets_and_dependent_columns_change_nothing(method):
    plain = scores(
        trained(IRIS, method=method).classify("table.csv", scores=True), IRIS.Species.unique()
    )
    table = IRIS.copy()
    table.iloc[:, :4] = table.iloc[:, :4] * [1e-9, 1e6, 1, 1] + [0, 0, 1e5, 0]
    model = trained(table.assign(same=0.1, sum=table.iloc[:, 2] + table.iloc[:, 3]), method=method)
    found = scores(model.classify("table.csv", scores=True), model.classes)
    np.testing.assert_allclose(found, plain, atol=1e-6)
    assert not model.summary.shrinkage
    assert any("same, sum" in note.text for note in model.notes)


AWKWARD = {
    "small group": IRIS.iloc[[0, 1, 2, *range(50, 150)]],
    "lone record": IRIS.iloc[[0, *range(50, 150)]],
    "constant within groups": IRIS.assign(code=np.repeat([1, 2, 3], 50)),
    "constant in one class": IRIS.assign(x=np.r_[[7] * 50, np.arange(100) % 11] / 10),
    "one record a class": IRIS.iloc[[0, 50, 100]],
    "identical records": IRIS.iloc[[0, 0, 0, 50, 50, 50]],
}


@pytest.mark.parametrize("estimator", ["moment", "mle", "t", "mve"])
@pytest.mark.parametrize("case", AWKWARD)
def test_where_r_stops_a_fit_is_made_and_reported(case, estimator):
    methods = ["euclid", "mahalanobis", "fisher", "lda", "qda"]
    model = trained(AWKWARD[case], method=methods, estimator=estimator, folds=3)
    assert any("Shrinkage" in note.text or "one record" in note.text for note in model.notes)
    for method in methods:
        found = model.classify("table.csv", method=method, scores=True)
        assert np.isfinite(scores(found, model.classes)).all()
        assert (found["nearest"] == AWKWARD[case]["Species"]).mean() > 0.8
    model.save("awkward.dnaclass")
    assert dnaclass.load("awkward.dnaclass").classes == model.classes
    assert "Mahalanobis distance" in call("inspect", "awkward.dnaclass").stdout


@pytest.mark.parametrize(("method", "row_71"), [("lda", 0.1268872), ("qda", 0.1781812)])
def test_a_prior_of_zero_rules_its_class_out_as_in_r(method, row_71):
    """R: predict(lda(Species ~ ., iris, prior = c(0, 0.3, 0.7)))$posterior[71, ]"""
    prior = {"setosa": 0, "versicolor": 0.3, "virginica": 0.7}
    model = trained(IRIS, method=[method, "fisher"], prior=prior, folds="loo")
    found = scores(model.classify("table.csv", method=method, scores=True), model.classes)
    assert not found[:, 0].any() and found[70] == pytest.approx([0, row_71, 1 - row_71], abs=1e-6)
    assert model.validation.fitted["fisher"].wrong_ids == ["71", "84", "134"]


@pytest.mark.parametrize(
    ("prior", "row", "from_r"),
    [
        (None, 0, [8.06179978, -0.300420621]),
        ("1/3,1/3,1/3", 149, [-4.68315426, -0.332033811]),
        ([0.6, 0.3, 0.1], 0, [4.63353024, -0.130973001]),
    ],
)
def test_discriminants_are_those_of_predict(prior, row, from_r):
    model = trained(IRIS[::-1], method="lda", prior=prior)
    found = model.classify(DATA / "iris.csv", discriminants=True)
    signs = np.sign([found["LD1"][0], -found["LD2"][0]])
    assert signs * [found["LD1"][row], found["LD2"][row]] == pytest.approx(from_r)
    canonical = pd.DataFrame(model.inspect()["canonical"])  # on which priors have no say
    assert [*canonical.eigenvalue] == pytest.approx([32.1919292, 0.28539104])
    assert [*canonical.correlation] == pytest.approx([0.98482089, 0.47119702])
    assert [*canonical.proportion] == pytest.approx([0.991212605, 0.008787395])


def test_a_released_model_gives_discriminants_and_canonical_statistics():
    old = dnaclass.load(EXPECTED.parent / "models" / "format1-table.dnaclass")
    assert [axis["eigenvalue"] for axis in old.inspect()["canonical"]] == pytest.approx([3.129706])
    found = old.classify(DATA / "drought.csv", discriminants=True)["LD1"]
    assert (6 * found[:6].var() + 8 * found[6:].var()) / 12 == pytest.approx(1)


def test_a_factor_gives_treatment_dummies():
    """R: lda(Species ~ Sepal.Length + soil), with the last level in the last rows alone."""
    table = IRIS.assign(soil=["none", "Sand", "none"] * 48 + ["clay"] * 6)
    with buffers(512):
        model = trained(table, method="lda", columns="Sepal.Length,soil")
    scaling = model.inspect()["coefficients"]
    assert [*scaling] == ["Sepal.Length", "soil[none]", "soil[Sand]"]
    assert [abs(each[0]) for each in scaling.values()] == pytest.approx(
        [1.91532611, 1.46804162, 1.40204599]
    )
    model.save("model.dnaclass")
    new = pd.DataFrame({"soil": ["Sand", None], "Sepal.Length": [4.9, 5]})
    found = dnaclass.load("model.dnaclass").classify(new)
    assert found["confidence"][0] == pytest.approx(model.classify(table)["confidence"][1])
    assert found["note"][1] == "no-data"
    new.assign(soil=["Sand", "peat"]).to_csv("new.csv", index=False)
    assert "(line 3): 'peat' is a new level of soil" in refusal("classify", "new.csv")
    with pytest.raises(dnaclass.DnaclassError, match="tag is no factor, with 150 levels"):
        trained(table.assign(tag=[f"t{n}" for n in range(150)]), columns="Sepal.Length,tag")


def test_fractions_and_priors_in_sorted_order():
    train = "train", DATA / "iris.csv", "--label-column", "Species", "--method", "lda"
    said = call(*train, "--holdout", "1/3", "--prior", "1/2,1/4,1/4").stderr
    assert "setosa=0.5, versicolor=0.25" in said
    assert dnaclass.load("model.dnaclass").inspect()["held_out"]["lda"]["records"] == 50
    assert "each of setosa, versicolor" in refusal(*train, "--prior", "1/2,1/2", status=2)
    assert "between 0 and 1" in refusal(*train, "--holdout", "1/0", status=2)
