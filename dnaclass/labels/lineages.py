"""Read the text of a lineage, however a reference database spells it."""

import functools
import unicodedata
from typing import NamedTuple

from dnaclass.formats.rank_names import RANKS, TOP, rank_called
from dnaclass.runtime.patterns import regex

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
