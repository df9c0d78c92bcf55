"""Open an input, undo its compression, and hand it out in buffers that end between records."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.formats.texts import as_array
from dnaclass.runtime.arrays import Bytes
from dnaclass.runtime.progress import progress

Parsed = TypeVar("Parsed")

BUFFER_BYTES = int(os.environ.get("DNACLASS_BUFFER_BYTES", 4 << 20))
HEAD_BYTES = 1 << 17

_BOM = b"\xef\xbb\xbf"
_COMPRESSED_STARTS = (b"\x1f", b"B", b"\xfd", b"(")  # gzip, bzip2, xz, zstd
_BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BGZF_END_MARKER_BYTES = 28


@dataclass
class Source:
    """A path, `-` for standard input, or a name for `content` that is already in memory."""

    path: str
    label: str | None = None  # from a NAME=PATH argument
    content: bytes | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path


class Stream:
    """The plain bytes of a source. `head` is their start, read ahead to tell the format."""

    def __init__(self, name: str, file: IO[bytes], descriptor: int | None = None) -> None:
        self.name = name
        self._descriptor = descriptor  # of the file on disk, whose position shows the progress
        progress.begin(f"Reading {name}", descriptor and os.fstat(descriptor).st_size)
        self._file: Any = file
        self._ended = False
        head = bytearray(HEAD_BYTES)
        self.head = bytes(head[: self._fill(head, 0)]).removeprefix(_BOM)

    @property
    def head_is_all(self) -> bool:
        return self._ended

    def extend_head(self) -> None:
        more = bytearray(len(self.head))
        self.head += more[: self._fill(more, 0)]

    def _fill(self, buffer: Any, size: int) -> int:
        with memoryview(buffer) as view, _reading(self.name):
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
        with _reading(source.name):
            if source.content is not None:
                file: IO[bytes] = io.BytesIO(source.content)
            elif source.path == "-":
                file = _decompressed(sys.stdin.buffer, stack)
            else:
                named = stack.enter_context(open(source.path, "rb"))
                # Without its name, xopen goes by the content and not by the extension.
                nameless = stack.enter_context(open(named.fileno(), "rb", closefd=False))
                file = _decompressed(nameless, stack)
                descriptor = named.fileno() if named.seekable() else None
        yield Stream(source.name, file, descriptor)


def _decompressed(file: Any, stack: contextlib.ExitStack) -> IO[bytes]:
    if file.peek(1)[:1] not in _COMPRESSED_STARTS:  # spares plain text the import
        return file  # type: ignore[no-any-return]
    from xopen import xopen

    if file.seekable() and _BGZF_HEADER.match(file.peek()):
        _check_bgzf_end(file.fileno())
    plain: Any = xopen(file, "rb", threads=0)
    if plain is not file:
        stack.enter_context(plain)
    if type(plain).__name__ in ("BZ2File", "LZMAFile"):
        # Python would take a damaged second stream for padding, and end there without a word.
        plain._buffer.raw._trailing_error = ()
    return plain  # type: ignore[no-any-return]


def _check_bgzf_end(descriptor: int) -> None:
    """BGZF cut between two blocks is valid gzip; only its missing end marker gives it away."""
    tail = os.pread(descriptor, 1 << 16, max(0, os.fstat(descriptor).st_size - (1 << 16)))
    for block in _BGZF_HEADER.finditer(tail):
        size = int.from_bytes(block[1], "little") + 1
        if block.start() + size == len(tail) and size > _BGZF_END_MARKER_BYTES:
            raise EOFError("the BGZF end marker is missing")


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has an exception of its own
        if isinstance(error, OSError) and error.strerror:
            raise DnaclassError(f"cannot read {name}: {error.strerror}.") from error
        raise DnaclassError(
            f"{name}: the compressed data is truncated or corrupt ({error}). "
            "Copy or download the file again."
        ) from error
