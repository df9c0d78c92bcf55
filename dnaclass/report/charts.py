"""The panels of `classify` and `evaluate`. Each gives its caption."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dnaclass.report.style import BLUE, CLASS_STYLES, DASHES, GREY
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.stats.metrics import Curve

_UNIT = (-0.01, 1.01)  # so that a perfect curve is not lost in the frame
_GRID = np.linspace(0, 1, 501)


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else ""


def shares(axes: Axes, names: list[str], counts: list[int], coloured: int) -> None:
    """The bars after the first `coloured` are leftovers, and are grey."""
    total, colours = sum(counts), [BLUE] * coloured + [GREY] * (len(names) - coloured)
    bars = axes.barh(range(len(names)), np.divide(counts, max(1, total)), 0.6, color=colours)
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3)
    axes.set_yticks(range(len(names)), names)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="Share of the records", ylim=(len(names) - 0.4, -0.6))
    axes.set_xlim(0, 1.15 * max(counts) / total if total else 1)


def confidence_histogram(axes: Axes, classified: Ints, refused: Ints) -> str:
    left, width = np.arange(len(classified)) / len(classified), 1 / len(classified)
    axes.bar(left, classified, width, align="edge", color=BLUE, label="classified")
    axes.bar(
        left, refused, width, classified, align="edge", fc=GREY, hatch="//", label="unclassified"
    )
    axes.set(xlabel="Confidence", ylabel="Records")
    axes.set(xlim=(0, 1), ylim=(0, 1.15 * max(1, (classified + refused).max())))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper left", ncols=2)
    return (
        "Confidence is the probability that the call is right, for records like those of "
        "training. Records with no data have none."
    )


def confusion_matrix(axes: Axes, labels: list[str], calls: list[str], counts: Ints) -> None:
    parts = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(parts, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = min(11, 300 / len(calls) / len(f"{counts.max():,}"))
    for row, column in np.argwhere((counts > 0) | (len(calls) <= 5)):
        colour = "white" if parts[row, column] > 0.55 else "black"
        text = f"{counts[row, column]:,}"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    is_crowded = len(calls) * max(map(len, calls)) > 30
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(calls)), calls, **slant if is_crowded else {})
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(length=0, labelsize=10 if len(calls) <= 8 else 8)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="Nearest class", ylabel="Label")


def roc(axes: Axes, curves: Sequence[tuple[str, Curve]]) -> str:
    lines = [(np.r_[0, c.false_positive_rate], np.r_[0, c.recall]) for _, c in curves]
    if len(curves) > len(CLASS_STYLES):
        mean = np.mean([np.interp(_GRID, *line) for line in lines], axis=0)
        lines = [(np.r_[0, _GRID], np.r_[0, mean])]
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    _curves(axes, lines, _legends(curves, "AUROC", [c.auroc for _, c in curves]), "default")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right")
    return "The ROC curve of a class against the rest; guessing gives the diagonal."


def precision_recall(axes: Axes, curves: Sequence[tuple[str, Curve]]) -> str:
    lines = [(np.r_[0, c.recall], np.r_[c.precision[0], c.precision]) for _, c in curves]
    if len(curves) > len(CLASS_STYLES):
        steps = [c.precision[np.searchsorted(c.recall, _GRID)] for _, c in curves]
        lines = [(_GRID, np.mean(steps, axis=0))]
    _curves(axes, lines, _legends(curves, "AUPRC", [c.auprc for _, c in curves]), "steps-pre")
    axes.set(xlabel="Recall", ylabel="Precision")
    axes.legend(loc="lower left")
    return "Precision against recall, in the steps whose area is the AUPRC."


def _legends(curves: Sequence[tuple[str, Curve]], measure: str, areas: list[float]) -> list[str]:
    if len(curves) > len(CLASS_STYLES):
        return [f"{measure} {np.mean(areas):.3f}: mean of {len(curves):,} classes"]
    return [f"{measure} {area:.3f}: {name}" for (name, _), area in zip(curves, areas, strict=True)]


def _curves(axes: Axes, lines: list[tuple[Floats, Floats]], names: list[str], steps: str) -> None:
    for line, name, (colour, _), dashes in zip(lines, names, CLASS_STYLES, DASHES, strict=False):
        axes.plot(*line, color=colour, linestyle=dashes, drawstyle=steps, label=name)
    axes.set(xlim=_UNIT, ylim=_UNIT)


def calibration(axes: Axes, by_confidence: Floats) -> str:
    """`by_confidence` has each bin's records, those right, and the sum of their confidence."""
    bins = by_confidence.reshape(3, 10, -1).sum(axis=2)
    records, right, claimed = bins[:, bins[0] > 0]
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    sizes = 12 + 150 * records / max(1, records.sum())
    axes.scatter(claimed / records, right / records, sizes, BLUE, clip_on=False, zorder=3)
    axes.set(xlabel="Mean confidence", ylabel="Share right", xlim=(0, 1), ylim=(0, 1))
    return (
        "Ten bins of confidence, larger where they hold more records; honest confidence lies on "
        "the diagonal."
    )


def accuracy_by_coverage(axes: Axes, by_confidence: Floats, total: int) -> str:
    records, right, _ = by_confidence[:, by_confidence[0] > 0][:, ::-1].cumsum(axis=1)
    axes.plot(records / total, right / records, ".-", color=BLUE, clip_on=False)
    axes.set(xlabel="Share answered", ylabel="Share right")
    axes.set(xlim=(0, 1), ylim=(max(0, (right / records).min(initial=1) - 0.05), 1))
    return "Accuracy when only the most confident records are answered, in steps of 0.01."


def by_rank(axes: Axes, ranks: dict[str, dict[str, Any]]) -> str:
    measures = {
        "found": "known taxa found",
        "wrong": "calls wrong",
        "novel_called": "new taxa called",
    }
    for (key, name), (colour, marker) in zip(measures.items(), CLASS_STYLES, strict=False):
        values = np.array([rank[key] for rank in ranks.values()], float)
        if np.isfinite(values).any():
            axes.plot(values, color=colour, marker=marker, label=name, clip_on=False)
    axes.set_xticks(range(len(ranks)), list(ranks), rotation=30, ha="right", rotation_mode="anchor")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Rank", ylabel="Share", ylim=(0, 1))
    if axes.lines:
        axes.legend(loc="center left")
    return (
        "At each rank: the records of known taxa that are given theirs, the calls that are wrong, "
        "and the records of taxa new to the model that are given a known one."
    )
