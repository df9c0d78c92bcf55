"""Turn the document of a format 1 model into one of format 2, with every part at version 1.

Format 1 named Python's classes and fields. It had one calibration for all lengths.
"""

from typing import Any

import numpy as np

_TAGS = {
    "Anatomy": "anatomy",
    "Block": "block",
    "BlockScorer": "ridge",
    "BlockWeights": "block-weights",
    "Blocks": "blocks",
    "ByLengthScorer": "by-length",  # taken apart by `_classifier`
    "Calibration": "softmax",
    "ClassMetricRule": "class-metric",
    "Classifier": "classifier",
    "Columns": "columns",
    "Composition": "composition",
    "DenseScorer": "gaussian",
    "FittedModel": "model",
    "Limits": "limits",
    "LowRankMap": "low-rank-map",
    "MarkovChains": "markov-chains",
    "MatrixMap": "matrix-map",
    "Note": "note",
    "OutlierTest": "outlier-test",
    "Plane": "plane",
    "Provenance": "provenance",
    "Result": "result",
    "SharedMetricRule": "shared-metric",
    "Trial": "trial",
    "Validation": "validation",
    "WordScorer": "bayes",
}
_ADDED: dict[str, dict[str, Any]] = {
    "anatomy": {"spread": None},
    "model": {"ranks": [], "fingerprints": np.empty(0, np.int64)},
    "provenance": {"has_contest_numbers": False},
    "validation": {"bands": [], "ranks": [], "is_simulated": False},
}


def from_format_1(node: Any) -> Any:
    if isinstance(node, list):
        return [from_format_1(child) for child in node]
    if not isinstance(node, dict):
        return node
    if node.keys() != {"type", "fields"}:
        return {key: from_format_1(child) for key, child in node.items()}
    tag, state = _TAGS[node["type"]], from_format_1(node["fields"])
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
        lengths, sharpness = zip(*(k for k in knots if not least <= k[0] <= most), strict=True)
        softmax = {**softmax, "lengths": list(lengths), "sharpness": list(sharpness)}
    return _part("softmax", **softmax)
