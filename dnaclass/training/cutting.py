"""The one plan by which long records become examples."""

from collections.abc import Iterator

import numpy as np

from dnaclass.features.examples import Examples
from dnaclass.features.records import windows
from dnaclass.features.words import hold_a_word
from dnaclass.runtime.arrays import Flags, Ints
from dnaclass.settings import TrainOptions

SHORTEST_PIECE = 1_000
_LONGEST_WHOLE = 100_000
_LONGEST_WHOLE_FOR_AUTO = 10_000
_STEEPNESS = 6
_BASES_AT_ONCE = 4_000_000


def piece_length(longest: int, records: Ints, options: TrainOptions) -> int | None:
    """None if nothing is cut. `records` is the number in each class.

    As the longest record grows past a limit, pieces shorten smoothly from that limit to 1,000
    bases, so one more base never changes much. Classes of one record have only its pieces.
    """
    if options.fragment:
        return options.fragment if longest > options.fragment else None
    limit = _LONGEST_WHOLE_FOR_AUTO if options.auto else _LONGEST_WHOLE
    length = max(SHORTEST_PIECE, int(float(f"{limit * (limit / longest) ** _STEEPNESS:.2g}")))
    if 2 * np.count_nonzero(records == 1) > len(records):
        length = SHORTEST_PIECE
    return length if longest >= 2 * length else None


def is_cut(lengths: Ints, length: int, options: TrainOptions) -> Flags:
    return lengths > length if options.fragment else lengths >= 2 * length


def pieces(whole: Examples, length: int, options: TrainOptions) -> Iterator[tuple[Ints, Examples]]:
    """The examples, with long records in pieces, and the row that each came from."""
    lengths = whole.records.lengths
    is_long = is_cut(lengths, length, options)
    if not is_long.any():
        yield np.arange(len(whole)), whole
        return
    sizes = np.where(is_long, length, lengths)
    for rows, starts, ends in windows(lengths, sizes, sizes, max(1, _BASES_AT_ONCE // length)):
        examples = whole[rows]
        examples.records = whole.records.pieces(rows, starts, ends)
        examples.places = np.where(is_long[rows], starts / lengths[rows], np.nan)
        # A short last piece would keep the pieces from having one length.
        kept = hold_a_word(examples.records.letters, max(options.ks, default=1))
        if (kept := kept & (ends - starts == sizes[rows])).any():
            yield rows[kept], examples[kept]
