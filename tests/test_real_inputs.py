"""Data as people have it: workbooks, encodings, numbered rows, folders and interleaved pairs."""

import os
import random
import zipfile
from pathlib import Path

import openpyxl
import pytest
from command import buffers, call, refusal
from conftest import random_dna, rows, run, write
from test_tables import BODY, TABLE, saved

import dnaclass
from dnaclass.errors import DnaclassError
from dnaclass.io import folders
from dnaclass.io import workbooks as workbook_reader
from dnaclass.io.reader import read
from dnaclass.io.stream import Source

CASES = Path(__file__).parent / "cases" / "tables"
_rng = random.Random(0)
LABELLED = [
    (random_dna(60, gc, _rng), name) for name, gc in [("0", 0.2), ("1", 0.8)] for _ in range(12)
]


def features_trained(*arguments):
    said = call("train", *arguments).stderr
    return dnaclass.load("model.dnaclass").space.names, said


def cells_in(path, **options):
    found = []
    for batch in read(Source(str(path), **options)):
        table = batch.table
        columns = (table.text(column).strings() for column in range(len(table.layout.names)))
        found += map(list, zip(*columns, strict=True))
    return found


@pytest.mark.parametrize(
    "name", ["drought-numbered.csv", "drought-gbk.csv", "drought-utf16.txt", "drought.xlsx"]
)
def test_the_textbooks_table_gives_the_forecast_of_r(name):
    said = call("train", CASES / name, "--label-column", "类别", "--method", "LDA,qda").stderr
    assert "序号 numbers the rows, so it is the ID" in said
    assert ("GB18030" in said and "--encoding" in said) == ("gbk" in name)
    queries = [CASES / "this-year.csv", CASES / "this-year-bare.csv"]
    found = rows(call("compare", "--scores", *queries).stdout)
    assert [row["id"] for row in found] == ["15", "1"]
    for row in found:
        assert float(row["lda_无春旱"]) == pytest.approx(0.7883, abs=5e-5)
        assert float(row["qda_有春旱"]) == pytest.approx(0.8203, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "options", "classes"),
    [
        ("iris-with-id.csv", ["--label-column", "Species"], "setosa versicolor virginica"),
        ("iris.data", [], "setosa versicolor virginica"),
        ("iris.data", ["--label-column", "5"], "setosa versicolor virginica"),
        ("iris-cp1252.csv", ["--label-column", "Species"], "d’été versicolor Œuf"),  # noqa: RUF001
    ],
)
def test_iris_however_it_is_saved(name, options, classes):
    call("train", CASES / name, "--method", "lda", *options)
    model = dnaclass.load("model.dnaclass")
    assert (model.classes, list(model.sizes)) == (classes.split(), [50] * 3)
    assert model.validation.scored["lda"].accuracy == pytest.approx(0.98)


class TestRowNumbers:
    @pytest.mark.parametrize(
        "numbers",
        [
            range(1, 13),
            range(1990, 2002),
            range(12, 0, -1),
            [*range(1, 7), *range(1, 7)],
            [1, 2, 4, 5, 6, 8, 9, 11, 12, 13, 15, 16],
            _rng.sample(range(1, 13), 12),
            [f"{n}.0" for n in range(12)],
        ],
    )
    def test_they_are_the_id_whatever_their_name(self, numbers):
        body = [[number, *row[1:]] for number, row in zip(numbers, BODY, strict=True)]
        write("t.csv", saved([["Lfd", "x", "y", "class"], *body]))
        assert features_trained("t.csv")[0] == ["x", "y"]
        assert [row["id"] for row in rows(call("classify", "t.csv").stdout)] == [
            str(number) for number in numbers
        ]
        assert features_trained("t.csv", "--columns", "Lfd,x")[0] == ["Lfd", "x"]

    @pytest.mark.parametrize(
        "values", [[160, 162, 163, 165, 166, 168, 170, 171, 173, 174, 176, 179], [1, 2, 2, 3] * 3]
    )
    def test_whole_measurements_stay_features(self, values):
        body = [[value, *row[1:]] for value, row in zip(values, BODY, strict=True)]
        write("t.csv", saved([["dry index", "x", "y", "class"], *body]))
        assert features_trained("t.csv")[0] == ["dry index", "x", "y"]

    @pytest.mark.parametrize(
        ("numbers", "place", "is_feature"),
        [
            (random.Random(1).sample(range(1, 1201), 1200), 0, False),
            (random.Random(1).sample(range(51, 151), 100), 0, False),
            ([n for n in range(1, 40) if n % 9], 2, False),
            (random.Random(1).sample(range(10_000), 100), 0, True),
            ([*range(1, 13)] * 4, 2, True),
        ],
    )
    def test_in_a_table_that_was_sorted_or_cut(self, numbers, place, is_feature):
        table = [["x", "y", "class"], *(BODY[i % len(BODY)][1:] for i in range(len(numbers)))]
        cells = zip(table, ["Lfd", *numbers], strict=True)
        write("t.csv", saved([[*row[:place], n, *row[place:]] for row, n in cells]))
        assert ("Lfd" in features_trained("t.csv")[0]) == is_feature

    @pytest.mark.parametrize(
        ("name", "numbers"),
        [
            ("编号", [f"1.{n:02}" for n in range(12)]),
            ("样品", range(10, 130, 10)),
            ("Lfd", [*range(1, 11), "10a", "new"]),
        ],
    )
    def test_that_are_not_all_counts(self, name, numbers):
        body = [[number, *row[1:]] for number, row in zip(numbers, BODY, strict=True)]
        assert features_trained(write("t", saved([[name, *TABLE[0][1:]], *body])))[0] == ["x", "y"]

    def test_beside_an_id_and_text(self):
        body = [[*row, n, f"2024-01-{n:02}", "ACGTACGTACGT"] for n, row in enumerate(BODY, 1)]
        names, said = features_trained(write("t", saved([[*TABLE[0], "n", "day", "tag"], *body])))
        assert names == ["x", "y"] and "n numbers the rows" in said and "day, tag" in said

    @pytest.mark.parametrize("cell", ["12%", "1,234.5", "<0.1"])
    def test_dressed_numbers_are_not_skipped_as_text(self, cell):
        table = [[*TABLE[0], "z"], *([*row, cell] for row in BODY)]
        assert f"{cell!r} in column z" in refusal("train", write("t", saved(table)))


class TestHeaders:
    @pytest.mark.parametrize("text", ["5,0\n", "5;0", "5,1;0,2\n", "5 0\n", "5\t0\r\n", "r,5,0\n"])
    def test_a_bare_row_matches_the_model_by_number(self, text):
        call("train", write("t.csv", saved()))
        assert [row["class"] for row in rows(call("classify", write("q", text)).stdout)] == ["B"]

    def test_another_number_of_columns_is_refused(self):
        call("train", write("t.csv", saved()))
        assert "no header, and 3 columns" in refusal("classify", write("q", "15,5,0\n"))

    @pytest.mark.parametrize(
        "header", [["", 0, 1, "kind"], ["name", 400, 410, "kind"], ["id", 7, 3, "class"]]
    )
    def test_numbers_may_be_names(self, header):
        (batch,) = read(Source(write("t", saved([header, *BODY]))))
        assert batch.layout.names == list(map(str, header)) and len(batch) == len(BODY)

    @pytest.mark.parametrize("first", ["5.1,3.5,1.4,0.2,rare", "n.d.,3.5,1.4,0.2,setosa"])
    def test_an_odd_first_row_is_still_data(self, first):
        assert len(cells_in(write("t", f"{first}\n{(CASES / 'iris.data').read_text()}"))) == 151

    def test_a_header_alone_is_named_as_the_cause(self):
        assert "a header (x, y, class) but no rows" in refusal("train", write("t", "x,y,class\n"))


class TestSequenceColumn:
    @pytest.mark.parametrize(
        "table",
        [
            [("sequence", "label"), *LABELLED],
            LABELLED,
            [("class", "n", "Fragment"), *((c, n, s) for n, (s, c) in enumerate(LABELLED, 1))],
            [(c, f"S{n}", f"\t{s.lower()}") for n, (s, c) in enumerate(LABELLED)],
        ],
    )
    def test_it_gives_what_fasta_gives(self, table):
        write("s.fa", "".join(f">{n} class={c}\n{s}\n" for n, (s, c) in enumerate(LABELLED, 1)))
        call("train", "s.fa", "-k", 2)
        expected = call("classify", "--scores", "s.fa").stdout
        call("train", write("t.csv", saved(table)), "-k", 2)
        assert call("classify", "--scores", "t.csv").stdout == expected
        assert '"accuracy": 1.0' in call("evaluate", "t.csv", "--format", "json").stdout

    def test_of_two_one_must_be_chosen(self):
        write("t.csv", saved([("a", "b", "class"), *((s, s[:30], c) for s, c in LABELLED)]))
        for command in ("train", "features"):
            assert "a, b. Choose one with --sequence-column" in refusal(command, "t.csv")
        assert rows(call("features", "t.csv", "--sequence-column", "b").stdout)[0]["length"] == "30"

    def test_columns_makes_it_a_table_of_numbers(self):
        table = [[*TABLE[0], "sequence"], *([*row, "ACGT"] for row in BODY)]
        assert features_trained(write("t", saved(table)), "--columns", "x")[0] == ["x"]
        assert [r["class"] for r in rows(call("classify", "t").stdout)] == [r[3] for r in BODY]

    def test_missing_long_and_lone_sequences(self):
        write("t", f"id,seq\na,NA\nb,{'ACGT' * 50_000}\nc,\n")
        write("u", "sequence\nACGT\nAC\n")
        lengths = [row["length"] for row in rows(call("features", "t", "u").stdout)]
        assert lengths == ["0", "200000", "0", "4", "2"]

    def test_a_first_row_longer_than_the_head(self, monkeypatch):
        monkeypatch.setattr("dnaclass.io.table_layout._MAX_HEAD_BYTES", 100)
        write("t", "sequence,label\n" + f"{'ACGT' * 500},a\n" * 3)
        with buffers(64):
            assert [row["length"] for row in rows(call("features", "t").stdout)] == ["2000"] * 3

    def test_protein_is_refused(self):
        write("t", "sequence,label\nMKVLAAGIVGLLLSQPEFHWYDRST,1\n")
        assert "row 1 (line 2): this looks like protein" in refusal("features", "t")

    def test_split_keeps_the_rows(self):
        call("train", write("t.csv", saved([("sequence", "label"), *LABELLED])))
        call("classify", "t.csv", "--split", "out")
        expected = saved([("sequence", "label"), *LABELLED[12:]])
        assert Path("out/1.csv").read_bytes().decode() == expected


class TestEncodings:
    def test_the_option_names_any_other(self):
        write("t", "id,x\nщетинистый,1\n".encode("cp1251"))  # noqa: RUF001
        assert cells_in("t", encoding="cp1251") == [["щетинистый", "1"]]
        assert "not gbk text" in refusal(
            "features", write("u", b"id,x\n\xff,1\n"), "--encoding=gbk"
        )
        assert "is unknown" in refusal("features", "t", "--encoding", "zip", status=2)

    def test_the_first_accent_may_come_late(self):
        write("t", ("id,x\n" + "summer,1\n" * 30_000 + "été,2\n").encode("cp1252"))
        assert cells_in("t")[-1] == ["été", "2"]

    def test_label_tables_too(self):
        write("s.fa", "".join(f">s{n}\n{s}\n" for n, (s, _) in enumerate(LABELLED)))
        table = [(f"s{n}", ["低", "高"][int(c)]) for n, (_, c) in enumerate(LABELLED)]
        write("big5.csv", saved(table).encode("big5"))
        workbook("labels.xlsx", other=table[:3], classes=table)
        for options in (["big5.csv", "--encoding", "big5"], ["labels.xlsx", "--sheet", "classes"]):
            assert "低 (12), 高 (12)" in call("train", "s.fa", "--labels", *options).stderr

    def test_bytes_in_headers_are_kept_and_controls_spelled_out(self):
        write("x.fa", b">a\xe9\x92\nACGT\n")
        assert rows(call("classify", "x.fa", "--split", "out").stdout)[0]["id"] == "a\udce9\\x92"
        assert [path.read_bytes() for path in Path("out").iterdir()] == [b">a\xe9\x92\nACGT\n"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


class TestWorkbooks:
    def test_a_title_a_margin_and_a_pipe(self):
        workbook(
            "t.xlsx",
            notes=[["Read me"], ["Made in April"]],
            data=[[None, "Survey"], [], *([None, *row] for row in TABLE)],
        )
        call("train", write("t.csv", saved()))
        expected = call("classify", "--scores", "t.csv").stdout
        assert run("classify", "--scores", stdin=Path("t.xlsx").read_bytes()).stdout == expected
        assert features_trained("t.xlsx")[0] == ["x", "y"]

    def test_of_two_sheets_one_must_be_chosen(self):
        workbook("t.xlsx", old=TABLE[:5], new=TABLE)
        assert "old, new. Choose one with --sheet" in refusal("train", "t.xlsx")
        assert "no sheet x" in refusal("train", "t.xlsx", "--sheet", "x")
        assert [len(cells_in("t.xlsx", sheet=sheet)) for sheet in ("New", "2")] == [12, 4]

    def test_limits(self, monkeypatch):
        book = openpyxl.Workbook()
        book.active["A1"] = book.active["XFD1048576"] = 1
        book.save("far.xlsx")
        assert "limit of 50,000,000 cells" in refusal("train", "far.xlsx")
        with zipfile.ZipFile("big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings.xml", bytes(100_001))
        monkeypatch.setattr(workbook_reader, "MAX_UNPACKED_BYTES", 100_000)
        assert "limit of 100,000 bytes" in refusal("train", "big.xlsx")


def make_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(name, content)


class TestFolders:
    @pytest.mark.parametrize("many", [2, 100])
    def test_a_subfolder_for_each_class(self, many, monkeypatch):
        monkeypatch.setattr(folders, "_MANY_FILES", many)
        make_files({f"set/train/c{c}/{n}.txt": s for n, (s, c) in enumerate(LABELLED)})
        make_files({"set/train/.DS_Store": "\0", "set/train/README.md": "Notes, in prose"})
        make_files({"set/train/c0/5.txt": f">five\n{LABELLED[5][0]}\n"})
        for inputs in (["set/train"], ["set/train/c0", "set/train/c1/"]):
            assert "c0 (12), c1 (12)" in call("train", *inputs).stderr
            found = [(r["id"], r["class"]) for r in rows(call("classify", *inputs).stdout)]
            assert found == [
                ("five" if n == 5 else f"c{c}/{n}", f"c{c}") for n, (_, c) in enumerate(LABELLED)
            ]
        assert len(rows(call("classify", "--per-file", "set/train").stdout)) == 24
        assert dnaclass.train("set/train").classes == ["c0", "c1"]
        assert "a (12), b (12)" in call("train", "a=set/train/c0", "b=set/train/c1").stderr
        assert "set/train" in refusal("train", "set")

    @pytest.mark.parametrize("other", ["test.csv", "tf_dev.csv", "test/all.csv"])
    def test_a_benchmarks_test_set_is_not_trained_on_unasked(self, other):
        table = saved([["sequence", "label"], *LABELLED])
        make_files({"set/train.csv": table, f"set/{other}": table})
        assert "such as set/train.csv" in refusal("train", "set")
        assert "48 records" in call("train", "set/train.csv", f"set/{other}").stderr

    def test_a_file_for_each_class(self):
        low, high = (random_dna(600, gc, _rng) for gc in (0.2, 0.8))
        make_files({"set/low.txt": f"{low[:80]}\n{low[80:100]}\n", "set/high.fa": f">h\n{high}\n"})
        assert "high (30), low (5)" in call("train", "set", "--fragment", 20).stderr

    def test_a_sequence_on_each_line_is_not_taken_for_one(self):
        make_files({"set/a.txt": "ACGTACGTAC\nACGTAC\nACGTACGTACGG\n"})
        assert "one sequence or several" in refusal("features", "set")

    def test_limits(self):
        os.makedirs("deep" + "/x" * (folders.MAX_DEPTH + 1))
        assert "limit of 8 subfolders" in refusal("features", "deep")
        os.mkdir("loop")
        assert "holds no files" in refusal("features", "loop")
        os.symlink(".", "loop/again")
        assert "a second time" in refusal("features", "loop")


def reads(names):
    return "".join(f">{n}\n{s}\n" for n, (s, _) in zip(names, LABELLED, strict=False))


class TestPairs:
    @pytest.mark.parametrize(
        "marks",
        [("", ""), ("/1", "/2"), ("/1", "/3"), (".2", ".4"), ("_R1", "_R2"), (".f", ".r"),
         ("_F3", "_R3"), (" 1:N:0", " 2:N:0"), ("_1:N:0:ACGT", "_2:N:0:ACGT")],
    )  # fmt: skip
    def test_one_interleaved_file_gives_the_rows_of_two(self, marks, both_ways):
        records = reads(f"SRR.{n}{mark}" for n in range(1, 8) for mark in marks).split(">")[1:]
        for name, part in [("both", records), ("1", records[::2]), ("2", records[1::2])]:
            write(name, ">" + ">".join(part))
        expected = call("classify", "--paired", "1", "2").stdout
        assert [row["id"] for row in rows(expected)] == [f"SRR.{n}" for n in range(1, 8)]
        with buffers(170):
            assert call("classify", "--paired", "both").stdout == expected

    @pytest.mark.parametrize(
        "names", ["a/1 a/1", "a/2 a/1", "a/1 b/2", "a1 a2", "x:1:5 x:2:5", "x:1 x:2", "a/1 a/2 b/1"]
    )
    def test_others_are_no_mates(self, names):
        assert "mate" in refusal("classify", "--paired", write("x", reads(names.split())))

    def test_one_file_twice_is_refused(self):
        os.symlink(write("x", reads("ab")), "y")
        assert "given twice" in refusal("classify", "--paired", "x", "y", status=2)


def test_an_empty_pipe_is_not_the_contest():
    assert "--contest" in run("train", stdin="", status=1).stderr and not os.listdir()
    done = run("compare", "-q", stdin="")
    assert "--contest" in done.stderr and not rows(done.stdout)


def test_a_stray_quote_is_refused_before_the_rest_is_read():
    content = b'id,x\na,1\n"b,2\n' + b"c,3\n" * 2_000_000
    with pytest.raises(DnaclassError, match=r"row 2 \(line 3\): a quote is not closed"):
        list(read(Source("x", content=content)))


def test_methods_are_completed_after_a_comma():
    words = {"COMP_WORDS": "dnaclass train --method lda,q", "COMP_CWORD": "3"}
    assert "lda,qda" in run(env={"_DNACLASS_COMPLETE": "bash_complete", **words}).stdout


def test_tags_in_a_chosen_column_of_ids():
    body = [[dna, f"s{n} class={name}"] for n, (dna, name) in enumerate(LABELLED)]
    call("train", write("t.csv", saved([["sequence", "name"], *body])), "--id-column", "name")
    assert dnaclass.load("model.dnaclass").classes == ["0", "1"]
