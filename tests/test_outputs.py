"""Rows in each format, and what `classify` writes beside them."""

import csv
import gzip
import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
from command import buffers, call, refusal
from conftest import labelled_fasta, random_dna, reverse_complement, rows, write
from hypothesis import given
from hypothesis import strategies as st
from test_sequence_formats import FORMATS, saved
from xopen import xopen

from dnaclass.io import split
from dnaclass.io.interchange import BedRuns
from dnaclass.io.reader import read
from dnaclass.io.rows import Column, RowFormat
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts

_rng = random.Random(1)
READS = [(f"r{n}", random_dna(80 + n, [0.1, 0.9][n % 2], _rng)) for n in range(8)]
READS.insert(3, ("n", "NNNN"))
CLASSES = {"low": READS[0:3:2] + READS[5::2], "high": [READS[1], *READS[4::2]]}
CLASSES["unclassified"] = [READS[3]]


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    training = write(folder / "s.fa", labelled_fasta({"low": 0.3, "high": 0.7}))
    call("train", training, "-o", folder / "m")
    return (folder / "m").read_bytes()


@pytest.fixture(autouse=True)
def model(in_empty_folder, saved_model):
    write("model.dnaclass", saved_model)


def files_in(folder):
    return {path.stem: path.read_bytes() for path in Path(folder).iterdir()}


def rendered(names, dialect):
    format = RowFormat([Column.text("id"), Column.choice("class", names)], dialect)
    return (format.header + format.rows([Texts.of(names), np.arange(len(names))])).decode()


@given(st.lists(st.text() | st.text('=+-@ \t"\\,;1.\n\x1b\x9b'), min_size=1, max_size=5))
def test_any_text_stays_one_harmless_cell(both_ways, names):
    lines = rendered(names, "jsonl").splitlines()
    assert list(map(json.loads, lines)) == [{"id": name, "class": name} for name in names]
    spelled = [
        "".join(f"\\x{ord(c):02x}" if c < " " or "\x7f" <= c <= "\x9f" else c for c in name)
        for name in names
    ]
    assert rendered(names, "tsv").split("\n")[1:-1] == [f"{name}\t{name}" for name in spelled]
    cells = list(csv.reader(io.StringIO(rendered(names, "csv"), newline="")))[1:]
    for (one, two), name in zip(cells, spelled, strict=True):
        assert one == two and one in (name, f"'{name}")
        assert not one.lstrip().startswith(tuple("=+-@")) or not one.strip(" +-.0123456789")


def test_formats_hold_the_same_values():
    write("q", saved("fasta", READS))
    expected = rows(call("classify", "q", "--scores").stdout)
    call("classify", "q", "--scores", "-o", "x.csv")
    assert list(csv.DictReader(io.StringIO(Path("x.csv").read_text()))) == expected
    call("classify", "q", "--scores", "-o", "x.jsonl")
    lines = Path("x.jsonl").read_text().splitlines()
    objects = [json.loads(line, parse_float=str, parse_int=str) for line in lines]
    assert [{key: value or "" for key, value in each.items()} for each in objects] == expected
    table = call("classify", "q", "--scores", "--format", "table").stdout.splitlines()
    assert [line.split() for line in table[1:]] == [[*filter(None, r.values())] for r in expected]


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_outputs_are_compressed_by_extension(extension):
    call("classify", write("q", saved("fasta", READS)), "-o", f"x.csv.{extension}")
    assert not Path(f"x.csv.{extension}").read_bytes().startswith(b"id,")
    with xopen(f"x.csv.{extension}", threads=0) as file:
        assert file.read() == call("classify", "q", "--format", "csv").stdout


def test_empty_input_gives_every_output():
    call("classify", write("q", ""), "-o", "x.tsv.gz", "--summary", "s.json", "--split", "out")
    header = b"id\tlength\tclass\tconfidence\tnearest\tnote\n"
    assert gzip.decompress(Path("x.tsv.gz").read_bytes()) == header
    assert json.loads(Path("s.json").read_text())["records"] == 0
    assert files_in("out") == {}


def test_every_record_has_a_row_and_a_reason():
    write("q", f">a\n>a\nNNN\n>a\nAAT\n>\n{'ACGT' * 20}\n>b\n{'AT' * 400}GC\n")
    options = ["--min-length", 4, "--min-confidence", 0.9, "--method", "euclid"]
    found = rows(call("classify", "q", *options, "--with-filename").stdout)
    assert [(row["id"], row["note"], row["file"]) for row in found] == [
        (name, note, "q")
        for name, note in zip(
            ["a", "a", "a", "", "b"],
            ["no-data", "no-data", "too-short", "low-confidence", ""],
            strict=True,
        )
    ]
    assert call("classify", "q", "--no-header").stdout.startswith("a\t0\tunclassified\t\t\tno-data")


def test_summary():
    call("classify", write("q", saved("fastq", READS)), "--summary", "s.json")
    assert json.loads(Path("s.json").read_text())["classes"] == {
        name: {"records": len(records), "bases": sum(len(bases) for _, bases in records)}
        for name, records in CLASSES.items()
    }


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("format", FORMATS)
def test_split_keeps_the_bytes(format, newline, monkeypatch):
    monkeypatch.setattr(split, "_HELD_BYTES", 500)
    with buffers(300):
        call("classify", write("q", saved(format, READS).replace(b"\n", newline)), "--split", "d")
    assert files_in("d") == {
        name: saved(format, records).replace(b"\n", newline) for name, records in CLASSES.items()
    }


def test_split_keeps_comments():
    call("classify", write("q", ">a\nNN ;why\nNN\n"), "--split", "d")
    assert files_in("d") == {"unclassified": b">a\nNN ;why\nNN\n"}


def test_compare_names_each_rows_file():
    files = write("p", saved("fasta", READS[:2])), write("q", saved("fasta", READS[2:3]))
    found = rows(call("compare", "--all", "--with-filename", *files).stdout)
    assert [(row["id"], row["file"]) for row in found] == [("r0", "p"), ("r1", "p"), ("r2", "q")]


class TestFeaturesKeepLabels:
    def labels(self, *inputs):
        return [row.get("class") for row in rows(call("features", *inputs).stdout)]

    def test_the_table_trains_the_same_model(self):
        call("features", write("s.fa", labelled_fasta({"low": 0.3, "high": 0.7})), "-o", "s.csv")
        expected = rows(call("classify", "s.fa").stdout)
        call("train", "s.csv")
        found = rows(call("classify", "s.csv").stdout)
        assert [row["class"] for row in found] == [row["class"] for row in expected]

    def test_each_source_of_labels(self):
        plain, tagged = write("p", ">a\nACGT\n"), write("t", ">b class=B\nAC\n>c\nGT\n")
        assert self.labels(plain) == [None]
        assert self.labels(plain, tagged) == ["", "B", ""]
        assert self.labels("X=p", plain) == ["X", "p"]
        Path("set").mkdir()
        files = [write(f"set/{name}.fa", ">d\nAC\n") for name in "xy"]
        assert (self.labels("set"), self.labels(*files)) == (["x", "y"], [None, None])
        assert self.labels(plain, "--labels", write("l.tsv", "id\tclass\na\tY\n")) == ["Y"]


def test_split_parts_files_that_lack_a_final_newline():
    call("classify", write("p", "@a\nNN\n+\nII"), write("q", "@b\nNN\n+\nII"), "--split", "d")
    assert files_in("d") == {"unclassified": b"@a\nNN\n+\nII\n@b\nNN\n+\nII"}


def test_split_into_thousands_of_files_with_awkward_names():
    names = [
        "a/b",
        "a b",
        "A_B",
        "../up",
        "..",
        "-rf",
        "con",
        "é" * 200,
        "é" * 201,
        "unclassified.",
    ]
    names += [f"c{n}" for n in range(2000)] + ["unclassified"]
    (batch,) = read(Source(write("q", "".join(f">{n}\nA\n" for n in range(len(names))))))
    with split.open_split("d", names) as writer:
        writer.write([batch], np.arange(len(names)))
    files = files_in("d")
    assert len({name.casefold() for name in files}) == len(set(files.values())) == len(names)
    assert not any(name.startswith((".", "-")) for name in files)
    assert files["unclassified"] == b">2010\nA\n"


def test_split_refuses_a_used_folder_and_leaves_nothing_on_failure():
    write("q", saved("fastq", READS))
    refusal("classify", "q", write("cut", "@a\nAC"), "--split", "d")
    assert files_in("d") == {}
    call("classify", "q", "--split", "d")
    assert "not empty" in refusal("classify", "q", "--split", "d")


def scores(*arguments):
    found = rows(call("classify", "--scores", *arguments).stdout)
    return [(row["length"], row["class"], row["score_low"]) for row in found]


class TestPairs:
    def mates(self, records, number):
        def mate(bases):
            return bases[:30] if number == 1 else reverse_complement(bases[30:])

        return saved("fastq", [(f"{name}/{number}", mate(bases)) for name, bases in records])

    def test_a_pair_is_one_row_and_its_files_stay_in_step(self, both_ways):
        files = [write(f"R{number}", self.mates(READS, number)) for number in (1, 2)]
        with buffers(200):
            found = rows(call("classify", "--paired", *files, "--split", "d").stdout)
        assert [row["id"] for row in found] == [name for name, _ in READS]
        assert scores("--paired", *files) == scores(write("whole", saved("fasta", READS)))
        assert files_in("d") == {
            f"{name}_R{number}": self.mates(records, number)
            for name, records in CLASSES.items()
            for number in (1, 2)
        }

    @pytest.mark.parametrize(
        ("seconds", "cause"),
        [
            (READS[:-1], "R1, record 9 (r7/1) has no mate"),
            (READS + READS, "R2, record 10 (r0/2) has no mate"),
            (READS[::-1], "R2, record 1 (r7/2) are not mates"),
        ],
    )
    def test_mates_must_match(self, seconds, cause):
        files = write("R1", self.mates(READS, 1)), write("R2", self.mates(seconds, 2))
        assert cause in refusal("classify", "--paired", *files)


def test_per_file_pools_the_records():
    files = write("p", saved("fasta", READS)), write("empty", "")
    write("whole", ">p\n" + "".join(bases for _, bases in READS) + "\n>empty\n")
    with buffers(100):
        assert call("classify", "--per-file", *files).stdout == call("classify", "whole").stdout


def merged(windows):
    """Give each base to one window, the boundary halfway through each overlap; then join runs."""
    runs = []
    for name, start, end, label in windows:
        if start and start <= runs[-1][2]:
            start = runs[-1][2] = (start + runs[-1][2]) // 2
            if runs[-1][3] == label:
                start = runs.pop()[1]
        runs.append([name, start, end, label])
    return "".join("\t".join(map(str, run)) + "\n" for run in runs)


@pytest.mark.parametrize("step", [20, 50, 70])
def test_windows_and_their_bed(step):
    genome = "".join(bases for _, bases in READS)
    write("q", saved("fasta", [("a", genome), ("a", genome[:30]), ("b", genome[:333])]))
    found = rows(call("classify", "q", "--window", 50, "--step", step).stdout)
    windows = [(row["id"], int(row["start"]), int(row["end"]), row["class"]) for row in found]
    write("cut", "".join(f">w\n{genome[start:end]}\n" for _, start, end, _ in windows))
    assert scores("cut") == scores("q", "--window", 50, "--step", step)
    call("classify", "q", "--window", 50, "--step", step, "-o", "x.bed")
    assert Path("x.bed").read_text() == merged(windows)


@given(
    st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=6), min_size=1, max_size=4),
    st.integers(1, 12),
    st.integers(1, 5),
)
def test_bed_runs_continue_across_batches(records, step, at_once):
    windows = [
        (f"r{number // 2}", place * step, place * step + 8, label)
        for number, labels in enumerate(records)
        for place, label in enumerate(labels)
    ]
    runs, text = BedRuns(["0", "1"]), b""
    for first in range(0, len(windows), at_once):
        ids, *columns = zip(*windows[first : first + at_once], strict=True)
        starts, ends, classes = map(np.array, columns)
        text += runs.add(Texts.of(ids), [starts, ends], classes)
    assert (text + runs.finish()).decode() == merged(windows)


@pytest.mark.parametrize(
    "command",
    [
        "classify --scores --method mahalanobis",
        "classify --scores --method fisher --format jsonl",
        "classify --format table",
        "classify --window 40 --format bed",
        "compare --all --scores",
        "features -k 2",
    ],
)
def test_output_is_the_same_for_any_threads_buffer_and_sharding(command):
    call("train", write("s.fa", labelled_fasta({"a": 0.4, "b": 0.5, "c": 0.6})), "-k", 2)
    rng = random.Random(2)
    records = [f">r{n**3}\n{random_dna(rng.randrange(150), rng=rng)}\n" for n in range(500)]
    whole = write("q", "".join(records))
    shards = [write(f"q{at}", "".join(records[at : at + 171])) for at in range(0, 500, 171)]
    expected = call(*command.split(), whole, "-t", 1).stdout
    assert call(*command.split(), *shards, "-t", 2).stdout == expected
    with buffers(997):
        assert call(*command.split(), whole, "-t", 5).stdout == expected


def test_a_failure_leaves_old_files_whole():
    old = {name: write(name, "old") and b"old" for name in ("x", "s")}
    with buffers(100):
        refusal("classify", write("q", saved("fastq", READS)[:-5]), "-o", "x", "--summary", "s")
    files = files_in(".")
    assert files.keys() == {"model", "q", *old} and old.items() < files.items()


@pytest.mark.parametrize(
    "arguments",
    ["-o q", "-o link", "-o model.dnaclass", "--summary ./q", "-o x --summary x"],
)
def test_an_output_may_not_be_an_input(arguments):
    Path("link").symlink_to(write("q", ">a\nACGT\n"))
    assert "is also an" in refusal("classify", "q", *arguments.split())
    assert Path("q").read_text() == ">a\nACGT\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments",
    [
        "classify s.fa -o /dev/full --summary new",
        "classify s.fa --summary /dev/full -o new",
        "train s.fa -o /dev/full --cv-output new",
        "train s.fa --cv-output /dev/full -o new",
        "inspect -o /dev/full",
    ],
)
def test_a_full_disk(arguments):
    write("s.fa", labelled_fasta({"a": 0.4, "b": 0.6}))
    assert refusal(*arguments.split()) == "cannot write /dev/full: No space left on device.\n"
    assert files_in(".").keys() == {"model", "s"}
