"""A scikit-learn estimator. It needs the extra `sklearn`."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError(
        "dnaclass.sklearn needs scikit-learn 1.6 or later: pip install 'scikit-learn>=1.6'"
    ) from error

from dnaclass import api
from dnaclass.errors import DnaclassError, TooFewError
from dnaclass.io.sources import GIVEN_TABLE, Frame, cell_text, named_sequences
from dnaclass.io.stream import Source
from dnaclass.jobs.classify import Classification
from dnaclass.learning.predictor import Predictions
from dnaclass.runtime.arrays import Array, Floats
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions, Lengths, TrainOptions

_PLAIN = re.compile(r"-?[^\W_]+(?:[-. ][^\W_]+)*")
_RESERVED = {"id", "class", "label", "unnamed: 0", UNCLASSIFIED}


@dataclass(kw_only=True, eq=False, repr=False)
class DnaClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies sequences or rows of numbers. The parameters are the options of `train`.

    X is a list, array, Series or one-column table of sequences (strings, or Biopython's Seq or
    SeqRecord), or else numbers of shape (records, features). After `fit`, `classes_` are the
    sorted labels and `model_` is the `dnaclass.Model`.
    """

    auto: bool | None = None  # by default on sequences, unless other parameters name a model
    task: str | None = None
    k: Lengths = ()
    gapped: str | Sequence[str] = ()
    positional: Lengths = ()
    strand: str | None = None
    fragment: int | None = None
    method: str | Sequence[str] = ()
    covariance: str = "class"
    prior: str | Mapping[Any, float] | Sequence[float] = "proportional"
    estimator: str = "moment"
    nu: float = 5.0
    tol: float = 1e-4
    shrinkage: float | None = None
    select: int | None = None
    folds: int | str | None = None
    holdout: float | None = None
    outlier_rate: float | None = None
    seed: int = 0
    threads: int | None = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Records with equal `groups` share a fold, wherever training holds records out."""
        options = self._options()
        if (sequences := _sequences_in(X)) is None:
            numbers, y = validate_data(self, X, y, dtype=np.float64)
            source, options["columns"] = self._table(numbers), self._columns()
        else:
            for stale in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(stale, None)
            source, y = named_sequences(_ids(sequences), sequences), column_or_1d(y, warn=True)
            check_consistent_length(sequences, y)
        if y.dtype == object and not all(map(cell_text, y)):
            raise ValueError("y holds None, NaN or empty text, which are no labels.")
        check_classification_targets(y)
        if groups is not None:
            check_consistent_length(y, groups := column_or_1d(groups))
            options["groups"] = dict(zip(_ids(groups), map(cell_text, groups), strict=True))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("training needs two classes or more, but y has only one class.")
        names = _plain_names([str(label) for label in self.classes_], "class ")
        if isinstance(self.prior, Mapping):
            name_of = dict(zip(self.classes_.tolist(), names, strict=True))
            options["prior"] = {name_of.get(k, str(k)): p for k, p in self.prior.items()}
        elif not isinstance(self.prior, str):
            check_consistent_length(names, self.prior)
            options["prior"] = dict(zip(names, self.prior, strict=True))
        options["labels"] = [names[code] for code in codes]
        is_open = sequences is not None and not TrainOptions(**options).names_a_model
        with _as_value_errors():
            try:
                self.model_ = api.train(source, **dict[str, Any](auto=is_open) | options)
            except TooFewError:  # unless --auto was asked for, the textbook's rules still fit
                self.model_ = api.train(source, **options)
        # A class with no usable record is missing from the model.
        place_of = {name: place for place, name in enumerate(names)}
        self._places = {name: place_of[name] for name in self.model_.classes}
        return self

    def _options(self) -> dict[str, Any]:
        """Those that were set, since training warns of any that is given and has no effect."""
        usual = DnaClassifier().get_params()
        return {
            name: value.item() if isinstance(value, np.generic) else value  # from a NumPy grid
            for name in usual
            if (value := getattr(self, name)) is not None and str(value) != str(usual[name])
        }

    def predict(self, X: Any) -> Array:
        """The nearest class, which is never refused. With no data, it is the likeliest a priori."""
        nearest = self._predicted(X, lambda found: found.nearest)
        nearest[nearest < 0] = np.argmax(self.model_.priors)
        return self.classes_[[*self._places.values()]][nearest]

    def predict_proba(self, X: Any) -> Floats:
        """Shape (records, classes), in the order of `classes_`. With no data, the priors."""
        known = self._predicted(X, lambda found: found.probabilities(slice(None)))
        return self._by_class(known, self.model_.priors, 0.0)

    def decision_function(self, X: Any) -> Floats:
        """Finite log-odds: of `classes_[1]` among two, else of shape (records, classes)."""
        known = self._predicted(X, Predictions.log_odds)
        odds = np.nan_to_num(self._by_class(known, logit(self.model_.priors), -np.inf))
        return odds[:, 1] if len(self.classes_) == 2 else odds

    def _by_class(self, known: Floats, without_data: Any, unlearnt: float) -> Floats:
        known[np.isnan(known).any(axis=1)] = without_data
        values = np.full((len(known), len(self.classes_)), unlearnt)
        values[:, [*self._places.values()]] = known
        return values

    def _predicted(self, X: Any, value: Callable[[Predictions], Array]) -> Array:
        check_is_fitted(self, "model_")
        if hasattr(self, "n_features_in_"):
            source = self._table(validate_data(self, X, reset=False, dtype=np.float64))
        elif (sequences := _sequences_in(X)) is not None:
            source = named_sequences(_ids(sequences), sequences)
        else:
            raise ValueError("this DnaClassifier was fitted on sequences, but X holds none.")
        with _as_value_errors():
            options = ClassifyOptions(probabilities=True, keep_outliers=True, threads=self.threads)
            job = Classification(self.model_, options)
            return np.concatenate([*job.stream([source], lambda calls: value(calls.predictions))])

    def _columns(self) -> list[str]:
        names = getattr(self, "feature_names_in_", [""] * self.n_features_in_)
        return _plain_names(list(names), "V")

    def _table(self, numbers: Floats) -> Source:
        frame = Frame(self._columns(), list(numbers.T), _ids(numbers))
        return Source(GIVEN_TABLE, batches=frame.batches())


def _plain_names(names: list[str], stem: str) -> list[str]:
    """The names, if training would keep them as they are. Else they are numbered."""
    folded = {name.casefold() for name in names}
    is_plain = all(name.isascii() and _PLAIN.fullmatch(name) for name in names)
    if is_plain and len(folded) == len(names) and not folded & _RESERVED:
        return names
    return [f"{stem}{number + 1}" for number in range(len(names))]


def _sequences_in(X: Any) -> list[Any] | None:
    """None if X is anything else."""
    shape = getattr(X, "shape", None)
    if shape is not None and (len(shape) == 1 or tuple(shape[1:]) == (1,)):
        items = np.asarray(X).ravel()
        if items.dtype.kind not in "OSU":
            return None
    elif isinstance(X, list | tuple):
        items = [x[0] if isinstance(x, list | tuple) and len(x) == 1 else x for x in X]  # type: ignore[assignment]
    else:
        return None
    first = next((item for item in items if hasattr(item, "seq") or cell_text(item)), None)
    is_letters = isinstance(first, str | bytes) and not re.search(r"^[-+.]?\d", cell_text(first))
    is_biopython = hasattr(first, "seq") or hasattr(first, "transcribe")
    return list(items) if is_letters or is_biopython else None


def _ids(records: Sized) -> list[str]:
    return [str(number + 1) for number in range(len(records))]


@contextlib.contextmanager
def _as_value_errors() -> Iterator[None]:
    """Which is what scikit-learn's callers expect of bad data."""
    try:
        yield
    except DnaclassError as error:
        raise ValueError(str(error)) from error
