"""Read paired reads in step, from two files or from one in which mates take turns."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from dnaclass.errors import DnaclassError, UsageError
from dnaclass.io.batch import Batch
from dnaclass.io.reader import read
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts, byte_set, same_bytes
from dnaclass.runtime.arrays import Bytes, Ints, inlined
from dnaclass.runtime.kernel import heavy_kernel

_SLASH, _COLON, _ONE, _FOUR, _F, _R, _LOWER_CASE = b"/:14fr "
_SEPARATORS = byte_set(b"/._-")
_REMEDY = "Give two files with the same reads in the same order, or one with the mates in turn."


def paired_sources(sources: Sequence[Source]) -> list[tuple[int, Sequence[Source]]]:
    """The inputs in twos, or a lone interleaved one, each with the place of its first."""
    if len(sources) == 1:
        return [(0, sources)]
    if not sources or len(sources) % 2:
        raise UsageError("--paired needs the inputs in twos (R1 R2), or one interleaved file.")
    for one, two in zip(sources[::2], sources[1::2], strict=True):
        if all(map(os.path.isfile, (one.path, two.path))) and os.path.samefile(one.path, two.path):
            raise UsageError(
                f"{one.path} is given twice, so each read would be its own mate. Name R1 and R2, "
                "or an interleaved file once."
            )
    return [(index, sources[index : index + 2]) for index in range(0, len(sources), 2)]


def read_mates(mates: Sequence[Source], most: int) -> Iterator[tuple[Batch, Batch]]:
    """First and second mates in batches of equal size, at most `most`."""
    if len(mates) == 1:
        return _read_interleaved(mates[0], most)
    return _read_in_step(mates[0], mates[1], most)


def _read_interleaved(source: Source, most: int) -> Iterator[tuple[Batch, Batch]]:
    spare: Batch | None = None
    for batch in read(source):
        if spare:
            yield spare, batch[:1]
            batch = batch[1:]
        even = len(batch) // 2 * 2
        for start in range(0, even, 2 * most):
            firsts = np.arange(start, min(even, start + 2 * most), 2)
            yield batch[firsts], batch[firsts + 1]
        spare = batch[even:]
    if spare:
        raise DnaclassError(f"{spare.place(0)} has no mate: it is the last. {_REMEDY}")


def _read_in_step(first: Source, second: Source, most: int) -> Iterator[tuple[Batch, Batch]]:
    """Batches of equal size, at most `most`."""
    ones, twos = read(first), read(second)
    one, two = next(ones, None), next(twos, None)
    while one and two:
        count = min(len(one), len(two), most)
        yield one[:count], two[:count]
        one, two = one[count:] or next(ones, None), two[count:] or next(twos, None)
    if spare := one or two:
        raise DnaclassError(
            f"{spare.place(0)} has no mate: {(second if one else first).name} ends before it. "
            + _REMEDY
        )


def pair_ids(ones: Texts, twos: Texts, mates: Sequence[Batch]) -> Texts:
    """The IDs that the mates share, without an ending such as /1 and /2 that tells them apart."""
    ids = Texts(ones.data, ones.starts, ones.ends.copy())
    row = _match(ids.starts, ids.ends, ids.data, twos.starts, twos.ends, twos.data)
    if row < len(ids):
        raise DnaclassError(
            f"{mates[0].place(row)} and {mates[1].place(row)} are not mates. {_REMEDY}"
        )
    return ids


@heavy_kernel
def _match(starts: Ints, ends: Ints, data: Bytes, starts2: Ints, ends2: Ints, data2: Bytes) -> int:
    """Trim `ends`, and return the first row whose IDs differ, else the row count."""
    for row in range(len(starts)):
        size = ends[row] - starts[row]
        if size != ends2[row] - starts2[row]:
            return row
        one, two, stop = starts[row], starts2[row], ends[row]
        if same_bytes(data, one, data2, two, size):
            if size > 2 and data[stop - 2] == _SLASH and _ONE <= data[stop - 1] <= _FOUR:
                return row  # both are marked as the same mate
            continue
        at = size - 1
        while data[one + at] == data2[two + at]:
            at -= 1
        ends[row] = _before_mark(data, one, one + at, stop, data2[two + at])
        if ends[row] <= one or not same_bytes(data, one, data2, two, at):
            return row
    return len(starts)


@inlined
def _before_mark(data: Bytes, start: int, at: int, stop: int, other: int) -> int:
    """Where the ID ends if data[at] and `other` mark a first and a later mate, else `start`.

    Marks are as in /1 and /3, .2 and .4, _R1 and _R2, .f and .r, _F3 and _R3, _1:N:0 and _2:N:0.
    """
    if _ONE <= data[at] < other <= _FOUR:
        has_flag = at + 3 < stop and data[at + 1] == data[at + 3] == _COLON < data[at + 2]
        is_mark = at + 1 == stop or has_flag
        at -= int(at > start and data[at - 1] | _LOWER_CASE == _R)
    else:
        is_mark = data[at] | _LOWER_CASE == _F and other | _LOWER_CASE == _R and at + 2 >= stop
    return at - 1 if is_mark and at > start and _SEPARATORS[data[at - 1]] else start
