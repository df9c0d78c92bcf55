"""What a model holds, as plain data."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from dnaclass.learning.classifier import dense_scorer
from dnaclass.learning.facts import Result
from dnaclass.model.fitted import FittedModel

_TOP_FEATURES = 10


def inspect_model(model: FittedModel) -> dict[str, Any]:
    from dnaclass.methods.discriminant.working import working_of

    summary, validation = model.summary, model.validation
    separation = dict(zip(summary.features, summary.separation.tolist(), strict=True))
    top = summary.selected or sorted(separation, key=lambda name: -separation[name])[:_TOP_FEATURES]

    def by_class(values: Any) -> dict[str, Any]:
        return dict(zip(model.classes, values, strict=True))

    def by_feature(values: Any) -> dict[str, Any]:
        return dict(zip(summary.features, values.tolist(), strict=True))

    def result(scored: Result) -> dict[str, Any]:
        recall = [None if math.isnan(share) else share for share in scored.recall.tolist()]
        return {**asdict(scored), "recall": by_class(recall)}

    scored = {name: result(each) for name, each in validation.scored.items()}
    unscored = result(
        Result(0, math.nan, math.nan, np.full(len(model.classes), np.nan), 0, [], None)
    )

    return {
        "task": model.task,
        "classes": model.classes,
        "sizes": by_class(model.sizes),
        "priors": by_class(model.priors),
        "methods": {name: str(each) for name, each in model.predictors.items()},
        "primary": model.primary,
        "means": by_class(map(by_feature, summary.means)),
        "coefficients": by_feature(summary.coefficients),
        "proportion_of_trace": summary.proportion_of_trace.tolist(),
        "top_features": {name: separation[name] for name in top},
        "selected": dict(zip(summary.selected, summary.wilks_lambda, strict=True)),
        "shrinkage": summary.shrinkage,
        **working_of(model, {name: dense_scorer(each) for name, each in model.predictors.items()}),
        "outlier_rate": model.outlier_rate,
        "validation": validation.scheme,
        "baseline": model.baseline,
        "training": {name: result(scored) for name, scored in validation.fitted.items()},
        "held_out": dict.fromkeys(scored, unscored) if validation.is_simulated else scored,
        "simulated": scored if validation.is_simulated else {},
        "bands": [asdict(measure) for measure in validation.by_length],
        "ranks": {each.scope: asdict(each) for each in validation.by_rank},
        "tried": [asdict(trial) for trial in validation.tried],
        "notes": [note.text for note in model.notes],
        "provenance": asdict(model.provenance),
    }
