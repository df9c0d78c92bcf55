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
    named = _parsed(prior) if isinstance(prior, str) else prior
    if set(named) != set(classes):
        raise DnaclassError(
            f"--prior must name each class once: it has {some(named)}; the classes are "
            f"{some(classes, 10)}."
        )
    priors = np.array([named[name] for name in classes], np.float64)
    if not (priors > 0).all() or not math.isclose(priors.sum(), 1, abs_tol=0.011):
        raise UsageError("--prior needs positive numbers that add up to 1.")
    return priors / priors.sum()  # type: ignore[no-any-return]


def _parsed(text: str) -> dict[str, float]:
    try:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise UsageError(f"--prior takes proportional, equal or A=0.3,B=0.7, not {text}.") from None
