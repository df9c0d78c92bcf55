"""Cut a sample into consecutive shards of whole records, for the workflow."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby, islice

import numpy as np

from dnaclass.formats.batch import Batch
from dnaclass.formats.outputs import open_output, writing
from dnaclass.formats.pairs import read_mates
from dnaclass.formats.reader import read
from dnaclass.formats.stream import Source
from dnaclass.runtime.arrays import BATCH_CELLS, groups_of
from dnaclass.runtime.progress import progress


def write_shards(mates: Sequence[Source], folder: str, count: int) -> None:
    """Write `0_R1.gz`, `1_R1.gz`, ..., and `_R2` for a second file. Some may be empty."""
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
    names = [
        [os.path.join(folder, f"{shard}_R{mate}.gz") for mate in range(1, len(mates) + 1)]
        for shard in range(count)
    ]
    unwritten = set(range(count))
    if _can_be_cut(mates[0]):
        for shard, pieces in groupby(_pieces(mates, count), lambda piece: piece[0]):
            _write(names[shard], (batches for _, batches in pieces))
            unwritten.remove(shard)
    else:
        for name, source in zip(names[0], mates, strict=True):
            os.symlink(os.path.abspath(source.path), name)
        unwritten.remove(0)
    for shard in unwritten:
        _write(names[shard], iter(()))


def _can_be_cut(source: Source) -> bool:
    """A table's rows may be known by their numbers, so it stays whole."""
    with closing(read(source)) as batches:  # type: ignore[type-var]
        return all(batch.extension not in (".csv", ".tsv") for batch in islice(batches, 1))


def _pieces(mates: Sequence[Source], count: int) -> Iterator[tuple[int, list[Batch]]]:
    """A record's shard follows from its place on disk, as the unpacked size is unknown."""
    steps = read_mates(mates, BATCH_CELLS) if len(mates) > 1 else zip(read(mates[0]))
    reached = 0.0
    for batches in steps:
        before, reached = reached, max(reached, progress.done / (progress.total or np.inf))
        places = np.linspace(before, reached, len(batches[0]), endpoint=False)
        for shard, rows in groups_of(np.minimum(places * count, count - 1).astype(np.int64)):
            yield shard, [batch[rows] for batch in batches]


def _write(names: list[str], pieces: Iterator[list[Batch]]) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(open_output(name)) for name in names]
        for batches in pieces:
            for file, batch in zip(files, batches, strict=True):
                file.write(batch.verbatim().joined().data)
