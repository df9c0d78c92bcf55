"""The Snakemake workflow, run by real Snakemake on the real command line."""

import gzip
import json
import os
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from Bio import bgzf
from command import buffers, call, refusal
from conftest import DATA
from xopen import xopen

WORKFLOW = Path(__file__).resolve().parent.parent / "workflow"
TRAINING = WORKFLOW.parent / "data" / "training.fasta"
PROGRAMS = Path(sys.executable).parent
AWKWARD_NAME = "it's a $sample; (1).fasta"

# Stands in front of dnaclass, to list the jobs and to fail one shard while `outage` exists.
WRAPPER = f"""#!/bin/sh
for input; do :; done
echo "$1 $input" >> calls
case "$input" in */1_R1.gz) test -e outage && exit 1;; esac
exec {shlex.quote(str(PROGRAMS / "dnaclass"))} "$@"
"""


def records(layout, count):
    """Records as text. The quality lines begin like titles and separators."""
    rng = random.Random(0)
    for number in range(count):
        first, second = ("".join(rng.choices("ACGT", k=50)) for _ in range(2))
        quality = rng.choice("@+>") + "I" * 49
        yield {
            "fasta": f">r{number} a>b\n{first}\n{second}\n",
            "crlf": f">r{number}\r\n{first}\r\n",
            "fastq": f"@r{number}\n{first}\n+\n{quality}\n",
            "wrapped fastq": f"@r{number}\n{first}\n{second}\n+\n{quality}\n{quality}\n",
        }[layout]


def write_records(path, layout, count):
    text = "".join(records(layout, count)).encode()
    with xopen(path, "wb", threads=0) as out:
        out.write(text)
    return text


def shards_of(path, count):
    with buffers(20_000):
        call("shard", path, "--count", count, "-o", "shards")
    shards = []
    for number in range(count):
        shard = Path("shards", f"{number}_R1.gz")
        shards.append(
            shard.read_bytes() if shard.is_symlink() else gzip.decompress(shard.read_bytes())
        )
    return shards


def snakemake(folder, sheet, **settings):
    (folder / "samples.tsv").write_text("sample\tpath\tpath2\n" + sheet)
    config = {"samples": "samples.tsv", "training": [str(TRAINING)], **settings}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "dnaclass").write_text(WRAPPER)
    (folder / "dnaclass").chmod(0o755)
    options = ["--configfile", "config.json", "--cores", "2", "--keep-going"]
    return subprocess.run(
        [PROGRAMS / "snakemake", "--snakefile", WORKFLOW / "Snakefile", *options],
        cwd=folder,
        env={**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.mark.parametrize(
    ("layout", "suffix"),
    [
        ("fasta", ""),
        ("crlf", ""),
        ("wrapped fastq", ""),
        ("fastq", ""),
        ("fastq", ".gz"),
        ("fasta", ".bz2"),
    ],
)
def test_shards_hold_whole_records_and_lose_nothing(tmp_path, layout, suffix):
    path = tmp_path / f"sample{suffix}"
    text = write_records(path, layout, 2_000)
    shards = shards_of(path, 7)
    assert b"".join(shards) == text
    assert all(shard.startswith((b">r", b"@r")) for shard in shards)


def test_shards_are_of_similar_size(tmp_path):
    text = write_records(tmp_path / "sample", "fastq", 2_000)
    for shard in shards_of(tmp_path / "sample", 5):
        assert len(shard) == pytest.approx(len(text) / 5, rel=0.25)


@pytest.mark.parametrize(
    "text",
    [(DATA / "iris.csv").read_bytes(), b"sequence,label\n" + b"ACGTACGTACGT,a\n" * 9],
    ids=["numbers", "sequences"],
)
def test_a_table_is_left_whole(tmp_path, text):
    (tmp_path / "sample").write_bytes(text)
    assert shards_of(tmp_path / "sample", 3) == [text, b"", b""]


@pytest.mark.parametrize("cut", ["within a block", "between blocks"])
def test_truncated_sample_is_an_error(cut):
    with bgzf.BgzfWriter("sample.gz") as out:
        for number, record in enumerate(records("fastq", 200)):
            out.write(record)
            if number == 99:
                out.flush()
                size = os.path.getsize("sample.gz") - 100 * (cut == "within a block")
    os.truncate("sample.gz", size)
    assert "truncated" in refusal("shard", "sample.gz", "--count", 2, "-o", "shards")


def test_unsafe_sample_name_is_refused(tmp_path):
    result = snakemake(tmp_path, f"../up\t{TRAINING}\n")
    assert result.returncode == 1
    assert "line 2: rename the sample '../up'" in result.stdout


def test_rerun_does_only_the_failed_shard_and_equals_single_runs(tmp_path):
    write_records(tmp_path / "reads.fq.gz", "fastq", 300)
    write_records(tmp_path / AWKWARD_NAME, "fasta", 5)
    write_records(tmp_path / "R1.fq.gz", "fastq", 100)
    write_records(tmp_path / "R2.fq.gz", "wrapped fastq", 100)
    samples = {
        "reads": ["reads.fq.gz"],
        "small.1": [AWKWARD_NAME],
        "pair": ["R1.fq.gz", "R2.fq.gz"],
    }
    sheet = "".join("\t".join([name, *paths]) + "\n" for name, paths in samples.items())
    third = (tmp_path / "reads.fq.gz").stat().st_size / 2.9e6
    options = ["--min-confidence", "0.9"]
    settings = {"shard_megabytes": third, "classify_options": " ".join(["--scores", *options])}
    results, calls = tmp_path / "results", tmp_path / "calls"

    (tmp_path / "outage").touch()
    failed = snakemake(tmp_path, sheet, **settings)
    assert failed.returncode == 1
    assert "_R2.gz" in calls.read_text(), failed.stdout
    assert not (results / "classes.tsv").exists()

    (tmp_path / "outage").unlink()
    calls.unlink()
    rerun = snakemake(tmp_path, sheet, **settings)
    assert rerun.returncode == 0, rerun.stdout
    assert calls.read_text() == "classify results/shards/reads/3/1_R1.gz\n"

    table, profile, summaries = [], [], {}
    for name, paths in samples.items():
        given = ["-m", results / "model.dnaclass", *options, *["--paired"][: len(paths) - 1]]
        single = call("classify", *given, "--scores", "--summary", "s.json", *paths)
        header, *rows = single.stdout.splitlines()
        table += [f"{name}\t{row}" for row in rows]
        summaries[name] = json.loads(Path("s.json").read_text())
        profile.append(
            call("profile", *given, "--no-header", f"{name}={paths[0]}", *paths[1:]).stdout
        )
    assert (results / "classes.tsv").read_text().splitlines() == [f"sample\t{header}", *table]
    profile.insert(0, "sample\tclass\trecords\tbases\tshare\n")
    assert (results / "profile.tsv").read_text() == "".join(profile)
    summary = json.loads((results / "summary.json").read_text())
    assert (summary["records"], summary["samples"]) == (405, summaries)
