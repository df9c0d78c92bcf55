"""Which ranks a set of lineages has, and the rank of each field."""

from collections import Counter
from collections.abc import Sequence

from dnaclass.errors import DnaclassError
from dnaclass.formats.rank_names import RANKS, TOP, rank_called
from dnaclass.labels.lineages import DOMAINS, Field, has_ranks, ranked

USUAL = (TOP, *RANKS[2:-1])
_FAMILY_ENDINGS = ("aceae", "idae")
_DEEP_ENOUGH = 5  # ranks, to be taken for the usual ones with no other sign


class Ladder:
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
    """The reverse of `Ladder.shown`."""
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
