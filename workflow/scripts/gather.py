"""Join the jobs' results. `samples` names the sample of each shard, in order."""

import json
from pathlib import Path
from typing import Any


def gather_tables(samples: list[str], tables: list[str], target: str) -> None:
    with open(target, "wb") as out:
        for number, (sample, table) in enumerate(zip(samples, tables, strict=True)):
            with open(table, "rb") as rows:
                header = rows.readline()
                if number == 0:
                    out.write(b"sample\t" + header)
                prefix = f"{sample}\t".encode()
                out.writelines(prefix + row for row in rows)


def gather_profiles(profiles: list[str], target: str) -> None:
    with open(target, "wb") as out:
        for number, profile in enumerate(profiles):
            header, _, rows = Path(profile).read_bytes().partition(b"\n")
            out.write(rows if number else header + b"\n" + rows)


def add_counts(total: dict[str, Any], part: dict[str, Any]) -> None:
    for key, value in part.items():
        if isinstance(value, dict):
            add_counts(total.setdefault(key, {}), value)
        else:
            total[key] = total.get(key, 0) + value


def gather_summaries(samples: list[str], summaries: list[str], target: str) -> None:
    total: dict[str, Any] = {}
    for sample, summary in zip(samples, summaries, strict=True):
        counts = json.loads(Path(summary).read_bytes())
        add_counts(total, {**counts, "samples": {sample: counts}})
    Path(target).write_text(json.dumps(total, indent=2) + "\n")


if __name__ == "__main__":
    job = snakemake  # noqa: F821 (Snakemake defines it)
    gather_tables(job.params.samples, job.input.tables, job.output.table)
    gather_summaries(job.params.samples, job.input.summaries, job.output.summary)
    gather_profiles(job.input.profiles, job.output.profile)
