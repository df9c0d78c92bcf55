"""Read the two files of paired reads in step."""

from collections.abc import Iterator, Sequence

from dnaclass.errors import DnaclassError
from dnaclass.formats.batch import Batch
from dnaclass.formats.reader import read
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts, same_bytes
from dnaclass.runtime.arrays import Bytes, Ints
from dnaclass.runtime.kernel import heavy_kernel

_SLASH, _POINT, _UNDERSCORE, _ONE, _TWO = b"/._12"


def read_pairs(first: Source, second: Source, most: int) -> Iterator[tuple[Batch, Batch]]:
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
            "Give two files with the same reads in the same order."
        )


def pair_ids(ones: Texts, twos: Texts, mates: Sequence[Batch]) -> Texts:
    """The IDs that the mates share, without an ending such as /1 and /2 that tells them apart."""
    ids = Texts(ones.data, ones.starts, ones.ends.copy())
    row = _match(ids.starts, ids.ends, ids.data, twos.starts, twos.ends, twos.data)
    if row < len(ids):
        raise DnaclassError(
            f"{mates[0].place(row)} and {mates[1].place(row)} are not mates. "
            "Give two files with the same reads in the same order."
        )
    return ids


@heavy_kernel
def _match(starts: Ints, ends: Ints, data: Bytes, starts2: Ints, ends2: Ints, data2: Bytes) -> int:
    """Trim `ends`, and return the first row whose IDs differ, else the row count."""
    for row in range(len(starts)):
        size = ends[row] - starts[row]
        if size != ends2[row] - starts2[row]:
            return row
        if size > 2 and data[ends[row] - 1] == _ONE and data2[ends2[row] - 1] == _TWO:
            mark = data[ends[row] - 2]
            if mark == _SLASH or mark == _POINT or mark == _UNDERSCORE:
                size, ends[row] = size - 1, ends[row] - 2
        if not same_bytes(data, starts[row], data2, starts2[row], size):
            return row
    return len(starts)
