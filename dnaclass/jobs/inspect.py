"""What a model holds, as plain data and as paragraphs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from dnaclass.errors import counted, some
from dnaclass.io.paragraphs import Paragraph, Table, percent
from dnaclass.learning.classifier import dense_scorer
from dnaclass.learning.facts import Measure, Result
from dnaclass.model.fitted import FittedModel

_TOP_FEATURES = 10
_SHOWN = 20  # classes, features or rows in a summary; JSON has them all
_SHOWN_COLUMNS = 6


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
        "motifs": [
            {"class": model.classes[m.label], "consensus": m.consensus} for m in model.motifs
        ],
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


def _digits(values: Iterable[float]) -> list[str]:
    return [f"{value:.6g}" for value in values]


def _means(model: FittedModel, facts: dict[str, Any]) -> Iterator[Paragraph]:
    every = list(facts["selected"] or facts["coefficients"])
    is_few = len(every) <= (_SHOWN if facts["selected"] else _SHOWN_COLUMNS)
    features = every if is_few else list(facts["top_features"])[:_SHOWN_COLUMNS]
    rows = [
        [name, size, *_digits([prior, *(facts["means"][name][each] for each in features)])]
        for name, size, prior in zip(
            model.classes[:_SHOWN], model.sizes, model.priors, strict=False
        )
    ]
    yield Table(["class", "records", "prior", *(f"mean {f}" for f in features)], rows)
    if len(model.classes) > _SHOWN:
        yield f"... of {len(model.classes):,} classes; --format json lists them all."


def _features(facts: dict[str, Any]) -> Iterator[Paragraph]:
    trace = facts["proportion_of_trace"][:_SHOWN_COLUMNS]
    rows = [
        [name, percent(share), *_digits(facts["coefficients"][name][: len(trace)])]
        for name, share in facts["top_features"].items()
    ]
    if not rows:
        return
    rows += [["proportion of trace", "", *_digits(trace)]] if trace else []
    variates = [f"LD{number}" for number in range(1, len(trace) + 1)]
    which = "The features that separate the classes most"
    which = "The selected features in order of entry" if facts["selected"] else which
    yield f"{which}{', and their discriminant coefficients' * bool(trace)}:"
    yield Table(["feature", "variance between classes", *variates], rows)


def model_paragraphs(model: FittedModel, facts: dict[str, Any]) -> Iterator[Paragraph]:
    from dnaclass.methods.discriminant.formulas import working_paragraphs

    yield from _means(model, facts)
    yield from _features(facts)
    if facts["motifs"]:
        yield Table(["class", "motif"], [[*each.values()] for each in facts["motifs"]], "Motifs")
    yield from working_paragraphs(facts)
    yield from validation_paragraphs(model)
    origin = model.provenance
    lines = [note.text for note in model.notes]
    lines += ["Shrinkage: none."] if facts["formulas"] and not facts["shrinkage"] else []
    lines.append(f"Trained by dnaclass {origin.version} on {', '.join(origin.inputs)}.")
    lines.append(f"Labels from {origin.labels}.")
    if origin.options:
        lines.append("Options: " + ", ".join(f"{k}={v}" for k, v in origin.options.items()) + ".")
    yield "\n".join(lines)


def class_sizes(model: FittedModel) -> str:
    classes, sizes = [*map(model.taxonomy.own_name, range(len(model.classes)))], model.sizes
    named = (f"{name} ({size:,})" for name, size in zip(classes, sizes, strict=True))
    listed = some(named, _SHOWN if len(classes) <= _SHOWN else 5)
    return f"{counted(sum(sizes), 'record')} in {counted(len(classes), 'class')}: {listed}."


def _wrong(result: Result) -> str:
    return " ".join(result.wrong_ids) or (f"{result.wrong:,} records" if result.wrong else "none")


def _interval(ends: Sequence[float]) -> str:
    return " to ".join(map(percent, ends))


def _measures(scope: str, kind: str, measures: list[Measure]) -> Table:
    rows = [
        [m.scope, percent(m.accuracy), _interval(m.interval), f"{m.records:,}"] for m in measures
    ]
    return Table([scope, kind, "95% interval", "records"], rows, f"The model's accuracy by {scope}")


def validation_paragraphs(model: FittedModel) -> Iterator[Paragraph]:
    validation = model.validation
    held = validation.kind
    if validation.tried:
        rows = [
            [t.method, t.features, percent(t.accuracy), percent(t.accuracy_on_reads), t.outcome]
            for t in validation.tried
        ]
        yield Table(["tried", "features", "usual", "shorter", "outcome"], rows, "Candidates")
    rows = []
    for method, held_out in validation.scored.items():
        fitted = validation.fitted[method]
        shares = fitted.accuracy, held_out.accuracy, held_out.balanced_accuracy
        rows.append([method, *map(percent, shares), _wrong(fitted), _wrong(held_out)])
    rows.append(
        ["majority baseline", "", *map(percent, [model.baseline, 1 / len(model.classes)]), "", ""]
    )
    header = ["accuracy", "training", held, "balanced", "wrong in training", f"wrong {held}"]
    yield Table(header, rows, "The model's validation")
    if validation.by_length:
        yield _measures("length", f"{held}, balanced", validation.by_length)
    if validation.by_rank:
        yield _measures("rank", held, validation.by_rank)
    lines = [f"{held.capitalize()} by {validation.scheme}."]
    lines.append(f"Primary method: {model.primary}, on {model.predictor(None)}.")
    if (best := validation.scored[model.primary]).interval and not validation.is_simulated:
        ends = _interval(best.interval)
        lines.append(f"Its held-out {percent(best.accuracy)} has the 95% interval {ends}.")
    if model.outlier_rate:
        lines.append(
            f"Records that fit worse than all but {model.outlier_rate:.2%} of these are outliers."
        )
    yield "\n".join(lines)
