"""Number the classes that labels name. Two spellings of one name are one class."""

from collections import Counter
from collections.abc import Sequence

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.runtime.lazy import regex
from dnaclass.settings import MAX_CLASSES, UNCLASSIFIED
from dnaclass.taxonomy import lineages
from dnaclass.taxonomy.lineages import RankScheme, fields_of, label_key, name_key, spelling, tidy
from dnaclass.taxonomy.ncbi import Taxdump
from dnaclass.taxonomy.tree import Taxonomy

UNLABELLED, DROPPED = -1, -2
_SAMPLE = 3000
_OWN_PREFIX = regex(r"(?:Root; ?)?(?:s?[a-z]|D_0)__")  # readers spell a rank out

_Path = tuple[tuple[str, str], ...]  # the rank and key of each name in a lineage


class Classes:
    """The names of lineages are final after `finish`.

    Given a model's classes, names are final at once, and spelt and cut as the model has them.
    """

    def __init__(
        self, rank: int | str | None, model: Taxonomy | None = None, taxdump: Taxdump | None = None
    ) -> None:
        self._fields_of = taxdump.fields_of if taxdump else fields_of
        self._rank, self._model_ranks = rank, model.ranks if model else []
        self.names: list[str] = []
        self.ranks: list[str] = []
        self.prefixes: list[str] = []  # of each rank, as `g__`, if the reference has them
        self._codes: dict[str, int] = {}  # by the text as found
        self._flat: dict[str, int] = {}  # by spelling
        self._merged: set[str] = set()
        self._rank_scheme: RankScheme | None = None
        self._lineages: dict[_Path, int] = {}
        self._taxa: dict[_Path, str] = {}  # each one's name, as it was first spelt
        self._kept: list[str] = []
        self._ranks_seen = 0
        self._model_names: dict[str, str] = {}  # by themselves and by their keys
        if model and model.ranks:
            self._learn_taxa(model)
        elif model:
            self._learn_classes(model.names)
        if taxdump:
            wanted = (*lineages.USUAL, str(rank).casefold())
            ranks = [lineages.Field(r, "", r, r) for r in lineages.RANKS if r in wanted]
            self._rank_scheme = RankScheme([ranks], self._rank, self._model_ranks)

    def _learn_taxa(self, model: Taxonomy) -> None:
        ranks = lineages.with_top(model.ranks)
        for taxon, lineage in enumerate(model.names):
            named = zip(ranks, lineage.split(";"), strict=False)
            path = tuple([(rank, name_key(name)) for rank, name in named if name])
            self._taxa[path] = model.own_name(taxon)

    def _learn_classes(self, names: list[str]) -> None:
        """Those of older models may be lineages, with their prefixes, spaces and `Root`."""
        self._model_names = {label_key(name): name for name in reversed(names)}
        self._model_names |= {name: name for name in names}
        if isinstance(self._rank, int) and any(";" in name for name in names):
            self._rank = min(self._rank, max(len(fields_of(name)) for name in names))

    def _as_in_model(self, name: str, *other_names: str) -> str:
        if known := self._model_names:
            found = (known.get(n) or known.get(label_key(n)) for n in (name, *other_names))
            return next(filter(None, found), name)
        return name

    def expect(self, texts: Sequence[str]) -> None:
        """Look at labels that are to come, to tell whether they are lineages, and of what ranks."""
        is_ranked = self._rank or self._model_ranks
        if self._rank_scheme or not (is_ranked or any(mark in "".join(texts) for mark in ";_:")):
            return
        distinct = [text for text in dict.fromkeys([*self._codes, *texts]) if text.strip()]
        sample = [fields_of(text) for text in distinct[:: len(distinct) // _SAMPLE + 1]]
        if sample and (is_ranked or _are_lineages(sample)):
            self._rank_scheme = RankScheme(sample, self._rank, self._model_ranks)
            for code, name in enumerate(self.names):  # the flat labels so far are top ranks
                top = next(iter(self._rank_scheme.place(fields_of(name))))
                path = ((top, name_key(name)),)
                self._lineages[path], self._taxa[path] = code, name

    def code(self, text: str) -> int:
        """The place of a label's class in `names`; DROPPED for a lineage with no name to use."""
        if text not in self._codes:
            if not text.strip():
                return UNLABELLED
            rank_scheme = None if text.strip() in self._model_names else self._rank_scheme
            self._codes[text] = (
                self._of_lineage(rank_scheme, text) if rank_scheme else self._of_flat(text)
            )
        return self._codes[text]

    def _of_flat(self, text: str) -> int:
        name = self._model_names.get(text.strip()) or self._as_in_model(tidy(text))
        key = name if name in self._model_names else spelling(name)
        code = self._flat.setdefault(key, len(self.names))
        if code == len(self.names):
            self._add(name)
        else:
            self._merged.add(self.names[code])
        return code

    def _of_lineage(self, rank_scheme: RankScheme, text: str) -> int:
        by_rank = rank_scheme.place(self._fields_of(text))
        if len(rank_scheme.seen) > self._ranks_seen:
            self._ranks_seen, self._kept = len(rank_scheme.seen), rank_scheme.kept()
        named = [(r, by_rank[r]) for r in self._kept if r in by_rank and by_rank[r].name]
        if not named or rank_scheme.cut not in (None, named[-1][0]):
            return DROPPED
        path = tuple([(rank, field.key) for rank, field in named])
        if path not in self._lineages:
            for depth in range(len(path), 0, -1):
                if path[:depth] in self._taxa:
                    break
                self._taxa[path[:depth]] = named[depth - 1][1].name
            self._lineages[path] = len(self.names)
            name = self._text(path, self._model_ranks and self._kept)
            self._add(self._as_in_model(name, self._taxa[path]))
        return self._lineages[path]

    def _text(self, path: _Path, ranks: Sequence[str]) -> str:
        names = {rank: self._taxa[path[: depth + 1]] for depth, (rank, _) in enumerate(path)}
        return ";".join([names.get(rank, "") for rank in ranks or names]).rstrip(";")

    def _add(self, name: str) -> None:
        if len(self.names) == MAX_CLASSES:
            raise DnaclassError(
                f"the labels name more than the limit of {MAX_CLASSES:,} classes."
                + " Cut the lineages at a higher rank, as with --rank genus."
                * bool(self._rank_scheme)
            )
        self.names.append(name)

    def finish(self) -> None:
        self._fields_of = fields_of  # a taxdump is too large to keep
        if self._rank_scheme:
            self._finish_lineages(self._rank_scheme)
        else:
            self._refuse_lookalikes()

    def _finish_lineages(self, rank_scheme: RankScheme) -> None:
        seen = rank_scheme.seen
        if rank_scheme.cut and self._rank and rank_scheme.cut not in seen:
            raise rank_scheme.lacks(self._rank, [r for r in rank_scheme.order() if r in seen])
        if self._model_ranks:
            self.ranks = self._model_ranks[: len(rank_scheme.kept())]
            return
        if self._model_names:
            return
        named = {path[-1][0] for path in self._taxa}
        ranks = [rank for rank in rank_scheme.kept() if rank in named]
        for path, code in self._lineages.items():
            self.names[code] = self._text(path, ranks)
        self.ranks = [] if seen == {"rank1"} else rank_scheme.shown(ranks)
        if any(map(_OWN_PREFIX.match, self._codes)):
            self.prefixes = [rank_scheme.prefixes.get(rank, "") for rank in ranks]

    def _refuse_lookalikes(self) -> None:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(name_key(name), []).append(name)
        if UNCLASSIFIED in spellings:
            raise DnaclassError(
                f"a class is named {spellings[UNCLASSIFIED][0]!r}, which is the answer for records "
                "with no class. Rename it, or leave its records out."
            )
        if alike := [" and ".join(map(repr, n)) for n in spellings.values() if len(n) > 1]:
            raise DnaclassError(
                f"the labels {some(alike, 50)} differ only in case or width. Spell them alike, or "
                "rename one if they are two classes."
            )

    def warnings(self) -> list[str]:
        merged = some(sorted(self._merged))
        return [
            "Labels that differ only in spacing, in the punctuation around them or in how accents "
            f"are stored were merged: {merged}."
        ] * bool(merged)

    def remarks(self) -> list[str]:
        """A name under two parents is a homonym, or two versions of a taxonomy in conflict."""
        if self._model_ranks or not self._rank_scheme:
            return []
        read_as = ["PR2"] * self._rank_scheme.is_pr2
        for name, (mark, addition) in lineages.ADDITIONS.items():
            read_as += [name] * any(mark in text and addition.search(text) for text in self._codes)
        # Species are left out: epithets such as `alba` recur in many genera.
        places = Counter(path[-1] for path in self._taxa if path[-1][0] != "species")
        shared = {name for path, name in self._taxa.items() if places[path[-1]] > 1}
        return [f"Lineage format: {name}." for name in read_as] + [
            f"Kept apart {counted(len(shared), 'name')} with conflicting parents: "
            f"{some(sorted(shared))}."
        ] * bool(shared)


def _are_lineages(sample: list[list[lineages.Field]]) -> bool:
    """Whether most are. A lone domain or placeholder may be a lineage or a flat label."""
    lone = [fields[0].name for fields in sample if len(fields) == 1 and not fields[0].rank]
    return len(sample) - len(lone) > sum(name not in ("", *lineages.DOMAINS) for name in lone)
