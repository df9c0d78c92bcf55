"""The textbook's working for the rules of means and covariances: formulas, matrices and tests."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from dnaclass.learning.facts import FitSummary, Provenance
from dnaclass.learning.features import Space
from dnaclass.learning.scorer import Scorer
from dnaclass.methods.discriminant.moments import Scatter, independent_columns
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.lazy import lazy
from dnaclass.stats.rules import ClassMetricRule, LinearMap, MatrixMap, Rule, SharedMetricRule

_TOLERANCE = 1e-6  # a column that others determine to this share of its spread adds nothing


@dataclass
class Significance:
    statistic: float
    df: float | list[float]  # of chi-square, or both of F
    p: float


def testable_columns(within: Floats, means: Floats, sizes: Floats) -> Ints:
    """Without those that others determine, as the last k-mer's frequency is."""
    total = Scatter.of(within)
    total.add_rows(_weighted_gaps(means, sizes))
    return independent_columns(Scatter.of(within), total, np.arange(len(within)), _TOLERANCE)


def sphered(means: Floats, within: Floats) -> Floats | None:
    """The means where the scatter within classes is I. None if it is singular."""
    if _log_determinant(within) is None:
        return None
    return np.linalg.solve(np.linalg.cholesky(within), (means - means[0]).T).T


def _eigenvalues(centres: Floats, sizes: Floats) -> Floats:
    """Of W^-1 B, from `sphered` means. As in SPSS and SAS, priors have no say."""
    return np.linalg.svd(_weighted_gaps(centres, sizes), compute_uv=False) ** 2


def wilks(centres: Floats, sizes: Floats, width: int) -> Significance:
    """det(within) / det(total), of `sphered` means, with Rao's F as R's summary.manova has it."""
    log_lambda, between = -float(np.log1p(_eigenvalues(centres, sizes)).sum()), len(sizes) - 1
    squares = width**2 + between**2 - 5
    power = math.sqrt(((width * between) ** 2 - 4) / squares) if squares > 0 else 1.0
    records = float(sizes.sum()) - len(sizes) - (width - between + 1) / 2
    df = [width * between, records * power - (width * between - 2) / 2]
    ratio = math.expm1(-log_lambda / power) * df[1] / df[0]
    return Significance(math.exp(log_lambda), df, _beyond_f(ratio, df))


def hotelling(centres: Floats, sizes: Floats, width: int) -> Significance:
    """T squared between two `sphered` means, with its exact F."""
    count = float(sizes.sum())
    statistic = float(sizes.prod() / count * (count - 2) * np.sum((centres[0] - centres[1]) ** 2))
    df = [width, count - width - 1]
    return Significance(statistic, df, _beyond_f(statistic * df[1] / (width * (count - 2)), df))


def box_m(scatters: Floats, sizes: Floats) -> Significance | None:
    """M before its correction, with Box's chi-square (1949). None if a class's is singular."""
    from scipy.special import chdtrc

    classes, width, _ = scatters.shape
    freedoms = sizes - 1
    if freedoms.min() < width:
        return None
    own = [_log_determinant(each) for each in scatters / freedoms[:, None, None]]
    pooled = _log_determinant(scatters.sum(axis=0) / freedoms.sum())
    if pooled is None or None in own:
        return None
    statistic = max(0.0, float(freedoms @ (pooled - np.array(own))))
    shape = (2 * width**2 + 3 * width - 1) / (6 * (width + 1) * (classes - 1))
    correction = 1 - shape * ((1 / freedoms).sum() - 1 / freedoms.sum())
    df = width * (width + 1) * (classes - 1) // 2
    return Significance(statistic, df, float(chdtrc(df, statistic * correction)))


def _weighted_gaps(means: Floats, sizes: Floats) -> Floats:
    return (means - sizes @ means / sizes.sum()) * np.sqrt(sizes)[:, None]  # type: ignore[no-any-return]


def _log_determinant(matrix: Floats) -> float | None:
    """None if singular, as judged on the correlations so that units do not matter."""
    deviations = np.sqrt(matrix.diagonal())
    if not (len(matrix) and deviations.all()):
        return None
    roots = np.linalg.eigvalsh(matrix / np.outer(deviations, deviations))
    if roots.min() <= _TOLERANCE**2:
        return None
    return float(np.log(roots).sum() + 2 * np.log(deviations).sum())


def _beyond_f(ratio: float, df: list[float]) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(*df, ratio))


MOST_CELLS = 1_000_000  # in one set of matrices, which takes 40 MB as JSON
Facts = dict[str, Any]


class Described(Protocol):
    """What is needed of a model."""

    classes: list[str]
    sizes: list[int]
    priors: list[float]
    space: Space
    summary: FitSummary
    provenance: Provenance


def working_of(model: Described, scorers: dict[str, Scorer | None]) -> Facts:
    rules = {name: each.rule for name, each in scorers.items() if each}
    if not rules or model.summary.features != model.space.names:
        return {
            "formulas": {},
            "covariances": None,
            "distances": None,
            "canonical": [],
            "tests": {},
        }
    working = _Working(model, rules)
    return {
        "formulas": working.formulas(),
        "covariances": working.covariances(),
        "distances": working.distances(),
        "canonical": working.canonical(),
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
    """A model of format 1 kept no scatter matrices, so what can be is recovered from its rules."""

    def __init__(self, model: Described, rules: dict[str, Rule]) -> None:
        self.model, self.rules, self.summary = model, rules, model.summary
        self.kept, self.sizes = model.summary.scatters, np.array(model.sizes, np.float64)
        self.own = next((r for r in rules.values() if isinstance(r, ClassMetricRule)), None)
        weighed = np.flatnonzero(self.summary.coefficients.any(axis=1))
        self.columns: Ints = self.kept.columns if self.kept else weighed
        self.names = [self.summary.features[column] for column in self.columns]
        self.means = self.summary.means[:, self.columns]
        self.estimator = model.provenance.options.get("estimator", "moment")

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
        scatters = self.kept.by_class if self.kept else None
        if scatters is None or self.sizes.min() < 2 or self.estimator in ("t", "mve"):
            return None
        return scatters / self._divisor(self.sizes, 1)[:, None, None]  # type: ignore[no-any-return]

    @property
    def _is_plain(self) -> bool:
        """Whether the rules' covariances are the ordinary sums of squares, divided."""
        return self.estimator in ("moment", "mle") and not self.summary.shrinkage

    @lazy
    def _scatters(self) -> Floats | None:
        if self.kept:
            return self.kept.by_class
        if not self._is_plain or self._class_covariances is None:
            return None
        freedoms = self._divisor(self.sizes, 1) * (self.sizes > 1)
        return self._class_covariances * freedoms[:, None, None]  # type: ignore[no-any-return]

    @lazy
    def _pooled(self) -> Floats | None:
        whitening = self.kept.whitening if self.kept else None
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
        if self.kept:
            solved = self.kept.solved_means[:, self.columns]
        elif self._pooled is not None:
            solved = np.linalg.solve(self._pooled, self.means.T).T
        else:  # these differ from the others by one term that is common to all classes
            variates = self.summary.coefficients[self.columns]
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
            names = self.names if self.summary.selected else self.summary.features
            means = self.means if self.summary.selected else self.summary.means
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
        if form == "linear" and not self.kept and self._pooled is None:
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

    def canonical(self) -> list[Facts]:
        if (centres := self._sphered_means[0]) is None:
            return []
        roots = _eigenvalues(centres, self.sizes)[: len(self.sizes) - 1].tolist()
        return [
            {"eigenvalue": r, "correlation": math.sqrt(r / (1 + r)), "proportion": r / sum(roots)}
            for r in roots
            if r > _TOLERANCE**2 * max(1, roots[0])
        ]

    def tests(self) -> Facts:
        sizes, (centres, kept) = self.sizes, self._sphered_means
        of_means = {"wilks": wilks, "hotelling": hotelling} if len(sizes) == 2 else {"wilks": wilks}
        found: dict[str, Significance | None] = dict.fromkeys(["wilks", "box_m", *of_means])
        if centres is not None:
            found |= {name: test(centres, sizes, len(kept)) for name, test in of_means.items()}
            if self._scatters is not None:
                found["box_m"] = box_m(self._scatters[:, kept][:, :, kept], sizes)
        return {name: test and asdict(test) for name, test in found.items()}

    @lazy
    def _sphered_means(self) -> tuple[Floats | None, Ints]:
        """If the tests can be made; and which of the columns they cover."""
        kept = np.arange(len(self.columns))
        if self.kept and self.kept.within is not None:
            within, means = self.kept.within, self.kept.means
            kept = testable_columns(within, means, self.sizes)
            return sphered(means[:, kept], within[np.ix_(kept, kept)]), kept
        if not (self._is_plain and len(kept) and all(self.model.priors)):
            return None, kept
        divisor = self._divisor(self.sizes.sum(), len(self.sizes))
        return self.summary.means @ self.summary.coefficients / math.sqrt(divisor), kept
