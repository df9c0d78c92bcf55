"""What a fitted model holds, and saving and loading it.

The dataclasses in STORED_TYPES are the model format: changing their fields makes a new format.
"""

import os
import shlex
from dataclasses import dataclass, fields
from typing import IO, Self

import numpy as np

from dnaclass.classifiers import BlockScorer, ByLengthScorer, Classifier, DenseScorer, WordScorer
from dnaclass.errors import DnaclassError, some
from dnaclass.families.anatomy import Anatomy
from dnaclass.features.blocks import Block, Blocks, BlockWeights
from dnaclass.features.columns import Columns, Space
from dnaclass.features.composition import BASE_NAMES, Composition
from dnaclass.features.records import Records
from dnaclass.features.typicality import MarkovChains
from dnaclass.formats.outputs import open_output
from dnaclass.formats.texts import Texts
from dnaclass.model.archive import damaged, read_archive, write_archive
from dnaclass.numerics.confidence import Calibration
from dnaclass.numerics.limits import Limits
from dnaclass.numerics.plane import Plane
from dnaclass.numerics.rules import ClassMetricRule, LowRankMap, MatrixMap, SharedMetricRule
from dnaclass.runtime.arrays import Floats
from dnaclass.settings import Path


@dataclass
class Note:
    """Something that training did or found. A warning is shown even with --quiet."""

    text: str
    is_warning: bool = False


@dataclass
class Result:
    """How one method did on some labelled records."""

    records: int
    accuracy: float
    balanced_accuracy: float
    recall: Floats  # of each class; NaN for one that was not scored
    wrong: int
    wrong_ids: list[str]  # empty if there are many


@dataclass
class Trial:
    """A candidate that --auto tried."""

    method: str
    features: str
    accuracy: float | None
    accuracy_on_reads: float | None  # on short pieces, if the records are long
    records: int
    outcome: str


@dataclass
class Validation:
    scheme: str
    fitted: dict[str, Result]  # on the training records themselves
    held_out: dict[str, Result]
    trials: list[Trial]


@dataclass
class Provenance:
    version: str
    inputs: list[str]
    labels: str
    options: dict[str, str]  # those that differ from the defaults
    is_contest: bool


@dataclass
class OutlierTest:
    chains: MarkovChains
    limits: Limits


@dataclass(repr=False)
class FittedModel:
    classes: list[str]
    sizes: list[int]
    priors: list[float]
    space: Space  # the columns that a table must have
    classifiers: dict[str, Classifier]
    primary: str
    outlier_rate: float  # 0 if the model always answers
    outlier_test: OutlierTest | None  # for sequences
    validation: Validation
    anatomy: Anatomy
    plane: Plane
    provenance: Provenance
    notes: list[Note]

    def __repr__(self) -> str:
        return f"<dnaclass model: classes {some(self.classes)}; {', '.join(self.classifiers)}>"

    @classmethod
    def like(cls, other: "FittedModel") -> Self:
        return cls(**{field.name: getattr(other, field.name) for field in fields(FittedModel)})

    @property
    def baseline(self) -> float:
        """The accuracy of always naming the largest class."""
        return max(self.sizes) / sum(self.sizes)

    @property
    def takes_sequences(self) -> bool:
        return isinstance(self.space, Composition)

    @property
    def needs_only_composition(self) -> bool:
        is_dense = all(isinstance(each.scorer, DenseScorer) for each in self.classifiers.values())
        return is_dense and self.space.names == BASE_NAMES

    def classifier(self, method: str | None) -> Classifier:
        method = method or self.primary
        if method not in self.classifiers:
            inputs = shlex.join(self.provenance.inputs) or "--contest"
            kept = {"k", "labels", "label_regex", "label_column", "id_column", "rank", "strand"}
            options = "".join(
                f" {'-k' if name == 'k' else '--' + name.replace('_', '-')} {shlex.quote(value)}"
                for name, value in self.provenance.options.items()
                if name in kept
            )
            raise DnaclassError(
                f"the model has no method {method}, only {', '.join(self.classifiers)}. "
                f"Train one that has: dnaclass train {inputs}{options} --method {method}"
            )
        return self.classifiers[method]

    def write(self, file: IO[bytes]) -> None:
        write_archive(file, FittedModel.like(self))

    def save(self, path: Path) -> None:
        """Write the model. An existing file is replaced only once the new one is complete."""
        with open_output(os.fspath(path), compress=False) as file:
            self.write(file)


STORED_TYPES = (
    *(FittedModel, Note, Result, Trial, Validation, Anatomy, Provenance, OutlierTest, Plane),
    *(Classifier, Calibration, Limits, MarkovChains),
    *(DenseScorer, WordScorer, BlockScorer, ByLengthScorer),
    *(Columns, Composition, Block, Blocks, BlockWeights),
    *(SharedMetricRule, ClassMetricRule, MatrixMap, LowRankMap),
)


def load_model(path: str) -> FittedModel:
    model: FittedModel = read_archive(path, STORED_TYPES)
    try:
        _check_parts_fit(model)
    except Exception as error:  # an edited file can be wrong in any way
        raise damaged(path, error) from error
    return model


def _check_parts_fit(model: FittedModel) -> None:
    """Score no records with every method. Kernels trust these shapes, so they must be right."""
    nothing = Texts.of([])
    if isinstance(model.space, Columns):
        probe = Records(nothing, nothing.sizes, np.empty((0, len(model.space.names))))
    else:
        probe = Records.of_sequences(nothing, nothing)
    widths = {len(model.sizes), len(model.priors)}
    for method in [model.primary, *model.classifiers]:
        widths.add(model.classifiers[method].scorer.costs(probe).shape[1])
    if model.outlier_test:
        chains = model.outlier_test.chains
        widths.add(len(chains.log_chances.reshape(-1, 4**chains.k + 1)))
    if widths != {len(model.classes)}:
        raise ValueError("its parts disagree on the number of classes")
