"""The Python API. Options have the command line's names, with underscores for hyphens."""

import logging
import os
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from dnaclass.formats.rows import Column, Values, as_arrays
from dnaclass.formats.sources import Inputs, as_sources
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.compare import Comparison
from dnaclass.jobs.layouts import row_layout
from dnaclass.jobs.sinks import poured, weaker_bands
from dnaclass.jobs.tabulate import Tabulation
from dnaclass.model.fitted import FittedModel, load_model
from dnaclass.runtime.arrays import Array
from dnaclass.settings import (
    ClassifyOptions,
    CompareOptions,
    EvaluateOptions,
    Lengths,
    Path,
    TrainOptions,
)

Table: TypeAlias = dict[str, Array]  # a column for each name, as pandas.DataFrame accepts
Fields = ParamSpec("Fields")
Returned = TypeVar("Returned")


def _keywords_of(
    options: Callable[Fields, object],
) -> Callable[[Callable[..., Returned]], Callable[Concatenate[Inputs, Fields], Returned]]:
    """Tell type checkers that a function's keywords are the fields of `options`."""
    return lambda function: function


def _method_keywords_of(
    options: Callable[Fields, object],
) -> Callable[[Callable[..., Returned]], Callable[Concatenate[Any, Inputs, Fields], Returned]]:
    return lambda method: method


class Model(FittedModel):
    """A trained model, from `train` or `load`."""

    held_out: Values = ()  # with keep_held_out: the rows of `classify(scores=True)`, not saved

    @_method_keywords_of(ClassifyOptions)
    def classify(self, inputs: Inputs, /, **options: Any) -> Table:
        """One row for each record: id, length, class, confidence, nearest and note."""
        job, sources = Classification(self, ClassifyOptions(**options)), as_sources(inputs)
        layout, sinks = row_layout(self, job.options, sources), weaker_bands(job)
        return as_arrays(layout.columns, poured(job, sources, sinks, layout.values))

    @_method_keywords_of(CompareOptions)
    def compare(self, inputs: Inputs, /, **options: Any) -> Table:
        """The records on which the methods disagree, or with `all=True` every record."""
        job = Comparison(self, CompareOptions(**options))
        return as_arrays(job.columns(), job.stream(as_sources(inputs), job.values))

    @_method_keywords_of(EvaluateOptions)
    def evaluate(self, inputs: Inputs, /, **options: Any) -> dict[str, Any]:
        """Accuracy, MCC, the confusion matrix and more, on labelled records."""
        from dnaclass.jobs.evaluate import evaluate

        return evaluate(self, as_sources(inputs), EvaluateOptions(**options)).as_json()

    def inspect(self) -> dict[str, Any]:
        """What the model holds and how it decides."""
        from dnaclass.jobs.inspect import inspect_model

        return inspect_model(self)

    def held_out_table(self) -> Table:
        """Each record's cross-validated row, if it was trained with `keep_held_out=True`."""
        return as_arrays(self.held_out_columns(), [self.held_out]) if self.held_out else {}

    def held_out_columns(self) -> list[Column]:
        return row_layout(self, ClassifyOptions(scores=True)).columns


@_keywords_of(TrainOptions)
def train(inputs: Inputs, /, **options: Any) -> Model:
    """Fit and cross-validate a model. A mapping of inputs gives each class its own."""
    from dnaclass.training.job import train_model

    training = train_model(as_sources(inputs), TrainOptions(**options))
    model = Model.like(training.model)
    for note in model.notes:
        if note.is_warning:
            logging.getLogger("dnaclass").warning(note.text)
    if options.get("keep_held_out"):
        job, fit = Classification(model, ClassifyOptions(scores=True)), training.primary
        records = fit.examples.records
        calls = job.of_verdicts(records.ids, records.lengths, fit.verdicts(job.wanted))
        model.held_out = row_layout(model, job.options).values(calls)
    return model


def load(path: Path) -> Model:
    """Open a model that `save` or `dnaclass train` wrote."""
    return Model.like(load_model(os.fspath(path)))


def features_of(
    inputs: Inputs, /, *, k: Lengths = (), strand: str = "forward", threads: int | None = None
) -> Table:
    """The feature table: id, length, na, nt, ng, then the k-mer frequencies."""
    job = Tabulation(k, strand, threads)
    return as_arrays(job.columns(), job.stream(as_sources(inputs), lambda values: values))
