"""What a model remembers of its training."""

from dataclasses import dataclass

from dnaclass.formats.stored import Stored
from dnaclass.runtime.arrays import Floats
from dnaclass.runtime.bundles import bundle


@dataclass
class Note(Stored, tag="note", keys="text is_warning"):
    """Something that training did or found. A warning is shown even with --quiet."""

    text: str
    is_warning: bool = False


@dataclass
class Result(
    Stored, tag="result", keys="records accuracy balanced_accuracy recall wrong wrong_ids"
):
    """How one method did on some labelled records."""

    records: int
    accuracy: float
    balanced_accuracy: float
    recall: Floats  # of each class; NaN for one that was not scored
    wrong: int
    wrong_ids: list[str]  # empty if there are many


@dataclass
class Trial(Stored, tag="trial", keys="method features accuracy accuracy_on_reads records outcome"):
    """A candidate that --auto tried."""

    method: str
    features: str
    accuracy: float | None
    accuracy_on_reads: float | None  # on short pieces
    records: int
    outcome: str


@dataclass
class Measure(Stored, tag="measure", keys="scope records accuracy interval"):
    """The held-out accuracy of the primary method in one band of lengths, or at one rank."""

    scope: str
    records: int
    accuracy: float
    interval: list[float]  # of 95%


@bundle
class Validation(
    Stored, tag="validation", keys="scheme fitted held_out trials bands ranks is_simulated"
):
    scheme: str
    fitted: dict[str, Result]  # on the training records themselves
    held_out: dict[str, Result]
    trials: list[Trial]
    bands: list[Measure]  # balanced, so that the classes weigh the same
    ranks: list[Measure]
    is_simulated: bool  # nothing could be held out, so the figures are of simulated records


@dataclass
class Provenance(
    Stored, tag="provenance", keys="version inputs labels options is_contest has_contest_numbers"
):
    version: str
    inputs: list[str]
    labels: str
    options: dict[str, str]  # those that differ from the defaults
    is_contest: bool
    has_contest_numbers: bool  # it was labelled by them, from the contest's own file
