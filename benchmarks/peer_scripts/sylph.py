"""sylph, through its Python bindings.

`sketch DATABASE GENOME...`, or `profile DATABASE READS [IDENTITY]`, the last as a fraction.
"""

import sys
from pathlib import Path

import dnaio
import pysylph


def sequences(path):
    with dnaio.open(path) as records:
        yield from (record.sequence for record in records)


job, database, *paths = sys.argv[1:]
sketcher = pysylph.Sketcher()
if job == "sketch":
    genomes = [sketcher.sketch_genome(Path(path).stem, sequences(path)) for path in paths]
    pysylph.Database(genomes).dump(database)
else:
    sample = sketcher.sketch_single("sample", sequences(paths[0]))
    # As `sylph profile -u --read-seq-id`, so that shares are of all the reads.
    known = pysylph.Database.load(database)
    identity = float(paths[1]) if paths[1:] else None
    profiler = pysylph.Profiler(known, minimum_ani=None, seq_id=identity, estimate_unknown=True)
    print("class\tshare")
    for row in profiler.profile(sample):
        print(row.genome_sketch.name, row.sequence_abundance / 100, sep="\t")
