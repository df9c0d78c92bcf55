"""The textbook's working for the rules of means and covariances: formulas, matrices and tests."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dnaclass.families.gaussian import DenseScorer
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics import significance
from dnaclass.numerics.rules import ClassMetricRule, LinearMap, MatrixMap, Rule, SharedMetricRule
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.lazy import lazy

MOST_CELLS = 1_000_000  # in one set of matrices, which takes 40 MB as JSON
Facts = dict[str, Any]


def working_of(model: FittedModel) -> Facts:
    scorers = {name: each.scorer for name, each in model.classifiers.items()}
    rules = {name: each.rule for name, each in scorers.items() if isinstance(each, DenseScorer)}
    if not rules or model.anatomy.features != model.space.names:
        return {"formulas": {}, "covariances": None, "distances": None, "tests": {}}
    working = _Working(model, rules)
    return {
        "formulas": working.formulas(),
        "covariances": working.covariances(),
        "distances": working.distances(),
        "tests": working.tests(),
    }


@dataclass
class _Polynomial:
    """x' quadratic x + weights' x + constant, over some of the features."""

    weights: Floats
    constant: float
    quadratic: Floats | None = None

    def __sub__(self, other: "_Polynomial") -> "_Polynomial":
        one, two = self.quadratic, other.quadratic
        quadratic = None if one is None or two is None else one - two
        return _Polynomial(self.weights - other.weights, self.constant - other.constant, quadratic)

    def facts(self, names: list[str]) -> Facts:
        facts = {} if self.quadratic is None else {"quadratic": _square(names, self.quadratic)}
        constant = self.constant if math.isfinite(self.constant) else None  # from a prior of 0
        return {**facts, "weights": _named(names, self.weights), "constant": constant}


def _named(names: list[str], values: Floats) -> Facts:
    return dict(zip(names, values.tolist(), strict=True))


def _square(names: list[str], matrix: Floats) -> Facts:
    return {name: _named(names, row) for name, row in zip(names, matrix, strict=True)}


class _Working:
    """A model of format 1 has no `spread`, so what can be is recovered from its rules."""

    def __init__(self, model: FittedModel, rules: dict[str, Rule]) -> None:
        self.model, self.rules, self.anatomy = model, rules, model.anatomy
        self.spread, self.sizes = model.anatomy.spread, np.array(model.sizes, np.float64)
        self.own = next((r for r in rules.values() if isinstance(r, ClassMetricRule)), None)
        self.columns = self._used_columns()
        self.names = [self.anatomy.features[column] for column in self.columns]
        self.means = self.anatomy.means[:, self.columns]
        self.estimator = model.provenance.options.get("estimator", "moment")

    def _used_columns(self) -> Ints:
        if self.spread:
            return self.spread.columns
        return np.flatnonzero(self.anatomy.coefficients.any(axis=1))

    def _divisor(self, records: Any, means: int) -> Any:
        return records - means * (self.estimator != "mle")

    def _fits(self, matrices: int) -> bool:
        return matrices * len(self.columns) ** 2 <= MOST_CELLS

    def _precision(self, mapping: LinearMap) -> Floats:
        """S^-1 = W W'."""
        if isinstance(mapping, MatrixMap):
            matrix = mapping.matrix
        else:  # the other columns of W are 0
            matrix = mapping.then(1.0 * (np.arange(len(mapping.scale))[:, None] == self.columns))
        rows = matrix[self.columns].astype(np.float64)
        return rows @ rows.T

    @lazy
    def _precisions(self) -> Floats | None:
        if not (self.own and self._fits(len(self.sizes))):
            return None
        return np.array([self._precision(mapping) for mapping in self.own.mappings])

    @lazy
    def _class_covariances(self) -> Floats | None:
        if self._precisions is not None:
            return np.linalg.inv(self._precisions)
        scatters = self.spread.by_class if self.spread else None
        if scatters is None or self.sizes.min() < 2 or self.estimator in ("t", "mve"):
            return None
        return scatters / self._divisor(self.sizes, 1)[:, None, None]  # type: ignore[no-any-return]

    @property
    def _is_plain(self) -> bool:
        """Whether the rules' covariances are the ordinary sums of squares, divided."""
        return self.estimator in ("moment", "mle") and not self.anatomy.shrinkage

    @lazy
    def _scatters(self) -> Floats | None:
        if self.spread:
            return self.spread.by_class
        if not self._is_plain or self._class_covariances is None:
            return None
        freedoms = self._divisor(self.sizes, 1) * (self.sizes > 1)
        return self._class_covariances * freedoms[:, None, None]  # type: ignore[no-any-return]

    @lazy
    def _pooled(self) -> Floats | None:
        whitening = self.spread.whitening if self.spread else None
        if isinstance(rule := self.rules.get("mahalanobis"), SharedMetricRule):
            whitening = rule.mapping
        if whitening and self._fits(1):
            return np.linalg.inv(self._precision(whitening))
        if self._scatters is None or not self._is_plain:
            return None
        return self._scatters.sum(axis=0) / self._divisor(self.sizes.sum(), len(self.sizes))  # type: ignore[no-any-return]

    @lazy
    def _linear(self) -> list[_Polynomial]:
        """W(x) = m' S^-1 x - m' S^-1 m / 2, for each class."""
        if self.spread:
            solved = self.spread.solved_means[:, self.columns]
        elif self._pooled is not None:
            solved = np.linalg.solve(self._pooled, self.means.T).T
        else:  # these differ from the others by one term that is common to all classes
            variates = self.anatomy.coefficients[self.columns]
            solved = self.means @ variates @ variates.T
        return [_Polynomial(w, -float(w @ m) / 2) for w, m in zip(solved, self.means, strict=True)]

    def formulas(self) -> Facts:
        found = {name: self._formula(name, rule) for name, rule in self.rules.items()}
        if not any(each and each["form"] == "linear" for each in found.values()):
            found["pooled"] = self._functions("linear", self._linear, self.names)
        return found

    def _formula(self, method: str, rule: Rule) -> Facts | None:
        if isinstance(rule, ClassMetricRule):
            return self._quadratic(rule)
        if method == "fisher":
            return self._projection(rule)
        if method == "euclid":
            names = self.names if self.anatomy.selected else self.anatomy.features
            means = self.means if self.anatomy.selected else self.anatomy.means
            functions = [_Polynomial(mean, -float(mean @ mean) / 2) for mean in means]
            return self._functions("euclidean", functions, names)
        functions = [
            _Polynomial(each.weights, each.constant - offset / 2)
            for each, offset in zip(self._linear, rule.offsets.tolist(), strict=True)
        ]
        return self._functions("linear", functions, self.names)

    def _quadratic(self, rule: ClassMetricRule) -> Facts | None:
        if self._precisions is None:
            return None
        parts = zip(self._precisions, rule.means[:, self.columns], rule.offsets, strict=True)
        functions = [
            _Polynomial(-2 * a @ m, float(m @ a @ m + offset), a) for a, m, offset in parts
        ]
        return self._functions("quadratic", functions, self.names)

    def _functions(self, form: str, functions: list[_Polynomial], names: list[str]) -> Facts:
        """Between two classes, `difference` is positive for the first."""
        best = "least" if form == "quadratic" else "greatest"
        by_class = dict(zip(self.model.classes, (f.facts(names) for f in functions), strict=True))
        facts: Facts = {"form": form, "best": best, "functions": by_class}
        if form == "linear" and not self.spread and self._pooled is None:
            facts["less_a_common_term"] = True
        if len(functions) == 2:
            one, two = functions[:: 1 if best == "greatest" else -1]
            facts["difference"] = (one - two).facts(names)
        return facts

    def _projection(self, rule: SharedMetricRule) -> Facts:
        assert isinstance(rule.mapping, MatrixMap)
        matrix = rule.mapping.matrix
        centres = rule.centres + rule.origin @ matrix
        facts: Facts = {
            "form": "projection",
            "directions": [_named(self.names, each[self.columns]) for each in matrix.T],
            "centres": _named(self.model.classes, centres),
        }
        if centres.shape == (2, 1):
            facts |= {"direction": facts.pop("directions")[0], "threshold": float(centres.mean())}
        return facts

    def covariances(self) -> Facts:
        pooled, own = self._pooled, self._class_covariances
        squares = [_square(self.names, each) for each in ([] if own is None else own)]
        return {
            "pooled": None if pooled is None else _square(self.names, pooled),
            "classes": dict(zip(self.model.classes, squares, strict=False)) or None,
        }

    def distances(self) -> Facts | None:
        """Mahalanobis distances between the means, under the pooled covariance."""
        if len(self.sizes) ** 2 > MOST_CELLS:
            return None
        solved = np.array([each.weights for each in self._linear])
        products = (solved - solved[0]) @ (self.means - self.means[0]).T
        squares = products.diagonal() + products.diagonal()[:, None] - products - products.T
        np.fill_diagonal(squares, 0)
        return _square(self.model.classes, np.sqrt(np.maximum((squares + squares.T) / 2, 0)))

    def tests(self) -> Facts:
        sizes, scatters = self.sizes, self._scatters
        centres, kept = self._sphered_means()
        found: dict[str, significance.Significance | None] = {"wilks": None, "box_m": None}
        if len(sizes) == 2:
            found["hotelling"] = None
        if centres is not None:
            found["wilks"] = significance.wilks(centres, sizes, len(kept))
            if len(sizes) == 2:
                found["hotelling"] = significance.hotelling(centres, sizes, len(kept))
            if scatters is not None:
                found["box_m"] = significance.box_m(scatters[:, kept][:, :, kept], sizes)
        return {name: test and asdict(test) for name, test in found.items()}

    def _sphered_means(self) -> tuple[Floats | None, Ints]:
        """If the tests can be made; and which of the columns they cover."""
        kept = np.arange(len(self.columns))
        if self.spread and self.spread.within is not None:
            within, means = self.spread.within, self.spread.means
            kept = significance.testable_columns(within, means, self.sizes)
            return significance.sphered(means[:, kept], within[np.ix_(kept, kept)]), kept
        if not (self._is_plain and len(kept) and all(self.model.priors)):
            return None, kept
        divisor = self._divisor(self.sizes.sum(), len(self.sizes))
        return self.anatomy.means @ self.anatomy.coefficients / math.sqrt(divisor), kept
