"""Tell from a table's first rows what each column holds, and whether the first is a header."""

import re
from itertools import pairwise

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-"])
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Meant as a number though not readable as one. Its column must be mended, not skipped as text.
_DRESSED_NUMBER = re.compile(
    r"[-+\u2212(<>~$€£¥']*\s*(\d+([.,'\s]\d{3})*([.,]\d+)?([eE][-+]?\d+)?|(?i:inf))\s*[-%‰)$€£¥]*"
    r"|#[A-Z/0]+[!?]"
)
_COUNT = re.compile(r"([0-9]{1,18})(?:\.0*)?")
_NUMBERING_NAME = re.compile(
    r"(.*[\s_.])?(no|nr|id|idx|index|row|obs)\.?|#|№|s/n|.*([序编編][号號]|样[品本]号)",
    re.IGNORECASE,
)
_PLAIN_NUMBERING_NAME = re.compile(r"no\.|nr\.?|idx|#|№|.*[\s_.]id|.*[号號]", re.IGNORECASE)
_SEQUENCE_NAME = re.compile(r"((dna|rna|nt)[\s_.]?)?seq(uence)?s?|dna|(DNA)?序列", re.IGNORECASE)
_CODES = re.compile(r"[-.~?\sACGTUNRYSWKMBDHVX]+", re.IGNORECASE)
_BASE = re.compile("[ACGTUNacgtun]")
_LEAST_BASES = 10  # in a column that is not called a sequence; genotypes and codons are shorter
_KNOWN_NAMES = frozenset(["id", "class", "label"])


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def by_column(rows: list[list[str]], width: int) -> list[list[str]]:
    """Each column's values, without the missing ones."""
    return [
        [row[i] for row in rows if i < len(row) and row[i].casefold() not in MISSING]
        for i in range(width)
    ]


def is_text(cells: list[str]) -> bool:
    """Mostly; a few slips do not make text of a column of numbers."""
    numbers = sum(is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell)) for cell in cells)
    return 2 * numbers < len(cells)


def repeats(cells: list[str]) -> bool:
    """Whether values recur, as labels do."""
    return 0 < 2 * len(set(cells)) <= len(cells)


def names_sequences(name: str) -> bool:
    return bool(_SEQUENCE_NAME.fullmatch(name))


def holds_dna(name: str, cells: list[str]) -> bool:
    """Under a name such as `sequence` any text counts, so that protein is refused as such."""
    if names_sequences(name):
        return is_text(cells) or not cells
    return 2 * sum(map(_is_dna, cells)) > len(cells)


def _is_dna(cell: str) -> bool:
    if len(cell) < _LEAST_BASES or not _CODES.fullmatch(cell):
        return False
    return len(_BASE.findall(cell)) >= max(_LEAST_BASES, 0.75 * sum(map(str.isalpha, cell)))


def numbers_rows(name: str, cells: list[str], is_first: bool) -> bool:
    """Whether a column counts the rows, though some be deleted or sorted, or each class restart."""
    if not (cells and all(map(_COUNT.fullmatch, cells))):
        return False
    numbers = [int(cell.partition(".")[0]) for cell in cells]
    is_distinct = len(set(numbers)) == len(numbers)
    steps = [after - before for before, after in pairwise(numbers)]
    if is_distinct and _PLAIN_NUMBERING_NAME.fullmatch(name):
        return True
    if len(numbers) < 4:
        return is_first and numbers[0] <= 1 and set(steps) == {1}
    if max(steps.count(1), steps.count(-1) * is_distinct) >= 0.75 * len(steps):
        return True
    is_dense = is_distinct and max(numbers) - min(numbers) < 2 * len(numbers)
    if is_first and is_dense and len(numbers) >= 8:
        return min(steps) > 0 or (min(numbers) <= 1 and max(numbers) <= len(numbers))
    return is_distinct and is_first and bool(_NUMBERING_NAME.fullmatch(name))


def is_header(first: list[str], rows: list[list[str]]) -> bool:
    """A row with numbers or DNA is data, unless it has a name above a column of those."""
    columns = by_column(rows, len(first))
    values = [_is_value(cell) for cell in first]
    if not any(values) or _KNOWN_NAMES & {cell.casefold() for cell in first}:
        return True
    words = [
        (cell, below)
        for cell, is_value, below in zip(first, values, columns, strict=True)
        if not is_value and cell.casefold() not in MISSING
    ]
    if any(2 * sum(map(_is_value, below)) > len(below) for _, below in words):
        return True
    # Numbers may be names too: pandas' 0, 1, 2, or wavelengths and years.
    numbered = [i for i, cell in enumerate(first) if is_number(cell)]
    numbers = [float(first[i].replace(",", ".")) for i in numbered]
    steps = {after - before for before, after in pairwise(numbers)}
    if not (rows and steps and (min(steps) > 0 or max(steps) < 0)):
        return False
    if (not first[0] and columns[0]) or any(repeats(b) and c not in b for c, b in words):
        return True
    if [first[i] for i in numbered] == list(map(str, range(len(numbered)))):
        return len(numbered) > 3 or not all(c.isdigit() for i in numbered for c in columns[i])
    return len(numbered) > 2 and all(
        first[i].isdigit() and len(columns[i]) > 3 and not any(map(str.isdigit, columns[i]))
        for i in numbered
    )


def _is_value(cell: str) -> bool:
    return is_number(cell) or _is_dna(cell)
