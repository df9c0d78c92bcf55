"""Tables as Excel and R save them, and the options that choose their rows and columns."""

import csv
import io
import random
import re
from pathlib import Path

import pytest
from command import call, refusal
from conftest import labelled_fasta, rows, write

import dnaclass
from dnaclass.io.reader import read
from dnaclass.io.stream import Source
from dnaclass.labels.tables import LABEL_NAMES, read_id_list, read_id_table

_rng = random.Random(0)
BODY = [
    [f"r{n}", round(_rng.gauss(n % 2 * 5, 1), 2), round(_rng.gauss(0, 1), 2), "AB"[n % 2]]
    for n in range(12)
]
TABLE = [["id", "x", "y", "class"], *BODY]


def saved(table=TABLE, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(table)
    return text.getvalue()


def as_r(table, **dialect):
    return saved(table, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n", **dialect)


def changed(row, column, value):
    table = [list(cells) for cells in TABLE]
    table[row][column] = value
    return saved(table)


SAVINGS = {
    "comma": saved(),
    "tab": saved(delimiter="\t"),
    "semicolon": saved(delimiter=";"),
    "decimal commas": saved(delimiter=";").replace(".", ","),
    "tab and decimal commas": saved(delimiter="\t").replace(".", ","),
    "quoted decimal commas": saved(quoting=csv.QUOTE_ALL).replace(".", ","),
    "typeset": saved().replace("-", "\u2212").replace(".", "\uff0e"),
    "bom": "\ufeff" + saved(),
    "cr": saved(lineterminator="\r"),
    "no final newline": saved().rstrip(),
    "empty rows": saved([[""] * 4, TABLE[0], [], *BODY[:3], [""] * 4, *BODY[3:], [""] * 4]),
    "title": saved([["Survey of 2024"], [], *TABLE]),
    "padded title": saved([["Survey", "", "", ""], *TABLE]),
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "empty columns": saved([[*row, "", ""] for row in TABLE]),
    "rows end in a comma": saved([TABLE[0], *([*row, ""] for row in BODY)]),
    "spaces after commas": saved().replace(",", ", "),
    "other order and case": saved([["Class", "Y", "X", "ID"], *(row[::-1] for row in BODY)]),
    "write.csv": as_r([["", "x", "y", "class"], *BODY]),
    "write.table": as_r([["x", "y", "class"], *BODY], delimiter=" "),
    "write.table with commas": as_r([["x", "y", "class"], *BODY]),
    "write.table unquoted": saved([["x", "y", "class"], *BODY], delimiter="\t"),
    "row names and ids": as_r([["", *TABLE[0]], *([str(n), *r] for n, r in enumerate(BODY))]),
    "ids like headers": saved([TABLE[0], *([f"@{r[0]}", *r[1:]] for r in BODY)]),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_ways_of_saving(saving, both_ways):
    (batch,) = read(Source(write("t", SAVINGS[saving])))
    layout = batch.layout
    columns = layout.require(["x", "y"], "")
    ids = [name.lstrip("@") for name in batch.identifiers(None).strings()]
    values = batch.values(columns, layout.decimal_mark(columns)).T.tolist()
    names, places = batch.labels(layout.find("class"))
    labels = (names[place].strip() for place in places)
    assert list(map(list, zip(ids, *values, labels, strict=True))) == BODY


@pytest.fixture
def model():
    call("train", write("train.csv", saved()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,x\nr,1\n", "no column y; its columns are id, x"),
        ("id,x,y,x\nr,1,2,3\n", "two columns are named x"),
        ("id,x,y\nr,1,2\ns,1\nt,1,2\n", r"row 2 \(line 3\).*3 columns"),
        ("id,x,y\nr,1,2\ns,1,2,3\nt,1,2\n", r"row 2 \(line 3\).*3 columns"),
        ("id,x,y\nr,1,5,2\ns,2,5,3\n", r"row 1 \(line 2\).*3 columns"),
        ('id,x,y\nr,1,2\n"s,1,2\nt,1,2\nu,1,2\n', r"line 3"),
        ("id,x,y\nr,1,2\n\ns,#DIV/0!,2\n", r"line 4.*'#DIV/0!' in column x"),
        ('id,x,y\n"r,1,2\n"s",1,2\nt,1,2\nu,1,2\n', r"row 1 \(line 2\)"),
        ("id,x,y\nr,inf,2\n", "'inf' in column x"),
        ("id\tx\ty\nr\t1,234\t2\n", "1,234 may mark decimals or thousands"),
        ("id;x;y\nr;1.234;2\n", "1.234 may mark decimals or thousands"),
        ("id;x;y\nr;1.234,5;2\n", "'1.234,5' in column x"),
        (">a\nACGT\n", "holds sequences"),
    ],
)
def test_refusals(model, content, cause):
    assert re.search(cause, refusal("classify", write("q", content)))


def test_missing_values_are_no_data_and_other_columns_are_ignored(model):
    write("q", "y,remark,x\n0,ok,5\nNA,,5\n0,ok,\n0,ok,0\n")
    found = [(r["id"], r["class"], r["note"]) for r in rows(call("classify", "q").stdout)]
    no_data = ("unclassified", "no-data")
    assert found == [("1", "B", ""), ("2", *no_data), ("3", *no_data), ("4", "A", "")]


def test_a_table_with_every_value_missing(model):
    assert rows(call("classify", write("q", "id,x,y\nr,NA,\n")).stdout)[0]["note"] == "no-data"


def test_a_header_alone_is_no_rows(model):
    assert call("classify", write("q", "id,x,y\n")).stdout.count("\n") == 1


@pytest.mark.parametrize("column", [1, 3])
def test_missing_values_in_training(column):
    write("t.csv", changed(3, column, "NA"))
    assert "row 3 (line 4)" in refusal("train", "t.csv")
    said = call("train", "t.csv", "--missing", "omit").stderr
    assert "Dropped 1 record with a missing value: r2" in said and "A (5), B (6)" in said


def test_choosing_columns():
    write("t.csv", saved([["name", "x", "y", "kind"], *BODY]))
    assert "--label-column kind" in refusal("train", "t.csv")
    assert "no feature: name" in call("train", "t.csv", "--label-column", "kind").stderr
    options = ["--label-column", "kind", "--id-column", "name"]
    assert "never features" in refusal("train", "t.csv", *options, "--columns", "x,name")
    assert "no column z" in refusal("train", "t.csv", *options, "--columns", "z")
    call("train", "t.csv", *options, "--columns", "x")
    assert dnaclass.load("model.dnaclass").space.names == ["x"]
    found = rows(call("classify", "t.csv").stdout)
    assert [(row["id"], row["class"]) for row in found] == [(row[0], row[3]) for row in BODY]
    assert '"accuracy": 1.0' in call("evaluate", "t.csv", "--format", "json").stdout


def test_a_length_column_is_said_to_be_no_feature():
    said = call("train", write("t.csv", changed(0, 2, "Length"))).stderr
    assert "The column Length is no feature" in said
    assert dnaclass.load("model.dnaclass").space.names == ["x"]


def test_subset():
    write("t.csv", saved())
    write("keep", "".join(f"r{n}\n" for n in [0, 1, 2, 3, 4, 5, 6, 99]))
    said = call("train", "t.csv", "--subset", "keep").stderr
    assert "A (4), B (3)" in said and "1 ID in keep matched no record: r99" in said
    assert "no record has an ID" in refusal("train", "t.csv", "--subset", write("keep", "x\n"))
    assert "keep is empty" in refusal("train", "t.csv", "--subset", write("keep", ""))


def test_split_tables_keep_their_header(model):
    call("classify", "train.csv", "--split", "out")
    assert Path("out/B.csv").read_bytes().decode() == saved([TABLE[0], *BODY[1::2]])


@pytest.mark.parametrize("extension", ["tsv", "csv.gz"])
def test_a_feature_table_stands_for_its_sequences(extension):
    write("s.fa", labelled_fasta({"low": 0.4, "high": 0.6}))
    call("train", "s.fa", "-k", 2)
    call("features", write("q.fa", ">a\nACGGTCA\n>n\nNN\n"), "-k", 2, "-o", f"f.{extension}")
    assert call("classify", f"f.{extension}").stdout == call("classify", "q.fa").stdout


@pytest.mark.parametrize(
    "content",
    [
        "a\tk; p\nb\tk; q\n",
        "a,k; p\r\nb,k; q\r\nspare,z\r\n",
        "\ufeffLabels\n\nid,class\na,k; p\n,\nb,k; q\na,k; p\nc,\n",
        'class;id\n"k; p";a\n"k; q";b\n',
        "Feature ID\tTaxon\tConfidence\n#q2:types\tcategorical\tnumeric\na\tk; p\t1\nb\tk; q\t1\n",
        '"","x"\n"a","k; p"\n"b","k; q"\n',
        '"","name","kind"\n"1","a","k; p"\n"2","b","k; q"\n',
        '"class"\n"a" "k; p"\n"b" "k; q"\n'.replace('" "', '"\t"'),
        "sample,site,label\n>a,1,k; p\n>b,2,k; q\n",
    ],
)
def test_label_tables(content):
    labels = read_id_table(Source(write("t", content)), LABEL_NAMES).values
    assert (labels["a"], labels["b"]) == ("k; p", "k; q")


def test_id_lists():
    assert read_id_list(Source(write("t", '\ufeff>a\r\n\r\n"b"\r\nc d,\r\n'))) == {"a", "b", "c d"}


@pytest.mark.parametrize("mark", "\t,;")
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_ditto_marks_swallow_no_rows(mark, place, end, both_ways):
    def table(notes):
        lines = [["id", "x", "y", "class"], *BODY]
        cells = ([*row[:place], notes.get(n, "note"), *row[place:]] for n, row in enumerate(lines))
        return write("t.txt", "".join(mark.join(map(str, row)) + end for row in cells))

    message = refusal("train", table({3: '"', 6: '"'}))
    assert "(line 4)" in message and "ditto mark" in message
    assert sum(dnaclass.train(table({3: '"\nwet, then\ndry; cold"'})).sizes) == len(BODY)
