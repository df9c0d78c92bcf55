"""Open an input, undo its compression, and hand it out in buffers that end between records."""

import codecs
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, TypeVar

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.formats import compression
from dnaclass.formats.texts import as_array
from dnaclass.runtime.arrays import Bytes
from dnaclass.runtime.progress import progress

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
    folder: str | None = None  # in which it was found
    folder_class: str | None = None  # "" where the folder's name is no class, such as `train`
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


class _ChunkFile(io.RawIOBase):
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
        return cls(name, _ChunkFile(chunks))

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
            if source.content is None and file.seekable():
                compression.check_bgzf_end(stream.head, file.fileno())
            kind = compression.compression_of(stream.head)
            if kind in ("bz2", "xz"):
                stream = Stream.of_chunks(source.name, compression.unpacked(stream.chunks(), kind))
            elif kind:
                packed = io.BufferedReader(_ChunkFile(stream.chunks()))
                stream = Stream(source.name, stack.enter_context(compression.opened(packed, kind)))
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
