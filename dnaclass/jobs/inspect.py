"""What a model holds, as plain data."""

import math
from dataclasses import asdict
from typing import Any

from dnaclass.model.facts import Result
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.metrics import wilson_interval

_TOP_FEATURES = 10


def inspect_model(model: FittedModel) -> dict[str, Any]:
    from dnaclass.jobs.working import working_of

    anatomy, validation = model.anatomy, model.validation
    separation = dict(zip(anatomy.features, anatomy.separation.tolist(), strict=True))
    top = anatomy.selected or sorted(separation, key=lambda name: -separation[name])[:_TOP_FEATURES]

    def by_class(values: Any) -> dict[str, Any]:
        return dict(zip(model.classes, values, strict=True))

    def by_feature(values: Any) -> dict[str, Any]:
        return dict(zip(anatomy.features, values.tolist(), strict=True))

    def result(scored: Result) -> dict[str, Any]:
        recall = [None if math.isnan(share) else share for share in scored.recall.tolist()]
        return {**asdict(scored), "recall": by_class(recall)}

    def held_out(scored: Result) -> dict[str, Any]:
        is_known = scored.records and not validation.is_simulated
        interval = list(wilson_interval(scored.accuracy, scored.records)) if is_known else None
        return {**result(scored), "interval": interval}

    return {
        "classes": model.classes,
        "sizes": by_class(model.sizes),
        "priors": by_class(model.priors),
        "methods": {name: str(each) for name, each in model.classifiers.items()},
        "primary": model.primary,
        "means": by_class(map(by_feature, anatomy.means)),
        "coefficients": by_feature(anatomy.coefficients),
        "proportion_of_trace": anatomy.proportion_of_trace.tolist(),
        "top_features": {name: separation[name] for name in top},
        "selected": dict(zip(anatomy.selected, anatomy.wilks_lambda, strict=True)),
        "shrinkage": anatomy.shrinkage,
        **working_of(model),
        "outlier_rate": model.outlier_rate,
        "validation": validation.scheme,
        "baseline": model.baseline,
        "training": {name: result(scored) for name, scored in validation.fitted.items()},
        "held_out": {name: held_out(scored) for name, scored in validation.held_out.items()},
        "bands": [asdict(measure) for measure in validation.bands],
        "ranks": {each.scope: asdict(each) for each in validation.ranks},
        "tried": [asdict(trial) for trial in validation.trials],
        "notes": [note.text for note in model.notes],
        "provenance": asdict(model.provenance),
    }
