"""The families and their methods. A family's module is imported only when it is needed."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from dnaclass.errors import UsageError
from dnaclass.settings import MAX_DENSE_K, TrainOptions, require

if TYPE_CHECKING:
    from dnaclass.families.interface import Family

# The simplest first: this order breaks ties between methods, and between the candidates of --auto.
FAMILIES = {
    "dnaclass.families.gaussian": ("euclid", "fisher", "lda", "mahalanobis", "qda"),
    "dnaclass.families.ridge": ("fisher",),
    "dnaclass.families.bayes": ("bayes",),
    "dnaclass.families.matches": ("matches",),
    "dnaclass.families.references": ("references",),
}


def methods() -> list[str]:
    return list(dict.fromkeys(method for names in FAMILIES.values() for method in names))


def check_methods(names: Iterable[str]) -> None:
    for name in names:
        require(name in methods(), f"there is no method {name}; choose from {', '.join(methods())}")


def families(method: str | None = None) -> list["Family"]:
    """All of them, or those that have a method of this name."""
    listed = (module for module, names in FAMILIES.items() if method in (None, *names))
    return [import_module(module).FAMILY for module in listed]


def family_of(method: str, options: TrainOptions) -> "Family":
    check_methods([method])
    for module, names in FAMILIES.items():
        if method in names and (family := import_module(module).FAMILY).serves(method, options):
            return family  # type: ignore[no-any-return]
    raise UsageError(
        f"--method {method} needs -k {MAX_DENSE_K} or less, without --gapped or --positional."
    )


def methods_of(options: TrainOptions) -> list[str]:
    """Those named, else the textbook's three, else those that can take so many features."""
    if options.methods:
        return options.methods
    if not options.is_sparse:
        return ["euclid", "mahalanobis", "fisher"]
    return ["fisher", "bayes"] if options.ks else ["fisher"]
