"""The panels of `classify` and `evaluate`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dnaclass.report.style import BLUE, GREY
from dnaclass.runtime.arrays import Floats, Ints


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else ""


def class_shares(axes: Axes, names: list[str], counts: list[int], classes: int) -> None:
    """The bars after the first `classes` are not classes, and are grey."""
    total, colours = sum(counts), [BLUE] * classes + [GREY] * (len(names) - classes)
    bars = axes.barh(range(len(names)), np.divide(counts, max(1, total)), color=colours)
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3)
    axes.set_yticks(range(len(names)), names)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title="a. Classes", xlabel="Share of the rows", ylim=(len(names) - 0.4, -0.6))
    axes.set_xlim(0, 1.2 * max(counts) / total if total else 1)


def confidence_histogram(axes: Axes, classified: Ints, refused: Ints) -> None:
    left, width = np.arange(len(classified)) / len(classified), 1 / len(classified)
    axes.bar(left, classified, width, align="edge", color=BLUE, label="classified")
    axes.bar(
        left, refused, width, classified, align="edge", fc=GREY, hatch="//", label="unclassified"
    )
    axes.set(title="b. Confidence", xlabel="Confidence in the nearest class", ylabel="Rows")
    axes.set(xlim=(0, 1), ylim=(0, 1.15 * max(1, (classified + refused).max())))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper left", ncols=2, frameon=False)


def confusion_matrix(axes: Axes, labels: list[str], calls: list[str], counts: Ints) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = min(10, 500 / len(calls) / len(f"{counts.max():,}"))
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        text = f"{counts[row, column]:,}"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    axes.set_xticks(range(len(calls)), calls, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title="a. Confusion matrix", xlabel="Nearest class", ylabel="Label")


def calibration(axes: Axes, by_confidence: Floats) -> None:
    """`by_confidence` has each bin's records, those right, and the sum of their confidence."""
    bins = by_confidence.reshape(3, 10, -1).sum(axis=2)
    records, right, claimed = bins[:, bins[0] > 0]
    axes.plot([0, 1], [0, 1], "--", color=GREY)
    sizes = 12 + 150 * records / max(1, records.sum())
    axes.scatter(claimed / records, right / records, sizes, BLUE, clip_on=False, zorder=3)
    axes.set(title="b. Calibration", xlabel="Mean confidence", ylabel="Share right")
    axes.set(xlim=(0, 1), ylim=(0, 1))


def accuracy_by_coverage(axes: Axes, by_confidence: Floats, total: int) -> None:
    records, right, _ = by_confidence[:, by_confidence[0] > 0][:, ::-1].cumsum(axis=1)
    axes.plot(records / total, right / records, ".-", color=BLUE, clip_on=False)
    axes.set(title="c. Accuracy against coverage", xlabel="Share answered", ylabel="Share right")
    axes.set(xlim=(0, 1), ylim=(max(0, (right / records).min(initial=1) - 0.05), 1))
