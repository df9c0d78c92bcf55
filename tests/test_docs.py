"""The manual's commands run, and print what the manual shows."""

import doctest
import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from conftest import DATA, DNACLASS, ROOT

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


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands_of(page))], ids=lambda page: page.name
)
def test_commands_print_what_is_shown(page):
    Path("data").symlink_to(DATA)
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
            printed = re.sub(r"^Compiling .*\n", "", done.stdout, flags=re.M)  # by a first run only
            matches = doctest.OutputChecker().check_output(shown, printed, LENIENT)
            assert matches, f"{command}\n{done.stdout}"


def test_the_example_data_is_what_its_script_makes():
    def contents(folder):
        files = {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*")}
        return {
            name: gzip.decompress(b) if name.suffix == ".gz" else b for name, b in files.items()
        }

    made = Path("made").resolve()
    subprocess.run([sys.executable, "-m", "benchmarks.example_data", made], cwd=ROOT, check=True)
    assert contents(made) and contents(made).items() <= contents(DATA).items()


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


@pytest.mark.parametrize(
    "page",
    [*PAGES, DATA / "README.md", ROOT / "benchmarks" / "README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
