"""Tables of each ASV's count in each sample: text, BIOM 1 and 2, and DADA2's sequence table."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.io.cells import holds_dna
from dnaclass.io.reader import HDF5, open_text
from dnaclass.io.stream import Source, Stream
from dnaclass.io.table import TableBatch, read_table
from dnaclass.io.table_layout import Layout
from dnaclass.io.texts import decode

_CSR = "data", "indices", "indptr"
_MOST_BYTES, _MOST_READS = 2_000_000_000, 1e12
_TOP = re.compile(rb"(\s*(?:#[^\t,;\r\n]*[\t,;]*[\r\n]+)*)([^\r\n]*[\r\n]*)([^\r\n]*)([\r\n]?)")
_SIZE = re.compile(r";size=\d+;?$")  # VSEARCH leaves it out of its tables
_Table = tuple[list[str], list[str], Any]  # the rows' names, the header, and a sparse matrix


class Counts:
    def __init__(self, source: Source) -> None:
        self.name = source.name
        try:
            self.rows, (self.corner, *self.columns), self.cells = _read(source)
        except ImportError:
            raise DnaclassError(f"{self.name} is BIOM 2, which needs: pip install h5py") from None
        except (csv.Error, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise DnaclassError(f"{self.name} is no readable table of counts ({error}).") from error
        values = self.cells.data
        for at in np.flatnonzero(values != values.clip(0, _MOST_READS).round())[:1]:
            place = some([self.rows[self.cells.row[at]], self.columns[self.cells.col[at]]])
            raise DnaclassError(f"{self.name} has {values[at]:g} at {place}. Give whole counts.")

    def sequences(self) -> list[str]:
        """DADA2 names the ASVs by their bases. Samples may be named by barcodes, but shorter."""
        found = ([n for n in names if holds_dna("", [n])] for names in (self.rows, self.columns))
        return max(found, key=lambda names: max(map(len, names), default=0))

    def by_sample(self, ids: list[str]) -> tuple[list[str], Any]:
        """The samples, and a sparse (samples, ids). The table may lack some of the `ids`."""
        is_turned = set(ids).isdisjoint(self.rows) and not set(ids).isdisjoint(self.columns)
        own, samples = (self.columns, self.rows) if is_turned else (self.rows, self.columns)
        own, ids = ([_SIZE.sub("", name) for name in names] for names in (own, ids))
        for kind, names in (("ASVs", ids), (f"samples of {self.name}", samples)):
            if twice := [name for name, uses in Counter(names).items() if uses > 1]:
                raise DnaclassError(f"two {kind} are named {some(twice)}. Rename one.")
        places = {name: place for place, name in enumerate(ids)}
        if self.corner in places:
            raise DnaclassError(f"{self.name} has no header. Add a row of the samples' names.")
        if lacking := [name for name in own if name not in places]:
            raise DnaclassError(
                f"no sequence is given for {counted(len(lacking), 'ID')} of {self.name}: "
                f"{some(lacking, 3)}. Name that table's ASVs as the input. DADA2's needs none."
            )
        cells = self.cells if is_turned else self.cells.T
        where = cells.row, np.array([places[name] for name in own], np.int32)[cells.col]
        return samples, sparse.csr_array((cells.data, where), (len(samples), len(ids)))


def _read(source: Source) -> _Table:
    if source.batches is not None:
        return _of_rows(batch.table for batch in source.batches)
    with open_text(source, unless=(HDF5, b"{")) as stream:
        if not stream.head.startswith((HDF5, b"{")):
            return _of_rows(_rows(stream))
        return _of_biom(stream.whole(_MOST_BYTES, "BIOM", "Split it by sample."))


def _of_biom(content: bytes) -> _Table:
    if content.startswith(HDF5):
        import h5py

        with h5py.File(io.BytesIO(content)) as file:
            rows, columns = ([*map(decode, file[a]["ids"][:])] for a in ("observation", "sample"))
            data, at, ends = (file[f"observation/matrix/{name}"][:] for name in _CSR)
        cells: Any = data, (np.repeat(np.arange(len(rows)), np.diff(ends)), at)
    else:
        table = json.loads(content)
        rows, columns = ([str(each["id"]) for each in table[axis]] for axis in ("rows", "columns"))
        cells = np.array(table["data"], float)
        if table["matrix_type"] == "sparse":
            cells = cells[:, 2], cells[:, :2].T.astype(int)
    return rows, ["", *columns], sparse.coo_array(cells, (len(rows), len(columns)))


def _rows(stream: Stream) -> Iterator[TableBatch]:
    """The first row under the comments is the header, though its names be numbers or DNA."""
    while not (top := next(_TOP.finditer(stream.head)))[4] and not stream.head_is_all:
        stream.extend_head()
    lines = [decode(line).strip("\r\n") for line in top.group(2, 3)]
    mark = "\t" if "\t" in lines[1] else max(",;", key=lines[1].count)
    names, first = ([*map(str.strip, *csv.reader([line], delimiter=mark))] for line in lines)
    names = [""] * (len(names) < len(first)) + names  # R leaves out the name above its row names
    line = top[1].count(b"\n") + 1
    return read_table(stream, Layout(stream.name, mark, names, [first], line, *top.span(2), b""))


def _of_rows(batches: Iterator[TableBatch]) -> _Table:
    rows, parts = [], []
    for batch in filter(len, batches):
        if columns := batch.layout.count_columns:
            rows += batch.text(0).stripped().strings()
            parts.append(sparse.coo_array(batch.values(columns, ".")))
    if not parts:
        raise ValueError("it needs a header, and rows with an ID and counts")
    return rows, [batch.layout.names[i] for i in (0, *columns)], sparse.vstack(parts)
