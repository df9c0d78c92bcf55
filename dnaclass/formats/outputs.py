"""Write files so that a failure leaves the old one whole and no finished-looking new one."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import IO

from dnaclass.errors import DnaclassError
from dnaclass.formats.drafts import abandoned_drafts, new_draft, remove
from dnaclass.formats.extensions import COMPRESSIONS, compression


@contextlib.contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DnaclassError(f"cannot write {name}: {error.strerror or error}.") from error


def reader_may_leave() -> contextlib.AbstractContextManager[None]:
    """For writes that no more work depends on: a closed pipe must not cost the other outputs."""
    return contextlib.suppress(BrokenPipeError)


def output_name(path: str | None) -> str:
    return "standard output" if path is None or path == "-" else path


@contextlib.contextmanager
def open_output(
    path: str | None, compress: bool = True, in_blocks: bool = False
) -> Iterator[IO[bytes]]:
    """A file that replaces `path` when the block succeeds. None and `-` are standard output.

    With `in_blocks`, gzip is BGZF, which tabix can index.
    """
    with writing(output_name(path)), contextlib.ExitStack() as stack:
        if path is None or path == "-":
            yield sys.stdout.buffer
            with reader_may_leave():
                sys.stdout.buffer.flush()
            return
        place = path if _is_stream(path) else stack.enter_context(_replacing(path))
        file = stack.enter_context(_closing(open(place, "ab")))  # noqa: SIM115
        if compress and (extension := compression(path)):
            file = stack.enter_context(_closing(_packed(file, extension, in_blocks)))
        yield file


@contextlib.contextmanager
def _closing(file: IO[bytes]) -> Iterator[IO[bytes]]:
    try:
        yield file
    finally:
        with reader_may_leave():
            file.close()


def _packed(file: IO[bytes], extension: str, in_blocks: bool) -> IO[bytes]:
    level = COMPRESSIONS[extension]
    if extension == ".bgz" or (in_blocks and extension == ".gz"):
        from Bio.bgzf import BgzfWriter

        return BgzfWriter(fileobj=file, compresslevel=level)  # type: ignore[no-untyped-call, return-value]
    from xopen import xopen

    return xopen(file, "wb", level, threads=0, format=extension[1:])


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[str]:
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    for debris in abandoned_drafts(folder, name):
        remove(debris)
    with new_draft(folder, name) as draft:
        if os.path.exists(target):  # private from the start, and writable until the end
            os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode) | stat.S_IWUSR)
        yield draft
        if os.path.exists(target):
            shutil.copymode(target, draft)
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
            raise DnaclassError(
                f"{output_name(path)} is also {taken[identity]}. Write to another file."
            )
        taken[identity] = "another output"


def _identity(path: str, descriptor: int) -> object:
    try:
        status = os.stat(descriptor if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
