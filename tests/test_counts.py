"""Profiles from tables of counts, against those of the reads that were counted."""

import sys

import biom
import h5py
import pandas as pd
import pytest
from command import buffers, call, profile, refusal
from conftest import DATA, artifact, write

import dnaclass

QUERY = DATA / "artificial.fasta"


class TestCounts:
    COUNTS = ((7, 0, 0), (1, 40, 0), (0, 900, 0), (3, 2, 0))
    SAMPLES = ("gut", "2", "blank")

    @pytest.fixture(autouse=True)
    def study(self, in_empty_folder):
        records = [block.split("\n", 1) for block in QUERY.read_text().split(">")[1:9]]
        self.bases = ["".join(bases.split()).upper() for _, bases in records[::2]]
        self.table = pd.DataFrame(self.COUNTS, ["1", "2b", "c", "d"], self.SAMPLES)
        named = list(zip(self.table.index, self.bases, strict=True))
        write("asvs.fa", "".join(f">{id};size=9\n{bases}\n" for id, bases in named[::-1]))
        for sample, counts in self.table.items():
            reads = zip(self.bases, counts, strict=True)
            write(f"{sample}.fa", "".join(f">r\n{bases}\n" * count for bases, count in reads))
        self.expected = profile(*(f"{sample}.fa" for sample in self.SAMPLES))

    def test_what_biom_writes_counts_as_the_reads_do(self):
        lineages = [{"taxonomy": ["k__A", "p__B"]}] * 4
        table = biom.Table(self.table.to_numpy(), self.table.index, self.SAMPLES, lineages)
        with h5py.File("2.biom", "w") as file:
            table.to_hdf5(file, "test")
        tables = [
            write("plain.tsv", table.to_tsv()),
            write("taxa.tsv", table.to_tsv("taxonomy", "taxonomy", "; ".join)),
            write("1.biom", table.to_json("test")),
            "2.biom",
            artifact("table.qza", "2.biom"),
        ]
        for path in tables:
            assert profile(artifact("asvs.qza", "asvs.fa"), "--counts", path) == self.expected
            assert "--counts" in refusal("profile", path, status=2 if ".tsv" in str(path) else 1)

    @pytest.mark.parametrize("is_turned", [False, True])
    @pytest.mark.parametrize("style", [{}, {"quoting": 2}, {"sep": "\t", "index_label": False}])
    def test_dada2s_table_needs_no_asvs(self, is_turned, style):
        table = self.table.set_axis(self.bases)
        (table if is_turned else table.T).to_csv("seqtab.csv", **style)
        with buffers(64):
            assert profile("--counts", "seqtab.csv") == self.expected
        assert "--counts" in refusal("profile", "seqtab.csv", status=2)

    def test_python_takes_a_path_or_a_frame(self):
        self.table.to_csv("table.csv")
        call("train", "-k", 2, "--method", "fisher", "a=gut.fa", "b=2.fa", "-o", "m")
        model = dnaclass.load("m")
        expected = model.profile([f"{sample}.fa" for sample in self.SAMPLES])
        for found in (
            model.profile("asvs.fa", counts="table.csv"),
            model.profile("asvs.fa", counts=self.table),
            model.profile(counts=self.table.set_axis(self.bases).T),
        ):
            assert pd.DataFrame(found).equals(pd.DataFrame(expected))

    def test_biom_reads_the_wide_table(self):
        self.table.to_csv("table.csv")
        call("profile", "asvs.fa", "--counts", "table.csv", "--wide", "--value=records", "-ow.tsv")
        table = biom.load_table("w.tsv")
        assert dict(zip(table.ids(), table.sum("sample"), strict=True)) == dict(self.table.sum())

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("id,gut\nc,1\nlost,2\n", "no sequence is given for 1 ID"),
            ("c,1,2\nd,3,4\n", "no header"),
            ("id,gut\nc,0.5\n", "whole counts"),
            ("id,gut\nc,-1\n", "whole counts"),
            ("id,gut,soil\nc,,1\n", "whole counts"),
            ("id,gut,gut\nc,1,2\n", "are named"),
            ("id,gut\n", "needs a header, and rows"),
            ("", "no readable table"),
            ('{"id": null}', "no readable table"),
        ],
    )
    def test_bad_tables_are_refused(self, text, message):
        assert message in refusal("profile", "asvs.fa", "--counts", write("t", text))

    def test_missing_asvs_are_refused(self):
        table = write("t", "id,gut\nc,1\n")
        assert "no sequence" in refusal("profile", "--counts", table)
        assert "no sequence" in refusal("profile", write("empty.fa", ""), "--counts", table)
        assert "2 data files" in refusal("profile", artifact("two.qza", "gut.fa", "2.fa"))

    def test_biom_2_names_its_library(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "h5py", None)
        table = write("t.biom", b"\x89HDF\r\n\x1a\n")
        assert "pip install h5py" in refusal("profile", "asvs.fa", "--counts", table)
