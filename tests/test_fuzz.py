"""Generated and damaged inputs: any buffer size, interpreted or compiled, gives one answer."""

import csv
import io
import lzma
import math
import random
import re
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from command import buffers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_real_inputs import cells_in, make_files, workbook
from test_sequence_formats import ALIGNMENTS, FORMATS, saved, trace

from dnaclass.errors import DnaclassError
from dnaclass.io import fastx, numbers, table, texts
from dnaclass.io.bases import Gaps
from dnaclass.io.batch import SequenceBatch
from dnaclass.io.contest import numbered_to_fasta
from dnaclass.io.folders import expand_folders
from dnaclass.io.reader import read
from dnaclass.io.rows import Column, RowFormat
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.runtime import kernel


class Checked(np.ndarray):
    """Refuses the negative indices that Python would wrap."""

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else [index]
        assert not any(isinstance(part, int | np.integer) and part < 0 for part in parts)
        return super().__getitem__(index)


def checked(function):
    def run(*arguments):
        views = (a.view(Checked) if isinstance(a, np.ndarray) else a for a in arguments)
        with np.errstate(all="ignore"):
            return int(function.__wrapped__(*views))

    return run


@pytest.fixture
def no_negative_indices(monkeypatch):
    """Gives a switch between kernels that check every index and compiled ones."""
    kernels = [
        (fastx, "_scan_fasta"),
        (fastx, "_scan_fastq"),
        (table, "_scan_rows"),
        (table, "_split_rows"),
        (numbers, "_parse_numbers"),
        (texts, "_strip"),
    ]
    originals = [getattr(module, name) for module, name in kernels]

    def switch(is_on):
        monkeypatch.setattr(kernel, "compile_after", math.inf if is_on else 0)
        for (module, name), original in zip(kernels, originals, strict=True):
            monkeypatch.setattr(module, name, checked(original) if is_on else original)

    return switch


def parsed(content):
    """Each record's header and bases, or each row's cells."""
    found = []
    for batch in read(Source("x", content=content)):
        if isinstance(batch, SequenceBatch):
            batch.count_bases()
            columns = [batch.headers, batch.sequences]
        else:
            batch.identifiers(None), batch.labels(0), numbers.parse_numbers(batch.text(0), ".")
            columns = [batch.text(column) for column in range(len(batch.layout.names))]
        found += zip(*(column.strings() for column in columns), strict=True)
    return found


headers = st.text("ab1 \t>@+;|é", max_size=8).map(str.strip)
records = st.lists(st.tuples(headers, st.text("ACGTNacgu", max_size=30)), min_size=1, max_size=8)
newlines = st.sampled_from(["\n", "\r\n", "\r"])
sizes = st.integers(1, 40)


@given(records, st.booleans(), sizes, newlines, st.booleans(), sizes, st.integers(1, 3))
def test_records_survive_any_buffer(both_ways, records, is_fastq, width, newline, ends, size, most):
    def wrapped(text):
        return re.findall(f".{{1,{width}}}", text) or [""]

    lines = []
    for header, bases in records:
        lines += [">@"[is_fastq] + header, *wrapped(bases)]
        if is_fastq:
            lines += ["+" + header * (width % 2), *wrapped(("@+>I" * 8)[: len(bases)])]
    content = (newline.join(lines) + newline * ends).encode()
    with buffers(size, head=24), mock.patch.object(fastx, "_MAX_BATCH_RECORDS", most):
        assert [(header, "".join(bases.split())) for header, bases in parsed(content)] == records


cells = st.text('ab,;\t" \né1', max_size=6)


@given(st.lists(st.tuples(cells, cells), max_size=8), st.sampled_from(",;\t"), st.booleans(), sizes)
def test_cells_are_those_that_the_csv_module_wrote(both_ways, pairs, delimiter, quote_all, size):
    body = [("a", "1", "b")] * 12 + [(one, "2", two) for one, two in pairs]
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([("id", "x", "class"), *body])
    with buffers(size):
        assert parsed(text.getvalue().encode()) == body


@given(st.lists(st.tuples(cells, st.floats(-1e9, 1e9).map(lambda x: round(x, 4))), max_size=6))
@settings(max_examples=20)
def test_cells_are_those_that_openpyxl_wrote(pairs):
    body = [("a", 1.5)] * 3 + pairs
    found = cells_in(workbook("t.xlsx", data=[("id", "x"), *body]))
    assert [(text, float(number)) for text, number in found] == body


@given(st.sampled_from(["utf-8", "utf-16", "utf-32", "gbk", "cp1252"]), st.integers(0, 9), sizes)
@settings(max_examples=25)
def test_characters_survive_any_chunk(encoding, padding, size):
    body = [("a" * padding + "é", "1")] * 20
    content = "id,x\n" + "".join(f"{text},{number}\n" for text, number in body)
    with buffers(size), mock.patch("dnaclass.io.stream._CHUNK_BYTES", size):
        found = cells_in("x", content=content.encode(encoding), encoding=encoding)
    assert list(map(tuple, found)) == body


dna = st.lists(st.text("ACGTN", min_size=1, max_size=30), min_size=1, max_size=8)


@given(dna, sizes, st.integers(0, 8))
def test_a_folder_gives_its_files_in_order(sequences, size, many):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        make_files({f"{folder}/a/{5 * n}.txt": text for n, text in enumerate(sequences)})
        with buffers(size, head=24), mock.patch("dnaclass.io.folders._MANY_FILES", many):
            batches = [b for source in expand_folders([Source(folder)]) for b in read(source)]
    assert [text.strip() for b in batches for text in b.sequences.strings()] == sequences


@given(dna, st.sampled_from([".", ":>"]), newlines, sizes)
def test_the_numbered_layout_survives_any_chunk(sequences, mark, newline, size):
    text = "".join(f"{n}{mark}{each}{newline}" for n, each in enumerate([*sequences, ""], 8))
    chunks = re.findall(f".{{1,{size}}}".encode(), text.encode(), re.DOTALL)
    expected = [word for n, each in enumerate(sequences, 8) for word in (f">{n}", each)]
    assert b"".join(numbered_to_fasta(chunks)).decode().split() == expected


@given(st.lists(st.text("AC--.~\n", max_size=12), min_size=1, max_size=5))
def test_places_among_gaps_are_those_of_a_naive_count(both_ways, sequences):
    gaps = Gaps.of(Texts.of(sequences))
    for row, text in enumerate(sequence.replace("\n", "") for sequence in sequences):
        places = [*(at for at, letter in enumerate(text) if letter.isalpha()), len(text)]
        offsets = np.arange(len(places))
        starts, ends = gaps.spans(np.full(len(places), row), offsets, offsets)
        assert (starts.tolist(), ends.tolist()) == ([0, *places[1:]], places)


SEEDS = {
    **{format: saved(format, [("a", "ACGTTGCAAC"), ("b", "TTGA")]) for format in FORMATS},
    "contest": b"Art\n1.aggcacggaaaa\n2:>cggaggacaaac\n3:>\n",
    "csv": b'id,x,class\r\n"a ""b""",1.5e3,NA\r\nc,-2,"d\ne"\r\n,,\r\nf,.5,g\r\n',
    "comments": b">a\nAC;x>\nGT\n;y\n>b\nTT;z\n",
    "sequence column": b"sequence,label\nACGTTGCAACGT,0\nTTGATTGATTGA,1\n",
    "no header": b"1,5.1,a\n2,4.9,a\n3,4.7,b\n4,4.6,b\n",
    "r": b'"x" "y"\n"1" 1.5 2\n"2" 3 NA\n"3" 4 5\n',
}


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content) + 1)
        junk = bytes(rng.choices(b'\n\n\r\t >@+;,"/.-e1A\xff', k=rng.randrange(3)))
        content[at : at + rng.choice([0, 1, 2, 9, 999])] = junk
    return bytes(content)


def outcome(content):
    try:
        return parsed(content)
    except DnaclassError:
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_files_are_read_one_way_or_refused(seed, no_negative_indices):
    rng = random.Random(seed)
    for _ in range(250):
        content = damaged(SEEDS[seed], rng)
        no_negative_indices(True)
        expected = outcome(content)
        with buffers(rng.randint(1, 20), head=24 if seed in FORMATS else 999):
            small = outcome(content)
            no_negative_indices(False)
            assert small == outcome(content), content
        assert None in (small, expected) or small == expected, content


@pytest.mark.parametrize("seed", [*ALIGNMENTS, "trace", "workbook", "xz", "utf-16"])
def test_damaged_files_that_libraries_read_give_no_other_error(seed):
    whole = {
        **ALIGNMENTS,
        "trace": trace("ACGTTGCAAC"),
        "workbook": Path(workbook("t.xlsx", data=[("id", "x"), ("a", 1)])).read_bytes(),
        "xz": lzma.compress(SEEDS["csv"]) + bytes(4),
        "utf-16": SEEDS["csv"].decode().encode("utf-16"),
    }[seed]
    rng = random.Random(seed)
    outcomes = [outcome(damaged(whole, rng)) for _ in range(100)]
    assert outcome(whole) and None in outcomes


NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


@given(st.lists(st.text("0123456789.-+eE ", max_size=7) | st.floats().map(repr), max_size=30))
@example(["1" * 400, "0." + "0" * 400 + "1", "0e9999", "1e", "1e+", ".", "-", "5e-324"])
def test_numbers_are_read_as_python_reads_them(both_ways, cells):
    expected = [float(cell) if NUMBER.fullmatch(cell) else math.nan for cell in cells]
    expected = np.clip(expected, -1e300, 1e300)
    for mark in ".,":
        values = numbers.parse_numbers(Texts.of(c.replace(".", mark) for c in cells), mark)
        np.testing.assert_allclose(np.clip(values, -1e300, 1e300), expected, 7e-16, 1e-322)


@given(st.lists(st.tuples(st.integers(-(10**15), 10**15), st.integers(-22, 22)), max_size=30))
def test_everyday_numbers_are_read_exactly(both_ways, parts):
    cells = [f"{digits}e{power}" for digits, power in parts]
    assert numbers.parse_numbers(Texts.of(cells), ".").tolist() == list(map(float, cells))


@given(st.lists(st.floats(-1e307, 1e307) | st.floats(0, 1), max_size=30), st.integers(6, 12))
@example([9.9999999e-5, 0.99999999, 999999.96, 1e6, 1e-4, 1e-5, 100.0, 5e-324, -1.5e-300], 6)
def test_numbers_are_written_as_printf_writes_them(both_ways, values, digits):
    format = RowFormat([Column.text("id"), Column.reals(["x"], digits)], "tsv")
    written = bytes(format.rows([Texts.of([""] * len(values)), np.array(values)])).decode()
    for text, value in zip(written.split(), values, strict=True):
        # A value within rounding error of a tie may go either way.
        near = (value * (1 + error) + 0.0 for error in (0, -1e-15, 1e-15))
        assert text in [f"{each:.{digits}g}" for each in near]


@given(st.lists(st.integers(0, 2**63 - 1), max_size=30))
def test_integers_are_written_in_full(both_ways, values):
    assert numbers.integer_texts(np.array(values, np.int64)).strings() == list(map(str, values))
