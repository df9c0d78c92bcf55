"""DataFrames, Series, arrays and mappings give what the same data gives from a file."""

import numpy as np
import pandas as pd
import pytest
from Bio import SeqIO
from conftest import DATA, write

import dnaclass

with open(DATA / "training.fasta") as _file:
    RECORDS = list(SeqIO.parse(_file, "fasta"))
IDS, SEQUENCES = [r.id for r in RECORDS], [str(r.seq) for r in RECORDS]
LABELS = list("A" * 10 + "B" * 10)
FRAME = pd.DataFrame({"sequence": SEQUENCES, "label": LABELS})
IRIS = pd.read_csv(DATA / "iris.csv")
NUMBERS = IRIS.select_dtypes("number")


@pytest.fixture(scope="module")
def model():
    return dnaclass.train(DATA / "training.fasta")


def confidences(model, inputs=SEQUENCES, **options):
    return model.classify(inputs, **options)["confidence"].tolist()


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (FRAME, {}),
        (FRAME.to_dict("list"), {}),
        (
            FRAME.assign(other=SEQUENCES[::-1]).rename(columns={"sequence": "x"}),
            {"sequence_column": "x"},
        ),
        (FRAME["sequence"], {"labels": FRAME["label"].astype("category")}),
        (FRAME[["sequence"]], {"labels": FRAME[["label"]]}),
        (np.array(SEQUENCES), {"labels": np.array(LABELS, bytes)}),
        (np.array(SEQUENCES, bytes), {"labels": iter(LABELS)}),
        (dict(zip(IDS, SEQUENCES, strict=True)), {"labels": dict(zip(IDS, LABELS, strict=True))}),
        (DATA / "training.fasta", {"labels": pd.Series(LABELS, IDS)[::-1]}),
        (SeqIO.to_dict(RECORDS), {}),
        ({label: rows["sequence"] for label, rows in FRAME.groupby("label")}, {}),
    ],
)
def test_every_way_to_give_labelled_sequences(model, inputs, options):
    trained = dnaclass.train(inputs, **options)
    assert trained.classes == ["A", "B"]
    assert confidences(trained) == pytest.approx(confidences(model))


@pytest.mark.parametrize(
    "inputs",
    [
        dict(zip(IDS, SEQUENCES, strict=True)),
        pd.Series(SEQUENCES, IDS),
        FRAME.set_index(pd.Index(IDS)),
        FRAME.assign(id=IDS).sample(frac=1, random_state=0).sort_index(),
        SeqIO.to_dict(RECORDS),
    ],
)
def test_queries_keep_their_ids(model, inputs):
    assert (
        model.classify(inputs)["id"].tolist() == IDS == dnaclass.features_of(inputs)["id"].tolist()
    )
    assert confidences(model, inputs) == confidences(model)


def test_a_missing_sequence_keeps_its_row(model):
    cells = [SEQUENCES[0], None, np.nan]
    named = dict(zip(["my seq", "b", "c"], cells, strict=True))
    for inputs in (
        cells,
        pd.Series(cells, dtype="string"),
        pd.DataFrame({"sequence": cells}),
        named,
    ):
        found = model.classify(inputs)
        assert found["note"].tolist() == [None, "no-data", "no-data"]
    assert found["id"][0] == "my seq"


def test_column_names_are_never_taken_for_dna(model):
    with pytest.raises(dnaclass.DnaclassError, match="has no column na"):
        model.classify(pd.DataFrame({"GATTACA": [1.5, 2], "CAT": [3, 4.5]}))


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, iter])
@pytest.mark.parametrize("count", [19, 21])
def test_labels_are_counted(kind, count):
    with pytest.raises(dnaclass.DnaclassError, match=f"{count} labels for 20 records"):
        dnaclass.train(SEQUENCES, labels=kind((LABELS * 2)[:count]))


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), pd.NA])
def test_none_and_nan_are_no_classes(missing):
    labels = [missing, *LABELS[1:]]
    for inputs, options in [(SEQUENCES, {"labels": labels}), (FRAME.assign(label=labels), {})]:
        with pytest.raises(dnaclass.DnaclassError, match="1 record got no label"):
            dnaclass.train(inputs, **options)
        assert dnaclass.train(inputs, missing="omit", **options).sizes == [9, 10]
    with pytest.raises(dnaclass.UsageError, match="cannot name a class"):
        dnaclass.train({missing: SEQUENCES[:10], "B": SEQUENCES[10:]})


def test_whole_numbers_match_as_floats_and_as_integers():
    model = dnaclass.train(SEQUENCES, labels=np.repeat([0.0, 1.0], 10))
    assert model.evaluate(SEQUENCES, labels=np.repeat([0, 1], 10))["accuracy"] == 0.95


def test_tables_of_numbers():
    from_file = dnaclass.train(DATA / "iris.csv", label_column="Species", method="lda")
    expected = confidences(from_file, DATA / "iris.csv")
    from_frame = dnaclass.train(IRIS, label_column="Species", method="lda")
    from_array = dnaclass.train(NUMBERS.to_numpy(), labels=IRIS["Species"], method="lda")
    for queries in (
        IRIS,
        IRIS[IRIS.columns[::-1]],
        NUMBERS.to_numpy(),
        NUMBERS.to_numpy().tolist(),
    ):
        assert confidences(from_frame, queries) == pytest.approx(expected)
    assert confidences(from_array, pd.DataFrame(NUMBERS.to_numpy())) == pytest.approx(expected)
    assert from_frame.classify(IRIS[IRIS["Species"] == "virginica"])["id"][0] == "100"


def test_numbers_are_not_rounded():
    values = 1 + np.array([[0.0], [1], [2], [7], [8], [9]]) * 2.0**-30
    model = dnaclass.train(values, labels=list("aaabbb"), method="euclid")
    assert model.summary.means[:, 0].tolist() == values[[1, 4], 0].tolist()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (np.ones(4), r"reshape\(1, -1\)"),
        ([[1.0, 2, 3, 4], [1.0]], "rows differ in length"),
        (np.full((1, 4), np.inf), "row 1: 'inf' in column V1 is not a number"),
        (np.ones((2, 3)), "3 columns of numbers where the model has 4"),
    ],
)
def test_arrays_that_do_not_fit(inputs, cause):
    model = dnaclass.train(IRIS, label_column="Species", method="lda")
    with pytest.raises(dnaclass.DnaclassError, match=cause):
        model.classify(inputs)


def test_features_can_be_trained_on(model):
    trained = dnaclass.train(dnaclass.features_of(SEQUENCES), labels=LABELS)
    assert confidences(trained) == pytest.approx(confidences(model))


def test_the_options_of_reading():
    french = FRAME.replace({"A": "été"})
    write("t.csv", french.to_csv(index=False).encode("cp1252"))
    with pd.ExcelWriter("t.xlsx") as book:
        IRIS.to_excel(book, sheet_name="iris")
        french.to_excel(book, sheet_name="dna")
    assert dnaclass.train("t.csv", encoding="cp1252").classes == ["B", "été"]
    assert dnaclass.train("t.xlsx", sheet="dna").classes == ["B", "été"]


def test_inputs_and_labels_with_no_meaning(model):
    with pytest.raises(dnaclass.UsageError, match="the input is None"):
        model.classify(None)
    with pytest.raises(dnaclass.UsageError, match="for each record in order"):
        dnaclass.train(SEQUENCES[:2], labels={"A", "B"})


def test_dir_lists_the_api():
    assert {"train", "load", "features_of", "Model", "DnaclassError"} <= set(dir(dnaclass))
