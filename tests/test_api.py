"""The Python API gives what the command line gives, from every kind of input."""

import io
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from Bio import SeqIO
from conftest import DATA, labelled_fasta, random_dna, run, write
from hypothesis import given, settings
from hypothesis import strategies as st

import dnaclass

QUERIES = DATA / "artificial.fasta"


@pytest.fixture(scope="module")
def model():
    return dnaclass.train(DATA / "training.fasta")


@pytest.mark.parametrize("job", ["classify", "compare"])
def test_columns_equal_the_command_lines(model, job):
    printed = pd.read_csv(io.StringIO(run(job, "--scores", QUERIES).stdout), sep="\t")
    returned = pd.DataFrame(getattr(model, job)(QUERIES, scores=True))
    assert list(returned) == list(printed)
    printed, returned = (table.dropna(axis=1) for table in (printed, returned))
    pd.testing.assert_frame_equal(returned, printed, check_dtype=False, rtol=1e-6)


def test_paths_strings_and_biopython_records_agree(model):
    with open(QUERIES) as file:
        records = list(SeqIO.parse(file, "fasta"))
    expected = model.classify(str(QUERIES))
    named = [records, iter(records), QUERIES.read_text(), [records[0], *records[1:]]]
    for inputs in [*named, [str(r.seq) for r in records], [r.seq for r in records]]:
        found = model.classify(inputs)
        assert found["confidence"].tolist() == expected["confidence"].tolist()
        is_named = any(inputs is each for each in named)
        assert found["id"][-1] == ("A40" if is_named else "20")
    assert model.classify(records[2])["id"].tolist() == ["A23"]
    assert model.classify(str(records[2].seq))["class"].tolist() == ["A"]


def test_no_records_give_empty_columns(model):
    assert pd.DataFrame(model.classify([])).shape == (0, 6)


def test_dropped_records_are_logged(caplog):
    dnaclass.train({"a": ["ACGT", "AACT", "NNNN"], "b": ["GGCC", "GCGT"]})
    assert "Dropped 1 record with no data" in caplog.text


def test_features_of_a_string():
    found = dnaclass.features_of("AACGN", k=2)
    assert (found["length"][0], found["na"][0], found["AC"][0]) == (5, 0.5, 1 / 3)


def test_mistakes_raise_the_librarys_errors(model):
    with pytest.raises(dnaclass.DnaclassError, match=r"cannot read missing\.fa"):
        model.classify("missing.fa")
    with pytest.raises(dnaclass.DnaclassError, match=r"dnaclass train .* --method qda"):
        model.classify(QUERIES, method="qda")
    with pytest.raises(dnaclass.DnaclassError, match="3 labels for 2 records"):
        dnaclass.train(["ACGT", "AAGT"], labels=["a", "b", "a"])
    with pytest.raises(dnaclass.UsageError, match="from 1 to 12"):
        dnaclass.train(QUERIES, k=13)


RECIPES = [
    {},
    {"k": 2, "method": ["lda", "qda", "bayes"], "outlier_rate": 0.1},
    {"k": 4, "strand": "both", "covariance": "pooled"},
    {"k": 7, "gapped": "1101"},
    {"positional": 2},
]


@settings(max_examples=12)
@given(options=st.sampled_from(RECIPES), classes=st.integers(2, 4), seed=st.integers(0, 99))
def test_a_saved_model_answers_exactly_as_before(options, classes, seed):
    fasta = labelled_fasta({f"é{n}": 0.2 * (n + 1) for n in range(classes)}, 6, 50, seed)
    trained = dnaclass.train(fasta, folds=2, **options)
    trained.save("saved.dnaclass")
    loaded = dnaclass.load("saved.dnaclass")
    np.testing.assert_equal(loaded.inspect(), trained.inspect())
    queries = [fasta, random_dna(33, rng=random.Random(seed))]
    for method in trained.predictors:
        answers = (each.classify(queries, method=method, scores=True) for each in (loaded, trained))
        np.testing.assert_equal(*answers)


def test_windows_find_an_insert_from_another_species():
    rng = random.Random(0)
    model = dnaclass.train(
        {"host": random_dna(150_000, 0.5, rng), "guest": random_dna(150_000, 0.35, rng)}
    )
    host = random_dna(100_000, 0.5, rng)
    write("spliced.fa", f">chr\n{host[:40_000]}{random_dna(20_000, 0.35, rng)}{host[40_000:]}\n")
    model.save("model.dnaclass")
    assert run(
        "classify", "--window", 2000, "--format", "bed", "spliced.fa"
    ).stdout.splitlines() == [
        "chr\t0\t40000\thost",
        "chr\t40000\t60000\tguest",
        "chr\t60000\t120000\thost",
    ]


def test_the_contest_case_loads_no_heavy_library():
    code = (
        "import sys, dnaclass; assert 'numpy' not in sys.modules\n"
        f"dnaclass.train({str(DATA / 'training.fasta')!r}).compare({str(QUERIES)!r})\n"
        "print(*{'numba', 'llvmlite', 'scipy', 'matplotlib', 'rich', 'click'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
        == b"\n"
    )
