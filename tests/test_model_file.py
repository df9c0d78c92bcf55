"""A model file loads as it was saved, or is refused with a reason."""

import json
import pickle
import random
import re
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from command import call, refusal
from conftest import DATA, ROOT, random_dna, write

import dnaclass
from dnaclass import methods as registry
from dnaclass.errors import DnaclassError
from dnaclass.io.stored import BY_TAG
from dnaclass.model import archive

QUERY = DATA / "artificial.fasta"
MODELS = ROOT / "tests" / "models"
KEPT = sorted(MODELS.glob("*.dnaclass"))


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
        if path.stem == "format2-references":  # it is calibrated anew, and keeps only its calls
            continue
        for column in answers.filter(regex="confidence|score_"):
            rel = 1e-3 if method in ("motifs", "references") else 1e-5  # single precision
            assert found[column] == pytest.approx(answers[column].to_numpy(float), rel=rel)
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


@pytest.mark.parametrize("path", sorted(MODELS.glob("format[12]-*.dnaclass")), ids=lambda p: p.stem)
def test_a_migrated_model_saves_whole_in_the_current_format(path):
    old = dnaclass.load(path)
    old.save("again")
    new, query = dnaclass.load("again"), QUERY if old.takes_sequences else DATA / "drought.csv"
    assert json.dumps(new.inspect()) == json.dumps(old.inspect())
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(m.classify(query, scores=True)) for m in (old, new))
    )


@pytest.fixture
def genomes():
    rng = random.Random(0)
    sequences = [random_dna(700_000, rng=rng) for _ in range(2)]
    dnaclass.train(dict(zip("ab", sequences, strict=True)), task="genomes").save("m")
    return sequences


def test_a_large_index_is_read_as_needed_and_damage_is_refused(genomes):
    model = dnaclass.load("m")
    assert model.classify(genomes[0][:60])["class"].tolist() == ["a"]
    assert not model.predictor(None).index.buckets.is_whole
    content = bytearray(Path("m").read_bytes())
    content[len(content) // 2] ^= 1
    assert "damaged" in refusal(
        "classify", write("q", f">q\n{genomes[0]}\n"), "-m", write("x", content)
    )


def test_a_model_that_is_copied_over_gives_no_rows_of_the_other(genomes):
    model = dnaclass.load("m")
    dnaclass.train(dict(zip("ba", genomes, strict=True)), task="genomes").save("other")
    shutil.copyfile("other", "m")
    with pytest.raises(DnaclassError, match="overwritten while in use"):
        model.classify(genomes[0])


def test_a_pickle_names_only_the_api(genomes):
    content = pickle.dumps(dnaclass.load("m"))
    assert set(re.findall(rb"dnaclass\.\w+", content)) == {b"dnaclass.api"}
    assert pickle.loads(content).classify(genomes[1][:99])["class"].tolist() == ["b"]


@pytest.mark.parametrize("edited", [[], [1, 2, 3, 4, 5, 6, 7], ["x"], None])
def test_edited_outlier_limits(edited):
    call("train", "--outlier-rate", 0.1, "-o", "m")

    def change(document):
        document["model"]["state"]["outlier_test"]["state"]["limits"]["state"]["lengths"] = edited

    assert "damaged" in refusal("classify", QUERY, "-m", edit(change))


def test_a_newer_part_asks_for_an_upgrade(content):
    assert "Upgrade dnaclass" in refusal("inspect", edit(lambda d: d["model"].update(version=99)))


def test_kept_models_hold_every_stored_type():
    for tag in registry._STORED:
        registry.define_tag(tag)
    stored = set()
    for path in KEPT:
        dnaclass.load(path).save("again")
        with zipfile.ZipFile("again") as kept:
            stored.update(re.findall(r'"tag": "([\w-]+)"', kept.read("model.json").decode()))
    assert stored == {tag for tag, kind in BY_TAG.items() if kind.__module__.startswith("dnaclass")}
