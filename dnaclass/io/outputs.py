"""Hidden files and folders that hold an output until it is complete.

A run locks its drafts. One that nobody has locked was left by a killed run, and the next run that
writes the same output removes it.
"""

import contextlib
import fcntl
import glob
import io
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from dnaclass.errors import DnaclassError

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


def gzip_member(data: bytes | memoryview) -> bytes:
    """Members in a row are one gzip file, so each thread can pack its own."""
    with _packed(member := io.BytesIO(), ".gz", in_blocks=False) as file:
        file.write(data)
    return member.getvalue()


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


COMPRESSIONS = {".gz": 1, ".bgz": 1, ".bz2": None, ".xz": 1, ".zst": 1}  # levels that keep pace

_EXTENSIONS = {
    "tsv": ".tsv .tab",
    "csv": ".csv",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "xlsx": ".xlsx",
    "markdown": ".md .markdown",
    "latex": ".tex .latex",
    "bed": ".bed",
    "bedgraph": ".bedgraph .bdg .bg",
    "kraken": ".kreport .kreport2",
    "html": ".html .htm",
    "png": ".png",
    "svg": ".svg",
    "pdf": ".pdf",
    "model": ".dnaclass",
    "zip": ".zip",
    "sequences": ".fa .fasta .fna .fas .ffn .fq .fastq .gb .gbk .gbff .embl",
    "foreign": (
        ".xls .xlsm .xlsb .ods .numbers .doc .docx .odt .rtf .ppt .pptx .xml .yaml .yml .toml "
        ".parquet .feather .arrow .h5 .hdf5 .npy .npz .pkl .pickle .joblib .onnx .mat .rds .rdata "
        ".sav .dta .db .sqlite .biom .qza .qzv .sam .bam .cram .vcf .gff .gff3 .gtf .wig .bw "
        ".bigwig .bb .bigbed .jpg .jpeg .gif .tif .tiff .bmp .webp .eps .ps "
        ".tar .tgz .7z .rar .lz4 .lzma .br .zstd .gzip"
    ),
}
_FORMATS = {each: format for format, names in _EXTENSIONS.items() for each in names.split()}


def compression(path: str | None) -> str:
    """`.gz` for `x.csv.GZ`; empty for a plain file."""
    extension = os.path.splitext(path or "")[1].lower()
    return extension if extension in COMPRESSIONS else ""


def plain_extension(path: str | None) -> str:
    """`.csv` for both `x.csv` and `x.CSV.gz`."""
    return os.path.splitext((path or "").lower().removesuffix(compression(path)))[1]


def file_stem(path: str) -> str:
    """`x` for both `a/x.fa` and `a/x.fa.gz`."""
    return os.path.basename(without_extensions(path))


def without_extensions(path: str) -> str:
    stem = os.path.splitext(path)[0]
    return os.path.splitext(stem)[0] if compression(path) else stem


def named_format(path: str | None) -> str | None:
    """None for a name that promises nothing, such as `calls` or `calls.txt`."""
    return _FORMATS.get(plain_extension(path))


def usual_extension(format: str) -> str | None:
    return _EXTENSIONS[format].split()[0] if format in _EXTENSIONS else None
