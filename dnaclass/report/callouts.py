"""Name a few points, each where its name hides the least."""

import numpy as np
from matplotlib.axes import Axes

from dnaclass.runtime.arrays import Floats

_LETTER, _LINE = 0.017, 0.05  # as shares of a panel's width and height
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_REACHES = np.repeat([0.07, 0.11, 0.16, 0.22, 0.3], len(_ANGLES))
_OFFSETS = _REACHES[:, None] * np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (5, 1))


def name_points(axes: Axes, names: list[str], points: Floats, obstacles: Floats) -> None:
    """Call this once the limits of the axes are set."""
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    others = (obstacles - low) / (high - low)
    taken: list[tuple[Floats, Floats]] = []  # each name's centre and half size
    for name, point in zip(names, points, strict=True):
        half = np.array([_LETTER * (len(name) + 1), _LINE]) / 2
        own = (point - low) / (high - low)
        places = np.clip(own + _OFFSETS + np.sign(_OFFSETS.round(9)) * [half[0], 0], half, 1 - half)
        hidden = (np.abs(places[:, None] - others) < half + 0.015).all(axis=2).sum(axis=1)
        costs = hidden + 5 * _REACHES
        for centre, size in taken:
            costs += 1000 * (np.abs(places - centre) < half + size).all(axis=1)
        taken.append((places[costs.argmin()], half))
        axes.annotate(
            name,
            point,
            tuple(taken[-1][0]),
            textcoords="axes fraction",
            ha="center",
            va="center",
            size=9,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
            arrowprops={"arrowstyle": "-", "color": "#444444", "linewidth": 0.6, "shrinkB": 3},
        )
