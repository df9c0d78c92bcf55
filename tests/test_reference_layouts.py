"""Genomes as NCBI, GTDB and Kraken ship them, and the outputs that carry their taxids."""

import json
import random
import shutil
from pathlib import Path

import pytest
from command import buffers, call, refusal
from conftest import random_dna, rows, write
from test_labels import fasta, trained
from test_lineages import of_labels

import dnaclass

NODES = [
    (1, 1, "no rank", "root"),
    (131567, 1, "cellular root", "cellular organisms"),
    (2, 131567, "domain", "Bacteria"),
    (543, 2, "family", "Enterobacteriaceae"),
    (561, 543, "genus", "Escherichia"),
    (562, 561, "species", "Escherichia coli"),
    (83333, 562, "strain", "Escherichia coli K-12"),
    (511145, 83333, "no rank", "Escherichia coli MG1655"),
    (2890311, 543, "no rank", "Klebsiella/Raoultella group"),
    (570, 2890311, "genus", "Klebsiella"),
    (573, 570, "species", "Klebsiella pneumoniae"),
    (5700, 570, "species", "Klebsiella sp. A;1 (2020)"),
    (5701, 570, "species", "Klebsiella sp. A;1 (2020)"),
    (10239, 1, "acellular root", "Viruses"),
    (10847, 10239, "species", "phiX174"),
]
FAMILY = "Bacteria;Enterobacteriaceae"
DATA = Path("download/ncbi_dataset/data")
ASSEMBLIES = {
    "GCF_000005845.2": ("Escherichia coli", 562),
    "GCA_000240185.1": ("Klebsiella pneumoniae", 573),
}


@pytest.fixture
def taxdump():
    def dump(name, lines):
        write(f"dump/{name}.dmp", "".join("\t|\t".join(map(str, n)) + "\t|\n" for n in lines))

    Path("dump").mkdir()
    dump("nodes", [node[:3] for node in NODES])
    names = [(taxid, name, "", "scientific name") for taxid, _, _, name in NODES]
    dump("names", [(562, "Bacillus coli", "", "synonym"), *names])
    dump("merged", [(662101, 562)])
    return "dump"


def test_lineages_of_taxids(taxdump, both_ways):
    expected = {
        "511145": (f"{FAMILY};Escherichia;Escherichia coli;Escherichia coli MG1655", 511145),
        "662101": (f"{FAMILY};Escherichia;Escherichia coli", 562),
        "573.0": (f"{FAMILY};Klebsiella;Klebsiella pneumoniae", 573),
        "5700": (f"{FAMILY};Klebsiella;Klebsiella sp. A,1 (2020)", 5700),
        "5701": (f"{FAMILY};Klebsiella;Klebsiella sp. A,1 (2020) taxid 5701", 5701),
        "2890311": (FAMILY, 543),
        "10847": ("Viruses;;;phiX174", 10847),
    }
    names, labeller = of_labels(*expected, taxonomy=taxdump)
    assert list(zip(names, labeller.taxids(names), strict=True)) == list(expected.values())
    assert labeller.ranks == ["domain", "family", "genus", "species", "strain"]
    assert "rank above: 2890311" in labeller.notes[0]
    names, labeller = of_labels("511145", "5700", taxonomy=taxdump, rank="species")
    assert labeller.taxids(names) == [562, 5700]


@pytest.mark.parametrize("label", ["999", "coli", "9" * 30, "²"])
def test_a_label_that_is_no_taxid(taxdump, label):
    inputs = f"562={fasta('a.fa', 'a')}", f"{label}={fasta('b.fa', 'b')}"
    assert f"'{label}' is no taxid" in refusal("train", *inputs, "--taxonomy", taxdump)
    assert "cannot read none/nodes.dmp" in refusal("train", *inputs, "--taxonomy", "none")


@pytest.fixture
def download():
    DATA.mkdir(parents=True)
    report = [
        {"accession": accession, "organism": {"organismName": name, "taxId": taxid}}
        for accession, (name, taxid) in ASSEMBLIES.items()
    ]
    report.append(
        report[0] | {"accession": "GCA_000005845.2", "pairedAccession": "GCF_000005845.2"}
    )
    for accession in (row["accession"] for row in report):
        for name in f"{accession}_ASM1v1_genomic.fna", "cds_from_genomic.fna", "rna.fna":
            fasta(f"{DATA}/{accession}/{name}", "one x", "two y")
        for name in "protein.faa", "genomic.gff", "genomic.gbff", "sequence_report.jsonl":
            write(DATA / accession / name, "{}")
    write(DATA / "assembly_data_report.jsonl", "".join(json.dumps(row) + "\n" for row in report))
    for name in "README.md", "md5sum.txt", "ncbi_dataset.zip", "ncbi_dataset/data/catalog.json":
        write(f"download/{name}", "{}")
    return "download"


@pytest.mark.parametrize("folder", ["download", "download/ncbi_dataset/", f"./{DATA}/"])
def test_each_genome_of_a_download_is_read_once(download, folder):
    assert trained(folder)[0] == {"Escherichia coli": 2, "Klebsiella pneumoniae": 2}


def test_taxids_of_a_download(download, taxdump):
    trained(download, "--taxonomy", taxdump)
    assert dnaclass.load("model.dnaclass").taxids == [562, 573]


def test_an_incomplete_download(download):
    shutil.rmtree(DATA / "GCF_000005845.2")
    sizes, said = trained(download)
    assert sizes["Escherichia coli"] == 2 and "no genome for GCF_000005845.2" in said
    for folder in DATA.glob("GCA*"):
        shutil.rmtree(folder)
    assert "datasets rehydrate" in refusal("train", download)
    write(DATA / "assembly_data_report.jsonl", '{"accession": ')
    assert "assembly_data_report.jsonl is damaged" in refusal("train", download)


@pytest.mark.parametrize(
    "ids",
    [
        ("RS_GCF_000005845.2", "GB_GCA_000240185.1"),
        ("GB_GCA_000005845.1", "GCF_000240185"),
        ("GCF_000005845.2_A_genomic", "GCA_000240185.1_B.fna"),
        ("set/GCF_000005845.2_A_genomic.fna", "set/GCA_000240185.1_B.fna"),
    ],
)
def test_a_table_that_names_files(ids):
    fasta("set/GCF_000005845.2_A_genomic.fna", "a", "b", "c")
    fasta("set/GCA_000240185.1_B.fna", "a", "b")
    write("t.tsv", f"{ids[0]}\tA\n{ids[1]}\tB\nRS_GCF_000005846.2\tC\n")
    assert trained("set", "--labels", "t.tsv")[0] == {"A": 3, "B": 2}


def test_a_file_named_after_one_record_does_not_label_the_others():
    inputs = fasta("a.fa", *"wxyza"), fasta("b.fa", "b"), "--labels", write("t.tsv", "a\tA\nb\tB\n")
    assert "4 records got no label" in refusal("train", *inputs)
    with buffers(16):
        assert "labels both a.fa and records in it" in refusal("train", *inputs)


def test_krakens_library_and_outputs(taxdump):
    rng = random.Random(1)
    coli, klebsiella, shared, other = (random_dna(n, rng=rng) for n in (9000, 9000, 900, 300))
    library = f">a|kraken:taxid|511145 x\n{coli}{shared}\n>kraken:taxid|573|b\n{shared}{klebsiella}"
    call("train", "--task", "genomes", write("library.fna", library), "--taxonomy", taxdump)
    sources = {511145: coli, 573: klebsiella, 543: shared, 0: other}
    for mate, part in (1, slice(150)), (2, slice(200, 300)):
        write(f"{mate}.fa", "".join(f">r{t}/{mate}\n{s[part]}\n" for t, s in sources.items()))
    single = call("classify", "1.fa", "--format", "kraken").stdout
    assert single.splitlines() == [f"{'UC'[t > 0]}\tr{t}/1\t{t}\t150\t{t}:150" for t in sources]
    paired = call("classify", "--paired", "1.fa", "2.fa", "--format", "kraken").stdout
    assert paired.splitlines() == [
        f"{'UC'[t > 0]}\tr{t}\t{t}\t150|100\t{t}:150 |:| {t}:100" for t in sources
    ]
    report = call("profile", "library.fna", "--format", "kraken").stdout.splitlines()
    codes = {int(cells[4]): cells[3] for cells in map(str.split, report)}
    assert codes == {0: "U", 1: "R", 2: "D", 543: "F", 511145: "S1"} | dict(
        zip((561, 570, 562, 573), "GGSS", strict=True)
    )
    scored = call("evaluate", "library.fna", "--taxonomy", taxdump, "--format", "json").stdout
    assert json.loads(scored)["accuracy"] == 1


def test_without_taxids_reads_and_report_share_their_numbers():
    reads = fasta("s.fa", *(f"s{n} class={name}" for n, name in enumerate("AAABB")))
    trained(reads)
    report = map(str.split, call("profile", reads, "--format", "kraken").stdout.splitlines())
    names = {cells[4]: cells[5] for cells in report}
    lines = call("classify", reads, "--format", "kraken").stdout.splitlines()
    classes = [row["class"] for row in rows(call("classify", reads).stdout)]
    assert [names[line.split("\t")[2]] for line in lines] == classes
    assert "--per-file" in refusal("classify", reads, "--format", "kraken", "--per-file", status=2)
