"""What a fitted model holds, and saving and loading it."""

import os
import shlex
from dataclasses import fields
from typing import IO, Self

import numpy as np

from dnaclass.errors import DnaclassError, some
from dnaclass.io.outputs import open_output
from dnaclass.io.records import Records
from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.composition import BASE_NAMES, Composition
from dnaclass.learning.classifier import Classifier, dense_scorer
from dnaclass.learning.facts import FitSummary, Note, Provenance, Validation
from dnaclass.learning.features import Columns, Space
from dnaclass.learning.motifs import Motif
from dnaclass.learning.outliers import STATISTICS, OutlierTest
from dnaclass.learning.predictor import Predictor
from dnaclass.runtime.arrays import Array, Ints
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.settings import LabelOptions, Path, check_positive
from dnaclass.stats.rules import Plane
from dnaclass.taxonomy.tree import Taxonomy

_KEYS = (
    "task classes ranks sizes priors space predictors primary is_forced_choice min_confidence "
    "outlier_rate outlier_test validation summary plane fingerprints provenance notes taxids "
    "prefixes words"
)


@bundle
class FittedModel(Stored, tag="model", keys=_KEYS):
    task: str
    classes: list[str]
    ranks: list[str]  # their names, if the classes are lineages
    sizes: list[int]
    priors: list[float]
    space: Space  # the columns that a table must have
    predictors: dict[str, Predictor]
    primary: str
    is_forced_choice: bool  # its rules were named, and answer as the textbook's do
    min_confidence: dict[str, float]  # each method's default
    outlier_rate: float  # 0 if no limits were set
    outlier_test: OutlierTest | None  # for sequences
    validation: Validation
    summary: FitSummary
    plane: Plane
    fingerprints: Ints  # of training records, sorted; of a large set, only the lowest
    provenance: Provenance
    notes: list[Note]
    taxids: list[int]  # NCBI's, of each taxon, if the labels were taxids
    prefixes: list[str]  # of each rank, as `g__`, if the reference had them
    words: Array  # of the sketches of training records, sorted, by which near copies are known

    def __repr__(self) -> str:
        return f"<dnaclass model: classes {some(self.classes)}; {', '.join(self.predictors)}>"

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
        is_dense = all(map(dense_scorer, self.predictors.values()))
        return is_dense and self.space.names == BASE_NAMES

    @property
    def drawn(self) -> Predictor:
        """What `plane` was drawn by: the first method, which is a dense one if there is any."""
        return next(iter(self.predictors.values()))

    def positive(self, name: str | None) -> int:
        """Which of two classes: that named here or in training, else the rarer, else the last."""
        name = self.provenance.options.get("positive") if name is None else name
        check_positive(name, self.classes)
        is_first_rarer = self.sizes[0] < self.sizes[-1]
        return int(not is_first_rarer) if name is None else self.classes.index(str(name))

    @property
    def motifs(self) -> list[Motif]:
        """Those of the primary method."""
        return getattr(self.predictors[self.primary], "motifs", [])

    def predictor(self, method: str | None) -> Predictor:
        method = method or self.primary
        if method not in self.predictors:
            inputs = shlex.join(self.provenance.inputs) or "--contest"
            kept = {"k", "strand", *(field.name for field in fields(LabelOptions))}
            options = "".join(
                f" {'-k' if name == 'k' else '--' + name.replace('_', '-')} {shlex.quote(value)}"
                for name, value in self.provenance.options.items()
                if name in kept
            )
            raise DnaclassError(
                f"the model has no method {method}, only {', '.join(self.predictors)}. "
                f"Train one that has: dnaclass train {inputs}{options} --method {method}"
            )
        return self.predictors[method]

    def write(self, file: IO[bytes]) -> None:
        from dnaclass.model.archive import write_archive

        write_archive(file, FittedModel.like(self))

    def save(self, path: Path) -> None:
        """Write the model. An existing file is replaced only once the new one is complete."""
        with open_output(os.fspath(path), compress=False) as file:
            self.write(file)


def load_model(path: str, content: bytes | None = None) -> FittedModel:
    """`content` stands for the file."""
    from dnaclass.model.archive import damaged, read_archive

    model: FittedModel = read_archive(path, content)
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
    str(model.predictors[model.primary])
    np.array(model.taxids, np.int64).reshape(len(model.taxids) and len(model.taxonomy.names))
    "".join(model.prefixes)
    for method, predictor in model.predictors.items():
        float(model.min_confidence[method])
        bins = predictor.bins if isinstance(predictor, Classifier) else []
        for found in [predictor.predict([probe]), *(each.predict(probe) for each in bins)]:
            widths.add(found.probabilities(slice(None)).shape[1])
    if test := model.outlier_test:
        widths.add(len(test.chains.log_chances.reshape(-1, 4**test.chains.k + 1)))
        test.limits.refuse(np.zeros((1, STATISTICS)), np.ones(1, np.int64))
    if widths != {len(model.classes)}:
        raise ValueError("its parts disagree on the number of classes")
