"""Sequence files as users have them give the clean file's records, or a clear error."""

import bz2
import csv
import gzip
import io
import lzma
import random
import re
import struct
import subprocess
import time
import tracemalloc
import warnings
from pathlib import Path

import pysam
import pytest
from Bio import SeqIO, bgzf
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from command import buffers, call, refusal
from conftest import DNACLASS, EXTERNAL, needs_external, random_dna, rows, run, write
from xopen import xopen

import dnaclass
from dnaclass.errors import DnaclassError
from dnaclass.io import biopython as alignments
from dnaclass.io import biopython as flatfile
from dnaclass.io.fastx import MAX_HEADER_BYTES
from dnaclass.io.reader import read
from dnaclass.io.stream import Source

FORMATS = ["fasta", "fastq", "genbank", "embl"]
_rng = random.Random(0)
RECORDS = [(f"s{n}", random_dna(length, rng=_rng)) for n, length in enumerate([130, 1, 60, 75])]


def saved(format, records=RECORDS, description="a gene"):
    made = [
        SeqRecord(
            Seq(bases),
            name,
            name,
            description,
            annotations={"molecule_type": "DNA"},
            letter_annotations={"phred_quality": [31, 10, 29, 0, 93] * (len(bases) // 5)
                                + [31] * (len(bases) % 5)},
        )
        for name, bases in records
    ]  # fmt: skip
    SeqIO.write(made, text := io.StringIO(), format)
    return text.getvalue().encode()


def letters(text):
    return re.sub("[^A-Z]", "", text.upper()).replace("U", "T")


def records_in(path):
    found = []
    for batch in read(Source(str(path))):
        sequences = list(map(letters, batch.sequences.strings()))
        assert batch.count_bases().sum(axis=0).tolist() == list(map(len, sequences))
        found += zip(batch.ids.strings(), sequences, strict=True)
    return found


def packed(extension, content):
    if extension == "bgz":
        with bgzf.BgzfWriter("part.bgz") as file:
            file.write(content)
    else:
        with xopen(f"part.{extension}", "wb", threads=0) as file:
            file.write(content)
    return Path(f"part.{extension}").read_bytes()


SAVINGS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "no final newline": lambda text: text.rstrip(),
    "blank lines around": lambda text: b"\n \n" + text + b"\n\n",
    "trailing spaces": lambda text: text.replace(b"\n", b" \n"),
    "title": lambda text: b"Samples, batch 3\n\n" + text,
    "numbered title": lambda text: b"1.Classification\n" + text,
    "comment": lambda text: b"; made by hand\n" + text,
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("format", FORMATS)
def test_ways_of_saving(format, saving, both_ways):
    write("x", SAVINGS[saving](saved(format)))
    with buffers(7):
        assert records_in("x") == RECORDS


@pytest.mark.parametrize(
    "text",
    [
        ">a\nAC\n\nGT\n\n>b\n\nTT\n",
        ">a\n;a note > here\nACGT ; and one\n>b\n;\nTT",
        ">a\nacgu\n>b\nuU\n",
        ">a\n--AC..G-T\n>b\nT~T\n",
        ">a\n  1 AC GT 4\n>b\n1\tTT\n",
        "> a\tx > y\nACGT\n  >b \xe9\xa0\nT\xa0T\n",
        ">a\nACGT>b\nTT\n",
        ">a\nACGT\n\ufeff>b\nTT\n",
        "two records\n>a one\n1 ACGT\n>b two\n1 TT\n",
    ],
)
def test_untidy_fasta(text, both_ways):
    assert records_in(write("x", text)) == [("a", "ACGT"), ("b", "TT")]


def test_wrapped_fastq_whose_qualities_look_like_headers(both_ways):
    text = "@a\nAC\nGT\n+a\n@I\n+I\n@empty\n\n+\n\n@b\nTT\n+\n@\n@"
    assert records_in(write("x", text)) == [("a", "ACGT"), ("empty", ""), ("b", "TT")]


def test_letters_of_other_alphabets_count_toward_length_and_break_words():
    table = dnaclass.features_of(write("x.fa", ">a\nAA\u0421GG\n"), k=2)
    assert (table["length"][0], table["AA"][0], table["AG"][0]) == (5, 0.5, 0)


def test_formats_mix_in_one_call_whatever_their_names():
    names = [write(f"{n}.gz", saved(format)) for n, format in enumerate(FORMATS)]
    found = rows(call("features", *names).stdout)
    assert found == found[:4] * 4
    assert [(row["id"], int(row["length"])) for row in found[:4]] == [
        (name, len(bases)) for name, bases in RECORDS
    ]


@pytest.mark.parametrize("extension", ["gz", "bgz", "bz2", "xz", "zst"])
class TestCompression:
    def test_members_joined_with_cat(self, extension):
        text = saved("fastq")
        write("x", packed(extension, text[:100]) + packed(extension, text[100:]))
        assert records_in("x") == RECORDS

    def test_every_cut_is_refused(self, extension):
        whole = packed(extension, saved("fasta"))
        for size in range(18, len(whole), 3):
            with pytest.raises(DnaclassError, match="truncated or corrupt"):
                records_in(write("x", whole[:size]))

    @pytest.mark.parametrize("place", [0, 60])
    def test_a_damaged_second_member_is_refused(self, extension, place):
        whole = packed(extension, saved("fasta"))
        damaged = bytearray(whole)
        damaged[place] ^= 0x55
        with pytest.raises(DnaclassError, match="truncated or corrupt"):
            records_in(write("x", whole + damaged))

    def test_nothing_compressed_is_no_records(self, extension):
        assert records_in(write("x", packed(extension, b""))) == []


@pytest.mark.parametrize("name", ["pzstd.fq.zst", "padded.fq.xz"])
def test_skippable_frames_and_padding(name):
    content = (Path(__file__).parent / "cases" / "streams" / name).read_bytes()
    assert len(records_in(write("x", content))) == 20
    assert len(records_in(write("x", content * 2))) == 40


def test_gzip_whose_first_byte_arrives_alone():
    content, pipe = gzip.compress(saved("fasta")), subprocess.PIPE
    with subprocess.Popen([DNACLASS, "features"], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdin.write(content[:1])
        process.stdin.flush()
        time.sleep(1)
        assert len(rows(process.communicate(content[1:])[0].decode())) == len(RECORDS)


def test_bgzf_cut_between_blocks_is_refused():
    with pytest.raises(DnaclassError, match="end marker"):
        records_in(write("x", packed("bgz", saved("fasta"))[:-28]))


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        ("Art-model-data\n1.aggcacggaaaa\n2.cgga\nggac\n\n", [12, 8]),
        ("1:>tgacctcttgtc\nctg\n2:>gatt\n3:>\n", [15, 4]),
        ("1.naggcacggaaa\r\n2.cggaggacaaac\r\n", [12, 12]),
        ("1.aggc\n2.cggaggacaaac\n", [4, 12]),
    ],
)
def test_contest_layouts(text, lengths):
    found = records_in(write("x", text))
    assert [(name, len(bases)) for name, bases in found] == list(zip("12", lengths, strict=True))


@needs_external
def test_the_contests_own_files():
    natural = SeqIO.parse(io.StringIO((EXTERNAL / "contest/natural.fasta").read_text()), "fasta")
    assert records_in(EXTERNAL / "contest/Nat-model-data.txt") == [
        (record.id[1:], letters(str(record.seq))) for record in natural
    ]
    said = call("train", EXTERNAL / "contest/Art-model-data.txt").stderr
    assert "1-10 are A" in said and "A (10), B (10)" in said


def peak_bytes(path):
    tracemalloc.start()
    for batch in read(Source(path)):
        del batch
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("both_ways", ["compiled"], indirect=True)
class TestMemory:
    def test_the_numbered_layout_streams(self, both_ways):
        write("x", b"".join(b"%d.%b\n" % (n, b"acgt" * 1000) for n in range(1, 3001)))
        records_in(write("small", ">a\nAC;x\nGT\n"))  # loads the kernels
        with buffers(1 << 18):
            assert peak_bytes("x") < 5e6

    @pytest.mark.parametrize("line", [b"\n", b""])
    def test_a_comment_costs_no_copy_of_its_record(self, both_ways, line):
        bases = (b"ACGT" * 25 + line) * 60_000
        records_in(write("small", ">a\nAC;x\nGT\n"))
        with buffers(1 << 18):
            plain = peak_bytes(write("x", b">a\nAC\n" + bases))
            assert peak_bytes(write("x", b">a\nAC;" + line + bases)) < 1.1 * plain


def test_split_keeps_comments(both_ways):
    text = b">a\n;one > two\nACGT ; three\nAC\n>b\nACGTAC;four\n"
    call("classify", write("x", text), "--split", "out")
    assert [path.read_bytes() for path in Path("out").iterdir()] == [text]


def test_windows_count_gaps_as_samtools_faidx_does():
    write("x", ">gap\nAC--GTACGTAC----GTACGT\n")
    found = rows(call("classify", "x", "--window", 5).stdout)
    spans = [(int(row["start"]), int(row["end"])) for row in found]
    assert spans == [(0, 7), (7, 16), (16, 21), (21, 22)]


def trace(bases, sample=b"well A1"):
    """The least ABIF file: a header, each tag's data, and their directory."""
    tags = [(b"PBAS", 2, 2, bases.encode()), (b"SMPL", 1, 18, bytes([len(sample)]) + sample)]
    data = directory = b""
    for name, number, kind, value in tags:
        place = value.ljust(4, b"\0") if len(value) <= 4 else struct.pack(">I", 30 + len(data))
        entry = (name, number, kind, 1, len(value), len(value), place, 0)
        directory += struct.pack(">4sI2H2I4sI", *entry)
        data += value
    header = (101, b"tdir", 1, 1023, 28, len(tags), len(directory), 30 + len(data))
    return b"ABIF" + struct.pack(">H4sI2H3I", *header) + data + directory


ALIGNMENTS = {
    "clustal": b"CLUSTAL O(1.2.4) alignment\n\n\na    AC-G\nb    A-TT\n     *   \n"
    b"\na    T\nb    -\n      \n",
    "stockholm": b"# STOCKHOLM 1.0\n#=GS a DE class=x\na AC.GU\nb A-UU.\n#=GC SS_cons <...>\n//\n",
    "nexus": b"#NEXUS\n[a remark]\nbegin data;\ndimensions ntax=2 nchar=5;\n"
    b"format datatype=dna gap=- matchchar=.;\nmatrix\na AC-GT\nb .-TT-\n;\nend;\n",
}


class TestAlignmentsAndTraces:
    @pytest.mark.parametrize("saving", ["clean", "crlf", "cr", "bom", "utf-16"])
    @pytest.mark.parametrize("format", ALIGNMENTS)
    def test_alignments(self, format, saving):
        write("x", SAVINGS[saving](ALIGNMENTS[format]))
        assert records_in("x") == [("a", "ACGT"), ("b", "ATT")]

    def test_labels_in_descriptions_are_found(self):
        text = "".join(f"#=GS {n} DE class={n[0]}\n{n} ACGT\n" for n in ["x1", "yyy2", "x33"])
        found = rows(call("features", write("x", f"# STOCKHOLM 1.0\n{text}//\n")).stdout)
        assert [row["class"] for row in found] == ["x", "y", "x"]

    def test_too_many_taxa_or_blocks_are_refused(self):
        write("x", ALIGNMENTS["nexus"].replace(b"ntax=2", b"ntax=30001"))
        assert "limit of 30,000 taxa" in refusal("features", "x")
        write("x", "CLUSTAL W\n" + "\na ACGT\n" * 10_001)
        assert "limit of 10,000 blocks" in refusal("features", "x")

    def test_a_trace_has_its_sample_name_or_its_files(self):
        assert records_in(write("x", trace("ACGTNACG"))) == [("well A1", "ACGTNACG")]
        assert records_in(write("B7.ab1", trace("ACGTA", b""))) == [("B7", "ACGTA")]

    @pytest.mark.parametrize("format", [*ALIGNMENTS, "abi"])
    def test_limits(self, format, monkeypatch):
        monkeypatch.setitem(alignments.FORMATS, format, ("this kind", 50))
        write("x", ALIGNMENTS.get(format, trace("ACGTA")))
        assert "limit of 50 bytes" in refusal("features", "x")


class TestFlatFiles:
    @pytest.mark.parametrize("format", ["genbank", "embl"])
    def test_split_writes_each_records_own_bytes(self, format):
        content = saved(format, [(name, "ACGT" * 30) for name in "abc"]).replace(b"\n", b"\r\n")
        call("classify", write("x", content), "--split", "out")
        assert [path.read_bytes() for path in Path("out").iterdir()] == [content]

    def test_a_record_with_no_end_meets_a_limit(self, monkeypatch):
        monkeypatch.setattr(flatfile, "MAX_RECORD_BYTES", 500)
        write("x", saved("genbank").replace(b"//", b""))
        with buffers(100):
            assert "record 1: it passes the limit" in refusal("features", "x")

    @pytest.mark.parametrize("format", ["genbank", "embl"])
    def test_a_long_description_is_whole(self, format):
        description = "word " * 30 + "class=A"
        (batch,) = read(Source(write("x", saved(format, description=description))))
        assert batch.headers.string(0).rstrip(".") == f"s0 {description}"

    @pytest.mark.parametrize(
        "opening",
        [
            "LOCUS       NODE_1_cov_27.68 bp DNA linear\nVERSION\n",
            "LOCUS       NODE_1_cov_27.68    8 bp DNA\nACCESSION   .\nVERSION     .\n",
        ],
    )
    def test_names_as_annotators_and_editors_write_them(self, opening):
        write("x", opening + "ORIGIN\n        1 acgtacgt\n//\n")
        assert records_in("x") == [("NODE_1_cov_27.68", "ACGTACGT")]

    def test_gaps_count_toward_the_stated_length(self):
        assert records_in(write("x", saved("genbank", [("a", "AC--GT")]))) == [("a", "ACGT")]


REFUSED = {
    "protein": (">p\nMKVLAAGIVGLLLSQPEFHWYDRST\n", r"record 1 \(p\).*protein"),
    "prose under a header": (">note\nthese are the sequences of april\n", "prose"),
    "chinese prose": (">note\n这些是四月的序列\n", "prose"),
    "prose": ("Dear all\nthe sequences follow soon\n", "neither sequences"),
    "one sentence": ("Dear all, the sequences follow soon.\n", "neither sequences"),
    "bam": (gzip.compress(b"BAM\x01\0\0"), "no valid BAM"),
    "sam": ("@HD\tVN:1.6\nr\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tII\n", "record 1.*no valid SAM"),
    "cram": (b"CRAM\x03\0", "samtools fastq"),
    "spreadsheet": (b"PK\x03\x04\x14\0", "spreadsheet"),
    "no first header": ("ACGTRCGTYA\n>b\nACGT\n", "no header"),
    "fastq after fasta": (saved("fasta") + saved("fastq"), r"record 4 \(s3\).*'@'"),
    "fasta after fastq": (saved("fastq") + saved("fasta"), "record 5, line 17"),
    "embl after genbank": (saved("genbank") + saved("embl"), "record 5.*LOCUS"),
    "genbank after embl": (saved("embl") + saved("genbank"), "record 5.*ID"),
    "cut genbank": (saved("genbank")[:-9], "record 4.*closing"),
    "lost line": (re.sub(rb" +61 .*\n", b"", saved("genbank")), "states 130 bases and holds 70"),
    "cut fastq": (saved("fastq")[:-9], "record 4, line 16.*ends in the middle"),
    "short qualities": ("@a\nACGT\n+\nIII\n@b\nACGT\n+\nIIII\n", "record 1.*differ in length"),
    "bad quality": ("@a\nACGT\n+\nI II\n", "line 4.*qualities"),
    "other title": ("@a\nACGT\n+b\nIIII\n", "line 3.*another record"),
    "long header": (">" + "a" * (MAX_HEADER_BYTES + 1) + "\nACGT\n", "limit of 1,000,000"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_leave_no_output(case):
    content, cause = REFUSED[case]
    message = refusal("features", write("given", content), "-o", "out.tsv")
    assert message.startswith("given") and re.search(cause, message), message
    assert [path.name for path in Path().iterdir()] == ["given"]


def test_one_stray_letter_is_not_protein():
    assert records_in(write("x", ">a\nACQT\n")) == [("a", "ACQT")]


def _external_files():
    listing = EXTERNAL / "formats" / "PARSERS.tsv"
    lines = listing.read_text().splitlines()[1:] if listing.exists() else []
    return [tuple(row[:3]) for row in csv.reader(lines, delimiter="\t")]


@needs_external
@pytest.mark.parametrize(("name", "format", "verdict"), _external_files())
def test_other_peoples_files_give_biopythons_records(name, format, verdict):
    path = EXTERNAL / "formats" / name
    if "DS830848" in name:  # it lists its contigs and holds no bases
        assert records_in(path) == [("DS830848.1", "")]
    elif verdict.startswith("error") and "with_comment" not in name:
        with pytest.raises(DnaclassError, match=path.name):
            records_in(path)
    else:
        unpack = {".bgz": gzip.open, ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
        with unpack.get(path.suffix, xopen)(path, "rt") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            parsed = SeqIO.parse(file, "fasta-pearson" if format == "fasta" else format)
            assert records_in(path) == [(each.id, letters(str(each.seq))) for each in parsed]


SAM = (
    "a\t4\t*\t0\t0\t*\t*\t0\t0\tAACG\tABCD\tRG:Z:run\n"
    "b\t16\tchr1\t5\t60\t5M\t*\t0\t0\tAACGN\tABCDE\n"
    "b\t256\tchr1\t50\t0\t5M\t*\t0\t0\t*\t*\n"
    "b\t2048\tchr1\t70\t0\t2M3H\t*\t0\t0\tAA\tAB\n"
    "c\t77\t*\t0\t0\t*\t*\t0\t0\tGGA\t*\n"
    "c\t141\t*\t0\t0\t*\t*\t0\t0\t*\t*\n"
)
AS_FASTQ = b"@a\nAACG\n+\nABCD\n@b\nNCGTT\n+\nEDCBA\n@c/1\nGGA\n+\n!!!\n@c/2\n\n+\n\n"
REFERENCE = "@SQ\tSN:chr1\tLN:100\n"


def raw_records(path):
    return b"".join(batch.verbatim().joined().tobytes() for batch in read(Source(path)))


def bam_of(records):
    pysam.view("-b", "-o", "x.bam", write("x.sam", REFERENCE + records), catch_stdout=False)
    return Path("x.bam").read_bytes()


@pytest.mark.parametrize(
    "header", ["", "@HD\tVN:1.6\n" + REFERENCE, "@RG\tID:run\n", "@PG\tID:x\n", "@CO\tfirst run\n"]
)
def test_sam_gives_each_read_once_as_it_was_sequenced(header):
    assert raw_records(write("reads", header + SAM)) == AS_FASTQ
    assert raw_records(write("empty", header)) == b""


def test_bam_from_a_file_and_a_pipe():
    bam = bam_of(SAM * 5000)
    assert raw_records("x.bam") == AS_FASTQ * 5000
    assert [row["id"] for row in rows(run("features", stdin=bam).stdout)] == 5000 * [
        *("a", "b", "c/1", "c/2")
    ]


@pytest.mark.parametrize("lost", [28, 40, 1000])
def test_a_cut_bam_is_refused(lost):
    bam = bam_of(SAM * 5000)[:-lost]
    assert re.search("truncated|cut short", refusal("features", write("cut.bam", bam)))
    assert re.search("truncated|cut short", run("features", stdin=bam, status=1).stderr)


def test_a_fastq_header_like_sams_stays_fastq():
    assert records_in(write("x", "@CO\tsample\nACGT\n+\nIIII\n")) == [("CO", "ACGT")]
