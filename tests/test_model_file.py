"""A model file loads as it was saved, or is refused with a reason."""

import json
import pickle
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from command import call, refusal
from conftest import DATA, ROOT, write

import dnaclass
from dnaclass.errors import DnaclassError
from dnaclass.model import archive

QUERY = DATA / "artificial.fasta"
KEPT = sorted((ROOT / "tests" / "models").glob("*.dnaclass"))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_kept_models_give_their_kept_answers(path):
    """The answers are those of `classify --scores`, by each method, when the model was saved."""
    model, kept = dnaclass.load(path), pd.read_csv(path.with_suffix(".tsv"), sep="\t", dtype=str)
    query = QUERY if model.takes_sequences else DATA / "drought.csv"
    assert list(kept.method.unique()) == list(model.inspect()["methods"])
    for method, answers in kept.groupby("method"):
        found = model.classify(query, method=method, scores=True)
        for column in ("id", "class", "nearest"):
            assert found[column].tolist() == answers[column].tolist()
        for column in answers.filter(regex="confidence|score_"):
            assert found[column] == pytest.approx(answers[column].to_numpy(float), rel=1e-5)
    assert "Primary method" in call("inspect", path).stdout
    call("compare", "-m", path, query, "--all", "--report", "report.html")


@pytest.fixture
def content():
    call("train", "-k", 1, "-o", "m")
    return Path("m").read_bytes()


def edit(change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile("m") as old, zipfile.ZipFile("edited", "w", compression) as new:
        change(document := json.loads(old.read("model.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return "edited"


def test_equal_models_are_equal_files(content):
    dnaclass.load("m").save("again")
    call("train", "-k", 1, "-o", "retrained", "-t", 3)
    assert Path("again").read_bytes() == Path("retrained").read_bytes() == content


def test_damage_is_refused_or_harmless(content):
    for at in range(0, len(content), len(content) // 150):
        with pytest.raises(DnaclassError, match="damaged"):
            dnaclass.load(write("cut", content[:at]))
        flipped = bytearray(content)
        flipped[at] ^= 1
        try:
            dnaclass.load(write("flipped", flipped)).save("again")
        except DnaclassError:
            continue
        assert Path("again").read_bytes() == content


@pytest.mark.parametrize("foreign", [b">a\nACGT\n", pickle.dumps({}), b"PK\x05\x06" + bytes(18)])
def test_foreign_files(foreign):
    assert "x is damaged or is no dnaclass model" in refusal("inspect", write("x", foreign))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(format=archive.FORMAT + 1), "Upgrade dnaclass"),
        (lambda d: d.update(program="other"), "another program"),
        (lambda d: d.update(model=[]), "damaged"),
        (lambda d: d["model"].update(tag="Popen"), "damaged"),
        (lambda d: d["model"]["state"]["classes"].pop(), "number of classes"),
        (lambda d: d["model"]["state"].update(primary="qda"), "damaged"),
    ],
)
def test_edited_files(content, change, cause):
    assert cause in refusal("classify", QUERY, "-m", edit(change))


def test_the_unpacked_size_has_a_limit(content, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    assert "past the limit of 1,000" in refusal("inspect", edit(dict, zipfile.ZIP_DEFLATED))
    call("inspect", "m")


def test_a_missing_model():
    assert "cannot read the model m: No such file" in refusal("classify", QUERY, "-m", "m")
