"""A column of byte strings held as one array with offsets, not as Python objects."""

from collections.abc import Iterable, Sequence

import numpy as np

from dnaclass.runtime.arrays import Bytes, Flags, Ints, Rows, inlined, prefetch, unsigned
from dnaclass.runtime.kernel import heavy_kernel, kernel
from dnaclass.runtime.lazy import bundle

TAB, LF, CR, SPACE = b"\t\n\r "


def decode(raw: bytes | memoryview) -> str:
    """Bytes that are not UTF-8 survive the round trip through `encode`."""
    return str(raw, "utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def as_array(raw: bytes | bytearray | Bytes) -> Bytes:
    return np.frombuffer(raw, np.uint8)


@bundle
class Texts:
    """Text i is data[starts[i]:ends[i]]. Texts may overlap and leave gaps."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Texts":
        encoded = [encode(string) for string in strings]
        sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls.back_to_back(as_array(bytearray().join(encoded)), sizes)

    @classmethod
    def back_to_back(cls, data: Bytes, sizes: Ints) -> "Texts":
        ends = np.cumsum(sizes)
        return cls(data, ends - sizes, ends)

    @classmethod
    def concatenate(cls, parts: Sequence["Texts"]) -> "Texts":
        data = np.concatenate([part.joined() for part in parts])
        return cls.back_to_back(data, np.concatenate([part.sizes for part in parts]))

    @classmethod
    def side_by_side(cls, *columns: "Texts") -> "Texts":
        """For each row, the columns' texts as one."""
        turns = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
        data = cls.concatenate(columns)[turns].joined()
        return cls.back_to_back(data, np.sum([column.sizes for column in columns], axis=0))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Rows) -> "Texts":
        return Texts(self.data, self.starts[rows], self.ends[rows])

    @property
    def sizes(self) -> Ints:
        return self.ends - self.starts

    def string(self, row: int) -> str:
        return decode(self.data.data[self.starts[row] : self.ends[row]])

    def strings(self) -> list[str]:
        strings = decode(self.joined(LF).data).split("\n")[:-1]
        if len(strings) == len(self):
            return strings
        return [self.string(row) for row in range(len(self))]  # some hold line breaks

    def joined(self, terminator: int = -1) -> Bytes:
        """All the texts in one new array, each followed by `terminator` if one is given."""
        if terminator < 0 and len(self) and (self.starts[1:] == self.ends[:-1]).all():
            return self.data[self.starts[0] : self.ends[-1]].copy()
        out = np.empty(self.sizes.sum() + (len(self) if terminator >= 0 else 0), np.uint8)
        _join(out, self.data, self.starts, self.ends, terminator)
        return out

    def stripped(self) -> "Texts":
        texts = Texts(self.data, self.starts.copy(), self.ends.copy())
        _strip(texts.starts, texts.ends, self.data)
        return texts

    def holding(self, wanted: Flags) -> Ints:
        """The rows that hold any byte b for which wanted[b] is set."""
        rows = np.empty(len(self), np.int64)
        return rows[: _rows_holding(self.starts, self.ends, self.data, wanted, rows)]

    def distinct(self) -> tuple[Ints, Ints]:
        """The first row with each text, in order, and for every row its place among those."""
        firsts, places = np.empty((2, len(self)), np.int64)
        slots = np.full(1 << (2 * len(self)).bit_length(), -1)
        return firsts[: _distinct(self.starts, self.ends, self.data, slots, firsts, places)], places

    def replaced(self, rows: Ints, strings: Iterable[str]) -> "Texts":
        if not len(rows):
            return self
        both = Texts.concatenate([self, Texts.of(strings)])
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return both[order]


def byte_set(members: Iterable[int]) -> Flags:
    flags = np.zeros(256, np.bool_)
    flags[list(members)] = True
    return flags


@inlined
def copy_bytes(out: Bytes, at: int, data: Bytes, start: int, stop: int) -> int:
    for offset in range(stop - start):
        out[unsigned(at + offset)] = data[unsigned(start + offset)]
    return at + stop - start


@inlined
def is_blank(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= CR


@inlined
def skip_blanks(data: Bytes, start: int, stop: int) -> int:
    while start < stop and is_blank(data[start]):
        start += 1
    return start


@inlined
def trim_blanks(data: Bytes, start: int, stop: int) -> int:
    while stop > start and is_blank(data[stop - 1]):
        stop -= 1
    return stop


@kernel
def _join(out: Bytes, data: Bytes, starts: Ints, ends: Ints, terminator: int) -> int:
    at = 0
    for row in range(len(starts)):
        at = copy_bytes(out, at, data, starts[row], ends[row])
        if terminator >= 0:
            out[at] = terminator
            at += 1
    return at


@kernel
def _strip(starts: Ints, ends: Ints, data: Bytes) -> int:
    for row in range(len(starts)):
        starts[row] = skip_blanks(data, starts[row], ends[row])
        ends[row] = trim_blanks(data, starts[row], ends[row])
    return 0


@inlined
def same_bytes(data: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    differences = 0
    for offset in range(size):
        differences += data[unsigned(start + offset)] != other[unsigned(other_start + offset)]
    return not differences


@heavy_kernel
def _distinct(
    starts: Ints, ends: Ints, data: Bytes, slots: Ints, firsts: Ints, places: Ints
) -> int:
    """`slots` is an open hash table of places, whose size is a power of two."""
    found, mask = 0, len(slots) - 1
    for row in range(len(starts)):
        size, slot = ends[row] - starts[row], 0
        for position in range(starts[row], ends[row]):
            slot = (slot * 16777619 + int(np.int64(data[unsigned(position)]))) & 0xFFFFFFFF
        slot = (slot * 40503 >> 8) & mask
        while slots[slot] >= 0:
            first = firsts[slots[slot]]
            if ends[first] - starts[first] == size and same_bytes(
                data, starts[first], data, starts[row], size
            ):
                break
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], firsts[found] = found, row
            found += 1
        places[row] = slots[slot]
    return found


@heavy_kernel
def _rows_holding(starts: Ints, ends: Ints, data: Bytes, wanted: Flags, rows: Ints) -> int:
    found = 0
    for row in range(len(starts)):
        prefetch(data, starts[min(row + 16, len(starts) - 1)])  # IDs lie a record apart
        holds = False
        for position in range(starts[row], ends[row]):
            holds |= wanted[data[unsigned(position)]]
        rows[found] = row
        found += int(holds)
    return found
