"""Each output has the format that its name says, as an independent reader of that format finds."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from command import buffers, call, refusal
from conftest import DATA, rows, write
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dnaclass.io import workbooks as worksheet
from dnaclass.io.paragraphs import Table, page
from dnaclass.io.rows import Column, RowFormat
from dnaclass.io.texts import Texts

QUERY, TRAINING = DATA / "artificial.fasta", DATA / "training.fasta"
AWKWARD = [
    "=1+1",
    "SEPT2",
    "007",
    "1e5",
    "#N/A",
    "a|b*c*_d_",
    "[x]",
    "<b>&amp;",
    r"\x{$^~%--}",
    "é",
]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def awkward_query():
    return write("q", "".join(f">{name}\nACGTTGCAAT\n" for name in AWKWARD))


def markdown_tables(text):
    """The cells of each table. Markup within one shows as tags."""
    return [
        [
            [cell if "<" in cell else html.unescape(cell) for cell in cells]
            for row in table.split("<tr>")[1:]
            if (cells := re.findall(r"<t[hd](?: style[^>]*)?>(.*)</t[hd]>", row))
        ]
        for table in MARKDOWN.render(text).split("<table>")[1:]
    ]


def tsv_cells(*arguments):
    return [line.split("\t") for line in call(*arguments).stdout.splitlines()]


@pytest.mark.parametrize("command", ["classify", "compare --all", "features"])
def test_workbooks_hold_text_as_text_and_numbers_as_numbers(command):
    header, *expected = tsv_cells(*command.split(), awkward_query())
    call(*command.split(), "q", "-o", "x.XLSX")
    first, *found = openpyxl.load_workbook("x.XLSX").active.rows
    assert [cell.value for cell in first] == header
    assert [[str(cell.value or "") for cell in row] for row in found] == expected
    assert {(row[0].data_type, row[0].number_format, row[1].data_type) for row in found} == {
        ("s", "@", "n")
    }


@pytest.mark.parametrize(("limit", "size"), [("_MAX_ROWS", 10), ("_MAX_LETTERS", 7)])
def test_a_workbook_past_excels_limits_is_refused_and_leaves_nothing(limit, size, monkeypatch):
    monkeypatch.setattr(worksheet, limit, size)
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    assert "Write a .csv" in refusal("features", awkward_query(), "-o", "x.xlsx")
    assert os.listdir() == ["q"]


@pytest.mark.parametrize("text", ["", QUERY.read_text()], ids=["empty", "several batches"])
def test_json_rows_are_one_array(text):
    with buffers(300):
        call("classify", write("q", text), "-o", "x.json")
    lines = call("classify", "q", "--format", "jsonl").stdout.splitlines()
    assert json.loads(Path("x.json").read_text()) == list(map(json.loads, lines))


@given(
    st.lists(st.text("ab1 _*`[]()<>|&~$\\#!;é", min_size=1).map(str.strip), min_size=1, max_size=4)
)
def test_markdown_shows_any_text_as_it_is(both_ways, names):
    format = RowFormat([Column.text("a"), Column.choice("b", names), Column.text("c")], "markdown")
    text = format.header + format.rows(
        [Texts.of(names), np.arange(len(names)), Texts.of(names[::-1])]
    )
    expected = [list(row) for row in zip(names, names, names[::-1], strict=True)]
    assert markdown_tables(text.decode()) == [[["a", "b", "c"], *expected]]


@pytest.mark.parametrize("line", ["# A: 1", "- A: 1", "1. A: 1", "> A", "*A*: <b>", "===", "+ x"])
def test_prose_makes_no_markup(line):
    shown = MARKDOWN.render(page([f"By lda:\n  {line}"], "markdown", None))
    assert html.unescape(shown) == f"<p>By lda:<br />\n{line}</p>\n"


def test_rows_without_text():
    format = RowFormat([Column.integer("n")], "jsonl")
    assert bytes(format.rows([np.array([3, -1])])) == b'{"n":3}\n{"n":null}\n'


@pytest.mark.parametrize("command", [["evaluate", TRAINING], ["inspect"]], ids=lambda c: c[0])
def test_a_summary_in_every_format(command):
    for name in ("x.json", "x.csv", "x.tsv", "x.xlsx", "x.md", "x.txt"):
        call(*command, "-o", name)
    facts = json.loads(Path("x.json").read_text())
    with open("x.csv", newline="") as file:
        tidy = list(csv.DictReader(file))
    values = {(row["key"], row["row"], row["column"]): row["value"] for row in tidy}
    if command[0] == "evaluate":
        assert float(values["classes", "A", "recall"]) == facts["classes"]["A"]["recall"]
    else:
        assert float(values["means", "A", "na"]) == facts["means"]["A"]["na"]
    keys = [row["key"] for row in tidy]
    assert [row["key"] for row in rows(Path("x.tsv").read_text())] == keys
    assert [row[0].value for row in openpyxl.load_workbook("x.xlsx").active.rows] == ["key", *keys]
    tables = markdown_tables(Path("x.md").read_text())
    lines = [line.split() for line in Path("x.txt").read_text().splitlines()]
    assert len(tables) >= 3
    assert all(" ".join(row).split() in lines for table in tables for row in table)


def test_latex_rows():
    text = call("features", write("q", ">a_1%&\nACGT\n"), "--format", "latex").stdout
    assert text.splitlines() == [
        r"\begin{tabular}{lrrrr}",
        r"\hline",
        r"id & length & na & nt & ng \\",
        r"\hline",
        r"a\_1\%\& & 4 & 0.25 & 0.25 & 0.25 \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_latex_has_commands_for_greek_and_breaks_long_tables():
    names = ["βλΔΑ₂≥", *(f"r{n}" for n in range(99))]
    with buffers(200):
        query = write("q", "".join(f">{name}\nACGT\n" for name in names))
        streamed = call("features", query, "--format", "latex").stdout
    for text in streamed, page([Table(["id", "n"], [[name, 1] for name in names])], "latex", 0):
        assert r"$\beta$$\lambda$$\Delta$$A$$_2$$\geq$ &" in text
        tables = text.split("\\end{tabular}\n\n")
        assert [(t.count("\nid &"), t.count(r"\\")) for t in tables] == [(1, 36), (1, 36), (1, 31)]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_no_package_but_amsmath():
    parts = [
        call("classify", awkward_query(), "--format", "latex").stdout,
        call("evaluate", TRAINING, "--format", "latex").stdout,
        call("inspect", "--format", "latex").stdout,
        page(["\n".join(AWKWARD), Table(["a"], [["*"]] * 99)], "latex", 0),
        page([" ".join(chr(n) for n in range(0x388, 0x3CF) if chr(n).isalpha())], "latex", 0),
    ]
    start = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    write("x.tex", "\n".join([start, *parts, r"\end{document}"]))
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "x"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


@pytest.mark.parametrize(
    "arguments",
    [
        "classify q -o x.xls",
        "classify q -o x.parquet",
        "classify q -o x.tsv.zip",
        "classify q -o x.fastq.gz",
        "classify q -o x.xlsx --format csv",
        "classify q -o x.csv --format xlsx",
        "classify q --summary x.png",
        "classify q --report x.pdf",
        "compare q --plot x.jpg",
        "features q -o x.html",
        "evaluate q -o x.pdf",
        "inspect -o x.bed",
        "train q -o x.csv",
        "train q -o x.json",
        "train q -o x.dnaclass.gz",
        "train q --cv-output x.xls",
    ],
)
def test_a_name_that_would_lie_is_refused(arguments):
    shutil.copy(TRAINING, "q")
    assert "name" in refusal(*arguments.split(), status=2)
    assert os.listdir() == ["q"]


def test_an_explicit_text_format_outranks_the_name_with_a_warning():
    done = call("classify", QUERY, "-q", "-o", "x.json", "--format", "jsonl")
    assert done.stderr.startswith("Warning: --format jsonl is not what the name x.json says")
    assert len(list(map(json.loads, Path("x.json").read_text().splitlines()))) == 20


def test_side_outputs_follow_their_names():
    call("classify", QUERY, "--summary", "s.csv")
    assert "records,,,20" in Path("s.csv").read_text().splitlines()
    call("train", "--cv-output", "held.xlsx")
    assert openpyxl.load_workbook("held.xlsx").active.max_row == 21


def test_bed_names_the_records_that_have_no_id():
    write("q", f">\n{'AT' * 30}\n>a\nACGT\n>\n{'AT' * 10}\n")
    with buffers(70):
        found = tsv_cells("classify", "q", "--window", 10, "--format", "bed")
    assert [row[:3] for row in found] == [
        ["unnamed_1", "0", "60"],
        ["a", "0", "4"],
        ["unnamed_2", "0", "20"],
    ]


@pytest.mark.skipif(not shutil.which("tabix"), reason="needs tabix")
def test_tabix_indexes_compressed_bed():
    write("q", ">chr1\n" + ("GGCGGAGGCG" + "TTATTTATAT") * 3000)
    call("classify", "q", "--window", 10, "-o", "x.bed.gz")
    subprocess.run(["tabix", "-p", "bed", "x.bed.gz"], check=True)
    found = subprocess.run(["tabix", "x.bed.gz", "chr1:59001-59010"], capture_output=True)
    assert (found.stdout, found.stderr) == (b"chr1\t59000\t59010\tA\n", b"")


def test_the_name_chooses_the_format_of_ranks():
    call(
        "train", write("s.fa", ">a class=A\nAAT\n>b class=A\nATT\n>c class=B\nGC\n>d class=B\nGGC")
    )
    for name in ("r.csv", "r.xlsx"):
        assert "Warning" not in call("classify", "s.fa", "--format", "ranks", "-o", name).stderr
    assert Path("r.csv").read_text().startswith("id,class\na,A\n")
    assert next(openpyxl.load_workbook("r.xlsx").active.values) == ("id", "class")
