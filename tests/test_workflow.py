"""The Snakemake workflow, run by real Snakemake on the real command line."""

import json
import os
import random
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from xopen import xopen

WORKFLOW = Path(__file__).resolve().parent.parent / "workflow"
TRAINING = WORKFLOW.parent / "data" / "training.fasta"
PROGRAMS = Path(sys.executable).parent
AWKWARD_NAME = "it's a $sample; (1).fasta"

# Stands in front of dnaclass, to list the jobs and to fail one shard while `outage` exists.
WRAPPER = f"""#!/bin/sh
for input; do :; done
echo "$input" >> calls
case "$input" in */1.gz) test -e outage && exit 1;; esac
exec {shlex.quote(str(PROGRAMS / "dnaclass"))} "$@"
"""

write_shards = runpy.run_path(str(WORKFLOW / "scripts" / "shard.py"))["write_shards"]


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
    write_shards(path, path.parent / "shards", count)
    shards = []
    for number in range(count):
        with xopen(path.parent / "shards" / f"{number}.gz", "rb", threads=0) as shard:
            shards.append(shard.read())
    return shards


def snakemake(folder, sheet, **settings):
    (folder / "samples.tsv").write_text("sample\tpath\n" + sheet)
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
    [("fasta", ""), ("crlf", ""), ("fastq", ""), ("fastq", ".gz"), ("fasta", ".bz2")],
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


def test_wrapped_fastq_is_left_whole(tmp_path):
    text = write_records(tmp_path / "sample", "wrapped fastq", 200)
    assert shards_of(tmp_path / "sample", 3) == [text, b"", b""]


def test_truncated_sample_is_an_error(tmp_path):
    path = tmp_path / "sample.gz"
    write_records(path, "fastq", 200)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(EOFError):
        shards_of(path, 2)


def test_unsafe_sample_name_is_refused(tmp_path):
    result = snakemake(tmp_path, f"../up\t{TRAINING}\n")
    assert result.returncode == 1
    assert "line 2: rename the sample '../up'" in result.stdout


def test_rerun_does_only_the_failed_shard_and_equals_a_single_run(tmp_path):
    write_records(tmp_path / "reads.fq.gz", "fastq", 300)
    write_records(tmp_path / AWKWARD_NAME, "fasta", 5)
    sheet = f"reads\treads.fq.gz\nsmall.1\t{AWKWARD_NAME}\n"
    third = (tmp_path / "reads.fq.gz").stat().st_size / 2.9e6
    settings = {"shard_megabytes": third, "classify_options": "--scores"}
    results, calls = tmp_path / "results", tmp_path / "calls"

    (tmp_path / "outage").touch()
    failed = snakemake(tmp_path, sheet, **settings)
    assert failed.returncode == 1
    assert len(calls.read_text().splitlines()) == 1 + 3 + 1, failed.stdout
    assert not (results / "classes.tsv").exists()

    (tmp_path / "outage").unlink()
    calls.unlink()
    rerun = snakemake(tmp_path, sheet, **settings)
    assert rerun.returncode == 0, rerun.stdout
    assert calls.read_text() == "results/shards/reads/3/1.gz\n"

    options = ["-m", results / "model.dnaclass", "--scores", "--summary", "single.json"]
    single = subprocess.check_output(
        [PROGRAMS / "dnaclass", "classify", *options, "reads.fq.gz", AWKWARD_NAME],
        cwd=tmp_path,
        text=True,
    )
    samples = ["sample"] + ["reads"] * 300 + ["small.1"] * 5
    expected = [f"{name}\t{row}" for name, row in zip(samples, single.splitlines(), strict=True)]
    assert (results / "classes.tsv").read_text().splitlines() == expected

    summary = json.loads((results / "summary.json").read_text())
    by_sample = {name: counts["records"] for name, counts in summary.pop("samples").items()}
    assert by_sample == {"reads": 300, "small.1": 5}
    assert summary == json.loads((tmp_path / "single.json").read_text())
