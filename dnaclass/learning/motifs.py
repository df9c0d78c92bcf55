"""The motifs that a model relies on: the stretches that count most in its calls, grouped.

This is TF-MoDISco's idea (Shrikumar et al. 2018), so it serves a network and word models alike.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dnaclass.io.bases import KIND
from dnaclass.io.records import Records
from dnaclass.io.stored import Stored
from dnaclass.runtime.arrays import Floats, Ints, places_within

STRETCH = 8  # bases
_FLANK, _WIDTH, _SEED = 10, 16, 6
_MOST_MOTIFS, _LEAST_SITES, _ROUNDS = 10, 10, 4
_LEAST_BITS = 9  # a site scores so much by chance in one of twenty stretches, at any offset
_TELLING_BITS = 0.3
_LEAST_SHARE = 0.01  # of all the stretches' contributions; the model hardly relies on less


@dataclass
class Motif(Stored, tag="motif", keys="label counts strength"):
    label: int  # the class that it speaks for
    counts: Floats  # (width, 4)
    strength: float  # its sites' contributions, added up

    @property
    def chances(self) -> Floats:
        return np.asarray((self.counts + 0.25) / (self.counts.sum(axis=1, keepdims=True) + 1))

    @property
    def bits(self) -> Floats:
        return np.asarray(2 + (self.chances * np.log2(self.chances)).sum(axis=1))

    @property
    def consensus(self) -> str:
        return "".join("ACGT"[base] for base in self.counts.argmax(axis=1))


def best_stretches(shares: Floats, lengths: Ints, most: int) -> tuple[Ints, Ints, Floats]:
    """The records, starts and sums of up to `most` apart in each record, the best first."""
    owners, offsets = np.arange(len(lengths)).repeat(lengths), places_within(lengths)
    sums = np.convolve(np.append(shares, 0), np.ones(STRETCH))[STRETCH - 1 :][: len(shares)]
    left, found = np.where(offsets + STRETCH <= lengths[owners], sums, 0), [owners[:0]]
    for _ in range(most):
        tops = np.zeros(len(lengths))
        np.maximum.at(tops, owners, left)
        if not len(best := np.flatnonzero((left == tops[owners]) & (left > 0))):
            break
        found.append(best := best[np.diff(owners[best], prepend=-1) > 0])
        left[(best[:, None] + np.arange(1 - STRETCH, STRETCH)).clip(0)] = 0
    best = np.concatenate(found)
    best = best[np.argsort(owners[best], stable=True)]
    return owners[best], offsets[best], sums[best]


def motifs_of(records: Records, labels: Ints, shares: Floats) -> list[Motif]:
    """From records that were called right, and their bases' shares. The strongest first."""
    rows, starts, weights = best_stretches(shares, records.lengths, 2)
    if len(rows) < _LEAST_SITES:
        return []
    places = starts[:, None] + np.arange(-_FLANK, STRETCH + _FLANK)
    letters, is_inside = records.letters, (places >= 0) & (places < records.lengths[rows, None])
    codes = KIND[letters.data.take(letters.starts[rows, None] + places, mode="clip")]
    hot = (codes[..., None] == np.arange(4)) & is_inside[..., None]
    strands, labels = np.stack([hot, hot[:, ::-1, ::-1]], axis=1).astype(np.float32), labels[rows]
    windows = sliding_window_view(strands, _WIDTH, axis=2).reshape(len(rows), -1, 4 * _WIDTH)
    # The words at the heart of each stretch, on either strand, numbered apart for each class.
    cores = sliding_window_view(strands.argmax(axis=3)[..., _FLANK:-_FLANK], _SEED, axis=2)
    words = (cores @ 4 ** np.arange(_SEED)).reshape(len(rows), -1) + labels[:, None] * 4**_SEED
    motifs, least = [], _LEAST_SHARE * weights.sum()
    for _ in range(2 * _MOST_MOTIFS):
        label, word = divmod(
            np.bincount(words.ravel(), weights.repeat(words.shape[1])).argmax(), 4**_SEED
        )
        own, scores = np.flatnonzero((labels == label) & (weights > 0)), np.zeros((4, _WIDTH))
        scores[word >> 2 * np.arange(_SEED) & 3, np.arange(_SEED) + (_WIDTH - _SEED) // 2] = (
            _LEAST_BITS / _SEED
        )
        for _ in range(_ROUNDS):
            fits = windows[own] @ scores.ravel()
            is_site = fits.max(axis=1) >= _LEAST_BITS
            counts = windows[own, fits.argmax(axis=1)][is_site].sum(axis=0).reshape(4, _WIDTH).T
            scores = np.log2((counts + 2) / (counts.sum(axis=1, keepdims=True) + 8) * 4).T
        motif = Motif(int(label), counts, float(weights[own[is_site]].sum()))
        if is_site.sum() >= _LEAST_SITES and len(
            told := np.flatnonzero(motif.bits > _TELLING_BITS)
        ):
            motifs.append(Motif(motif.label, counts[told[0] : told[-1] + 1], motif.strength))
        weights[own[is_site]] = weights[(words == label * 4**_SEED + word).any(axis=1)] = 0
    motifs.sort(key=lambda motif: motif.strength)
    distinct = {motif.consensus: motif for motif in motifs if motif.strength >= least}
    return sorted(distinct.values(), key=lambda motif: -motif.strength)[:_MOST_MOTIFS]


def meme_text(motifs: list[Motif], classes: list[str]) -> str:
    """MEME's minimal format."""
    background = "Background letter frequencies\nA 0.25 C 0.25 G 0.25 T 0.25\n"
    blocks = ["MEME version 4\n\nALPHABET= ACGT\n\nstrands: + -\n", background]
    for number, motif in enumerate(motifs, 1):
        rows = "".join(" ".join(f"{p:.6f}" for p in row) + "\n" for row in motif.chances)
        blocks.append(
            f"MOTIF {number}-{motif.consensus} {'_'.join(classes[motif.label].split())}\n"
            f"letter-probability matrix: alength= 4 w= {len(motif.counts)} "
            f"nsites= {motif.counts.sum(axis=1).max():.0f} E= 0\n{rows}"
        )
    return "\n".join(blocks)
