"""Labelled records, as training hands them to the methods."""

from collections.abc import Sequence

import numpy as np

from dnaclass.features.records import Records
from dnaclass.runtime.arrays import Array, Floats, Ints, Rows, scrambled
from dnaclass.runtime.bundles import bundle


@bundle
class Examples:
    records: Records  # sequences are squeezed
    labels: Ints
    keys: Ints  # equal for records that must share a fold
    places: Floats  # how far along its record a piece starts, from 0 to 1; NaN if it is whole
    folds: Ints  # zeros until they are planned

    @classmethod
    def concatenate(cls, parts: Sequence["Examples"]) -> "Examples":
        columns = zip(*(part.arrays() for part in parts), strict=True)
        return cls(Records.concatenate([p.records for p in parts]), *map(np.concatenate, columns))

    def arrays(self) -> list[Array]:
        return [self.labels, self.keys, self.places, self.folds]

    def chance_folds(self, count: int) -> Ints:
        """Unplanned folds, for choices within a fit. Pieces go by stretches of their record."""
        stretches = np.nan_to_num(self.places * 5 * count).astype(np.int64)
        return scrambled(self.keys + stretches) % count

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Rows) -> "Examples":
        return Examples(self.records[rows], *(array[rows] for array in self.arrays()))
