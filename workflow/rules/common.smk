import csv
import math
import re
import shlex
from pathlib import Path

# Names become folders and table cells, so they are kept to what is harmless in both.
SAMPLE_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
# Options that the workflow sets itself, or whose result would depend on the sharding.
RESERVED_OPTIONS = re.compile(
    r"-[mo]|--(model|output|format|summary|no-header|split|paired|per-file|with-filename"
    r"|plot|report|threads)\b"
)


def read_samples(sheet):
    """Each sample's file, in the sheet's order."""
    samples = {}
    with open(sheet, encoding="utf-8-sig", newline="") as lines:
        rows = csv.DictReader(lines, delimiter="\t", restval="")
        if not {"sample", "path"} <= set(rows.fieldnames or ()):
            raise WorkflowError(f"{sheet}: needs the tab-separated columns 'sample' and 'path'.")
        for row in rows:
            name, path, place = row["sample"], Path(row["path"]), f"{sheet}, line {rows.line_num}"
            if not re.fullmatch(SAMPLE_NAME, name):
                raise WorkflowError(
                    f"{place}: rename the sample {name!r}. Use letters, digits, '.', '_' and '-', "
                    "beginning with a letter or digit."
                )
            if name in samples:
                raise WorkflowError(f"{place}: the sample {name!r} is listed twice.")
            if not path.is_file():
                raise WorkflowError(f"{place}: there is no file {row['path']!r}.")
            samples[name] = path.absolute()
    if not samples:
        raise WorkflowError(f"{sheet}: lists no samples.")
    return samples


def classify_options():
    options = shlex.split(config["classify_options"])
    for option in filter(RESERVED_OPTIONS.match, options):
        raise WorkflowError(f"classify_options: remove {option}, which does not work in shards.")
    return options


if bool(config["training"]) == ("model" in config):
    raise WorkflowError("The configuration needs either 'training' or 'model', and not both.")

RESULTS = Path(config["results"])
MODEL = config.get("model", RESULTS / "model.dnaclass")
CLASSIFY_OPTIONS = classify_options()
SAMPLES = read_samples(config["samples"])
# Taken from the size on disk, so that every job is known before the first one runs.
SHARD_COUNTS = {
    name: max(1, math.ceil(path.stat().st_size / (config["shard_megabytes"] * 1e6)))
    for name, path in SAMPLES.items()
}
SHARDS = [(name, shard, count) for name, count in SHARD_COUNTS.items() for shard in range(count)]
SHARD_FOLDER = str(RESULTS / "shards/{sample}/{shards}")
PART = str(RESULTS / "parts/{sample}/{shard}-of-{shards}")


wildcard_constraints:
    sample=SAMPLE_NAME,
    shard=r"\d+",
    shards=r"\d+",


def all_parts(suffix):
    return [
        PART.format(sample=name, shard=shard, shards=count) + suffix for name, shard, count in SHARDS
    ]


def shard_source(wildcards):
    """The sample's own file if it is not cut, else the folder of its shards."""
    if wildcards.shards == "1":
        return SAMPLES[wildcards.sample]
    return SHARD_FOLDER.format_map(wildcards)


def shard_file(wildcards, input):
    return input.source if wildcards.shards == "1" else f"{input.source}/{wildcards.shard}.gz"
