"""Figures made of panels: the page shows all that apply, and --plot the chosen ones."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dnaclass.report.style import Label

_ALONE = (6.4, 5.0)  # inches
_ROW_INCHES, _WIDTH_INCHES = 4.4, 12.0
_LETTERS_PER_INCH = 13
_COLUMNS = 6  # which both two and three panels fill


@dataclass
class Panel:
    title: str
    draw: Callable[[Axes], str]  # gives the caption


class Panelled:
    def panels(self, label: Label) -> dict[str, Panel]:
        """By name, those that have something to show."""
        raise NotImplementedError

    def usual_panels(self) -> Sequence[str]:
        """Those of --plot."""
        raise NotImplementedError

    def draw(self, figure: Figure, label: Label, names: Sequence[str] | None = None) -> str:
        """Fill the figure with the named panels, or with all. Gives its caption."""
        panels = self.panels(label)
        if names is not None:
            usual = [name for name in self.usual_panels() if name in panels]
            present = [name for name in names if name in panels]
            if names and not present:
                logging.getLogger("dnaclass").warning(
                    f"There is nothing to draw as {', '.join(names)}, so --plot shows "
                    f"{', '.join(usual)}."
                )
            panels = {name: panels[name] for name in present or usual}
        return _arranged(figure, list(panels.values()))


def _arranged(figure: Figure, panels: list[Panel]) -> str:
    if len(panels) == 1:
        figure.set_size_inches(_ALONE)
        return panels[0].draw(figure.subplots())
    rows = [len(panels)] if len(panels) <= 3 else [len(panels) // 2, -(-len(panels) // 2)]
    figure.set_size_inches(_WIDTH_INCHES, _ROW_INCHES * len(rows))
    letters = iter(ascii_lowercase)
    mosaic = ";".join("".join(next(letters) * (_COLUMNS // n) for _ in range(n)) for n in rows)
    captions = []
    for (letter, axes), panel in zip(figure.subplot_mosaic(mosaic).items(), panels, strict=True):
        axes.set_title(f"{letter}. {panel.title}")
        captions.append(f"{letter}: {panel.draw(axes)}")
    return " ".join(captions)


def shared_legend(axes: Axes) -> None:
    """Above the figure, where it hides no data. The first panel's serves the rest."""
    figure = axes.get_figure(root=True)
    if figure and not figure.legends:
        handles, names = axes.get_legend_handles_labels()
        letters = sum(map(len, names)) / max(1, len(names)) + 14  # of a usual entry, with its key
        rows = max(1, math.ceil(len(names) * letters / (_LETTERS_PER_INCH * figure.get_figwidth())))
        columns = max(1, math.ceil(len(names) / rows))
        figure.legend(handles, names, loc="outside upper center", ncols=columns, columnspacing=1)
