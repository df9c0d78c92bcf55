"""The contest case: the model of A1-A20, and the sequences that it is asked about."""

import logging

from dnaclass.formats import bundled
from dnaclass.formats.stream import Source
from dnaclass.model.fitted import FittedModel

log = logging.getLogger("dnaclass")


def training_source() -> Source:
    return Source(bundled.path("training.fasta"))


def query_sources(model: FittedModel) -> list[Source]:
    """A21-A40 and N1-N182: the latter by their composition, unless the model needs more."""
    artificial = Source(bundled.path("artificial.fasta"))
    if model.needs_only_composition:
        log.info("Using the contest's A21-A40, and the bundled composition of N1-N182.")
        return [artificial, Source(bundled.path("natural-composition.tsv"))]
    if natural := bundled.natural_sequences():
        log.info("Using the contest's A21-A40 and N1-N182.")
        return [artificial, natural]
    log.warning(
        "Using only A21-A40: this model needs more than the bundled composition of N1-N182. "
        "Fetch those sequences with `make data`, or name your own Nat-model-data.txt."
    )
    return [artificial]
