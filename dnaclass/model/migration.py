"""Turn the document of an older model into that of the next format."""

import re
from typing import Any

import numpy as np

from dnaclass.stats.metrics import wilson_interval

# Any other class's tag is its name, as in `low-rank-map` for LowRankMap.
_TAGS = {
    "BlockScorer": "ridge",
    "ByLengthScorer": "by-length",  # taken apart by `_classifier`
    "Calibration": "softmax",
    "ClassMetricRule": "class-metric",
    "DenseScorer": "gaussian",
    "FittedModel": "model",
    "SharedMetricRule": "shared-metric",
    "WordScorer": "bayes",
}
_ADDED: dict[str, dict[str, Any]] = {
    "anatomy": {"spread": None},
    "model": {"ranks": [], "fingerprints": np.empty(0, np.int64)},
    "provenance": {"has_contest_numbers": False},
    "validation": {"bands": [], "ranks": [], "is_simulated": False},
}


_FORMAT_2_SCORING = {
    "tag": "match-scoring",
    "version": 1,
    "state": {
        "informative": [16, 42, 142, 300, 1_000, 30_000, 200_000, 2e13],
        "needed": [20, 25, 34, 39, 47, 300, 30_000, 3e12],
        "weights": [4.0, 0.3, 2.5, 3.6 / 24, 2e-4, 0.005],
    },
}


def from_format_1(node: Any) -> Any:
    """Format 1 named Python's classes and fields. It had one calibration for all lengths."""
    if isinstance(node, list):
        return [from_format_1(child) for child in node]
    if not isinstance(node, dict):
        return node
    if node.keys() != {"type", "fields"}:
        return {key: from_format_1(child) for key, child in node.items()}
    tag = _TAGS.get(node["type"]) or re.sub(r"\B(?=[A-Z])", "-", node["type"]).lower()
    state = from_format_1(node["fields"])
    if tag == "classifier":
        return _classifier(**state)
    if tag == "anatomy":
        state["trace"] = state.pop("proportion_of_trace")
    return _part(tag, **state, **_ADDED.get(tag, {}))


def _part(tag: str, /, **state: Any) -> dict[str, Any]:
    return {"tag": tag, "version": 1, "state": state}


def _classifier(scorer: Any, calibration: Any, gives_posteriors: bool, distance_limits: Any) -> Any:
    def band(least: int, scorer: Any, softmax: Any) -> Any:
        state = {"softmax": softmax, "posteriors": gives_posteriors, "row_limits": distance_limits}
        return _part(
            "band", least=least, scorer=scorer, calibration=_part("cost-calibration", **state)
        )

    if scorer["tag"] != "by-length":
        return _part("classifier", bands=[band(0, scorer, calibration)], usual=0)
    parts = scorer["state"]
    least, most = parts["least"], parts["most"]
    general = _without_knots(calibration["state"], least, most)
    bands = [
        band(0, parts["otherwise"], general),
        band(least, parts["specialist"], calibration),
        band(most + 1, parts["otherwise"], general),
    ]
    return _part("classifier", bands=bands, usual=1)


def _without_knots(softmax: dict[str, Any], least: int, most: int) -> Any:
    """Less the specialist's sharpness, which pairs of that total length must not get."""
    if {least - 1, most + 1} <= set(softmax["lengths"]):
        knots = zip(softmax["lengths"], softmax["sharpness"], strict=True)
        lengths, inverse_temperature = zip(
            *(k for k in knots if not least <= k[0] <= most), strict=True
        )
        softmax = {**softmax, "lengths": list(lengths), "sharpness": list(inverse_temperature)}
    return _part("softmax", **softmax)


def from_format_2(model: Any) -> Any:
    """Format 2 had genomes and amplicons as scorers, with their constants in the code."""
    state = model["state"]
    predictors = {
        name: _predictor(state["ranks"], **each["state"])
        for name, each in state.pop("classifiers").items()
    }
    tags = {name: each["tag"] for name, each in predictors.items()}
    options = state["provenance"]["state"]["options"]
    for results in map(state["validation"]["state"].get, ("fitted", "held_out")):
        for result in (each["state"] for each in results.values()):
            count = result["records"]
            result["interval"] = [*wilson_interval(result["accuracy"], count)] if count else None
    state |= {
        "task": tags[state["primary"]].replace("classifier", "patterns"),
        "predictors": predictors,
        "is_forced_choice": "auto" not in options and "classifier" in tags.values(),
        "min_confidence": {
            name: 0.8 * (bool(state["ranks"]) or tag == "amplicons") for name, tag in tags.items()
        },
        "taxids": [],
        "prefixes": [],
        "words": np.empty(0, np.uint32),
        "summary": state.pop("anatomy"),
    }
    return model


def _predictor(ranks: list[str], bands: list[Any], usual: int) -> Any:
    scorer, calibration = (bands[0]["state"][key] for key in ("scorer", "calibration"))
    if scorer["tag"] == "matches":
        ancestors = calibration["state"]["ancestors"]
        scorer["state"]["index"]["state"]["pages"] = None
        state = {"ancestors": ancestors, "scoring": _FORMAT_2_SCORING, "genomes": None}
        return _part("genomes", **scorer["state"], **state)
    if scorer["tag"] == "references":
        kept = {key: value for key, value in scorer["state"].items() if key != "weights"}
        return _part("amplicons", **kept, model=None, has_species="species" in ranks)
    bins = [band["state"] for band in bands]
    bins = [_part("length-bin", **each.pop("calibration")["state"], **each) for each in bins]
    return _part("classifier", bins=bins, usual=usual, motifs=[])
