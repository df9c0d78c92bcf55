"""The classes' prior probabilities."""

import math
from collections.abc import Mapping

import numpy as np

from dnaclass.errors import DnaclassError, UsageError, some
from dnaclass.runtime.arrays import Floats, Ints


def class_priors(prior: str | Mapping[str, float], classes: list[str], sizes: Ints) -> Floats:
    if prior == "proportional":
        return sizes / sizes.sum()  # type: ignore[no-any-return]
    if prior == "equal":
        return np.full(len(classes), 1 / len(classes))
    named = _parsed(prior) if isinstance(prior, str) else {str(k): v for k, v in prior.items()}
    if set(named) != set(classes):
        raise DnaclassError(
            f"--prior must name each class once: it has {some(named)}; the classes are "
            f"{some(classes, 10)}."
        )
    priors = np.array([named[name] for name in classes], np.float64)
    if not (priors >= 0).all() or not math.isclose(priors.sum(), 1, abs_tol=0.011):
        raise UsageError("--prior needs numbers of 0 or more that add up to 1.")
    return priors / priors.sum()  # type: ignore[no-any-return]


def _parsed(text: str) -> dict[str, float]:
    def number(value: str) -> float:
        above, _, below = value.partition("/")
        return float(above) / float(below or 1)

    try:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return {name.strip(): number(value) for name, value in pairs}
    except (ValueError, ZeroDivisionError):
        raise UsageError(f"--prior takes proportional, equal or A=1/3,B=2/3, not {text}.") from None
