"""The number of reads that a dereplicated record stands for."""

import numpy as np

from dnaclass.formats.texts import Texts, is_blank
from dnaclass.runtime.arrays import Bytes, Ints
from dnaclass.runtime.kernel import heavy_kernel, unsigned

_TAG = np.frombuffer(b";size=", np.uint8)
_SEMICOLON, _ZERO, _NINE = b";09"
_MOST_DIGITS = 12


def copies_of(headers: Texts) -> Ints:
    """N for a header that holds `;size=N`, as USEARCH and VSEARCH write it, and otherwise 1."""
    copies = np.ones(len(headers), np.int64)
    _read_sizes(copies, headers.data, headers.starts, headers.ends)
    return copies


@heavy_kernel
def _read_sizes(copies: Ints, data: Bytes, starts: Ints, ends: Ints) -> int:
    for row in range(len(copies)):
        stop = ends[row]
        for at in range(starts[row], stop - len(_TAG)):
            if data[unsigned(at)] != _SEMICOLON:
                continue
            matched = 0
            while matched < len(_TAG) and data[at + matched] == _TAG[matched]:
                matched += 1
            first = end = at + len(_TAG)
            size = 0
            while end < min(stop, first + _MOST_DIGITS) and _ZERO <= data[end] <= _NINE:
                size, end = size * 10 + int(np.int64(data[end])) - _ZERO, end + 1
            is_whole = end == stop or data[end] == _SEMICOLON or is_blank(data[end])
            if matched == len(_TAG) and end > first and is_whole:
                copies[row] = size
                break
    return 0
