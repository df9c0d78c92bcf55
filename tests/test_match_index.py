"""The seeds, the index and the composition of the family of matches, against naive oracles."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import random_dna, reverse_complement

from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import kmer_names
from dnaclass.methods.genomes import building as match_building
from dnaclass.methods.genomes import syncmers as seeds
from dnaclass.methods.genomes.building import build_index, entries_of
from dnaclass.methods.genomes.composition import WORDS, MatchComposition
from dnaclass.methods.genomes.index import FIRST_CLASS, MatchIndex
from dnaclass.methods.genomes.syncmers import SPANS, in_parts, joined_letters, seeds_in


def letters_of(*sequences):
    texts = Texts.of(sequences)
    return joined_letters(texts, Records.of_sequences(texts, texts).lengths)


def dense(index, reads):
    """The hits and the covered bases of each read in each class."""
    found, table = index.hits([letters_of(*reads)]), np.zeros((2, len(reads), index.classes))
    table[:, found.rows, found.labels] = found.hits, found.covered
    return SimpleNamespace(hits=table[0], covered=table[1], informative=found.informative)


def naive_seeds(sequence, span):
    """Each seed's place, and the word that stands for it on either strand."""

    def rank(eight):
        both = (eight, reverse_complement(eight))
        number = min(int(each.translate(str.maketrans("ACTG", "0123")), 4) for each in both)
        return (number ^ 0x5A3C) * 40503 % 2**16

    first, last = len(sequence) - len(sequence.lstrip("C")), len(sequence.rstrip("G"))
    for place in range(first, last - span + 1):
        word, centre = sequence[place : place + span], (span - 8) // 2
        if set(word) <= set("ACGT"):
            ranks = [rank(word[at : at + 8]) for at in range(centre - 2, centre + 3)]
            if ranks.pop(2) < min(ranks):
                yield place, min(word, reverse_complement(word))


def found_seeds(text, span, **options):
    parts = seeds_in(text, span, **options)
    return [pair for p in parts for pair in zip(p.places.tolist(), p.hashes.tolist(), strict=True)]


def mutated(sequence, rate, rng):
    return "".join(rng.choice("ACGT") if rng.random() < rate else base for base in sequence)


def index_of(genomes, span=20):
    entries = entries_of(letters_of(*genomes), np.arange(len(genomes)), span)
    parts = [np.sort(each.hashes) for each in entries]
    return build_index(parts, 1, len(genomes), span, 1)  # too few bases, so that bins must grow


@pytest.mark.parametrize("span", SPANS)
def test_seeds_are_those_of_a_naive_search_on_either_strand(both_ways, monkeypatch, span):
    monkeypatch.setattr(seeds, "_STRETCH", 2_100)
    rng = random.Random(span)
    sequence = "CC" + "NR".join(random_dna(n, 0.4, rng) for n in (2_200, 19, 25, 300)) + "GGG"
    expected = list(naive_seeds(sequence, span))
    as_saved = "\r\n".join(sequence[at : at + 70] for at in range(0, len(sequence), 70))
    found = found_seeds(letters_of(as_saved.lower().replace("t", "u")).data, span)
    assert [place for place, _ in found] == [place for place, _ in expected]
    assert len({h for _, h in found}) == len({word for _, word in expected}) > 400
    other = found_seeds(letters_of(reverse_complement(sequence)).data, span)
    assert [(len(sequence) - span - place, h) for place, h in other[::-1]] == found


def test_parts_hold_each_seed_once_with_its_record(monkeypatch):
    monkeypatch.setattr(seeds, "_PART", 97)
    rng = random.Random(0)
    sequences = [random_dna(length, rng=rng) for length in (96, 0, 400, 30, 77, 150)]
    found = Counter()
    for rows, part in in_parts(letters_of(*sequences), 20):
        for each in seeds_in(part.data, 20):
            found.update(dict(zip(range(6)[rows], each.counts_in(part).tolist(), strict=True)))
    assert [found[row] for row in range(6)] == [len([*naive_seeds(s, 20)]) for s in sequences]


def test_repeats_count_only_where_asked_and_only_if_the_reference_has_an_array(both_ways):
    units, rng = ("CA", "CAG", "GAAA", "TTAGGG"), random.Random(0)
    long, short = (
        "".join(random_dna(400, rng=rng) + u * (n // len(u)) for u in units) for n in (300, 24)
    )
    index, repeats = index_of([long, short]), letters_of(*(unit * 30 for unit in units))
    assert not len(index.hits([repeats]).labels)
    found = index.hits([repeats], in_repeats=True)
    is_covered = found.covered > 0.5 * repeats.sizes[found.rows]
    assert (found.rows[is_covered].tolist(), found.labels[is_covered].tolist()) == (
        [0, 1, 2, 3],
        [0] * 4,
    )


@pytest.fixture
def relatives(monkeypatch):
    """Genomes that share words in many ways, reads of them, and each class's words."""
    monkeypatch.setattr(match_building, "_SEEDS_PER_BUCKET", 2)  # none is full
    rng = random.Random(1)
    ancestor = random_dna(500, rng=rng)
    genomes = [mutated(ancestor, 0.03, rng) for _ in range(6)]
    reads = [mutated(genome[100:300], 0.02, rng) for genome in genomes] + ["", "ACGT", "N" * 50]
    return genomes, reads, [{word for _, word in naive_seeds(each, 20)} for each in genomes]


def test_hits_and_cover_are_those_of_a_naive_count(both_ways, monkeypatch, relatives):
    genomes, reads, words = relatives
    index = index_of(genomes)
    monkeypatch.setattr(seeds, "_STRETCH", 130)
    found = dense(index, reads)

    def covered(places):
        return len({place + offset for place in places for offset in range(2, 18)})

    for row, read in enumerate(reads):
        own = list(naive_seeds(read, 20))
        hits = [[place for place, word in own if word in held] for held in words]
        assert found.hits[row].tolist() == list(map(len, hits))
        assert found.covered[row].tolist() == list(map(covered, hits))
        assert found.informative[row] == covered(place for place, _ in own)


def test_more_sets_than_a_slot_can_number_stay_exact():
    rng = np.random.default_rng(0)
    hashes = np.unique(rng.integers(0, 2**48, 150_000, np.uint64)) << np.uint64(16)
    holds = rng.random((len(hashes), 24)) < 0.5
    rows, labels = np.nonzero(holds)
    index = build_index([hashes[rows] | (labels + FIRST_CLASS).astype("u8")], 1, 24, 20, 1)
    sets, _ = index.look_up(hashes)
    assert len(np.unique(sets)) > 2 * 65_536
    found = np.array([index.holds(sets.astype("i8"), np.full(len(sets), n)) for n in range(24)]).T
    assert (found == holds).all(axis=1)[sets > 0].mean() > 0.9995  # but for equal fingerprints
    assert (sets > 0).mean() > 0.99


def test_damaged_buckets_stay_in_bounds_and_damaged_sets_are_refused(both_ways, relatives):
    genomes, reads, _ = relatives
    index = index_of(genomes)
    index.buckets.array |= np.uint32(len(index.set_starts) - 2)  # the last set, which is empty
    assert not dense(index, reads).hits.any()
    state = index.state()
    for key, value in [
        ("set_members", index.set_members + 1),
        ("set_starts", index.set_starts[:-1]),
        ("set_starts", index.set_starts[::-1]),
        ("buckets", index.buckets.array[:0]),
        ("span", 21),
    ]:
        with pytest.raises(ValueError, match="inconsistent"):
            MatchIndex.restore(state | {key: value}, 1)


def test_composition_adds_the_weight_of_each_word(both_ways):
    rng = random.Random(2)
    weights = np.random.default_rng(0).integers(0, 64, (WORDS, 11), np.uint8)
    weights[:, 3] = 63
    rows = {word: row for row, word in enumerate(kmer_names(5))}
    sequences = [f"A{random_dna(n, rng=rng)}NAC{random_dna(9, rng=rng)}T" for n in (0, 40, 2_100)]
    sums = MatchComposition(weights).sums(letters_of(*sequences, "ACGT"), np.zeros(4, int))
    for sequence, found in zip([*sequences, "ACGT"], sums, strict=True):
        words = [rows[w] for at in range(len(sequence)) if (w := sequence[at : at + 5]) in rows]
        assert found[:11].tolist() == weights[words].sum(axis=0).tolist()
        assert found[-1] == len(words)
