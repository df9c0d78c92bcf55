"""Files that hold one sequence and nothing else, as in the folders of Genomic Benchmarks."""

import codecs
import os

from dnaclass.errors import DnaclassError
from dnaclass.formats.extensions import without_extensions
from dnaclass.formats.stream import Source

_LETTERS = b"ACGTUNRYSWKMBDHVXacgtunryswkmbdhvx- \t\r\n"
_WIDEST_WRAP = 150


def is_bare(text: bytes) -> bool:
    text = text.removeprefix(codecs.BOM_UTF8)
    return bool(text.strip()) and not text.translate(None, _LETTERS)


def bare_record(source: Source, path: str, text: bytes) -> tuple[str, str, bytes]:
    """The ID, which is the file's place in the folder, no description, and the sequence."""
    lines = text.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    widths = [len(line.rstrip()) for line in lines]
    if widths[1:] and (len(set(widths[:-1])) > 1 or not widths[-1] <= widths[0] <= _WIDEST_WRAP):
        raise DnaclassError(
            f"{path} has lines of bases that may be one sequence or several. Put a line such as "
            "`>name` before each sequence."
        )
    place = path.removeprefix(os.path.join(source.folder or "", ""))
    return without_extensions(place), "", b"".join(lines)
