"""What a fitted model holds, and saving and loading it."""

import os
import shlex
from dataclasses import fields
from typing import IO, Self

import numpy as np

from dnaclass.errors import DnaclassError, some
from dnaclass.families.anatomy import Anatomy
from dnaclass.families.interface import Scorer
from dnaclass.families.registry import check_methods
from dnaclass.features.columns import Columns, Space
from dnaclass.features.composition import BASE_NAMES, Composition
from dnaclass.features.records import Records
from dnaclass.features.typicality import STATISTICS, MarkovChains
from dnaclass.formats.outputs import open_output
from dnaclass.formats.stored import Stored
from dnaclass.formats.texts import Texts
from dnaclass.labels.taxonomy import Taxonomy
from dnaclass.model.calibration import CostCalibration as CostCalibration  # a model may hold one
from dnaclass.model.classifier import Classifier
from dnaclass.model.facts import Note, Provenance, Validation
from dnaclass.numerics.limits import Limits
from dnaclass.numerics.plane import Plane
from dnaclass.runtime.arrays import Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.lazy import lazy
from dnaclass.settings import Path

_KEYS = (
    "classes ranks sizes priors space classifiers primary outlier_rate outlier_test validation "
    "anatomy plane fingerprints provenance notes"
)


@bundle
class OutlierTest(Stored, tag="outlier-test", keys="chains limits"):
    chains: MarkovChains
    limits: Limits


@bundle
class FittedModel(Stored, tag="model", keys=_KEYS):
    classes: list[str]
    ranks: list[str]  # their names, if the classes are lineages
    sizes: list[int]
    priors: list[float]
    space: Space  # the columns that a table must have
    classifiers: dict[str, Classifier]
    primary: str
    outlier_rate: float  # 0 if no limits were set
    outlier_test: OutlierTest | None  # for sequences
    validation: Validation
    anatomy: Anatomy
    plane: Plane
    fingerprints: Ints  # of training records, sorted; of a large set, only the lowest
    provenance: Provenance
    notes: list[Note]

    def __repr__(self) -> str:
        return f"<dnaclass model: classes {some(self.classes)}; {', '.join(self.classifiers)}>"

    @classmethod
    def like(cls, other: "FittedModel") -> Self:
        return cls(**{field.name: getattr(other, field.name) for field in fields(FittedModel)})

    @lazy
    def taxonomy(self) -> Taxonomy:
        return Taxonomy(self.classes, self.ranks)

    @property
    def baseline(self) -> float:
        """The accuracy of always naming the largest class."""
        return max(self.sizes) / sum(self.sizes)

    @property
    def takes_sequences(self) -> bool:
        return isinstance(self.space, Composition)

    @property
    def needs_only_composition(self) -> bool:
        is_dense = all(each.scorer.features for each in self.classifiers.values())
        return is_dense and self.space.names == BASE_NAMES

    @property
    def drawn_scorer(self) -> Scorer:
        """What `plane` was drawn by: the first method, which is a dense one if there is any."""
        return next(iter(self.classifiers.values())).scorer

    def classifier(self, method: str | None) -> Classifier:
        method = method or self.primary
        if method not in self.classifiers:
            check_methods([method])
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
        from dnaclass.model.archive import write_archive

        write_archive(file, FittedModel.like(self))

    def save(self, path: Path) -> None:
        """Write the model. An existing file is replaced only once the new one is complete."""
        with open_output(os.fspath(path), compress=False) as file:
            self.write(file)


def load_model(path: str) -> FittedModel:
    from dnaclass.model.archive import damaged, read_archive

    model: FittedModel = read_archive(path)
    try:
        _check_parts_fit(model)
    except MemoryError:
        raise
    except Exception as error:  # an edited file can be wrong in any way
        raise damaged(path, error) from error
    return model


def _check_parts_fit(model: FittedModel) -> None:
    """Judge no records in every way. Kernels trust these shapes, so they must be right."""
    nothing = Texts.of([])
    if isinstance(model.space, Columns):
        probe = Records(nothing, nothing.sizes, np.empty((0, len(model.space.names))))
    else:
        probe = Records.of_sequences(nothing, nothing)
    widths = {len(model.sizes), len(model.priors), len(model.taxonomy.ancestors)}
    str(model.classifiers[model.primary])
    for band in (band for each in model.classifiers.values() for band in each.bands):
        costs = band.scorer.costs(probe)
        band.calibration.verdicts(costs, probe.lengths)
        band.calibration.membership_of_rows(costs, probe.lengths)
        widths.add(band.calibration.probabilities(costs, probe.lengths).shape[1])
    if test := model.outlier_test:
        widths.add(len(test.chains.log_chances.reshape(-1, 4**test.chains.k + 1)))
        test.limits.refuse(np.zeros((1, STATISTICS)), np.ones(1, np.int64))
    if widths != {len(model.classes)}:
        raise ValueError("its parts disagree on the number of classes")
