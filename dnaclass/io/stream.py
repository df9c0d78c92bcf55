"""Open an input, undo its compression and encoding, and hand it out in buffers of whole records."""

import codecs
import contextlib
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any, TypeVar

import numpy as np

from dnaclass.errors import DnaclassError, UsageError
from dnaclass.io.texts import as_array, encode
from dnaclass.runtime.arrays import Bytes
from dnaclass.runtime.lazy import regex
from dnaclass.runtime.process import progress

Parsed = TypeVar("Parsed")

BUFFER_BYTES = int(os.environ.get("DNACLASS_BUFFER_BYTES", 4 << 20))
HEAD_BYTES = 1 << 17
_CHUNK_BYTES = 1 << 16


@dataclass
class Source:
    """A path, `-` for standard input, or a name for `content` that is already in memory."""

    path: str
    label: str | None = None  # from a NAME=PATH argument
    content: bytes | None = None
    batches: Sequence[Any] | None = None  # records that need no reading
    encoding: str | None = None
    sheet: str | None = None
    sequence_column: str | None = None
    genome: str | None = None  # the FASTA file whose intervals it names
    folder: str | None = None  # in which it was found
    folder_class: str | None = None  # "" where the folder's name is no class, such as `train`
    organism: tuple[str, str] | None = None  # its name and taxid, from NCBI's assembly report
    members: tuple[str, ...] = ()  # many small files of the directory `path`, read as one

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def files(self) -> list["Source"]:
        return [replace(self, path=path, members=()) for path in self.members] or [self]

    def beside(self, path: str) -> "Source":
        """A table that goes with this input, such as its labels. --sheet is the input's first."""
        is_workbook = self.path.lower().endswith((".xlsx", ".xlsm"))
        return Source(path, encoding=self.encoding, sheet=None if is_workbook else self.sheet)


class ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class Stream:
    """The plain bytes of a source. `head` is their start, read ahead to tell the format."""

    def __init__(self, name: str, file: Any, descriptor: int | None = None) -> None:
        self.name = name
        self._descriptor = descriptor  # of the file on disk, whose position shows the progress
        self._file = file
        self._ended = False
        head = bytearray(HEAD_BYTES)
        self.head = bytes(head[: self._fill(head, 0)]).removeprefix(codecs.BOM_UTF8)

    @classmethod
    def of_chunks(cls, name: str, chunks: Iterator[bytes]) -> "Stream":
        return cls(name, ChunkFile(chunks))

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        """The bytes from head[start] on, for another stream to be made of them."""
        yield self.head[start:]
        buffer = bytearray(_CHUNK_BYTES)
        while size := self._fill(buffer, 0):
            yield bytes(memoryview(buffer)[:size])

    def whole(self, most: int, kind: str, remedy: str) -> bytes:
        """All the bytes, for formats that cannot be read in pieces."""
        content = io.BytesIO()
        on_disk = os.fstat(self._descriptor).st_size if self._descriptor else 0
        for chunk in self.chunks():
            content.write(chunk)
            if max(on_disk, content.tell()) > most:
                raise DnaclassError(
                    f"{self.name} is larger than the limit of {most:,} bytes for {kind}. {remedy}"
                )
        return content.getvalue()

    @property
    def head_is_all(self) -> bool:
        return self._ended

    def extend_head(self) -> None:
        more = bytearray(len(self.head))
        self.head += more[: self._fill(more, 0)]

    def _fill(self, buffer: Any, size: int) -> int:
        with memoryview(buffer) as view, reading(self.name):
            while size < len(buffer) and not self._ended:
                count = self._file.readinto(view[size:])
                self._ended = not count
                size += count
            if self._descriptor:
                progress.done = os.lseek(self._descriptor, 0, os.SEEK_CUR)
        return size

    def _grow(self, buffer: bytearray, size: int, boundary: bytes) -> int:
        """Read on, in place: by a fixed share at least, so that rescanning stays linear."""
        least, has_boundary = size + size // 16, False
        while not (self._ended or (has_boundary and size > least)):
            buffer += bytes(BUFFER_BYTES)
            before, size = size, self._fill(buffer, size)
            has_boundary = has_boundary or buffer.find(boundary, before, size) >= 0
        return size

    def parsed(
        self, start: int, parse: Callable[[Bytes, bool], tuple[Parsed, int]], boundary: bytes = b""
    ) -> Iterator[Parsed]:
        """Feed the bytes from head[start] on to `parse(data, is_last)`.

        It returns what it made of the complete records at the front, and their size in bytes.
        No record ends until a `boundary` has been read, or the input ends.
        """
        rest = self.head[start:]
        while rest or not self._ended:
            buffer: Any = np.empty(len(rest) + BUFFER_BYTES * (not self._ended), np.uint8)
            buffer[: len(rest)] = as_array(rest)
            size, offset, rest = self._fill(buffer, len(rest)), 0, b""
            while offset < size:
                result, used = parse(as_array(buffer)[offset:size], self._ended)
                if used:
                    yield result
                del result  # it holds a view, which would keep the buffer from growing or going
                offset += used
                if not offset:
                    buffer = buffer if isinstance(buffer, bytearray) else bytearray(buffer.data)
                    size = self._grow(buffer, size, boundary)
                elif not used:
                    break
            rest = bytes(memoryview(buffer)[offset:size])
            del buffer


@contextlib.contextmanager
def open_stream(source: Source) -> Iterator[Stream]:
    descriptor = None
    with contextlib.ExitStack() as stack:
        with reading(source.name):
            if source.content is not None:
                file: IO[bytes] = io.BytesIO(source.content)
            elif source.path == "-":
                file = sys.stdin.buffer
            else:
                file = stack.enter_context(open(source.path, "rb"))
                descriptor = file.fileno() if file.seekable() else None
            progress.begin(f"Reading {source.name}", descriptor and os.fstat(descriptor).st_size)
            stream = Stream(source.name, file, descriptor)
            kind, chunks = compression_of(stream.head), stream.chunks()
            if is_bgzf(stream.head) and descriptor is None:
                chunks = checked_bgzf(chunks)
            elif is_bgzf(stream.head):
                last = max(0, os.fstat(file.fileno()).st_size - BGZF_BLOCK_BYTES)
                check_bgzf_end(os.pread(file.fileno(), 1 << 17, last))
            if kind in ("bz2", "xz"):
                stream = Stream.of_chunks(source.name, unpacked(chunks, kind))
            elif kind:
                from xopen import xopen

                plain = xopen(io.BufferedReader(ChunkFile(chunks)), "rb", threads=0, format=kind)
                stream = Stream(source.name, stack.enter_context(plain))
        yield stream


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (DnaclassError, MemoryError):
        raise
    except Exception as error:  # each decompressor has an exception of its own
        if isinstance(error, OSError) and error.strerror:
            raise DnaclassError(f"cannot read {name}: {error.strerror}.") from error
        raise DnaclassError(
            f"{name}: the compressed data is truncated or corrupt ({error}). "
            "Copy or download the file again."
        ) from error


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


_SIGNATURES = regex(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh)|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
)
_BGZF_HEADER = regex(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BGZF_END_MARKER_BYTES = 28
BGZF_BLOCK_BYTES = 1 << 16  # at most


def compression_of(head: bytes) -> Any:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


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


def is_bgzf(head: bytes) -> bool:
    return bool(_BGZF_HEADER.match(head))


def check_bgzf_end(tail: bytes) -> None:
    """BGZF cut between two blocks is valid gzip; only its missing end marker gives it away."""
    for block in _BGZF_HEADER.finditer(tail):
        size = int.from_bytes(block[1], "little") + 1
        if block.start() + size == len(tail) and size > _BGZF_END_MARKER_BYTES:
            raise EOFError("the BGZF end marker is missing")


def checked_bgzf(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """For a pipe, whose end is seen only when it comes."""
    tail = b""
    for chunk in chunks:
        yield chunk
        tail = tail[-BGZF_BLOCK_BYTES:] + chunk
    check_bgzf_end(tail)
