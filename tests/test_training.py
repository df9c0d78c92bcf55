"""Folds, sampling, fragments, limits, and what training reports."""

import contextlib
import json
import random

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, labelled_fasta, random_dna, reverse_complement, rows, run, write

import dnaclass
from dnaclass.io.sources import as_sources
from dnaclass.jobs.intake import Intake
from dnaclass.learning import dataset, held_out
from dnaclass.learning import examples as folds
from dnaclass.learning.dataset import Spool
from dnaclass.methods.discriminant import learner as gaussian
from dnaclass.settings import TrainOptions

THREE = {"low": 0.4, "mid": 0.5, "high": 0.6}


def dealt(inputs, **options):
    """Each example's ID, class and fold."""
    with contextlib.closing(Spool()) as spool:
        data = dataset.TrainingSet(
            Intake(as_sources(inputs), given := TrainOptions(**options), spool).labelled,
            given,
            "patterns",
        )
        every = data.drawn(data.count)
    table = {"id": every.records.ids.strings(), "label": every.labels, "fold": every.folds}
    return pd.DataFrame(table), data.plan


def test_large_sets_get_stratified_folds():
    table, plan = dealt(labelled_fasta(THREE, 101) + labelled_fasta({"rare": 0.9}, 5))
    sizes = pd.crosstab(table.label, table.fold)
    assert plan.scheme == "5 stratified folds"
    assert (sizes.max(axis=1) - sizes.min(axis=1)).max() == 1
    assert sizes.loc[3].tolist() == [1] * 5


def test_a_holdout_takes_its_share_of_each_class():
    table, _ = dealt(labelled_fasta(THREE, 40), holdout=0.25)
    assert table[table.fold == 0].label.value_counts().tolist() == [10] * 3
    model = dnaclass.train(labelled_fasta(THREE, 40), holdout=0.25, keep_held_out=True)
    assert model.held_out_table()["id"].tolist() == table[table.fold == 0].id.tolist()
    assert model.sizes == [40] * 3


@pytest.mark.parametrize("scheme", [{}, {"folds": 4}, {"holdout": 0.5}])
@pytest.mark.parametrize("most_dealt", [10, 1000])
def test_copies_and_reverse_complements_share_a_fold(scheme, most_dealt, monkeypatch):
    monkeypatch.setattr(folds, "_MOST_UNITS_DEALT", most_dealt)
    rng = random.Random(0)
    originals = [random_dna(50, rng=rng) for _ in range(80)]
    sequences = originals + [reverse_complement(s).lower() for s in originals] + originals
    table, _ = dealt(sequences, labels=["a", "b"] * 120, **scheme)
    by_copy = table.fold.to_numpy().reshape(3, 80)
    assert (by_copy == by_copy[0]).all()
    assert table.fold.nunique() == (
        scheme.get("folds", 2) if scheme else 80 if most_dealt > 80 else 5
    )


def test_groups_share_a_fold_even_through_a_shared_sequence():
    fasta = labelled_fasta(THREE, 12) + ">copy class=mid\n" + labelled_fasta(THREE, 12).split()[2]
    groups = {f"{name}{n}": f"{name}-{n // 3}" for name in THREE for n in range(12)}
    groups["copy"] = "mid-0"
    write("groups.tsv", "id\tgroup\n" + "".join(f"{i}\t{g}\n" for i, g in groups.items()))
    table, _ = dealt(fasta, groups="groups.tsv", folds=4)
    by_group = table.groupby(table.id.map(groups)).fold
    assert (by_group.nunique() == 1).all()
    assert by_group.first()["mid-0"] == by_group.first()["low-0"]
    assert table.fold.nunique() == 4


def test_pieces_share_their_records_fold_or_else_form_blocks():
    table, plan = dealt(labelled_fasta(THREE, 10, 1000), fragment=100, folds=5)
    assert len(table) == 300
    assert (table.groupby("id").fold.nunique() == 1).all()
    assert "within-genome" not in plan.scheme
    table, plan = dealt(labelled_fasta(THREE, 1, 1050), fragment=100)
    assert table.fold.tolist() == [0, 0, 0, 1, 1, 2, 2, 3, 3, 4] * 3
    assert "within-genome" in plan.scheme


def test_two_genomes_train_as_they_are():
    rng = random.Random(0)
    for name, gc in [("ecoli", 0.51), ("saureus", 0.33)]:
        write(f"{name}.fa", f">chromosome of {name}\n{random_dna(120_000, gc, rng)}\n")
    done = run("train", "ecoli.fa", "saureus.fa")
    assert "ecoli (120), saureus (120)" in done.stderr
    assert "within-genome" in done.stderr
    assert (
        rows(run("classify", stdin=f">r\n{random_dna(500, 0.33, rng)}").stdout)[0]["class"]
        == "saureus"
    )


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_phage_beside_genomes_is_cut_too_wherever_it_stands(place):
    rng = random.Random(0)
    phage = random_dna(20_000, 0.5, rng)
    classes = [("ecoli", random_dna(120_000, 0.5, rng)), ("aureus", random_dna(110_000, 0.3, rng))]
    classes.insert(place, ("phage", [phage, random_dna(1_999, 0.5, rng)]))
    model = dnaclass.train(dict(classes), k=8, method="fisher", shrinkage=0.03)
    assert model.sizes == [110, 120, 21]
    assert "Cut 3 records into pieces of 1,000 bases." in model.inspect()["notes"]
    fragments = [phage[start : start + 1_000] for start in range(300, 19_000, 700)]
    assert set(model.classify(fragments)["class"]) == {"phage"}


def test_streamed_moments_give_the_fit_of_all_the_records(monkeypatch):
    fasta = labelled_fasta(THREE, 400, 60)
    whole = dnaclass.train(fasta, folds="loo").classify(fasta, method="mahalanobis", scores=True)
    monkeypatch.setattr(dataset, "_SAMPLE_RECORDS", 100)
    monkeypatch.setattr(dataset, "_LEAST_SAMPLE", 100)
    model = dnaclass.train(fasta)
    assert "scored on a sample" in model.validation.scheme
    streamed = model.classify(fasta, method="mahalanobis", scores=True)
    np.testing.assert_allclose(streamed["score_mid"], whole["score_mid"])


def test_leave_one_out_does_not_refit(monkeypatch):
    fit = gaussian.DenseLearner.fit

    def only_on_all(self, without):
        assert without is None
        return fit(self, without)

    monkeypatch.setattr(gaussian.DenseLearner, "fit", only_on_all)
    methods = ["euclid", "mahalanobis", "fisher", "lda", "qda"]
    model = dnaclass.train(labelled_fasta(THREE, 1000, 60), folds="loo", method=methods)
    assert [result.records for result in model.validation.scored.values()] == [3000] * 5


def test_cv_output_has_the_columns_of_classify_with_scores():
    run("train", "--method", "fisher", "--cv-output", "held.tsv")
    with open("held.tsv") as file:
        held_out = rows(file.read())
    assert list(held_out[0]) == list(
        rows(run("classify", "--scores", DATA / "training.fasta").stdout)[0]
    )
    wrong = [
        row["id"]
        for row, label in zip(held_out, "A" * 10 + "B" * 10, strict=True)
        if row["class"] != label
    ]
    assert wrong == ["A4", "A17"]


def test_one_long_record_beside_many_short_ones_leads_to_fragment():
    write(
        "in.fa", labelled_fasta({"genes": 0.5}, 40, 500) + labelled_fasta({"phage": 0.4}, 1, 9000)
    )
    assert "phage. Try --fragment 1000." in run("train", "in.fa").stderr
    with pytest.raises(dnaclass.DnaclassError, match=r"records of phage .* --fragment"):
        dnaclass.train("in.fa", auto=True)
    assert dnaclass.train("in.fa", auto=True, fragment=1000).sizes == [40, 9]


def test_a_class_of_one_record_is_reported_as_not_validated():
    model = dnaclass.train(labelled_fasta({"a": 0.3, "b": 0.5}) + labelled_fasta({"lone": 0.9}, 1))
    assert any(
        note.is_warning and "not validated" in note.text and "lone" in note.text
        for note in model.notes
    )
    assert model.validation.scored["mahalanobis"].records == 40


def test_a_mostly_missed_class_is_warned_of_even_when_quiet():
    fasta = labelled_fasta({"common": 0.5}, 100) + labelled_fasta({"rare": 0.5}, 8, seed=1)
    assert "mostly misses 1 class" in run("train", "-q", "--method", "lda", stdin=fasta).stderr
    assert "--auto" in run("train", "--method", "lda", stdin=fasta).stderr


def test_a_default_method_that_is_too_large_is_skipped_and_a_named_one_refused(monkeypatch):
    monkeypatch.setattr(gaussian, "MAX_CLASS_CELLS", 100)
    model = dnaclass.train(labelled_fasta(THREE), k=2)
    assert list(model.predictors) == ["euclid", "fisher"]
    assert any("Skipped mahalanobis" in note.text for note in model.notes)
    with pytest.raises(dnaclass.DnaclassError, match="--covariance pooled"):
        dnaclass.train(labelled_fasta(THREE), k=2, method="mahalanobis")


def test_equal_distances_are_a_tie():
    model = dnaclass.train(["AAAC", "AAAG", "TTTC", "TTTG"], labels=list("aabb"))
    for method in model.predictors:
        found = model.classify(["AATTATCG"], method=method)
        assert (found["class"][0], found["note"][0]) == ("unclassified", "tie")
        assert found["confidence"][0] == pytest.approx(0.5)


def test_evaluate_counts_unseen_labels_and_unanswered_records_as_wrong():
    run("train", stdin=labelled_fasta({"a": 0.2, "b": 0.8}))
    test = labelled_fasta({"a": 0.2, "b": 0.8, "new": 0.1}, 3, seed=1) + ">empty class=a\nNN\n"
    done = run("evaluate", "--format", "json", stdin=test)
    found = json.loads(done.stdout)
    assert found["confusion"] == {"a": {"unclassified": 1, "a": 3}, "b": {"b": 3}, "new": {"a": 3}}
    assert (found["accuracy"], found["unclassified"], found["baseline"]) == (0.6, 0.1, 0.4)
    assert found["classes"]["a"] == {"records": 4, "precision": 0.5, "recall": 0.75}
    assert found["unseen_labels"] == {"new": 3}
    assert "never seen" in done.stderr


def test_summaries_stay_short_with_1000_classes():
    write("many.fa", labelled_fasta({f"c{n}": 0.2 + n / 2000 for n in range(1000)}, 3, 60))
    assert len(run("train", "many.fa", "--method", "lda").stderr.splitlines()) < 30
    for command in (["evaluate", "many.fa"], ["inspect"]):
        lines = run(*command).stdout.splitlines()
        assert 20 < len(lines) < 70
        assert max(map(len, lines)) < 200


def test_inspect_gives_the_textbooks_fisher_direction():
    found = json.loads(run("inspect", "--format", "json").stdout)
    direction = np.ravel(list(found["coefficients"].values()))
    assert direction / np.linalg.norm(direction) == pytest.approx(
        [0.347878, -0.070327, 0.934898], abs=1e-6
    )
    assert found["priors"] == {"A": 0.5, "B": 0.5}
    assert found["held_out"]["fisher"]["wrong_ids"] == ["A4", "A17"]


@pytest.mark.parametrize("options", [{}, {"auto": True}])
def test_one_more_base_changes_nothing_much(options):
    rng, found = random.Random(0), []
    others = [random_dna(5_000, gc, rng) for gc in [0.4] * 3 + [0.6] * 4]
    for length in (10_000, 10_001, 100_000, 100_001):
        table, plan = dealt(
            [random_dna(length, 0.4, rng), *others], labels=list("aaaabbbb"), **options
        )
        found.append((len(table), plan.scheme))
    assert found[0] == found[1] and found[2] == found[3]
    assert found[2][0] == (135 if options else 8)


def test_pieces_are_no_prior():
    rng = random.Random(0)
    genomes = {"large": random_dna(60_000, 0.5, rng), "small": random_dna(6_000, 0.45, rng)}
    assert dnaclass.train(genomes, method="lda").priors == [0.5, 0.5]
    assert dnaclass.train(genomes, method="lda", prior="proportional").priors[0] == 60 / 66


def test_priors_may_be_fractions_or_zero():
    model = dnaclass.train(
        labelled_fasta(THREE), method=["lda", "bayes"], prior="low=1/3,mid=0,high=2/3"
    )
    assert model.priors == pytest.approx([2 / 3, 1 / 3, 0])
    for method in model.predictors:
        assert "mid" not in model.classify(labelled_fasta(THREE), method=method)["nearest"]


@pytest.mark.parametrize("option", ["--prior equal", "--nu 7", "--method euclid --shrinkage 0.5"])
def test_an_option_with_no_effect_says_so(option):
    assert (
        f"Warning: {option.split()[-2]} has no effect" in run("train", "-q", *option.split()).stderr
    )


def test_conflicting_labels_are_counted():
    model = dnaclass.train(["AACG", "AAAT", "CGTT", "GGCC"], labels=list("aabb"))
    assert any("1 sequence with more than one class" in note.text for note in model.notes)


def test_many_classes_are_scored_on_a_sample(monkeypatch):
    monkeypatch.setattr(held_out, "_SCORED_CELLS", 1000)
    model = dnaclass.train(labelled_fasta({f"c{n}": 0.2 + n / 100 for n in range(50)}, 6, 60))
    assert model.validation.scored["euclid"].records == 200
    assert not any("not validated" in note.text for note in model.notes)


def test_a_list_of_too_few_priors_is_bad_usage():
    with pytest.raises(dnaclass.UsageError, match="in that order"):
        dnaclass.train(labelled_fasta(THREE), prior=[1.0])
