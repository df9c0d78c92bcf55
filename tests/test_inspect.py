"""The working that `inspect` shows agrees with R, and its formulas are the rules that classify."""

import json

import numpy as np
import pandas as pd
import pytest
from command import call
from conftest import DATA, EXPECTED, ROOT, labelled_fasta, run, write

import dnaclass

SETS = {
    "contest": ("training.fasta", {}),
    "drought": ("drought.csv", {}),
    "iris": ("iris.csv", {"label_column": "Species"}),
}
FROM_R = [line.split("\t") for line in (EXPECTED / "working.tsv").read_text().splitlines()]
METHODS = ["euclid", "mahalanobis", "fisher", "lda", "qda"]


def trained(name, **options):
    return dnaclass.train(DATA / SETS[name][0], folds=2, **SETS[name][1], **options)


def numbers(node):
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return [number for child in children for number in numbers(child)]
    return [node]


def checked_against_r(facts):
    first, covariances = facts["classes"][0], facts["covariances"]
    return {
        **facts["tests"],
        "pooled": covariances["pooled"],
        "first_covariance": covariances["classes"] and covariances["classes"][first],
        "distances": facts["distances"][first],
    }


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("name", SETS)
def test_tests_covariances_and_distances_are_those_of_r(name, method):
    model = trained(name, method=method)
    expected = {key: list(map(float, text.split())) for at, key, text in FROM_R if at == name}
    found = checked_against_r(model.inspect())
    assert found.keys() == expected.keys()
    for key in expected:
        assert numbers(found[key]) == pytest.approx(expected[key], rel=1e-6, abs=0), key
    model.summary.scatters = None  # as in format 1, where lda kept no covariance
    found = {key: each for key, each in checked_against_r(model.inspect()).items() if each}
    lost = {"box_m", "pooled", "first_covariance"} if method == "lda" else set()
    assert found.keys() == expected.keys() - lost
    for key in found:
        assert numbers(found[key]) == pytest.approx(expected[key], rel=1e-6, abs=0), key


def value(function, table):
    x = table[list(function["weights"])].to_numpy()
    total = x @ numbers(function["weights"]) + function["constant"]
    if "quadratic" in function:
        total += np.einsum("ri,ij,rj->r", x, pd.DataFrame(function["quadratic"]), x)
    return total


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("contest", {}),
        ("contest", {"k": 3, "covariance": "pooled"}),
        ("contest", {"k": 3, "select": 5}),
        ("drought", {"prior": "Have=0.3,No=0.7", "estimator": "t"}),
        ("iris", {"estimator": "mle", "shrinkage": 0.2}),
    ],
)
def test_each_formula_gives_the_scores_of_its_rule(name, options):
    model, path = trained(name, method=METHODS, **options), DATA / SETS[name][0]
    if name == "contest":
        table = pd.DataFrame(dict(dnaclass.features_of(path, k=options.get("k", ()))))
    else:
        table = pd.read_csv(path)
    for method, rule in model.inspect()["formulas"].items():
        calls = model.classify(path, method=method, scores=True)
        scores = np.column_stack([calls[f"score_{each}"] for each in model.classes])
        costs = -2 * np.log(scores) if method in ("lda", "qda") else scores**2
        if method == "fisher":
            directions = pd.DataFrame(rule.get("directions") or [rule["direction"]])
            points = table[directions.columns].to_numpy() @ directions.to_numpy().T
            found = ((points[:, None] - np.array([*rule["centres"].values()])) ** 2).sum(axis=2)
        else:
            found = np.column_stack([value(each, table) for each in rule["functions"].values()])
            found *= -2 if rule["best"] == "greatest" else 1
        np.testing.assert_allclose(found - found[:, :1], costs - costs[:, :1], 1e-6, 1e-6)
        if len(model.classes) == 2:
            side = (
                points[:, 0] - rule["threshold"]
                if method == "fisher"
                else value(rule["difference"], table)
            )
            assert [model.classes[int(each < 0)] for each in side] == list(calls["nearest"])


def test_the_contest_shows_the_textbooks_numbers():
    shown = run("inspect").stdout
    assert "unit vector (0.347878, -0.070327, 0.934898)" in shown
    assert "w(x) = 35.5686*na - 7.19056*nt + 95.588*ng - 31.1338" in shown
    assert "Box's M 25.0049" in shown and "76.4% to 99.1%" in shown
    facts = json.loads(call("inspect", "--format", "json").stdout)
    assert facts["held_out"]["euclid"]["interval"] == pytest.approx([0.763869, 0.991119], abs=1e-6)


def test_after_selection_the_selected_features_are_shown():
    call("train", "-k", "3", "--select", "5", "--folds", "2")
    facts = json.loads(call("inspect", "--format", "json").stdout)
    assert list(facts["top_features"]) == list(facts["selected"])
    assert facts["tests"]["wilks"]["statistic"] == pytest.approx(min(facts["selected"].values()))
    header = call("inspect").stdout.splitlines()[0].split()
    assert header[4::2] == list(facts["selected"])


def test_tests_skip_dependent_columns_and_say_when_records_are_too_few():
    write("many.fa", labelled_fasta({"low": 0.4, "high": 0.6}, count=40))
    tests = dnaclass.train("many.fa", k=1, method="lda").inspect()["tests"]
    plain = dnaclass.train("many.fa", method="lda").inspect()["tests"]
    assert numbers(tests) == pytest.approx(numbers(plain), rel=1e-6, abs=0)
    call("train", "-k", "3", "--folds", "2")
    assert "No tests of significance" in call("inspect").stdout


def test_names_stay_text_in_formulas_and_a_prior_of_zero_is_shown():
    table = pd.read_csv(DATA / "iris.csv").rename(columns={"Petal.Width": "50%_$x"})
    table.to_csv("odd.csv", index=False)
    prior = "setosa=0,versicolor=0.5,virginica=0.5"
    call("train", "odd.csv", "--label-column", "Species", "--method", "lda", "--prior", prior)
    page = call("inspect", "--format", "latex").stdout
    assert r"\text{50\%\_\$x}" in page and r"- \infty" in page
    facts = json.loads(call("inspect", "--format", "json").stdout)
    assert facts["formulas"]["lda"]["functions"]["setosa"]["constant"] is None


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "models").glob("*.dnaclass")), ids=lambda p: p.stem
)
def test_released_models_can_be_inspected(path):
    facts = json.loads(call("inspect", path, "--format", "json").stdout)
    assert bool(facts["formulas"]) == ("dense" in path.name or "table" in path.name)
    assert "Primary method" in call("inspect", path).stdout


def test_a_model_of_many_classes_is_the_same_once_saved():
    shares = {f"c{number}": 0.3 + number / 50 for number in range(20)}
    write("many.fa", labelled_fasta(shares, count=6) + labelled_fasta({"pair": 0.5}, count=2))
    model = dnaclass.train("many.fa", method="qda", folds=2)
    model.save("many.dnaclass")
    loaded = dnaclass.load("many.dnaclass")
    one, two = (each.classify("many.fa", scores=True)["score_pair"] for each in (model, loaded))
    assert np.array_equal(one, two)
    one, two = (numbers(each.inspect()["covariances"]) for each in (model, loaded))
    assert one == pytest.approx(two, rel=1e-9)
