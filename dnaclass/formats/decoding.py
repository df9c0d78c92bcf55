"""Turn text in any encoding into UTF-8."""

import codecs
import logging
from collections.abc import Iterator
from itertools import chain

from dnaclass.errors import DnaclassError, UsageError
from dnaclass.formats.stream import Stream
from dnaclass.formats.texts import encode

# Unicode, and what Excel saves in Chinese and Western Windows. A table has so few words that with
# more candidates chardet takes French for Polish.
_CANDIDATES = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp1252")

log = logging.getLogger("dnaclass")


def decoded(stream: Stream, encoding: str | None) -> Stream:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise UsageError(
            f"--encoding {encoding} is unknown. Give a name such as gbk, cp1252 or utf-16."
        ) from None
    return Stream.of_chunks(stream.name, _as_utf8(stream.name, stream.chunks(), encoding))


def _as_utf8(name: str, chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """ASCII is the same in every encoding, so the first other bytes decide, however late."""
    for chunk in chunks:
        if chunk.isascii() and b"\0" not in chunk:
            yield chunk
        else:
            sample = chunk + next(chunks, b"")
            yield from _recoded(name, chain([sample], chunks), encoding or _detected(name, sample))


def _detected(name: str, sample: bytes) -> str:
    import chardet

    encoding = chardet.detect(sample, include_encodings=_CANDIDATES)["encoding"]
    if encoding is None:
        raise DnaclassError(f"{name} is binary data, not text. Check the file name.")
    if not encoding.lower().startswith("utf"):
        log.warning(
            f"{name} is not Unicode, and is read as {encoding}. If its names look wrong, "
            "give the encoding with --encoding."
        )
    return encoding


def _recoded(name: str, chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    if codecs.lookup(encoding).name == "utf-8":
        yield from chunks
        return
    try:
        yield from map(encode, codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        raise DnaclassError(
            f"{name} is not {encoding} text throughout ({getattr(error, 'reason', error)}). "
            "Give its encoding with --encoding, or save it as UTF-8."
        ) from None
