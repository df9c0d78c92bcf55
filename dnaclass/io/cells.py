"""Tell from a table's first rows what each column holds, and whether the first is a header."""

import re
import unicodedata
from itertools import pairwise

from dnaclass.runtime.lazy import regex

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-"])
_NUMBER = regex(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Meant as a number though not readable as one. Its column must be mended, not skipped as text.
_DRESSED_NUMBER = regex(
    r"[-+(<>~$€£¥']*\s*(\d+([.,'\s]\d{3})*([.,]\d+)?([eE][-+]?\d+)?|[.,]\d+|(?i:inf))\s*[-%‰)$€£¥]*"
    r"|#[A-Z/0]+[!?]"
)
_COUNT = regex(r"([0-9]{1,18})(?:\.0*)?")
_SERIAL_NAME = regex(r"n[or]\.|idx|#|№|.*([序编編行学]|样[品本])[号號]", re.IGNORECASE)
# These may name a measurement too.
_ID_LIKE_NAME = regex(
    r"(.*[\s_.])?(no|nr|id)\.?|(row[\s_.]?)?num(ber)?|index|row|obs|s/n|sample|case|subject|patient"
    r"|样[品本]|病例|患者",
    re.IGNORECASE,
)
_SEQUENCE_NAME = regex(r"((dna|rna|nt)[\s_.]?)?seq(uence)?s?|dna|(DNA)?序列", re.IGNORECASE)
_CODES = regex(r"[-.~?\sACGTUNRYSWKMBDHVX]+", re.IGNORECASE)
_LONG_WORD = regex(r"[A-Za-z]{15}")
_BASE = regex("[ACGTUNacgtun]")
_LEAST_BASES = 10  # in a column that is not called a sequence; genotypes and codons are shorter
_TELLING_TIES = 7  # where as many are expected, there is none less than once in 1,000 times
_KNOWN_NAMES = frozenset(["id", "class", "label"])


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def in_ascii(cell: str) -> str:
    """A number as typed with a Chinese keyboard, or copied from a book."""
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-")


def by_column(rows: list[list[str]], width: int) -> list[list[str]]:
    """Each column's values, without the missing ones."""
    return [
        [row[i] for row in rows if i < len(row) and row[i].casefold() not in MISSING]
        for i in range(width)
    ]


def is_text(cells: list[str]) -> bool:
    """Mostly; a few slips do not make text of a column of numbers."""
    numbers = sum(is_number(c) or bool(_DRESSED_NUMBER.fullmatch(in_ascii(c))) for c in cells)
    return 2 * numbers < len(cells)


def repeats(cells: list[str]) -> bool:
    """Whether values recur, as labels do."""
    return 0 < 2 * len(set(cells)) <= len(cells)


def names_sequences(name: str) -> bool:
    return bool(_SEQUENCE_NAME.fullmatch(name))


def holds_dna(name: str, cells: list[str]) -> bool:
    """Under a name such as `sequence`, short ones count, and protein too, to be refused as such."""
    if names_sequences(name):
        likely = [c for c in cells if (len(c) > 2 and _CODES.fullmatch(c)) or _LONG_WORD.match(c)]
        return 2 * len(likely) >= len(cells)
    return 2 * sum(map(_is_dna, cells)) > len(cells)


def _is_dna(cell: str) -> bool:
    if len(cell) < _LEAST_BASES or not _CODES.fullmatch(cell):
        return False
    return len(_BASE.findall(cell)) >= max(_LEAST_BASES, 0.75 * sum(map(str.isalpha, cell)))


def numbers_rows(name: str, cells: list[str], is_first: bool) -> bool:
    """Whether a column counts the rows, though some be deleted or sorted, or each class restart."""
    if cells and _SERIAL_NAME.fullmatch(name):
        return True
    numeric = list(filter(is_number, cells))  # a few rows may be called `15a`, or `unknown`
    if len(numeric) <= 0.75 * len(cells) or not all(map(_COUNT.fullmatch, numeric)):
        return False
    numbers = [int(cell.partition(".")[0]) for cell in numeric]
    steps = [after - before for before, after in pairwise(numbers)]
    is_distinct, is_long = len(set(numbers)) == len(numbers), len(numbers) > 3
    is_named = bool(_ID_LIKE_NAME.fullmatch(name))
    if is_distinct and is_first and is_named:
        return True
    if set(steps) in ({1}, {-1}):
        return is_long or (is_first and min(numbers) <= 1)
    mostly_counts = is_long and steps.count(1) >= 0.75 * len(steps)
    if not (is_first or is_named):
        return mostly_counts and is_distinct and len(numbers) >= 8
    return mostly_counts or (is_distinct and _are_shuffled_counts(numbers))


def _are_shuffled_counts(distinct: list[int]) -> bool:
    """So many measurements in so narrow a range would have had ties."""
    count, low, high = len(distinct), min(distinct), max(distinct)
    expected_ties = count * (count - 1) / (2 * (high - low + 1))
    return expected_ties >= _TELLING_TIES or (count >= 8 and low <= 3 and high <= 1.5 * count)


def is_header(first: list[str], rows: list[list[str]]) -> bool:
    """A row with numbers or DNA is data, unless it has a name above a column of those."""
    values = [is_value(cell) for cell in first]
    if not any(values) or _KNOWN_NAMES & {cell.casefold() for cell in first}:
        return True
    columns = by_column(rows, len(first))
    words = [
        (cell, below)
        for cell, is_value, below in zip(first, values, columns, strict=True)
        if not is_value and cell.casefold() not in MISSING
    ]
    if any(cell in below for cell, below in words):
        return False  # a label, whatever slips the row has
    if any(2 * sum(map(is_value, below)) > len(below) for _, below in words):
        return True
    lone_word = any(repeats(below) for _, below in words)
    return bool(rows) and _numbers_are_names(first, columns, lone_word)


def _numbers_are_names(first: list[str], columns: list[list[str]], lone_word: bool) -> bool:
    """Like pandas' 0, 1, 2, wavelengths or years, they are in order and unlike what is below."""
    numbered = [i for i, cell in enumerate(first) if is_number(cell)]
    numbers = [float(first[i].replace(",", ".")) for i in numbered]
    steps = {after - before for before, after in pairwise(numbers)}
    if not (steps and (min(steps) > 0 or max(steps) < 0)):
        return False
    is_even = len(numbers) > 2 and max(steps) - min(steps) < 0.1 * abs(max(steps))
    is_whole = all(first[i].isdigit() for i in numbered)
    if (is_even or is_whole) and (lone_word or (not first[0] and columns[0])):
        return True
    if [first[i] for i in numbered] == list(map(str, range(len(numbered)))):
        return len(numbered) > 3 or not all(c.isdigit() for i in numbered for c in columns[i])
    has_fractions = (
        len(columns[i]) > 3 and not any(map(str.isdigit, columns[i])) for i in numbered
    )
    return is_whole and len(numbered) > 2 and all(has_fractions)


def is_value(cell: str) -> bool:
    return is_number(cell) or _is_dna(cell)
