"""Shared fixtures: the installed command, seeded sequences, and kernels run both ways."""

import csv
import io
import math
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dnaclass.runtime import kernel

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "data"
EXPECTED = ROOT / "tests" / "expected"
EXTERNAL = ROOT.parent / "shared" / "external"
DNACLASS = str(Path(sys.executable).parent / "dnaclass")

needs_external = pytest.mark.skipif(
    not EXTERNAL.is_dir(), reason="needs other people's files in ../shared/external"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["interpreted", "compiled"])
def both_ways(request, monkeypatch):
    """Interpreted kernels also check every index."""
    threshold = math.inf if request.param == "interpreted" else 0
    monkeypatch.setattr(kernel, "compile_after", threshold)
    monkeypatch.setenv("DNACLASS_COMPILE_AFTER", str(threshold))


COMPILING = "Compiling for this processor. Later runs skip this.\n"  # whichever test comes first


def run(*arguments, stdin=None, status=0, env=None):
    """Run the installed command, check its status, and give its output as text."""
    if isinstance(stdin, str):
        stdin = stdin.encode()
    source = {"stdin": subprocess.DEVNULL} if stdin is None else {"input": stdin}
    done = subprocess.run(
        [DNACLASS, *map(str, arguments)],
        capture_output=True,
        env={**os.environ, "PYTHONWARNINGS": "error", **(env or {})},
        timeout=170,
        **source,
    )
    done.stdout = done.stdout.decode(errors="surrogateescape")
    done.has_compiled = COMPILING.encode() in done.stderr
    done.stderr = done.stderr.decode(errors="replace").replace(COMPILING, "")
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def rows(text):
    """The rows of TSV output, as dicts."""
    return list(csv.DictReader(io.StringIO(text), delimiter="\t", quoting=csv.QUOTE_NONE))


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def random_dna(length, gc=0.5, rng=random):
    return "".join(rng.choices("ACGT", [1 - gc, gc, gc, 1 - gc], k=length))


def reverse_complement(sequence):
    return sequence.translate(str.maketrans("ACGTUacgtu", "TGCAAtgcaa"))[::-1]


def labelled_fasta(gc_by_class, count=20, length=200, seed=0):
    """Classes that differ in GC content, with class= in each header."""
    rng = random.Random(seed)
    return "".join(
        f">{name}{number} class={name}\n{random_dna(length, gc, rng)}\n"
        for name, gc in gc_by_class.items()
        for number in range(count)
    )


def mutated(bases, rate, rng):
    letters = list(bases)
    for place in rng.sample(range(len(bases)), int(rate * len(bases))):
        letters[place] = rng.choice("ACGT".replace(letters[place], ""))
    return "".join(letters)


def artifact(path, *members):
    folder = "5ff8655e-44a6-4e32-b3da-de24f6b71c82"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(f"{folder}/metadata.yaml", f"uuid: {folder}\n")
        file.writestr(f"{folder}/provenance/action/action.yaml", "action:\n")
        for member in members:
            file.write(member, f"{folder}/data/{member}")
    return path
