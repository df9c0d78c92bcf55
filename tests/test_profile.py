"""The table that `profile` writes: counts against `classify`, ranks and formats."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from command import call, profile, refusal, shares
from conftest import DATA, artifact, mutated, random_dna, reverse_complement, rows, write

import dnaclass

QUERY = DATA / "artificial.fasta"
LINEAGES = [
    "Bacteria;Bacillota;Bacilli;Bacillales;Bacillaceae;Bacillus",
    "Bacteria;Bacillota;Bacilli;Bacillales;Bacillaceae;Niallia",
    "Bacteria;Actinomycetota;Actinomycetes;Mycobacteriales;Nocardiaceae;Nocardia",
]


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
