"""The labels that records happen to have, for jobs that pass them on and need none."""

from dnaclass.formats.batch import Batch
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts
from dnaclass.labels.guesses import RepeatedField
from dnaclass.labels.labeller import stated_sources
from dnaclass.labels.protocol import Unlabelled
from dnaclass.settings import LabelOptions


class LabelFinder:
    """Give it the batches in order, from one thread. File names are not taken for labels."""

    def __init__(self, options: LabelOptions | None = None) -> None:
        self._sources = [*stated_sources(options or LabelOptions()), RepeatedField()]

    def labels(self, source: Source, batch: Batch) -> Texts | None:
        """Each record's label as it is written, empty where it has none. None if none has any."""
        records = Unlabelled(source, batch, batch.identifiers(None))
        for each in self._sources:
            if found := each.read(records):
                return Texts.of(found.texts)[found.places]
        return None
