"""The contest's layouts, `1.aggc...` and `1:>tgac...`, rewritten as FASTA."""

from collections.abc import Iterable, Iterator

from dnaclass.runtime.patterns import regex

_NUMBER = regex(rb"[\r\n][ \t]*(\d+)(?::>|\.)")
_LAST_BARE_NUMBER = regex(_NUMBER.pattern + rb"\s*\Z")
_UNDECIDED = b"0123456789:>. \t\r\n"
_MOST_UNDECIDED = 4096


def numbered_to_fasta(chunks: Iterable[bytes], prefix: bytes = b"") -> Iterator[bytes]:
    """The text starts with a number. A last number with no bases is left out."""
    header, held = b"\n>" + prefix + rb"\1\n", b"\n"
    for chunk in chunks:
        text = held + chunk
        cut = max(len(text.rstrip(_UNDECIDED)), len(text) - _MOST_UNDECIDED)
        yield _NUMBER.sub(header, text[:cut])
        held = text[cut:]
    yield _NUMBER.sub(header, _LAST_BARE_NUMBER.sub(b"\n", held))
