"""Write files so that a failure leaves the old one whole and no finished-looking new one."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import IO

from dnaclass.errors import DnaclassError

COMPRESSIONS = {".gz": 1, ".bz2": None, ".xz": 1, ".zst": 1}  # with levels that keep pace

_unfinished: set[str] = set()


def plain_extension(path: str) -> str:
    """`.csv` for both `x.csv` and `x.CSV.gz`."""
    stem, extension = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if extension in COMPRESSIONS else extension


def discard_unfinished() -> None:
    """For a process that must end now, without unwinding."""
    for path in list(_unfinished):
        _remove(path)


@contextlib.contextmanager
def unfinished(path: str) -> Iterator[None]:
    """Remove `path` unless the block succeeds."""
    _unfinished.add(path)
    try:
        yield
    except BaseException:
        _remove(path)
        raise
    finally:
        _unfinished.discard(path)


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(path)


@contextlib.contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DnaclassError(f"cannot write {name}: {error.strerror or error}.") from error


@contextlib.contextmanager
def open_output(path: str | None, compress: bool = True) -> Iterator[IO[bytes]]:
    """A file that replaces `path` when the block succeeds. None and `-` are standard output."""
    if path is None or path == "-":
        with writing("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with writing(path), _replacing(path) as file:
        extension = os.path.splitext(path)[1].lower()
        if not compress or extension not in COMPRESSIONS:
            yield file
            return
        from xopen import xopen

        with xopen(file, "wb", COMPRESSIONS[extension], threads=0, format=extension[1:]) as packed:
            yield packed


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    if _is_stream(path):
        with open(path, "ab") as file:
            yield file
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".dnaclass-{os.urandom(6).hex()}.part")
    with unfinished(draft):
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
        os.replace(draft, target)


def _is_stream(path: str) -> bool:
    """Pipes, devices and descriptors are written in place: renaming would replace them."""
    if os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return True
    return not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path))


def refuse_overlap(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse an output that is also an input or another output. `-` is the standard stream."""
    taken = {_identity(path, 0): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        identity = _identity(path, 1)
        if identity and identity in taken:
            name = "standard output" if path == "-" else path
            raise DnaclassError(f"{name} is also {taken[identity]}. Write to another file.")
        taken[identity] = "another output"


def _identity(path: str, descriptor: int) -> object:
    try:
        status = os.stat(descriptor if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
