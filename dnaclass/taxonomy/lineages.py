"""Read the text of a lineage, and work out the rank of each of its names."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dnaclass.errors import DnaclassError
from dnaclass.runtime.lazy import regex

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
TOP = RANKS[0]
_WORDS = {rank: rank for rank in RANKS} | {"superkingdom": TOP}
_LETTERS = dict(zip("dkpcofgst", RANKS, strict=True)) | {"sk": TOP}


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
    r"|incertae ?sedis|metagenome|ambiguous taxa|environmental samples?)\b"
    r"|(?:^| )(?:spp?|cf|aff|indet|gen)(?:[. ]|$)"
    r"| (?:ph|cl|or|fa|ge|xx+)$"  # mothur's and PR2's stand-ins for a rank that has no name
)
_ROOTS = ("root", "cellular organisms")
DOMAINS = (
    *("Bacteria", "Archaea", "Eukaryota", "Eukarya", "Viruses", "Fungi", "Metazoa", "Animalia"),
    *("Plantae", "Viridiplantae", "Chromista", "Protista", "Protozoa"),
)


class Field(NamedTuple):
    rank: str | None  # as its prefix says
    has_prefix: bool
    name: str  # "" for a placeholder
    key: str  # alike for all spellings of the name


_NAMELESS = Field(None, False, "", "")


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
    if _PLACEHOLDER.search(key):
        name = key = ""
    return Field(rank, bool(prefix), name, key)


def fields_of(text: str) -> list[Field]:
    """The fields of a lineage from the top down, placeholders included."""
    if ":" in text and _SINTAX.match(text):
        parts = _SINTAX_COMMA.split(text.strip().removeprefix("tax=").rstrip("; "))
        texts = [part.replace(":", "__", 1).replace(";", ",") for part in parts]
    else:
        is_piped = "|p__" in text and ";" not in text  # as MetaPhlAn writes them
        texts = text.rstrip("; \t").split("|" if is_piped else ";")
    fields = list(map(_field, texts))
    while len(fields) > 1 and fields[0].key in _ROOTS:
        del fields[0]
    if "_X" in text:  # PR2 repeats the parent's name with an X
        parents = [_NAMELESS, *fields]
        fields = [
            field._replace(name="", key="") if field.key == parent.key + " x" else field
            for parent, field in zip(parents, fields, strict=False)
        ]
    if "ineae" in text or "idae" in text:
        fields = _without_subranks(fields)
    return fields


def _without_subranks(fields: list[Field]) -> list[Field]:
    """RDP gives a few bacteria a subclass and a suborder, which would shift the ranks below."""
    if len(fields) < len(RANKS) - 2 or fields[0].key != "bacteria":
        return fields
    above, below = fields[:-1], fields[-1:]
    return [f for f in above if f.has_prefix or not f.key.endswith(("idae", "ineae"))] + below


def has_ranks(fields: list[Field]) -> bool:
    return any(field.rank for field in fields)


def ranked(fields: list[Field]) -> dict[str, Field]:
    """The fields of a lineage with prefixes, by rank. The first of domain and kingdom is TOP.

    A field with no known prefix takes the next rank, unless a later field claims that.
    """
    by_rank: dict[str, Field] = {}
    below = 0  # the place in RANKS of the next rank
    for place, field in enumerate(fields):
        rank = field.rank
        if rank in (TOP, "kingdom"):
            rank = "kingdom" if TOP in by_rank else TOP
        elif rank is None:
            claimed = (RANKS.index(later.rank) for later in fields[place:] if later.rank)
            # Greengenes ends in an OTU's number, which is no strain.
            if below >= next(claimed, len(RANKS) - (not field.has_prefix)):
                continue
            rank = RANKS[below]
        by_rank.setdefault(rank, field)
        below = max(RANKS.index(rank) + 1, RANKS.index("phylum"))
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
_FAMILY_ENDINGS = ("aceae", "idae")
_DEEP_ENOUGH = 5  # ranks, to be taken for the usual ones with no other sign


class RankScheme:
    """Worked out from a sample of the lineages, or set by the ranks of a model."""

    def __init__(
        self, sample: list[list[Field]], rank: int | str | None, model_ranks: Sequence[str]
    ) -> None:
        self._model_ranks = with_top(model_ranks)
        plain = [fields for fields in sample if not has_ranks(fields)]
        self._by_position = _ranks_by_position(plain, self._model_ranks)
        self._tops = {fields[0].rank for fields in sample}
        self.seen: set[str] = set()
        """The ranks that the lineages have a field for, be it a placeholder."""
        for fields in sample:
            self.place(fields)
        self.cut = None if rank is None else self._rank_meant(str(rank))
        """The rank that --rank asks for."""

    def place(self, fields: list[Field]) -> dict[str, Field]:
        if has_ranks(fields):
            by_rank = ranked(fields)
        else:
            known = self._by_position
            known += [f"rank{number + 1}" for number in range(len(known), len(fields))]
            by_rank = dict(zip(known, fields, strict=False))
        self.seen.update(by_rank)
        return by_rank

    def order(self) -> list[str]:
        """Every rank that a lineage may have, from the top down."""
        if self._model_ranks:
            return self._model_ranks
        order = list(self._by_position)
        for depth, rank in enumerate(RANKS):
            if rank not in order:
                above = [order.index(other) for other in RANKS[:depth] if other in order]
                order.insert(max(above, default=-1) + 1, rank)
        return order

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
            if int(wanted) <= len(ranks) or self._model_ranks:
                return ranks[min(int(wanted), len(ranks)) - 1]
            is_usual = int(wanted) <= len(USUAL) and set(ranks) <= set(USUAL)
            meant = USUAL[int(wanted) - 1] if is_usual else ""
        else:
            meant = rank_called(wanted) or wanted.casefold()
            meant = TOP if meant == "kingdom" and meant not in ranks else meant
        if meant in ranks or (
            meant in USUAL and set(ranks) <= set(RANKS) and not self._model_ranks
        ):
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


def _ranks_by_position(lineages: list[list[Field]], model_ranks: list[str]) -> list[str]:
    """Where no prefix tells, the endings of families' names do: not all start at the domain."""
    family = _family_position(lineages)
    if model_ranks and (family is None or "family" not in model_ranks):
        return list(model_ranks)
    if family is not None:
        above = list(USUAL[1:4])[max(0, 3 - family) :]
        if family > 5:  # PR2's supergroups and divisions
            above = [f"rank{number}" for number in range(2, family - 1)] + above[1:]
        elif family == 5:
            above.insert(0, "kingdom")
        return [TOP] * (family > 3) + above + list(USUAL[4:])
    depths = sorted(map(len, lineages)) or [len(USUAL)]
    has_domain = any(fields[0].name in DOMAINS for fields in lineages)
    is_usual = depths[len(depths) // 2] <= len(USUAL) and (has_domain or depths[-1] >= _DEEP_ENOUGH)
    return list(USUAL) if is_usual else []


def _family_position(lineages: list[list[Field]]) -> int | None:
    positions = Counter(
        max(places)
        for fields in lineages
        if (places := [i for i, field in enumerate(fields) if field.key.endswith(_FAMILY_ENDINGS)])
    )
    position, count = (positions.most_common(1) or [(0, 0)])[0]
    named = sum(len(fields) > position and bool(fields[position].key) for fields in lineages)
    return position if 3 * count > named else None
