"""The Python API. Options have the command line's names, with underscores for hyphens."""

import io
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from dnaclass.io.folders import each_file
from dnaclass.io.rows import Column, Values, as_arrays
from dnaclass.io.sources import Inputs, ReadOptions, as_sources
from dnaclass.io.stream import Source
from dnaclass.jobs.calls import row_layout
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.compare import Comparison
from dnaclass.jobs.summaries import filter_records, poured, weaker_bins
from dnaclass.jobs.tabulate import Tabulation
from dnaclass.model.fitted import FittedModel, load_model
from dnaclass.runtime.arrays import Array
from dnaclass.settings import (
    ClassifyOptions,
    CompareOptions,
    EvaluateOptions,
    ExplainOptions,
    LabelOptions,
    Lengths,
    Path,
    TrainOptions,
)

Table: TypeAlias = dict[str, Array]  # a column for each name, as pandas.DataFrame accepts
Fields = ParamSpec("Fields")
Returned = TypeVar("Returned")


if TYPE_CHECKING:
    from dnaclass.jobs.profile import ProfileOptions

    @dataclass(kw_only=True)
    class _Train(TrainOptions, ReadOptions): ...

    @dataclass(kw_only=True)
    class _Classify(ClassifyOptions, ReadOptions): ...

    @dataclass(kw_only=True)
    class _Compare(CompareOptions, ReadOptions): ...

    @dataclass(kw_only=True)
    class _Evaluate(EvaluateOptions, ReadOptions): ...

    @dataclass(kw_only=True)
    class _Explain(ExplainOptions, ReadOptions): ...

    @dataclass(kw_only=True)
    class _Profile(ProfileOptions, ReadOptions): ...

    @dataclass(kw_only=True)
    class _Filter(ClassifyOptions, ReadOptions):
        keep: str | Sequence[str] = ()
        drop: str | Sequence[str] = ()
        output: Path | Sequence[Path] = ()
else:
    _Train = _Classify = _Filter = _Compare = _Evaluate = _Explain = _Profile = None


def _sources(inputs: Inputs, options: dict[str, Any], needs_labels: bool = False) -> list[Source]:
    """Takes the options of reading out of `options`.

    The keys of `{key: sequence}` are IDs, unless the job needs them as classes or file names.
    """
    reading = {f.name: options.pop(f.name) for f in fields(ReadOptions) if f.name in options}
    has_labels = options.get("labels") is not None or options.get("label_regex")
    needs_names = options.get("per_file") or (needs_labels and not has_labels)
    sources = as_sources(inputs, ReadOptions(**reading), keys_are_ids=not needs_names)
    return each_file(sources) if options.get("with_filename") else sources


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

    def __getstate__(self) -> tuple[bytes, Table]:
        """A pickle holds the model's file, so that it names nothing that a release may move."""
        self.write(file := io.BytesIO())
        return file.getvalue(), self.held_out_table()

    def __setstate__(self, state: tuple[bytes, Table]) -> None:
        vars(self).update(vars(load_model("the pickled model", state[0])), _held_out_table=state[1])

    @_method_keywords_of(_Classify)
    def classify(self, inputs: Inputs, /, **options: Any) -> Table:
        """One row for each record: id, length, class, confidence, nearest and note."""
        sources = _sources(inputs, options)
        job = Classification(self, ClassifyOptions(**options))
        layout, sinks = row_layout(self, job.options, sources), weaker_bins(job)
        return as_arrays(layout.columns, poured(job, sources, sinks, layout.values))

    @_method_keywords_of(_Compare)
    def compare(self, inputs: Inputs, /, **options: Any) -> Table:
        """The records on which the methods disagree, or with `all=True` every record."""
        sources = _sources(inputs, options)
        job = Comparison(self, CompareOptions(**options))
        return as_arrays(job.columns(sources), job.stream(sources, job.values))

    @_method_keywords_of(_Evaluate)
    def evaluate(self, inputs: Inputs, /, **options: Any) -> dict[str, Any]:
        """Accuracy, MCC, the confusion matrix and more, on labelled records."""
        from dnaclass.jobs.evaluate import evaluate

        sources = _sources(inputs, options, needs_labels=True)
        return evaluate(self, sources, EvaluateOptions(**options)).as_json()

    @_method_keywords_of(_Explain)
    def explain(self, inputs: Inputs, /, **options: Any) -> Table:
        """Why `nearest` won: for each record, features with their values and contributions."""
        from dnaclass.jobs.explain import Explanation

        sources = _sources(inputs, options)
        job = Explanation(self, ExplainOptions(**options))
        return as_arrays(job.columns(), job.stream(sources, job.values))

    @_method_keywords_of(_Profile)
    def profile(self, inputs: Inputs = (), /, **options: Any) -> Table:
        """What each sample consists of: sample, class, records, bases and share."""
        from dnaclass.jobs.profile import ProfileOptions, Profiling

        if (counts := options.get("counts")) is not None:
            options["counts"], *_ = _sources(counts, dict(options))
        sources = _sources(inputs, options)
        job = Profiling(self, ProfileOptions(**options), sources)
        return as_arrays(job.columns(), job.values(list(job.profiles)))

    @_method_keywords_of(_Filter)
    def filter(self, inputs: Inputs, /, **options: Any) -> dict[str, int]:
        """Write the records of `keep`, or all but `drop`, to `output`, and give the counts."""
        sources = _sources(inputs, options)
        own = {name: options.pop(name, ()) for name in ("keep", "drop", "output")}
        return filter_records(Classification(self, ClassifyOptions(**options)), sources, **own)

    def inspect(self) -> dict[str, Any]:
        """What the model holds and how it decides."""
        from dnaclass.jobs.inspect import inspect_model

        return inspect_model(self)

    def held_out_table(self) -> Table:
        """Each record's cross-validated row, if it was trained with `keep_held_out=True`."""
        if not self.held_out:
            return dict(getattr(self, "_held_out_table", {}))
        return as_arrays(self.held_out_columns(), [self.held_out])

    def held_out_columns(self) -> list[Column]:
        return row_layout(self, ClassifyOptions(scores=True)).columns


@_keywords_of(_Train)
def train(inputs: Inputs, /, **options: Any) -> Model:
    """Fit and cross-validate a model. A mapping of inputs gives each class its own."""
    from dnaclass.jobs.train import train_model

    sources = _sources(inputs, options, needs_labels=True)
    fitted, fit = train_model(sources, TrainOptions(**options))
    model = Model.like(fitted)
    for note in model.notes:
        if note.is_warning:
            logging.getLogger("dnaclass").warning(note.text)
    if options.get("keep_held_out"):
        job, records = Classification(model, ClassifyOptions(scores=True)), fit.examples.records
        calls = job.of_predictions(records.ids, records.lengths, fit.predictions)
        model.held_out = row_layout(model, job.options).values(calls)
    return model


def load(path: Path) -> Model:
    """Open a model that `save` or `dnaclass train` wrote."""
    return Model.like(load_model(os.fspath(path)))


def features_of(
    inputs: Inputs,
    /,
    *,
    k: Lengths = (),
    strand: str = "forward",
    threads: int | None = None,
    **reading: Any,
) -> Table:
    """The feature table: id, length, na, nt, ng, the k-mer frequencies, and any class."""
    sources = as_sources(inputs, ReadOptions(**reading), keys_are_ids=True)
    job = Tabulation(k, strand, threads)
    job.keep_labels(sources, LabelOptions())
    return as_arrays(job.columns(), job.stream(sources, lambda values: values))
