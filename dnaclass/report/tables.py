"""The page's tables, and those that describe the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Ints

MOST_ROWS = 100
_TOP_FEATURES = 15


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    total: int = 0  # the rows of the whole table, if these are only some


def largest(counts: Ints, most: int = MOST_ROWS) -> Ints:
    """All the positions in order if they are few, else those of the largest counts."""
    return (
        np.arange(len(counts)) if len(counts) <= most else np.argsort(-counts, stable=True)[:most]
    )


def model_tables(model: FittedModel) -> list[Table]:
    anatomy, features = model.anatomy, []
    for index in np.argsort(-anatomy.separation, stable=True)[:_TOP_FEATURES]:
        means = anatomy.means[:, index]
        ends = [f"{model.classes[i]} ({means[i]:.4g})" for i in (means.argmax(), means.argmin())]
        features.append([anatomy.features[index], f"{anatomy.separation[index]:.1%}", *ends])
    methods = [
        [name, str(model.classifiers[name]), found.records, f"{found.accuracy:.1%}"]
        for name, found in model.validation.held_out.items()
        if found.records
    ]
    return [
        Table(
            "Features that separate the classes",
            ["feature", "variance between classes", "highest mean", "lowest mean"],
            features,
        ),
        Table(
            f"The model's validation: {model.validation.scheme}",
            ["method", "features", "records", "accuracy"],
            methods,
        ),
    ]
