"""Folders as inputs: the files in them, and the class that each one's place gives it."""

import codecs
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.io.outputs import without_extensions
from dnaclass.io.stream import Source, reading
from dnaclass.runtime.lazy import regex

_LETTERS = b"ACGTUNRYSWKMBDHVXacgtunryswkmbdhvx- \t\r\n"
_WIDEST_WRAP = 150


def is_bare(text: bytes) -> bool:
    text = text.removeprefix(codecs.BOM_UTF8)
    return bool(text.strip()) and not text.translate(None, _LETTERS)


def bare_record(source: Source, path: str, text: bytes) -> tuple[str, str, bytes]:
    """The ID, which is the file's place in the folder, no description, and the sequence."""
    lines = text.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    widths = [len(line.rstrip()) for line in lines]
    if widths[1:] and (len(set(widths[:-1])) > 1 or not widths[-1] <= widths[0] <= _WIDEST_WRAP):
        raise DnaclassError(
            f"{path} has lines of bases that may be one sequence or several. Put a line such as "
            "`>name` before each sequence."
        )
    place = path.removeprefix(os.path.join(source.folder or "", ""))
    return without_extensions(place), "", b"".join(lines)


MAX_DEPTH = 8
_MANY_FILES = 100
_HIDDEN = regex(r"\.|~\$|__MACOSX$|Thumbs\.db$|desktop\.ini$", re.IGNORECASE)
_NO_DATA = regex(
    r"(README|LICEN[SC]E|md5(sums?|checksums)?)(\.(txt|md|rst))?|.*\.(fai|gzi|md5|md|dnaclass)"
    r"|ncbi_dataset\.zip|fetch\.txt",
    re.IGNORECASE,
)
_SPLIT = regex(r"train(ing)?|test(ing)?|val(id(ation)?)?|dev", re.IGNORECASE)
_REPORT = "assembly_data_report.jsonl"
# The forms in which NCBI's `datasets` ships a genome. The first that is there is read.
_GENOME_FILES = (r".*(?<!_from)_genomic\.fna", r"(?!cds|rna).*\.fna", r".*\.gbff")

log = logging.getLogger("dnaclass")


def expand_folders(sources: Sequence[Source]) -> list[Source]:
    """Replace each folder by its files, in the order of their names."""
    expanded = []
    for source in sources:
        is_path = source.content is None and source.batches is None and source.path != "-"
        if is_path and not source.members and os.path.isdir(source.path):
            expanded += _contents(source, is_alone=len(sources) == 1)
        else:
            expanded.append(source)
    return expanded


def each_file(sources: Iterable[Source]) -> list[Source]:
    """Undo the gathering of many small files into one source."""
    return [file for source in sources for file in source.files()]


def refuse_test_split(sources: Sequence[Source]) -> None:
    """A benchmark's folder holds its test set too, which training must not take unasked."""
    splits: dict[str, Source] = {}
    for source in sources:
        if source.folder is not None:
            place = os.path.relpath(source.path, source.folder or os.curdir)
            for word in filter(_SPLIT.fullmatch, re.findall("[a-z]+", place.lower())):
                splits.setdefault(word.removesuffix("ing"), source)
    training = splits.pop("train", None)
    if training and (others := [each for each in splits.values() if each is not training]):
        top = training.folder or ""
        example = os.path.join(
            top, os.path.relpath(training.path, top or os.curdir).split(os.sep)[0]
        )
        raise DnaclassError(
            f"{others[0].name} seems to be kept for testing, so it is not trained on unasked. Name "
            f"the training data alone, such as {example}, or name each file."
        )


def _contents(source: Source, is_alone: bool) -> list[Source]:
    """One of several folders is a class itself, unless its subfolders are."""
    top, skipped = source.path, list[str]()
    places = list(_walk(top, 0, set(), skipped))
    if skipped:
        log.info(f"Skipped {counted(len(skipped), 'file')} with no records: {some(skipped)}.")
    if not places:
        raise DnaclassError(f"the folder {top} holds no files. Check its name.")
    own_name = os.path.basename(os.path.abspath(top))
    inside = replace(source, folder=top if is_alone else os.path.dirname(top.rstrip(os.sep)))
    found, unmet = [], dict(places)
    for directory, paths in places:
        if os.path.join(directory, _REPORT) in paths:
            found += _assemblies(directory, inside, unmet)
        if directory not in unmet:
            continue
        is_gathered = len(paths) > _MANY_FILES and _starts_bare(paths[0])
        name: str | None = os.path.relpath(directory, top).split(os.sep)[0]
        if directory == top:
            name = own_name if is_gathered or not is_alone else None
        place = replace(
            inside,
            path=directory,
            members=tuple(paths),
            folder_class="" if name and _SPLIT.fullmatch(name) else name,
        )
        found += [place] if is_gathered else place.files()
    return found


def _assemblies(top: str, inside: Source, folders: dict[str, list[str]]) -> list[Source]:
    """The genomes of a download by NCBI's `datasets`. Takes its folders out of `folders`."""
    with reading(report := os.path.join(top, _REPORT)), open(report, "rb") as file:
        try:
            rows = {row["accession"]: row for row in map(json.loads, filter(bytes.strip, file))}
            name_and_taxid = itemgetter("organismName", "taxId")
            organisms = {a: name_and_taxid(rows[a]["organism"]) for a in sorted(rows)}
        except (ValueError, LookupError, TypeError) as error:
            raise DnaclassError(f"{report} is damaged ({error!r}). Download it again.") from error
    del folders[top]
    genomes = {a: _genome_files(folders.pop(os.path.join(top, a), [])) for a in organisms}
    if (absent := [a for a, paths in genomes.items() if not paths]) or not genomes:
        problem = f"{top} has no genome for {some(absent) or 'its report'}."
        if len(absent) == len(genomes):
            raise DnaclassError(
                problem + " Run `datasets rehydrate`, or download with --include genome."
            )
        log.warning(problem + " Did `datasets rehydrate` finish?")
    return [
        replace(inside, path=path, organism=(str(name), str(taxid)))
        for accession, (name, taxid) in organisms.items()
        # RefSeq's copy of an assembly stands for GenBank's.
        if not (accession.startswith("GCA") and genomes.get(rows[accession].get("pairedAccession")))
        for path in genomes[accession]
    ]


def _genome_files(paths: list[str]) -> list[str]:
    forms = (re.compile(rf"{form}(\.gz)?") for form in _GENOME_FILES)
    found = ([path for path in paths if form.fullmatch(os.path.basename(path))] for form in forms)
    return next(filter(None, found), [])


def _walk(
    directory: str, depth: int, seen: set[str], skipped: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each directory that has files, with their paths. Links are followed."""
    if depth > MAX_DEPTH:
        raise DnaclassError(
            f"{directory} lies deeper than the limit of {MAX_DEPTH} subfolders. Name the folder "
            "that holds the data."
        )
    if (real := os.path.realpath(directory)) in seen:
        raise DnaclassError(f"{directory} leads to {real} a second time. Remove the link.")
    seen.add(real)
    with reading(directory), os.scandir(directory) as listing:
        entries = sorted((e for e in listing if not _HIDDEN.match(e.name)), key=_natural_order)
        folders = [entry.path for entry in entries if entry.is_dir()]
        files = [entry for entry in entries if not entry.is_dir()]
    skipped += [file.path for file in files if _NO_DATA.fullmatch(file.name)]
    if paths := [file.path for file in files if not _NO_DATA.fullmatch(file.name)]:
        yield directory, paths
    for folder in folders:
        yield from _walk(folder, depth + 1, seen, skipped)


def _natural_order(entry: os.DirEntry[str]) -> tuple[str, str]:
    """2.txt comes before 10.txt."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), entry.name), entry.name


def _starts_bare(path: str) -> bool:
    with reading(path), open(path, "rb") as file:
        return is_bare(file.read(1000))
