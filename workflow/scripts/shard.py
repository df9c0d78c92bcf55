"""Cut a sample into consecutive shards at record boundaries, one block at a time."""

import re
from pathlib import Path

from xopen import xopen

BLOCK_BYTES = 1 << 20
FASTA_BOUNDARY = re.compile(rb"\n(?=>)")
# A quality line may begin with "@" too, but the second line after it never begins with "+".
FASTQ_BOUNDARY = re.compile(rb"\n(?=@.*\n.*\n\+)")


def boundary_pattern(head: bytes) -> re.Pattern[bytes] | None:
    """What precedes a record, or None for a layout that cannot be cut without parsing it."""
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith((b">", b";")):
        return FASTA_BOUNDARY
    separators = head.split(b"\n")[:-1][2::4]
    if head.startswith(b"@") and all(line.startswith(b"+") for line in separators):
        return FASTQ_BOUNDARY
    return None


def write_shards(source: Path, folder: Path, count: int) -> None:
    """Write `0.gz`, `1.gz`, ..., which hold the source's text exactly. Some may be empty."""
    size = source.stat().st_size
    # Several blocks to a shard keep small shards even.
    block_bytes = max(1 << 10, min(BLOCK_BYTES, size // count // 8))
    folder.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as stored, xopen(stored, "rb", threads=0) as text:
        block = text.read(block_bytes)
        boundary = boundary_pattern(block)
        for shard in range(count):
            with xopen(folder / f"{shard}.gz", "wb", compresslevel=1, threads=0) as out:
                while block:
                    # Progress is judged on disk, as the unpacked size is unknown. The last
                    # shard is never full.
                    full = stored.tell() * count > size * (shard + 1)
                    if full and boundary and (cut := boundary.search(block)):
                        out.write(block[: cut.end()])
                        block = block[cut.end() :]
                        break
                    out.write(block)
                    block = text.read(block_bytes)


if __name__ == "__main__":
    job = snakemake  # noqa: F821 (Snakemake defines it)
    write_shards(Path(job.input[0]), Path(job.output[0]), int(job.wildcards.shards))
