"""The motif network against a naive one, and the motifs that models report."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from Bio import motifs
from command import call, refusal
from conftest import random_dna, reverse_complement, rows, write

import dnaclass
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.methods.words.network import WIDTH, Network

MOTIF = "TGACGTCATC"


def peaks(count, rng, length=80, site=MOTIF):
    """Every other one is bound, on either strand."""
    for number in range(count):
        bases, at = random_dna(length, rng=rng), rng.randrange(length - len(site))
        if number % 2:
            bases = (
                bases[:at] + rng.choice([site, reverse_complement(site)]) + bases[at + len(site) :]
            )
        yield ["free", "bound"][number % 2], bases


def saved(name, records):
    return write(name, "".join(f">r{n} class={c}\n{b}\n" for n, (c, b) in enumerate(records)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motifs")
    training = saved(folder / "peaks.fa", peaks(600, random.Random(0)))
    call("train", "--method", "motifs", "--strand", "both", training, "-o", folder / "m")
    return folder / "m"


def test_the_network_gives_the_scores_of_a_naive_one(both_ways):
    rng = np.random.default_rng(0)
    shapes = [(WIDTH, 4, 3), (3,), (6, 4), (4,), (4, 2), (2,)]
    parts = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
    filters, biases, hidden, hidden_biases, output, offsets = parts
    sequence = random_dna(45, rng=random.Random(1))

    def scores(bases):
        """A word of four that hangs over an end counts for nothing."""
        padded = "N" * (WIDTH // 2) + bases + "N" * (WIDTH // 2)
        for start in range(len(padded) - WIDTH + 1):
            quarters = [at for at in range(0, WIDTH, 4) if "N" not in padded[start + at :][:4]]
            places = [at + step for at in quarters for step in range(4)]
            yield sum(filters[at, "ACGT".index(padded[start + at])] for at in places)

    best = np.max([*scores(sequence), *scores(reverse_complement(sequence))], axis=0)
    units = np.maximum(np.tile(np.maximum(best + biases, 0), 2) @ hidden + hidden_biases, 0)
    expected, texts = units @ output + offsets, Texts.of([sequence, reverse_complement(sequence)])
    costs = Network(*parts).costs(Records.of_sequences(texts, texts))
    assert costs[0] == pytest.approx(2 * (expected.max() - expected), abs=0.02)
    assert costs[0].tolist() == costs[1].tolist()


def test_a_planted_motif_is_learnt_and_reported_first(model):
    test = saved("test.fa", peaks(200, random.Random(1)))
    assert (
        json.loads(call("evaluate", "-m", model, test, "--format", "json").stdout)["accuracy"]
        > 0.95
    )
    call("inspect", "-m", model, "--motifs", "m.meme")
    with Path("m.meme").open() as file:
        consensus = str(motifs.parse(file, "minimal")[0].consensus)
    assert MOTIF in consensus or reverse_complement(MOTIF) in consensus
    call("evaluate", "-m", model, test, "--report", "page.html")
    assert f"The logo of {consensus}" in Path("page.html").read_text()


def test_explain_points_at_the_site(model):
    rng = random.Random(2)
    bases = random_dna(50, rng=rng) + MOTIF + random_dna(20, rng=rng)
    query = saved("q.fa", [("bound", bases)])
    first, *_ = found = rows(call("explain", "-m", model, query).stdout)
    assert 49 <= (start := int(first["value"])) <= 55
    assert first["feature"] == f"{bases[start - 1 : start + 7].upper()}@{start}"
    assert sum(float(row["contribution"]) for row in found) > 0
    by_base = call("explain", "-m", model, query, "--per-base").stdout.splitlines()
    shares = np.array([float(line.split("\t")[-1]) for line in by_base])
    assert set(np.argsort(-shares)[:8]) <= set(range(50, 60))


def test_one_site_in_a_longer_region_is_enough(model):
    regions = list(peaks(60, random.Random(3), length=300))
    calls = dnaclass.load(model).classify([bases for _, bases in regions])["class"]
    assert np.mean(calls == [label for label, _ in regions]) > 0.85


def test_training_does_not_depend_on_the_threads(model):
    options = "--method", "motifs", "--strand", "both", "--threads", 1
    call("train", *options, model.parent / "peaks.fa", "-o", "one")
    assert Path("one").read_bytes() == model.read_bytes()


def test_a_rule_on_composition_has_no_motifs():
    assert "--method motifs" in refusal("inspect", "--motifs", "m.meme")
