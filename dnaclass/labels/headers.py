"""Labels that headers carry: tags, and the lineages of reference databases."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dnaclass.labels.given import Basis, Found, LabelSource, Unlabelled, matches
from dnaclass.runtime.lazy import regex
from dnaclass.taxonomy.lineages import CLADE, DOMAINS, USUAL, fields_of, rank_called, ranks_of

_TAG = regex(
    r'\[(?:class|label)=([^\]"]*)\]|'
    r'(?:^|[\s|;\[])(?:class|label)=(?:"([^"]*)"|((?:(?![;,](?:\w+=|\s|$))[^\s|\]])+))'
)
_KRAKEN_TAXID = regex(r"kraken:taxid\|(\d+)")
_KNOWN_TOP = rf"(?:Root|cellular[ _]organisms|{'|'.join(DOMAINS)})\b"
_TOP = regex(rf"{_KNOWN_TOP}|[a-z]+__|root_1;")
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
    path, _, organism = lineage.rpartition(";")
    if not path or not (" " in organism or organism.islower()):
        return lineage
    fields, species = fields_of(path), _BINOMIAL.match(organism)
    is_eukaryote = path.startswith("Eukaryota")  # whose paths hold clades at any depth
    ranks = ranks_of(fields, None if is_eukaryote else USUAL[:-1])
    named = [(rank, field.name) for rank, field in zip(ranks, fields, strict=True)]
    if species and "genus" not in ranks and fields[-1].name == species[1]:
        # The clade stays, as the parent of those records that name no species to show its rank.
        named[len(named) - (ranks[-1] != CLADE) :] = [("genus", species[1])]
    # Else it is the name of a host, or of a misidentified strain.
    is_own = species and species[1] in dict(named).get("genus", organism * is_eukaryote)
    named.append(("species", species[0] if species and is_own else ""))
    return ";".join(f"{rank}__{name}" for rank, name in named)


def _bold_ranks(lineage: str) -> str:
    """A subfamily, and in later packages a tribe, precede the genus. A subspecies comes last."""
    names = lineage.split(",")
    return _with_prefixes(zip(("kingdom", *USUAL[1:]), names[:5] + names[-3:-1], strict=True))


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
_PR2 = r"^[^|]+\|\w+_rRNA(?:\|[^|]*){2}\|((?:[^|]+\|){7,8}[^|]+)$"  # after gene, organelle, strain
_STYLES = (
    _Style("SINTAX", regex(r"(?:^|[;\s])(tax=[a-z]:[^;\t]*)"), True),
    _Style("UNITE", regex(rf"\|{_PREFIXED}"), True),
    _Style("GTDB or Greengenes", regex(rf"(?:^|[\s;=]){_PREFIXED}"), True),
    _Style("SILVA", regex(r"^\w+\.\d+\.\d+ ([^\t;]+;[^\t]*)$"), mend=_silva_ranks),
    _Style("RDP", regex(r"[\s=](Root;rootrank;.*)"), mend=_rdp_ranks),
    _Style("MIDORI2", regex(r"[\s#](root_1;Eukaryota_2759;.*)")),
    _Style("MIDORI2", regex(r"[\s#](root_1;.*(?:kingdom|domain|phylum)_.*)"), mend=_midori_ranks),
    _Style("PR2", regex(_PR2), mend=lambda lineage: lineage.replace("|", ";")),
    _Style("BOLD", regex(r"^(?:[^|]*\|){3}([A-Z]\w+(?:,[^,|]*){8,9})$"), mend=_bold_ranks),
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
        read = list(map(_style_of, headers))
        self._names |= {style.name: None for style, _ in read if style}
        return Found("the lineages in the headers", [lineage for _, lineage in read], places)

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
