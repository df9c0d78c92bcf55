"""Hidden files and folders that hold an output until it is complete.

A run locks its drafts. One that nobody has locked was left by a killed run, and the next run that
writes the same output removes it.
"""

import contextlib
import fcntl
import glob
import os
import shutil
import zlib
from collections.abc import Iterator

_unfinished: set[str] = set()


def discard_unfinished() -> None:
    """For a process that must end now, without unwinding."""
    for path in list(_unfinished):
        remove(path)


@contextlib.contextmanager
def unfinished(path: str) -> Iterator[None]:
    """Remove `path` unless the block succeeds."""
    _unfinished.add(path)
    try:
        yield
    except BaseException:
        remove(path)
        raise
    finally:
        _unfinished.discard(path)


def remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(path)


@contextlib.contextmanager
def new_draft(folder: str, name: str, is_folder: bool = False) -> Iterator[str]:
    """An empty draft in `folder` of the output `name`. The block must rename or remove it."""
    path = os.path.join(folder, _draft_name(name, os.urandom(4).hex()))
    with unfinished(path):
        if is_folder:
            os.mkdir(path)
        flags = os.O_RDONLY if is_folder else os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(path, flags, 0o666)
        try:
            _is_free(descriptor)
            yield path
        finally:
            os.close(descriptor)


def abandoned_drafts(folder: str, name: str | None = None) -> Iterator[str]:
    """Those of the output `name`, or of any. Some clusters' locks do not reach other nodes."""
    for found in glob.glob(_draft_name(name, "*"), root_dir=folder):
        path = os.path.join(folder, found)
        with contextlib.suppress(OSError):  # it has just been finished, or is not ours to open
            flags = os.O_RDONLY if os.path.isdir(path) else os.O_WRONLY
            descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                if _is_free(descriptor):
                    yield path
            finally:
                os.close(descriptor)


def _draft_name(name: str | None, run: str) -> str:
    output = "*" if name is None else f"{zlib.crc32(os.fsencode(name)):08x}"
    return f".dnaclass-{output}-{run}.part"


def _is_free(descriptor: int) -> bool:
    """Take the lock. Where there are none, a run that loses its draft fails at the rename."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
