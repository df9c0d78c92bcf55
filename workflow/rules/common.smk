import argparse
import csv
import math
import re
import shlex
from pathlib import Path

# Names become folders and table cells, so they are kept to what is harmless in both.
SAMPLE_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
MATES_COLUMN = re.compile(r"(path|r|read|fq|fastq)_?2|mate", re.IGNORECASE)
# Options that the workflow sets itself, or whose result would depend on the sharding.
RESERVED_OPTIONS = re.compile(
    r"-[mo]|--(model|output|format|summary|no-header|split|paired|per-file|with-filename"
    r"|plot|report|threads|wide)\b"
)


def read_samples(sheet):
    """Each sample's file, or its two files of mates, in the sheet's order."""
    samples = {}
    with open(sheet, encoding="utf-8-sig", newline="") as lines:
        rows = csv.DictReader(lines, delimiter="\t", restval="")
        if not {"sample", "path"} <= set(rows.fieldnames or ()):
            raise WorkflowError(f"{sheet}: needs the tab-separated columns 'sample' and 'path'.")
        mates = list(filter(MATES_COLUMN.fullmatch, rows.fieldnames))[:1]
        for row in rows:
            name, place = row["sample"], f"{sheet}, line {rows.line_num}"
            paths = [row["path"], *(row[column] for column in mates if row[column])]
            if not re.fullmatch(SAMPLE_NAME, name):
                raise WorkflowError(
                    f"{place}: rename the sample {name!r}. Use letters, digits, '.', '_' and '-', "
                    "beginning with a letter or digit."
                )
            if name in samples:
                raise WorkflowError(f"{place}: the sample {name!r} is listed twice.")
            for path in paths:
                if not Path(path).is_file():
                    raise WorkflowError(f"{place}: there is no file {path!r}.")
            samples[name] = [Path(path).absolute() for path in paths]
    if not samples:
        raise WorkflowError(f"{sheet}: lists no samples.")
    return samples


def options_of(setting):
    options = shlex.split(config[setting])
    for option in filter(RESERVED_OPTIONS.match, options):
        raise WorkflowError(f"{setting}: remove {option}, which does not work in the workflow.")
    return options


def deciding(options):
    """Those that decide a record's class, which the profile must follow too."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--method", "--min-confidence", "--min-length", "--rank", "--sequence-column"):
        parser.add_argument(name, dest=name)
    found = vars(parser.parse_known_args(options)[0])
    flags = [option for option in options if option == "--keep-outliers"]
    return flags + [f"{name}={value}" for name, value in found.items() if value is not None]


if bool(config["training"]) == ("model" in config):
    raise WorkflowError("The configuration needs either 'training' or 'model', and not both.")

RESULTS = Path(config["results"])
MODEL = config.get("model", RESULTS / "model.dnaclass")
CLASSIFY_OPTIONS = options_of("classify_options")
PROFILE_OPTIONS = deciding(CLASSIFY_OPTIONS) + options_of("profile_options")
SAMPLES = read_samples(config["samples"])
SHARD_BYTES = config["shard_megabytes"] * 1e6
# Taken from the size on disk, so that every job is known before the first one runs.
SHARD_COUNTS = {
    name: max(1, math.ceil(sum(path.stat().st_size for path in paths) / SHARD_BYTES))
    for name, paths in SAMPLES.items()
}
SHARDS = [(name, shard, count) for name, count in SHARD_COUNTS.items() for shard in range(count)]
SHARD_FOLDER = str(RESULTS / "shards/{sample}/{shards}")
PART = str(RESULTS / "parts/{sample}/{shard}-of-{shards}")
PROFILE = str(RESULTS / "parts/{sample}/profile.tsv")


wildcard_constraints:
    sample=SAMPLE_NAME,
    shard=r"\d+",
    shards=r"\d+",


def all_parts(suffix):
    return [
        PART.format(sample=name, shard=shard, shards=count) + suffix for name, shard, count in SHARDS
    ]


def sample_files(wildcards):
    return SAMPLES[wildcards.sample]


def pairing(wildcards):
    return ["--paired"] if len(sample_files(wildcards)) > 1 else []


def shard_source(wildcards):
    """The sample's own files if it is not cut, else the folder of its shards."""
    if wildcards.shards == "1":
        return sample_files(wildcards)
    return SHARD_FOLDER.format_map(wildcards)


def shard_files(wildcards, input):
    if wildcards.shards == "1":
        return list(input.source)
    mates = range(1, len(sample_files(wildcards)) + 1)
    return [f"{input.source}/{wildcards.shard}_R{mate}.gz" for mate in mates]
