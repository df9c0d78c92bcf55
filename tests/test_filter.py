"""`filter` writes the right records byte for byte, and one genome is an index."""

import gzip
import lzma
import random
from pathlib import Path

import pytest
from command import buffers, call, refusal
from conftest import DATA, random_dna, reverse_complement, rows, run, write

import dnaclass

_rng = random.Random(0)
DNA = {name: random_dna(6000, rng=_rng) for name in ("host", "phix", "coli", "other", "shared")}
LINEAGES = {
    "host": "k__Animalia;p__Chordata;g__Homo",
    "phix": "k__Animalia;p__Arthropoda;g__Bacillus",
    "coli": "k__Bacteria;p__Bacillota;g__Bacillus",
}
ORIGINS = _rng.choices(list(DNA), k=100)


def genome(name):
    return DNA[name] + DNA["shared"] * (name != "phix")


def fastq(mate, origins=DNA):
    records = []
    for number, origin in enumerate(ORIGINS):
        insert = DNA[origin][number * 50 :][:300]
        bases = (insert if mate == 1 else reverse_complement(insert))[:120]
        if origin in origins:
            records.append(f"@r{number}/{mate}\tRX:Z:A  x\r\n{bases}\r\n+\r\n{'@' * 120}\r\n")
    return records


def text(mate, origins=DNA):
    return "".join(fastq(mate, origins))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    dnaclass.train({n: genome(n) for n in LINEAGES}, method="matches").save(folder / "flat")
    headed = [f">{name} {lineage}\n{genome(name)}" for name, lineage in LINEAGES.items()]
    dnaclass.train(headed, task="genomes").save(folder / "ranked")
    return folder


@pytest.fixture(autouse=True)
def files(in_empty_folder, models):
    Path("model.dnaclass").symlink_to(models / "flat")
    Path("ranked").symlink_to(models / "ranked")
    write("1.fq", text(1))
    write("2.fq", text(2))


@pytest.mark.parametrize(
    ("options", "origins"),
    [
        ("--keep host", "host"),
        ("--keep host --keep phix", "host phix"),
        ("--keep unclassified", "other shared"),
        ("--drop unclassified", "host phix coli"),
        ("--drop phix", "host coli other shared"),
        # Whichever of two tied classes is nearest.
        ("--drop host", "phix coli other"),
        ("--drop coli", "host phix other"),
        ("--drop host --min-length 500", "phix coli other"),
        ("--drop host --min-confidence 0.9", "phix coli other shared"),
        ("-m ranked --keep Animalia", "host phix"),
        ("-m ranked --drop Homo", "phix coli other"),
        ("-m ranked --keep Bacteria;Bacillota", "coli"),
        ("-m ranked --keep Arthropoda;Bacillus", "phix"),
    ],
)
def test_the_chosen_records(options, origins):
    done, kept = call("filter", "1.fq", *options.split()), fastq(1, origins.split())
    assert done.stdout == "".join(kept)
    assert f"Kept {len(kept)} and dropped {100 - len(kept)} of 100 records" in done.stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_pairs_are_compressed_by_name(threads):
    with buffers(1000):
        call(
            *[
                "filter",
                "--paired",
                "1.fq",
                "2.fq",
                "--keep",
                "host",
                "-o",
                "a.fq.gz",
                "-o",
                "b.fq.xz",
                "-t",
            ],
            threads,
        )
    assert gzip.decompress(Path("a.fq.gz").read_bytes()).decode() == text(1, ["host"])
    assert lzma.decompress(Path("b.fq.xz").read_bytes()).decode() == text(2, ["host"])


def test_interleaved_pairs_go_to_one_output_or_two():
    def in_turn(origins):
        return "".join(map("".join, zip(fastq(1, origins), fastq(2, origins), strict=True)))

    options = ("filter", "--paired", "--keep", "coli")
    piped = run(*options, stdin=in_turn(DNA), env={"DNACLASS_BUFFER_BYTES": "700"})
    assert piped.stdout == in_turn(["coli"])
    call(*options, write("both.fq", in_turn(DNA)), "-o", "a", "-o", "b")
    assert [Path(n).read_bytes().decode() for n in "ab"] == [text(n, ["coli"]) for n in (1, 2)]


def test_no_records_are_a_valid_gzip_file():
    call("filter", write("empty.fq", ""), "--keep", "host", "-o", "a.gz")
    packed = Path("a.gz").read_bytes()
    assert packed and gzip.decompress(packed) == b""


def test_a_last_line_with_no_end_does_not_run_into_the_next_input():
    record = f">a\n{DNA['host'][:200]}"
    call("filter", write("a.fa", record), "a.fa", "--keep", "host", "-o", "out.gz")
    assert gzip.decompress(Path("out.gz").read_bytes()).decode() == f"{record}\n{record}"


def test_a_table_keeps_its_header():
    iris = DATA / "iris.csv"
    call("train", iris, "--label-column", "Species", "--method", "lda", "-o", "iris")
    header, *lines = iris.read_text().splitlines(keepends=True)
    kept = call("filter", "-m", "iris", iris, iris, "--keep", "setosa").stdout
    assert kept == header + "".join(lines[:50] * 2)
    assert call("filter", "-m", "iris", iris, "--keep", "unclassified").stdout == header


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either --keep"),
        ("--keep host --drop phix", "either --keep"),
        ("--drop Hots", "no class Hots. Nearest: host"),
        ("-m ranked --drop Bacillus", "Animalia;Arthropoda;Bacillus or Bacteria"),
        ("--drop host -o a -o b", "-o twice"),
        ("2.fq --paired --drop host -o a", "-o twice"),
        ("--drop host -o a.bam", "become FASTQ"),
    ],
)
def test_wrong_options(options, cause):
    assert cause in refusal("filter", "1.fq", *options.split(), status=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--paired 1.fq short.fq -o a.gz -o b.gz", "no mate"),
        ("--paired 1.fq 2.fq -o a -o a", "also another output"),
        ("1.fq -o 1.fq", "also an input"),
        ("1.fq -o model.dnaclass", "also an input"),
        ("1.fq x.fa -o a", "another format"),
    ],
)
def test_a_failure_leaves_no_output(options, cause):
    write("short.fq", "".join(fastq(2)[:-1]))
    write("x.fa", ">x\nACGT\n")
    before = sorted(Path().iterdir())
    assert cause in refusal("filter", "--drop", "host", *options.split())
    assert sorted(Path().iterdir()) == before


def test_the_api():
    model, kept = dnaclass.load("model.dnaclass"), ORIGINS.count("host")
    counts = model.filter("1.fq", keep="host", output=Path("out.fq"))
    assert counts == {"kept": kept, "dropped": 100 - kept}
    assert Path("out.fq").read_bytes().decode() == text(1, ["host"])
    with pytest.raises(dnaclass.UsageError, match="in files"):
        model.filter({"a": DNA["host"]}, keep="host", output="out.fq")


@pytest.mark.parametrize(
    "options", ["--method matches host.fa", "--task genomes host.fa", "--auto host=host.fa"]
)
def test_one_genome_is_an_index(options):
    write("host.fa", f">chr1 Homo sapiens\n{DNA['host']}\n")
    call("train", *options.split(), "-o", "one")
    classes = [row["class"] for row in rows(call("classify", "-m", "one", "1.fq").stdout)]
    assert classes == [name if name == "host" else "unclassified" for name in ORIGINS]
    others = set(DNA) - {"host"}
    assert call("filter", "-m", "one", "1.fq", "--drop", "host").stdout == text(1, others)


def test_every_command_takes_one_class():
    call("train", "--task", "genomes", write("host.fa", f">chr1\n{DNA['host']}\n"), "-o", "one")
    reads = write("reads.fq", text(1, ["host"]))
    assert "host" in call("inspect", "one").stdout
    assert "match:" in call("explain", "-m", "one", reads).stdout
    for command, given in [("classify", reads), ("evaluate", f"host={reads}"), ("profile", reads)]:
        assert "host" in call(command, "-m", "one", given, "--report", "page.html").stdout
        assert "host" in Path("page.html").read_text()


@pytest.mark.parametrize("options", ["", "--auto", "--task amplicons", "--method matches,bayes"])
def test_one_class_of_anything_else_is_refused(options):
    assert "two classes or more" in refusal("train", "a=1.fq", *options.split(), "-o", "one")
