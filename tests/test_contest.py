"""The contest case, against the values that R computed."""

import shutil
import subprocess

import pytest
from conftest import DATA, EXPECTED, EXTERNAL, ROOT, needs_external, rows, run

METHODS = ["euclid", "mahalanobis", "fisher"]
REFERENCE = {row["id"]: row for row in rows((EXPECTED / "contest.tsv").read_text())}
DISPUTED = [name for name, row in REFERENCE.items() if len({row[m] for m in METHODS}) > 1]
DISPUTED.remove("A4")  # a training sequence
BUNDLED = [
    DATA / name for name in ("training.fasta", "artificial.fasta", "natural-composition.tsv")
]


def assert_matches_r(found, texts, numbers, names=REFERENCE):
    assert [row["id"] for row in found] == list(names)
    for row in found:
        expected = REFERENCE[row["id"]]
        assert [row[column] for column in texts] == [expected[column] for column in texts]
        for column in numbers:
            assert float(row[column]) == pytest.approx(float(expected[column]), rel=1e-6)


def test_all_222_calls_and_distances(both_ways):
    found = rows(run("compare", "--all", "--scores", *BUNDLED).stdout)
    distances = [f"{method}_{name}" for method in METHODS for name in "AB"]
    assert_matches_r(found, ["length", *METHODS], distances)


def test_all_222_features():
    assert_matches_r(rows(run("features", *BUNDLED).stdout), ["length"], ["na", "nt", "ng"])


def test_bare_compare_lists_the_disputed_records():
    done = run("compare")
    names = [row["id"] for row in rows(done.stdout)]
    assert names == DISPUTED
    assert names[:5] == ["A30", "A31", "A32", "A33", "A39"]
    assert len(names) == 5 + 81
    assert "disagree on 86 of 202" in done.stderr


def test_train_names_the_wrong_records():
    lines = {line.split()[0]: line.split()[1:] for line in run("train").stderr.splitlines() if line}
    assert lines["euclid"] == ["95.0%", "95.0%", "95.0%", "A4", "A4"]
    assert lines["mahalanobis"] == ["100.0%", "95.0%", "95.0%", "none", "A4"]
    assert lines["fisher"] == ["95.0%", "90.0%", "90.0%", "A4", "A4", "A17"]
    assert lines["majority"][1] == "50.0%"


@pytest.mark.parametrize("k", ["3", "6", "2-4"])
def test_singular_kmer_models_give_finite_scores(k):
    assert "Shrinkage" in run("train", "-k", k).stderr
    found = rows(run("compare", "--all", "--scores", DATA / "artificial.fasta").stdout)
    scores = [float(row[f"{m}_{name}"]) for row in found for m in METHODS for name in "AB"]
    assert len(scores) == 120
    assert all(0 < score < 1e6 for score in scores)


def test_twenty_right_answers_do_not_make_confidence_certain():
    for method in METHODS:
        found = rows(run("classify", "--method", method, *BUNDLED).stdout)
        assert all(0.5 <= float(row["confidence"]) < 0.99 for row in found)


@needs_external
def test_the_bundled_composition_is_what_features_writes():
    written = run("features", EXTERNAL / "contest" / "natural.fasta").stdout
    assert written == (DATA / "natural-composition.tsv").read_text()


@needs_external
def test_the_contests_own_file_gives_the_same_81():
    found = rows(run("compare", EXTERNAL / "contest" / "Nat-model-data.txt").stdout)
    assert [f"N{row['id']}" for row in found] == DISPUTED[5:]


def make_data(source, folder):
    (folder / "data").mkdir()
    shutil.copy(ROOT / "Makefile", folder)
    return subprocess.run(["make", "data", f"FROM={source}"], capture_output=True, text=True)


def test_make_data_refuses_another_file(tmp_path):
    done = make_data(DATA / "iris.csv", tmp_path)
    assert done.returncode != 0
    assert "SHA-256" in done.stderr
    assert not list((tmp_path / "data").iterdir())


@needs_external
def test_a_kmer_model_compares_the_natural_sequences_once_fetched(tmp_path):
    run("train", "-k", "2")
    if not (DATA / "Nat-model-data.txt").exists():
        before = run("compare", "--all")
        assert len(rows(before.stdout)) == 20
        assert "make data" in before.stderr
    assert make_data(EXTERNAL / "contest" / "Nat-model-data.txt", tmp_path).returncode == 0
    assert [row["id"] for row in rows(run("compare", "--all").stdout)] == list(REFERENCE)[20:]
