"""The ranks of taxonomy, and what prefixes and tables' columns call them."""

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
TOP = RANKS[0]
_WORDS = {rank: rank for rank in RANKS} | {"superkingdom": TOP}
_LETTERS = dict(zip("dkpcofgst", RANKS, strict=True)) | {"sk": TOP}


def rank_called(word: str, or_letter: bool = False) -> str | None:
    word = word.strip().casefold()
    return _WORDS.get(word) or (_LETTERS.get(word) if or_letter else None)
