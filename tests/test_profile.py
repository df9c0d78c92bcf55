"""What samples consist of: counts against `classify`, shares against mixtures of known make-up."""

import json
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import biom
import h5py
import numpy as np
import pandas as pd
import pytest
from command import buffers, call, refusal
from conftest import DATA, random_dna, reverse_complement, rows, write
from xopen import xopen

import dnaclass
from dnaclass.methods.genomes.profile import MatchSets

QUERY = DATA / "artificial.fasta"
RAGOUT = Path("/usr/share/doc/ragout/examples")
LINEAGES = [
    "Bacteria;Bacillota;Bacilli;Bacillales;Bacillaceae;Bacillus",
    "Bacteria;Bacillota;Bacilli;Bacillales;Bacillaceae;Niallia",
    "Bacteria;Actinomycetota;Actinomycetes;Mycobacteriales;Nocardiaceae;Nocardia",
]


def profile(*arguments):
    return rows(call("profile", *arguments).stdout)


def shares(*arguments):
    return {row["class"]: float(row["share"]) for row in profile(*arguments)}


def mutated(bases, rate, rng):
    letters = list(bases)
    for place in rng.sample(range(len(bases)), int(rate * len(bases))):
        letters[place] = rng.choice("ACGT".replace(letters[place], ""))
    return "".join(letters)


def reads(mixture, seed=0):
    """150 bases each, from (genome, count) pairs, with 0.5% errors."""
    rng, found = random.Random(seed), []
    for genome, count in mixture:
        starts = rng.choices(range(len(genome) - 150), k=count)
        text = mutated("".join(genome[start : start + 150] for start in starts), 0.005, rng)
        found += [f">r\n{text[at : at + 150]}\n" for at in range(0, len(text), 150)]
    return write("reads.fa", "".join(found))


def train_on(**genomes):
    files = [write(f"{name}.fa", f">{name}\n{bases}\n") for name, bases in genomes.items()]
    call("train", "--auto", *files)


def test_counts_are_those_of_classify_and_shares_sum_to_one():
    write("q.fa", QUERY.read_text() + ">n\nNNN\n")
    calls = rows(call("classify", "q.fa").stdout)
    found = profile("q.fa")
    assert list(found[0]) == ["sample", "class", "records", "bases", "share"]
    assert [row["class"] for row in found] == ["A", "B", "unclassified"]
    for row in found:
        lengths = [int(each["length"]) for each in calls if each["class"] == row["class"]]
        assert (row["sample"], int(row["records"])) == ("q", len(lengths))
        assert int(row["bases"]) == sum(lengths)
        assert float(row["share"]) == pytest.approx(len(lengths) / 21)


def test_sizes_count_as_records():
    write("q", ">a;size=97;\nGGCGGAGGCG\n>b;size=3\nTTATTTATAT\n")
    assert [list(row.values())[1:] for row in profile("q")] == [
        ["A", "97", "970", "0.97"],
        ["B", "3", "30", "0.03"],
        ["unclassified", "0", "0", "0"],
    ]


def test_samples_are_named_and_an_empty_one_keeps_its_place():
    for folder in "xy":
        Path(folder).mkdir()
        write(f"{folder}/s.fa", ">a\nGGCGGAGGCG\n")
    write("gut.1.fq.gz", ""), write("b", ">b\nTTATTTATAT\n")
    found = call("profile", "--wide", "gut.1.fq.gz", "x/s.fa", "both=b", "y/s.fa", "both=x/s.fa")
    assert [line.split("\t") for line in found.stdout.splitlines()] == [
        ["class", "gut.1", "x/s.fa", "both", "y/s.fa"],
        ["A", "", "1", "0.5", "1"],
        ["B", "", "0", "0.5", "0"],
        ["unclassified", "", "0", "0", "0"],
    ]


def test_a_pair_is_one_record_of_one_sample():
    for name, bases in {"gut": "GGCGGAGGCG", "soil": "TTATTTATAT"}.items():
        write(f"{name}_R1.fa", f">r/1\n{bases}\n")
        write(f"{name}_R2.fa", f">r/2\n{reverse_complement(bases)}\n")
    found = profile("--paired", *sorted(Path().glob("*.fa")))
    assert [list(row.values()) for row in found[::2]] == [
        ["gut", "A", "1", "20", "1"],
        ["soil", "B", "1", "20", "1"],
    ]


def test_the_api_gives_the_same_table():
    table = dnaclass.train(DATA / "training.fasta").profile(QUERY)
    assert dict(zip(table["class"], table["share"], strict=True)) == shares(QUERY)


def test_the_plot_names_samples_and_classes():
    call("profile", f"$x$={QUERY}", write("none", ""), "--plot", "p.svg", "--report", "p.html")
    assert all(f">{text}<" in Path("p.svg").read_text() for text in ("$x$", "B", "unclassified"))
    assert "60.00%" in Path("p.html").read_text()


@pytest.fixture(scope="module")
def genomes_with_lineages(tmp_path_factory):
    """The first two begin alike."""
    rng, folder = random.Random(1), tmp_path_factory.mktemp("lineages")
    genomes = [random_dna(110_000, rng=rng) for _ in LINEAGES]
    genomes[1] = genomes[0][:1000] + genomes[1]
    text = "".join(f">g{n} {name}\n{genomes[n]}\n" for n, name in enumerate(LINEAGES))
    call("train", write(folder / "ref.fa", text), "-o", folder / "m")
    return genomes, folder / "m"


class TestLineages:
    @pytest.fixture(autouse=True)
    def sample(self, in_empty_folder, genomes_with_lineages):
        self.genomes, model = genomes_with_lineages
        shutil.copy(model, "model.dnaclass")
        sizes = zip(self.genomes, [50, 30, 15], strict=True)
        text = "".join(f">r;size={size}\n{genome}\n" for genome, size in sizes)
        write("q", text + ">n;size=5\nNN\n")

    def test_ranks_add_up(self):
        assert shares("q", "--rank", "genus") == {
            **dict(zip(LINEAGES, [0.5, 0.3, 0.15], strict=True)),
            "unclassified": 0.05,
        }
        assert shares("q", "--rank", 2) == {
            "Bacteria;Bacillota": 0.8,
            "Bacteria;Actinomycetota": 0.15,
            "unclassified": 0.05,
        }

    def test_one_stretch_is_no_organism_and_the_user_is_told(self):
        write("gene", f">t;size=100\n{self.genomes[0][:150]}\n")
        result = call("profile", "gene")
        assert [row["class"] for row in rows(result.stdout)] == ["unclassified"]
        assert "too little of its genome" in result.stderr

    def test_krakens_report(self):
        report = call("profile", "q", "--format", "kraken").stdout
        lines = [line.split("\t") for line in report.splitlines()]
        assert [line[:4] + line[5:] for line in lines[:4] + lines[7:10]] == [
            ["  5.00", "5", "5", "U", "unclassified"],
            [" 95.00", "95", "0", "R", "root"],
            [" 95.00", "95", "0", "D", "  Bacteria"],
            [" 80.00", "80", "0", "P", "    Bacillota"],
            [" 50.00", "50", "50", "G", "            Bacillus"],
            [" 30.00", "30", "30", "G", "            Niallia"],
            [" 15.00", "15", "0", "P", "    Actinomycetota"],
        ]
        assert len({line[4] for line in lines}) == len(lines)

    @pytest.mark.skipif(not shutil.which("multiqc"), reason="needs MultiQC on the PATH")
    def test_multiqc_reads_the_reports(self):
        call("profile", "q", write("n", ">n\nNN\n"), "--format", "kraken", "-o", "reports")
        options = ["--strict", "--no-version-check", "--no-ai"]
        subprocess.run(["multiqc", *options, "reports"], check=True, capture_output=True)
        found = json.loads(Path("multiqc_data/multiqc_data.json").read_text())
        found = found["report_saved_raw_data"]["multiqc_kraken"]
        one, two = (found[name] for name in sorted(found))
        assert two["G"] == {"Bacillus": 50, "Niallia": 30, "Nocardia": 15}
        assert (one["U"], two["U"]) == ({"unclassified": 1}, {"unclassified": 5})


def test_several_kraken_reports_need_a_folder():
    samples = [f"a={QUERY}", f"b/c={QUERY}"]
    assert "name a folder" in refusal("profile", *samples, "-o", "x.kreport", status=2)
    call("profile", *samples, "--format", "kraken", "-o", "d")
    call("profile", QUERY, "-o", "x.kreport")
    reports = {path.name: path.read_text() for path in Path("d").iterdir()}
    assert reports == dict.fromkeys(["a.kreport", "b_c.kreport"], Path("x.kreport").read_text())
    assert " 60.00\t12\t12\tS\t" in reports["a.kreport"]


def match_sets(*sets):
    """Each is the classes that fit best, and a number of records."""
    members = [2 * label + 1 for labels, _ in sets for label in labels]
    keys, sizes = np.array([(hash(labels), len(labels)) for labels, _ in sets]).T
    return MatchSets(keys, sizes, np.array(members), np.array([[n for _, n in sets]] * 2, float))


def test_ties_go_by_depth_and_only_to_classes_that_are_there():
    # At equal depth, 0 has 200 of its 1,000 to itself and 1 has 100 of its 900.
    sets = match_sets(((0,), 200), ((1,), 100), ((0, 1, 2), 1600), ((2, 3), 7))
    records, _ = sets.shared_out(np.array([1000.0, 900, 0, 0]))
    assert records == pytest.approx([1000, 900, 0, 0], abs=0.01)


def test_merged_sets_keep_their_counts():
    merged = MatchSets.merged([match_sets(((0, 1), 2), ((2,), 5)), match_sets(((0, 1), 4))])
    members = np.split(merged.members >> 1, np.cumsum(merged.sizes)[:-1])
    assert dict(zip(map(tuple, members), merged.amounts[0], strict=True)) == {(0, 1): 6, (2,): 5}


class TestGenomes:
    def test_close_strains_get_the_reads_that_they_share(self):
        rng = random.Random(0)
        ancestor = random_dna(120_000, rng=rng)
        strains = {name: mutated(ancestor, 0.001, rng) for name in "abc"}
        train_on(**strains)
        unknown = random_dna(50_000, rng=rng)
        sample = reads([(strains["a"], 6000), (strains["b"], 2000), (unknown, 2000)])
        estimates = {"c": 0, **shares(sample)}
        assert estimates == pytest.approx(
            {"a": 0.6, "b": 0.2, "c": 0, "unclassified": 0.2}, abs=0.02
        )
        with buffers(50_000):
            assert shares(sample, "-t", 3) == pytest.approx(shares(sample))

    def test_evenly_mutated_genomes_get_nothing_of_the_unknown(self):
        rng = random.Random(1)
        a, b, unknown = (random_dna(120_000, rng=rng) for _ in range(3))
        train_on(a=a, b=b)
        found = shares(reads([(a, 2000), (mutated(b, 0.013, rng), 2000), (unknown, 4000)]))
        assert found == pytest.approx({"a": 0.25, "b": 0.25, "unclassified": 0.5}, rel=0.01)

    @pytest.mark.skipif(not RAGOUT.is_dir(), reason="needs Debian's ragout-examples")
    def test_other_strains_among_unknown_species(self):
        def genome(path):
            with xopen(RAGOUT / f"{path}.fasta.gz", threads=0) as lines:
                return "".join(line.strip() for line in lines if line[0] != ">").upper()

        train_on(
            saureus=genome("S.Aureus/references/COL"),
            hpylori=genome("H.Pylori/references/SJM180"),
            vcholerae=genome("V.Cholerae/references/O395"),
        )
        sample = {
            "S.Aureus/references/N315": 9000,
            "H.Pylori/references/ELS37": 1000,
            "E.Coli/references/DH1": 10_000,
        }
        found = shares(reads([(genome(path), count) for path, count in sample.items()]))
        assert found == pytest.approx(
            {"saureus": 0.45, "hpylori": 0.05, "unclassified": 0.5}, rel=0.12
        )

    def test_a_relative_and_a_shared_gene_get_no_row_but_a_rare_species_does(self):
        rng = random.Random(2)
        near, carrier, rare = (random_dna(n, rng=rng) for n in (60_000, 100_000, 600_000))
        train_on(near=near, carrier=carrier, rare=rare)
        sample = reads([(mutated(near, 0.075, rng), 2000), (carrier[:5000], 500), (rare, 40)])
        result = call("profile", sample)
        assert [row["class"] for row in rows(result.stdout)] == ["rare", "unclassified"]
        assert "about 92% identical" in result.stderr or "about 93% identical" in result.stderr

    def test_depth_breadth_identity_and_abundance_are_those_simulated(self):
        rng = random.Random(3)
        large, small = random_dna(120_000, rng=rng), random_dna(30_000, rng=rng)
        train_on(large=large, small=small)
        sample = reads([(mutated(large, 0.02, rng), 800), (small, 1800)])
        columns = ("depth", "breadth", "identity", "abundance")
        found = [[float(row[name]) for name in columns] for row in profile(sample)[:2]]
        assert found[0] == pytest.approx([9, 1, 1, 0.9], rel=0.02)
        assert found[1] == pytest.approx([1, 1 - np.exp(-1), 0.98, 0.1], rel=0.15)
        assert found[1][2] == pytest.approx(0.98, abs=0.005)
        wide = profile(sample, "--wide", "--value", "records")
        assert sum(int(row["reads"]) for row in wide) == 2600

    def test_duplicates_and_overlapping_mates_do_not_hide_a_thin_species(self):
        rng = random.Random(4)
        train_on(a=(genome := random_dna(400_000, rng=rng)), b=random_dna(50_000, rng=rng))
        inserts = [genome[at : at + 170] for at in rng.choices(range(399_000), k=200)] * 3
        write("1.fa", "".join(f">r\n{each[:150]}\n" for each in inserts))
        write("2.fa", "".join(f">r\n{reverse_complement(each)[:150]}\n" for each in inserts))
        assert shares("--paired", "1.fa", "2.fa")["a"] == pytest.approx(1)

    def test_errors_in_very_deep_reads_do_not_make_a_relative_the_species(self):
        rng = random.Random(5)
        train_on(a=(virus := random_dna(6_000, rng=rng)), b=random_dna(6_000, rng=rng))
        assert shares(reads([(mutated(virus, 0.07, rng), 40_000)])) == {"unclassified": 1}
        assert shares(reads([(mutated(virus, 0.02, rng), 4_000)]))["a"] > 0.98

    def test_several_genomes_of_a_class_in_one_file_count_apart(self):
        rng = random.Random(6)
        core = random_dna(30_000, rng=rng)
        strains = [mutated(core, 0.02, rng) for _ in range(5)]
        write("a.fa", "".join(f">s{n}\n{each}\n" for n, each in enumerate(strains)))
        call("train", "--task", "genomes", "a=a.fa")
        [row, _] = profile(reads([(strains[3], 1000)]))
        assert [float(row["depth"]), float(row["identity"])] == pytest.approx([5, 1], rel=0.02)


def artifact(path, *members):
    folder = "5ff8655e-44a6-4e32-b3da-de24f6b71c82"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(f"{folder}/metadata.yaml", f"uuid: {folder}\n")
        file.writestr(f"{folder}/provenance/action/action.yaml", "action:\n")
        for member in members:
            file.write(member, f"{folder}/data/{member}")
    return path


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


def test_records_known_only_to_a_family_keep_a_row_under_it():
    rng = random.Random(0)
    ancestor = random_dna(300, rng=rng)
    shared, clear = mutated(ancestor, 0.1, rng), mutated(ancestor, 0.1, rng)
    genes = [(name, bases) for name, bases in zip(LINEAGES, [shared, shared, clear], strict=True)]
    write("ref.fa", "".join(f">r{n}\n{bases}\n" for n, (_, bases) in enumerate(genes * 5)))
    write("taxa.tsv", "".join(f"r{n}\t{name}\n" for n, (name, _) in enumerate(genes * 5)))
    labels = artifact("taxa.qza", "taxa.tsv")
    call("train", artifact("ref.qza", "ref.fa"), "--labels", labels, "--task", "amplicons")
    write("q.fa", f">a;size=6\n{shared}\n>b;size=3\n{clear}\n>c\nNN\n")
    family = LINEAGES[0].rpartition(";")[0]
    assert shares("q.fa", "--rank", "genus") == {family: 0.6, LINEAGES[2]: 0.3, "unclassified": 0.1}
