"""Which of the reference genomes a sample holds."""

import math

import numpy as np

from dnaclass.methods.genomes.coverage import COUNT, LEAST_ROOM, SUMS, Coverage, Genomes, sum_up
from dnaclass.methods.genomes.index import SPECIES_IDENTITY
from dnaclass.runtime.arrays import Array, Floats, Ints

_Z = 1.645  # one-sided, at 5%
_LEAST_ALIGNED = 0.5  # of two genomes of one species, as in GTDB's clusters
# Records cannot show that fraction, so this is the deviation of their logarithm of containment.
_BY_RECORDS = -math.log(_LEAST_ALIGNED) / math.sqrt(12)
# Of the markers that set a second strain apart, one organism holds half at most, and two hold all.
_SECOND_STRAIN = 0.75


class Census:
    """Takes genomes in turn, and keeps those that the sample holds."""

    def __init__(self, genomes: Genomes, tally: Array, span: int, reads: Floats) -> None:
        """`reads` has the mean length of each class's records."""
        self._genomes, self._tally, self._span, self._reads = genomes, tally, span, reads
        self._markers, self._least = genomes.markers.whole(), SPECIES_IDENTITY**span
        self._claims = np.zeros(len(tally), np.uint8)
        self._rivals = np.zeros(len(reads), np.int64)  # each class's genomes that are present
        self._relatives = np.zeros(len(reads), np.bool_)  # the counts show one, and no strain
        self._scratch = np.empty((5, np.diff(genomes.starts).max() + LEAST_ROOM), np.int32)
        # The fraction of seeds with no sequencing error. Of the deep genomes, the one that is
        # closest to its reference shows it: it leaves least room for variants or a second strain.
        self._unerring, self._closest = 1.0, 0.0
        self.present: list[Coverage] = []
        self.absent: list[Coverage] = []

    def markers_of(self, genome: int) -> Array:
        return self._markers[self._genomes.starts[genome] : self._genomes.starts[genome + 1]]

    def counts_of(self, genome: int) -> Array:
        return self._tally.take(self.markers_of(genome), axis=0, mode="clip")[:, COUNT]

    def take(self, genomes: Ints) -> None:
        """The likeliest first. One that the later ones explain between them is dropped again."""
        for genome in genomes.tolist():
            self._try(genome)
        first, self.present = self.present, []
        has_strains = any(found.shared > self._least for found in first)
        for found in first:
            if has_strains or (found.beaten and found.error > _BY_RECORDS):
                self._claims[self.markers_of(found.genome)] -= 1
                self._rivals[self._genomes.labels[found.genome]] -= 1
                self._try(found.genome)
            else:
                self.present.append(found)

    def matchable(self, found: Coverage) -> float:
        """The fraction of a present genome at which the organism's records match it.

        Empty bins show the genes that it lacks. Diverged stretches lose what the model expects, or
        more: at depth, its records then hit more often than its markers and the errors allow.
        The expected loss is also its deviation. Far beyond that, the records went to another class.
        """
        weight = found.lost**2 / (found.lost**2 + found.error**2 or 1)
        diverged = (self._unerring / found.unerring * found.thinned) ** weight
        kept = min(max(diverged, (1 - found.lost) ** (1 + _Z)), 1 - found.lost)
        return max(found.homologous * kept, _LEAST_ALIGNED)

    def is_relative(self, found: Coverage) -> bool:
        """Of an absent genome. Records near identical to it are of some parts, not a relative."""
        return found.containment > 0 and found.matched * _LEAST_ALIGNED < self._least

    def _try(self, genome: int) -> None:
        label = self._genomes.labels[genome]
        found = first = self._measured(genome, self._rivals)
        # The reads of another class's unlisted relative can hide a rare organism.
        if not self._is_present(first) and first.containment and self._relatives.any():
            found = self._measured(genome, self._rivals + self._relatives)
        if not self._is_present(found):
            self._relatives[label] |= first.error < _BY_RECORDS and first.containment < self._least
            self.absent.append(first)
            return
        self.present.append(found)
        self._claims[self.markers_of(genome)] += 1
        self._rivals[label] += 1
        found.survey(self._genomes, self.counts_of(genome), self._reads[label], self._span)
        closeness = found.matched * math.exp(-_Z * found.error)
        unerring = found.unerring * (1 - found.lost)
        if found.error < _BY_RECORDS and closeness > self._closest and unerring < 1:
            self._closest, self._unerring = closeness, unerring

    def _measured(self, genome: int, rivals: Ints) -> Coverage:
        label, markers, sums = self._genomes.labels[genome], self.markers_of(genome), np.zeros(SUMS)
        length, reads = int(self._genomes.lengths[genome]), float(self._reads[label])
        sum_up(markers, self._tally, self._claims, rivals, label, self._scratch, sums)
        return Coverage.of(genome, len(markers), length, reads, self._span, sums)

    def _is_present(self, found: Coverage) -> bool:
        """By the counts, as far as they are sure, and by the records, less the sample's errors."""
        # Reads of a nearer strain that only errors gave to this one hit the shared markers too.
        is_own = found.shared <= self._least or found.low > _SECOND_STRAIN * found.leak
        if not (found.held and is_own):
            return False
        # Rare relatives outnumber rare strains at the boundary, so a standard error is taken off.
        by_records = found.matched * math.exp(-found.doubt) * (1 - found.lost) / self._unerring
        # Their hits are those in their best class. A lesser match has between the least and all.
        by_records *= 1 - found.beaten * (1 - self._least) / 2
        by_records = min(1, max(by_records, found.seen / found.aligned))
        weight = 1 / (1 + (found.error / _BY_RECORDS) ** 2)
        margin = math.exp(min(_Z * found.error, 100))
        low, high = found.held / margin, found.held * margin
        found.containment = min(max(found.held**weight * by_records ** (1 - weight), low), high)
        is_apart = high * found.aligned >= _SECOND_STRAIN * math.sqrt(found.shared)
        return found.containment >= self._least and is_apart
