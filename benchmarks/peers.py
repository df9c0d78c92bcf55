"""The other tools: their commands, their databases and how to read their answers."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.processes import (
    THREADS,
    Command,
    CommandError,
    python_program,
    run,
    system_program,
)
from benchmarks.sequences import read_labelled
from benchmarks.workspace import MissingError, generated, require

SCRIPTS = Path(__file__).resolve().parent / "peer_scripts"
RDP_JAR = Path("/usr/share/java/rdp_classifier.jar")
RDP_PROPERTIES = """\
bergeyTree=bergeyTrainingTree.xml
probabilityList=genus_wordConditionalProbList.txt
probabilityIndex=wordConditionalProbIndexArr.txt
wordPrior=logWordPrior.txt
classifierVersion=benchmark
"""


class Peer(NamedTuple):
    name: str
    command: Callable[..., Command]
    # Classifiers only: the ID and class (empty for none) in a line's tab-separated fields.
    call: Callable[[list[str]], tuple[str, str]] | None = None
    trains: bool = False  # Its command takes the training file before the test file.


def seqkit(job: str, *arguments: str | Path) -> Command:
    return (system_program("seqkit", "seqkit"), job, "-j", THREADS, *arguments)


def seqkit_composition(*paths: Path) -> Command:
    return seqkit("fx2tab", "-n", "-i", "-B", "A", "-B", "T", "-B", "G", *paths)


def kmertools(path: Path) -> Command:
    # It maps its output into memory, so it cannot write to /dev/null.
    program = python_program("kmertools", "pykmertools")
    return (program, "comp", "oligo", "-k", 4, "-t", THREADS, "-i", path, "-o", "vectors.txt")


def decompress(path: Path) -> Command:
    return (sys.executable, SCRIPTS / "decompress.py", path)


def sklearn_script(name: str, *arguments: str | int | Path) -> Command:
    if not importlib.util.find_spec("sklearn"):
        raise MissingError("sklearn is absent (pip install scikit-learn)")
    return (sys.executable, SCRIPTS / name, *arguments)


def scikit_learn(job: str, model: Path, path: Path) -> Command:
    return sklearn_script("kmer_lda.py", job, model, path)


@generated("scikit-learn.pickle")
def scikit_learn_model(path: Path) -> None:
    run(scikit_learn("train", path, inputs.bacteria_training()))


def r_lda(path: Path) -> Command:
    rscript = system_program("Rscript", "r-cran-mass")
    try:
        run((rscript, "-e", "library(MASS)"))
    except CommandError as error:
        raise MissingError("MASS is absent (apt install r-cran-mass)") from error
    return (rscript, SCRIPTS / "table_lda.R", path)


def rdp_program(name: str) -> Command:
    jar = require(RDP_JAR, "apt install rdp-classifier")
    java = system_program("java", "rdp-classifier")
    return (java, "-Xmx4g", "-cp", jar, f"edu.msu.cme.rdp.classifier.{name}")


@generated("rdp")
def rdp_database(folder: Path) -> None:
    """Genera directly under the root: the higher ranks play no part in the choice of genus."""
    train = rdp_program("train.ClassifierTraineeMaker")
    folder.mkdir()
    genes, taxonomy = folder / "genes.fasta", folder / "taxonomy.txt"
    genera = sorted({gene.label for gene in read_labelled(inputs.genes_training())})
    taxa = (f"{taxon}*{genus}*0*1*genus\n" for taxon, genus in enumerate(genera, 1))
    taxonomy.write_text("0*Root*-1*0*rootrank\n" + "".join(taxa))
    write_reference(genes, inputs.genes_training(), "{}\tRoot;{}".format)
    run((*train, "-t", taxonomy, "-s", genes, "-o", folder))
    (folder / "classifier.properties").write_text(RDP_PROPERTIES)


def rdp(path: Path) -> Command:
    properties = rdp_database() / "classifier.properties"
    return (*rdp_program("ClassifierCmd"), "-t", properties, "-o", "/dev/stdout", path)


@generated("sintax.fasta")
def sintax_database(path: Path) -> None:
    write_reference(path, inputs.genes_training(), "{};tax=g:{};".format)


def sintax(path: Path) -> Command:
    program = system_program("vsearch", "vsearch")
    options = ("--threads", THREADS, "--randseed", 1, "--quiet", "--tabbedout", "/dev/stdout")
    return (program, "--sintax", path, "--db", sintax_database(), *options)


def sintax_call(fields: list[str]) -> tuple[str, str]:
    return fields[0].split()[0], fields[1].removeprefix("g:").partition("(")[0]


def write_reference(path: Path, training: Path, title: Callable[[str, str], str]) -> None:
    """Copy a training set, with the titles that `title` makes of each ID and class."""
    with path.open("w") as out:
        for record in read_labelled(training):
            out.write(f">{title(record.id, record.label)}\n{record.bases.decode()}\n")


SCAN = Peer("seqkit stats", lambda *paths: seqkit("stats", *paths))
SEQKIT = Peer("seqkit fx2tab", seqkit_composition)
KMERTOOLS = Peer("kmertools", kmertools)
DECOMPRESSION = Peer("xopen, reading only", decompress)
IMPORT_NUMPY = Peer("import numpy", lambda: (sys.executable, "-c", "import numpy"))
SKLEARN_TRAIN = Peer("scikit-learn", lambda path: scikit_learn("train", Path("model"), path))
SKLEARN = Peer("scikit-learn", lambda path: scikit_learn("classify", scikit_learn_model(), path))
KMER_SVM = Peer(
    "scikit-learn SVM",
    lambda training, test: sklearn_script("kmer_svm.py", THREADS, training, test),
    lambda fields: (fields[0], fields[1]),
    trains=True,
)
R_MASS = Peer("R, MASS", r_lda)
RDP = Peer("RDP Classifier", rdp, lambda fields: (fields[0], fields[-3]))
SINTAX = Peer("vsearch --sintax", sintax, sintax_call)
