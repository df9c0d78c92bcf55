"""The labels that records happen to have, for jobs that pass them on and need none."""

from collections.abc import Iterable, Sequence

from dnaclass.formats.batch import Batch
from dnaclass.formats.extensions import file_stem
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts
from dnaclass.labels.guesses import RepeatedField, names_tell_apart
from dnaclass.labels.labeller import stated_sources
from dnaclass.labels.protocol import Unlabelled
from dnaclass.settings import LabelOptions


class LabelFinder:
    """Give it the batches in order, from one thread."""

    def __init__(self, options: LabelOptions, by_file: bool = False) -> None:
        self._sources, self._by_file = [*stated_sources(options), RepeatedField()], by_file

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        starts: Iterable[tuple[Source, Batch]],
        options: LabelOptions,
    ) -> "LabelFinder | None":
        """None if there are no labels. Plain files may be shards, so their names count only in a
        folder or beside NAME=PATH."""
        if any(source.folder_class for source in sources) or any(
            cls(options).labels(source, batch) for source, batch in starts if not source.label
        ):
            return cls(options)
        bare = [source for source in sources if not source.label]
        if len(bare) < len(sources) or (len(bare) > 1 and all(s.folder for s in bare)):
            return cls(options, by_file=names_tell_apart(bare))
        return None

    def labels(self, source: Source, batch: Batch) -> Texts | None:
        """Each record's label as it is written, empty where it has none. None if none has any."""
        records = Unlabelled(source, batch, batch.identifiers(None))
        for each in self._sources:
            if found := each.read(records):
                return Texts.of(found.texts)[found.places]
        return Texts.of([file_stem(source.path)])[0 * batch.numbers] if self._by_file else None
