"""The manual's commands run, and print what the manual shows."""

import doctest
import gzip
import os
import random
import re
import subprocess
from pathlib import Path

import click
import pytest
from conftest import DATA, DNACLASS, ROOT, random_dna, write

from dnaclass.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def commands_of(page):
    """Each command with the output shown for it, or None. .ci/run runs those that start `make`."""
    for kind, block in re.findall(r"^```(console|sh)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "console":
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)
        else:
            yield from ((line, None) for line in block.splitlines() if "dnaclass " in line)


def fasta(records):
    return "".join(f">{header}\n{bases}\n" for header, bases in records)


def fastq(reads):
    return "".join(f"@r{n}\n{read}\n+\n{'I' * len(read)}\n" for n, read in enumerate(reads))


def write_users_files():
    """Small stand-ins for the files that the recipes name."""
    rng, gc = random.Random(0), {"ecoli": 0.55, "saureus": 0.3}

    def reads():
        return fastq(random_dna(100, share, rng) for share in [*gc.values()] * 5)

    for number, (name, share) in enumerate(gc.items(), 1):
        write(f"{name}.fa", fasta([(name, random_dna(101_000, share, rng))]))
        write(f"{name}-reads.fastq", fastq(random_dna(100, share, rng) for _ in range(10)))
        write(f"assembly{number}.fa", fasta([("contig", random_dna(8_000, share, rng))]))
    for name in ("reads", "R1", "R2"):
        write(f"{name}.fastq.gz", gzip.compress(reads().encode()))
    genes = [(f"s{n}", name, random_dna(60, gc[name], rng)) for n, name in enumerate([*gc] * 15)]
    for name in ("16S", "amplicons"):
        write(f"{name}.fasta", fasta((id, bases) for id, _, bases in genes))
    write("named.fasta", fasta((f"{id} [organism={name}]", bases) for id, name, bases in genes))
    write("sites.fasta", fasta((f"{id} class={name}", bases) for id, name, bases in genes))
    lineages = (f"{id}\tk__K; p__P; c__C; o__O; f__F; g__{name}\n" for id, name, _ in genes)
    write("reference.fasta", fasta((f"{id} K;P;C;O;F;{name}", bases) for id, name, bases in genes))
    write("taxonomy.tsv", "Feature ID\tTaxon\n" + "".join(lineages))
    write("table.tsv", "#OTU ID\tgut\tsoil\ns0\t30\t0\ns1\t5\t12\n")
    write("groups.tsv", "".join(f"s{n}\tpatient{n // 3}\n" for n in range(len(genes))))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands_of(page))], ids=lambda page: page.name
)
def test_commands_print_what_is_shown(page):
    Path("data").symlink_to(DATA)
    write_users_files()
    env = {**os.environ, "PATH": f"{Path(DNACLASS).parent}{os.pathsep}{os.environ['PATH']}"}
    for command, shown in commands_of(page):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=env,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}"
        if shown is not None:
            matches = doctest.OutputChecker().check_output(shown, done.stdout, LENIENT)
            assert matches, f"{command}\n{done.stdout}"


def test_python_examples():
    Path("data").symlink_to(DATA)
    page = str(ROOT / "docs" / "python.md")
    failed, tried = doctest.testfile(page, module_relative=False, optionflags=LENIENT)
    assert tried and not failed


def test_the_manual_names_every_option():
    named = set(re.findall(r"(?<![\w-])--?[\w-]+", "".join(page.read_text() for page in PAGES)))
    parameters = (each for command in main.commands.values() for each in command.params)
    options = {name for each in parameters if isinstance(each, click.Option) for name in each.opts}
    assert options - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
