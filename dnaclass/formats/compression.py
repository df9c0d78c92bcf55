"""Undo gzip, bzip2, xz and zstd, which are known by their first bytes."""

import os
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from dnaclass.runtime.patterns import regex

_CHUNK_BYTES = 1 << 17
_SIGNATURES = regex(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh)|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
)
_BGZF_HEADER = regex(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BGZF_END_MARKER_BYTES = 28


def compression_of(head: bytes) -> str | None:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


def opened(file: IO[bytes], compression: Any) -> IO[bytes]:
    """For gzip and zstd."""
    from xopen import xopen

    plain: IO[bytes] = xopen(file, "rb", threads=0, format=compression)
    return plain


def unpacked(chunks: Iterator[bytes], compression: str) -> Iterator[bytes]:
    """For bzip2 and xz, whose file classes take a damaged second stream for the end."""
    import bz2
    import lzma

    if compression == "bz2":
        return _streams(chunks, bz2.BZ2Decompressor, padding=b"")
    return _streams(chunks, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), padding=b"\0")


def _streams(chunks: Iterator[bytes], start: Callable[[], Any], padding: bytes) -> Iterator[bytes]:
    stream = start()
    for chunk in chunks:
        while chunk := chunk.lstrip(padding) if stream.eof else chunk:
            stream = start() if stream.eof else stream
            yield stream.decompress(chunk, _CHUNK_BYTES)
            while not (stream.eof or stream.needs_input):
                yield stream.decompress(b"", _CHUNK_BYTES)
            chunk = stream.unused_data
    if not stream.eof:
        raise EOFError("it ends before its end marker")


def check_bgzf_end(head: bytes, descriptor: int) -> None:
    """BGZF cut between two blocks is valid gzip; only its missing end marker gives it away."""
    if not _BGZF_HEADER.match(head):
        return
    tail = os.pread(descriptor, 1 << 16, max(0, os.fstat(descriptor).st_size - (1 << 16)))
    for block in _BGZF_HEADER.finditer(tail):
        size = int.from_bytes(block[1], "little") + 1
        if block.start() + size == len(tail) and size > _BGZF_END_MARKER_BYTES:
            raise EOFError("the BGZF end marker is missing")
