"""Find the records of FASTA and FASTQ files."""

from collections.abc import Iterator

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.batch import SequenceBatch
from dnaclass.io.stream import Stream
from dnaclass.io.texts import CR, LF, SPACE, TAB, Texts, same_bytes, skip_blanks, trim_blanks
from dnaclass.runtime.arrays import Bytes, Ints, find, inlined, places_within, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle

MAX_HEADER_BYTES = 1_000_000
_MAX_BATCH_RECORDS = 1 << 15
_FASTA_MARK, _COMMENT_MARK, _FASTQ_MARK, _QUALITY_MARK, _LOWEST, _HIGHEST = b">;@+!~"

# The rows of an index, which has a column for each record.
_START, _ID_START, _ID_END, _HEADER_END, _BASES_END, _END = range(6)
# What a scan reports beside the number of records.
_FAULT, _LINE, _COMMENTS = range(3)
_LONG_HEADER, _NO_MARK, _NO_PLUS, _OTHER_TITLE, _BAD_QUALITY, _OTHER_LENGTH, _CUT = range(1, 8)
_INCOMPLETE = -1
_FAULTS = {
    _LONG_HEADER: f"the header is longer than the limit of {MAX_HEADER_BYTES:,} bytes",
    _NO_MARK: "a FASTQ record should start here with '@'",
    _NO_PLUS: "the '+' line is missing",
    _OTHER_TITLE: "the '+' line names another record than the '@' line",
    _BAD_QUALITY: "the qualities hold a character outside '!' to '~'",
    _OTHER_LENGTH: "the sequence and its qualities differ in length",
    _CUT: "the file ends in the middle of a record",
}


@bundle
class _CommentedBatch(SequenceBatch):
    """Comments among the bases are blanked in place, which spares a chromosome its copy."""

    comments: tuple[Ints, Bytes]  # the place and the value of each of their bytes

    def verbatim(self) -> Texts:
        data = self.raw.data.copy()
        data.put(*self.comments)
        return Texts(data, self.raw.starts, self.raw.ends)


def _without_comments(batch: SequenceBatch, spans: Ints) -> SequenceBatch:
    starts, ends = spans[:, spans[0] < batch.raw.ends[-1]]
    places = np.repeat(starts, ends - starts) + places_within(ends - starts)
    text, batch.raw.data[places] = batch.raw.data[places], SPACE
    return _CommentedBatch(**vars(batch), comments=(places, text))


def read_fastx(stream: Stream, start: int) -> Iterator[SequenceBatch]:
    """Read from the `>` or `@` at head[start]."""
    is_fasta = stream.head[start] == _FASTA_MARK
    newline = CR if CR in stream.head and LF not in stream.head else LF
    state = np.array([0, stream.head.count(newline, 0, start), 0])
    records_before = 0

    def parse(data: Bytes, is_last: bool) -> tuple[SequenceBatch, int]:
        nonlocal records_before
        index = np.empty((_END + 1, min(_MAX_BATCH_RECORDS, len(data))), np.int64)
        comments = np.empty((2, 0), np.int64)
        if is_fasta:
            count = _scan_fasta(data, is_last, comments, index, state)
            if count and state[_COMMENTS]:
                comments = np.empty((2, state[_COMMENTS]), np.int64)
                _scan_fasta(data, is_last, comments, index, state)
        else:
            count = _scan_fastq(data, is_last, newline, index, state)
        if state[_FAULT]:
            line = "" if is_fasta else f", line {state[_LINE]}"
            raise DnaclassError(
                f"{stream.name}, record {records_before + count + 1}{line}: "
                f"{_FAULTS[state[_FAULT]]}. Mend the record, or fetch the file again."
            )
        index = index[:, :count]
        batch = SequenceBatch(
            source=stream.name,
            extension=".fasta" if is_fasta else ".fastq",
            numbers=np.arange(records_before + 1, records_before + count + 1),
            raw=Texts(data, index[_START], index[_END]),
            ids=Texts(data, index[_ID_START], index[_ID_END]),
            headers=Texts(data, index[_ID_START], index[_HEADER_END]),
            sequences=Texts(data, index[_HEADER_END], index[_BASES_END]),
        )
        if comments.size:
            batch = _without_comments(batch, comments)
        records_before += count
        return batch, index[_END, -1] if count else len(data) * is_last

    return stream.parsed(start, parse, b">" if is_fasta else b"")


@inlined
def _scan_header(data: Bytes, mark: int, index: Ints, record: int) -> int:
    """Index the header that starts at data[mark], and return where its line ends."""
    stop = min(len(data), mark + MAX_HEADER_BYTES + 2)
    at = mark + 1
    while at < stop and (data[at] == SPACE or data[at] == TAB):
        at += 1
    index[_START, record] = mark
    index[_ID_START, record] = at
    while at < stop:
        byte = data[unsigned(at)]
        if byte <= SPACE and (byte == LF or byte == SPACE or byte == TAB or byte == CR):
            break
        at += 1
    index[_ID_END, record] = at
    if at < stop and data[at] != LF:
        at = _line_end(data, at, stop)
    index[_HEADER_END, record] = at
    return at


@inlined
def _line_end(data: Bytes, at: int, stop: int) -> int:
    while at < stop:
        near = min(stop, at + 256)  # a file with only CRs must not be searched whole for an LF
        at = find(data, CR, at, find(data, LF, at, near))
        if at < near:
            break
    return at


@kernel
def _scan_fasta(data: Bytes, is_last: int, comments: Ints, index: Ints, state: Ints) -> int:
    """Any `>` outside headers and comments starts a record, as where `cat` joined two files.

    Comments that have bases after them are counted, and indexed as far as `comments` has room.
    """
    size, mark, comment, count = len(data), 0, -1, 0
    state[_COMMENTS] = 0
    while mark < size and count < index.shape[1]:
        at = _scan_header(data, mark, index, count)
        if at - mark - 1 > MAX_HEADER_BYTES:
            state[_FAULT] = _LONG_HEADER
            break
        while True:
            if mark < at:
                mark = find(data, _FASTA_MARK, at, size)
            if comment < at:
                comment = find(data, _COMMENT_MARK, at, size)
            if comment >= mark:
                index[_BASES_END, count] = mark
                break
            at = _line_end(data, comment, size)
            if at <= mark and skip_blanks(data, at, mark) == mark:
                index[_BASES_END, count] = comment
                break
            if state[_COMMENTS] < comments.shape[1]:
                comments[0, state[_COMMENTS]], comments[1, state[_COMMENTS]] = comment, at
            state[_COMMENTS] += 1
        if mark == size and not is_last:
            break
        index[_END, count] = mark
        count += 1
    return count


@kernel
def _scan_fastq(data: Bytes, is_last: int, newline: int, index: Ints, state: Ints) -> int:
    at, count = 0, 0
    while count < index.shape[1]:
        lines_before = state[_LINE]
        mark = skip_blanks(data, at, len(data))
        if mark == len(data):
            break
        for position in range(at, mark):
            state[_LINE] += data[position] == newline
        fault = _scan_fastq_record(data, mark, is_last, newline, index, count, state)
        if fault == _INCOMPLETE and not is_last:
            state[_LINE] = lines_before
            break
        if fault:
            state[_FAULT] = _CUT if fault == _INCOMPLETE else fault
            break
        at = index[_END, count]
        count += 1
    return count


@inlined
def _scan_fastq_record(
    data: Bytes, mark: int, is_last: int, newline: int, index: Ints, record: int, state: Ints
) -> int:
    """Qualities may be wrapped and may start with `@`, so only their length ends a record."""
    size = len(data)
    state[_LINE] += 1
    if data[mark] != _FASTQ_MARK:
        return _NO_MARK
    header_end = _scan_header(data, mark, index, record)
    if header_end - mark - 1 > MAX_HEADER_BYTES:
        return _LONG_HEADER
    end = header_end
    while end < size and data[end] != newline:
        end += 1
    missing = 0
    while True:
        at = end + 1
        if at >= size:
            return _INCOMPLETE
        state[_LINE] += 1
        end = find(data, newline, at, size)
        if data[at] == _QUALITY_MARK:
            break
        if data[at] == _FASTQ_MARK:
            return _NO_PLUS
        missing += trim_blanks(data, at, end) - at
    index[_BASES_END, record] = at
    if end == size and not is_last:
        return _INCOMPLETE
    if not _repeats_title(data, at + 1, end, mark + 1, header_end):
        return _OTHER_TITLE
    while True:
        at = end + 1
        if at >= size and (missing or not is_last):
            return _INCOMPLETE
        if not missing and (at >= size or data[at] == _FASTQ_MARK):
            break  # an empty read whose blank line of qualities was left out
        state[_LINE] += 1
        end = find(data, newline, at, size)
        if end == size and not is_last:
            return _INCOMPLETE
        stop = trim_blanks(data, at, end)
        if missing < stop - at:
            return _OTHER_LENGTH
        if not _are_qualities(data, at, stop):
            return _BAD_QUALITY
        missing -= stop - at
        if not missing:
            break
    index[_END, record] = min(end + 1, size)
    return 0


@inlined
def _repeats_title(data: Bytes, start: int, stop: int, title: int, title_stop: int) -> bool:
    length = trim_blanks(data, start, stop) - start
    is_as_long = length == trim_blanks(data, title, title_stop) - title
    return not length or (is_as_long and same_bytes(data, start, data, title, length))


@inlined
def _are_qualities(data: Bytes, start: int, stop: int) -> bool:
    highest = np.uint8(0)
    for position in range(start, stop):
        highest = max(highest, np.uint8(data[unsigned(position)] - np.uint8(_LOWEST)))
    return bool(highest <= _HIGHEST - _LOWEST)
