"""Features against a naive counter, on both strands, interpreted and compiled."""

import itertools
import math
import random
import re
from collections import Counter

import numpy as np
import pytest
from conftest import random_dna, reverse_complement, rows, run, write
from hypothesis import given
from hypothesis import strategies as st

import dnaclass
from dnaclass.io import bases
from dnaclass.io.records import Records, windows
from dnaclass.io.texts import Texts
from dnaclass.kmers.blocks import Block, Blocks, BlockWeights
from dnaclass.kmers.composition import Composition
from dnaclass.kmers.counting import add_holders, add_occurrences, kmer_names, rows_of_kmers
from dnaclass.learning.outliers import MarkovChains

pytestmark = pytest.mark.usefixtures("both_ways")

messy = st.text("AAACCGGTTTacgtuUNnR -.7\n", max_size=60)
batches = st.lists(messy, min_size=1, max_size=4)
LONG = [random_dna(5000, rng=random.Random(0)).replace("ACGT", "AC\nGNT"), "ACGT" * 1500]


def letters(text):
    return re.sub(r"[-.\s\d]", "", text).upper().replace("U", "T")


def words(text, span):
    """Each position and word that holds only bases."""
    clean = letters(text)
    fragments = ((at, clean[at : at + span]) for at in range(len(clean) - span + 1))
    return [(at, piece) for at, piece in fragments if set(piece) <= set("ACGT")]


def frequencies(text, k, strand):
    found = [word for _, word in words(text, k)]
    counts = Counter(found + [reverse_complement(word) for word in found] * (strand == "both"))
    return {word: counts[word] / counts.total() if found else math.nan for word in kmer_names(k)}


def naive_features(text, ks, strand):
    singles = frequencies(text, 1, strand)
    longer = (frequencies(text, k, strand).values() for k in ks)
    return [singles["A"], singles["T"], singles["G"], *itertools.chain(*longer)]


def records_of(texts):
    return Records.of_sequences(Texts.of(texts), Texts.of(texts))


@pytest.mark.parametrize("strand", ["forward", "both"])
@given(texts=batches, ks=st.sets(st.integers(1, 4), max_size=2).map(sorted))
def test_composition_matches_a_naive_counter(texts, ks, strand):
    records = records_of(texts)
    assert records.lengths.tolist() == [len(letters(text)) for text in texts]
    expected = [naive_features(text, ks, strand) for text in texts]
    np.testing.assert_allclose(Composition(ks, strand).measure(records), expected)


@pytest.mark.parametrize("columns", [1, 5, 30])
@pytest.mark.parametrize("strand", ["forward", "both"])
def test_look_ups_equal_the_matrix_product(strand, columns):
    texts, space = [*LONG, "ACGTTGCAAC", "ACGNNACG"], Composition([2, 5], strand)
    features = np.array([naive_features(text, space.ks, strand) for text in texts])
    np.testing.assert_allclose(space.measure(records_of(texts)), features)
    matrix = np.random.default_rng(0).normal(size=(len(space.names), columns))
    projector = space.projector(features[0], matrix)
    found = projector.finish(projector.tally(records_of(texts)))
    np.testing.assert_allclose(found, (features - features[0]) @ matrix, atol=1e-7)


def naive_block(text, block, strand):
    counts = Counter()
    for at, window in words(text, len(block.pattern)):
        strands = [window, reverse_complement(window)][: 1 + (strand == "both")]
        names = [
            "".join(x if m == "1" else "." for x, m in zip(s, block.pattern, strict=True))
            for s in strands
        ]
        if block.pattern == block.pattern[::-1]:
            names = [min(names)]
        for name in names:
            if not block.bin:
                counts[name] += 1
                continue
            bin, past = divmod(at, block.bin)
            counts[f"{name}@{bin * block.bin + 1}"] += 1 - past / block.bin
            counts[f"{name}@{(bin + 1) * block.bin + 1}"] += past / block.bin
    return {name: math.sqrt(count / counts.total()) for name, count in counts.items() if count}


BLOCKS = [
    *(
        (Block(p), s)
        for p in ["1", "11011", "110101", "1" * 7, "1" + "0" * 21 + "11"]
        for s in ["forward", "both"]
    ),
    (Block("11", 1), "forward"),
    (Block("111", 4), "forward"),
]


@pytest.mark.parametrize("block, strand", BLOCKS, ids=str)
def test_blocks_match_a_naive_counter(block, strand):
    texts = [LONG[0][:2500], "", "ACGTNacgu ACGTTGCA-CCAGT"]
    blocks = Blocks([Block("11"), block], strand, 2500)
    values, columns, starts = blocks.matrix(Texts.of(texts))
    weights = np.random.default_rng(0).normal(size=(blocks.edges[-1], 2)).astype(np.float32)
    points, has_kmers = BlockWeights(blocks, np.arange(len(weights)), weights).project(
        Texts.of(texts)
    )
    assert has_kmers.tolist() == [True, False, True]
    for row, text in enumerate(texts):
        own = slice(starts[row], starts[row + 1])
        found = dict(zip(blocks.names(columns[own]).strings(), values[own], strict=True))
        assert found == pytest.approx(
            naive_block(text, Block("11"), strand) | naive_block(text, block, strand)
        )
        np.testing.assert_allclose(points[row], values[own] @ weights[columns[own]], atol=1e-4)


@given(texts=batches)
def test_words_and_their_holders_by_class(texts):
    labels, names = np.arange(len(texts)) % 2, kmer_names(2)
    vocabulary = np.array([i for i, name in enumerate(names) if name <= reverse_complement(name)])
    counts, holders = np.zeros((17, 2), np.int64), np.zeros((len(vocabulary) + 1, 2), np.int32)
    add_occurrences(Texts.of(texts), labels, 2, counts)
    add_holders(Texts.of(texts), labels, 2, rows_of_kmers(vocabulary, 2, True), holders)
    for label in range(2):
        found = [[word for _, word in words(text, 2)] for text in texts[label::2]]
        assert counts[:-1, label].tolist() == [sum(f.count(name) for f in found) for name in names]
        twins = [{names[word], reverse_complement(names[word])} for word in vocabulary]
        assert holders[:-1, label].tolist() == [sum(bool(t & set(f)) for f in found) for t in twins]


@pytest.mark.parametrize("k", [3, 6, 7])
def test_typicality_follows_its_formula_on_either_strand(k):
    counts = np.random.default_rng(0).integers(0, 9, (2, 4**k))
    chains, text = MarkovChains.from_counts(counts, k), LONG[0]
    both = Texts.of([text, reverse_complement(text), "NN"])
    found = chains.statistics(both, np.array([1, 1, -1]))
    assert found[0].tolist() == found[1].tolist()
    assert np.isnan(found[2]).all()
    count = dict(zip(kmer_names(k), counts[1], strict=True))
    seen = [word for _, word in words(text, k)]
    seen += map(reverse_complement, seen.copy())

    totals = Counter()
    for word, length in itertools.product(count, range(k)):
        totals[word[length:]] += count[word] + count[reverse_complement(word)]

    def chance(word):
        if not word:
            return 0.25
        context = sum(totals[word[:-1] + base] for base in "ACGT")
        return (totals[word] + 16 * chance(word[1:])) / (context + 16)

    fit = np.mean([math.log(chance(word)) for word in seen])
    triples = [triple for word in seen for triple in (word[:3], word[-3:])]
    ends, starts = Counter(triples), Counter(triple[:2] for triple in triples)
    entropy = -np.mean([math.log(ends[triple] / starts[triple[:2]]) for triple in triples])
    np.testing.assert_allclose(found[0], [fit + entropy, fit - 1.5 * entropy], atol=2e-3)


@given(text=messy)
def test_fingerprints_know_reverse_complements_and_nothing_else(text):
    clean = letters(text).replace("R", "N")
    texts = bases.ungapped(Texts.of([text, reverse_complement(clean), clean + "A"]))
    same, other_strand, longer = bases.fingerprints(texts)
    assert same == other_strand != longer


@given(st.lists(st.integers(0, 30), min_size=1, max_size=4), *[st.integers(1, 12)] * 3)
def test_windows_cover_each_record(lengths, size, step, at_once):
    found = [
        w
        for part in windows(np.array(lengths), size, step, at_once)
        for w in zip(*part, strict=True)
    ]
    expected = []
    for row, length in enumerate(lengths):
        for start in range(0, max(length, 1), step):
            expected.append((row, start, min(start + size, length)))
            if start + size >= length:
                break
    assert found == expected


def test_a_feature_table_classifies_as_its_sequences_do_on_either_strand():
    rng = random.Random(0)
    sequences = [random_dna(80, gc, rng) for gc in [0.3, 0.7] * 10]
    dnaclass.train(sequences, labels=["x", "y"] * 10, k=2, strand="both").save("model.dnaclass")
    write("forward.fa", f">s\n{sequences[0]}\n")
    write("reverse.fa", f">s\n{reverse_complement(sequences[0])}\n")
    run("features", "-k", "2", "reverse.fa", "-o", "reverse.tsv")
    found = rows(
        run("compare", "--all", "--scores", "forward.fa", "reverse.fa", "reverse.tsv").stdout
    )
    assert found[0] == found[1]
    for column in list(found[0])[-6:]:
        assert float(found[2][column]) == pytest.approx(float(found[0][column]), rel=1e-6)
