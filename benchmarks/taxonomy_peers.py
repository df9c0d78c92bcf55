"""The classifiers of amplicons, trained on the RDP reference, with a confidence at each rank."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import markers
from benchmarks.markers import RANKS
from benchmarks.peers import RDP_PROPERTIES, SCRIPTS, rdp_program
from benchmarks.processes import THREADS, Command, CommandError, run, system_program
from benchmarks.workspace import MissingError, generated


class Answer(NamedTuple):
    names: list[str]  # from the domain down
    confidence: list[float]


def write_reference(
    path: Path, title: Callable[[str, list[str]], str], source: Path | None = None
) -> None:
    with path.open("w") as out:
        for gene in markers.read_lineages(source) if source else markers.reference():
            out.write(f">{title(gene.id, gene.label.split(';'))}\n{gene.bases.decode()}\n")


@generated("{}-reference.udb")
def sintax_database(path: Path, reference: str) -> None:
    """Of `rdp` or `cowries`. Indexed beforehand, so that SINTAX is timed on classifying alone."""

    def title(name: str, lineage: list[str]) -> str:
        taxa = (f"{rank}:{taxon}" for rank, taxon in zip("dpcofgs", lineage, strict=False))
        return f"{name};tax={','.join(taxa)};".replace(" ", "_")

    source = markers.rdp_file("reference") if reference == "rdp" else markers.cowries("library")
    write_reference(fasta := path.with_suffix(".fasta"), title, source)
    program = system_program("vsearch", "vsearch")
    run((program, "--makeudb_usearch", fasta, "--dbmask", "none", "--output", path))


def sintax(path: Path, reference: str = "rdp") -> Command:
    program = system_program("vsearch", "vsearch")
    options = ("--threads", THREADS, "--randseed", 1, "--quiet", "--tabbedout", "/dev/stdout")
    return (program, "--sintax", path, "--db", sintax_database(reference), *options)


def sintax_answer(fields: list[str]) -> Answer:
    taxa = re.findall(r"\w:([^,]*)\(([\d.]+)\)", fields[1])
    return Answer([name for name, _ in taxa], [float(share) for _, share in taxa])


@generated("rdp-reference-for-rdp")
def rdp_database(folder: Path) -> None:
    """It refuses homonyms, so each name carries its taxon's number."""
    folder.mkdir()
    numbers, lines = {(): 0}, ["0*Root*-1*0*rootrank\n"]

    def title(name: str, lineage: list[str]) -> str:
        names = []
        for depth, rank in enumerate(RANKS, 1):
            is_new = (taxon := tuple(lineage[:depth])) not in numbers
            number = numbers.setdefault(taxon, len(numbers))
            names.append(f"{taxon[-1]}@{number}")
            if is_new:
                lines.append(f"{number}*{names[-1]}*{numbers[taxon[:-1]]}*{depth}*{rank}\n")
        return f"{name}\tRoot;{';'.join(names)}"

    genes, taxonomy = folder / "genes.fasta", folder / "taxonomy.txt"
    write_reference(genes, title)
    taxonomy.write_text("".join(lines))
    run((*rdp_program("train.ClassifierTraineeMaker"), "-t", taxonomy, "-s", genes, "-o", folder))
    (folder / "classifier.properties").write_text(RDP_PROPERTIES)


def rdp(path: Path) -> Command:
    properties = rdp_database() / "classifier.properties"
    return (*rdp_program("ClassifierCmd"), "-t", properties, "-o", "/dev/stdout", path)


def rdp_answer(fields: list[str]) -> Answer:
    """After the ID, the strand and the root come a name, a rank and a confidence for each taxon."""
    return Answer([name.partition("@")[0] for name in fields[5::3]], [*map(float, fields[7::3])])


@generated("rdp-reference-for-dada2.fasta")
def dada2_database(path: Path) -> None:
    write_reference(path, lambda _, lineage: ";".join(lineage) + ";")


def dada2(path: Path) -> Command:
    rscript = system_program("Rscript", "r-bioc-dada2")
    try:
        run((rscript, "-e", "find.package('dada2')"))
    except CommandError as error:
        raise MissingError("DADA2 is absent (apt install r-bioc-dada2)") from error
    return (rscript, SCRIPTS / "assign_taxonomy.R", dada2_database(), path, THREADS)


def dada2_answer(fields: list[str]) -> Answer:
    return Answer(fields[1 : 1 + len(RANKS)], [*map(float, fields[1 + len(RANKS) :])])


PEERS = {
    "SINTAX": (sintax, sintax_answer),
    "RDP": (rdp, rdp_answer),
    "DADA2": (dada2, dada2_answer),
}


@generated("answers-{}-{}-every{}.tsv")
def kept_output(path: Path, peer: str, region: str, step: int) -> None:
    run(PEERS[peer][0](markers.queries(region, step)), path)


@generated("answers-SINTAX-cowries-{}.tsv")
def kept_barcodes(path: Path, part: str) -> None:
    run(sintax(markers.cowries(part), "cowries"), path)


def answers(peer: str, lines: list[str]) -> dict[str, Answer]:
    rows = (line.split("\t") for line in lines)
    return {fields[0].split()[0]: PEERS[peer][1](fields) for fields in rows}
