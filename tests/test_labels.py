"""Each label source, their order, and what happens where labels are unclear."""

import random
import re
import shlex
from pathlib import Path

import pytest
from command import buffers, call, refusal
from conftest import EXTERNAL, needs_external, random_dna, write

import dnaclass


def fasta(name, *headers):
    rng = random.Random(name)
    Path(name).parent.mkdir(exist_ok=True)
    return write(name, "".join(f">{header}\n{random_dna(60, rng=rng)}\n" for header in headers))


def patterned(pattern, name="s.fa", labels="AAABB"):
    return fasta(name, *(pattern.format(n=n, label=label) for n, label in enumerate(labels)))


def trained(*arguments):
    """The size of each class, and what was said."""
    said = call("train", "--method", "euclid", *arguments).stderr
    model = dnaclass.load("model.dnaclass")
    return dict(zip(model.classes, model.sizes, strict=True)), said


def table(*labels):
    return write("t.tsv", "".join(f"s{n}\t{label}\n" for n, label in enumerate(labels)))


@pytest.mark.parametrize(
    "pattern",
    [
        "s{n} class={label}",
        "s{n} subclass=x label={label} more",
        "s{n};class={label};size=3",
        "s{n}|class={label}|x",
        's{n} class="{label}"',
        "s{n} [class={label}] [x=y]",
        "s{n} {label}",
        "s{n}\t{label} ",
        "s{n}|{label}",
    ],
)
def test_labels_in_headers(pattern):
    with buffers(16):
        assert trained(patterned(pattern))[0] == {"A": 3, "B": 2}


@pytest.mark.parametrize("pattern", ['s{n} class="E. {label}"', "s{n} [class=E. {label}]"])
def test_quotes_and_brackets_hold_spaces(pattern):
    assert trained(patterned(pattern))[0] == {"E. A": 3, "E. B": 2}


def test_the_first_source_that_applies_wins():
    one = fasta("one.fa", "s0 class=A r=P", "s1 class=B r=Q")
    two = fasta("two.fa", "s2 class=A r=P", "s3 class=B r=Q")
    named, regex = [f"X={one}", f"Y={two}"], ["--label-regex", "r=(.)"]
    for arguments, classes, source in [
        ([*named, *regex, "--labels", table(*"TTUU")], "TU", "the table t.tsv"),
        ([*named, *regex], "PQ", "--label-regex"),
        (named, "XY", "NAME=PATH"),
        ([one, two], "AB", "class= in the header"),
        ([fasta("C.fa.gz", "a", "b"), fasta("D.fasta", "c", "d")], "CD", "the file names"),
    ]:
        sizes, said = trained(*arguments)
        assert sizes == dict.fromkeys(classes, 2) and f"Labels from {source}." in said


@pytest.mark.parametrize("pattern", ["{label} {n}", "{label}{n}", "s{n}_{label}", "s{n} {label} x"])
def test_unclear_headers_stop_with_a_command_that_works(pattern):
    first = shlex.split(refusal("train", patterned(pattern)).splitlines()[1], comments=True)
    assert trained(*first[2:])[0] == {"A": 3, "B": 2}


def test_files_whose_headers_also_hold_labels_stop_with_both_commands():
    message = refusal("train", patterned("s{n} {label}", "x.fa"), patterned("t{n} {label}", "y.fa"))
    commands = [shlex.split(line, comments=True)[2:] for line in message.splitlines()[1:3]]
    assert [trained(*each)[0] for each in commands] == [{"x": 5, "y": 5}, {"A": 6, "B": 4}]


def test_files_of_one_name_stop():
    message = refusal("train", fasta("a/s.fa", "1", "2"), fasta("b/s.fa", "3", "4"))
    assert "NAME1=a/s.fa NAME2=b/s.fa" in message


def test_evaluating_one_unlabelled_file_suggests_naming_it():
    assert "dnaclass evaluate A=A.fa" in refusal("evaluate", fasta("A.fa", "x", "y"))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("AAB", r"2 records got no label.*record 4 \(s3\)"),
        (["A", "A", "B", "B", "NA"], "NA without quotes"),
        ("AAAAA", "only A"),
        ("AAaBB", "'A' and 'a' differ only in case"),
        ("AA\uff21BB", "differ only in case or width"),
        (["A", "A", "A", "Unclassified", "Unclassified"], "named 'Unclassified'"),
        (["NA"] * 5, "t.tsv has no row with an ID and a class"),
    ],
)
def test_refusals_write_no_model(labels, cause):
    assert re.search(cause, refusal("train", patterned("s{n}"), "--labels", table(*labels)))
    assert sorted(path.name for path in Path().iterdir()) == ["s.fa", "t.tsv"]


def test_a_table_that_matches_nothing_shows_both_sides():
    message = refusal("train", patterned("s{n}.1"), "--labels", table(*"AABB"))
    assert re.search(r"4 IDs in t.tsv \(s0, .*5 records \(s0.1, ", message)


def test_one_id_with_two_labels():
    message = refusal("train", patterned("s{n}"), "--labels", write("t", "s0,A\ns1,B\ns0,B\n"))
    assert "line 3" in message and "s0 is given both 'A' and 'B'" in message


@pytest.mark.parametrize("other", ["é ", " é", "é\xa0", "e\u0301"])
def test_labels_that_look_alike_are_merged_and_said(other):
    sizes, said = trained(patterned("s{n}"), "--labels", table("é", other, "é", "B", "B"), "-q")
    assert sizes == {"B": 2, "é": 3} and "merged: é" in said


def test_a_quoted_na_is_a_label():
    labels = table("HA", "HA", "HA", '"NA"', '"NA"')
    assert trained(patterned("s{n}"), "--labels", labels)[0] == {"HA": 3, "NA": 2}


def test_the_column_of_a_wide_label_table():
    lines = [f"s{n},{'XY'[n % 2]},{label}\n" for n, label in enumerate("AAABB")]
    arguments = patterned("s{n}"), "--labels", write("t", "".join(["sample,site,kind\n", *lines]))
    sizes, said = trained(*arguments, "-q")
    assert sizes == {"X": 3, "Y": 2} and "starts with 'site'" in said
    assert trained(*arguments, "--label-column", "kind")[0] == {"A": 3, "B": 2}


def test_rank():
    lineages = ["k__B; p__F; c__1", "k__B;p__F;c__2", "k__B; p__P", "k__B; p__P;", "k__B; p__", "k"]
    arguments = patterned("s{n}", labels=lineages), "--labels", table(*lineages)
    sizes, said = trained(*arguments, "--rank", 2)
    assert sizes == {"B;F": 2, "B;P": 2}
    assert "Dropped 2 records with no name at rank 2" in said


def test_records_with_no_data_are_counted_and_named():
    extra = ">empty class=A\n>n class=B\nNNNN\n>short class=B\nAC\n"
    sizes, said = trained(patterned("s{n} class={label}"), write("e.fa", extra), "-k", 3, "-q")
    assert sizes == {"A": 3, "B": 2} and re.search("Dropped 3 records.*empty, n, short", said)


@pytest.mark.parametrize("labels", [["", "", "class=A", "class=B"], ["class=A", "class=B", "", ""]])
def test_partly_tagged_headers_are_refused_at_any_buffer_size(labels):
    for size in (8, 9999):
        with buffers(size):
            assert refusal("train", patterned("s{n} {label}", labels=labels))


@pytest.mark.parametrize("pattern", ["s{n} class={label}", "s{n} {label}", "s{n} d__X;p__{label}"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_labelled_file_beside_an_unlabelled_one_stops(pattern, order):
    files = [patterned(pattern), fasta("new.fa", "q1", "q2")][::order]
    assert re.search(r"s\.fa (has|seem to hold) labels", refusal("train", *files))


@needs_external
def test_the_contests_two_files_are_no_two_classes():
    files = [EXTERNAL / "contest" / f"{name}-model-data.txt" for name in ("Art", "Nat")]
    assert "Nat-model-data.txt has none" in refusal("train", *files)


def test_every_conflict_is_named():
    rows = "".join(f"s{n},{label}\n" for label in "AB" for n in range(8))
    message = refusal("train", patterned("s{n}"), "--labels", write("t", rows + "s0,C\n"))
    assert "s0 is given 'A' and 'B' and 'C'" in message and message.count("given both") == 7
    message = refusal("train", patterned("s{n}"), "--labels", table(*"AaBbC"))
    assert "'A' and 'a', 'B' and 'b'" in message


def test_folders_name_classes_but_splits_do_not():
    Path("set/train").mkdir(parents=True)
    for name in ("neg", "pos"):
        fasta(f"set/train/{name}/1.fa", "a", "b")
    sizes, said = trained("set/train")
    assert sizes == {"neg": 2, "pos": 2} and "Labels from the folder names" in said
    assert "such as set/train" in refusal("train", "set")
    fasta("set/train/stray.fa", "c")
    assert "stray.fa has none" in refusal("train", "set/train")


@pytest.mark.parametrize("command", ["train", "features"])
def test_a_label_column_that_is_not_there(command):
    sequences = fasta("s.fa", *(f"s{n} class={'AB'[n % 2]}" for n in range(8)))
    write("t.csv", "id,site\n" + "".join(f"s{n}, {'CD'[n % 2]}\n" for n in range(8)))
    given = command, sequences, "--label-column"
    assert "no column tissue" in refusal(*given, "tissue", "--labels", "t.csv")
    assert "tissue" in refusal(*given, "tissue", status=1 + (command == "features"))
    done = call(*given, "site", "--labels", "t.csv")
    assert "C (4), D (4)" in done.stderr or done.stdout.endswith("\tD\n")


def test_a_label_column_may_be_in_the_label_table_alone():
    write("x.csv", "id,x\n" + "".join(f"s{n},{n * n / 7}\n" for n in range(8)))
    write("t.csv", "id,site\n" + "".join(f"s{n},{'CD'[n % 2]}\n" for n in range(8)))
    assert dnaclass.train("x.csv", labels="t.csv", label_column="site").classes == ["C", "D"]
