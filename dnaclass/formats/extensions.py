"""What the name of an output says about its format."""

import os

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
