"""The methods, and where each lives. A module is imported only when it is needed."""

from importlib import import_module
from types import ModuleType

from dnaclass.settings import TEXTBOOK_METHODS, TrainOptions

# These give a `Fit` from their `fit`. The others give learners, which `learning/` then fits.
OF_TASKS = {"genomes": "matches", "amplicons": "references"}
_TRAINERS = {
    **dict.fromkeys(TEXTBOOK_METHODS, "discriminant.learner"),
    "bayes": "words.bayes",
    "motifs": "words.network",
    "matches": "genomes.training",
    "references": "amplicons.training",
}
_SPARSE_FISHER = "words.ridge"
_SEARCHED = (_SPARSE_FISHER, "words.bayes", "words.network")  # by --auto; the order breaks ties
# The module that defines each stored predictor or scorer, and imports its parts.
_STORED = {
    "gaussian": "discriminant.learner",
    "ridge": _SPARSE_FISHER,
    "bayes": "words.bayes",
    "network": "words.network",
    "genomes": "genomes.predictor",
    "amplicons": "amplicons.predictor",
}


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def trainer_of(method: str, options: TrainOptions) -> ModuleType:
    """It has `check_size(method, data)`, and either `fit(data)` or `named(methods, data)`."""
    is_sparse = method == "fisher" and options.is_sparse
    return _module(_SPARSE_FISHER if is_sparse else _TRAINERS[method])


def searched_trainers() -> list[ModuleType]:
    """Each has `candidates(data)`."""
    return [_module(name) for name in _SEARCHED]


def define_tag(tag: str) -> None:
    if tag in _STORED:
        _module(_STORED[tag])


def methods_of(options: TrainOptions) -> list[str]:
    """Those named, else the textbook's three, else those that can take so many features."""
    if options.methods:
        return options.methods
    if not options.is_sparse:
        return ["euclid", "mahalanobis", "fisher"]
    return ["fisher", "bayes"] if options.ks else ["fisher"]
