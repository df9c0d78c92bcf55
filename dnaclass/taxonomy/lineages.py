"""Read the text of a lineage, and work out the rank of each of its names."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from dnaclass.errors import DnaclassError
from dnaclass.runtime.lazy import regex

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
TOP = RANKS[0]
CLADE = "clade"  # stands for a rank that cannot be known
_WORDS = {rank: rank for rank in RANKS} | {"superkingdom": TOP}
_LETTERS = dict(zip("dkpcofgst", RANKS, strict=True)) | {"sk": TOP, CLADE: CLADE}


def rank_called(word: str, or_letter: bool = False) -> str | None:
    word = word.strip().casefold()
    return _WORDS.get(word) or (_LETTERS.get(word) if or_letter else None)


_SINTAX_COMMA = regex(r",\s*(?=[a-z]:)")
_SINTAX = regex(r"\s*(?:tax=)?[dkpcofg]:[^,;]*,\s*[a-z]:|\s*tax=[a-z]:")
_PREFIX = regex(r"(?:(D_\d+|[A-Za-z]\w{0,2}|[A-Za-z]{4,12})__)+")
_CONFIDENCE = regex(r"\(\d+(?:\.\d+)?\)$")  # as mothur and SINTAX append it
_AROUND = " \t\xa0\"',;"
_SPACING = regex(r"(?<=[^\s_])[\s_]+(?=[^\s_])")
_WHOLE_NUMBER = regex(r"(?<=\d)\.0$")
_PLACEHOLDER = regex(
    r"^(?:|[-_.?]+|n/?a|#n/a|nan|null|none|other|no rank|not (?:assigned|available))$"
    r"|\b(?:un(?:cultured|identified|classified|known|assigned|defined|determined|named)"
    r"|incertae ?sedis(?! (?:[ivx]+|\d+)$)|metagenome|ambiguous taxa|environmental samples?)\b"
    r"|(?:^| )(?:spp?|cf|aff|indet|gen)(?:[. ]|$)"
    r"| (?:ph|cl|or|fa|ge|xx+(?::\w+)?)$"  # mothur's and PR2's stand-ins for a missing name
)
_GTDB_SUFFIX = regex(r"(?<=[a-z\d])_(?!XX)[A-Z]{2}(?![^\W_])")  # Bacillus_CF is no "cf."
_MIDORI2 = regex(r"(?:\b|(?<=__))(?:phylum|class|order|family|genus)_(?!_)[^;,]*|_\d+(?=[;,]|\s*$)")
_RESCRIPT = regex(r"(__[A-Z][a-z]+)(?:; (?:o\1(?<!ales)|f\1(?<!aceae)(?<!idae)|g\1)(?=;|$))+")
# The mark of each database, and what it adds to names or puts in their place. Group 1 stays.
ADDITIONS = {
    "MIDORI2": ("Eukaryota_2759", _MIDORI2),  # taxids, and `class_` before the order's name
    "GTDB for DADA2": ("_GC", regex(r"\((?:RS|GB)_GC[AF]_[\d._]+\)?")),
    "RESCRIPt's SILVA": ("; g__", _RESCRIPT),  # the name above, for a rank that has none
}
# RDP's subclass and suborder, and a superfamily, would shift the ranks below.
_RDP_SUBRANKS = regex(r";[^;]+idae(?=;[^;]+ales\b)|(?<=ales);[^;]+ineae(?=;)")
_SUPERFAMILY = regex(r"^((?:[^;]*;){3,}[^;]*);[^;]+oidea(?=;[^;]+idae\b)")
_ROOTS = ("root", "cellular organisms")
DOMAINS = (
    *("Bacteria", "Archaea", "Eukaryota", "Eukarya", "Viruses", "Fungi", "Metazoa", "Animalia"),
    *("Plantae", "Viridiplantae", "Chromista", "Protista", "Protozoa"),
)


class Field(NamedTuple):
    rank: str | None  # as its prefix says
    prefix: str  # with the space before it
    name: str  # "" for a placeholder
    key: str  # alike for all spellings of the name


def tidy(name: str) -> str:
    """Without the spaces and punctuation that files put around a name."""
    name = unicodedata.normalize("NFC", name.strip())
    bare = name.strip(" ,;")
    if len(bare) > 2 and bare[0] == bare[-1] and bare[0] in "\"'":
        bare = bare[1:-1].strip()
    return bare or name


def spelling(name: str) -> str:
    """A tidy name, alike whether spaces or underscores part its words."""
    return _WHOLE_NUMBER.sub("", _SPACING.sub(" ", name))


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", spelling(name)).casefold().rstrip(".") or name


def is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.search(name_key(name)))


@functools.lru_cache(maxsize=1 << 16)
def _field(text: str) -> Field:
    name, rank = text.strip().strip(_AROUND), None
    prefix = _PREFIX.match(name)
    if prefix:
        rank = rank_called(name.partition("__")[0], or_letter=True)
        name = name[prefix.end() :]
    name = unicodedata.normalize("NFC", _CONFIDENCE.sub("", name).strip(_AROUND + "_"))
    key = name_key(name)
    if _PLACEHOLDER.search(key) and is_placeholder(_GTDB_SUFFIX.sub("", name)):
        name = key = ""
    return Field(rank, " " * text.startswith(" ") + prefix[0] if prefix else "", name, key)


def fields_of(text: str) -> list[Field]:
    """The fields of a lineage from the top down, placeholders included."""
    for mark, addition in ADDITIONS.values():
        text = addition.sub(r"\1" * addition.groups, text) if mark in text else text
    if "__" not in text and ("ineae" in text or "idae" in text):
        text = _RDP_SUBRANKS.sub("", text) if "Bacteria" in text else _SUPERFAMILY.sub(r"\1", text)
    if ":" in text and _SINTAX.match(text):
        parts = _SINTAX_COMMA.split(text.strip().removeprefix("tax=").rstrip("; "))
        texts = [part.replace(":", "__", 1).replace(";", ",") for part in parts]
    else:
        is_piped = "|p__" in text and ";" not in text  # as MetaPhlAn writes them
        texts = text.rstrip("; \t").split("|" if is_piped else ";")
    fields = list(map(_field, texts))
    while len(fields) > 1 and fields[0].key in _ROOTS:
        del fields[0]
    if "_X" in text:  # PR2 repeats the parent's name with an X, before any `:plas`
        for place, (parent, field) in enumerate(pairwise(fields), 1):
            if field.key.split(":")[0] == parent.key.split(":")[0] + " x":
                fields[place] = field._replace(name="", key="")
    return fields


def has_ranks(fields: list[Field]) -> bool:
    return any(field.rank for field in fields)


def ranked(fields: list[Field], ranks: Sequence[str | None] = ()) -> dict[str, Field]:
    """The fields by rank: that of `ranks`, or of their prefixes. The first of domain and kingdom
    is TOP. A field with no known prefix takes the next rank, unless a later field claims that.
    """
    by_rank: dict[str, Field] = {}
    below, above, clades = 0, TOP, 0  # the place in RANKS of the next rank; the last; those since
    for place, field in enumerate(fields):
        rank = ranks[place] if ranks else field.rank
        if rank in (TOP, "kingdom"):
            rank = "kingdom" if TOP in by_rank else TOP
        elif rank == CLADE:
            clades += 1
            rank = f"rank{place + 1}" if above == TOP else f"below_{above}_{clades}"
        elif rank is None:
            claimed = (RANKS.index(later.rank) for later in fields[place:] if later.rank in RANKS)
            # Greengenes ends in an OTU's number, which is no strain.
            if below >= next(claimed, len(RANKS) - (not field.prefix)):
                continue
            rank = RANKS[below]
        by_rank.setdefault(rank, field)
        if rank in RANKS:
            below, above, clades = max(RANKS.index(rank) + 1, RANKS.index("phylum")), rank, 0
    return by_rank


def label_key(label: str) -> str:
    """Alike for labels that mean one class, whatever their prefixes, punctuation and spacing."""
    fields = fields_of(label)
    if has_ranks(fields):
        fields = list(ranked(fields).values())
    elif len(fields) == 1 and ";" not in tidy(label):
        return name_key(tidy(label))
    return ";".join(field.key for field in fields if field.key)


USUAL = (TOP, *RANKS[2:-1])
# The endings that the codes of nomenclature keep for one rank.
_ENDING = regex(
    r"(?:(?P<phylum>mycota)|(?P<class>mycetes|phyceae)|(?P<order>ales)"
    r"|(?P<family>aceae|(?<!mycet)(?<!phyc)idae))$"
)
_PR2 = (TOP, "supergroup", "division", "subdivision", *USUAL[2:])
_DEEP_ENOUGH = 5  # ranks, to be taken for the usual ones with no other sign


class RankScheme:
    """Worked out from a sample of the lineages, or set by the ranks of a model."""

    def __init__(
        self, sample: list[list[Field]], rank: int | str | None, model_ranks: Sequence[str]
    ) -> None:
        self._model_ranks = with_top(model_ranks)
        plain = [fields for fields in sample if not has_ranks(fields)]
        self.is_pr2 = _is_pr2(plain) and "rank2" not in model_ranks
        self._by_position = _ranks_by_position(plain, self._model_ranks)
        self.prefixes: dict[str, str] = {}  # by rank, as first spelt
        self._tops = {fields[0].rank for fields in sample}
        self.seen: set[str] = set()  # the ranks that have a field, be it a placeholder
        for fields in sample:
            self.place(fields)
        self.cut = None if rank is None else self._rank_meant(str(rank))  # that of --rank

    def place(self, fields: list[Field]) -> dict[str, Field]:
        if has_ranks(fields):
            by_rank = ranked(fields)
        elif self.is_pr2:  # which had no subdivision before version 5
            by_rank = dict(zip(_PR2[: 3 + (len(fields) > 8)] + _PR2[4:], fields, strict=False))
        else:
            by_rank = ranked(fields, ranks_of(fields, self._by_position))
        if not self.seen.issuperset(by_rank):
            self.prefixes = {rank: field.prefix for rank, field in by_rank.items()} | self.prefixes
            self.seen.update(by_rank)
        return by_rank

    def order(self) -> list[str]:
        """Every rank that a lineage may have, from the top down."""

        def depth(rank: str) -> tuple[int, int]:
            above = next((place for place, each in enumerate(RANKS) if each in rank), 0)
            return above, int("".join(filter(str.isdecimal, rank)) or 0)

        return self._model_ranks or sorted(dict.fromkeys([*RANKS, *_PR2, *self.seen]), key=depth)

    def kept(self) -> list[str]:
        """The order, down to the cut."""
        order = self.order()
        return order[: order.index(self.cut) + 1] if self.cut else order

    def shown(self, ranks: list[str]) -> list[str]:
        """The top rank is called kingdom where the reference does so."""
        is_kingdom = "kingdom" in self._tops and not {TOP} & self._tops
        is_kingdom &= "kingdom" not in ranks
        return ["kingdom" if rank == TOP and is_kingdom else rank for rank in ranks]

    def _rank_meant(self, wanted: str) -> str:
        ranks = self._model_ranks or [rank for rank in self.order() if rank in self.seen]
        if wanted.isdecimal():
            ranks = [r for r in ranks if r in RANKS or "phylum" not in ranks]  # clades do not count
            if int(wanted) <= len(ranks) or self._model_ranks:
                return ranks[min(int(wanted), len(ranks)) - 1]
            is_usual = int(wanted) <= len(USUAL) and set(ranks) <= set(USUAL)
            meant = USUAL[int(wanted) - 1] if is_usual else ""
        else:
            meant = rank_called(wanted) or wanted.casefold()
            meant = TOP if meant == "kingdom" and meant not in ranks else meant
        if meant in ranks or (meant in USUAL and "rank1" not in ranks and not self._model_ranks):
            return meant  # lineages further on may be deeper than the sample's
        raise self.lacks(wanted, ranks)

    def lacks(self, wanted: int | str, ranks: list[str]) -> DnaclassError:
        return DnaclassError(
            f"the labels have no rank {wanted}: their ranks are {', '.join(self.shown(ranks))}. "
            "Give --rank one of those, or leave it out."
        )


def with_top(ranks: Sequence[str]) -> list[str]:
    """The reverse of `RankScheme.shown`."""
    return [TOP if rank == "kingdom" and TOP not in ranks else rank for rank in ranks]


def ranks_of(fields: list[Field], usual: Sequence[str] | None) -> list[str]:
    """Names take the `usual` ranks in turn, and an ending may skip some. With None, or a family
    that stands too deep for those, only endings tell: theirs, and the genus after the family."""
    left, ranks = list(USUAL if usual is None else usual), []
    by_ending = usual is None or "family" in left[: _family_place(fields) or 0][: len(fields) - 2]
    if _has_kingdom(fields) and left[:2] == [TOP, "phylum"]:
        left.insert(1, "kingdom")
    for field in fields:
        told = (ending := _ENDING.search(field.key)) and ending.lastgroup
        if told in left and (by_ending or told in ("order", "family")):
            del left[: left.index(told)]
        elif by_ending and left and not _can_be(left[0], field):
            left[: left[0] == TOP] = [CLADE]
        ranks.append(left.pop(0) if left else CLADE)
    return ranks


def _can_be(rank: str, field: Field) -> bool:
    """Whether its name shows it to have the rank that is next, among clades."""
    is_genus = not field.key.endswith(("inae", "eae", "ini"))  # no subfamily or tribe
    shown = {TOP: field.name in DOMAINS, "genus": is_genus, "species": " " in field.key}
    return shown.get(rank, rank == "kingdom")


def _has_kingdom(fields: list[Field]) -> bool:
    """Under the domain. Those of prokaryotes end in -ati."""
    return any(field.name in DOMAINS or field.key.endswith("ati") for field in fields[1:2])


def _family_place(fields: list[Field]) -> int | None:
    told = [(ending := _ENDING.search(field.key)) and ending.lastgroup for field in fields]
    return told.index("family") - _has_kingdom(fields) if "family" in told else None


def _is_pr2(lineages: list[list[Field]]) -> bool:
    """It fills all of nine ranks, or eight before version 5, down to `Genus_species`."""
    if set(map(len, lineages)) not in ({8}, {9}) or any(map(_has_kingdom, lineages)):
        return False
    ends = ((f[-2].key.split(":")[0], f[-1].key) for f in lineages if "eukaryota" in f[0].key)
    fit = sum(species.split(" ")[0] in (genus, "") for genus, species in ends if " " not in genus)
    return 3 * fit > len(lineages)


def _ranks_by_position(lineages: list[list[Field]], model_ranks: list[str]) -> list[str] | None:
    """Where no prefix tells, the place of most families does: not all start at the domain."""
    places = Counter(place for place in map(_family_place, lineages) if place is not None)
    family, count = (places.most_common(1) or [(0, 0)])[0]
    has_domain = any(fields[0].name in DOMAINS for fields in lineages)
    if 3 * count > sum(len(fields) > family and bool(fields[family].key) for fields in lineages):
        start = USUAL.index("family") - family
        if "family" in model_ranks[family:][:1]:
            return model_ranks
        return None if start < 0 else list(USUAL[0 if has_domain else start :])
    depths = sorted(len(fields) - _has_kingdom(fields) for fields in lineages) or [len(USUAL)]
    is_usual = depths[len(depths) // 2] <= len(USUAL) and (has_domain or depths[-1] >= _DEEP_ENOUGH)
    return model_ranks or list(USUAL) * is_usual
