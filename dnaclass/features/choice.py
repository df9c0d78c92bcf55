"""Decide from the first batch and the options what the features of training are."""

from dnaclass.errors import DnaclassError
from dnaclass.features.columns import Columns, Space
from dnaclass.features.composition import Composition
from dnaclass.formats.batch import Batch
from dnaclass.formats.table import TableBatch
from dnaclass.formats.table_layout import Layout
from dnaclass.settings import MAX_DENSE_K, TrainOptions


def choose_features(batch: Batch, options: TrainOptions) -> tuple[Space, list[str]]:
    """The features, and what the summary should say of the choice."""
    layout = batch.layout if isinstance(batch, TableBatch) else None
    space = _feature_space(layout, options)
    return space, _length_remark(layout, space)


def _length_remark(layout: Layout | None, space: Space) -> list[str]:
    """In a table of measurements, a column called length was probably meant as a feature."""
    names = layout.names if layout and isinstance(space, Columns) else []
    left_out = [name for name in names if name.casefold() == "length" and name not in space.names]
    return [f"The column {name} is no feature; rename it to make it one." for name in left_out]


def _feature_space(layout: Layout | None, options: TrainOptions) -> Space:
    strand = options.strand or "forward"
    ks = [] if options.is_sparse else [k for k in options.ks if k <= MAX_DENSE_K]
    if layout is None:
        if options.column_names:
            raise DnaclassError(
                "--columns names the columns of a table, but the input is sequences."
            )
        return Composition(ks, strand)
    if options.auto or options.is_sparse or options.fragment or "bayes" in options.methods:
        raise DnaclassError(
            f"{layout.source} is a table, but --auto, --fragment, --gapped, --positional, bayes "
            f"and -k above {MAX_DENSE_K} need sequences."
        )
    label = layout.find(options.label_column or "class")
    reserved = {layout.id_column(options.id_column), layout.find("id"), label}
    if options.column_names:
        columns = layout.require(options.column_names, "Check --columns.")
        if reserved & set(columns):
            raise DnaclassError("--columns names the ID or the label, which are never features.")
    else:
        reserved |= {layout.find("length"), 0 if layout.has_row_names else None}
        columns = [i for i in range(len(layout.names)) if i not in reserved and layout.is_used(i)]
    names = list(dict.fromkeys(layout.names[column] for column in columns))
    if not names or "" in names:
        raise DnaclassError(f"{layout.source}: features need columns with names in the header row.")
    if ks:
        return Composition(ks, strand)
    space = Composition.with_names(names, strand)
    if space is None and options.strand == "both":
        raise DnaclassError(
            f"--strand needs sequences or their feature table, not {layout.source}."
        )
    return space or Columns(names)
