"""Decide which learners serve which lengths: as the options name them, or by --auto."""

from dataclasses import field

from dnaclass.errors import TooLargeError
from dnaclass.families import registry
from dnaclass.families.interface import Family, Learner, TrainingSet
from dnaclass.families.registry import families, family_of, methods_of
from dnaclass.model.facts import Trial
from dnaclass.numerics.blending import Blending
from dnaclass.runtime.bundles import bundle
from dnaclass.training import search
from dnaclass.training.search import LONG, SHORT, USUAL, Entry

_BAND_NAMES = {SHORT: "shorter", USUAL: "usual", LONG: "longer"}


@bundle
class Post:
    """The learners of the records from `least` bases on."""

    least: int
    members: list[Learner]
    only_length: int | None = None
    blending: Blending | None = None  # unless one learner's costs serve as they are


@bundle
class Lineup:
    """For each method, one post for all lengths or one for each band."""

    posts: dict[str, list[Post]]
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def of(cls, learner: Learner) -> "Lineup":
        return cls({method: [Post(0, [learner])] for method in learner.methods})

    @property
    def learners(self) -> list[Learner]:
        """That of the first method's usual band comes first."""
        posts = [post for each in self.posts.values() for post in [each[len(each) // 2], *each]]
        return list(dict.fromkeys(learner for post in posts for learner in post.members))


def line_up(data: TrainingSet) -> Lineup:
    if not data.options.auto:
        return _named(data)
    # Later families ask for more specific evidence, so they get the first word.
    leaders = (family.leader(data) for family in reversed(families()))
    leader = next(filter(None, leaders), None)
    return Lineup.of(leader) if leader else _searched(data)


def line_up_for_genes(uncut: TrainingSet) -> Lineup | None:
    """A few long records among markers must not have them all cut."""
    options = uncut.options
    if not options.auto:
        wanted = (family_of(method, options).keeps_genes_whole for method in methods_of(options))
        return _named(uncut) if all(wanted) else None
    leaders = (family.leader(uncut) for family in families() if family.keeps_genes_whole)
    return next(map(Lineup.of, filter(None, leaders)), None)


def _named(data: TrainingSet) -> Lineup:
    """A default method that is too large is skipped with a warning; a named one is an error."""
    options, by_family = data.options, dict[Family, list[str]]()
    if options.is_sparse and not options.methods:
        data.note("Skipped euclid and mahalanobis: the features are too many for them.", True)
    lineup, refusals = Lineup({}), []

    def skip(methods: list[str], error: TooLargeError) -> None:
        if options.methods:
            raise error
        refusals.append(error)
        data.note(f"Skipped {', '.join(methods)} as too large: {error}", True)

    for method in methods_of(options):
        try:
            (family := family_of(method, options)).check_size(method, data)
            by_family.setdefault(family, []).append(method)
        except TooLargeError as error:
            skip([method], error)
    for family in sorted(by_family, key=lambda each: not each.is_quick_to_refit):
        try:
            lineup.posts |= _family_posts(family, by_family[family], data)
        except TooLargeError as error:
            skip(by_family[family], error)
    if not lineup.posts:
        raise refusals[-1]
    return lineup


def _family_posts(family: Family, methods: list[str], data: TrainingSet) -> dict[str, list[Post]]:
    candidates = family.named(methods, data)
    general = search.choose_named(data, [each for each in candidates if not each.only_length])
    for candidate in candidates:
        if length := candidate.only_length:
            special = Post(length, [search.choose_named(data, [candidate])], length)
            return {methods[0]: [Post(0, [general]), special, Post(length + 1, [general])]}
    return Lineup.of(general).posts


def _searched(data: TrainingSet) -> Lineup:
    contest, entries = search.auto_contest(data)
    learners: dict[Entry, Learner] = {}

    def fits(entry: Entry) -> bool:
        """A candidate that was small enough on the sample may be too large on all the records."""
        try:
            if entry not in learners:
                learners[entry] = entry.candidate.learners(data)[entry.step]
        except TooLargeError:
            entry.losses, entry.outcome = {}, "too large"
        return entry in learners

    while True:
        chosen = {band: [search.best_for(entries, band)] for band in _BAND_NAMES}
        chosen[USUAL] = contest.best_blend(chosen[USUAL][0], entries)
        if all(fits(entry) for members in chosen.values() for entry in members):
            break
    for entry in entries:
        if won := [_BAND_NAMES[band] for band in chosen if entry in chosen[band]]:
            entry.outcome = f"chosen: {', '.join(won)}"
    only = next(filter(None, (entry.candidate.only_length for entry in chosen[USUAL])), None)
    edges = [0, only, only + 1] if only else _edges(contest.views[USUAL].length)
    posts = []
    for band, members in chosen.items():
        found = contest.blended(members, band if band in contest.views else USUAL)
        is_needed = len(members) > 1 or found.offsets.any()
        posts.append(
            Post(
                edges[band],
                [learners[entry] for entry in members],
                only if band == USUAL else None,
                found if is_needed else None,
            )
        )
    method = min((entry.candidate.method for entry in chosen[USUAL]), key=registry.methods().index)
    return Lineup({method: posts}, [entry.trial() for entry in entries])


def _edges(usual: int) -> list[int]:
    """Bands meet halfway, on a scale of ratios, between the lengths at which they were judged."""
    shorter, longer = search.short_length(usual), usual * search.LONG_FACTOR
    return [0, round((shorter * usual) ** 0.5), round((usual * longer) ** 0.5)]
