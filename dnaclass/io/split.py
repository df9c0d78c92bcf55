"""Write records as they were read into files: one for each class, those chosen, or shards."""

import contextlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.batch import Batch
from dnaclass.io.outputs import (
    abandoned_drafts,
    compression,
    gzip_member,
    named_format,
    new_draft,
    open_output,
    output_name,
    remove,
    unfinished,
    writing,
)
from dnaclass.io.pairs import read_mates
from dnaclass.io.reader import read
from dnaclass.io.stream import Source
from dnaclass.io.texts import CR, LF, Texts
from dnaclass.runtime.arrays import BATCH_CELLS, Bytes, Flags, Ints, groups_of
from dnaclass.runtime.lazy import regex
from dnaclass.runtime.process import progress
from dnaclass.settings import require

_HELD_BYTES = 32 << 20
_MAX_NAME_BYTES = 120
_MOVING = ".moving"  # lists a draft's files while they are moved out of it
_RESERVED = regex(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def file_names(classes: Sequence[str]) -> list[str]:
    """Safe names that differ even where case is ignored. The last class keeps its own."""
    names, taken = [], set()
    for name in [classes[-1], *classes[:-1]]:
        safe = re.sub(r"[^\w.+-]+", "_", unicodedata.normalize("NFC", name)).strip(".").lstrip("-")
        # The end of a lineage says the most.
        safe = safe.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip(".-")
        safe = f"_{safe}" if not safe or _RESERVED.fullmatch(safe) else safe
        unique, copy = safe, 1
        while unique.casefold() in taken:
            copy += 1
            unique = f"{safe}~{copy}"
        taken.add(unique.casefold())
        names.append(os.fsdecode(unique.encode()))  # UTF-8 in any locale, as the rows are
    return names[1:] + names[:1]


class _Joints:
    """What goes before each stretch of a file's records: a table's header, or a line end."""

    def __init__(self) -> None:
        self._kind: tuple[str, bytes] | None = None
        self._lacking = b""

    def before(self, batch: Batch, records: Bytes) -> bytes:
        joint = self._lacking if self._kind else batch.preamble
        kind = batch.extension, batch.preamble.strip()
        if self._kind not in (None, kind):
            raise DnaclassError(
                f"{batch.source} has other columns or another format than the input before it. "
                "Give it a run of its own."
            )
        self._kind = kind
        self._lacking = b"\n" if len(records) and records[-1] not in (LF, CR) else b""
        return joint


class SplitWriter:
    """Holds records in memory and appends them in turn, so one file is open at a time."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self._folder, self._names = folder, names
        self._held: dict[str, list[bytes | memoryview]] = {}
        self._held_bytes = 0
        self._joints: dict[str, _Joints] = defaultdict(_Joints)

    def write(self, mates: Sequence[Batch], classes: Ints) -> None:
        """`mates` is one batch, or the two of paired reads."""
        for number, batch in enumerate(mates, 1):
            self._hold(batch, classes, f"_R{number}" if len(mates) > 1 else "")
        if self._held_bytes > _HELD_BYTES:
            self.flush()

    def _hold(self, batch: Batch, classes: Ints, suffix: str) -> None:
        verbatim = batch.verbatim()
        for index, rows in groups_of(classes):
            name = self._names[index] + suffix + batch.extension
            raw = verbatim[rows]
            # A lone record may be a chromosome, which is not worth a copy.
            records = raw.data[raw.starts[0] : raw.ends[0]] if len(raw) == 1 else raw.joined()
            joint = self._joints[name].before(batch, records)
            self._held.setdefault(name, []).extend([joint, records.data])
            self._held_bytes += len(records) if len(raw) > 1 else batch.held_bytes

    def flush(self) -> None:
        for name, parts in self._held.items():
            path = os.path.join(self._folder, name)
            with writing(f"the split file {name}"), open(path, "ab") as file:
                file.writelines(parts)
        self._held, self._held_bytes = {}, 0


@contextlib.contextmanager
def open_split(folder: str, classes: list[str]) -> Iterator[SplitWriter]:
    """The files appear in `folder`, which must be new or empty, when the block succeeds."""
    with contextlib.ExitStack() as stack:
        with writing(folder):
            os.makedirs(folder, exist_ok=True)
            _clear_debris(folder)
            if os.listdir(folder):
                raise DnaclassError(
                    f"{folder} is not empty, and two runs must not mix. Name a new folder."
                )
            draft = stack.enter_context(new_draft(folder, "", is_folder=True))
        writer = SplitWriter(draft, file_names(classes))
        yield writer
        writer.flush()
        with writing(folder):
            names = os.listdir(draft)
            Path(draft, _MOVING).write_bytes(os.fsencode("/".join(names)))
            for name in names:
                stack.enter_context(unfinished(os.path.join(folder, name)))
                os.rename(os.path.join(draft, name), os.path.join(folder, name))
            remove(draft)


def _clear_debris(folder: str) -> None:
    """A killed run may have moved some of its files already."""
    for draft in abandoned_drafts(folder):
        if (listing := Path(draft, _MOVING)).exists():
            moved = os.fsdecode(listing.read_bytes()).split("/")
            for name in set(moved).intersection(os.listdir(folder)):
                os.unlink(os.path.join(folder, name))
        remove(draft)


class RecordWriter:
    """One file of chosen records. Threads may `render` at once, which is where gzip is done."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        require(
            named_format(path) in (None, "sequences", "tsv", "csv"),
            f"{path} cannot be written: records keep their format, but BAM and SAM become FASTQ",
        )
        is_gzip = compression(path) == ".gz"
        self._file = stack.enter_context(open_output(path, compress=not is_gzip))
        self._pack = gzip_member if is_gzip else bytes
        self._name, self._joints = output_name(path), _Joints()
        self._file.write(self._pack(b""))  # an empty file is no gzip

    def render(self, mates: Sequence[Batch], rows: Flags) -> tuple[Batch, Bytes, bytes]:
        """Two mates take turns."""
        raw, *seconds = (batch.verbatim()[rows] for batch in mates)
        raw = Texts.side_by_side(raw, *seconds) if seconds else raw
        return mates[0], (records := raw.joined()), self._pack(records.data)

    def write(self, batch: Batch, records: Bytes, packed: bytes) -> None:
        joint = self._joints.before(batch, records)
        with writing(self._name):
            self._file.writelines([joint and self._pack(joint), packed])
            self._file.flush()  # a full disk must show before the other mate's file is in place


def write_shards(mates: Sequence[Source], folder: str, count: int) -> None:
    """Write `0_R1.gz`, `1_R1.gz`, ..., and `_R2` for a second file. Some may be empty."""
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
    names = [
        [os.path.join(folder, f"{shard}_R{mate}.gz") for mate in range(1, len(mates) + 1)]
        for shard in range(count)
    ]
    unwritten = set(range(count))
    if _can_be_cut(mates[0]):
        for shard, fragments in groupby(_pieces(mates, count), lambda piece: piece[0]):
            _write(names[shard], (batches for _, batches in fragments))
            unwritten.remove(shard)
    else:
        for name, source in zip(names[0], mates, strict=True):
            os.symlink(os.path.abspath(source.path), name)
        unwritten.remove(0)
    for shard in unwritten:
        _write(names[shard], iter(()))


def _can_be_cut(source: Source) -> bool:
    """A table's rows may be known by their numbers, so it stays whole."""
    with closing(read(source)) as batches:  # type: ignore[type-var]
        return all(batch.extension not in (".csv", ".tsv") for batch in islice(batches, 1))


def _pieces(mates: Sequence[Source], count: int) -> Iterator[tuple[int, list[Batch]]]:
    """A record's shard follows from its place on disk, as the unpacked size is unknown."""
    steps = read_mates(mates, BATCH_CELLS) if len(mates) > 1 else zip(read(mates[0]))
    reached = 0.0
    for batches in steps:
        before, reached = reached, max(reached, progress.done / (progress.total or np.inf))
        places = np.linspace(before, reached, len(batches[0]), endpoint=False)
        for shard, rows in groups_of(np.minimum(places * count, count - 1).astype(np.int64)):
            yield shard, [batch[rows] for batch in batches]


def _write(names: list[str], fragments: Iterator[list[Batch]]) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(open_output(name)) for name in names]
        for batches in fragments:
            for file, batch in zip(files, batches, strict=True):
                file.write(batch.verbatim().joined().data)
