"""Choose the task of --auto from the sequences and their labels, and never from their IDs."""

from collections.abc import Callable

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.learning.dataset import Labelled, TrainingSet
from dnaclass.learning.facts import Note
from dnaclass.learning.fitting import fit_searched
from dnaclass.learning.held_out import Fit
from dnaclass.methods import OF_TASKS, searched_trainers
from dnaclass.methods.amplicons import training as amplicons
from dnaclass.methods.genomes import training as genomes
from dnaclass.methods.genomes.survey import survey
from dnaclass.settings import TrainOptions

_LONGEST_MARKER = 6_000  # a whole operon of ribosomal RNA
_LEAST_HOMOLOGOUS = 0.35
# A marker's classes are tried as patterns too if they are few, and its references leave room.
_FEW_CLASSES, _GOOD_ENOUGH, _LEAST_TO_COMPARE = 50, 0.97, 50
_LEAD = 2.0  # in standard errors, by McNemar's test


def fit_auto(
    labelled: Labelled, options: TrainOptions, outlier_rate: Callable[[TrainingSet], float]
) -> tuple[TrainingSet, dict[str, Fit]]:
    def fitted(task: str, reason: str, data: TrainingSet) -> tuple[TrainingSet, dict[str, Fit]]:
        if task != "genomes" and len(data.classes) == 1:
            raise DnaclassError(
                f"training needs two classes or more, but there is only {data.classes[0]}, which "
                "is not plainly a genome. Add another class, or give --task genomes."
            )
        data.notes.insert(0, Note(f"Task: {task}, {reason}."))
        if task == "patterns":
            candidates = [c for trainer in searched_trainers() for c in trainer.candidates(data)]
            return data, fit_searched(candidates, data, outlier_rate(data))
        trainer = genomes if task == "genomes" else amplicons
        trainer.check_size(OF_TASKS[task], data)
        return data, {OF_TASKS[task]: trainer.fit(data)}

    if options.task:
        return fitted(options.task, "as asked", TrainingSet(labelled, options, options.task))
    data = TrainingSet(labelled, options)
    records = labelled.records.sum()
    if records > 1 and labelled.bases <= _LONGEST_MARKER * records and not options.fragment:
        # A few long records among markers must not have them all cut.
        uncut = TrainingSet(labelled, options, "amplicons") if data.fragment_length else data
        if (share := amplicons.homologous_share(uncut)) >= _LEAST_HOMOLOGOUS:
            reason = f"since {share:.0%} of pairs of records align, as those of one marker do"
            marker = fitted("amplicons", reason, uncut)
            [fit] = marker[1].values()
            if not _leaves_room(fit, uncut):
                return marker
            reason = "since the records align, but their nearest references call fewer right"
            patterns = fitted("patterns", reason, TrainingSet(labelled, options, "amplicons"))
            [other] = patterns[1].values()
            return patterns if _is_ahead(other, fit) else marker
    are_genomes, reason = survey(data)
    task = "genomes" if are_genomes else "patterns"
    return fitted(task, reason, data if are_genomes else TrainingSet(labelled, options, task))


def _leaves_room(fit: Fit, data: TrainingSet) -> bool:
    """Classes of one marker need not follow its descent: a few sites may decide them."""
    if data.taxonomy.ranks or len(data.classes) > _FEW_CLASSES:
        return False
    is_right = (fit.held[-1].calls == fit.examples.labels)[fit.held[-1].is_scored]
    return len(is_right) >= _LEAST_TO_COMPARE and is_right.mean() < _GOOD_ENOUGH


def _is_ahead(one: Fit, other: Fit) -> bool:
    """Both held out the same examples."""
    first, second = one.held[-1], other.held[-1]
    gains = (first.calls == one.examples.labels) * 1 - (second.calls == one.examples.labels)
    gains = gains[first.is_scored & second.is_scored]
    return bool(gains.sum() > _LEAD * np.sqrt(np.count_nonzero(gains)))
