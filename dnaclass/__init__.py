"""Learn classes from labelled DNA and classify new sequences by discriminant analysis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dnaclass.errors import DnaclassError, UsageError

if TYPE_CHECKING:
    from dnaclass.api import Model, features_of, load, train

__version__ = "0.3.0"
__all__ = ["DnaclassError", "Model", "UsageError", "features_of", "load", "train"]


def __getattr__(name: str) -> Any:
    # The API loads on first use, so that `dnaclass --help` does not wait for NumPy.
    if name in __all__:
        return getattr(import_module("dnaclass.api"), name)
    if name == "sklearn":
        return import_module("dnaclass.sklearn")
    raise AttributeError(f"module 'dnaclass' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
