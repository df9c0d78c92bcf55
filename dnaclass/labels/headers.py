"""Labels that headers carry: tags, and the lineages of reference databases."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dnaclass.labels.given import Basis, Found, LabelSource, Unlabelled, matches
from dnaclass.runtime.lazy import regex
from dnaclass.taxonomy.lineages import DOMAINS, USUAL, rank_called

_TAG = regex(
    r'\[(?:class|label)=([^\]"]*)\]|'
    r'(?:^|[\s|;\[])(?:class|label)=(?:"([^"]*)"|((?:(?![;,](?:\w+=|\s|$))[^\s|\]])+))'
)
_KRAKEN_TAXID = regex(r"kraken:taxid\|(\d+)")
_KNOWN_TOP = rf"(?:Root|cellular[ _]organisms|{'|'.join(DOMAINS)})\b"
_TOP = regex(rf"{_KNOWN_TOP}|[a-z]+__")
_THREE_NAMES = regex(r"[^\s;=,]+; ?[^;=,]+; ?[^;=]+(?:;|$)")
_ATTRIBUTES = regex(r"[\s;]\[?\w+=")  # `;size=3` or ` [ssu_len=300]`, after a lineage
_BINOMIAL = regex(r"(?:Candidatus )?\[?([A-Z][\w-]+)\]? [a-z][\w.-]*")
_SAMPLE = 200


class Tags(LabelSource):
    basis = Basis.RECORDS

    def __init__(self) -> None:
        self._tagged: object = None  # the input in which a tag was last seen

    def read(self, records: Unlabelled) -> Found | None:
        headers, places = records.distinct_headers
        if records.source is not self._tagged:
            joined = "\n".join(headers)
            if not (("class=" in joined or "label=" in joined) and any(map(_TAG.search, headers))):
                return None
            self._tagged = records.source
        return Found("class= in the header", matches(_TAG, headers), places)


class KrakenTaxids(LabelSource):
    basis = Basis.RECORDS

    def read(self, records: Unlabelled) -> Found | None:
        headers, places = records.distinct_headers
        taxids = matches(_KRAKEN_TAXID, headers)
        return Found("kraken:taxid in the header", taxids, places) if any(taxids) else None


def _silva_ranks(lineage: str) -> str:
    """SILVA ends a path of any length with the organism's name, as its submitter gave it."""
    *path, organism = lineage.split(";")
    if not path or not (" " in organism or organism.islower()):
        return lineage
    species, above_genus = _BINOMIAL.match(organism), USUAL.index("genus")
    if species and path[-1] == species[1] and len(path) > 1:
        genus = path.pop()
    else:
        genus = path[-1] if len(path) == above_genus + 1 and path[0] != "Eukaryota" else ""
    if species and path[0] != "Eukaryota" and species[1] not in genus:
        species = None  # the name of a host, or of a misidentified strain
    path = (path + [""] * above_genus)[:above_genus]
    return ";".join([*path, genus, species[0] if species else ""])


def _with_prefixes(ranks_and_names: Iterable[tuple[str, str]]) -> str:
    return ";".join(f"{rank}__{name}" for rank, name in ranks_and_names if rank_called(rank))


def _rdp_ranks(lineage: str) -> str:
    """In RDP's full release, each name is followed by its rank."""
    fields = lineage.split(";")
    return _with_prefixes(zip(fields[1::2], fields[::2], strict=False))


def _midori_ranks(lineage: str) -> str:
    return _with_prefixes(re.findall(r";([a-z]+)_([^;]+)_\d+(?=;|$)", lineage))


class _Style(NamedTuple):
    name: str
    pattern: re.Pattern[str]
    is_certain: bool = False  # else ordinary descriptions may match too
    mend: Callable[[str], str] = str


_PREFIXED = r"((?:sk|[dkpcofg]|D_0|domain|superkingdom|kingdom)__[^\t|]*)"
_STYLES = (
    _Style("SINTAX", regex(r"(?:^|[;\s])(tax=[a-z]:[^;\t]*)"), True),
    _Style("UNITE", regex(rf"\|{_PREFIXED}"), True),
    _Style("GTDB or Greengenes", regex(rf"(?:^|[\s;=]){_PREFIXED}"), True),
    _Style("SILVA", regex(r"^\w+\.\d+\.\d+ ([^\t;]+;[^\t]*)$"), mend=_silva_ranks),
    _Style("RDP", regex(r"[\s=](Root;rootrank;.*)"), mend=_rdp_ranks),
    _Style("MIDORI", regex(r"[\s#](root_1;(?:[^;]*;)*?phylum_.*)"), mend=_midori_ranks),
    _Style("RDP", regex(r"\t(?:Lineage=)?([^\s;]+;[^\t]*)$")),
    _Style("ID, then lineage", regex(rf"^(?!{_KNOWN_TOP})[^\s;]+[;|]({_KNOWN_TOP};.*)")),
    _Style("DADA2", regex(r"^([^\s;|]+;[^\t]*)$")),
    _Style("ID, then lineage", regex(rf"^\S+\s+([^\s;]+;[^\t]*|{_KNOWN_TOP}$)")),
)


class ReferenceHeaders(LabelSource):
    """The styles are tried for each header, since references get joined into one file."""

    basis = Basis.RECORDS

    def __init__(self) -> None:
        self._reference: object = None  # the input that last proved to be one
        self._names: dict[str, None] = {}

    def read(self, records: Unlabelled) -> Found | None:
        headers, places = records.distinct_headers
        if records.source is not self._reference:
            if not _are_references(headers[:: len(headers) // _SAMPLE + 1]):
                return None
            self._reference = records.source
        lineages = [self._lineage(header) for header in headers]
        return Found("the lineages in the headers", lineages, places)

    def _lineage(self, header: str) -> str:
        style, lineage = _style_of(header)
        if style:
            self._names[style.name] = None
        return lineage

    def finish(self) -> list[str]:
        return [f"Header format: {'; '.join(self._names)}."]


def _style_of(header: str) -> tuple[_Style | None, str]:
    has_marks = "__" in header or "tax=" in header
    for style in _STYLES:
        if (has_marks or not style.is_certain) and (match := style.pattern.search(header)):
            lineage = _ATTRIBUTES.split(match[1], 1)[0] if "=" in match[1] else match[1]
            return style, style.mend(lineage)
    return None, ""


def _are_references(headers: list[str]) -> bool:
    """Descriptions hold semicolons too, but neither start at a domain nor share their start."""
    certain, tops = 0, []
    for style, lineage in map(_style_of, headers):
        if style and (style.is_certain or (_TOP.match(lineage) and ";" in lineage)):
            certain += 1
        elif _THREE_NAMES.match(lineage):
            tops.append(lineage.partition(";")[0])
    likely = len(tops) if 2 * len(set(tops)) <= len(tops) else 0
    return 2 * (certain + likely) >= len(headers)
