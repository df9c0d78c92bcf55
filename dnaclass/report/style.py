"""Colours, shapes and fonts, how users' text is shown, and figures made of panels."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_lowercase
from typing import Any, TypeAlias

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dnaclass.errors import clipped
from dnaclass.io.texts import encode
from dnaclass.model.fitted import FittedModel
from dnaclass.settings import METHODS

# Okabe and Ito's palette for colour-blind readers. Colour is never the only cue.
CLASS_STYLES = list(
    zip(
        ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#882255", "#999933"],
        "o^vsP<>h",
        strict=True,
    )
)
_LINE_STYLES = [  # colour, marker, line
    ("#009E73", "s", "--"),
    ("#000000", "^", "-"),
    ("#332288", "v", ":"),
    ("#AA3377", "o", "-."),
    ("#D55E00", "P", (0, (7, 2, 1, 2, 1, 2))),
    ("#999933", "X", (0, (9, 3))),
]
DASHES = ["-", "--", "-.", ":"] * 2
BLUE, GREY = CLASS_STYLES[0][0], "#999999"
_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei"),
    *("Microsoft YaHei", "PingFang SC", "Arial Unicode MS"),
)

Label: TypeAlias = Callable[[str], str]  # makes a user's name fit for a figure


def method_style(method: str) -> tuple[str, str, Any]:
    return _LINE_STYLES[METHODS.index(method) % len(_LINE_STYLES)]


def leaf(name: str, model: FittedModel) -> str:
    """A lineage is known by its last name."""
    return name.rpartition(";")[2] if model.ranks or name.count(";") > 1 else name


@cache
def fonts() -> list[str]:
    """Matplotlib's own font, then those installed that have Chinese."""
    installed = font_manager.get_font_names()
    return [name for name in _FONTS if name in installed]


def readable(text: str, most: int = 24, can_show: Callable[[str], bool] = str.isprintable) -> str:
    text = encode(text).decode(errors="backslashreplace")
    text = "".join(c if can_show(c) else ascii(c)[1:-1] for c in text)
    return clipped(text, most, "…")


def drawable(text: str) -> str:
    """For formats that hold glyphs: a character that no font has is spelled out."""
    return readable(text, can_show=_has_glyph)


@cache
def _has_glyph(character: str) -> bool:
    files = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in fonts())
    has_it = (font_manager.get_font(file).get_char_index(ord(character)) for file in files)
    return character.isprintable() and any(has_it)


_ALONE = (6.4, 5.0)  # inches
_ROW_INCHES, _WIDTH_INCHES = 4.8, 11.0


Panel: TypeAlias = tuple[str, Callable[[Axes], str]]  # a title, and what draws it and captions it


class Panelled:
    usual_panels: Sequence[str]  # those of --plot

    def panels(self, label: Label) -> dict[str, Panel]:
        """By name, those that have something to show."""
        raise NotImplementedError

    def draw(self, figure: Figure, label: Label, names: Sequence[str] | None = None) -> str:
        """Fill the figure with the named panels, or with all. Gives its caption."""
        panels = self.panels(label)
        if names is not None:
            usual = [name for name in self.usual_panels if name in panels]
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
        return panels[0][1](figure.subplots())
    rows, captions = 1 if len(panels) <= 3 else 2, []
    figure.set_size_inches(_WIDTH_INCHES, _ROW_INCHES * rows)
    grid = [figure.add_subplot(rows, -(-len(panels) // rows), n + 1) for n in range(len(panels))]
    for letter, axes, (title, draw) in zip(ascii_lowercase, grid, panels, strict=False):
        axes.set_title(f"{letter}. {title}")
        captions.append(f"{letter}: {draw(axes)}")
    return " ".join(captions)
