"""Moments, shrinkage and leave-one-out against direct formulas, refits and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dnaclass.methods.discriminant.fit import RULES, GaussianFit, Recipe, leave_one_out
from dnaclass.methods.discriminant.moments import Moments
from dnaclass.runtime.arrays import product
from dnaclass.runtime.threads import single_threaded_blas
from dnaclass.settings import TrainOptions
from dnaclass.stats.calibration import POSTERIOR, fit_temperature
from dnaclass.stats.metrics import Agreement
from dnaclass.stats.rules import ClassMetricRule, MatrixMap


def normal_classes(count, width, classes, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    mixing = random.normal(size=(width, width))
    return random.normal(size=(count, width)) @ mixing + random.normal(size=(classes, width))[
        labels
    ], labels


def fit(features, labels, **options):
    classes, width = labels.max() + 1, features.shape[1]
    recipe = Recipe(
        TrainOptions(**options), np.full(classes, 1 / classes), np.ones(width, bool), False
    )
    return GaussianFit(Moments(classes, width, True).add(features, labels), recipe)


def pooled_covariance(features, labels):
    parts = [features[labels == c] - features[labels == c].mean(axis=0) for c in set(labels)]
    return sum(part.T @ part for part in parts) / (len(labels) - len(parts))


@given(st.lists(st.integers(0, 60), max_size=6), st.sampled_from([3, 90]))
def test_moments_merge_to_the_same_whatever_the_batches(cuts, width):
    features, labels = normal_classes(60, width, 3)
    features += 1e6
    merged = Moments(3, width, True)
    for rows in np.split(np.arange(60), sorted(cuts)):
        merged.merge(merged.empty_like().add(features[rows], labels[rows]))
    for label in range(3):
        own = features[labels == label]
        np.testing.assert_allclose(merged.means[label], own.mean(axis=0), rtol=1e-12)
        np.testing.assert_allclose(merged.scatters[label].matrix(), 19 * np.cov(own.T), atol=1e-5)


@pytest.mark.parametrize("count, width", [(30, 4), (12, 40), (400, 100)])
def test_shrunk_rules_follow_the_formula(count, width):
    features, labels = normal_classes(count, width, 2)
    queries, weight = features[:5] + 1, 0.3
    target = np.diag(np.diag(pooled_covariance(features, labels)))
    fitted = fit(features, labels, shrinkage=weight)
    for label in range(2):
        own = features[labels == label]
        shrunk = (1 - weight) * np.cov(own.T) + weight * target
        squared = (
            cdist(queries, [own.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(shrunk))[:, 0] ** 2
        )
        np.testing.assert_allclose(RULES["mahalanobis"](fitted).costs(queries)[:, label], squared)
        expected = squared + np.linalg.slogdet(shrunk)[1] + 2 * np.log(2)
        np.testing.assert_allclose(RULES["qda"](fitted).costs(queries)[:, label], expected)
    means = fitted.moments.means
    shrunk = (1 - weight) * pooled_covariance(features, labels) + weight * target
    direction = np.linalg.solve(shrunk, means[0] - means[1])
    along = (queries[:, None] - means) @ direction / np.linalg.norm(direction)
    np.testing.assert_allclose(RULES["fisher"](fitted).costs(queries), along**2, atol=1e-9)


def test_fisher_with_many_classes_measures_on_the_canonical_variates():
    features, labels = normal_classes(200, 6, 4)
    oracle = LinearDiscriminantAnalysis().fit(features, labels)
    points, centres = oracle.transform(features), oracle.transform(oracle.means_)
    variance = pooled_covariance(points, labels)[0, 0]
    expected = cdist(points, centres, "sqeuclidean") / variance
    np.testing.assert_allclose(RULES["fisher"](fit(features, labels)).costs(features), expected)


@pytest.mark.parametrize("method", [*RULES, "pooled"])
@pytest.mark.parametrize("estimator", ["moment", "mle"])
@pytest.mark.parametrize("classes, width", [(2, 3), (3, 4), (5, 2)])
def test_the_rank_one_update_equals_refitting(method, estimator, classes, width):
    features, labels = normal_classes(40, width, classes)
    features[classes] = features[0]  # two copies, which leave together
    options = {"estimator": estimator, "covariance": "pooled" if method == "pooled" else "class"}
    method = method.replace("pooled", "mahalanobis")
    left, copies = np.array([0, 1, 7]), np.array([2, 1, 1])
    queries = features[left] + 0.1
    whole = fit(features, labels, **options)
    found = leave_one_out(whole, method, features[left], labels[left], copies, queries)
    for row, query, costs in zip(left, queries, found, strict=True):
        kept = (features != features[row]).any(axis=1)
        expected = RULES[method](fit(features[kept], labels[kept], **options)).costs(query[None])[0]
        if method == "lda":  # only the differences between its costs mean anything
            costs, expected = costs - costs[0], expected - expected[0]
        np.testing.assert_allclose(costs, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("width, columns", [(3, 1), (3, 5), (259, 4), (259, 259)])
def test_a_rows_product_does_not_depend_on_its_neighbours(width, columns):
    random = np.random.default_rng(0)
    rows, matrix = random.normal(size=(500, width)), random.normal(size=(width, columns))
    with single_threaded_blas():  # as in every job
        whole = product(rows, matrix)
        for start, stop in [(0, 1), (7, 9), (5, 300), (191, 500)]:
            assert np.array_equal(product(rows[start:stop], matrix), whole[start:stop])
    np.testing.assert_allclose(whole, rows @ matrix, atol=1e-10)


@pytest.mark.parametrize("width", [4, 7])
def test_single_precision_distances_are_close_and_ignore_neighbours(width, both_ways):
    random = np.random.default_rng(0)
    rows, means = random.normal(size=(1100, width)), random.normal(size=(3, width))
    matrices = [np.triu(random.normal(size=(width, width - label))) for label in range(3)]
    precisions = [np.float32, np.float64, np.float32]
    mappings = [MatrixMap(m.astype(p)) for m, p in zip(matrices, precisions, strict=True)]
    rule = ClassMetricRule(means, mappings, np.arange(1.0, 4.0))
    whole = rule.costs(rows)
    expected = [(((rows - means[c]) @ matrices[c]) ** 2).sum(axis=1) + c + 1 for c in range(3)]
    np.testing.assert_allclose(whole.T, expected, rtol=1e-5)
    for start, stop in [(0, 1), (7, 9), (1001, 1100)]:
        assert np.array_equal(rule.costs(rows[start:stop]), whole[start:stop])


def test_decisions(both_ways):
    costs = np.array([[3, 1, 2], [1, 1 + 1e-13, 9], [np.nan] * 3, [np.inf, 5, 5.001]])
    decision = POSTERIOR.decide(costs, np.ones(4, int))
    assert decision.nearest.tolist() == [1, 0, -1, 1]
    assert decision.tied.tolist() == [False, True, False, False]
    odds = np.exp(-costs / 2)
    np.testing.assert_allclose(decision.confidence, odds.max(axis=1) / odds.sum(axis=1))


def test_the_fitted_sharpness_is_the_one_that_made_the_labels():
    random = np.random.default_rng(0)
    costs = random.normal(size=(20_000, 3)) * 100
    labels = np.argmax(-0.02 * costs + random.gumbel(size=costs.shape), axis=1)
    assert fit_temperature(costs, labels, 1e-4) == pytest.approx(0.02, rel=0.1)


def test_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.integers(0, 4, 300)
    calls = np.where(random.random(300) < 0.6, labels, random.integers(-1, 4, 300))
    found, named = Agreement.between(labels, calls, 4), {"labels": range(4)}
    assert found.accuracy == pytest.approx(metrics.accuracy_score(labels, calls))
    assert found.mcc == pytest.approx(metrics.matthews_corrcoef(labels, calls))
    assert found.macro_f1 == pytest.approx(
        metrics.f1_score(labels, calls, average="macro", **named)
    )
    assert found.precision == pytest.approx(
        metrics.precision_score(labels, calls, average=None, **named)
    )
    assert found.balanced_accuracy == pytest.approx(
        metrics.recall_score(labels, calls, average="macro", **named)
    )
    # R: prop.test(81, 263, correct = FALSE)$conf.int
    interval = Agreement(np.array([263]), np.array([263]), np.array([81])).accuracy_interval
    assert interval == pytest.approx((0.2552885, 0.3662096), abs=1e-6)


@pytest.mark.parametrize(("count", "width", "classes"), [(60, 3, 20), (40, 5, 20), (50, 120, 2)])
def test_many_classes_and_sparse_records_get_the_plain_distances(count, width, classes, both_ways):
    features, labels = normal_classes(count, width, classes)
    queries = features[:9] * (np.random.default_rng(0).random((9, width)) < 0.4)
    rule = RULES["qda"](fit(features, labels, shrinkage=0.3))
    parts = zip(rule.means, rule.mappings, strict=True)
    plain = [(((queries - m) @ each.then(np.eye(width))) ** 2).sum(axis=1) for m, each in parts]
    costs = rule.costs(queries)
    np.testing.assert_allclose(costs, np.transpose(plain) + rule.offsets, rtol=1e-11)
    assert np.array_equal(rule.costs(queries[4:5]), costs[4:5])
    assert np.isnan(rule.costs(np.full((1, width), np.nan))).all()


def test_fisher_on_many_rows_and_more_features_follows_the_formula():
    features, labels = normal_classes(300, 400, 2)
    fitted, pooled = fit(features, labels, shrinkage=0.01), pooled_covariance(features, labels)
    shrunk = 0.99 * pooled + 0.01 * np.diag(pooled.diagonal())
    direction = np.linalg.solve(shrunk, np.subtract(*fitted.moments.means))
    direction /= np.sqrt(direction @ shrunk @ direction)
    np.testing.assert_allclose(fitted.variates[0][:, 0], direction, atol=1e-10)


@pytest.mark.parametrize("weight", [0.5, 1e-5])
def test_large_fits_lose_few_digits_to_single_precision(weight):
    features, labels = normal_classes(700, 400, 2)
    exact, quick = (fit(features, labels, shrinkage=weight) for _ in range(2))
    quick._whiten.always_shrink = True  # as for k-mers
    assert RULES["mahalanobis"](quick).mappings[0].matrix.dtype == np.float32
    for method in ("fisher", "mahalanobis"):
        found, expected = (RULES[method](each).costs(features[:20]) for each in (quick, exact))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6 * expected.max())
