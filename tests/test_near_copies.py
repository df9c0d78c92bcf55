"""Near copies in folds and in `evaluate`, and what length or GC does alone."""

import contextlib
import random

import numpy as np
import pytest
from conftest import reverse_complement
from scipy.sparse import coo_matrix, csgraph

import dnaclass
from dnaclass.io.sources import as_sources
from dnaclass.io.texts import Texts
from dnaclass.jobs.intake import Intake
from dnaclass.learning import near_copies
from dnaclass.learning.dataset import Spool, TrainingSet
from dnaclass.learning.examples import components
from dnaclass.settings import TrainOptions

WORDS = {"k": 5, "method": "bayes"}


@pytest.fixture
def rng():
    return random.Random(0)


def dna(rng, length, gc=0.5):
    return "".join(rng.choices("ACGT", [1 - gc, gc, gc, 1 - gc], k=length))


def changed(rng, bases, count):
    letters = list(bases)
    for at in rng.sample(range(len(bases)), count):
        letters[at] = rng.choice("ACGT".replace(letters[at], ""))
    return "".join(letters)


def fasta(sequences):
    """Labelled a and b in turn. A list stands for the records of one locus."""
    return "".join(
        f">{i}_{j} class={'ab'[i % 2]}\n{bases}\n"
        for i, locus in enumerate(sequences)
        for j, bases in enumerate([locus] if isinstance(locus, str) else locus)
    )


def examples(sequences, **options):
    given = TrainOptions(**options)
    with contextlib.closing(Spool()) as spool:
        labelled = Intake(as_sources(fasta(sequences)), given, spool).labelled
        return TrainingSet(labelled, given, "patterns").sample


def windows(rng):
    loci = [dna(rng, 280) for _ in range(60)]
    return [[each[:200], reverse_complement(each[40:240]), each[80:]] for each in loci]


def test_components_are_those_of_scipy():
    one, other = np.random.default_rng(0).integers(0, 500, (2, 300))
    graph = coo_matrix((np.ones(300), (one, other)), (500, 500))
    found = np.unique(components(500, one, other), return_inverse=True)[1]
    assert found.tolist() == csgraph.connected_components(graph, directed=False)[1].tolist()


def test_sketches_agree_as_often_as_their_words_do(both_ways, rng):
    loci = [dna(rng, 300) for _ in range(40)]
    ours = near_copies.sketches(Texts.of([each[:200] for each in loci]))
    theirs = near_copies.sketches(Texts.of([reverse_complement(each[100:]) for each in loci]))
    assert (ours == theirs).mean() == pytest.approx(80 / 280, abs=0.06)
    assert not near_copies.sketches(Texts.of(["ACGT" * 5 + "N" + "ACGT" * 5])).any()


def test_overlapping_windows_share_outer_and_inner_folds(rng):
    found = examples(windows(rng), auto=True)
    for folds in found.folds, found.chance_folds(4):
        assert not np.ptp(folds.reshape(-1, 3), axis=1).any()
    assert np.bincount(found.folds).tolist() == [36] * 5


def test_the_textbooks_rules_on_composition_join_nothing(rng):
    assert len(set(examples(windows(rng)).keys)) == 180


def test_a_shared_motif_chains_nothing_and_makes_no_copies(rng):
    motif = dna(rng, 40)
    old, new = ([dna(rng, 80) + motif + dna(rng, 80) for _ in range(600)] for _ in range(2))
    assert np.unique(examples(old, **WORDS).keys, return_counts=True)[1].max() <= 100
    assert dnaclass.train(fasta(old), **WORDS).evaluate(fasta(new))["near_copies"] == 0


def test_homologous_classes_still_span_the_folds(rng):
    ancestors = dna(rng, 600), dna(rng, 600)
    found = examples([changed(rng, ancestors[i % 2], 3) for i in range(200)], **WORDS)
    assert len(set(zip(found.labels, found.folds, strict=True))) == 10


def test_training_says_what_it_joined(rng):
    notes = dnaclass.train(fasta(windows(rng)), **WORDS).inspect()["notes"]
    assert "180 near copies share folds, in sets of up to 3." in notes


@pytest.mark.parametrize(("kept", "least"), [(400_000, 98), (400, 70)])
def test_evaluate_gives_the_accuracy_without_near_copies(rng, monkeypatch, kept, least):
    monkeypatch.setattr(near_copies, "_MOST_KEPT", kept)
    old, new = ([dna(rng, 200) for _ in range(100)] for _ in range(2))
    model = dnaclass.train(fasta(old), **WORDS)
    near = [reverse_complement(changed(rng, each, 2)) for each in old]
    assert model.evaluate(fasta(near))["near_copies"] >= least
    mixed, fresh = model.evaluate(fasta(old + new)), model.evaluate(fasta(new))
    assert (mixed["near_copies"], fresh["near_copies"]) == (100, 0)
    assert mixed["accuracy_without_copies"] == fresh["accuracy"]
    assert model.evaluate(fasta(old))["accuracy_without_copies"] is None


@pytest.mark.parametrize(
    ("classes", "said"),
    [
        ([(200, 0.4), (200, 0.6)], ["GC"]),
        ([(150, 0.5), (300, 0.5)], ["Length"]),
        ([(200, 0.5), (200, 0.5)], []),
    ],
)
def test_training_says_what_length_or_gc_does_alone(rng, classes, said):
    model = dnaclass.train(fasta([dna(rng, *classes[i % 2]) for i in range(200)]), **WORDS)
    assert [note.split()[0] for note in model.inspect()["notes"] if " alone " in note] == said
