"""From how fully a class's reads match its genome, how many reads it really has.

The constants were read off 150-base reads of 20 genomes of five bacterial species, against one
genome of each, and with species left out. They depend on how `support` counts covered bases.
"""

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints

GRADES = 4  # how much of a read its words cover: a scant part, part, a good part, or nearly all
LONGEST_READ = 310  # longer ones may be noisy, and then match as poorly as a relative's

_READ_BASES = 150
_RELATIVES = np.array([0.41, 0.26, 0.25, 0.08])  # the grades of an untrained relative's matches
_SCANT_PER_PARTIAL = 0.45  # at most, among a class's own reads of 150 bases or more
_GENEROUS = 1.3
_ABOUNDING = (0.25, 0.4)  # the share of strays at which doubt begins, and is complete
_LEAST_WELL_MATCHED = 0.4  # of a class's own reads
# Evenly spread errors make scant and partial reads in proportion to the cube of the good ones.
_PARTIAL_BY_ERRORS = 0.27
_UNEVEN = (0.003, 0.007)  # the excess of those that begins to show another strain, and does
_OWN_GENES = 0.075  # a strain's reads from genes that the trained one lacks, for each that matches


def grades_of(support: Floats, lengths: Ints) -> Ints:
    """Scant is little more than a claim needs, which is a larger share of a shorter read."""
    scant = np.minimum(0.24 + 18 / np.maximum(lengths, 1), 0.46)
    return (support >= scant).astype(np.int64) + (support >= 0.55) + (support >= 0.87)


def strays_and_missing(grades: Floats, length: float) -> tuple[Floats, Floats]:
    """For each class: the share of its matched reads that are of untrained relatives, and how
    many of its reads match nothing for each true match. `grades` counts reads (classes, grades).
    """
    shortness, matched = _READ_BASES / length, np.maximum(grades.sum(axis=1), 1)
    allowed = _SCANT_PER_PARTIAL * float(np.clip(shortness, 1, 1.5))
    excess = grades[:, 0] - allowed * grades[:, 1]
    chance = np.sqrt(allowed * (1 + allowed) * grades[:, 1])  # one standard deviation
    per_excess = shortness / (_RELATIVES[0] - allowed * _RELATIVES[1])
    strays = np.maximum(excess - chance / 2, 0) * per_excess
    # Chance matches, as to a draft's contaminants, are scant with no better ones beside them.
    strays = np.minimum(strays, grades[:, 0] + grades[:, 1] * (1 - _RELATIVES[0]) / _RELATIVES[1])
    # Strays that were missed would pass for another strain, so its sign is sought among fewer.
    own = np.maximum(grades - _GENEROUS * strays[:, None] * _RELATIVES, 0)
    # Where strays abound, what is left may be conserved genes, so only the best matches vouch.
    doubt = np.interp(strays / matched, _ABOUNDING, (0, 1))
    vouched = (own[:, 3] + (1 - doubt) * own[:, 2]) / _LEAST_WELL_MATCHED
    kept = np.clip(matched - strays, 0, vouched)
    return 1 - kept / matched, _missing(own, shortness) * (1 - doubt)


def _missing(own: Floats, shortness: float) -> Floats:
    scant, partial, good, _ = own.T / np.maximum(own.sum(axis=1), 1)
    unevenness = scant + partial - _PARTIAL_BY_ERRORS * shortness**2 * good**3
    lacking = _OWN_GENES * np.interp(unevenness, _UNEVEN, (0, 1))
    diverged = (scant + partial) ** 2 * shortness
    return np.maximum(lacking, diverged)  # type: ignore[no-any-return]
